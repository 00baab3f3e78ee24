"""Throw-away servers on loopback, for the connector's tests and its benchmark."""

import json
import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Optional

import psycopg2
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

HOST = "127.0.0.1"
TIMEOUT = 240
JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter"
BYTES_CONVERTER = "org.apache.kafka.connect.converters.ByteArrayConverter"
STRING_CONVERTER = "org.apache.kafka.connect.storage.StringConverter"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def wait_for(condition: Callable[[], Any], what: str, pause: float = 0.1) -> Any:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(pause)
    return value


class Server:
    """A process, with its own directory, port and log."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True)
        self.directory = directory
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.command: list[Any] = []
        self.process: Optional[subprocess.Popen[bytes]] = None

    def launch(self) -> None:
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)

    def answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def await_start(self) -> None:
        wait_for(lambda: self.process is None or self.process.poll() is not None
                 or self.answers(), f"{self.directory} does not answer")
        if not self.answers():
            raise RuntimeError((self.directory / "log").read_text()[-3000:])

    def start(self) -> None:
        self.launch()
        self.await_start()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()


class Postgres(Server):
    def __init__(self, directory: Path, *settings: str) -> None:
        super().__init__(directory)
        self.data = directory / "data"
        subprocess.run(["initdb", "-D", self.data, "-U", "postgres", "-A", "trust",
                        "-E", "UTF8", "--no-locale", "--no-sync"],
                       check=True, stdout=subprocess.DEVNULL)
        self.command = ["postgres", "-D", self.data, "-h", HOST, "-p", str(self.port),
                        "-k", "", "--wal_level=logical", "--fsync=off",
                        "--timezone=UTC", *(f"--{setting}" for setting in settings)]

    def conninfo(self, database: str) -> str:
        return f"host={HOST} port={self.port} user=postgres dbname={database}"

    def answers(self) -> bool:
        return subprocess.run(["pg_isready", "-q", "-d",
                               self.conninfo("postgres")]).returncode == 0

    def kill(self) -> None:
        if self.process and self.process.poll() is None:
            subprocess.run(["pg_ctl", "stop", "-s", "-m", "immediate", "-D", self.data],
                           check=True)
            self.process.wait()

    def rows(self, database: str, sql: str, *arguments: object) -> list[Any]:
        connection = psycopg2.connect(self.conninfo(database))
        try:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(sql, arguments or None)
            return cursor.fetchall() if cursor.description is not None else []
        finally:
            connection.close()

    def create(self, database: str, sql: str) -> None:
        self.rows("postgres", f"CREATE DATABASE {database}")
        self.rows(database, sql)


class Mysql(Server):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        programs = os.environ["MYSQL_BINDIR"]
        server = [f"{programs}/mysqld", "--no-defaults", f"--datadir={directory}/data"]
        subprocess.run([*server, "--initialize-insecure"], check=True,
                       capture_output=True)
        self.command = [*server, f"--bind-address={HOST}", f"--port={self.port}",
                        "--character-set-server=utf8mb4",
                        "--socket=", "--mysqlx=off", "--server-id=1",
                        "--default-time-zone=+00:00", "--performance-schema=off",
                        "--sync-binlog=0", "--innodb-flush-log-at-trx-commit=2"]
        self.client = [f"{programs}/mysql", "--no-defaults", "-h", HOST, "-uroot",
                       f"--port={self.port}", "--default-character-set=utf8mb4", "-NBr"]

    def rows(self, sql: str) -> list[tuple[str, ...]]:
        done = subprocess.run(self.client, input=sql, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return [tuple(line.split("\t")) for line in done.stdout.splitlines()]


class JavaServer(Server):
    """Kafka's jars are in $KAFKA_HOME/libs."""

    def configure(self, main_class: str, settings: Mapping[str, object],
                  options: Sequence[str]) -> None:
        self.properties = self.directory / "properties"
        self.properties.write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        self.java = ["java", "-Xmx1g", *options,
                     f"-Djava.io.tmpdir={self.directory}", "-Duser.timezone=UTC",
                     "-Dorg.slf4j.simpleLogger.showDateTime=true",
                     "-cp", f"{os.environ['KAFKA_HOME']}/libs/*"]
        self.command = [*self.java, main_class, self.properties]


