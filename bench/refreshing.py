"""repl_refresh beside piping COPY from the source to the target."""

import re
import subprocess
import threading
from argparse import Namespace
from functools import partial
from pathlib import Path

from sites import Database, medians, print_header, print_row, require, timed
from workloads import table


class Trials:
    def __init__(self, source: Database, target: Database, rows: int) -> None:
        self.source = source
        self.target = target
        self.rows = rows
        self.expected = source.checksum(["t"])
        self.peak_kb: dict[str, int] = {}

    def check(self, seconds: float) -> float:
        require(self.target.checksum(["t"]) == self.expected, "t is not the source's")
        return seconds

    def copy(self) -> float:
        self.target.run("TRUNCATE t")
        pipe = 'psql -X -d "$0" -c "COPY t TO STDOUT" |' \
               ' psql -Xq -d "$1" -c "COPY t FROM STDIN"'
        command = ["sh", "-c", pipe, self.source.conninfo, self.target.conninfo]
        return self.check(timed(lambda: subprocess.run(command, check=True)))

    def watch_memory(self, name: str, pid: int, done: threading.Event) -> None:
        while not done.wait(0.02):
            status = Path(f"/proc/{pid}/status").read_text()
            kb = int(re.findall(r"RssAnon:\s*(\d+)", status)[0])
            self.peak_kb[name] = max(self.peak_kb.get(name, 0), kb)

    def refresh(self, name: str, before: str, writes: int) -> float:
        self.target.run(before)
        self.target.run("VACUUM t")
        session = Database(self.target.host, self.target.name)
        done = threading.Event()
        threading.Thread(target=self.watch_memory, daemon=True, args=(
            name, session.run("SELECT pg_backend_pid()"), done)).start()
        written: list[int] = []
        seconds = timed(lambda: written.append(session.run(
            "SELECT inserted + updated + deleted"
            " FROM repl_refresh('t', stream => 's')")))
        done.set()
        require(written == [writes], f"{name}: {written} rows were written")
        return self.check(seconds)


def refresh(sources: Database, targets: Database, options: Namespace) -> None:
    print_header(f"Refreshing {options.rows:,} rows, with maintenance_work_mem = 64MB",
                 "Table", "Target", "Seconds", "Times COPY's", "Peak private MB")
    for shape, key in ("keyed", ", PRIMARY KEY (id)"), ("keyless", ""):
        source, target = sources.create("source"), targets.create("target")
        source.run(f"{table(options.rows, key)}; CREATE PUBLICATION p FOR TABLE t")
        source.run("VACUUM t")
        target.run(f"{table(0, key)}; CREATE EXTENSION replapply")
        target.run("SELECT repl_create_stream('s', conninfo => %s, publication => 'p')",
                   source.conninfo)
        trials = Trials(source, target, options.rows)
        seconds = medians(options.runs, {
            "COPY": trials.copy,
            "empty": partial(trials.refresh, "empty", "TRUNCATE t", options.rows),
            "1% differs": partial(trials.refresh, "1% differs",
                                  "UPDATE t SET n = 1 WHERE id % 100 = 0",
                                  options.rows // 100 * (1 if key else 2))})
        for name, value in seconds.items():
            peak = f"{trials.peak_kb[name] / 1024:.0f}" if name != "COPY" else ""
            ratio = value / seconds["COPY"]
            print_row(shape, name, f"{value:.2f}", f"{ratio:.2f}", peak)
        target.run("SELECT repl_drop_stream('s')")
        source.drop()
        target.drop()
