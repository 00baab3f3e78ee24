import json
import pytest
from column_types import *
from servers import *

def report(site, db, topic, names, expected):
    site.await_rows(db, "SELECT count(*) FROM done", [(2,)])
    by = {}
    for m in site.broker.messages(topic):
        if m:
            r = json.loads(m); p = r["payload"]
            if "op" in p:
                f = [f for f in r["schema"]["fields"][1]["fields"] if f["field"] == "v"]
                by[p["source"]["table"], p["after"]["id"]] = (p["op"], p["after"].get("v", "ABSENT"), f and (f[0].get("name", f[0]["type"]), f[0].get("parameters")))
    print("=====", db)
    for n, name in enumerate(names):
        got = dict(site.target.rows(db, f"SELECT id, v::text FROM t{n}"))
        for id, want in expected(n):
            if got.get(id, 0) != want:
                err = site.target.rows(db, f"SELECT left(message, 60) FROM repl_failed WHERE relation = 't{n}'::regclass AND (change->'new'->>'id')::int = {id}")
                print(name, "|", repr(want), "->", repr(got.get(id, "MISSING")), by.get((f"t{n}", id)), err)

@pytest.mark.parametrize("mode", ["adaptive", "isostring", "nanoseconds", "connect"])
def test_pg(site, mode):
    db = "types_" + mode
    types = POSTGRES if mode == "adaptive" else {k: v for k, v in POSTGRES.items() if k.startswith(("date", "time", "moment"))}
    ddl = POSTGRES_SETUP + "CREATE TABLE done (id int PRIMARY KEY);" + "".join(f"CREATE TABLE t{n} (id int PRIMARY KEY, v {t});" for n, t in enumerate(types))
    site.source.create(db, ddl)
    site.target.create(db, ddl + "CREATE EXTENSION replapply; SELECT repl_alter_stream('default', on_error => 'queue')")
    def fill(base):
        for n, values in enumerate(types.values()):
            for i, v in enumerate([None, *values]):
                site.source.rows(db, f"INSERT INTO t{n} VALUES (%s, %s)", base + i, v)
        site.source.rows(db, f"INSERT INTO done VALUES ({base})")
    fill(0)
    site.worker.add("src" + mode, postgres_source(site.source, db, {**into_one_topic(db), "time.precision.mode": mode, "errors.tolerance": "none"}))
    site.worker.add("sink" + mode, site.worker.sink(site.target, db, {"topics": db, "value.converter": JSON_CONVERTER, "value.converter.replace.null.with.default": "false"}))
    site.await_rows(db, "SELECT count(*) FROM done", [(1,)])
    fill(100)
    report(site, db, db, list(types), lambda n: site.source.rows(db, f"SELECT id, v::text FROM t{n} ORDER BY 1"))

def test_my(site):
    db = "mytypes"
    site.mysql.rows(f"CREATE DATABASE {db}; USE {db}; CREATE TABLE done (id int PRIMARY KEY);" + "".join(f"CREATE TABLE t{n} (id int PRIMARY KEY, v {t[0]});" for n, t in enumerate(MYSQL)))
    site.target.create(db, "CREATE TABLE done (id int PRIMARY KEY);" + "".join(f"CREATE TABLE t{n} (id int PRIMARY KEY, v {t[1]});" for n, t in enumerate(MYSQL)) + """CREATE EXTENSION replapply; SELECT repl_alter_stream('default', on_error => 'queue', schema_map => '{"mytypes": "public"}')""")
    def fill(base):
        site.mysql.rows(f"USE {db};" + "".join(f"INSERT INTO t{n} VALUES ({base + i}, {v[0]});" for n, t in enumerate(MYSQL) for i, v in enumerate([("NULL",), *t[2]])) + f"INSERT INTO done VALUES ({base})")
    fill(0)
    site.worker.add("srcmy", mysql_source(site.mysql, site.broker, db, into_one_topic(db + "all")))
    site.worker.add("sinkmy", site.worker.sink(site.target, db, {"topics": db + "all"}))
    site.await_rows(db, "SELECT count(*) FROM done", [(1,)])
    fill(100)
    report(site, db, db + "all", [t[0] for t in MYSQL], lambda n: [(b + i, site.target.rows(db, f"SELECT %s::{MYSQL[n][1]}::text", v[1])[0][0]) for b in (0, 100) for i, v in enumerate([(0, None), *MYSQL[n][2]])])
