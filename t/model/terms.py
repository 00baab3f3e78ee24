"""What the generator, the model and the server's driver talk about."""

from dataclasses import dataclass, field
from typing import Any

Value = int | str | None
Row = dict[str, Value]  # never changed once it is stored
Options = dict[str, Any]

STREAMS = ("default", "erp")

# Each conflict's resolutions, with that of handle_collisions first.
RESOLUTIONS = {
    "insert_exists": ("overwrite", "skip", "newest", "oldest"),
    "update_differs": ("overwrite", "skip", "merge", "newest", "oldest"),
    "update_missing": ("insert", "insert_partial", "skip"),
    "update_exists": ("overwrite", "skip"),
    "delete_differs": ("delete", "skip"),
    "delete_missing": ("skip",),
}
RESULTS = ("applied", "resolved", "noops", "duplicates", "filtered", "failed")


@dataclass
class Table:
    name: str  # the first that it had
    kind: str
    types: dict[str, str]
    defaults: Row
    key: list[str]  # empty for a keyless table
    unique: list[str]  # columns with a unique index of their own
    not_null: list[str]
    forbidden_stock: int | None = None  # by a CHECK constraint that comes and goes
    deletes_softly: bool = False
    keeps_history: bool = False

    def keeps_past(self) -> bool:
        return self.deletes_softly or self.keeps_history


@dataclass
class Change:
    op: str
    table: Table
    old: Row | None = None
    new: Row | None = None
    load: bool = False


@dataclass
class Transaction:
    position: int | None
    changes: list[Change] = field(default_factory=list)


@dataclass
class Call:
    stream: str
    partition: str | None = None
    handle_collisions: bool | None = None
    transactions: list[Transaction] = field(default_factory=list)

    def size(self) -> int:
        return sum(len(each.changes) for each in self.transactions)


@dataclass
class Refresh:
    """The arguments of repl_refresh. repl_compare takes the first five."""

    table: Table
    stream: str
    columns: list[str]
    rows: list[Row]
    from_query: bool  # and not from a table
    delete_extra: bool
    allow_empty: bool
    dry_run: bool


def only(row: Row, columns: list[str]) -> Row:
    return {column: row[column] for column in columns if column in row}


def without(row: Row, columns: list[str]) -> Row:
    return {column: row[column] for column in row if column not in columns}
