/*
 * connection.c
 *		A replication connection to a stream's source, through the server's
 *		own libpqwalreceiver.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/pg_lsn.h"

#include "compat.h"
#include "source/connection.h"

/* libpqwalreceiver pins the encoding, DateStyle, IntervalStyle and floats. */
#define SET_UP_SQL \
	"SELECT set_config(name, value, false) FROM (VALUES ('bytea_output', 'hex'), ('row_security', 'off'), ('synchronous_commit', 'local')," \
	" ('statement_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'), ('default_transaction_read_only', 'off')) s (name, value)"

static void
load_library(void)
{
	if (WalReceiverFunctions == NULL)
		load_file("libpqwalreceiver", false);
}

void
check_conninfo(const char *conninfo)
{
	load_library();
	compat_check_conninfo(conninfo);
}

void
connection_close(Connection *connection)
{
	WalReceiverConn *conn = connection->conn;

	connection->conn = NULL;
	if (conn)
		walrcv_disconnect(conn);
}

static void
close_on_reset(void *arg)
{
	connection_close(arg);
}

/* Returns NULL, and the reason, if the source cannot be reached. */
Connection *
connection_try_open(const Stream *stream, char **error)
{
	Connection *connection = palloc0(sizeof(Connection));

	load_library();
	connection->stream = pstrdup(stream->name);
	connection->conn =
		compat_walrcv_connect(option_text(&stream->options, OPT_CONNINFO),
							  psprintf("replapply %s", stream->name), error);
	if (connection->conn == NULL)
		return NULL;
	connection->on_reset = (MemoryContextCallback){close_on_reset, connection};
	MemoryContextRegisterResetCallback(CurrentMemoryContext,
									   &connection->on_reset);
	(void) connection_query(connection, SET_UP_SQL, 1);
	return connection;
}

Connection *
connection_open(const Stream *stream)
{
	char *error = NULL;
	Connection *connection = connection_try_open(stream, &error);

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

/* Run a command whose result, if it has one, is read as text columns. */
WalRcvExecResult *
connection_exec(Connection *connection, const char *sql, int ncolumns)
{
	Oid *types = palloc(ncolumns * sizeof(Oid));
	WalRcvExecResult *result;

	for (int i = 0; i < ncolumns; i++)
		types[i] = TEXTOID;
	result = walrcv_exec(connection->conn, sql, ncolumns, types);
	if (result->status == WALRCV_ERROR)
		ereport(ERROR,
				errcode(result->sqlstate ? result->sqlstate :
										   ERRCODE_CONNECTION_FAILURE),
				errmsg("command failed at the source of stream \"%s\"",
					   connection->stream),
				errdetail_internal("%s", result->err));
	return result;
}

StoreResult
connection_query(Connection *connection, const char *sql, int ncolumns)
{
	WalRcvExecResult *result = connection_exec(connection, sql, ncolumns);
	StoreResult rows = {0};

	if (result->tuplestore)
	{
		TupleTableSlot *slot =
			MakeSingleTupleTableSlot(result->tupledesc, &TTSOpsMinimalTuple);

		rows.rows =
			palloc(tuplestore_tuple_count(result->tuplestore) * sizeof(char **));
		while (tuplestore_gettupleslot(result->tuplestore, true, false, slot))
		{
			char **row = rows.rows[rows.nrows++] =
				palloc(ncolumns * sizeof(char *));

			slot_getallattrs(slot);
			for (int i = 0; i < ncolumns; i++)
				row[i] = slot->tts_isnull[i] ?
							 NULL :
							 TextDatumGetCString(slot->tts_values[i]);
		}
		ExecDropSingleTupleTableSlot(slot);
	}
	walrcv_clear_result(result);
	return rows;
}

/* The next line of a COPY, without its newline.  It lasts until the next call. */
bool
connection_next_line(Connection *connection, Span *line)
{
	for (;;)
	{
		pgsocket socket = PGINVALID_SOCKET;
		char *data;
		int len = walrcv_receive(connection->conn, &data, &socket);

		if (len != 0)
		{
			*line = (Span){data, len - 1};
			return len > 0;
		}
		connection_wait(socket, 1000);
	}
}

XLogRecPtr
lsn_from_text(const char *text)
{
	return text ? DatumGetLSN(
					  DirectFunctionCall1(pg_lsn_in, CStringGetDatum(text))) :
				  InvalidXLogRecPtr;
}

/* Wait for input on the socket, if there is one, or for a signal. */
void
connection_wait(pgsocket socket, long milliseconds)
{
	int events = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH |
				 (socket == PGINVALID_SOCKET ? 0 : WL_SOCKET_READABLE);

	if (WaitLatchOrSocket(MyLatch, events, socket, milliseconds,
						  PG_WAIT_EXTENSION) &
		WL_LATCH_SET)
		ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

void
nap(long milliseconds)
{
	connection_wait(PGINVALID_SOCKET, milliseconds);
}
