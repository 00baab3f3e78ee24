"""What a table keeps of its past, as docs/history.md describes it."""

from dataclasses import dataclass, replace

from terms import Row, Table, only, without


@dataclass(frozen=True)
class Kept:
    table: Table
    marked: tuple[Row, ...] = ()  # by soft deletes
    history: tuple[tuple[str, Row], ...] = ()  # each with its op

    def holder(self, row: Row) -> Row | None:
        """The marked row that has a row's key."""
        key = only(row, self.table.key)
        return next((m for m in self.marked if key and key.items() <= m.items()), None)

    def revived(self, row: Row, replicated: list[str]) -> Row:
        """An inserted row, with the local columns of a marked one."""
        return row | without(self.holder(row) or {}, replicated)

    def noting(self, op: str, row: Row) -> "Kept":
        if not self.table.keeps_history:
            return self
        return replace(self, history=(*self.history, (op, row)))

    def writing(self, replaced: Row | None, row: Row) -> "Kept":
        holder = self.holder(row)
        kept = replace(self, marked=tuple(m for m in self.marked if m is not holder))
        if replaced is None:
            return kept.noting("insert", row)
        if only(replaced, self.table.key) != only(row, self.table.key):
            kept = kept.noting("delete", replaced)
        return kept.noting("update", row)

    def removing(self, row: Row, op: str = "delete") -> "Kept":
        marked = (*self.marked, row) if self.table.deletes_softly else ()
        return replace(self, marked=marked).noting(op, row)

    def starting(self, rows: list[Row]) -> "Kept":
        kept = self
        for row in rows:
            kept = kept.noting("start", row)
        return kept
