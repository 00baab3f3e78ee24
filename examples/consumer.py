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

import psycopg2
from psycopg2.extras import (
    LogicalReplicationConnection,
    ReplicationCursor,
    ReplicationMessage,
)

BATCH_MESSAGES = 1000
IDLE_SECONDS = 5

# The reading session's settings decide how values are written out.
READER_SETTINGS = (
    "-c DateStyle=ISO -c IntervalStyle=postgres"
    " -c extra_float_digits=3 -c bytea_output=hex"
)


def batches(reader: ReplicationCursor) -> Iterator[list[ReplicationMessage]]:
    """Yield whole source transactions: many at once if many are waiting."""
    batch: list[ReplicationMessage] = []
    while True:
        message = reader.read_message()  # type: ignore[no-untyped-call]
        if message is not None:
            batch.append(message)
        at_commit = bool(batch) and batch[-1].payload.startswith(b"C")
        if at_commit and (message is None or len(batch) >= BATCH_MESSAGES):
            yield batch
            batch = []
        elif message is None:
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

    # A commit must be on disk before the source may forget its changes.
    target = psycopg2.connect(args.target, options="-c synchronous_commit=on")
    source = psycopg2.connect(
        args.source,
        connection_factory=LogicalReplicationConnection,
        options=READER_SETTINGS,
        client_encoding=target.get_parameter_status("server_encoding"),
    )
    reader = source.cursor()
    reader.start_replication(
        args.slot,
        options={"proto_version": "1", "publication_names": args.publication},
    )

    for batch in batches(reader):
        with target, target.cursor() as cursor:
            cursor.execute(
                "SELECT repl_apply(%s::bytea[], stream => %s)",
                ([message.payload for message in batch], args.stream),
            )
        # Confirm only what is committed. If we die before this line, the
        # batch comes again and repl_apply counts it as duplicates.
        reader.send_feedback(flush_lsn=batch[-1].data_start, force=True)


if __name__ == "__main__":
    main()
