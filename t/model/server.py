"""The real database: turns each step into SQL, and remembers that SQL."""

import json
from typing import Any

import psycopg2

from model import Scope
from terms import Call, Change, Options, Refresh, Row, Table, Transaction, Value


def literal(value: Value | list[str] | list[int]) -> str:
    if isinstance(value, list):
        value = "{" + ",".join(map(str, value)) + "}"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else str(value)


def arguments(named: Options) -> str:
    return ", ".join(f"{n} => {literal(v)}" for n, v in named.items() if v is not None)


def record(change: Change, names: dict[str, str]) -> dict[str, Any]:
    images = {"old": change.old, "new": change.new}
    return {"op": change.op, "table": names[change.table.name]} | {
        name: image for name, image in images.items() if image is not None
    }


def lines(transaction: Transaction, names: dict[str, str]) -> str:
    records = [record(change, names) for change in transaction.changes]
    if transaction.position is None:
        return "\n".join(map(json.dumps, records))
    if len(records) == 1:
        return json.dumps({"position": transaction.position} | records[0])
    changes = ",\n  ".join(map(json.dumps, records))
    return f'{{"position": {transaction.position}, "changes": [\n  {changes}]}}'


def unmarked(value: Any) -> Any:
    """Leaves out the deleted_column, which the model's rows don't have."""
    if not isinstance(value, dict):
        return value
    return {name: unmarked(part) for name, part in value.items() if name != "gone"}


def live(table: Table) -> str:
    return "gone IS NULL" if table.deletes_softly else "true"


def matching(row: Row) -> str:
    return " AND ".join(
        f"{column} IS NOT DISTINCT FROM {literal(value)}"
        for column, value in row.items()
    )


