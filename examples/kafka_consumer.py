#!/usr/bin/python3
"""Apply Kafka topics with repl_apply. Run several; kill any at any moment.

    kafka_consumer.py localhost:9092 dbname=target orders customers --stream shop

The target's repl_positions says where to read. Kafka stores no offsets for us.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Optional

import psycopg2
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaException,
    Message,
    TopicPartition,
)
from psycopg2.extensions import TransactionRollbackError

BATCH_MESSAGES = 1000
WAIT_SECONDS = 0.1

BY_OFFSETS = """
    SELECT repl_apply(%(messages)s::bytea[], stream => %(stream)s, after => %(after)s,
                      partition => %(partition)s, offsets => %(offsets)s::bigint[])"""

# GoldenGate sends records again under new offsets, so only "pos" shows a repeat.
# The offset commits with it, and says where to resume.
BY_TRAIL = """
    SELECT repl_apply(NULL::bytea, stream => %(stream)s, after => %(after)s,
                      partition => %(partition)s, offsets => ARRAY[%(last)s::bigint]);
    SELECT repl_apply(%(messages)s::bytea[], stream => %(stream)s,
                      partition => %(partition)s || ' trail')"""


def has_trail_position(message: bytes) -> bool:
    """Is this a record of GoldenGate's, with a "pos" of its own?"""
    try:
        record, _ = json.JSONDecoder().raw_decode(message.decode().lstrip())
    except ValueError:
        return False
    first = record[0] if isinstance(record, list) and record else record
    return isinstance(first, dict) and "op_type" in first and "pos" in first


class Target:
    def __init__(self, conninfo: str, stream: str) -> None:
        # In autocommit, a consumer that hangs holds no lock against its successor.
        connection = psycopg2.connect(conninfo, client_encoding="UTF8")
        connection.autocommit = True
        self.cursor = connection.cursor()
        self.stream = stream
        self.positions: dict[str, Optional[str]] = {}

    def seek(self, partitions: list[TopicPartition]) -> None:
        """Set each partition's offset to the first that has not been applied."""
        self.cursor.execute(
            "SELECT partition, position FROM repl_positions WHERE stream = %s",
            (self.stream,),
        )
        stored = {partition: position for partition, position in self.cursor}
        for each in partitions:
            name = f"{each.topic}/{each.partition}"
            position = self.positions[name] = stored.get(name)
            each.offset = OFFSET_BEGINNING if position is None else int(position) + 1
            print(f"{name}: resuming after {position}", flush=True)

    def apply(self, partition: str, batch: list[Message]) -> None:
        messages = [message.value() for message in batch]
        offsets = [message.offset() for message in batch]
        by_trail = has_trail_position(next(filter(None, messages), b""))
        arguments = {
            "messages": messages,
            "offsets": offsets,
            "last": offsets[-1],
            "stream": self.stream,
            "partition": partition,
            "after": self.positions[partition],
        }
        while True:
            try:
                self.cursor.execute(BY_TRAIL if by_trail else BY_OFFSETS, arguments)
                break
            except TransactionRollbackError:
                continue  # A deadlock has undone the call, position included.
        self.positions[partition] = str(offsets[-1])


def read_batch(consumer: Consumer) -> Iterator[Message]:
    """Consumer.consume() won't do: it can drop a message in a rebalance."""
    for count in range(BATCH_MESSAGES):
        message = consumer.poll(0 if count else WAIT_SECONDS)
        if message is None:
            return
        if message.error():
            raise KafkaException(message.error())
        yield message


def main() -> None:
    parser = argparse.ArgumentParser(description="Apply Kafka topics.")
    parser.add_argument("brokers", help="host:port, separated by commas")
    parser.add_argument("target", help="connection string")
    parser.add_argument("topics", nargs="+")
    parser.add_argument("--stream", default="default")
    parser.add_argument(
        "-X", action="append", default=[], metavar="NAME=VALUE", help="for librdkafka"
    )
    args = parser.parse_args()

    target = Target(args.target, args.stream)
    settings = dict(setting.split("=", 1) for setting in args.X)
    is_incremental = (
        "cooperative" in settings.get("partition.assignment.strategy", "").lower()
        or settings.get("group.protocol", "").lower() == "consumer"
    )

    def on_assign(consumer: Consumer, partitions: list[TopicPartition]) -> None:
        target.seek(partitions)
        if is_incremental:
            consumer.incremental_assign(partitions)
        else:
            consumer.assign(partitions)

    consumer = Consumer(
        {
            "bootstrap.servers": args.brokers,
            "group.id": f"replapply-{args.stream}",
            "enable.auto.commit": False,
            # Stop, and don't skip, if Kafka no longer has the next message.
            "auto.offset.reset": "error",
            **settings,
        }
    )
    consumer.subscribe(args.topics, on_assign=on_assign)
    while True:
        batches: dict[str, list[Message]] = defaultdict(list)
        for message in read_batch(consumer):
            batches[f"{message.topic()}/{message.partition()}"].append(message)
        for partition, batch in batches.items():
            target.apply(partition, batch)


if __name__ == "__main__":
    main()
