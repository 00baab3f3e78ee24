"""What a refresh does to one table, as docs/refresh.md describes it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from keeping import Kept
from rules import Refusal, require_readable, require_valid
from terms import Refresh, Row, only

COUNTS = ("inserted", "updated", "deleted", "unchanged", "duplicates", "failed")


class Undecided(Exception):
    """The documentation allows several outcomes, so this can't be played."""


@dataclass
class Pair:
    """A local row and the source's readings of it. Either may be lacking."""

    key: Row
    local: Row | None
    readings: list[Row]
    sqlstate: str | None = None  # if it can't be written


class Reconciliation:
    def __init__(
        self, refresh: Refresh, rows: list[Row], kept: Kept, replicated: list[str]
    ):
        self.refresh = refresh
        self.kept = kept
        self.table = refresh.table
        self.replicated = replicated
        self.replaced = 0  # readings that failed, of keys that were read again
        key_columns = self.table.key or replicated

        self.pairs = [Pair(only(row, key_columns), row, []) for row in rows]
        if self.table.key and has_repeats([str(pair.key) for pair in self.pairs]):
            raise Undecided("which of a key's local rows is the extra one")
        for reading in refresh.rows:
            self.pair_for(only(reading, key_columns)).readings.append(reading)

    def pair_for(self, key: Row) -> Pair:
        for pair in self.pairs:
            if pair.key == key and (self.table.key or not pair.readings):
                return pair
        self.pairs.append(Pair(key, None, []))
        return self.pairs[-1]

    def sent(self, reading: Row) -> Row:
        return only(reading, self.replicated)

    def differing(self, local: Row, reading: Row) -> list[str]:
        return [c for c in self.replicated if reading.get(c, local[c]) != local[c]]

    def differences(self) -> list[dict[str, Any]]:
        """The rows of repl_compare."""
        found = []
        for pair in self.pairs:
            source = self.sent(pair.readings[-1]) if pair.readings else None
            columns = None
            if source is None:
                difference = "extra"
            elif pair.local is None:
                difference = "missing"
            elif columns := self.differing(pair.local, source):
                difference = "differs"
            else:
                continue
            found.append(
                {
                    "key": pair.key if self.table.key or source else pair.local,
                    "difference": difference,
                    "columns": columns,
                    "local_row": pair.local,
                    "source_row": source,
                }
            )
        return found

    def counts(self) -> dict[str, int]:
        """The row of repl_refresh. A key's first reading says what befell it."""
        counts = dict.fromkeys(COUNTS, 0) | {"duplicates": self.replaced}
        for pair in self.pairs:
            if not pair.readings:
                counts["deleted"] += self.refresh.delete_extra
                continue
            counts["duplicates"] += len(pair.readings) - 1
            if pair.sqlstate:
                counts["failed"] += 1
            elif pair.local is None:
                counts["inserted"] += 1
            elif self.differing(pair.local, pair.readings[0]):
                counts["updated"] += 1
            else:
                counts["unchanged"] += 1
        return counts

    def written(self, pair: Pair, reading: Row) -> Row:
        row = (pair.local or self.table.defaults) | self.sent(reading)
        return row if pair.local else self.kept.revived(row, self.replicated)

    def result(self, pair: Pair) -> Row | None:
        if not pair.readings:
            return None if self.refresh.delete_extra else pair.local
        return pair.local if pair.sqlstate else self.written(pair, pair.readings[-1])

    def rows(self) -> list[Row]:
        return [row for row in map(self.result, self.pairs) if row]

    def kept_after(self) -> Kept:
        kept = self.kept
        for pair in self.pairs:
            last = pair.local
            if last and not self.result(pair):
                kept = kept.removing(last)
            for reading in [] if pair.sqlstate else pair.readings:
                if (row := self.written(pair, reading)) != last:
                    kept, last = kept.writing(last, row), row
        return kept

    def refusal(self, pair: Pair, reading: Row) -> str | None:
        try:
            require_readable(self.sent(reading))
            require_valid(self.table, self.written(pair, reading))
        except Refusal as refusal:
            return refusal.sqlstate
        return None

    def find_failures(self, queues: bool) -> list[Pair]:
        for pair in self.pairs:
            while queues and pair.readings[1:] and self.refusal(pair, pair.readings[0]):
                del pair.readings[0]
                self.replaced += 1
            for reading in pair.readings:
                pair.sqlstate = self.refusal(pair, reading) or pair.sqlstate
        # A row that fails keeps its old value, which another row may want.
        while any(self.fail_clashes(column) for column in self.table.unique):
            pass
        failures = [pair for pair in self.pairs if pair.sqlstate]
        if any(len(pair.readings) > 1 for pair in failures):
            raise Undecided("whether a key's good reading is written if the next fails")
        return failures

    def fail_clashes(self, column: str) -> bool:
        """Fails each row that would take a unique value from one that keeps it."""
        holders = Counter(row[column] for row in self.rows())
        takers = [
            (pair, row[column])
            for pair in self.pairs
            if (row := self.result(pair))
            and row[column] not in (None, (pair.local or {}).get(column))
            and holders[row[column]] > 1
        ]
        if has_repeats([value for _, value in takers]):
            raise Undecided("which of two rows gets a unique value")
        for pair, _ in takers:
            pair.sqlstate = "23505"
        return bool(takers)

    def overwritten_readings(self) -> list[dict[str, Any]]:
        """What is logged of readings of one key that differ."""
        return [
            {
                "key": pair.key,
                "local_row": self.written(pair, earlier),
                "source_new": self.sent(later),
                "result_row": self.written(pair, later),
            }
            for pair in self.pairs
            for earlier, later in zip(pair.readings, pair.readings[1:])
            if self.sent(earlier) != self.sent(later)
        ]


def has_repeats(values: list[Any]) -> bool:
    return len(set(values)) < len(values)
