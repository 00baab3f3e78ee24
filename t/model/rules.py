"""What one change does to one table, as docs/conflicts.md describes it.

Change it from the documentation, not from src/, or it repeats its mistakes.
"""

from dataclasses import dataclass
from typing import Any

from keeping import Kept
from terms import RESOLUTIONS, Change, Options, Row, Table, only, without

SQLSTATES = {"exists": "23505", "missing": "P0002", "differs": "23R01"}
INTEGER_LIMIT = 2**31


class Refusal(Exception):
    def __init__(self, sqlstate: str, reason: str, *or_else: str) -> None:
        super().__init__(sqlstate, reason)
        self.sqlstate = sqlstate
        self.allowed = {sqlstate, *or_else}  # if one of several faults is met first
        self.reason = reason


def unsettled(conflict: str, why: str = "error") -> Refusal:
    return Refusal(SQLSTATES[conflict.split("_")[1]], f"{conflict} {why}")


def require_readable(row: Row) -> None:
    if row.get("stock") == INTEGER_LIMIT:
        raise Refusal("22003", "value out of range")


def require_valid(table: Table, row: Row) -> None:
    if any(row[column] is None for column in table.not_null):
        raise Refusal("23502", "not null")
    if row["stock"] is not None and row["stock"] == table.forbidden_stock:
        raise Refusal("23514", "check")


@dataclass
class Conflict:
    name: str
    resolution: str
    key: Row
    local_row: Row | None


