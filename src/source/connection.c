/*
 * connection.c
 *		A replication connection to a stream's source, or a plain one to a member.
 *
 * No timeout of the source's may end our work, and a source that has gone
 * silent may not hold it up for longer than wal_receiver_timeout.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "replication/walreceiver.h"

#include "source/connection.h"

#define WAIT_MS 200

typedef struct Setting
{
	const char *name;
	const char *value;
	int since; /* the first server version that has it */
} Setting;

static const Setting settings[] = {
	{"statement_timeout", "0"},
	{"transaction_timeout", "0", 170000},
	{"lock_timeout", "0"},
	{"idle_in_transaction_session_timeout", "0"},
	{"idle_session_timeout", "0", 140000},

	/*
	 * We neither read nor reply while one row waits for a lock or a slow
	 * trigger.  With no limit at all, the source would make a system call more
	 * for each message.  TCP's probes free the slot of a target that has
	 * vanished.
	 */
	{"wal_sender_timeout", "1h"},
	{"tcp_user_timeout", "0"},
	{"tcp_keepalives_idle", "30"},
	{"tcp_keepalives_interval", "10"},
	{"tcp_keepalives_count", "3"},

	{"search_path", ""},
	{"standard_conforming_strings", "on"},
	{"quote_all_identifiers", "off"},
	{"row_security", "off"},
	{"jit", "off"}, /* catalog queries are costed far above their work */
	{"synchronous_commit", "local"},
	{"default_transaction_read_only", "off"},
	{"default_transaction_isolation", "read committed"},
	{"DateStyle", "ISO"},
	{"IntervalStyle", "postgres"},
	{"extra_float_digits", "3"},
	{"bytea_output", "hex"},
};

static char *
set_up_session(Link *link)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < (int) lengthof(settings); i++)
		if (PQserverVersion(link->conn) >= settings[i].since)
			appendStringInfo(&sql, "SET %s = '%s';", settings[i].name,
							 settings[i].value);
	return link_run_briefly(link, sql.data);
}

/* Close a connection now, before its memory context would. */
void
connection_close(Connection *connection)
{
	link_close(&connection->link);
}

/*
 * Before 13, a source lacks much that we ask it.  Before 13.6 and 14.2, a
 * replication connection cannot take several SQL commands at once.
 */
static bool
is_supported(int version)
{
	return version >= 140002 || (version >= 130006 && version < 140000);
}

static char *
describe_old_version(const Connection *connection)
{
	int version = connection_version(connection);

	return psprintf("The source runs PostgreSQL %d.%d. The oldest versions that can be followed are 13.6 and 14.2.",
					version / 10000,
					version >= 100000 ? version % 10000 : version / 100 % 100);
}

static Connection *
open_or_explain(const Stream *stream, TimestampTz deadline, char **error,
				bool *is_too_old)
{
	Connection *connection = palloc_copy(
		(Connection){{.deadline = deadline},
					 pstrdup(stream->name),
					 pstrdup(option_text(&stream->options, OPT_CONNINFO))});

	*error = link_open(&connection->link, connection->conninfo,
					   psprintf("replapply %s", stream->name), true);
	*is_too_old =
		*error == NULL && !is_supported(connection_version(connection));
	if (*is_too_old)
		*error = describe_old_version(connection);
	if (*error == NULL)
		*error = set_up_session(&connection->link);
	if (*error == NULL)
		return connection;
	connection_close(connection);
	return NULL;
}

/*
 * Connect to a stream's source, or return NULL and set *error to the reason.
 * Any wait on the connection that outlasts the deadline is an error.
 */
Connection *
connection_try_open(const Stream *stream, TimestampTz deadline, char **error)
{
	bool is_too_old;

	return open_or_explain(stream, deadline, error, &is_too_old);
}

/* Like connection_try_open(), but a failure to connect is an error. */
Connection *
connection_open_until(const Stream *stream, TimestampTz deadline)
{
	char *error;
	bool is_too_old;
	Connection *connection =
		open_or_explain(stream, deadline, &error, &is_too_old);

	if (is_too_old)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("source of stream \"%s\" is too old to be followed",
					   stream->name),
				errdetail_internal("%s", error));
	if (connection == NULL)
		ereport(ERROR,
				errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to the source of stream \"%s\"",
					   stream->name),
				errdetail_internal("%s", error),
				errhint(
					"Check that the source is running with wal_level = logical, and that conninfo names it and a role that has REPLICATION."));
	return connection;
}

