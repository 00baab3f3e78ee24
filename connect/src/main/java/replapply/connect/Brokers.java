package replapply.connect;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AdminClientConfig;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.KafkaFuture;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.InterruptException;
import org.apache.kafka.connect.errors.ConnectException;

/**
 * Asks Kafka which offsets it has. Connect's consumer passes over those that have expired, and
 * starts again on a topic that was made anew, and tells a task of neither.
 */
final class Brokers implements AutoCloseable {
  private static final int TIMEOUT_MS = 10_000;

  private final Admin admin;

  /** A transaction's marker takes an offset, and may expire after the last record. */
  private final int markers;

  Brokers(SinkConfig config) {
    Map<String, Object> settings = new HashMap<>(Map.of(
        AdminClientConfig.REQUEST_TIMEOUT_MS_CONFIG, TIMEOUT_MS,
        AdminClientConfig.DEFAULT_API_TIMEOUT_MS_CONFIG, TIMEOUT_MS));
    settings.putAll(config.originalsWithPrefix(SinkConfig.KAFKA_PREFIX));
    admin = Admin.create(settings);
    markers = config.readsCommitted() ? 1 : 0;
  }

  void ping() {
    await(admin.describeCluster().clusterId());
  }

  /** Returns the first offset that Kafka still has. */
  long start(TopicPartition partition) {
    return offset(partition, OffsetSpec.earliest());
  }

  /** Fails if a record that follows the last one may have expired, or the log has gone back. */
  void checkSuccession(TopicPartition partition, long last, long next) {
    if (next <= last) {
      throw new ConnectException(String.format(
          "Offset %d of %s comes after offset %d. If the topic was made anew, clear the position"
          + " with repl_set_position().", next, partition, last));
    }
    if (next > last + 1 + markers) {
      checkPosition(partition, last);
    }
  }

  /** Fails unless Kafka has everything after a position. */
  void checkPosition(TopicPartition partition, long position) {
    long start = start(partition);
    if (start > position + 1 + markers) {
      throw new ConnectException(String.format(
          "Offsets %d to %d of %s have expired before they were applied. Load its table again,"
          + " and move the position with repl_set_position().",
          position + 1, start - 1, partition));
    }
    if (offset(partition, OffsetSpec.latest()) <= position) {
      throw new ConnectException(String.format(
          "The target is at offset %d of %s, which Kafka has not reached. If the topic was made"
          + " anew, clear the position with repl_set_position().", position, partition));
    }
  }

  private long offset(TopicPartition partition, OffsetSpec which) {
    return await(admin.listOffsets(Map.of(partition, which)).partitionResult(partition)).offset();
  }

  private static <T> T await(KafkaFuture<T> future) {
    try {
      return future.get();
    } catch (InterruptedException e) {
      throw new InterruptException(e);
    } catch (ExecutionException e) {
      throw e.getCause() instanceof KafkaException cause ? cause : new KafkaException(e);
    }
  }

  @Override
  public void close() {
    admin.close(Duration.ZERO);
  }
}
