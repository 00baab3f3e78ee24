#!/usr/bin/python3
"""Run librdkafka's mock cluster on loopback, until standard input ends.

Creates the topic that is its argument, and prints the brokers' addresses and
the number of partitions. Then it produces each input line, "PARTITION MESSAGE".
A line with no message is a tombstone.
"""

import sys

from confluent_kafka import Producer

TIMEOUT_SECONDS = 60


def main() -> None:
    topic = sys.argv[1]
    producer = Producer(
        {"test.mock.num.brokers": 3, "enable.idempotence": True, "log_level": 3}
    )
    cluster = producer.list_topics(topic, TIMEOUT_SECONDS)
    brokers = ",".join(f"{b.host}:{b.port}" for b in cluster.brokers.values())
    print(brokers, len(cluster.topics[topic].partitions), flush=True)
    for line in sys.stdin:
        partition, _, message = line.rstrip("\n").partition(" ")
        producer.produce(topic, message or None, partition=int(partition))


if __name__ == "__main__":
    main()