class Outcome:
    """Works out the rows after a change, or raises Refusal."""

    def __init__(
        self, change: Change, rows: list[Row], kept: Kept, options: Options
    ) -> None:
        self.table: Table = change.table
        self.rows = list(rows)
        self.kept = kept
        self.options = options
        self.result = "applied"
        self.result_row: Row | None = None
        self.conflicts: list[Conflict] = []

        local_columns = options.get("local_columns", [])
        self.replicated = list(without(self.table.defaults, local_columns))
        self.key_columns = self.table.key or self.replicated
        self.has_old = change.old is not None
        self.old = without(change.old or {}, local_columns)
        self.new = without(change.new or {}, local_columns)
        self.old_deltas = only(self.old, options.get("delta_columns", []))
        self.version_column = options.get("version_column", "")
        self.is_load = change.load
        require_readable(self.new)
        getattr(self, change.op)()

    def rule(self, conflict: str) -> str:
        if conflict in self.options:
            return str(self.options[conflict])
        if self.options.get("handle_collisions"):
            return RESOLUTIONS[conflict][0]
        return "error"

    def settle(self, conflict: str, key: Row, local: Row | None, how: str = "") -> str:
        resolution = how or self.rule(conflict)
        if resolution == "error":
            raise unsettled(conflict)
        self.conflicts.append(Conflict(conflict, resolution, key, local))
        self.result = "resolved"
        return resolution

    def key_of(self, image: Row) -> Row:
        key = only(image, self.key_columns)
        if len(key) < len(self.key_columns):
            raise Refusal("22023", "no key")
        return key

    def find(self, key: Row) -> Row | None:
        found = [row for row in self.rows if key.items() <= row.items()]
        if len(found) > 1 and self.table.key:
            raise Refusal("21000", "several rows")
        return found[0] if found else None

    def write(self, replaced: Row | None, row: Row, displaces: bool = False) -> None:
        if replaced is None:
            row = self.kept.revived(row, self.replicated)
        else:
            self.rows.remove(replaced)
        if row != replaced or displaces or not self.conflicts:
            self.kept = self.kept.writing(replaced, row)
        require_valid(self.table, row)
        for column in self.table.unique:
            if row[column] is not None and any(
                other[column] == row[column] for other in self.rows
            ):
                raise Refusal("23505", "other unique index")
        self.rows.append(row)
        self.result_row = row

    def versions(self, local: Row) -> tuple[Any, Any]:
        column = self.version_column
        return (self.old | self.new).get(column), local.get(column)

    def source_wins(self, conflict: str, resolution: str, local: Row) -> bool:
        if resolution not in ("newest", "oldest"):
            return resolution != "skip"
        theirs, ours = self.versions(local)
        if theirs is None or ours is None:
            raise unsettled(conflict, "no version")
        return bool(theirs >= ours if resolution == "newest" else theirs <= ours)

    def differences(self, local: Row, *more: str) -> set[str]:
        compared = [*self.options.get("compare_columns", self.old), *more]
        return {c for c, old in only(self.old, compared).items() if old != local[c]}

    def require_old(self, columns: list[str], reason: str) -> None:
        if any(column not in self.old for column in columns):
            raise Refusal("55000", f"no old value {reason}")

    def truncate(self) -> None:
        rule = self.options.get("on_truncate", "apply")
        if rule == "error":
            raise Refusal("55000", "truncate")
        if rule == "skip":
            self.result = "filtered"
        else:
            for row in self.rows:
                self.kept = self.kept.removing(row, "truncate")
            self.rows = []

    def insert(self) -> None:
        row = self.table.defaults | self.new
        key = only(row, self.key_columns)
        local = self.find(key) if self.table.key else None
        if local is None:
            self.write(None, row)
            return
        if self.is_load and self.new.items() <= local.items():
            return
        how = "overwrite" if self.is_load else ""
        resolution = self.settle("insert_exists", key, local, how)
        if self.source_wins("insert_exists", resolution, local):
            self.write(local, local | self.new)
        else:
            self.result_row = local

    def delete(self) -> None:
        key = self.key_of(self.old)
        self.require_old(self.options.get("compare_columns", []), "to compare")
        local = self.find(key)
        if local is None:
            self.settle("delete_missing", key, None)
        elif (
            self.differences(local)
            and self.settle("delete_differs", key, local) == "skip"
        ):
            self.result_row = local
        else:
            self.rows.remove(local)
            self.kept = self.kept.removing(local)

    def update(self) -> None:
        skipped = self.is_skipped_noop()
        inserts = self.rule("update_missing").startswith("insert")
        if skipped and not inserts and not self.table.key:
            self.result = "noops"
            return
        key = self.key_of(self.old if self.has_old or not self.table.key else self.new)
        if skipped:
            if inserts and not self.find(key):
                self.update_missing(key)
            else:
                self.result = "noops"
            return
        deltas = self.options.get("delta_columns", [])
        compared = self.options.get("compare_columns", [])
        self.require_old([c for c in compared if c not in key], "to compare")
        self.require_old(list(only(self.new, deltas)), "to add")
        local = self.find(key)
        # Several rows with the new key are an error too, whatever the rules say.
        self.find(key | only(self.new, self.key_columns))
        if local is None:
            self.update_missing(key)
            return
        row = local | self.values_to_write(key, local)
        if not self.meets_other_row(key, local, row):
            self.write(local, row)

    def is_skipped_noop(self) -> bool:
        before = only(self.new, self.table.key) | self.old
        rule = self.options.get("noop_update", "error_if_keyless")
        if rule == "apply" or not self.new.items() <= before.items():
            return False
        if rule == "error" or (rule == "error_if_keyless" and not self.table.key):
            raise Refusal("55000", "no-op")
        return True

    def update_missing(self, key: Row) -> None:
        known = self.old | self.new
        resolution = self.rule("update_missing")
        if resolution == "insert" and self.table.key and known == key:
            resolution = "insert_partial"
        self.settle("update_missing", key, None, resolution)
        if resolution == "skip" or self.meets_other_row(key, None, known):
            return
        if resolution == "insert" and len(known) < len(self.replicated):
            raise unsettled("update_missing", "withheld")
        self.write(None, self.table.defaults | known)

    def meets_other_row(self, key: Row, local: Row | None, row: Row) -> bool:
        """Settles update_exists, if the row to write has a key that is taken."""
        new_key = only(row, self.key_columns)
        holder = self.find(new_key) if self.table.key and new_key != key else None
        if holder is None:
            return False
        if self.settle("update_exists", new_key, holder) == "overwrite":
            if local is not None:
                self.rows.remove(local)
                self.kept = self.kept.noting("delete", local)
            self.write(holder, holder | only(row, self.replicated), local is not None)
        elif local is None:
            self.result_row = holder
        else:
            self.write(local, local | self.sums(local))
        return True

    def sums(self, local: Row) -> Row:
        """The values of those delta columns that have a sum."""
        sums: Row = {}
        for column, old in self.old_deltas.items():
            ours, new = local[column], self.new.get(column, old)
            if ours == old:
                sums[column] = new
            elif type(ours) is int and type(old) is int and type(new) is int:
                total = sums[column] = ours + new - old
                if self.table.types[column] == "int" and not (
                    -INTEGER_LIMIT <= total < INTEGER_LIMIT
                ):
                    raise Refusal("22003", "sum out of range")
        return sums

    def values_to_write(self, key: Row, local: Row) -> Row:
        sums = self.sums(local)
        differing = self.differences(local, *self.old_deltas)
        if differing <= set(sums) and not self.held_back(local):
            if differing:
                self.settle("update_differs", key, local, "delta")
            return self.new | sums
        resolution = self.settle("update_differs", key, local)
        if resolution == "merge":
            return self.merged(local, without(self.new, list(sums))) | sums
        if self.source_wins("update_differs", resolution, local):
            return self.new | sums
        return sums

    def held_back(self, local: Row) -> bool:
        """Whether versions make a conflict of an update with no before image."""
        rule = self.rule("update_differs")
        if rule not in ("newest", "oldest") or not self.table.key:
            return False
        if without(self.old, self.key_columns):
            return False
        if rule == "oldest":
            raise unsettled("update_differs", "oldest with no before image")
        return not self.source_wins("update_differs", rule, local)

    def merged(self, local: Row, new: Row) -> Row:
        changed = {c: v for c, v in new.items() if (c, v) not in self.old.items()}
        ours = self.differences(local, *self.old_deltas, self.version_column)
        contested = [c for c in changed if c in ours and local[c] != changed[c]]
        if contested and not self.source_wins("update_differs", "newest", local):
            return without(changed, contested)
        return changed
