"""Our sink beside Debezium's JDBC sink, on the same topics of real events."""

import statistics
import sys
import time
from pathlib import Path

from servers import (AS_STRUCTS, JSON_CONVERTER, Broker, Postgres, Worker,
                     postgres_source, wait_for)

ROWS = 100_000
BATCH = 1000
RUNS = 3
TABLE = """CREATE TABLE t (id int PRIMARY KEY, n int, price numeric(9, 2), note text,
                           at timestamp)"""
CHECKSUM = "SELECT count(*), sum(hashtext(t::text)) FROM t"
TRAFFIC = [
    f"INSERT INTO t SELECT g, 0, g / 100.0, md5(g::text), '2024-01-01'"
    f" FROM generate_series(1, {ROWS}) g",
    "UPDATE t SET n = n + 1",
    "DELETE FROM t WHERE id % 4 = 1",
    "INSERT INTO t (id) VALUES (0)",
]
CHANGES = ROWS * 2 + ROWS // 4 + 1
JSON = {"key.converter": JSON_CONVERTER, "value.converter": JSON_CONVERTER,
        "value.converter.replace.null.with.default": "false"}


def sinks(worker: Worker, target: Postgres, name: str) -> dict[str, dict[str, object]]:
    common = {"topics": "bench.public.t", "consumer.override.max.poll.records": BATCH,
              "consumer.override.max.partition.fetch.bytes": 8 << 20,
              "consumer.override.isolation.level": "read_committed"}
    return {
        "Debezium's JDBC sink": {
            **common, **JSON,
            "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
            "connection.url": f"jdbc:postgresql://{target.address}/{name}",
            "connection.username": "postgres", "connection.password": "unused",
            "collection.name.format": "t", "insert.mode": "upsert",
            "primary.key.mode": "record_key", "delete.enabled": "true",
            "batch.size": BATCH},
        "replapply, behind JsonConverter": worker.sink(
            target, name, {**common, **AS_STRUCTS}),
        "replapply, behind ByteArrayConverter": worker.sink(target, name, common),
    }


def seconds(worker: Worker, source: Postgres, target: Postgres, sink: str) -> float:
    """Times one sink from its first row to its last."""
    name = f"run{time.monotonic_ns()}"
    target.create(name, TABLE + "; CREATE EXTENSION replapply")
    worker.add(name, sinks(worker, target, name)[sink])

    def has_row(id: int) -> bool:
        if failure := worker.failure(name):
            raise RuntimeError(failure)
        return bool(target.rows(name, "SELECT FROM t WHERE id = %s", id))

    wait_for(lambda: has_row(2), "no row arrives")
    start = time.perf_counter()
    wait_for(lambda: has_row(0), "the last row does not arrive")
    taken = time.perf_counter() - start
    if target.rows(name, CHECKSUM) != source.rows("bench", CHECKSUM):
        raise RuntimeError(f"{sink} has left the table different")
    worker.call("DELETE", f"connectors/{name}")
    return taken


def measure(worker: Worker, source: Postgres, target: Postgres) -> None:
    source.create("bench", TABLE)
    worker.add("bench", postgres_source(source, "bench", {
        "snapshot.mode": "no_data", "decimal.handling.mode": "precise"}))
    wait_for(lambda: source.rows("bench", "SELECT FROM pg_stat_replication"
                                 " WHERE state = 'streaming'"), "no streaming")
    for statement in TRAFFIC:
        source.rows("bench", statement)

    # A first round warms the JVM up, and waits for Debezium.
    names = list(sinks(worker, target, ""))
    for sink in names:
        seconds(worker, source, target, sink)
    worker.remove_all()
    rounds = [[seconds(worker, source, target, sink) for sink in names]
              for _ in range(RUNS)]
    rates = [CHANGES / statistics.median(times) for times in zip(*rounds)]
    print("| Sink | Changes a second | Times the JDBC sink |\n| --- | --- | --- |")
    for sink, rate in zip(names, rates):
        print(f"| {sink} | {round(rate, -2):,.0f} | {rate / rates[0]:.1f} |")


def main(home: Path) -> None:
    broker = Broker(home / "broker", [])
    worker = Worker(home / "worker", broker, [])
    source, target = Postgres(home / "source"), Postgres(home / "target")
    servers = [broker, source, target, worker]
    try:
        for server in servers:
            server.start()
        measure(worker, source, target)
    finally:
        for server in reversed(servers):
            server.kill()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
