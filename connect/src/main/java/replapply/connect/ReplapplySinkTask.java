package replapply.connect;

import java.sql.SQLException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.InterruptException;
import org.apache.kafka.connect.errors.ConnectException;
import org.apache.kafka.connect.errors.RetriableException;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Applies each partition's records in a call of their own.
 *
 * <p>Only the target knows what has been applied. So after a rebalance or a failure, the task drops
 * the records in hand, and has Connect read again from the target's positions.
 */
public final class ReplapplySinkTask extends SinkTask {
  private static final Logger LOG = LoggerFactory.getLogger(ReplapplySinkTask.class);

  private final MessageWriter writer = new MessageWriter();
  private final Map<TopicPartition, Long> positions = new HashMap<>();
  private final Map<TopicPartition, Instant> refusedSince = new HashMap<>();
  private SinkConfig config;
  private Target target;
  private Brokers brokers;
  private boolean mustSeek;

  @Override
  public String version() {
    return ReplapplySinkConnector.VERSION;
  }

  @Override
  public void start(Map<String, String> settings) {
    config = new SinkConfig(settings);
    target = new Target(config);
    brokers = new Brokers(config);
  }

  @Override
  public void stop() {
    if (brokers != null) {
      target.close();
      brokers.close();
    }
  }

  @Override
  public void open(Collection<TopicPartition> partitions) {
    partitions.forEach(partition -> positions.put(partition, Target.NONE));
    mustSeek = true;
    try {
      // Or the poll that is under way might wait at the group's offsets, with nothing to put().
      seek();
    } catch (SQLException | org.apache.kafka.common.errors.RetriableException e) {
      LOG.warn("Could not resume yet: {}", e.getMessage());
      target.close();
    }
  }

  @Override
  public void close(Collection<TopicPartition> partitions) {
    positions.keySet().removeAll(partitions);
    refusedSince.keySet().removeAll(partitions);
  }

  /** The group's offsets are only for showing the lag. */
  @Override
  public Map<TopicPartition, OffsetAndMetadata> preCommit(
      Map<TopicPartition, OffsetAndMetadata> current) {
    Map<TopicPartition, OffsetAndMetadata> applied = new HashMap<>();
    positions.forEach((partition, position) -> {
      if (position != Target.NONE && current.containsKey(partition)) {
        applied.put(partition, new OffsetAndMetadata(position + 1));
      }
    });
    return applied;
  }

  @Override
  public void put(Collection<SinkRecord> records) {
    try {
      if (mustSeek) {
        seek();
        mustSeek = false;
      } else {
        applyAll(records);
      }
    } catch (SQLException e) {
      target.close();
      if (!Target.isTransient(e)) {
        throw new ConnectException(e.getMessage(), e);
      }
      throw retry(e);
    } catch (org.apache.kafka.common.errors.RetriableException e) {
      throw retry(e);
    }
  }

  private RetriableException retry(Exception cause) {
    mustSeek = true;
    context.timeout(config.getInt(SinkConfig.RETRY_BACKOFF));
    return new RetriableException(cause.getMessage(), cause);
  }

  private static String nameOf(TopicPartition partition) {
    return partition.topic() + "/" + partition.partition();
  }

  private void seek() throws SQLException {
    target.connect();
    Map<String, Long> stored = target.positions();
    for (TopicPartition partition : positions.keySet()) {
      long position = stored.getOrDefault(nameOf(partition), Target.NONE);
      long start = brokers.start(partition);
      if (position != Target.NONE) {
        brokers.checkPosition(partition, position);
      } else if (start > 0) {
        LOG.warn("{} starts at offset {}: what came before has expired", partition, start);
      }
      positions.put(partition, position);
      context.offset(partition, Math.max(position + 1, start));
    }
  }

  private void applyAll(Collection<SinkRecord> records) throws SQLException {
    Map<TopicPartition, List<SinkRecord>> batches = new LinkedHashMap<>();
    for (SinkRecord record : records) {
      batches.computeIfAbsent(
          new TopicPartition(record.originalTopic(), record.originalKafkaPartition()),
          partition -> new ArrayList<>()).add(record);
    }

    SQLException refusal = null;
    for (TopicPartition partition : batches.keySet()) {
      checkForGaps(partition, batches.get(partition));
      try {
        apply(partition, batches.get(partition));
        refusedSince.remove(partition);
      } catch (SQLException e) {
        if (Target.isTransient(e) || !(hasMoved(partition) || mayWait(partition, e))) {
          throw e;
        }
        refusal = e;
      }
    }
    if (refusal != null) {
      throw retry(refusal);
    }
  }

  private void checkForGaps(TopicPartition partition, List<SinkRecord> records) {
    long last = positions.get(partition);
    for (SinkRecord record : records) {
      if (last != Target.NONE) {
        brokers.checkSuccession(partition, last, record.originalKafkaOffset());
      }
      last = record.originalKafkaOffset();
    }
  }

  /** Returns whether somebody else has changed the position, as a restore of the target does. */
  private boolean hasMoved(TopicPartition partition) throws SQLException {
    return !target.positions().getOrDefault(nameOf(partition), Target.NONE)
        .equals(positions.get(partition));
  }

  /** Returns whether the changes of other partitions may yet make the error go away. */
  private boolean mayWait(TopicPartition partition, SQLException error) {
    return Target.awaitsOtherTables(error)
        && refusedSince.computeIfAbsent(partition, refused -> Instant.now())
            .plusMillis(config.getInt(SinkConfig.ORDER_TIMEOUT)).isAfter(Instant.now());
  }

  /** If the records fail, applies those before the culprit, by halves. */
  private void apply(TopicPartition partition, List<SinkRecord> records) throws SQLException {
    byte[][] messages = records.stream().map(writer::write).toArray(byte[][]::new);
    try {
      call(partition, records, messages);
    } catch (SQLException e) {
      if (Target.isTransient(e)) {
        throw e;
      } else if (records.size() > 1) {
        apply(partition, records.subList(0, records.size() / 2));
        apply(partition, records.subList(records.size() / 2, records.size()));
      } else if (config.toleratesErrors() && config.hasDeadLetterQueue()
          && target.isUndecodable(messages[0], e)) {
        sendToDeadLetterQueue(records.get(0), e);
        call(partition, records, new byte[1][]);
      } else {
        throw e;
      }
    }
  }

  private void call(TopicPartition partition, List<SinkRecord> records, byte[][] messages)
      throws SQLException {
    long[] offsets = records.stream().mapToLong(SinkRecord::originalKafkaOffset).toArray();
    target.apply(nameOf(partition), messages, offsets, positions.get(partition));
    positions.put(partition, offsets[offsets.length - 1]);
  }

  /** Returns once Kafka has the record, so that the position may pass it. */
  private void sendToDeadLetterQueue(SinkRecord record, SQLException error) {
    try {
      context.errantRecordReporter().report(record, error).get();
    } catch (InterruptedException e) {
      throw new InterruptException(e);
    } catch (ExecutionException e) {
      throw new ConnectException("Could not write to the dead-letter queue", e);
    }
  }
}
