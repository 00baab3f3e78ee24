"""The state that a database should be in, and how calls change it."""

from collections import Counter
from copy import copy
from itertools import groupby
from typing import Any

import failures
from failures import Queued
from keeping import Kept
from refresh import Reconciliation, Undecided
from rules import Outcome, Refusal
from terms import RESULTS, Call, Change, Options, Refresh, Row, Table, without

# A stream and a table's name; None stands for every one.
Scope = tuple[str | None, str | None]

LOGGED = ("key", "local_row", "source_old", "source_new", "result_row", "position")
RETRY_OUTCOMES = {"noops": "noop"}


class Model:
    """After a method has raised a Refusal, go back to a snapshot."""

    def __init__(self, tables: list[Table]) -> None:
        self.rows: dict[str, list[Row]] = {table.name: [] for table in tables}
        self.kept = {table.name: Kept(table) for table in tables}
        self.moments: list[tuple[str, Table, list[Row]]] = []  # for repl_as_of
        self.options: dict[Scope, Options] = {}
        self.positions: dict[tuple[str, str], int] = {}
        self.counters: Counter[tuple[str, str, str]] = Counter()
        self.log: list[dict[str, Any]] = []
        self.queue: list[Queued] = []  # of all streams, by id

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

    def stream_option(self, stream: str, name: str, default: Any) -> Any:
        return self.options.get((stream, None), {}).get(name, default)

    def queues(self, stream: str) -> bool:
        return bool(self.stream_option(stream, "on_error", "stop") == "queue")

    def queue_unit(self, stream: str) -> str:
        return str(self.stream_option(stream, "queue_unit", "transaction"))

    def queue_of(self, stream: str) -> list[Queued]:
        return [each for each in self.queue if each.stream == stream]

    def replicated(self, table: Table) -> list[str]:
        local = self.options[None, table.name].get("local_columns", [])
        return list(without(table.defaults, local))

    def position(self, call: Call) -> int | None:
        return self.positions.get((call.stream, call.partition or ""))

    def entry_for(self, stream: str, change: Change, position: int | None) -> Queued:
        keys = failures.keys_held(change, self.replicated(change.table))
        return Queued(stream, change, position, keys)

    def apply(self, call: Call, reached: Counter[str]) -> dict[str, Any]:
        """Returns repl_apply's row."""
        results: list[str] = []
        for position, group in groupby(call.transactions, lambda each: each.position):
            changes = [change for each in group for change in each.changes]
            stored = self.position(call)
            if position is not None and stored is not None and position <= stored:
                results += ["duplicates"] * len(changes)
                continue
            kind = "record" if position is None else self.queue_unit(call.stream)
            entries = [self.entry_for(call.stream, each, position) for each in changes]
            for unit in failures.units_of(entries, kind):
                if not self.queues(call.stream):
                    results += self.apply_or_stop(call, unit, reached)
                elif outcomes := self.apply_or_queue(call, unit, reached):
                    results += outcomes
                else:
                    results += ["failed"] * len(unit)
                    reached[f"queue_unit {kind}"] += len(changes) > 1
            if position is not None:
                self.positions[call.stream, call.partition or ""] = position
        counts = {result: results.count(result) for result in RESULTS}
        reached.update(counts)
        return counts | {"position": self.position(call)}

    def apply_or_stop(
        self, call: Call, unit: list[Queued], reached: Counter[str]
    ) -> list[str]:
        if failures.first_blocker(unit, self.queue_of(call.stream)):
            raise Refusal("55000", "stop behind a queued change")
        return [self.apply_change(call, e.change, e.position, reached) for e in unit]

    def apply_or_queue(
        self, call: Call, unit: list[Queued], reached: Counter[str]
    ) -> list[str]:
        """Returns the results, or none if the unit is queued."""
        unit = failures.numbered(unit, self.queue)
        results, kept = self.try_unit(call, unit, reached)
        if kept:
            self.enqueue(kept)
        return results

    def try_unit(
        self, call: Call, unit: list[Queued], reached: Counter[str]
    ) -> tuple[list[str], list[Queued]]:
        """Returns the results if all is applied, or else the entries to keep."""
        earlier = [each for each in self.queue_of(call.stream) if each.id < unit[0].id]
        if blocker := failures.first_blocker(unit, earlier):
            reached[f"wait behind {blocker.change.op}"] += 1
            reached["wait by key" if blocker.change.table.key else "wait by row"] += 1
            return [], failures.blocked(unit, blocker)
        trial = self.snapshot()
        cases: Counter[str] = Counter()
        results = []
        for each in unit:
            try:
                results += [trial.apply_change(call, each.change, each.position, cases)]
            except Refusal as refusal:
                reached[refusal.reason] += 1
                return [], failures.failed(unit, each, refusal.sqlstate)
        vars(self).update(vars(trial))
        reached.update(cases)
        return results, []

    def enqueue(self, unit: list[Queued]) -> None:
        stream = unit[0].stream
        self.queue += unit
        if len(self.queue_of(stream)) > self.stream_option(stream, "max_failed", 10000):
            raise Refusal("54000", "max_failed")

    def apply_change(
        self, call: Call, change: Change, position: int | None, reached: Counter[str]
    ) -> str:
        name = change.table.name
        options = self.options_for(call, change.table)
        outcome = Outcome(change, self.rows[name], self.kept[name], options)
        self.rows[name] = outcome.rows
        self.keep(outcome.kept, change.op, reached)

        reached[f"{change.op} {change.table.kind}"] += 1
        if outcome.result != "filtered":
            self.counters[call.stream, name, f"{change.op}s"] += 1
        if outcome.result == "noops":
            self.counters[call.stream, name, "noops"] += 1
        for conflict in outcome.conflicts:
            reached[f"{conflict.name} {conflict.resolution}"] += 1
            self.record_conflict(
                call,
                change.table,
                conflict.name,
                conflict.resolution,
                key=conflict.key,
                local_row=conflict.local_row,
                source_old=outcome.old if outcome.has_old else None,
                source_new=None if change.new is None else outcome.new,
                result_row=outcome.result_row,
                position=position,
            )
        return outcome.result

    def keep(self, kept: Kept, cause: str, reached: Counter[str]) -> None:
        before = self.kept[kept.table.name]
        self.kept[kept.table.name] = kept
        reached[f"{cause} marks"] += len(kept.marked) > len(before.marked)
        reached[f"{cause} meets a mark"] += len(kept.marked) < len(before.marked)
        reached[f"{cause} adds history"] += len(kept.history) > len(before.history)

    def record_conflict(
        self, call: Call, table: Table, conflict: str, resolution: str, **facts: Any
    ) -> None:
        self.counters[call.stream, table.name, conflict] += 1
        if self.options_for(call, table).get("log_conflicts") != "counts":
            self.write_log(call.stream, table, conflict, resolution, **facts)

    def write_log(
        self, stream: str, table: Table, conflict: str, resolution: str, **facts: Any
    ) -> None:
        entry = dict.fromkeys(LOGGED) | facts
        entry.update(stream=stream, relation=table.name)
        entry.update(conflict=conflict, resolution=resolution)
        self.log.append(entry)

    def units_to_retry(self, stream: str, ids: list[int] | None) -> list[list[Queued]]:
        units = []
        for _, group in groupby(self.queue_of(stream), lambda each: each.unit):
            entries = list(group)
            if ids is None or any(each.id in ids for each in entries):
                units += failures.units_of(entries, self.queue_unit(stream))
        return units

    def retry(
        self, stream: str, ids: list[int] | None, reached: Counter[str]
    ) -> list[dict[str, Any]]:
        """Returns repl_retry's rows."""
        rows = []
        for unit in self.units_to_retry(stream, ids):
            tried = [each.id for each in unit]
            results, kept = self.try_unit(Call(stream), unit, reached)
            others = [each for each in self.queue if each.id not in tried]
            self.queue = sorted(others + kept, key=lambda each: each.id)

            outcomes = [RETRY_OUTCOMES.get(result, result) for result in results]
            outcomes += ["failed" if each.sqlstate else "blocked" for each in kept]
            for each, outcome in zip(unit, outcomes):
                rows.append({"id": each.id, "outcome": outcome})
                reached[f"retry {'all' if ids is None else 'ids'} {outcome}"] += 1
                reached[f"retry load {outcome}"] += each.change.load
        return rows

    def discard(self, ids: list[int], reached: Counter[str]) -> int:
        """The ids must ascend, as the log is written in their order."""
        gone = [each for each in self.queue if each.id in ids]
        self.queue = [each for each in self.queue if each.id not in ids]
        for each in gone:
            self.write_log(
                each.stream,
                each.change.table,
                "failed",
                "discard",
                key=each.key(),
                source_old=each.change.old,
                source_new=each.change.new,
                position=each.position,
            )
        units_left = {each.unit for each in self.queue}
        reached["discard part of a unit"] += any(e.unit in units_left for e in gone)
        return len(gone)

    def reconcile(self, refresh: Refresh) -> Reconciliation:
        name, replicated = refresh.table.name, self.replicated(refresh.table)
        return Reconciliation(refresh, self.rows[name], self.kept[name], replicated)

    def compare(self, refresh: Refresh, reached: Counter[str]) -> list[dict[str, Any]]:
        """Returns repl_compare's rows, in any order."""
        rows = self.reconcile(refresh).differences()
        reached.update(f"compare {row['difference']}" for row in rows)
        return rows

    def refresh(self, refresh: Refresh, reached: Counter[str]) -> dict[str, int]:
        """Returns repl_refresh's row."""
        if not refresh.rows and not refresh.allow_empty:
            raise Refusal("P0002", "refresh from an empty source")
        plan = self.reconcile(refresh)
        if refresh.dry_run:
            reached["dry_run"] += 1
            return plan.counts()

        table, stream = refresh.table, refresh.stream
        unwritten = plan.find_failures(self.queues(stream))
        if unwritten and not self.queues(stream):
            sqlstates = [str(pair.sqlstate) for pair in unwritten]
            raise Refusal(sqlstates[0], "refresh stopped", *sqlstates)
        self.rows[table.name] = plan.rows()
        self.keep(plan.kept_after(), "refresh", reached)
        for facts in plan.overwritten_readings():
            self.record_conflict(
                Call(stream), table, "insert_exists", "overwrite", **facts
            )
        self.retire(refresh, [p.key for p in plan.pairs if p.readings], reached)
        if plan.replaced:
            queued = len(self.queue_of(stream)) + len(unwritten) + plan.replaced
            if queued > self.stream_option(stream, "max_failed", 10000):
                raise Undecided("whether a replaced reading overfills the queue first")
            reached["refresh replaces a failed reading"] += 1
        for pair in unwritten:
            load = Change("insert", table, None, pair.readings[0], load=True)
            unit = failures.numbered([self.entry_for(stream, load, None)], self.queue)
            self.enqueue(failures.failed(unit, unit[0], str(pair.sqlstate)))
            reached[f"refresh queued {pair.sqlstate}"] += 1

        counts = plan.counts()
        reached.update({f"refresh {name}": count for name, count in counts.items()})
        reached[f"refresh {table.kind}"] += 1
        return counts

    def retire(self, refresh: Refresh, read: list[Row], reached: Counter[str]) -> None:
        """Drops the rows of earlier refreshes that this one speaks for."""
        extent = "full" if refresh.delete_extra else "partial"
        for each in self.queue_of(refresh.stream):
            if each.change.table is not refresh.table:
                continue
            if not each.change.load:
                reached[f"{extent} refresh keeps a change"] += each.key() in read
            elif refresh.delete_extra or each.key() in read:
                self.queue.remove(each)
                reached[f"{extent} refresh retires a row"] += 1
            else:
                reached["partial refresh keeps a row"] += 1
