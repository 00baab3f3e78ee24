"""The sections about the size of a call, on native records."""

import ctypes
import json
from argparse import Namespace
from functools import partial

from sites import Database, medians, print_header, print_row, require, timed

SINGLE_CALLS = 30_000
TABLE = "CREATE TABLE {} (id int PRIMARY KEY, n int, note text)"


def record(op: str, table: str, id: int, n: int) -> str:
    return json.dumps({"op": op, "table": f"public.{table}",
                       "new": {"id": id, "n": n, "note": "some text"}})


def time_round_trips(target: Database, sql: str, rows: list[list[str]]) -> float:
    """Through libpq itself: a driver's own cost would flatter the ratio."""
    libpq = ctypes.CDLL("libpq.so.5")
    libpq.PQconnectdb.restype = libpq.PQexecPrepared.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(libpq.PQconnectdb(target.conninfo.encode()))
    calls = [(ctypes.c_char_p * len(row))(*map(str.encode, row)) for row in rows]

    def work() -> None:
        libpq.PQexec(connection, b"BEGIN")
        for values in calls:
            libpq.PQclear(ctypes.c_void_p(libpq.PQexecPrepared(
                connection, b"one", len(values), values, None, None, 0)))
        libpq.PQexec(connection, b"COMMIT")

    libpq.PQexec(connection, f"PREPARE one AS {sql}".encode())
    seconds = timed(work)
    libpq.PQfinish(connection)
    return seconds


def single(source: Database, cluster: Database, options: Namespace) -> None:
    target = cluster.create("target")
    target.run(f"CREATE EXTENSION replapply; {TABLE.format('t')}")
    ids = range(SINGLE_CALLS)

    def trial(op: str, sql: str, rows: list[list[str]]) -> float:
        target.run("TRUNCATE t; INSERT INTO t SELECT generate_series(0, %s), 0",
                   -1 if op == "insert" else ids[-1])
        seconds = time_round_trips(target, sql, rows)
        require(target.run("SELECT sum(n) FROM t") == len(ids), f"single {op}")
        return seconds * 1e6 / len(ids)

    print_header("One record a call: microseconds, with the round trip",
                 "Change", "Prepared SQL", "repl_apply", "Ratio")
    for op, sql in (("insert", "INSERT INTO t VALUES ($1, $2, $3)"),
                    ("update", "UPDATE t SET n = $2, note = $3 WHERE id = $1")):
        cost = medians(options.runs, {
            "sql": partial(trial, op, sql, [[str(i), "1", "some text"] for i in ids]),
            "ours": partial(trial, op, "SELECT repl_apply($1::text)",
                            [[record(op, "t", i, 1)] for i in ids])})
        print_row(op, f"{cost['sql']:.1f}", f"{cost['ours']:.1f}",
                  f"{cost['ours'] / cost['sql']:.2f}")
    target.drop()


def records_of(shape: str, count: int) -> list[str]:
    """Afterwards n is 1 in every row that was written."""
    if shape == "100 hot rows":
        return [record("update", "hot", i % 100, count // 100 - i // 100)
                for i in range(count)]
    if shape == "1,000 tables":
        return [record("insert", f"t{i % 1000}", i, 1) for i in range(count)]
    table = "parted" if shape == "1,000 partitions" else "t0"
    return [record("insert", table, i, 1) for i in range(count)]


def time_transaction(target: Database, records: list[str], call_size: int) -> float:
    """It is rolled back, and the tables vacuumed, for the next run."""
    target.run("TRUNCATE batches")
    for start in range(0, len(records), call_size):
        target.run("INSERT INTO batches VALUES (%s, %s)",
                   start, "\n".join(records[start:start + call_size]))
    target.run("BEGIN")
    applied: list[int] = []
    seconds = timed(lambda: applied.append(target.run(
        "SELECT sum(applied) FROM batches, repl_apply(records)")))
    require(applied == [len(records)], "some changes were not applied")
    target.run("ROLLBACK")
    target.run("VACUUM")
    return seconds * 1e6 / len(records)


def growth(source: Database, cluster: Database, options: Namespace) -> None:
    target = cluster.create("target")
    target.run(f"""CREATE EXTENSION replapply; {TABLE.format('hot')};
        INSERT INTO hot SELECT generate_series(0, 99);
        {TABLE.format('parted')} PARTITION BY HASH (id);
        CREATE TABLE batches (n int, records text);
        ALTER TABLE batches ALTER records SET STORAGE EXTERNAL""")
    for i in range(1000):
        target.run(f"""{TABLE.format(f't{i}')}; CREATE TABLE p{i} PARTITION OF parted
                       FOR VALUES WITH (MODULUS 1000, REMAINDER {i})""")

    print_header("One transaction: microseconds per change", "Changes to",
                 "One call of 10,000", "One call of 100,000",
                 "10 calls of 1,000", "100 calls of 1,000")
    sizes = [(10_000, 10_000), (100_000, 100_000), (10_000, 1000), (100_000, 1000)]
    for shape in "one table", "100 hot rows", "1,000 tables", "1,000 partitions":
        cost = medians(options.runs, {
            str(size): partial(time_transaction, target, records_of(shape, size[0]),
                               size[1]) for size in sizes})
        print_row(shape, *(f"{value:.2f}" for value in cost.values()))

    print_header("10,000 updates of one row in one transaction",
                 "Changes a call", "Microseconds per change")
    updates = [record("update", "hot", 0, i) for i in range(10_000)]
    cost = medians(options.runs, {
        str(size): partial(time_transaction, target, updates, size)
        for size in (1, 10, 100, 1000)})
    for size, value in cost.items():
        print_row(size, f"{value:.2f}")
    target.drop()
