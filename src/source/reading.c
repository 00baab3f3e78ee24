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
	read_rows(attempt);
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
	Reading *reading = palloc_copy((Reading){depth, boundary, boundary, boundary});
	Attempt attempt = {connection, stream, reading};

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
	*error = try_in_subtransaction(read_catalog, &attempt);
	if (*error && ((*error)->sqlerrcode == ERRCODE_QUERY_CANCELED ||
				   ERRCODE_TO_CATEGORY((*error)->sqlerrcode) ==
					   ERRCODE_CONNECTION_EXCEPTION))
		ReThrowError(*error);
	connection_exec(connection, "ROLLBACK");
	if (*error)
		return NULL;
	if (boundary == InvalidXLogRecPtr)
		reading->ended = source_committed(connection);
	return reading;
}
