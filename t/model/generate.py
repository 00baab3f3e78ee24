"""Random tables, options and calls. Few values, so that they often meet."""

from random import Random

from model import Model, Scope
from rules import INTEGER_LIMIT, Refusal
from terms import (
    RESOLUTIONS, STREAMS, Call, Change, Options, Row, Table, Transaction, Value,
    only, without,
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
CHOICES: dict[str, tuple[str | bool, ...]] = {
    **{name: (*values, *values, "error") for name, values in RESOLUTIONS.items()},
    "handle_collisions": (True, True, False),
    "noop_update": ("error_if_keyless", "error", "skip", "skip", "apply", "apply"),
    "on_truncate": ("apply", "skip", "error"),
    "log_conflicts": ("rows", "rows", "rows", "counts"),
}


class Generator:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.ids = random.choice((3, 8, 25))
        self.tables = [self.table(f"t{n}") for n in range(random.randint(1, 3))]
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
        unique = self.some(["code"], 0.3) if kind in ("keyed", "composite") else []
        types |= dict.fromkeys(unique, "int")
        columns = self.random.sample(list(types), len(types))
        defaults: Row = dict.fromkeys(columns)
        for column in self.some(["stock", "version", "note"]):
            defaults[column] = "default" if types[column] == "text" else 1
        not_null = KEYS[kind] + self.some(["version"], 0.2)
        return Table(name, kind, types, defaults, KEYS[kind], unique, not_null)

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

        if self.chance(0.004):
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
        calm, positioned = self.chance(0.4), self.chance(0.8)
        fail_from = self.random.randrange(size) if self.chance(0.25) else size
        count = 0
        while count < size:
            change = self.change(scratch, calm)
            try:
                scratch.apply_change(call, change, None)
            except Refusal:
                # Not for ever: under some options, every change fails.
                if count < fail_from and self.chance(0.999):
                    continue
                fail_from = size
            if not call.transactions or self.chance(0.4):
                self.last_position += self.random.randint(1, 3)
                position = self.last_position if positioned else None
                call.transactions.append(Transaction(position))
            call.transactions[-1].changes.append(change)
            count += 1
        return call
