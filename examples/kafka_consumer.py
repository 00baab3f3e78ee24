#!/usr/bin/python3
"""Apply Kafka topics with repl_apply. Run several; kill any at any moment.

    kafka_consumer.py localhost:9092 dbname=target orders customers --stream shop

The target's repl_positions says where to read. Kafka stores no offsets for us.
"""

import argparse
from collections import defaultdict

import psycopg2
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaException,
    Message,
    TopicPartition,
)
from psycopg2.extensions import TransactionRollbackError, cursor

BATCH_MESSAGES = 1000
BATCH_SECONDS = 0.1


def seek(target: cursor, stream: str, partitions: list[TopicPartition]) -> None:
    """Set each partition's offset to the first that has not been applied."""
    target.execute(
        "SELECT partition, position FROM repl_positions WHERE stream = %s", (stream,)
    )
    positions = {partition: position for partition, position in target.fetchall()}
    for each in partitions:
        position = positions.get(f"{each.topic}/{each.partition}")
        each.offset = OFFSET_BEGINNING if position is None else int(position) + 1
        print(f"{each.topic}/{each.partition}: resuming after {position}", flush=True)


def apply(target: cursor, stream: str, partition: str, batch: list[Message]) -> None:
    while True:
        try:
            target.execute(
                "SELECT repl_apply(%s::bytea[], stream => %s, partition => %s,"
                " offsets => %s::bigint[])",
                (
                    [message.value() for message in batch],
                    stream,
                    partition,
                    [message.offset() for message in batch],
                ),
            )
            return
        except TransactionRollbackError:
            continue  # A deadlock has undone the call, position included.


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

    # In autocommit, a consumer that hangs holds no lock against its successor.
    connection = psycopg2.connect(args.target, client_encoding="UTF8")
    connection.autocommit = True
    target = connection.cursor()

    def on_assign(consumer: Consumer, partitions: list[TopicPartition]) -> None:
        seek(target, args.stream, partitions)
        consumer.assign(partitions)

    consumer = Consumer(
        {
            "bootstrap.servers": args.brokers,
            "group.id": f"replapply-{args.stream}",
            "enable.auto.commit": False,
            # Stop, and don't skip, if Kafka no longer has the next message.
            "auto.offset.reset": "error",
            **dict(setting.split("=", 1) for setting in args.X),
        }
    )
    consumer.subscribe(args.topics, on_assign=on_assign)
    while True:
        batches: dict[str, list[Message]] = defaultdict(list)
        for message in consumer.consume(BATCH_MESSAGES, BATCH_SECONDS):
            if message.error():
                raise KafkaException(message.error())
            batches[f"{message.topic()}/{message.partition()}"].append(message)
        for partition, batch in batches.items():
            apply(target, args.stream, partition, batch)


if __name__ == "__main__":
    main()
