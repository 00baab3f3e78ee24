"""The workloads: a starting state, and the transactions of a backlog."""

from dataclasses import dataclass

FIVE_COLUMNS = "id bigint, customer int, n int, placed timestamptz, note text"


def rows(first: str, last: str) -> str:
    return f"""SELECT g, g % 1000, 0, to_timestamp(1700000000 + g), md5(g::text)
               FROM generate_series({first}, {last}) g"""


def table(count: int, key: str = ", PRIMARY KEY (id)", identity: str = "FULL") -> str:
    return f"""CREATE TABLE t ({FIVE_COLUMNS}{key});
               ALTER TABLE t REPLICA IDENTITY {identity};
               INSERT INTO t {rows("1", str(count))}"""


@dataclass(frozen=True)
class Workload:
    name: str
    setup: str
    transaction: str  # PL/pgSQL, with i counting from 0
    transactions: int
    changes: int
    tables: tuple[str, ...] = ("t",)
    multiwriter: str = ""  # the call that makes it one, at both sites


TPCB_SETUP = """
    CREATE TABLE branches (bid int PRIMARY KEY, balance int, filler char(88));
    CREATE TABLE tellers (tid int PRIMARY KEY, bid int, balance int, filler char(84));
    CREATE TABLE accounts (aid int PRIMARY KEY, bid int, balance int, filler char(84));
    CREATE TABLE history (tid int, bid int, aid int, delta int, mtime timestamp,
                          filler char(22));
    INSERT INTO branches SELECT generate_series(1, 10), 0;
    INSERT INTO tellers SELECT g, g % 10, 0 FROM generate_series(1, 100) g;
    INSERT INTO accounts SELECT g, g % 10, 0, '' FROM generate_series(1, 1000000) g"""

TPCB = """
    DECLARE a int := 1 + floor(random() * 1000000); t int := 1 + floor(random() * 100);
            b int := 1 + floor(random() * 10); d int := 1 + floor(random() * 5000);
    BEGIN
        UPDATE accounts SET balance = balance + d WHERE aid = a;
        UPDATE tellers SET balance = balance + d WHERE tid = t;
        UPDATE branches SET balance = balance + d WHERE bid = b;
        INSERT INTO history VALUES (t, b, a, d, now());
    END"""


def scattered(count: int, each: int = 100) -> str:
    """A condition for rows that no other transaction of the backlog picks."""
    return f"""id = ANY (ARRAY(SELECT 1 + (i * {each} + g) * 104729::bigint % {count}
                               FROM generate_series(1, {each}) g))"""


WORKLOADS = [
    Workload("insert", table(0, identity="DEFAULT"),
             "INSERT INTO t " + rows("i * 1000 + 1", "i * 1000 + 1000"), 300, 300_000),
    Workload("tpcb", TPCB_SETUP, TPCB, 40_000, 160_000,
             ("branches", "tellers", "accounts", "history")),
    Workload("update", table(300_000),
             f"UPDATE t SET n = n + 1 WHERE {scattered(300_000)}", 1500, 150_000),
    Workload("hot", table(100, identity="DEFAULT"),
             "UPDATE t SET n = n + 1 WHERE id = 1 + i * 37 % 100", 100_000, 100_000),
    Workload("delete", table(300_000, identity="DEFAULT"),
             f"DELETE FROM t WHERE {scattered(300_000)}", 2500, 250_000),
    Workload("keyless", table(20_000, key=""),
             f"UPDATE t SET n = n + 1 WHERE {scattered(20_000)}", 20, 2000),
]
BY_NAME = {workload.name: workload for workload in WORKLOADS}

SMALL_TABLES = ";".join(
    f"""CREATE TABLE t{i} ({FIVE_COLUMNS}, PRIMARY KEY (id));
        CREATE INDEX ON t{i} (note); INSERT INTO t{i} {rows("1", "200")}"""
    for i in range(500))

MANY_TABLES = Workload("tables", SMALL_TABLES, """
    FOR j IN 4 * i..4 * i + 3 LOOP
        EXECUTE format('UPDATE t%s SET n = n + 1 WHERE id = %s',
                       j * 263 % 500, 1 + j / 500);
    END LOOP""", 25_000, 100_000, tuple(f"t{i}" for i in range(500)))

# Its traffic comes from pgbench.
STEADY = Workload("steady", SMALL_TABLES, "NULL", 1, 1, MANY_TABLES.tables)


def random_rows(first: str, last: str) -> str:
    return f"""SELECT md5(g::text)::uuid, hashint4(g), md5((-g)::text),
                      repeat('x', 200), 0 FROM generate_series({first}, {last}) g"""


COLD = Workload("cold", f"""
    CREATE TABLE t (id uuid, customer int, code text, pad text, n int);
    INSERT INTO t {random_rows("1", "3000000")};
    ALTER TABLE t ADD PRIMARY KEY (id);
    CREATE INDEX ON t (customer); CREATE INDEX ON t (code)""", f"""
    UPDATE t SET n = n + 1 WHERE id = md5((1 + i * 4093 % 8000 * 367)::text)::uuid;
    INSERT INTO t {random_rows("3000001 + i", "3000001 + i")};
    DELETE FROM t WHERE id = md5((184 + i * 2999 % 8000 * 367)::text)::uuid""",
                8000, 24_000)
