"""The sections that apply a workload's backlog."""

from argparse import Namespace
from functools import partial

from backlog import Backlog
from sites import Database, medians, print_header, print_row
from workloads import BY_NAME, rows

APPLIERS = ["pglogical", "pgoutput", "wal2json", "pull"]


def chosen(names: list[str], only: list[str]) -> list[str]:
    return [name for name in names if name in only] or names


def throughput(source: Database, target: Database, options: Namespace) -> None:
    print_header("Microseconds per change (times the built-in worker's throughput)",
                 "Workload", "Built-in", "pglogical",
                 "repl_apply, pgoutput, apply only",
                 "repl_apply, wal2json 2, apply only", "repl_pull, end to end")
    for name in chosen(list(BY_NAME), options.only):
        # pglogical refuses tables with REPLICA IDENTITY FULL.
        appliers = [applier for applier in chosen(APPLIERS, options.only)
                    if applier != "pglogical" or "FULL" not in BY_NAME[name].setup]
        backlog = Backlog(source, target, BY_NAME[name],
                          options.runs if "pglogical" in appliers else 0)
        trials = {"pglogical": backlog.by_pglogical,
                  "pgoutput": lambda: backlog.by_calls("pgoutput"),
                  "wal2json": lambda: backlog.by_calls("wal2json"),
                  "pull": backlog.by_pull}
        cost = medians(options.runs, {"built-in": backlog.by_subscription}
                       | {applier: trials[applier] for applier in appliers})
        print_row(name, f"{cost['built-in']:.2f}",
                  *(f"{cost[a]:.2f} ({cost['built-in'] / cost[a]:.1f})"
                    if a in cost else "" for a in APPLIERS))
        backlog.close()


def conflicts(source: Database, target: Database, options: Namespace) -> None:
    load = f"INSERT INTO t {rows('1', '300000')}"
    # With or without conflicts, the runs start from a table that was just rewritten.
    add = "; UPDATE t SET n = n + {}; CLUSTER t USING t_pkey; SELECT count(*) FROM t"
    overwrite = "insert_exists => 'overwrite'"
    causes = [
        ("inserts that meet equal rows", "insert", load, overwrite, ""),
        ("inserts that meet other rows", "insert", load + add.format(5), overwrite, ""),
        ("deltas on rows that differ", "update", add.format(5),
         "delta_columns => '{n}'", "UPDATE t SET n = n - 5"),
    ]
    print_header("Every change in conflict: microseconds per change (share of the"
                 " conflict-free speed)", "Changes", "No conflict", "counts", "rows")
    for title, name, cause, rule, undo in causes:
        backlog = Backlog(source, target, BY_NAME[name])
        trials = {"none": partial(backlog.by_calls, "pgoutput", add.format(0))}
        for log in "counts", "rows":
            before = f"""{cause};
                SELECT repl_set_table('t', {rule}, log_conflicts => '{log}')"""
            after = undo or "SELECT"
            trials[log] = partial(backlog.by_calls, "pgoutput", before, after)
        cost = medians(options.runs, trials)
        print_row(title, f"{cost['none']:.2f}",
                  *(f"{cost[log]:.2f} ({cost['none'] / cost[log]:.2f})"
                    for log in ("counts", "rows")))
        backlog.close()


def queue(source: Database, target: Database, options: Namespace) -> None:
    print_header("on_error, with nothing failing: microseconds per change",
                 "Workload", "stop", "queue", "Ratio")
    for name in "insert", "tpcb":
        backlog = Backlog(source, target, BY_NAME[name])
        cost = medians(options.runs, {
            mode: partial(backlog.by_calls, "pgoutput",
                          f"SELECT repl_alter_stream('default', on_error => '{mode}')")
            for mode in ("stop", "queue")})
        print_row(name, f"{cost['stop']:.2f}", f"{cost['queue']:.2f}",
                  f"{cost['queue'] / cost['stop']:.2f}")
        backlog.close()


def history(source: Database, target: Database, options: Namespace) -> None:
    print_header("History: microseconds per change (share of the speed without)",
                 "Workload", "Without", "With")
    for name in chosen(["insert", "update", "delete", "tpcb", "hot"], options.only):
        backlog = Backlog(source, target, BY_NAME[name])
        tables = ",".join(BY_NAME[name].tables)
        keep = f"""SELECT repl_keep_history(indrelid) FROM pg_index WHERE indisprimary
                   AND indrelid = ANY ('{{{tables}}}'::regclass[])"""
        cost = medians(options.runs, {
            "without": partial(backlog.by_calls, "pgoutput"),
            "with": partial(backlog.by_calls, "pgoutput", keep)})
        print_row(name, f"{cost['without']:.2f}",
                  f"{cost['with']:.2f} ({cost['without'] / cost['with']:.2f})")
        backlog.close()
