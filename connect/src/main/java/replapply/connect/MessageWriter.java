package replapply.connect;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.Map;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;

/** Turns a record's value, from whichever converter, into a message for repl_apply(). */
final class MessageWriter {
  private final JsonConverter json = new JsonConverter();

  /** A schema takes longer to write than its row, so the last one is kept. */
  private Schema lastSchema;
  private byte[] envelope;

  MessageWriter() {
    json.configure(Map.of("schemas.enable", false, "replace.null.with.default", false), false);
  }

  /** Returns null for a tombstone. Bytes and text are messages already. */
  byte[] write(SinkRecord record) {
    Object value = record.value();
    if (value == null || value instanceof byte[]) {
      return (byte[]) value;
    }
    if (value instanceof ByteBuffer bytes) {
      return Utils.toArray(bytes);
    }
    if (value instanceof String text) {
      return text.getBytes(UTF_8);
    }

    Schema schema = record.valueSchema();
    byte[] payload = json.fromConnectData(record.topic(), schema, value);
    if (schema == null) {
      return payload;
    }
    if (schema != lastSchema) {
      envelope = ("{\"schema\":" + json.asJsonSchema(schema) + ",\"payload\":").getBytes(UTF_8);
      lastSchema = schema;
    }
    return ByteBuffer.allocate(envelope.length + payload.length + 1)
        .put(envelope).put(payload).put((byte) '}').array();
  }
}
