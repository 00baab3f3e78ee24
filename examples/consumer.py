#!/usr/bin/python3
"""Stream a pgoutput slot into repl_apply. Safe to kill at any moment.

At the source:
    CREATE PUBLICATION app FOR ALL TABLES;
    SELECT pg_create_logical_replication_slot('app', 'pgoutput');
Then:
    consumer.py dbname=source dbname=target --slot app --publication app
"""

import argparse
import select
from collections.abc import Iterator
from typing import NamedTuple

import psycopg2
from psycopg2.extensions import connection
from psycopg2.extras import LogicalReplicationConnection, ReplicationCursor

# A batch ends with the message that brings it to either limit.
BATCH_MESSAGES = 1000
BATCH_BYTES = 1024 * 1024
IDLE_SECONDS = 5

# Either side may wait for the other for any length of time. A timeout would
# end the same slow transaction at every attempt. TCP finds a dead peer instead.
PATIENT_SETTINGS = {
    "statement_timeout": "0",
    "lock_timeout": "0",
    "transaction_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "idle_session_timeout": "0",
    "wal_sender_timeout": "0",
    "tcp_user_timeout": "0",
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
}

# The reading session's settings decide how values are written out.
SOURCE_SETTINGS = PATIENT_SETTINGS | {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
}

# A commit must be on disk before the source may forget its changes.
TARGET_SETTINGS = PATIENT_SETTINGS | {"synchronous_commit": "on"}

# psycopg2 may take a keepalive's position for confirmed, though it lies past
# transactions that we have only read. It would report that on its own timer,
# or when the source asks. So the timer is never due, the source never asks
# (wal_sender_timeout), and we report only when all that we read is committed.
STATUS_SECONDS = 10 * 365 * 24 * 3600


class Batch(NamedTuple):
    messages: list[bytes]
    end_lsn: int | None  # None if it ends inside a source transaction


def configure(session: connection, settings: dict[str, str]) -> None:
    """Apply those of the settings that the server's version knows."""
    with session.cursor() as cursor:
        cursor.execute(
            "SELECT set_config(name, value, false)"
            " FROM unnest(%s, %s) s (name, value)"
            " WHERE current_setting(name, true) IS NOT NULL",
            (list(settings), list(settings.values())),
        )


def batches(reader: ReplicationCursor) -> Iterator[Batch]:
    """Yield small source transactions together, and a large one in parts.

    The caller commits each batch that has an end_lsn before it reads on.
    """
    messages: list[bytes] = []
    size = 0
    end_lsn = None
    part_yielded = False
    while True:
        message = reader.read_message()  # type: ignore[no-untyped-call]
        if message is not None:
            messages.append(message.payload)
            size += message.data_size
            is_commit = message.payload.startswith(b"C")
            end_lsn = message.data_start if is_commit else None

        is_full = len(messages) >= BATCH_MESSAGES or size >= BATCH_BYTES
        if is_full or (end_lsn and (message is None or part_yielded)):
            yield Batch(messages, end_lsn)
            part_yielded = end_lsn is None
            messages, size, end_lsn = [], 0, None
        elif message is None:
            if not messages and not part_yielded:
                # Let the slot move past WAL that holds nothing for us.
                reader.send_feedback(force=True)  # type: ignore[no-untyped-call]
            select.select([reader], [], [], IDLE_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Stream a pgoutput slot into repl_apply."
    )
    parser.add_argument("source", help="connection string")
    parser.add_argument("target", help="connection string")
    parser.add_argument("--slot", required=True)
    parser.add_argument("--publication", required=True)
    parser.add_argument("--stream", default="default")
    args = parser.parse_args()

    target = psycopg2.connect(args.target)
    configure(target, TARGET_SETTINGS)
    target.commit()
    encoding = target.get_parameter_status("server_encoding")
    target.set_client_encoding(str(encoding))

    source = psycopg2.connect(
        args.source,
        connection_factory=LogicalReplicationConnection,
        client_encoding=encoding,
    )
    configure(source, SOURCE_SETTINGS)
    reader = source.cursor()
    reader.start_replication(
        args.slot,
        options={"proto_version": "1", "publication_names": args.publication},
        status_interval=STATUS_SECONDS,
    )

    for batch in batches(reader):
        with target.cursor() as cursor:
            cursor.execute(
                "SELECT repl_apply(%s::bytea[], stream => %s)",
                (batch.messages, args.stream),
            )
        if batch.end_lsn:
            target.commit()
            # If we die before this line, the transactions come again and
            # repl_apply counts them as duplicates.
            reader.send_feedback(flush_lsn=batch.end_lsn, force=True)


if __name__ == "__main__":
    main()
