"""The real database: turns each step into SQL, and remembers that SQL."""

import json
from typing import Any

import psycopg2

from model import Scope
from terms import Call, Change, Options, Row, Table, Transaction, Value


def literal(value: Value | list[str]) -> str:
    if isinstance(value, list):
        value = "{" + ",".join(value) + "}"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else str(value)


def arguments(named: Options) -> str:
    return ", ".join(f"{n} => {literal(v)}" for n, v in named.items() if v is not None)


def record(change: Change) -> dict[str, Any]:
    images = {"old": change.old, "new": change.new}
    return {"op": change.op, "table": change.table.name} | {
        name: image for name, image in images.items() if image is not None
    }


def lines(transaction: Transaction) -> str:
    records = [record(change) for change in transaction.changes]
    if transaction.position is None:
        return "\n".join(map(json.dumps, records))
    if len(records) == 1:
        return json.dumps({"position": transaction.position} | records[0])
    changes = ",\n  ".join(map(json.dumps, records))
    return f'{{"position": {transaction.position}, "changes": [\n  {changes}]}}'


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

    def run(self, statement: str) -> None:
        self.history.append(statement + ";")
        self.cursor.execute(statement)

    def select(self, query: str) -> list[dict[str, Any]]:
        self.run(f"SELECT to_jsonb(q) FROM ({query}) q")
        return [row[0] for row in self.cursor.fetchall()]

    def start_afresh(self) -> None:
        self.history.clear()
        self.run("CREATE EXTENSION replapply")
        self.run("SELECT repl_create_stream('erp')")

    def clean_up(self, tables: list[Table]) -> None:
        self.run("DROP TABLE " + ", ".join(table.name for table in tables))
        self.run("DROP EXTENSION replapply")

    def create(self, table: Table) -> None:
        name = table.name
        parts = [
            f"{column} {table.types[column]} DEFAULT {literal(default)}"
            + " NOT NULL" * (column in table.not_null)
            + " UNIQUE" * (column in table.unique)
            for column, default in table.defaults.items()
        ]
        if table.key and table.kind != "key_columns":
            parts.append(f"PRIMARY KEY ({', '.join(table.key)})")
        create = f"CREATE TABLE {name} ({', '.join(parts)})"
        if not table.kind.startswith("partitioned"):
            self.run(create)
            return
        self.run(f"{create} PARTITION BY LIST (id)")
        self.run(f"CREATE TABLE {name}_a PARTITION OF {name} FOR VALUES IN (0, 3, 4)")
        # This partition has its columns in another order.
        self.run(f"CREATE TABLE {name}_b ({', '.join(reversed(parts))})")
        self.run(f"ALTER TABLE {name} ATTACH PARTITION {name}_b DEFAULT")

    def set_options(self, scope: Scope, options: Options) -> None:
        function = "repl_set_table" if scope[1] else "repl_alter_stream"
        named = {"target": scope[1], "stream": scope[0]} | options
        self.run(f"SELECT {function}({arguments(named)})")

    def reset_options(self, scope: Scope, names: list[str]) -> None:
        function = "repl_reset_table" if scope[1] else "repl_reset_stream"
        named = {"target": scope[1], "stream": scope[0], "options": names}
        self.run(f"SELECT {function}({arguments(named)})")

    def write_locally(self, table: Table, old: Row | None, new: Row | None) -> None:
        """Replaces every row that equals old."""
        if new is None:
            self.run(f"DELETE FROM {table.name} WHERE {matching(old or {})}")
            return
        columns, values = ", ".join(new), ", ".join(map(literal, new.values()))
        if old is None:
            self.run(f"INSERT INTO {table.name} ({columns}) VALUES ({values})")
        else:
            self.run(
                f"UPDATE {table.name} SET ({columns}) = ({values}) "
                f"WHERE {matching(old)}"
            )

    def apply(self, call: Call) -> dict[str, Any]:
        changes = literal("\n" + "\n".join(map(lines, call.transactions)))
        named = {
            "stream": call.stream,
            "partition": call.partition,
            "handle_collisions": call.handle_collisions,
        }
        query = f"SELECT * FROM repl_apply({changes}::text, {arguments(named)})"
        return with_integer_position(self.select(query)[0])

    def rows(self, table: Table) -> list[Row]:
        return self.select(f"TABLE {table.name}")

    def log(self, offset: int) -> list[dict[str, Any]]:
        entries = self.select(
            "SELECT stream, relation, conflict, resolution, key, local_row, "
            "source_old, source_new, result_row, position "
            f"FROM repl_conflicts ORDER BY id OFFSET {offset}"
        )
        return [with_integer_position(entry) for entry in entries]

    def counters(self) -> dict[tuple[str, str, str], int]:
        return {
            (row["stream"], row["relation"], name): count
            for row in self.select("TABLE repl_stat_tables")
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