/* A libpq notice receiver.  What a member says is for our caller. */
static void
pass_notice_on(void *peer, const PGresult *notice)
{
	const char *severity =
		PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
	const char *detail = PQresultErrorField(notice, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(notice, PG_DIAG_MESSAGE_HINT);

	ereport(severity && strcmp(severity, "WARNING") == 0 ? WARNING : NOTICE,
			errmsg("%s: %s", (const char *) peer,
				   PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY)),
			detail ? errdetail_internal("%s", detail) : 0,
			hint ? errhint("%s", hint) : 0);
}

/*
 * Connect to a member, or return NULL and set *error to the reason.  Messages
 * call it peer.  The server there is to end our command if we go.
 */
Connection *
connection_try_open_site(const char *peer, const char *conninfo,
						 TimestampTz deadline, int patience_ms, char **error)
{
	Connection *connection =
		palloc_copy((Connection){{.deadline = deadline,
								  .peer = peer,
								  .patience_ms = patience_ms},
								 NULL,
								 conninfo});

	*error = link_open(&connection->link, conninfo, "replapply sites", false);
	if (*error == NULL)
		*error = set_up_session(&connection->link);
	if (*error == NULL)
		*error =
			link_run_briefly(&connection->link,
							 "SET client_min_messages = warning;" NOTICE_DEPARTURE_SQL);
	if (*error)
	{
		connection_close(connection);
		return NULL;
	}
	(void) PQsetNoticeReceiver(connection->link.conn, pass_notice_on,
							   unconstify(char *, peer));
	return connection;
}

static const char *
peer_name(const Connection *connection)
{
	return connection->stream ?
			   psprintf("source of stream \"%s\"", connection->stream) :
			   connection->link.peer;
}

/* Ask over a second connection whether our process there is working for us. */
static bool
source_is_busy(const Connection *connection)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "replapply probe",
							  ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Link *probe = palloc0(sizeof(Link));
	bool busy;

	probe->deadline = connection->link.deadline;
	busy =
		link_open(probe, connection->conninfo, "replapply probe", false) ==
			NULL &&
		link_run_briefly(probe,
						 psprintf("SET search_path = ''; SELECT FROM pg_stat_activity WHERE pid = %d AND backend_type = '%s' AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')"
								  " AND (wait_event_type IS DISTINCT FROM 'Lock' OR pg_blocking_pids(pid) <> '{}')",
								  PQbackendPID(connection->link.conn),
								  connection->stream ? "walsender" :
													   "client backend")) ==
			NULL &&
		PQntuples(probe->result) > 0;
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return busy;
}

/*
 * Wait for input, or for a signal.  A long silence is an error, unless the
 * source is at work: waiting for a lock, sorting, or decoding for others.
 */
void
connection_wait(Connection *connection, long milliseconds)
{
	if (connection->silent_since == 0)
		connection->silent_since = GetCurrentTimestamp();
	if (link_wait(&connection->link, milliseconds))
		connection->silent_since = 0;
	else if (wal_receiver_timeout > 0 &&
			 TimestampDifferenceExceeds(connection->silent_since,
										GetCurrentTimestamp(),
										wal_receiver_timeout))
	{
		/* It may have finished, and answered, while we asked. */
		if (!source_is_busy(connection) && !link_wait(&connection->link, 0))
			ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
					errmsg("%s has been silent for longer than wal_receiver_timeout",
						   peer_name(connection)));
		connection->silent_since = 0;
	}
}

static int
reported_code(const Connection *connection)
{
	const char *state =
		PQresultErrorField(connection->link.result, PG_DIAG_SQLSTATE);

	return state ?
			   MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]) :
			   ERRCODE_CONNECTION_FAILURE;
}

/*
 * Choose the SQLSTATE for a failed command.  A cancel or a shutdown at the
 * source becomes a connection failure, so as not to be taken for a local one.
 */
static int
failure_code(const Connection *connection)
{
	int code = reported_code(connection);

	return ERRCODE_TO_CATEGORY(code) == ERRCODE_OPERATOR_INTERVENTION ?
			   ERRCODE_CONNECTION_FAILURE :
			   code;
}

/* Raise the error of the last command.  A member's is passed on as it is. */
void
connection_report_failure(const Connection *connection)
{
	const PGresult *result = connection->link.result;
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);

	if (connection->stream == NULL && message)
		ereport(ERROR, errcode(failure_code(connection)),
				errmsg("%s: %s", connection->link.peer, message),
				detail ? errdetail_internal("%s", detail) : 0,
				hint ? errhint("%s", hint) : 0);
	ereport(ERROR, errcode(failure_code(connection)),
			errmsg("command failed at %s%s", connection->stream ? "the " : "",
				   peer_name(connection)),
			errdetail_internal("%s", link_error(&connection->link)));
}

