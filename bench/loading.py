"""A first load by repl_load, beside the subscription's and repl_refresh_all's."""

import re
import threading
from argparse import Namespace
from functools import partial
from pathlib import Path

from sites import Database, medians, print_header, print_row, require, timed

TABLES = ("a", "b")


def tables(rows: int) -> str:
    """Two tables, each with a random key and two plain indexes."""
    return "".join(
        f"CREATE TABLE {name} (id uuid, customer int, code text, pad text, n int);"
        f"INSERT INTO {name} SELECT md5(g::text)::uuid, hashint4(g) % 100000,"
        f" md5((-g)::text), repeat('x', 100), 0 FROM generate_series(1, {rows}) g;"
        f"ALTER TABLE {name} ADD PRIMARY KEY (id);"
        f"CREATE INDEX ON {name} (customer); CREATE INDEX ON {name} (code);"
        for name in TABLES)


class Trials:
    def __init__(self, source: Database, targets: Database) -> None:
        self.source = source
        self.targets = targets
        self.expected = source.checksum(TABLES)
        self.peak_kb: dict[str, int] = {}

    def subscribe(self, target: Database) -> None:
        target.run("CREATE SUBSCRIPTION s CONNECTION %s PUBLICATION p",
                   self.source.conninfo)
        target.wait_for("NOT EXISTS (SELECT FROM pg_subscription_rel"
                        " WHERE srsubstate NOT IN ('r', 's'))")

    def call(self, procedure: str, target: Database) -> None:
        target.run("SELECT repl_create_stream('s', conninfo => %s, publication => 'p')",
                   self.source.conninfo)
        target.run(f"CALL {procedure}('s')")

    def watch_memory(self, name: str, database: str, done: threading.Event) -> None:
        """Notes the most private memory that any of the database's processes has."""
        watcher = Database(self.targets.host)
        while not done.wait(0.1):
            for pid in watcher.run("SELECT array_agg(pid) FROM pg_stat_activity"
                                   " WHERE datname = %s", database):
                try:
                    status = Path(f"/proc/{pid}/status").read_text()
                except OSError:  # it has just exited
                    continue
                for kb in re.findall(r"RssAnon:\s*(\d+)", status):
                    self.peak_kb[name] = max(self.peak_kb.get(name, 0), int(kb))
        watcher.connection.close()

    def trial(self, name: str) -> float:
        target = self.targets.create("target")
        target.run(f"{tables(0)} CREATE EXTENSION replapply")
        target.run("CHECKPOINT")
        built_in = name == "subscription"
        done = threading.Event()
        threading.Thread(target=self.watch_memory, daemon=True,
                         args=(name, target.name, done)).start()
        seconds = timed(partial(self.subscribe, target) if built_in
                        else partial(self.call, name, target))
        done.set()
        require(target.checksum(TABLES) == self.expected, f"{name} has other rows")
        require(target.run("SELECT count(*) FROM pg_indexes WHERE tablename IN %s",
                           TABLES) == 3 * len(TABLES), f"{name} has lost an index")
        target.run("DROP SUBSCRIPTION s" if built_in
                   else "SELECT repl_drop_stream('s')")
        target.drop()
        return seconds


def load(sources: Database, targets: Database, options: Namespace) -> None:
    print_header(f"Loading two tables of {options.rows // 2:,} rows and three indexes",
                 "Method", "Seconds", "Times the subscription's speed",
                 "Peak private MB")
    source = sources.create("source")
    source.run(f"{tables(options.rows // 2)} CREATE PUBLICATION p FOR ALL TABLES")
    source.run("VACUUM ANALYZE")
    trials = Trials(source, targets)
    seconds = medians(options.runs, {
        name: partial(trials.trial, name)
        for name in ("subscription", "repl_refresh_all", "repl_load")})
    for name, value in seconds.items():
        print_row(name, f"{value:.2f}", f"{seconds['subscription'] / value:.2f}",
                  f"{trials.peak_kb[name] / 1024:.0f}")
    source.drop()
