"""Plays random histories on a database and on the model, and compares them.

usage: run.py CONNINFO SEED CHANGES

Prints how often each case was reached. At the first disagreement it prints an
SQL script that repeats it in an empty database, and fails.
"""

import json
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest
from random import Random
from typing import Any

import psycopg2

from failures import has_stand_ins, with_ids_of
from generate import CHOICES, MANY_TABLES, Generator
from keeping import Kept
from model import Model
from refresh import Undecided
from rules import Outcome, Refusal
from server import Server
from terms import STREAMS, Call, Change, Table

STEPS = 50


class Disagreement(Exception):
    pass


def expect(subject: str, model: Any, server: Any) -> None:
    if model != server:
        raise Disagreement(f"{subject}\nmodel:  {model}\nserver: {server}")


def bag(rows: list[dict[str, Any]]) -> Counter[str]:
    return Counter(json.dumps(row, sort_keys=True) for row in rows)


def expect_rows(subject: str, model: list[Any], server: list[Any]) -> None:
    ours, theirs = bag(model), bag(server)
    expect(subject, list(ours - theirs), list(theirs - ours))


class History:
    """A few tables, from their creation on. It depends on its seed alone."""

    def __init__(self, server: Server, seed: int, reached: Counter[str]) -> None:
        self.server = server
        self.reached = reached
        self.random = Random(seed)
        self.generator = Generator(self.random)
        self.tables = self.generator.tables
        self.model = Model(self.tables)
        self.sent: list[Call] = []
        self.open: list[Model] = []  # as at BEGIN, and at each savepoint
        self.log_checked = 0
        self.renamed: set[int] = set()  # ids of changes whose table was, as they waited

    def play(self) -> None:
        self.server.start_afresh()
        for table in self.tables:
            self.server.create(table)
            options = self.generator.column_options(table)
            self.server.set_options((None, table.name), options)
            self.model.set_options((None, table.name), options)
            self.server.begin_keeping(table)
        for _ in 2 * STREAMS:
            self.set_options()

        weights: dict[Callable[[], None], int] = {
            self.send: 10,
            self.send_again: 2,
            self.write_locally: 4,
            self.set_options: 3,
            self.reset_options: 1,
            self.begin: 3,
            self.commit: 2,
            self.roll_back: 1,
            self.refresh: 1,
            self.preview_refresh: 1,
        }
        if self.generator.uses_queue:
            for stream in STREAMS:
                self.set_queue_options(stream)
            self.change_check()
            weights |= {
                self.refresh: 6,
                self.retry: 4,
                self.discard: 2,
                self.set_queue_options: 1,
                self.change_check: 4,
                self.rename: 2,
                self.send_without_queueing: 1,
            }
        for step in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            step()
        self.commit_all()
        self.log_checked = 0
        self.check()
        self.server.clean_up()

    def set_options(self) -> None:
        scope = self.generator.scope()
        options = self.generator.options(self.model, scope)
        self.server.set_options(scope, options)
        self.model.set_options(scope, options)

    def reset_options(self) -> None:
        scope = self.generator.scope()
        names = self.random.sample(list(CHOICES), 3)
        self.server.reset_options(scope, names)
        self.model.reset_options(scope, names)

    def set_queue_options(self, stream: str | None = None) -> None:
        scope = (stream or self.random.choice(STREAMS), None)
        options = self.generator.queue_options()
        self.server.set_options(scope, options)
        self.model.set_options(scope, options)

    def send_without_queueing(self) -> None:
        stream = self.troubled_stream()
        self.server.set_options((stream, None), {"on_error": "stop"})
        self.model.set_options((stream, None), {"on_error": "stop"})
        self.apply(self.generator.call(self.model, like=Call(stream)))
        self.set_queue_options(stream)

    def troubled_table(self) -> Table:
        """A table with queued changes, if there is one."""
        tables = [each.change.table for each in self.model.queue]
        return self.random.choice(tables or self.tables)

    def troubled_stream(self) -> str:
        return self.random.choice([each.stream for each in self.model.queue] or STREAMS)

    def change_check(self) -> None:
        """Makes a cause of failures, or mends one. The model can't undo DDL."""
        self.commit_all()
        table = self.troubled_table()
        rows = [*self.model.rows[table.name], *self.model.kept[table.name].marked]
        held = [row["stock"] for row in rows]
        free = [stock for stock in range(5) if stock not in held]
        mends = table.forbidden_stock is not None or not free
        table.forbidden_stock = None if mends else self.random.choice(free)
        self.server.set_check(table)
        if mends and self.generator.chance(0.5):
            self.retry()

    def rename(self) -> None:
        """The source follows suit, so later records bear the new name."""
        self.commit_all()
        table = self.troubled_table()
        self.server.rename(table, replace_it=self.generator.chance(0.5))
        self.renamed |= {e.id for e in self.model.queue if e.change.table is table}

    def write_locally(self) -> None:
        table = self.random.choice(self.tables)
        rows = self.model.rows[table.name]
        old = self.random.choice([None, *rows[:3]])
        # Nothing says which of a keyless table's rows goes, if they differ only
        # in a local column.
        columns = [c for c in table.defaults if table.key or c != "note"]
        values = self.generator.values(
            table, self.generator.some(columns, 0.3) if old else columns
        )
        new = None if old and not values else (old or table.defaults) | values
        kept = [row for row in rows if row != old]
        if new is not None:
            # Only an index keeps a local write from repeating a key.
            repeats = table.kind == "key_columns" and not table.keeps_past()
            indexed = replace(table, key=[]) if repeats else table
            if self.model.kept[table.name].holder(new):
                return
            try:
                Outcome(Change("insert", indexed, None, new), kept, Kept(indexed), {})
            except Refusal:
                return
            kept += [new] * (rows.count(old) if old else 1)
        self.server.write_locally(table, old, new)
        self.model.rows[table.name] = kept
        if table.keeps_history:
            self.server.begin_keeping(table)
            self.model.kept[table.name] = self.model.kept[table.name].starting(kept)

    def begin(self) -> None:
        self.server.run(f"SAVEPOINT s{len(self.open)}" if self.open else "BEGIN")
        self.open.append(self.model.snapshot())

    def commit(self) -> None:
        if self.open:
            self.open.pop()
            self.server.run(f"RELEASE s{len(self.open)}" if self.open else "COMMIT")

    def commit_all(self) -> None:
        while self.open:
            self.commit()

    def roll_back(self) -> None:
        if not self.open:
            return
        depth = self.random.randrange(len(self.open))
        self.server.run(f"ROLLBACK TO s{depth}" if depth else "ROLLBACK")
        self.reached["rollback to savepoint" if depth else "rollback"] += 1
        self.model = self.open[depth].snapshot()
        del self.open[depth + 1 if depth else 0:]
        self.log_checked = min(self.log_checked, len(self.model.log))
        self.check()

    def send(self) -> None:
        self.sent.append(self.generator.call(self.model))
        self.apply(self.sent[-1])

    def send_again(self) -> None:
        """The end of a recent call, which may have been undone, and more."""
        if self.sent:
            earlier = self.random.choice(self.sent[-3:])
            start = self.random.randrange(len(earlier.transactions))
            more = self.generator.call(self.model, like=earlier).transactions
            again = earlier.transactions[start:]
            self.apply(replace(earlier, transactions=again + more))

    def apply(self, call: Call) -> None:
        tables = {c.table.name for each in call.transactions for c in each.changes}

        def predict(model: Model, reached: Counter[str]) -> dict[str, Any]:
            reached["changes"] = call.size()
            reached["long call" if call.size() >= 32 else "short call"] = 1
            reached["many tables"] = len(tables) == MANY_TABLES
            return model.apply(call, reached)

        self.play_call(predict, lambda: self.server.apply(call))

    def refresh(self, writes: bool = True) -> None:
        refresh = self.generator.refresh(self.model, writes)
        self.play_call(
            lambda model, reached: model.refresh(refresh, reached),
            lambda: self.server.refresh(refresh),
        )

    def preview_refresh(self) -> None:
        if self.generator.chance(0.5):
            self.refresh(writes=False)
            return
        refresh = self.generator.refresh(self.model, writes=False)
        self.play_call(
            lambda model, reached: bag(model.compare(refresh, reached)),
            lambda: bag(self.server.compare(refresh)),
        )

    def some_ids(self, stream: str, share: float) -> list[int]:
        queue = self.model.queue_of(stream)
        return [each.id for each in queue if self.generator.chance(share)]

    def retry(self) -> None:
        stream = self.troubled_stream()
        ids = self.random.choice((None, self.some_ids(stream, 0.4)))
        renamed = self.renamed & {each.id for each in self.model.queue}
        self.play_call(
            lambda model, reached: model.retry(stream, ids, reached),
            lambda: self.server.retry(stream, ids),
        )
        renamed -= {each.id for each in self.model.queue}
        self.reached["retry after a rename"] += len(renamed)

    def discard(self) -> None:
        ids = self.some_ids(self.troubled_stream(), self.random.choice((0.3, 1)))
        self.play_call(
            lambda model, reached: model.discard(ids, reached),
            lambda: self.server.discard(ids),
        )

    def play_call(
        self, predict: Callable[[Model, Counter[str]], Any], perform: Callable[[], Any]
    ) -> None:
        """Makes one call on the model and on the server, which must answer alike."""
        after = self.model.snapshot()
        reached: Counter[str] = Counter()
        sqlstates: set[str] = set()
        try:
            expected = predict(after, reached)
            self.model = after
        except Undecided:
            return
        except Refusal as refusal:
            expected, sqlstates = refusal.sqlstate, refusal.allowed
            reached = Counter([refusal.reason])
        self.server.history.append(f"-- expected: {expected}")

        try:
            expect("result", expected, perform())
        except psycopg2.Error as error:
            if error.pgcode not in sqlstates:
                expect(f"SQLSTATE of {error}", expected, error.pgcode)
            self.roll_back()
        if has_stand_ins(self.model.queue):
            self.model.queue = with_ids_of(self.server.queue(), self.model.queue)
        self.reached.update(reached)
        # Not always, in case looking puts something right.
        if not self.open or self.generator.chance(0.5):
            self.check()

    def check_kept(self, table: Table) -> None:
        kept = self.model.kept[table.name]
        if table.deletes_softly:
            marked = self.server.rows(table, marked=True)
            expect_rows(f"marked rows of {table.name}", list(kept.marked), marked)
        if not table.keeps_history:
            return
        entries = [row | {"repl_op": op} for op, row in kept.history]
        expect_rows(f"history of {table.name}", entries, self.server.past(table))
        moments = self.model.moments
        moments.append((self.server.now(), table, self.model.rows[table.name]))
        for time, then, rows in moments[-1], self.random.choice(moments):
            found = self.server.as_of(then, time)
            expect_rows(f"{then.name} as of {time}", rows, found)

    def check(self) -> None:
        entries = self.model.log[self.log_checked:]
        for pair in zip_longest(entries, self.server.log(self.log_checked)):
            expect("conflict log", *pair)
        self.log_checked = len(self.model.log)
        for table in self.tables:
            rows = self.model.rows[table.name]
            expect_rows(f"rows of {table.name}", rows, self.server.rows(table))
            self.check_kept(table)
        if self.generator.uses_queue:
            shown = [each.shown() for each in self.model.queue]
            for pair in zip_longest(shown, self.server.queue()):
                expect("repl_failed", *pair)
        expect("counters", dict(self.model.counters), self.server.counters())
        expect("positions", self.model.positions, self.server.positions())


def main(conninfo: str, seed: int, changes: int) -> None:
    server = Server(conninfo)
    reached: Counter[str] = Counter()
    while reached["changes"] < changes:
        try:
            History(server, seed, reached).play()
        except (Disagreement, psycopg2.Error) as problem:
            report = f"MODEL_SEED={seed} disagrees on: {problem}".splitlines()
            sys.exit("\n".join(server.history + [f"-- {line}" for line in report]))
        seed += 1
    for case, count in sorted(reached.items()):
        print(f"{case}\t{count}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
