"""Databases on the benchmark's two clusters, and the taking of medians."""

import statistics
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import psycopg2


class Database:
    """A connection in autocommit."""

    def __init__(self, host: str, name: str = "postgres") -> None:
        self.host = host
        self.name = name
        self.conninfo = f"host={host} dbname={name}"
        self.connect()

    def connect(self) -> None:
        self.connection = psycopg2.connect(self.conninfo)
        self.connection.autocommit = True
        self.cursor = self.connection.cursor()

    def run(self, sql: str, *arguments: object) -> Any:
        """Returns the first value of the result, if there is one."""
        self.cursor.execute(sql, arguments or None)
        row = self.cursor.fetchone() if self.cursor.description else None
        return row[0] if row else None

    def wait_for(self, condition: str, pause: float = 0.003) -> None:
        deadline = time.monotonic() + 300
        while not self.run(f"SELECT {condition}"):
            if time.monotonic() > deadline:
                raise TimeoutError(condition)
            time.sleep(pause)

    def checksum(self, tables: Sequence[str]) -> list[str]:
        sql = "SELECT (count(*), sum(hashtextextended(t::text, 0)))::text FROM {} t"
        return [self.run(sql.format(table)) for table in tables]

    def create(self, prefix: str, template: str = "template0",
               strategy: str = "wal_log") -> "Database":
        name = f"{prefix}_{uuid.uuid4().hex[:8]}"
        self.run(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY {strategy}")
        return Database(self.host, name)

    def name_site(self) -> None:
        self.run("SELECT repl_set_site(%s)", self.name[-6:])

    def drop(self) -> None:
        """Empties it: DROP DATABASE would wait for ever for pglogical's workers."""
        self.run("DROP EXTENSION IF EXISTS pglogical; DROP SCHEMA public CASCADE")
        self.connection.close()
        Database(self.host).run(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS false")


def require(condition: bool, what: str) -> None:
    if not condition:
        raise SystemExit(f"wrong result: {what}")


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(runs: int, trials: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """Runs the trials in turn, again and again, so that drift hits all alike."""
    results = [{name: trial() for name, trial in trials.items()} for _ in range(runs)]
    return {name: statistics.median(r[name] for r in results) for name in trials}


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title: str, *cells: str) -> None:
    print(f"\n## {title}\n")
    print_row(*cells)
    print_row(*["---"] * len(cells))
