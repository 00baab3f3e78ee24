"""examples/kafka_consumer.py on a real broker."""

import json
import subprocess
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from servers import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples/kafka_consumer.py"
SETUP = "CREATE EXTENSION replapply; CREATE TABLE log (n int)"


@contextmanager
def consumer(site, name, label, *settings):
    process = subprocess.Popen([
        EXAMPLE, site.broker.address,
        f"{site.target.conninfo(name)} application_name={label}", name,
        f"-Xgroup.id={name}", "-Xheartbeat.interval.ms=200", *settings])
    try:
        yield
        assert process.poll() is None
    finally:
        process.terminate()
        process.wait()


def await_offset(site, name, offset):
    wait_for(lambda: (str(offset),) in site.target.rows(
        name, "SELECT position FROM repl_positions WHERE partition = %s", f"{name}/0"),
        f"offset {offset}")


def test_goldengate_resends_are_applied_once(site):
    def send(*numbers):
        site.broker.produce("trail", [json.dumps({
            "table": "PUBLIC.LOG", "op_type": "I", "pos": f"{n:020}",
            "after": {"N": n}}) for n in numbers])

    site.target.create("trail", SETUP)
    site.broker.create_topic("trail")
    send(1, 2, 3, 2, 3, 4)
    with consumer(site, "trail", "first"):
        await_offset(site, "trail", 5)
        send(3, 4, 5)
        await_offset(site, "trail", 8)
    assert site.target.rows("trail", "SELECT array_agg(n ORDER BY n) FROM log") == [
        ([1, 2, 3, 4, 5],)]


def test_cooperative_rebalancing(site):
    numbers = count()

    def is_writing(label):
        for partition in range(4):
            record = {"op": "insert", "table": "log", "new": {"n": next(numbers)}}
            site.broker.produce("shared", [json.dumps(record)], partition)
        return site.target.rows("shared", "SELECT FROM log WHERE writer = %s", label)

    site.target.create("shared", SETUP + """;
        ALTER TABLE log ADD writer text DEFAULT current_setting('application_name')""")
    site.broker.create_topic("shared", 4)
    with ExitStack() as consumers:
        for label in "ann", "bob":
            consumers.enter_context(consumer(
                site, "shared", label,
                "-Xpartition.assignment.strategy=cooperative-sticky"))
            wait_for(lambda: is_writing(label), f"{label} gets a partition")
        sent = next(numbers)
        site.await_rows("shared", "SELECT count(*), count(DISTINCT n) FROM log",
                        [(sent, sent)])
