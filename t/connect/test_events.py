"""Each kind of event that Debezium sends."""

from servers import into_one_topic, mysql_source, postgres_source

TABLES = """
    CREATE TABLE parent (id int PRIMARY KEY, n int NOT NULL, body text);
    CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent (id));"""
NOTICES = {"provide.transaction.metadata": "true", "heartbeat.interval.ms": 60000}
PARENTS = "SELECT id, n, length(body) FROM parent ORDER BY id"

# Too random to be compressed, so it is stored out of line.
LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 100) n)"


def start(site, name, source):
    site.target.create(name, TABLES + f"""
        CREATE EXTENSION replapply;
        SELECT repl_alter_stream('default', schema_map => '{{"{name}": "public"}}')""")
    site.worker.add(name, source)
    site.worker.add(f"{name}-sink", site.worker.sink(
        site.target, name, {"topics.regex": f"{name}.*"}))


def test_postgres(site):
    site.source.create("pgshop", TABLES + "INSERT INTO parent VALUES (1, 1, 'old')")
    start(site, "pgshop", postgres_source(site.source, "pgshop",
                                          {**NOTICES, **into_one_topic("pgshop")}))
    site.await_rows("pgshop", PARENTS, [(1, 1, 3)])
    site.source.rows("pgshop", f"""
        INSERT INTO parent VALUES (2, 2, {LARGE});
        UPDATE parent SET n = 3 WHERE id = 2;
        UPDATE parent SET id = 4 WHERE id = 2;
        SELECT pg_logical_emit_message(true, 'note', 'hello');
        DELETE FROM parent WHERE id = 1;
        INSERT INTO child VALUES (1, 4)""")
    site.await_rows("pgshop", "TABLE child", [(1, 4)])
    assert site.target.rows("pgshop", PARENTS) == [(4, 3, 3200)]
    site.source.rows("pgshop",
                     "TRUNCATE child, parent; INSERT INTO parent VALUES (5, 5)")
    site.await_rows("pgshop", PARENTS, [(5, 5, None)])
    site.capture("postgres_events.jsonl", site.broker.messages("pgshop"))


def test_mysql(site):
    site.mysql.rows("CREATE DATABASE myshop; USE myshop;" + TABLES +
                    "INSERT INTO parent VALUES (1, 1, 'old')")
    start(site, "myshop", mysql_source(site.mysql, site.broker, "myshop",
                                       {**NOTICES, **into_one_topic("myshop")}))
    site.await_rows("myshop", PARENTS, [(1, 1, 3)])
    site.mysql.rows("""USE myshop; BEGIN;
        INSERT INTO parent VALUES (2, 2, 'new');
        UPDATE parent SET n = 3 WHERE id = 2;
        UPDATE parent SET id = 4 WHERE id = 2;
        DELETE FROM parent WHERE id = 1;
        INSERT INTO child VALUES (1, 4); COMMIT""")
    site.await_rows("myshop", "TABLE child", [(1, 4)])
    assert site.target.rows("myshop", PARENTS) == [(4, 3, 3)]
    site.mysql.rows("USE myshop; TRUNCATE child;"
                    " INSERT INTO parent VALUES (5, 5, NULL)")
    site.await_rows("myshop", PARENTS, [(4, 3, 3), (5, 5, None)])
    assert site.target.rows("myshop", "TABLE child") == []
    site.capture("mysql_events.jsonl", [
        message for message in site.broker.messages("myshop")
        if b'"ddl":' not in (message or b"") or b"CREATE TABLE `parent`" in message])


def test_truncate_across_topics(site):
    """The parent's event may come first, and then waits for the child's."""
    site.source.create("topics", TABLES + """
        INSERT INTO parent VALUES (1, 1); INSERT INTO child VALUES (1, 1)""")
    start(site, "topics", postgres_source(site.source, "topics", {}))
    counts = "SELECT count(*) FROM parent UNION ALL SELECT count(*) FROM child"
    site.await_rows("topics", counts, [(1,), (1,)])
    site.source.rows("topics", "TRUNCATE parent, child")
    site.await_rows("topics", counts, [(0,), (0,)])
