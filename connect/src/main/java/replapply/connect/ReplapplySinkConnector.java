package replapply.connect;

import java.sql.SQLException;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.Config;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigValue;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.errors.ConnectException;
import org.apache.kafka.connect.sink.SinkConnector;

/** Hands Kafka's records to repl_apply() in a PostgreSQL database. */
public final class ReplapplySinkConnector extends SinkConnector {
  static final String VERSION =
      ReplapplySinkConnector.class.getPackage().getImplementationVersion();

  private Map<String, String> settings;

  @Override
  public String version() {
    return VERSION;
  }

  @Override
  public ConfigDef config() {
    return SinkConfig.DEFINITION;
  }

  @Override
  public void start(Map<String, String> settings) {
    this.settings = settings;
  }

  @Override
  public void stop() {}

  @Override
  public Class<? extends Task> taskClass() {
    return ReplapplySinkTask.class;
  }

  @Override
  public List<Map<String, String>> taskConfigs(int maxTasks) {
    return Collections.nCopies(maxTasks, settings);
  }

  /** Refuses, since the change would have no effect. */
  @Override
  public boolean alterOffsets(Map<String, String> settings, Map<TopicPartition, Long> offsets) {
    throw new ConnectException(
        "The offsets are kept in the target database. Change them with repl_set_position().");
  }

  @Override
  public Config validate(Map<String, String> settings) {
    Config result = super.validate(settings);
    if (result.configValues().stream().allMatch(value -> value.errorMessages().isEmpty())) {
      SinkConfig config = new SinkConfig(settings);
      checkConnectSettings(config, result);
      checkTarget(config, result);
      try (Brokers brokers = new Brokers(config)) {
        brokers.ping();
      } catch (KafkaException e) {
        refuse(result, SinkConfig.BROKERS, "Could not reach the brokers: " + e.getMessage());
      }
    }
    return result;
  }

  /** Refuses those of Connect's own settings that lose data in silence. */
  private static void checkConnectSettings(SinkConfig config, Config result) {
    if (config.toleratesErrors() && !config.hasDeadLetterQueue()) {
      refuse(result, "errors.tolerance", "With errors.tolerance=all, a record that can't be read"
          + " would be lost. Set errors.deadletterqueue.topic.name too.");
    }
    checkConverter(config, result);
  }

  /** JsonConverter alters values as it reads them, so it is only for transforms that need it. */
  private static void checkConverter(SinkConfig config, Config result) {
    String setting = "value.converter";
    String replacesNull = setting + ".replace.null.with.default";
    String converter = config.connectSetting(setting);
    if (converter.isEmpty()) {
      refuse(result, setting, "The worker's converter can't be checked, so name one here."
          + " For JSON, use ByteArrayConverter.");
    } else if (!converter.matches("(org.apache.kafka.connect.json.)?Json(Converter)?")) {
      return;
    } else if (config.connectSetting("transforms").isEmpty()) {
      refuse(result, setting, "JsonConverter would read NaN and Infinity as 0."
          + " Use ByteArrayConverter, which passes the same JSON on as it is.");
    } else if (!config.connectSetting(replacesNull).equalsIgnoreCase("false")) {
      refuse(result, setting,
          "JsonConverter would turn NULL into a column's default. Set " + replacesNull + "=false.");
    }
  }

  private static void checkTarget(SinkConfig config, Config result) {
    String setting = SinkConfig.URL;
    try (Target target = new Target(config)) {
      target.connect();
      setting = SinkConfig.STREAM;
      target.checkStream();
    } catch (SQLException e) {
      refuse(result, setting, e.getMessage());
    }
  }

  private static void refuse(Config result, String name, String message) {
    for (ConfigValue value : result.configValues()) {
      if (value.name().equals(name)) {
        value.addErrorMessage(message);
        return;
      }
    }
    result.configValues().add(new ConfigValue(name, null, List.of(), List.of(message)));
  }
}
