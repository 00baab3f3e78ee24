package replapply.connect;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import org.postgresql.Driver;
import org.postgresql.PGConnection;
import org.postgresql.PGProperty;

/** The connection to the target. Each call commits by itself, so no lock outlasts it. */
final class Target implements AutoCloseable {
  /** The position of a partition from which nothing has been applied. */
  static final long NONE = -1;

  private static final Set<String> TRANSIENT_CLASSES = Set.of("08", "40", "53", "57", "58");
  private static final String PROTOCOL_VIOLATION = "08P01";
  private static final String LOCK_NOT_AVAILABLE = "55P03";
  private static final String READ_ONLY = "25006";

  private final SinkConfig config;
  private final String stream;
  private Connection connection;
  private String schema;

  Target(SinkConfig config) {
    this.config = config;
    this.stream = config.getString(SinkConfig.STREAM);
  }

  /** Returns whether the same call might succeed later. */
  static boolean isTransient(SQLException e) {
    String state = String.valueOf(e.getSQLState());
    return TRANSIENT_CLASSES.contains(state.substring(0, 2)) && !state.equals(PROTOCOL_VIOLATION)
        || state.equals(LOCK_NOT_AVAILABLE) || state.equals(READ_ONLY);
  }

  /** Returns whether a foreign key has refused a row or a TRUNCATE. */
  static boolean awaitsOtherTables(SQLException e) {
    return "23503".equals(e.getSQLState()) || "0A000".equals(e.getSQLState());
  }

  /** Connects, unless there is a connection. */
  void connect() throws SQLException {
    if (connection != null) {
      return;
    }
    Properties properties = new Properties();
    PGProperty.APPLICATION_NAME.set(properties, "replapply connect " + stream);
    PGProperty.TCP_KEEP_ALIVE.set(properties, true);
    PGProperty.USER.set(properties, config.getString(SinkConfig.USER));
    if (config.getPassword(SinkConfig.PASSWORD) != null) {
      PGProperty.PASSWORD.set(properties, config.getPassword(SinkConfig.PASSWORD).value());
    }
    connection = new Driver().connect(config.getString(SinkConfig.URL), properties);
    if (connection == null) {
      throw new SQLException("The URL must look like jdbc:postgresql://host:5432/database.");
    }
    try (Statement statement = connection.createStatement();
        ResultSet row = statement.executeQuery("SELECT quote_ident(nspname) FROM pg_extension e"
            + " JOIN pg_namespace n ON n.oid = e.extnamespace WHERE extname = 'replapply'")) {
      if (!row.next()) {
        throw new SQLException("The database lacks the extension. Run CREATE EXTENSION replapply.");
      }
      schema = row.getString(1);
    }
  }

  /** Fails unless the stream exists and the role may use it. */
  void checkStream() throws SQLException {
    try (PreparedStatement call = connection.prepareStatement(
        "SELECT " + schema + ".repl_apply(NULL::bytea, stream => ?, after => NULL)")) {
      call.setString(1, stream);
      call.execute();
    }
  }

  /** Returns the last offset that was applied of each partition that has one. */
  Map<String, Long> positions() throws SQLException {
    Map<String, Long> positions = new HashMap<>();
    try (PreparedStatement query = connection.prepareStatement(
        "SELECT partition, position::bigint FROM " + schema + ".repl_positions"
        + " WHERE stream = ? AND partition IS NOT NULL AND position NOT LIKE '%/%'")) {
      query.setString(1, stream);
      try (ResultSet row = query.executeQuery()) {
        while (row.next()) {
          positions.put(row.getString(1), row.getLong(2));
        }
      }
    }
    return positions;
  }

  /** Applies a partition's messages, provided that the target has come as far as we think. */
  void apply(String partition, byte[][] messages, long[] offsets, long after) throws SQLException {
    call("repl_apply", partition, messages, offsets, after);
  }

  /** Returns whether an error of {@link #apply} was for this message's form, not for its rows. */
  boolean isUndecodable(byte[] message, SQLException error) throws SQLException {
    try {
      // It raises only for what it can't read, and no position of this partition can interfere.
      call("repl_explain", "dead letters", new byte[][] {message}, new long[] {0}, NONE);
      return false;
    } catch (SQLException e) {
      if (isTransient(e)) {
        throw e;
      }
      String state = String.valueOf(e.getSQLState());
      return state.equals(error.getSQLState()) && state.matches("(22|0A|54)...|42602");
    }
  }

  private void call(String function, String partition, byte[][] messages, long[] offsets,
      long after) throws SQLException {
    PGConnection driver = connection.unwrap(PGConnection.class);
    try (PreparedStatement call = connection.prepareStatement("SELECT FROM " + schema + "."
        + function + "(?::bytea[], stream => ?, partition => ?, offsets => ?, after => ?)")) {
      call.setArray(1, driver.createArrayOf("bytea", messages));
      call.setString(2, stream);
      call.setString(3, partition);
      call.setArray(4, driver.createArrayOf("int8", offsets));
      call.setString(5, after == NONE ? null : Long.toString(after));
      call.execute();
    }
  }

  /** Disconnects. The next {@link #connect} connects again. */
  @Override
  public void close() {
    try {
      if (connection != null) {
        connection.abort(Runnable::run);
      }
    } catch (SQLException e) {
      throw new IllegalStateException(e);
    } finally {
      connection = null;
    }
  }
}
