"""What versions cost a local write, and how fast versioned changes are applied."""

import re
import subprocess
from argparse import Namespace
from dataclasses import replace
from functools import partial

from backlog import Backlog
from sites import Database, medians, print_header, print_row, require
from workloads import BY_NAME, rows, table

ROWS = 300_000
SECONDS = 3
ENABLE = "SELECT repl_enable_multiwriter('t', '{n}')"

# A title, the statement, and how many rows it writes.
WRITES = [
    ("update of a delta column", "UPDATE t SET n = n + 1 WHERE id = :id", 1),
    ("update of another column", "UPDATE t SET customer = customer + 1 WHERE id = :id",
     1),
    ("update of 100 rows", "UPDATE t SET n = n + 1 WHERE id BETWEEN :id AND :id + 99",
     100),
    ("insert", "INSERT INTO t " + rows(":new::bigint", ":new::bigint")
     + " ON CONFLICT DO NOTHING", 1),
    ("delete and insert", "WITH gone AS (DELETE FROM t WHERE id = :id RETURNING *)"
     " INSERT INTO t TABLE gone", 1),
]


def pgbench(site: Database, statement: str, count: int) -> float:
    """Microseconds per row, with one client that commits each statement."""
    site.run("CLUSTER t USING t_pkey")
    site.run("VACUUM t")
    script = (f"\\set id random(1, {ROWS - 99})\n"
              f"\\set new random({ROWS + 1}, 4000000000)\n{statement};")
    report = subprocess.run(
        ["pgbench", "--no-vacuum", "--protocol=prepared", f"--time={SECONDS}",
         "--file=-", site.conninfo],
        input=script, text=True, capture_output=True, check=True).stdout
    return 1e6 / float(re.findall(r"tps = ([\d.]+)", report)[0]) / count


def local_writes(cluster: Database, runs: int) -> None:
    print_header("Local writes: microseconds per row", "Statement",
                 "REPLICA IDENTITY FULL", "Multiwriter", "Ratio")
    sites = {name: cluster.create(name) for name in ("plain", "versioned")}
    for site in sites.values():
        site.run(f"CREATE EXTENSION replapply; {table(ROWS)}")
    sites["versioned"].name_site()
    sites["versioned"].run(ENABLE)

    for title, statement, count in WRITES:
        cost = medians(runs, {name: partial(pgbench, site, statement, count)
                              for name, site in sites.items()})
        print_row(title, f"{cost['plain']:.1f}", f"{cost['versioned']:.1f}",
                  f"{cost['versioned'] / cost['plain']:.2f}")
    require(sites["versioned"].run("SELECT count(repl_version) > 0 FROM t"),
            "no row has a version")
    for site in sites.values():
        site.drop()


def multiwriter(source: Database, target: Database, options: Namespace) -> None:
    local_writes(source, options.runs)
    print_header("Multiwriter apply: microseconds per change (times the built-in"
                 " worker's throughput on the table without versions)", "Workload",
                 "Built-in", "repl_apply, pgoutput, apply only",
                 "repl_pull, end to end")
    for name in "update", "insert", "delete":
        plain = Backlog(source, target, BY_NAME[name])
        backlog = Backlog(source, target, replace(BY_NAME[name], multiwriter=ENABLE))
        cost = medians(options.runs, {"built-in": plain.by_subscription,
                                      "calls": partial(backlog.by_calls, "pgoutput"),
                                      "pull": backlog.by_pull})
        built_in = cost.pop("built-in")
        print_row(name, f"{built_in:.2f}",
                  *(f"{each:.2f} ({built_in / each:.1f})" for each in cost.values()))
        plain.close()
        backlog.close()
