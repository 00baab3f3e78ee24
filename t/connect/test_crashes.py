"""Both sources write, while workers, connectors and the target are killed."""

import random
import threading
from itertools import count

from servers import AS_STRUCTS, mysql_source, postgres_source, wait_for

ACCOUNTS = 30
LOCAL_DEPOSIT = 1_000_000
SOURCES = "pgbank", "mybank"

# A change that came twice, or not at all, would show in a balance or in the log.
TABLES = """
    CREATE TABLE accounts (id int PRIMARY KEY, balance int);
    CREATE TABLE log (n int, account int);"""
ROWS = "INSERT INTO accounts VALUES " + ",".join(f"({n}, 0)" for n in range(ACCOUNTS))


def transaction(n):
    account = random.randrange(ACCOUNTS)
    return f"""BEGIN;
        UPDATE accounts SET balance = balance + {n % 97 + 1} WHERE id = {account};
        INSERT INTO log VALUES ({n}, {account}), ({n}, {account});
        DELETE FROM log WHERE n = {n - 7} AND n % 3 = 0;
        COMMIT;"""


class Traffic(threading.Thread):
    def __init__(self, writers):
        super().__init__(daemon=True)
        self.writers = writers
        self.ended = threading.Event()

    def run(self):
        for first in count(0, 5):
            for write in self.writers:
                write("".join(transaction(first + n) for n in range(5)))
            if self.ended.wait(0.1):
                return


def set_up(site):
    site.source.create("pgbank", TABLES + ROWS + """;
        ALTER TABLE accounts REPLICA IDENTITY FULL;
        ALTER TABLE log REPLICA IDENTITY FULL""")
    site.mysql.rows("CREATE DATABASE mybank; USE mybank;" + TABLES + ROWS)
    for name, prefix in ("pgbank", "pgbank.public"), ("mybank", "mybank.mybank"):
        site.broker.create_topic(f"{prefix}.accounts", 3)
        site.broker.create_topic(f"{prefix}.log")
        site.target.create(name, TABLES + """
            CREATE EXTENSION replapply;
            SELECT repl_alter_stream('default', schema_map => '{"mybank": "public"}',
                full_images => true, accept_redelivery => true,
                require_positions => true);
            SELECT repl_set_table('accounts', delta_columns => '{balance}')""")
        site.worker.add(f"{name}-sink", site.worker.sink(site.target, name, {
            "topics": f"{prefix}.accounts,{prefix}.log", "tasks.max": 2,
            **(AS_STRUCTS if name == "mybank" else {})}))
    site.worker.add("pgbank", postgres_source(site.source, "pgbank", {}))
    site.worker.add("mybank", mysql_source(site.mysql, site.broker, "mybank", {}))
    for name in SOURCES:
        site.await_rows(name, "SELECT count(*) FROM accounts", [(ACCOUNTS,)])
        site.target.rows(name, f"UPDATE accounts SET balance = {LOCAL_DEPOSIT}")


def await_progress(site):
    """Returns once the target has rows that are written from now on."""
    def has_progressed():
        for name in SOURCES:
            assert site.worker.failure(f"{name}-sink") == ""
            # Connect fails a source task that starts while the leader is dead.
            if site.worker.failure(name):
                site.worker.restart(name)
        return all(site.target.rows(name, newest)[0][0] > now + 10 for name in SOURCES)

    newest = "SELECT coalesce(max(n), 0) FROM log"
    now = site.source.rows("pgbank", newest)[0][0]
    wait_for(has_progressed, "the target gets no new rows", pause=0.5)


def test_tables_end_equal(site):
    readers = {"pgbank": lambda sql: site.source.rows("pgbank", sql),
               "mybank": lambda sql: site.mysql.rows("USE mybank;" + sql)}
    set_up(site)
    traffic = Traffic(readers.values())
    traffic.start()
    try:
        await_progress(site)
        for worker in site.workers:
            worker.kill()
            await_progress(site)
            worker.start()
        for name in SOURCES:
            site.worker.restart(name)
        await_progress(site)
        site.target.kill()
        site.target.start()
        await_progress(site)
    finally:
        traffic.ended.set()
        traffic.join()

    for name, read in readers.items():
        read("INSERT INTO log VALUES (-1, -1)")
        site.await_rows(name, "SELECT count(*) FROM log WHERE n = -1", [(1,)])
        log = "SELECT n, account FROM log ORDER BY n"
        assert site.target.rows(name, log) == [(int(n), int(a)) for n, a in read(log)]
        site.await_rows(name, "SELECT balance FROM accounts ORDER BY id", [
            (int(balance) + LOCAL_DEPOSIT,)
            for balance, in read("SELECT balance FROM accounts ORDER BY id")])
