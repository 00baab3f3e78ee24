"""Every column type arrives exactly, or is refused by name, or is lost by Debezium.

Each value is sent by the snapshot ("r") and from the log ("c"). The outcomes that are
not exact are listed, so that any other fails. docs/debezium.md has the same list.
"""

import json

import pytest
from column_types import MYSQL, POSTGRES, POSTGRES_SETUP
from servers import AS_STRUCTS, into_one_topic, mysql_source, postgres_source

REFUSED = "refused"
FIRST_IDS = {"r": 0, "c": 100}
TIME_TYPES = [name for name in POSTGRES if name.startswith(("date", "time", "moment"))]
DECIMAL_TYPES = [t for t in POSTGRES if t.startswith(("num", "money", "price"))]


def both(column_type, sent, outcome):
    return {(column_type, op, sent, outcome) for op in FIRST_IDS}


TIMES_INEXACT = {
    ("date", "r", "1582-10-10", "1582-10-20"),
    ("date", "r", "0044-03-15 BC", "0044-03-15"),
    *both("timetz", "01:00:00+05:30", "19:30:00+00"),
    *both("time[]", "{12:34:56.789123}", "{12:34:56.789}"),
}
OTHERS_INEXACT = {
    *both("bit varying(9)", "0011", REFUSED),
    *both("bit varying", "0011", REFUSED),
    *both("smallint[][]", "{{1,2},{3,4}}", "{NULL,NULL}"),
    *both("interval[]", '{"1 day"}', None),
}
ISO_INEXACT = {
    *both("time", "24:00:00", "00:00:00"),
    *both("time(3)", "24:00:00", "00:00:00"),
}
PRECISE_INEXACT = {
    *both("numeric", "-1.50", "-1.5"),
    *both("numeric", "NaN", None),
    *both("numeric", "Infinity", None),
    *both("numeric", "-Infinity", None),
    *both("numeric(9, 2)", "NaN", None),
    *both("numeric[]", "{1.50,NULL}", "{1.5,NULL}"),
}
MYSQL_INEXACT = {
    ("float", "r", "1.234567e+20", "1.23457e+20"),
    *both("geometry", "\\x", REFUSED),
    *both("linestring", "\\x", REFUSED),
}


def tables(types):
    return "CREATE TABLE done (id int PRIMARY KEY);" + "".join(
        f"CREATE TABLE t{n} (id int PRIMARY KEY, v {name});"
        for n, name in enumerate(types))


def replicate(site, name, ddl, fill, source, sink):
    site.target.create(name, ddl + f"""CREATE EXTENSION replapply;
        SELECT repl_alter_stream('default', on_error => 'queue',
                                 schema_map => '{{"{name}": "public"}}')""")
    fill(FIRST_IDS["r"])
    site.worker.add(name, source)
    site.worker.add(f"{name}-sink", site.worker.sink(
        site.target, name, {"topics": f"{name}-all", **sink}))
    site.await_rows(name, "SELECT count(*) FROM done", [(1,)])
    fill(FIRST_IDS["c"])
    site.await_rows(name, "SELECT count(*) FROM done", [(2,)])


def sent_values(site, name):
    """Returns the schema and the JSON of each value, by table and id."""
    sent = {}
    for message in filter(None, site.broker.messages(f"{name}-all")):
        record = json.loads(message)
        event = record["payload"]
        if "v" in event.get("after", {}):
            sent[event["source"]["table"], event["after"]["id"]] = (
                record["schema"]["fields"][1]["fields"][1], event["after"]["v"])
    return sent


def inexact(site, name, columns):
    """Takes each table's source type, type here and values. Captures the exact ones."""
    found, captured, sent = set(), {}, sent_values(site, name)
    for n, (source_type, target_type, values) in enumerate(columns):
        arrived = dict(site.target.rows(name, f"SELECT id, v::text FROM t{n}"))
        refused = {id for id, in site.target.rows(name, f"""
            SELECT (change -> 'new' ->> 'id')::int FROM repl_failed
            WHERE relation = 't{n}'::regclass AND message LIKE '%column "v"%'""")}
        for op, first in FIRST_IDS.items():
            for id, value in enumerate(values, first):
                outcome = REFUSED if id in refused else arrived.get(id, "no row")
                if outcome != value:
                    found.add((source_type, op, value, outcome))
                elif value is not None:
                    captured[json.dumps([target_type, value, *sent[f"t{n}", id]],
                                        separators=(",", ":")).encode()] = True
    site.capture(f"{name}.jsonl", captured)
    return found


@pytest.mark.parametrize("name, types, settings, expected", [
    ("postgres_types", list(POSTGRES), {}, TIMES_INEXACT | OTHERS_INEXACT),
    ("postgres_iso_times", TIME_TYPES, {"time.precision.mode": "isostring"},
     TIMES_INEXACT | ISO_INEXACT),
    ("postgres_precise_decimals", DECIMAL_TYPES, {"decimal.handling.mode": "precise"},
     PRECISE_INEXACT),
], ids=["advised", "isostring", "precise"])
def test_postgres(site, name, types, settings, expected):
    def fill(first):
        rows = [(n, id, value) for n, each in enumerate(types)
                for id, value in enumerate([None, *POSTGRES[each]], first)]
        site.source.rows(
            name, "".join(f"INSERT INTO t{n} VALUES ({id}, %s);" for n, id, _ in rows),
            *(value for _, _, value in rows))
        site.source.rows(name, f"INSERT INTO done VALUES ({first})")

    ddl = POSTGRES_SETUP + tables(types)
    site.source.create(name, ddl)
    replicate(site, name, ddl, fill, postgres_source(
        site.source, name, {**into_one_topic(f"{name}-all"), **settings}), {})
    assert inexact(site, name, [
        (each, each, [text for text, in site.source.rows(
            name, f"SELECT v::text FROM t{n} WHERE id < 100 ORDER BY id")])
        for n, each in enumerate(types)]) == expected


def test_mysql(site):
    def fill(first):
        site.mysql.rows(f"USE {name};" + "".join(
            f"INSERT INTO t{n} VALUES ({id}, {literal});"
            for n, (_, _, values) in enumerate(MYSQL)
            for id, (literal, _) in enumerate([("NULL", None), *values], first)
        ) + f"INSERT INTO done VALUES ({first})")

    def as_printed(column_type, text):
        return site.target.rows(name, f"SELECT %s::{column_type}::text", text)[0][0]

    name = "mysql_types"
    site.mysql.rows(f"CREATE DATABASE {name}; USE {name};" +
                    tables(there for there, _, _ in MYSQL))
    replicate(site, name, tables(here for _, here, _ in MYSQL), fill, mysql_source(
        site.mysql, site.broker, name, into_one_topic(f"{name}-all")), AS_STRUCTS)
    assert inexact(site, name, [
        (there, here, [None, *(as_printed(here, text) for _, text in values)])
        for there, here, values in MYSQL]) == MYSQL_INEXACT