/* Returns whether the command has succeeded. */
static bool
await_result(Connection *connection)
{
	Link *link = &connection->link;

	connection->silent_since = 0;
	while (!link_take_result(link))
		connection_wait(connection, WAIT_MS);
	if (PQstatus(link->conn) != CONNECTION_OK)
		connection_report_failure(connection);
	return PQresultStatus(link->result) != PGRES_FATAL_ERROR;
}

/* Send a command, so that the source works on it until connection_await(). */
void
connection_start(Connection *connection, const char *sql)
{
	if (!PQsendQuery(connection->link.conn, sql))
		connection_report_failure(connection);
}

/* Wait until the command that was sent has succeeded, or its COPY has begun. */
void
connection_await(Connection *connection)
{
	if (!await_result(connection))
		connection_report_failure(connection);
}

/* Run a command, or start a COPY. */
void
connection_exec(Connection *connection, const char *sql)
{
	connection_start(connection, sql);
	connection_await(connection);
}

/* Run a command, and return 0 or the SQLSTATE that it has failed with. */
int
connection_exec_for_code(Connection *connection, const char *sql)
{
	connection_start(connection, sql);
	return await_result(connection) ? 0 : reported_code(connection);
}

/*
 * Run a command, and return NULL or the reason why the source has refused it.
 * A failure that a second try may not meet is still an error.
 */
char *
connection_try_exec(Connection *connection, const char *sql)
{
	int code;

	if (connection_exec_for_code(connection, sql) == 0)
		return NULL;
	code = failure_code(connection);
	if (code == ERRCODE_CONNECTION_FAILURE || code == ERRCODE_OBJECT_IN_USE ||
		ERRCODE_TO_CATEGORY(code) == ERRCODE_TRANSACTION_ROLLBACK)
		connection_report_failure(connection);
	return link_error(&connection->link);
}

/* Run a query, and return its first ncolumns columns as text. */
SqlResult
connection_fetch(Connection *connection, const char *sql, int ncolumns)
{
	const PGresult *result;
	char ***rows;

	connection_exec(connection, sql);
	result = connection->link.result;
	Assert(PQnfields(result) >= ncolumns);
	rows = palloc(PQntuples(result) * sizeof(char **));
	for (int n = 0; n < PQntuples(result); n++)
	{
		rows[n] = palloc(ncolumns * sizeof(char *));
		for (int i = 0; i < ncolumns; i++)
			rows[n][i] = PQgetisnull(result, n, i) ?
							 NULL :
							 pstrdup(PQgetvalue(result, n, i));
	}
	return (SqlResult){PQntuples(result), rows};
}

/*
 * Read the next message of a COPY, which lasts until the next call.  Returns
 * its length, 0 if none has arrived, or -1 if the COPY has ended with no error.
 */
int
connection_receive(Connection *connection, char **data)
{
	Link *link = &connection->link;
	int len;

	PQfreemem(link->copy_data);
	link->copy_data = NULL;
	len = PQgetCopyData(link->conn, &link->copy_data, true);
	if (len == 0)
		len = PQconsumeInput(link->conn) ?
				  PQgetCopyData(link->conn, &link->copy_data, true) :
				  -1;
	if (len > 0)
		connection->silent_since = 0;
	*data = link->copy_data;
	return Max(len, -1);
}

/*
 * Finish a COPY once connection_receive() has returned -1, raising any error.
 */
void
connection_end_copy(Connection *connection)
{
	connection_await(connection);
}

/*
 * Send a status report, or skip it if the last one is still unsent; the next
 * one will say as much.  A failure shows in the next read.
 */
void
connection_send(Connection *connection, const char *data, int len)
{
	PGconn *conn = connection->link.conn;

	if (PQflush(conn) == 0 && PQputCopyData(conn, data, len) > 0)
		(void) PQflush(conn);
}

/*
 * Read the next line of a COPY, without its newline.  Returns false at the
 * end.  The line lasts until the next call.
 */
bool
connection_next_line(Connection *connection, Span *line)
{
	char *data;
	int len;

	while ((len = connection_receive(connection, &data)) == 0)
		connection_wait(connection, WAIT_MS);
	if (len < 0)
		connection_end_copy(connection);
	*line = (Span){data, len - 1};
	return len > 0;
}

/* Wait out whatever command or COPY an error here has left running. */
void
connection_drain(Connection *connection)
{
	Link *link = &connection->link;
	char *data;
	int len;

	while (PQtransactionStatus(link->conn) == PQTRANS_ACTIVE)
	{
		(void) await_result(connection);
		while (PQresultStatus(link->result) == PGRES_COPY_OUT &&
			   (len = connection_receive(connection, &data)) >= 0)
		{
			CHECK_FOR_INTERRUPTS();
			if (len == 0)
				connection_wait(connection, WAIT_MS);
		}
	}
}
