"""Random tables, options and calls. Few values, so that they often meet."""

from collections import Counter
from random import Random

from model import Model, Scope
from rules import INTEGER_LIMIT, Refusal
from terms import (
    RESOLUTIONS, STREAMS, Call, Change, Options, Refresh, Row, Table, Transaction,
    Value, only, without,
)

KEYS: dict[str, list[str]] = {
    "keyed": ["id"],
    "composite": ["region", "id"],
    "keyless": [],
    "partitioned": ["id"],
    "partitioned_keyless": [],
    "key_columns": ["id"],
}
TEXTS = ("", "a", "B", "it's", 'ü"\\')
# Shortcuts start at 32 changes.
CALL_SIZES = (1, 1, 2, 5, 12, 31, 32, 33, 60, 60, 150, 300)
# Enough that the arrays and hash tables of a call must grow.
MANY_TABLES = 12
CHOICES: dict[str, tuple[str | bool, ...]] = {
    **{name: (*values, *values, "error") for name, values in RESOLUTIONS.items()},
    "handle_collisions": (True, True, False),
    "noop_update": ("error_if_keyless", "error", "skip", "skip", "apply", "apply"),
    "on_truncate": ("apply", "skip", "error"),
    "log_conflicts": ("rows", "rows", "rows", "counts"),
}
QUEUE_CHOICES: dict[str, tuple[str | int, ...]] = {
    "on_error": ("queue", "queue", "queue", "queue", "stop"),
    "queue_unit": ("transaction", "change"),
    "max_failed": (2, 10, 40, 100, 100),
}


