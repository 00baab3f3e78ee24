"""One backlog in real slots, and each way of applying it to a fresh target."""

import io
import time
from collections.abc import Sequence

from sites import Database, require, timed
from workloads import Workload

BATCH = 1000

PLUGINS = {
    "pgoutput": ("data", "get_byte(data, 0)",
                 "'proto_version', '1', 'publication_names', 'changes'"),
    "wal2json": ("convert_from(data, 'UTF8')", "get_byte(data, 11)",
                 "'format-version', '2', 'include-lsn', 'on'"),
}

# Batches of about BATCH row changes.  A transaction may span two of them.
STAGE = """
    COPY (SELECT batch, array_agg(message ORDER BY n) FROM (
        SELECT n, {0} AS message,
               count(*) FILTER (WHERE chr({1}) IN ('I', 'U', 'D'))
                   OVER (ORDER BY n) / {batch} AS batch
        FROM pg_logical_slot_peek_binary_changes('{slot}', NULL, NULL, {2})
             WITH ORDINALITY m (lsn, xid, data, n)) m
    GROUP BY batch) TO STDOUT (FORMAT binary)"""


class Backlog:
    """The row in the table "done" is its last change."""

    strategy = "wal_log"  # of CREATE DATABASE; this one fills the shared buffers

    def __init__(self, source: Database, target: Database, workload: Workload,
                 pglogical_runs: int = 0,
                 plugins: Sequence[str] = tuple(PLUGINS)) -> None:
        self.plugins = plugins
        self.workload = workload
        self.targets = target
        self.source = source.create("source")
        template = target.create("seed")
        self.template = template.name
        for site in self.source, template:
            site.run(f"{workload.setup}; CREATE TABLE done (id int PRIMARY KEY)")
            site.run("VACUUM (FREEZE, ANALYZE)")
        template.run("CREATE EXTENSION replapply")
        if workload.multiwriter:
            self.source.run("CREATE EXTENSION replapply")
            for site in self.source, template:
                site.name_site()
                site.run(workload.multiwriter)
        template.connection.close()

        self.source.run("CREATE PUBLICATION changes FOR TABLES IN SCHEMA public")
        self.subscribers = [self.subscribe_pglogical(n) for n in range(pglogical_runs)]
        for plugin in plugins:
            self.source.run("SELECT pg_create_logical_replication_slot(%s, %s)",
                            self.slot(plugin), plugin)
        self.source.run(f"""DO $$ BEGIN FOR i IN 0..{workload.transactions - 1} LOOP
                            {workload.transaction}; COMMIT; END LOOP; END $$""")
        self.source.run("INSERT INTO done VALUES (1)")
        self.expected = self.source.checksum(workload.tables)
        self.stage()

    def slot(self, plugin: str) -> str:
        return f"{self.source.name}_{plugin}"

    def subscribe_pglogical(self, n: int) -> Database:
        """Its slot cannot be copied, so each run has a subscriber from the start."""
        target = self.targets.create("pglogical", self.template)
        for site in [self.source, target] if n == 0 else [target]:
            site.run("CREATE EXTENSION pglogical")
            site.run("SELECT pglogical.create_node(%s, %s)", site.name, site.conninfo)
        if n == 0:
            self.source.run("""
                SELECT pglogical.replication_set_add_table(
                    CASE WHEN relhasindex THEN 'default' ELSE 'default_insert_only' END,
                    oid)
                FROM pg_class
                WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'""")
        target.run("SELECT pglogical.create_subscription(%s, %s,"
                   " synchronize_data => false)", target.name, self.source.conninfo)
        # Its supervisor can miss the signal of a new database, so send it again.
        while target.run("SELECT status <> 'replicating'"
                         " FROM pglogical.show_subscription_status()"):
            target.run("SELECT pglogical.alter_subscription_enable(%s)", target.name)
            time.sleep(0.5)
        # Its manager can start a worker again before the first call has committed.
        for _ in range(2):
            target.run("SELECT pglogical.alter_subscription_disable(%s, true)",
                       target.name)
            time.sleep(1)
        self.wait_for_idle_slots()
        return target

    def stage(self) -> None:
        template = Database(self.targets.host, self.template)
        for plugin in self.plugins:
            kind = "bytea" if plugin == "pgoutput" else "text"
            template.run(f"""CREATE TABLE {plugin} (n int8 PRIMARY KEY, m {kind}[]);
                             ALTER TABLE {plugin} ALTER m SET STORAGE EXTERNAL""")
            batches = io.BytesIO()
            self.source.cursor.copy_expert(
                STAGE.format(*PLUGINS[plugin], batch=BATCH, slot=self.slot(plugin)),
                batches)
            batches.seek(0)
            template.cursor.copy_expert(
                f"COPY {plugin} FROM STDIN (FORMAT binary)", batches)
        template.run("VACUUM (FREEZE, ANALYZE)")
        template.connection.close()

    def wait_for_idle_slots(self) -> None:
        self.source.wait_for("NOT bool_or(active) FROM pg_replication_slots")

    def drop_slots(self, condition: str) -> None:
        self.wait_for_idle_slots()
        self.source.run("SELECT pg_drop_replication_slot(slot_name)"
                        f" FROM pg_replication_slots WHERE {condition}")

    def fresh_target(self, with_slot: bool = False) -> Database:
        if with_slot:
            self.source.run("SELECT pg_copy_logical_replication_slot(%s, 'run')",
                            self.slot("pgoutput"))
        target = self.targets.create("target", self.template, self.strategy)
        if self.workload.multiwriter:
            target.name_site()
        return target

    def finish(self, target: Database, seconds: float) -> float:
        """Checks and drops the target, and returns microseconds per change."""
        require(target.checksum(self.workload.tables) == self.expected,
                f"{self.workload.name}: the target is not the source")
        target.drop()
        self.targets.run("CHECKPOINT")  # so that the next run reuses the WAL files
        self.drop_slots("slot_name = 'run'")
        return seconds * 1e6 / self.workload.changes

    def time_worker(self, target: Database) -> float:
        """From when it starts to read its slot, not from when it is asked to."""
        self.source.wait_for("bool_or(active) FROM pg_replication_slots")
        start = time.perf_counter()
        target.wait_for("count(*) = 1 FROM done")
        return time.perf_counter() - start

    def subscribe(self, target: Database) -> str:
        """Starts the built-in worker, and returns the statement that ends it."""
        target.run("CREATE SUBSCRIPTION run CONNECTION %s PUBLICATION changes WITH"
                   " (create_slot = false, copy_data = false)", self.source.conninfo)
        return "DROP SUBSCRIPTION run"

    def create_stream(self, target: Database) -> None:
        target.run("SELECT repl_create_stream('run', conninfo => %s, slot => 'run',"
                   " publication => 'changes')", self.source.conninfo)

    def start_worker(self, target: Database) -> str:
        """Like subscribe(), for our own worker."""
        self.create_stream(target)
        target.run("SELECT repl_start('run')")
        return "SELECT repl_drop_stream('run')"

    def by_subscription(self, before: str = "SELECT") -> float:
        target = self.fresh_target(with_slot=True)
        target.run(before)
        return self.await_end(target, self.subscribe(target))

    def by_worker(self) -> float:
        target = self.fresh_target(with_slot=True)
        return self.await_end(target, self.start_worker(target))

    def await_end(self, target: Database, stop: str) -> float:
        seconds = self.time_worker(target)
        target.run(stop)
        return self.finish(target, seconds)

    def by_pglogical(self) -> float:
        target = self.subscribers.pop()
        target.run("SELECT pglogical.alter_subscription_enable(%s, true)", target.name)
        seconds = self.time_worker(target)
        target.run("SELECT pglogical.drop_subscription(%s)", target.name)
        return self.finish(target, seconds)

    def by_pull(self) -> float:
        target = self.fresh_target(with_slot=True)
        self.create_stream(target)
        return self.finish(target, timed(lambda: target.run("CALL repl_pull('run')")))

    def by_calls(self, plugin: str, before: str = "SELECT",
                 after: str = "SELECT") -> float:
        """One call and one commit for each batch."""
        target = self.fresh_target()
        target.run(before)
        target.run(f"PREPARE apply AS SELECT repl_apply(m) FROM {plugin} WHERE n = $1")
        batches = range(target.run(f"SELECT count(*) FROM {plugin}"))
        seconds = timed(lambda: [target.run(f"EXECUTE apply({n})") for n in batches])
        target.run(after)
        return self.finish(target, seconds)

    def close(self) -> None:
        self.drop_slots("database = current_database()")
        self.source.drop()
        Database(self.targets.host, self.template).drop()
