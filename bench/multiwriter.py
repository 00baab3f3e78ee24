"""What versions cost a local write, and how fast versioned changes are applied."""

import re
import statistics
import subprocess
import tempfile
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from backlog import Backlog
from sites import Database, medians, print_header, print_row, require
from workloads import BY_NAME, rows, table

ROWS = 300_000
SECONDS = 5
ENABLE = "SELECT repl_enable_multiwriter('t', '{n}')"
SCHEMAS = ("plain", "idle", "versioned")

# The least that any BEFORE trigger costs, for the server locks and fetches each row.
IDLE_TRIGGER = """CREATE TRIGGER idle BEFORE UPDATE ON idle.t
                  FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()"""

# A title, a statement on table {0}, and how many rows it writes.
WRITES = [
    ("update of a delta column", "UPDATE {0} SET n = n + 1 WHERE id = :id", 1),
    ("update of another column",
     "UPDATE {0} SET customer = customer + 1 WHERE id = :id", 1),
    ("update of 100 rows",
     "UPDATE {0} SET n = n + 1 WHERE id BETWEEN :id AND :id + 99", 100),
    ("insert", "INSERT INTO {0} " + rows(":new::bigint", ":new::bigint")
     + " ON CONFLICT DO NOTHING", 1),
    ("delete and insert", "WITH gone AS (DELETE FROM {0} WHERE id = :id RETURNING *)"
     " INSERT INTO {0} TABLE gone", 1),
]


def latencies(site: Database, statement: str) -> list[float]:
    """Microseconds for each schema.  One client mixes them, so drift hits all."""
    with tempfile.TemporaryDirectory() as directory:
        for schema in SCHEMAS:
            site.run(f"CLUSTER {schema}.t USING t_pkey")
            site.run(f"VACUUM {schema}.t")
            Path(directory, schema).write_text(
                f"\\set id random(1, {ROWS - 99})\n"
                f"\\set new random({ROWS + 1}, 4000000000)\n"
                + statement.format(f"{schema}.t") + ";\n")
        report = subprocess.run(
            ["pgbench", "--no-vacuum", "--protocol=prepared", f"--time={SECONDS}",
             *(f"--file={directory}/{schema}" for schema in SCHEMAS), site.conninfo],
            text=True, stdout=subprocess.PIPE, check=True).stdout
    return [1000 * float(milliseconds)
            for milliseconds in re.findall(r"- latency average = (\S+)", report)]


def local_writes(cluster: Database, runs: int) -> None:
    print_header("Local writes: microseconds per row", "Statement",
                 "REPLICA IDENTITY FULL", "With an idle trigger", "Multiwriter",
                 "Ratio")
    site = cluster.create("local")
    site.run("CREATE EXTENSION replapply")
    site.name_site()
    for schema in SCHEMAS:
        site.run(f"CREATE SCHEMA {schema}; SET search_path = {schema}, public")
        site.run(table(ROWS))
    site.run(ENABLE)
    site.run(IDLE_TRIGGER)

    for title, statement, count in WRITES:
        plain, idle, versioned = (statistics.median(each) / count for each in zip(
            *(latencies(site, statement) for _ in range(runs))))
        print_row(title, f"{plain:.1f}", f"{idle:.1f}", f"{versioned:.1f}",
                  f"{versioned / plain:.2f}")
    require(site.run("SELECT count(repl_version) > 0 FROM versioned.t"),
            "no row has a version")
    site.run(f"DROP SCHEMA {', '.join(SCHEMAS)} CASCADE")
    site.drop()


def multiwriter(source: Database, target: Database, options: Namespace) -> None:
    local_writes(source, options.runs)
    print_header("Multiwriter apply: microseconds per change (times the built-in"
                 " worker's throughput with no versions)", "Workload",
                 "Built-in, no versions", "Built-in, the same rows",
                 "repl_apply, pgoutput, apply only", "repl_pull, end to end")
    for name in "update", "insert", "delete":
        plain = Backlog(source, target, BY_NAME[name])
        backlog = Backlog(source, target, replace(BY_NAME[name], multiwriter=ENABLE))
        cost = medians(options.runs, {
            "plain": plain.by_subscription,
            "same": partial(backlog.by_subscription,
                            "ALTER TABLE t DISABLE TRIGGER ALL"),
            "calls": partial(backlog.by_calls, "pgoutput"),
            "pull": backlog.by_pull})
        built_in = cost.pop("plain")
        print_row(name, f"{built_in:.2f}",
                  *(f"{each:.2f} ({built_in / each:.1f})" for each in cost.values()))
        plain.close()
        backlog.close()
