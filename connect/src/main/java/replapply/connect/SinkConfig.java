package replapply.connect;

import java.util.Map;
import org.apache.kafka.common.config.AbstractConfig;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigDef.Importance;
import org.apache.kafka.common.config.ConfigDef.NonEmptyString;
import org.apache.kafka.common.config.ConfigDef.Range;
import org.apache.kafka.common.config.ConfigDef.Type;

/** The connector's settings. */
final class SinkConfig extends AbstractConfig {
  static final String URL = "connection.url";
  static final String USER = "connection.user";
  static final String PASSWORD = "connection.password";
  static final String STREAM = "stream";
  static final String KAFKA_PREFIX = "kafka.";
  static final String BROKERS = KAFKA_PREFIX + "bootstrap.servers";
  static final String RETRY_BACKOFF = "retry.backoff.ms";
  static final String ORDER_TIMEOUT = "order.timeout.ms";

  static final ConfigDef DEFINITION = new ConfigDef()
      .define(URL, Type.STRING, ConfigDef.NO_DEFAULT_VALUE, new NonEmptyString(), Importance.HIGH,
          "The target database, as in jdbc:postgresql://host:5432/database.")
      .define(USER, Type.STRING, null, Importance.HIGH, "The role to connect as.")
      .define(PASSWORD, Type.PASSWORD, null, Importance.HIGH, "That role's password.")
      .define(STREAM, Type.STRING, "default", new NonEmptyString(), Importance.HIGH,
          "The stream whose options and positions are used.")
      .define(BROKERS, Type.STRING, ConfigDef.NO_DEFAULT_VALUE, new NonEmptyString(),
          Importance.HIGH, "The brokers, which are asked whether they still have every record."
          + " Other settings of that client, such as its credentials, have the same prefix.")
      .define(RETRY_BACKOFF, Type.INT, 1000, Range.atLeast(1), Importance.LOW,
          "How long to pause before trying again.")
      .define(ORDER_TIMEOUT, Type.INT, 60_000, Range.atLeast(0), Importance.LOW,
          "How long to retry a change that a foreign key refuses,"
          + " while other partitions catch up.");

  SinkConfig(Map<String, String> settings) {
    super(DEFINITION, settings, false);
  }

  /** Returns a setting that is Connect's own, or "" if the connector leaves it to the worker. */
  String connectSetting(String name) {
    return String.valueOf(originals().getOrDefault(name, "")).trim();
  }

  boolean hasDeadLetterQueue() {
    return !connectSetting("errors.deadletterqueue.topic.name").isEmpty();
  }

  boolean toleratesErrors() {
    return connectSetting("errors.tolerance").equalsIgnoreCase("all");
  }

  boolean readsCommitted() {
    return connectSetting("consumer.override.isolation.level").equalsIgnoreCase("read_committed");
  }
}
