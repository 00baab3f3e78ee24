"""The worker beside the built-in one, on a target that is set up for production."""

import os
import statistics
import subprocess
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from backlog import Backlog
from sites import Database, medians, print_header, print_row, require
from workloads import COLD, MANY_TABLES, STEADY

STEADY_SECONDS = 8
STEADY_SCRIPT = r"""
    \set id random(1, 200)
    \set a random(0, 29)
    \set b :a + 30
    \set c :a + 60
    BEGIN;
    UPDATE t:a SET n = n + 1 WHERE id = :id;
    UPDATE t:b SET n = n + 1 WHERE id = :id;
    UPDATE t:c SET n = n + 1 WHERE id = :id;
    COMMIT;
"""


class ColdBacklog(Backlog):
    """Each run starts with none of its table in memory."""

    strategy = "file_copy"

    def fresh_target(self, with_slot: bool = False) -> Database:
        target = super().fresh_target(with_slot)
        cluster = Path(target.host)
        table = cluster / "data" / target.run("SELECT pg_relation_filepath('t')")
        sizes = {path: path.stat().st_size for path in table.parent.iterdir()}
        subprocess.run(["pg_ctl", "restart", "-s", "-D", cluster / "data",
                        "-l", cluster / "server.log"], check=True)
        for path, size in sizes.items():
            if size > 1 << 24:  # not the catalogs, nor the staged messages
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.targets.connect()
        target.connect()
        return target


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def time_one_commit(source: Database, target: Database) -> float:
    count = source.run("UPDATE t499 SET n = n + 1 WHERE id = 1 RETURNING n")
    start = time.perf_counter()
    target.wait_for(f"n = {count} FROM t499 WHERE id = 1", pause=0.0001)
    return time.perf_counter() - start


def steady_costs(source: Database, targets: Database, built_in: bool) -> list[float]:
    """Returns a commit's median delay in ms, and the worker's share of a core in %."""
    backlog = Backlog(source, targets, STEADY, plugins=("pgoutput",))
    target = backlog.fresh_target(with_slot=True)
    stop = backlog.subscribe(target) if built_in else backlog.start_worker(target)
    backlog.time_worker(target)
    pid = target.run("SELECT pid FROM " + ("pg_stat_subscription" if built_in
                                           else "repl_stat_streams WHERE pid > 0"))
    script = Path(targets.host, "steady.sql")
    script.write_text(STEADY_SCRIPT)
    cpu_before = cpu_seconds(pid)
    delays = []
    with subprocess.Popen(["pgbench", "-n", "-R", "500", "-T", str(STEADY_SECONDS),
                           "-f", script, backlog.source.conninfo],
                          stdout=subprocess.DEVNULL) as traffic:
        while traffic.poll() is None:
            delays.append(time_one_commit(backlog.source, target))
            time.sleep(0.03)
    require(traffic.returncode == 0, "pgbench failed")
    cpu = cpu_seconds(pid) - cpu_before

    time_one_commit(backlog.source, target)
    backlog.expected = backlog.source.checksum(STEADY.tables)
    target.run(stop)
    backlog.finish(target, 0)
    backlog.close()
    return [statistics.median(delays) * 1000, cpu / STEADY_SECONDS * 100]


def print_costs(title: str, built_in: float, ours: float) -> None:
    print_row(title, f"{built_in:.2f}", f"{ours:.2f}", f"{built_in / ours:.2f}")


def steady(source: Database, target: Database, runs: int) -> None:
    rounds = [steady_costs(source, target, True) + steady_costs(source, target, False)
              for _ in range(runs)]
    costs = [statistics.median(figures) for figures in zip(*rounds)]
    print_costs("steady: ms until a commit shows", costs[0], costs[2])
    print_costs("steady: % of a core", costs[1], costs[3])


def many_tables(source: Database, target: Database, runs: int) -> None:
    backlog = Backlog(source, target, MANY_TABLES, plugins=("pgoutput",))
    cost = medians(runs, {"built-in": backlog.by_subscription,
                          "worker": backlog.by_worker})
    print_costs("500 tables: µs a change", cost["built-in"], cost["worker"])
    backlog.close()


def cold(source: Database, target: Database, runs: int) -> None:
    backlog = ColdBacklog(source, target, COLD, plugins=("pgoutput",))
    cost = medians(runs, {"built-in": backlog.by_subscription,
                          "worker": backlog.by_worker,
                          "calls": partial(backlog.by_calls, "pgoutput")})
    print_costs("cold: µs a change", cost["built-in"], cost["worker"])
    print_costs("cold, by repl_apply: µs a change", cost["built-in"], cost["calls"])
    backlog.close()


def production(source: Database, _: Database, options: Namespace) -> None:
    target = Database(f"{options.clusters}/durable")
    parts: dict[str, Callable[[Database, Database, int], None]] = {
        "steady": steady, "tables": many_tables, "cold": cold}
    print_header(f"In production, on PostgreSQL {target.run('SHOW server_version')}",
                 "Workload", "Built-in", "replapply", "Times as good")
    for name in options.only or parts:
        if name in parts:
            parts[name](source, target, options.runs)