class Broker(JavaServer):
    def __init__(self, directory: Path, java_options: Sequence[str]) -> None:
        super().__init__(directory)
        controller = f"{HOST}:{free_port()}"
        self.configure("kafka.Kafka", {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "log.dirs": directory / "data",
            "log.initial.task.delay.ms": 0,
            "log.retention.check.interval.ms": 1000,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
        }, java_options)
        subprocess.run([*self.java, "kafka.tools.StorageTool", "format", "--config",
                        self.properties, "--cluster-id", "cmVwbGFwcGx5LXRlc3RzMQ"],
                       check=True, capture_output=True)
        self.client = {"bootstrap.servers": self.address}

    def create_topic(self, topic: str, partitions: int = 1, **settings: str) -> None:
        admin = AdminClient(self.client)
        config = {name.replace("_", "."): value for name, value in settings.items()}
        admin.create_topics([NewTopic(topic, partitions, 1, config=config)]
                            )[topic].result()

    def produce(self, topic: str, messages: Sequence[Optional[str]],
                partition: int = 0) -> None:
        producer = Producer(self.client)
        for message in messages:
            producer.produce(topic, message, partition=partition)
        if producer.flush(TIMEOUT):
            raise TimeoutError(f"could not write to {topic}")

    def expire(self, topic: str) -> None:
        """Has the broker delete all that a topic of one partition holds."""
        admin = AdminClient(self.client)

        def retain(milliseconds: int) -> None:
            resource = ConfigResource("topic", topic, {"retention.ms": milliseconds})
            admin.alter_configs([resource])[resource].result()

        consumer = self.consumer()
        retain(1)
        wait_for(lambda: len(set(consumer.get_watermark_offsets(
            TopicPartition(topic, 0)))) == 1, f"{topic} does not expire")
        retain(-1)
        consumer.close()

    def consumer(self, **settings: object) -> Any:
        return Consumer({**self.client, "group.id": "tests",
                         "enable.auto.commit": False, **settings})

    def messages(self, topic: str) -> list[Optional[bytes]]:
        """Returns all that is committed in a topic of one partition."""
        consumer = self.consumer(**{"enable.partition.eof": True})
        consumer.assign([TopicPartition(topic, 0, 0)])
        values = []
        while not (message := consumer.poll(TIMEOUT)).error():
            values.append(message.value())
        consumer.close()
        if message.error().code() != KafkaError._PARTITION_EOF:
            raise RuntimeError(message.error())
        return values


