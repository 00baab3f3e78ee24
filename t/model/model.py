"""The state that a database should be in, and how calls change it."""

from collections import Counter
from copy import copy
from typing import Any

from rules import Outcome
from terms import RESULTS, Call, Change, Options, Row, Table, without

# A stream and a table's name; None stands for every one.
Scope = tuple[str | None, str | None]


class Model:
    def __init__(self, tables: list[Table]) -> None:
        self.rows: dict[str, list[Row]] = {table.name: [] for table in tables}
        self.options: dict[Scope, Options] = {}
        self.positions: dict[tuple[str, str], int] = {}
        self.counters: Counter[tuple[str, str, str]] = Counter()
        self.log: list[dict[str, Any]] = []

    def snapshot(self) -> "Model":
        other = copy(self)
        vars(other).update({name: copy(part) for name, part in vars(self).items()})
        return other

    def set_options(self, scope: Scope, options: Options) -> None:
        self.options[scope] = self.options.get(scope, {}) | options

    def reset_options(self, scope: Scope, names: list[str]) -> None:
        options = self.options.get(scope, {})
        self.options[scope] = without(options, names)

    def options_for(self, call: Call, table: Table) -> Options:
        options: Options = {}
        for scope in (call.stream, None), (None, table.name), (call.stream, table.name):
            options |= self.options.get(scope, {})
        if call.handle_collisions is not None:
            options["handle_collisions"] = call.handle_collisions
        return options

    def position(self, call: Call) -> int | None:
        return self.positions.get((call.stream, call.partition or ""))

    def apply(self, call: Call, reached: Counter[str]) -> dict[str, Any]:
        """Returns repl_apply's row. After a Refusal, go back to a snapshot."""
        counts = dict.fromkeys(RESULTS, 0)
        for transaction in call.transactions:
            position, stored = transaction.position, self.position(call)
            if position is not None and stored is not None and position <= stored:
                counts["duplicates"] += len(transaction.changes)
                continue
            for change in transaction.changes:
                outcome = self.apply_change(call, change, position)
                counts[outcome.result] += 1
                reached[f"{change.op} {change.table.kind}"] += 1
                for conflict in outcome.conflicts:
                    reached[f"{conflict.name} {conflict.resolution}"] += 1
            if position is not None:
                self.positions[call.stream, call.partition or ""] = position
        reached.update(counts)
        return counts | {"position": self.position(call)}

    def apply_change(self, call: Call, change: Change, position: int | None) -> Outcome:
        name = change.table.name
        options = self.options_for(call, change.table)
        outcome = Outcome(change, self.rows[name], options)
        self.rows[name] = outcome.rows

        if outcome.result != "filtered":
            self.counters[call.stream, name, f"{change.op}s"] += 1
        if outcome.result == "noops":
            self.counters[call.stream, name, "noops"] += 1
        for conflict in outcome.conflicts:
            self.counters[call.stream, name, conflict.name] += 1
            if options.get("log_conflicts") == "counts":
                continue
            self.log.append(
                {
                    "stream": call.stream,
                    "relation": name,
                    "conflict": conflict.name,
                    "resolution": conflict.resolution,
                    "key": conflict.key,
                    "local_row": conflict.local_row,
                    "source_old": outcome.old if outcome.has_old else None,
                    "source_new": None if change.new is None else outcome.new,
                    "result_row": outcome.result_row,
                    "position": position,
                }
            )
        return outcome
