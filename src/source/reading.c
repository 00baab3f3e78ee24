/*
 * reading.c
 *		Read a source's catalog, in one snapshot and at a known position.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"

#include "source/reading.h"
#include "subtransaction.h"

/* From PostgreSQL 16 on, even listing the published tables locks them. */
#define LOCK_TIMEOUT_SQL "SET LOCAL lock_timeout = '500ms'"

typedef struct Attempt
{
	Connection *connection;
	const Stream *stream;
	Reading *reading;
} Attempt;

/* Could the table's verdict depend on whether it has rows at the source? */
static bool
needs_source_rows(const Attempt *attempt, const RecordedTable *old,
				  const ObservedTable *seen)
{
	RecordedTable table = seen->shape;

	if (old == NULL || old->presence != PRESENCE_PUBLISHED ||
		old->target != table.target)
		return true;
	if (OidIsValid(table.target) && seen->target_rows == ROWS_NONE &&
		(attempt->reading->depth == DEPTH_EMPTY || old->target_had_rows ||
		 old->verdict == VERDICT_UNVERIFIED))
		return true;
	return source_doubt(old, seen, InvalidTransactionId).reason ||
		   columns_judge(attempt->stream, old, &table, false);
}

static void
read_rows(const Attempt *attempt)
{
	const char *stream = attempt->stream->name;
	bool is_first = !record_header_read(stream).exists;
	IdMap recorded = {CurrentMemoryContext};
	List *wanted = NIL;

	foreach_ptr (RecordedTable, old, source_tables_read(stream))
		id_map_put(&recorded, old->oid, old);
	foreach_ptr (ObservedTable, seen, attempt->reading->tables)
	{
		const RecordedTable *old = id_map_get(&recorded, seen->shape.oid);

		CHECK_FOR_INTERRUPTS();
		seen->target_rows = target_rows(seen->shape.target);
		if (old == NULL && is_first ? seen->target_rows == ROWS_NONE :
									  needs_source_rows(attempt, old, seen))
			wanted = lappend(wanted, seen);
	}
	source_rows_read(attempt->connection, wanted);
}

static void
read_catalog(void *arg)
{
	const Attempt *attempt = arg;
	Connection *connection = attempt->connection;
	Reading *reading = attempt->reading;

	reading->snapshot = connection_value(connection, LOCK_TIMEOUT_SQL
										 "; SELECT pg_current_snapshot()");
	reading->scopes = scopes_read(connection, attempt->stream);
	reading->tables =
		shapes_read(connection, attempt->stream,
					published_tables(connection, attempt->stream, false));
	foreach_ptr (ObservedTable, seen, reading->tables)
		id_map_put(&reading->by_oid, seen->shape.oid, seen);
	read_rows(attempt);
}

static void
read_definitions(void *arg)
{
	const Attempt *attempt = arg;

	definitions_take(attempt->connection, attempt->stream, attempt->reading);
	connection_exec(attempt->connection, "COMMIT; BEGIN READ ONLY");
	definitions_confirm(attempt->connection, attempt->reading);
}

static ErrorData *
try_reading(void (*read)(void *arg), Attempt *attempt)
{
	ErrorData *error = try_in_subtransaction(read, attempt);

	if (error &&
		(error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
		 ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_CONNECTION_EXCEPTION))
		ReThrowError(error);
	return error;
}

/*
 * Read a stream's source.  Given a boundary, the connection is in a transaction
 * that sees just the commits up to there, and this ends it.  Returns NULL, and
 * sets *error, if the catalog cannot be read but the connection is still good.
 */
Reading *
reading_take(Connection *connection, const Stream *stream, Depth depth,
			 XLogRecPtr boundary, ErrorData **error)
{
	Reading *reading =
		palloc_copy((Reading){depth, boundary, boundary, boundary});
	Attempt attempt = {connection, stream, reading};

	reading->by_oid = (IdMap){CurrentMemoryContext};
	reading->writes = target_write_counts(stream->name);
	if (boundary == InvalidXLogRecPtr)
	{
		/* After a failover, the record may come from a later position. */
		XLogRecPtr recorded_at = record_header_read(stream->name).read_at;

		reading->began = source_flushed(connection);
		reading->supersedes = Max(reading->began, recorded_at);
		connection_exec(connection,
						"BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ");
	}
	*error = try_reading(read_catalog, &attempt);
	if (*error == NULL)
	{
		ErrorData *failure = try_reading(read_definitions, &attempt);

		/* Proposals can wait for the next reading. */
		reading->has_news &= failure == NULL;
		if (stream_applies_ddl(stream))
			*error = failure;
	}
	connection_exec(connection, "ROLLBACK");
	if (*error)
		return NULL;
	if (boundary == InvalidXLogRecPtr)
		reading->ended = source_committed(connection);
	return reading;
}

/* Find the targets of a reading's tables again, after DDL here. */
void
reading_reroute(const Stream *stream, Reading *reading)
{
	foreach_ptr (ObservedTable, seen, reading->tables)
	{
		Oid before = seen->shape.target;

		shape_route(stream, seen);
		if (seen->shape.target != before)
			seen->target_rows = target_rows(seen->shape.target);
	}
}

/* Had a transaction committed, in a snapshot as pg_current_snapshot() prints it? */
bool
snapshot_shows(const char *snapshot, TransactionId xid)
{
	char *next = strchr(snapshot, ':');
	TransactionId xmax = (TransactionId) strtou64(next + 1, &next, 10);

	if (!TransactionIdPrecedes(xid, xmax))
		return false;
	while (next[0] != '\0' && next[1] != '\0')
		if ((TransactionId) strtou64(next + 1, &next, 10) == xid)
			return false;
	return true;
}

/* Does a reading show the transaction that has committed at a position? */
bool
reading_shows(const Reading *reading, TransactionId xid, XLogRecPtr position)
{
	return position <= reading->ended && snapshot_shows(reading->snapshot, xid);
}

/* Is the reading at least as new as whatever was recorded at this position? */
bool
reading_supersedes(const Reading *reading, XLogRecPtr read_at)
{
	return read_at <= reading->supersedes || read_at == reading->ended;
}
