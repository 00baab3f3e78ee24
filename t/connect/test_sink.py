"""The connector's settings, and what it does about records that fail."""

import json

import pytest
from confluent_kafka import TopicPartition
from servers import AS_STRUCTS, JSON_CONVERTER, free_port, wait_for

SETUP = "CREATE EXTENSION replapply; CREATE TABLE t (id int PRIMARY KEY);"
IDS = "SELECT id FROM t ORDER BY id"


def insert(id, table="t", **more):
    return json.dumps({"op": "insert", "table": table, "new": {"id": id, **more}})


def start(site, name, messages, setup=SETUP, **settings):
    site.target.create(name, setup)
    site.broker.create_topic(name)
    site.broker.produce(name, messages)
    site.worker.add(name, site.worker.sink(site.target, name, {
        "topics": name, **{k.replace("_", "."): v for k, v in settings.items()}}))


def failure(site, name):
    return wait_for(lambda: site.worker.failure(name), f"{name} does not fail")


@pytest.fixture(scope="module")
def validate(servers):
    servers.target.create("settings", SETUP + "CREATE ROLE stranger LOGIN")

    def errors(changes):
        settings = servers.worker.sink(servers.target, "settings",
                                       {"name": "v", "topics": "v", **changes})
        reply = servers.worker.call(
            "PUT", "connector-plugins/ReplapplySinkConnector/config/validate",
            {k: str(v).format(servers.target.address) for k, v in settings.items()
             if v is not None})
        values = filter(None, (each["value"] for each in reply["configs"]))
        return {each["name"]: each["errors"][0] for each in values if each["errors"]}
    return errors


def test_right_settings_pass(validate):
    assert validate({}) == {}


@pytest.mark.parametrize("changes, setting, message", [
    ({"connection.url": None}, "connection.url", "Missing required configuration"),
    ({"connection.url": "host=db"}, "connection.url", "must look like jdbc:postgresql"),
    ({"connection.url": "jdbc:postgresql://{}/absent"}, "connection.url",
     'database "absent" does not exist'),
    ({"connection.url": "jdbc:postgresql://{}/postgres"}, "connection.url",
     "Run CREATE EXTENSION replapply"),
    ({"stream": "absent"}, "stream", 'stream "absent" does not exist'),
    ({"connection.user": "stranger"}, "stream", "permission denied"),
    ({"retry.backoff.ms": "soon"}, "retry.backoff.ms", "Not a number"),
    ({"errors.tolerance": "ALL"}, "errors.tolerance", "would be lost"),
    ({"value.converter": None}, "value.converter", "name one here"),
    ({"value.converter": JSON_CONVERTER}, "value.converter", "NaN and Infinity as 0"),
    ({**AS_STRUCTS, "value.converter.replace.null.with.default": None},
     "value.converter", "NULL into a column's default"),
])
def test_a_wrong_setting_is_named(validate, changes, setting, message):
    errors = validate(changes)
    assert list(errors) == [setting]
    assert message in errors[setting]


def test_unreachable_brokers_are_named(validate):
    errors = validate({"kafka.bootstrap.servers": f"127.0.0.1:{free_port()}"})
    assert "Could not reach the brokers" in errors["kafka.bootstrap.servers"]


def test_only_what_cannot_be_decoded_is_a_dead_letter(site):
    unreadable = ['{"op": "insert", "tab', '{"op": "upsert", "table": "t"}']
    start(site, "letters", [insert(1), unreadable[0], None, insert(2), unreadable[1],
                            insert(3), insert("three"), insert(4)],
          errors_tolerance="all", errors_deadletterqueue_topic_name="dead",
          errors_deadletterqueue_topic_replication_factor=1)
    assert 'invalid input syntax for type integer: "three"' in failure(site, "letters")
    assert site.target.rows("letters", IDS) == [(1,), (2,), (3,)]
    assert site.broker.messages("dead") == [text.encode() for text in unreadable]

    site.target.rows("letters",
                     "SELECT repl_alter_stream('default', on_error => 'queue')")
    site.worker.restart("letters")
    wait_for(lambda: (4,) in site.target.rows("letters", IDS), "it goes on")
    assert site.target.rows("letters", "SELECT count(*) FROM repl_failed") == [(1,)]


def test_without_a_dead_letter_queue_it_stops(site):
    start(site, "stops", [insert(1), "{", insert(2)])
    assert 'offset 1 of partition "stops/0"' in failure(site, "stops")
    assert site.target.rows("stops", IDS) == [(1,)]


def test_a_restored_target_gets_its_records_again(site):
    start(site, "restored", [insert(1), insert(2)])
    site.await_rows("restored", IDS, [(1,), (2,)])
    site.target.rows("restored", "DELETE FROM t WHERE id = 2;"
                     " SELECT repl_set_position('default', '0', 'restored/0')")
    site.broker.produce("restored", [insert(3)])
    site.await_rows("restored", IDS, [(1,), (2,), (3,)])


def test_expired_records_are_not_passed_over(site):
    start(site, "expired", [insert(1)])
    site.await_rows("expired", IDS, [(1,)])
    site.worker.call("PUT", "connectors/expired/stop")
    wait_for(lambda: site.worker.tasks("expired") == [], "it stops")
    site.broker.produce("expired", [insert(n) for n in range(2, 6)])
    site.broker.expire("expired")
    site.broker.produce("expired", [insert(6)])
    site.worker.call("PUT", "connectors/expired/resume")
    assert "Offsets 1 to 4 of expired-0 have expired" in failure(site, "expired")
    assert site.target.rows("expired", IDS) == [(1,)]


def test_a_position_beyond_the_topic_is_an_error(site):
    start(site, "anew", [insert(1)], SETUP + """SELECT repl_apply(
        NULL::text, partition => 'anew/0', offsets => '{99}')""")
    assert "which Kafka has not reached" in failure(site, "anew")


def test_a_child_waits_for_its_parent_in_another_topic(site):
    site.broker.create_topic("parents")
    start(site, "children", [insert(1, parent=1)], """
        CREATE EXTENSION replapply; CREATE TABLE parent (id int PRIMARY KEY);
        CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES parent);
        SELECT repl_alter_stream('default', fire_triggers => 'all')""",
          topics="children,parents")
    site.wait(lambda: "violates foreign key" in
              (site.target.directory / "log").read_text(), "the child is refused")
    site.broker.produce("parents", [insert(1, "parent")])
    site.await_rows("children", IDS, [(1,)])


def test_the_group_shows_what_is_applied(site):
    start(site, "lag", [insert(1), insert(2)])
    consumer = site.broker.consumer(**{"group.id": "connect-lag"})
    site.wait(lambda: consumer.committed([TopicPartition("lag", 0)])[0].offset == 2,
              "the offset is committed")
    consumer.close()
    assert site.target.rows("lag", IDS) == [(1,), (2,)]