class Generator:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.uses_queue = self.chance(0.4)
        self.ids = random.choice((3, 8, 25))
        count = MANY_TABLES if self.chance(0.06) else random.randint(1, 3)
        self.tables = [self.table(f"t{n}") for n in range(count)]
        self.last_position = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def some(self, columns: list[str], probability: float = 0.5) -> list[str]:
        return [column for column in columns if self.chance(probability)]

    def table(self, name: str) -> Table:
        kind = self.random.choice(list(KEYS))
        types = {
            "id": "int",
            "region": "text",
            "stock": "int",
            "balance": self.random.choice(("bigint", "numeric")),
            "version": "int",
            "note": "text",
        }
        unique = []
        if kind in ("keyed", "composite"):
            unique = self.some(["code"], 0.6 if self.uses_queue else 0.3)
        types |= dict.fromkeys(unique, "int")
        columns = self.random.sample(list(types), len(types))
        defaults: Row = dict.fromkeys(columns)
        for column in self.some(["stock", "version", "note"]):
            defaults[column] = "default" if types[column] == "text" else 1
        not_null = KEYS[kind] + self.some(["version"], 0.2)
        table = Table(name, kind, types, defaults, KEYS[kind], unique, not_null)
        table.deletes_softly = self.chance(0.25)
        table.keeps_history = bool(table.key) and self.chance(0.3)
        return table

    def column_options(self, table: Table) -> Options:
        options: Options = {"local_columns": self.some(["note"], 0.3)}
        if table.kind == "key_columns":
            options["key_columns"] = table.key
        if table.key:
            options["delta_columns"] = self.some(["stock", "balance"], 0.4)
            options["version_column"] = "version" if self.chance(0.8) else None
            if self.chance(0.25):
                options["compare_columns"] = self.some(["region", "stock", "version"])
        return {name: value for name, value in options.items() if value}

    def scope(self) -> Scope:
        stream = self.random.choice(STREAMS)
        table = self.random.choice(self.tables).name
        return self.random.choice(((stream, None), (None, table), (stream, table)))

    def options(self, model: Model, scope: Scope) -> Options:
        names = self.some(list(CHOICES), 0.4)
        options = {name: self.random.choice(CHOICES[name]) for name in names}
        if scope[1] and "version_column" not in model.options.get((None, scope[1]), {}):
            return {n: v for n, v in options.items() if v not in ("newest", "oldest")}
        return options

    def queue_options(self) -> Options:
        return {name: self.random.choice(v) for name, v in QUEUE_CHOICES.items()}

    def value(self, table: Table, column: str) -> Value:
        if column not in table.key and self.chance(0.1):
            return None
        if table.types[column] == "text":
            return self.random.choice(TEXTS[:2] if column in table.key else TEXTS)
        if column in ("id", "code"):
            return self.random.randrange(self.ids * (3 if column == "code" else 1))
        if column == "stock" and self.chance(0.05):
            return self.random.choice((-INTEGER_LIMIT, INTEGER_LIMIT - 1))
        return self.random.randint(-2, 4)

    def values(self, table: Table, columns: list[str]) -> Row:
        return {column: self.value(table, column) for column in columns}

    def change(self, model: Model, calm: bool) -> Change:
        """A calm source mostly updates rows that are here: shortcuts' best case."""
        table = self.random.choice(self.tables)
        rows = model.rows[table.name]
        columns = list(table.defaults)
        others = [column for column in columns if column not in table.key]
        odd = 0.03 if calm else 0.3

        if self.chance(0.01 if self.uses_queue else 0.004):
            return Change("truncate", table)
        if rows and not self.chance(odd):
            row = self.random.choice(rows)
        else:
            row = self.values(table, columns)
        if self.chance(odd):
            row = row | self.values(table, self.some(others, 0.3))
        if self.chance(0.15 if len(rows) > self.ids / 2 else 0.4):
            if self.chance(0.7):
                row = self.values(table, columns)
            return Change("insert", table, None, without(row, self.some(others, 0.05)))

        old = row
        if self.chance(odd):
            old = only(row, table.key + self.some(others, self.random.choice((0, 0.6))))
        if self.chance(0.005):
            old = without(old, ["id"])
        old = old or row
        if self.chance(0.15 if len(rows) < 2 * self.ids else 0.6):
            return Change("delete", table, old)

        new = row | self.values(table, self.some(others, 0.35))
        if self.chance(odd / 2):
            new |= self.values(table, table.key)
        if self.chance(odd):
            kept = self.some(others, self.random.choice((0, 0.7, 0.7)))
            new = only(new, table.key + kept) or new
        return Change("update", table, None if self.chance(odd / 3) else old, new)

    def call(self, model: Model, like: Call | None = None) -> Call:
        """Most calls leave out what would fail, or no long one would succeed."""
        call = Call(
            self.random.choice(STREAMS),
            self.random.choice((None, None, None, "orders/0")),
            self.random.choice((None, None, None, True, False)),
        )
        if like:
            call = Call(like.stream, like.partition, like.handle_collisions)
        scratch = model.snapshot()
        size = self.random.choice(CALL_SIZES)
        # Behind one failure, most of a long call would only wait.
        if self.uses_queue and self.chance(0.8):
            size = self.random.randint(1, 8)
        calm, positioned = self.chance(0.4), self.chance(0.8)
        fail_from = self.random.randrange(size) if self.chance(0.25) else size
        queues = model.queues(call.stream)
        count = 0
        while count < size:
            change = self.change(scratch, calm)
            try:
                scratch.apply_change(call, change, None, Counter())
            except Refusal:
                # Not for ever: under some options, every change fails.
                if count < fail_from and self.chance(0.8 if queues else 0.999):
                    continue
                fail_from = size
            if not call.transactions or self.chance(0.4):
                self.last_position += self.random.randint(1, 3)
                position = self.last_position if positioned else None
                call.transactions.append(Transaction(position))
            call.transactions[-1].changes.append(change)
            count += 1
        return call

    def refresh(self, model: Model, writes: bool) -> Refresh:
        """The source is the table and its queued rows, with some drift."""
        table, stream = self.random.choice(self.tables), self.random.choice(STREAMS)
        if model.queue and self.chance(0.7):
            waiting = self.random.choice(model.queue)
            table, stream = waiting.change.table, waiting.stream
        columns = self.random.sample(list(table.defaults), len(table.defaults))
        others = [column for column in columns if column not in table.key]

        rows = model.rows[table.name] + [
            table.defaults | each.change.new
            for each in model.queue
            if each.change.table is table and each.change.load and each.change.new
        ]
        rows += [self.values(table, columns) for _ in range(self.random.randrange(9))]
        share, drift = self.random.choice((0, *[0.5, 0.9, 1] * 4)), self.random.random()
        rows = [
            row | self.values(table, self.some(others, drift**2 / 2))
            for row in rows
            if self.chance(share)
        ]
        if table.forbidden_stock is not None:
            forbidden: Row = {"stock": table.forbidden_stock}
            rows = [row | forbidden if self.chance(0.15) else row for row in rows]
        if table.key:
            rows = self.keyed_source(table, rows, model.rows[table.name])
            columns = [c for c in columns if c in table.key or self.chance(0.9)]
        if not writes:
            rows = [row for row in rows if row["stock"] != INTEGER_LIMIT]
        return Refresh(
            table,
            stream,
            columns,
            [only(row, columns) for row in rows],
            from_query=self.chance(0.7),
            delete_extra=self.chance(0.5),
            allow_empty=self.chance(0.5),
            dry_run=not writes,
        )

    def keyed_source(
        self, table: Table, rows: list[Row], local: list[Row]
    ) -> list[Row]:
        """Repeats at most one key, since the order of keys in the log is free."""
        rows = list({str(only(row, table.key)): row for row in rows}.values())
        if self.chance(0.5):
            self.random.shuffle(rows)
        for column in table.unique:
            values = list(dict.fromkeys(row[column] for row in rows + local))
            values += [None] * (len(rows) - len(values))
            if self.chance(0.7):
                self.random.shuffle(values)
            rows = [row | {column: value} for row, value in zip(rows, values)]
        if rows and self.chance(0.25):
            again = self.values(table, self.some(["balance", "version", "note"]))
            first = self.random.randrange(len(rows))
            rows.append(rows[first] | again)
            if self.chance(0.4):
                rows[first] = rows[first] | {"stock": INTEGER_LIMIT}
        if rows and self.chance(0.15):
            rows[0] = rows[0] | {"stock": INTEGER_LIMIT}
        return rows