class Server:
    def __init__(self, conninfo: str) -> None:
        connection = psycopg2.connect(conninfo, client_encoding="UTF8")
        connection.autocommit = True
        self.cursor = connection.cursor()
        self.history: list[str] = []
        self.names: dict[str, str] = {}  # from a table's first name to its present one

    def run(self, statement: str) -> None:
        self.history.append(statement + ";")
        self.cursor.execute(statement)

    def select(self, query: str) -> list[dict[str, Any]]:
        self.run(f"SELECT to_jsonb(q) FROM ({query}) q")
        return [unmarked(row[0]) for row in self.cursor.fetchall()]

    def select_by_table(self, query: str) -> list[dict[str, Any]]:
        """Gives each row's relation by its first name, as the model does."""
        first = {present: first for first, present in self.names.items()}
        return [
            row | {"relation": first.get(row["relation"], f"other {row['relation']}")}
            for row in self.select(query)
        ]

    def start_afresh(self) -> None:
        self.names.clear()
        self.history.clear()
        self.run("CREATE EXTENSION replapply")
        self.run("SELECT repl_create_stream('erp')")

    def clean_up(self) -> None:
        self.run("DROP SCHEMA public CASCADE")
        self.run("CREATE SCHEMA public")

    def create(self, table: Table) -> None:
        name = self.names[table.name] = table.name
        parts = [
            f"{column} {table.types[column]} DEFAULT {literal(default)}"
            + " NOT NULL" * (column in table.not_null)
            + " UNIQUE" * (column in table.unique and not table.deletes_softly)
            for column, default in table.defaults.items()
        ] + ["gone timestamptz"] * table.deletes_softly
        if table.key and table.kind != "key_columns":
            parts.append(f"PRIMARY KEY ({', '.join(table.key)})")
        create = f"CREATE TABLE {name} ({', '.join(parts)})"
        if not table.kind.startswith("partitioned"):
            self.run(create)
            for column in table.unique * table.deletes_softly:
                self.run(
                    f"CREATE UNIQUE INDEX ON {name} ({column}) WHERE {live(table)}"
                )
            return
        self.run(f"{create} PARTITION BY LIST (id)")
        self.run(f"CREATE TABLE {name}_a PARTITION OF {name} FOR VALUES IN (0, 3, 4)")
        # This partition has its columns in another order.
        self.run(f"CREATE TABLE {name}_b ({', '.join(reversed(parts))})")
        self.run(f"ALTER TABLE {name} ATTACH PARTITION {name}_b DEFAULT")

    def begin_keeping(self, table: Table) -> None:
        if table.deletes_softly:
            self.set_options((None, table.name), {"deleted_column": "gone"})
        if table.keeps_history:
            self.run(f"SELECT repl_keep_history('{self.names[table.name]}')")

    def rename(self, table: Table, replace_it: bool) -> None:
        old, new = self.names[table.name], f"{table.name}_{len(self.history)}"
        self.run(f"ALTER TABLE {old} RENAME TO {new}")
        self.names[table.name] = new
        if replace_it:
            self.run(f"CREATE TABLE {old} (LIKE {new})")

    def set_check(self, table: Table) -> None:
        alter = f"ALTER TABLE {self.names[table.name]}"
        self.run(f"{alter} DROP CONSTRAINT IF EXISTS allowed")
        if (stock := table.forbidden_stock) is not None:
            self.run(f"{alter} ADD CONSTRAINT allowed CHECK (stock <> {stock})")

    def scope_arguments(self, scope: Scope) -> Options:
        return {"target": scope[1] and self.names[scope[1]], "stream": scope[0]}

    def set_options(self, scope: Scope, options: Options) -> None:
        function = "repl_set_table" if scope[1] else "repl_alter_stream"
        named = self.scope_arguments(scope) | options
        self.run(f"SELECT {function}({arguments(named)})")

    def reset_options(self, scope: Scope, names: list[str]) -> None:
        function = "repl_reset_table" if scope[1] else "repl_reset_stream"
        named = self.scope_arguments(scope) | {"options": names}
        self.run(f"SELECT {function}({arguments(named)})")

    def write_locally(self, table: Table, old: Row | None, new: Row | None) -> None:
        """Replaces every row that equals old."""
        name = self.names[table.name]
        condition = f"{matching(old or {})} AND {live(table)}"
        if new is None:
            self.run(f"DELETE FROM {name} WHERE {condition}")
            return
        columns, values = ", ".join(new), ", ".join(map(literal, new.values()))
        if old is None:
            self.run(f"INSERT INTO {name} ({columns}) VALUES ({values})")
        else:
            self.run(f"UPDATE {name} SET ({columns}) = ({values}) WHERE {condition}")

    def apply(self, call: Call) -> dict[str, Any]:
        changes = literal(
            "".join("\n" + lines(each, self.names) for each in call.transactions)
        )
        named = {
            "stream": call.stream,
            "partition": call.partition,
            "handle_collisions": call.handle_collisions,
        }
        query = f"SELECT * FROM repl_apply({changes}::text, {arguments(named)})"
        return with_integer_position(self.select(query)[0])

    def retry(self, stream: str, ids: list[int] | None) -> list[dict[str, Any]]:
        named = {"stream": stream, "ids": ids}
        return self.select(f"SELECT id, outcome FROM repl_retry({arguments(named)})")

    def discard(self, ids: list[int]) -> int:
        return int(self.select(f"SELECT repl_discard({literal(ids)}) n")[0]["n"])

    def source_arguments(self, refresh: Refresh) -> Options:
        # The source's stock can hold a value that the target's can't.
        types = refresh.table.types | {"stock": "bigint"}
        columns = ", ".join(f"{column} {types[column]}" for column in refresh.columns)
        rows = literal(json.dumps(refresh.rows))
        query = f"SELECT * FROM json_to_recordset({rows}) s ({columns})"
        named = self.scope_arguments((refresh.stream, refresh.table.name))
        if refresh.from_query:
            return named | {"query": query}
        source = f"source_{len(self.history)}"
        self.run(f"CREATE TABLE {source} AS {query}")
        return named | {"source": source}

    def compare(self, refresh: Refresh) -> list[dict[str, Any]]:
        named = self.source_arguments(refresh)
        return self.select(f"SELECT * FROM repl_compare({arguments(named)})")

    def refresh(self, refresh: Refresh) -> dict[str, Any]:
        named = self.source_arguments(refresh) | {
            "delete_extra": refresh.delete_extra,
            "allow_empty": refresh.allow_empty,
            "dry_run": refresh.dry_run,
            "force": not refresh.dry_run,
        }
        return self.select(f"SELECT * FROM repl_refresh({arguments(named)})")[0]

    def rows(self, table: Table, marked: bool = False) -> list[Row]:
        name = self.names[table.name]
        return self.select(f"SELECT * FROM {name} WHERE ({live(table)}) <> {marked}")

    def past(self, table: Table) -> list[Row]:
        columns = ", ".join(table.defaults)
        return self.select(f"SELECT repl_op, {columns} FROM {table.name}_history")

    def now(self) -> str:
        return str(self.select("SELECT clock_timestamp() AS now")[0]["now"])

    def as_of(self, table: Table, time: str) -> list[Row]:
        name = self.names[table.name]
        return self.select(f"SELECT * FROM repl_as_of(NULL::{name}, '{time}')")

    def queue(self) -> list[dict[str, Any]]:
        entries = self.select_by_table(
            "SELECT id, unit, stream, relation, key, change -> 'op' AS op, "
            "change -> 'old' AS old, change -> 'new' AS new, change ? 'load' AS load, "
            "position, sqlstate, blocked_by, attempts FROM repl_failed ORDER BY id"
        )
        return [with_integer_position(entry) for entry in entries]

    def log(self, offset: int) -> list[dict[str, Any]]:
        entries = self.select_by_table(
            "SELECT stream, relation, conflict, resolution, key, local_row, "
            "source_old, source_new, result_row, position "
            f"FROM repl_conflicts ORDER BY id OFFSET {offset}"
        )
        return [with_integer_position(entry) for entry in entries]

    def counters(self) -> dict[tuple[str, str, str], int]:
        return {
            (row["stream"], row["relation"], name): count
            for row in self.select_by_table("TABLE repl_stat_tables")
            for name, count in row.items()
            if isinstance(count, int) and count
        }

    def positions(self) -> dict[tuple[str, str], int]:
        return {
            (row["stream"], row["partition"] or ""): int(row["position"])
            for row in self.select("TABLE repl_positions")
            if row["position"] is not None
        }


def with_integer_position(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"position": row["position"] and int(row["position"])}