class Worker(JavaServer):
    """A Connect worker in distributed mode."""

    def __init__(self, directory: Path, broker: Broker,
                 java_options: Sequence[str]) -> None:
        super().__init__(directory)
        self.broker = broker
        settings: dict[str, object] = {
            "bootstrap.servers": broker.address,
            "group.id": "workers",
            "listeners": f"http://{self.address}",
            "plugin.path": f"{os.environ['KAFKA_HOME']}/plugins,"
                           f"{os.environ['REPLAPPLY_PLUGIN']}",
            "plugin.discovery": "service_load",
            "key.converter": JSON_CONVERTER,
            "value.converter": JSON_CONVERTER,
            "exactly.once.source.support": "enabled",
            "offset.flush.interval.ms": 1000,
            "offset.storage.partitions": 1,
            "status.storage.partitions": 1,
            # So that the work of a killed worker moves soon.
            "scheduled.rebalance.max.delay.ms": 0,
            "session.timeout.ms": 10000,
            "heartbeat.interval.ms": 500,
            "consumer.session.timeout.ms": 10000,
            "consumer.heartbeat.interval.ms": 500,
            "consumer.metadata.max.age.ms": 1000,
        }
        for store in "config", "offset", "status":
            settings[f"{store}.storage.topic"] = f"connect-{store}"
            settings[f"{store}.storage.replication.factor"] = 1
        self.configure("org.apache.kafka.connect.cli.ConnectDistributed", settings,
                       java_options)

    def request(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        request = urllib.request.Request(
            f"http://{self.address}/{path}", method=method,
            data=None if body is None else json.dumps(body).encode(),
            headers={"Content-Type": "application/json"})
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    request, timeout=TIMEOUT) as reply:
                return reply.status, json.loads(reply.read() or "null")
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def answers(self) -> bool:
        return super().answers() and self.request("GET", "health")[0] == 200

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Like request(), but waits out a rebalance, and raises any other error."""
        def attempt() -> list[Any]:
            status, reply = self.request(method, path, body)
            if status == 400:
                raise RuntimeError(reply)
            return [reply] if status < 300 else []
        return wait_for(attempt, f"{method} {path}")[0]

    def add(self, name: str, settings: Mapping[str, object]) -> None:
        self.call("PUT", f"connectors/{name}/config",
                  {key: str(value) for key, value in settings.items()})

    def restart(self, name: str) -> None:
        self.call("POST", f"connectors/{name}/restart?includeTasks=true")

    def remove_all(self) -> None:
        for name in self.call("GET", "connectors"):
            self.call("DELETE", f"connectors/{name}")

    def tasks(self, name: str) -> list[Any]:
        return list(self.call("GET", f"connectors/{name}/status")["tasks"])

    def failure(self, name: str) -> str:
        """Returns the errors of a connector's failed tasks."""
        return "".join(task.get("trace", "") for task in self.tasks(name))

    def sink(self, target: Postgres, database: str,
             more: Mapping[str, object]) -> dict[str, object]:
        """Returns settings for our connector."""
        return {"connector.class": "ReplapplySinkConnector",
                "connection.url": f"jdbc:postgresql://{target.address}/{database}",
                "connection.user": "postgres",
                "kafka.bootstrap.servers": self.broker.address,
                "consumer.override.isolation.level": "read_committed",
                "key.converter": BYTES_CONVERTER,
                "value.converter": BYTES_CONVERTER,
                "retry.backoff.ms": 200, **more}


def debezium(name: str, more: Mapping[str, object]) -> dict[str, object]:
    """Returns the settings that docs/debezium.md asks of every source."""
    return {"topic.prefix": name,
            "database.hostname": HOST,
            "exactly.once.support": "required",
            "skipped.operations": "none",
            "include.unknown.datatypes": "true",
            "value.converter": JSON_CONVERTER,
            "value.converter.replace.null.with.default": "false",
            "poll.interval.ms": 50, **more}


def postgres_source(source: Postgres, name: str,
                    more: Mapping[str, object]) -> dict[str, object]:
    return debezium(name, {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.port": source.port, "database.user": "postgres",
        "database.password": "", "database.dbname": name, "plugin.name": "pgoutput",
        "slot.name": name, "interval.handling.mode": "string",
        "decimal.handling.mode": "string", **more})


def mysql_source(source: Mysql, broker: Broker, name: str,
                 more: Mapping[str, object]) -> dict[str, object]:
    return debezium(name, {
        "connector.class": "io.debezium.connector.mysql.MySqlConnector",
        "database.port": source.port, "database.user": "root", "database.password": "",
        "database.server.id": free_port(), "database.include.list": name,
        "schema.history.internal.kafka.bootstrap.servers": broker.address,
        "schema.history.internal.kafka.topic": f"{name}-history",
        "bigint.unsigned.handling.mode": "precise", **more})


def into_one_topic(topic: str) -> dict[str, str]:
    return {"transforms": "route", "transforms.route.regex": ".*",
            "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
            "transforms.route.replacement": topic}


# As behind Avro's converter, the sink then gets structs with schemas.
AS_STRUCTS = {"value.converter": JSON_CONVERTER,
              "value.converter.replace.null.with.default": "false",
              **into_one_topic("renamed")}
