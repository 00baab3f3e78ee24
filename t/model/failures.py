"""The failure queue, as docs/failures.md describes it."""

from dataclasses import dataclass, replace
from typing import Any

from terms import Change, Row, only

# The server's ids have gaps, so a new entry has a stand-in until it is told.
FIRST_STAND_IN = 10**12


@dataclass(frozen=True)
class Queued:
    stream: str
    change: Change
    position: int | None
    keys: list[Row]  # of the rows that it holds, as far as sent; the old one first
    id: int = 0  # until it is in the queue
    unit: int = 0
    sqlstate: str | None = None
    blocked_by: int | None = None
    attempts: int = 0

    def whole_keys(self) -> list[Row]:
        return [key for key in self.keys if key.keys() >= set(self.change.table.key)]

    def key(self) -> Row | None:
        return next(iter(self.whole_keys()), None)

    def waits_for(self, earlier: "Queued") -> bool:
        if self.change.table is not earlier.change.table:
            return False
        if "truncate" in (self.change.op, earlier.change.op):
            return True
        return any(
            self.may_be(key, held) for key in self.whole_keys() for held in earlier.keys
        )

    def may_be(self, key: Row, held: Row) -> bool:
        """A part of a key holds every row that matches it."""
        if held.keys() <= key.keys():
            return held.items() <= key.items()
        return self.change.op != "insert"

    def shown(self) -> dict[str, Any]:
        """Its row in repl_failed."""
        return {
            "id": self.id,
            "unit": self.unit,
            "stream": self.stream,
            "relation": self.change.table.name,
            "key": self.key(),
            "op": self.change.op,
            "old": self.change.old,
            "new": self.change.new,
            "load": self.change.load,
            "position": self.position,
            "sqlstate": self.sqlstate,
            "blocked_by": self.blocked_by,
            "attempts": self.attempts,
        }


def keys_held(change: Change, replicated: list[str]) -> list[Row]:
    key, old, new = change.table.key, change.old, change.new
    if old and new:
        # What only one image of an update has, the update leaves as it is.
        old, new = only(new, key) | old, old | new
    return [only(image, key or replicated) for image in (old, new) if image]


def units_of(changes: list[Queued], kind: str) -> list[list[Queued]]:
    """What stands or falls together. Truncates in a row are one statement."""
    units = [changes[:1]]
    for last, each in zip(changes, changes[1:]):
        if kind == "transaction" or last.change.op == each.change.op == "truncate":
            units[-1].append(each)
        else:
            units.append([each])
    return units


def first_blocker(unit: list[Queued], earlier: list[Queued]) -> Queued | None:
    return next((e for each in unit for e in earlier if each.waits_for(e)), None)


def numbered(unit: list[Queued], queue: list[Queued]) -> list[Queued]:
    first = max(FIRST_STAND_IN, queue[-1].id + 1 if queue else 0)
    return [replace(each, id=first + n, unit=first) for n, each in enumerate(unit)]


def blocked(unit: list[Queued], blocker: Queued) -> list[Queued]:
    return [replace(each, sqlstate=None, blocked_by=blocker.id) for each in unit]


def failed(unit: list[Queued], culprit: Queued, sqlstate: str) -> list[Queued]:
    with_error = replace(
        culprit, sqlstate=sqlstate, blocked_by=None, attempts=culprit.attempts + 1
    )
    return [with_error if e.id == culprit.id else e for e in blocked(unit, culprit)]


def has_stand_ins(queue: list[Queued]) -> bool:
    return bool(queue) and queue[-1].id >= FIRST_STAND_IN


def with_ids_of(shown: list[dict[str, Any]], queue: list[Queued]) -> list[Queued]:
    """Gives new entries the server's ids. A refresh queues rows in any order."""
    known = {each.id for each in queue}
    free = [row for row in shown if row["id"] not in known]
    ids: dict[Any, int] = {}
    for each in queue:
        if each.id < FIRST_STAND_IN:
            continue
        for row in free:
            if not each.change.load or row["new"] == each.change.new:
                ids[each.id] = row["id"]
                free.remove(row)
                break
    renumbered = [
        replace(
            each,
            id=ids[each.id],
            unit=ids.get(each.unit, each.unit),
            blocked_by=ids.get(each.blocked_by, each.blocked_by),
        )
        if each.id in ids
        else each
        for each in queue
    ]
    return sorted(renumbered, key=lambda each: each.id)
