/*
 * inspect.c
 *		Ask a source about itself, and check that it is the one to follow.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "catalog/bookmark.h"
#include "catalog/source.h"
#include "format/plugin.h"
#include "source/inspect.h"

#define FLUSHED_SQL \
	"CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END"

/* clang-format off */
#define INSPECT_SQL \
	"SELECT current_setting('wal_level'), " FLUSHED_SQL "," \
	" " WHEREABOUTS_SQL "," \
	" min(name) FILTER (WHERE oid IS NULL)," \
	" string_agg(oid::text, ',' ORDER BY oid)," \
	" current_setting('max_replication_slots')::int" \
	"  - (SELECT count(*) FROM pg_replication_slots), pg_is_in_recovery()" \
	" FROM unnest(%s) name LEFT JOIN pg_publication ON pubname = name"
/* clang-format on */

/* How long a walsender gets to notice that its client has gone. */
#define SLOT_IDLE_TRIES 500
#define SLOT_IDLE_NAP_MS 10

/*
 * List the names of a stream's publications, or raise an error if it has none.
 */
List *
stream_publications(const Stream *stream)
{
	const char *text = option_text(&stream->options, OPT_PUBLICATION);
	List *names = NIL;

	if (text && !SplitIdentifierString(pstrdup(text), ',', &names))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid list of publications \"%s\"", text),
				errhint(
					"Separate names with commas, with double quotes where SQL needs them."));
	if (names == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("stream \"%s\" has a conninfo, so it needs a publication",
					   stream->name),
				errhint(
					"Run CREATE PUBLICATION at the source, and pass its name as publication."));
	return names;
}

/* Return a stream's publications as an SQL expression of type text[]. */
char *
publications_array(const Stream *stream)
{
	return psprintf("ARRAY[%s]::text[]",
					quote_list(stream_publications(stream), quote_literal_cstr));
}

static List *
add_timeline(List *timelines, uint32 number, XLogRecPtr end)
{
	XLogRecPtr start =
		timelines ? ((Timeline *) llast(timelines))->end : InvalidXLogRecPtr;
	char *name = psprintf("%u (from %X/%X)", number, LSN_FORMAT_ARGS(start));

	return lappend(timelines, palloc_copy((Timeline){name, end}));
}

/*
 * A line of a history file has a timeline and its end, or is blank or a
 * comment.
 */
static List *
read_timelines(Connection *connection, uint32 current)
{
	char *line = current == 1 ? NULL :
								connection_query(connection, 2,
												 "TIMELINE_HISTORY %u", current)
									.rows[0][1];
	List *timelines = NIL;

	for (; line; line = strchr(line, '\n'))
	{
		char *end;
		uint32 number = strtoul(line += *line == '\n', &end, 10);

		end += strspn(end, " \t");
		if (isdigit((unsigned char) *line))
			timelines = add_timeline(timelines, number,
									 lsn_from_text(
										 pnstrdup(end, strcspn(end, " \t\n"))));
	}
	return add_timeline(timelines, current, PG_UINT64_MAX);
}

/* A copy of our cluster has our identifier, but not our start time. */
bool
is_this_server(const char *system_id, const char *started_at)
{
	return strtou64(system_id, NULL, 10) == GetSystemIdentifier() &&
		   strtoi64(started_at, NULL, 10) == PgStartTime;
}

/*
 * Describe a stream's source, or raise an error if it cannot be followed.
 *
 * A worker may be moving the position, and then the slot.  The checks in
 * history.c rely on reading the slot first, then the position, and then the
 * source, which is why the caller passes a slot that it has already read.
 */
SourceInfo
source_inspect(Connection *connection, const Stream *stream, SlotInfo slot)
{
	Position position = bookmark_position(stream->name, "");
	char **system = connection_query(connection, 2, "IDENTIFY_SYSTEM").rows[0];
	SourceInfo source = {connection, slot, position, system[0],
						 read_timelines(connection,
										strtoul(system[1], NULL, 10))};
	char **row =
		connection_query(connection, 8, INSPECT_SQL, publications_array(stream))
			.rows[0];

	if (strcmp(row[0], "logical") != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("source of stream \"%s\" has wal_level = %s",
					   stream->name, row[0]),
				errhint(
					"Set wal_level = logical at the source, and restart it."));
	if (row[4])
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("publication \"%s\" does not exist at the source of stream \"%s\"",
					   row[4], stream->name),
				errhint(
					"Run CREATE PUBLICATION in the database that conninfo names, or set publication to one that exists."));

	source.timeline = ((Timeline *) llast(source.timelines))->name;
	source.publications = row[5];
	source.free_slots = pg_strtoint32(row[6]);
	source.flushed = lsn_from_text(row[1]);
	source.is_standby = row[7][0] == 't';

	source.same_server = is_this_server(source.system_id, row[2]);
	source.same_database = source.same_server && atooid(row[3]) == MyDatabaseId;
	return source;
}

/*
 * Read the state of a slot at the source.  One that we cannot use is an error.
 */
SlotInfo
slot_inspect(Connection *connection, const char *slot)
{
	SqlResult result =
		connection_query(connection, 4,
						 "SELECT active, confirmed_flush_lsn, plugin = '" PLUGIN_NAME
						 "' AND database = current_database() AND NOT %s AND NOT temporary, wal_status"
						 " FROM pg_replication_slots WHERE slot_name = %s",
						 connection_version(connection) >= 140000 ? "two_phase" :
																	"false",
						 quote_literal_cstr(slot));
	char **row = result.nrows > 0 ? result.rows[0] : NULL;

	if (row == NULL)
		return (SlotInfo){0};
	if (row[2] == NULL || row[2][0] != 't')
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("slot \"%s\" cannot be used for stream \"%s\"", slot,
					   connection->stream),
				errhint(
					"Use a lasting " PLUGIN_NAME
					" slot, without two_phase, in the database that conninfo names; or leave slot out."));

	/* One that has lost its WAL is as good as gone. */
	return (SlotInfo){row[3] == NULL || strcmp(row[3], "lost") != 0,
					  row[0][0] == 't', lsn_from_text(row[1])};
}

/* Like slot_inspect(), but give an active slot a few seconds to become idle. */
SlotInfo
slot_await_idle(Connection *connection, const char *slot)
{
	SlotInfo info = slot_inspect(connection, slot);

	for (int tries = 0; info.active && tries < SLOT_IDLE_TRIES; tries++)
	{
		nap(SLOT_IDLE_NAP_MS);
		info = slot_inspect(connection, slot);
	}
	return info;
}

/* Wait for the slot to be idle, and bring it up to the position. */
void
slot_confirm(Connection *connection, const char *slot, XLogRecPtr position)
{
	SlotInfo info = slot_await_idle(connection, slot);

	if (info.exists && !info.active && info.confirmed < position)
		connection_run(connection,
					   "SELECT pg_replication_slot_advance(%s, '%X/%X')::text",
					   quote_literal_cstr(slot), LSN_FORMAT_ARGS(position));
}

/*
 * Raise an error if a publication has been dropped and created again.  From
 * PostgreSQL 18 on, a source silently leaves out what it did in between.
 */
void
source_check_publications(const Stream *stream, const SourceInfo *source)
{
	const char *stored = source_read(stream->name).publications;

	if (stored && strcmp(stored, source->publications) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("publication of stream \"%s\" has been dropped and created again",
					   stream->name),
				errdetail("What was committed in between cannot be read."),
				errhint(
					"To start afresh, drop the stream, create it again, and run repl_refresh_all()."));
}

/*
 * Return how far the source has flushed its WAL, or on a standby replayed it.
 */
XLogRecPtr
source_flushed(Connection *connection)
{
	return lsn_from_text(connection_value(connection, "SELECT " FLUSHED_SQL));
}

/*
 * Return a position past all that the source has committed.  Only flushed WAL
 * is sent, and an asynchronous commit may not be flushed yet; if so, we commit
 * a message there, which flushes it.
 */
XLogRecPtr
source_committed(Connection *connection)
{
	connection_exec(connection,
					"SELECT CASE WHEN pg_is_in_recovery() THEN NULL WHEN pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn() THEN pg_logical_emit_message(true, 'replapply', '') END");
	return source_flushed(connection);
}

/* Could our connections be among the source's synchronous standbys? */
bool
source_may_wait_for_us(Connection *connection)
{
	return connection_value(connection,
							"SELECT strpos(names, '*') > 0 OR strpos(names, lower(replace(current_setting('application_name'), '\"', '\"\"'))) > 0"
							" FROM lower(current_setting('synchronous_standby_names')) names")
			   [0] == 't';
}

/*
 * Make up a slot's name from a stream's.  It has a random part, since many
 * targets may follow one source under the same stream name.
 */
char *
random_slot_name(const char *stream)
{
	char *name = pnstrdup(stream, 40);
	uint32 suffix;

	for (char *c = name; *c; c++)
		*c = !IS_HIGHBIT_SET(*c) && isalnum((unsigned char) *c) ?
				 (char) pg_ascii_tolower(*c) :
				 '_';
	if (!pg_strong_random(&suffix, sizeof(suffix)))
		elog(ERROR, "could not generate a random slot name");
	return psprintf("replapply_%s_%08x", name, suffix);
}

static const char *
snapshot_option(const Connection *connection, bool use_snapshot)
{
	if (connection_version(connection) < 150000)
		return use_snapshot ? "USE_SNAPSHOT" : "NOEXPORT_SNAPSHOT";
	return use_snapshot ? "(SNAPSHOT 'use')" : "(SNAPSHOT 'nothing')";
}

/*
 * Create a temporary slot at the source, and return where its changes begin.
 * With use_snapshot, the connection is left in a transaction that sees exactly
 * what had committed before that.
 */
XLogRecPtr
create_temporary_slot(Connection *connection, const SourceInfo *source,
					  const char *name, bool use_snapshot)
{
	if (source->same_server && TransactionIdIsValid(GetTopTransactionIdIfAny()))
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg(
					"cannot create a slot on this server in a transaction that has written"),
				errdetail(
					"Creating the slot would wait for this transaction for ever."),
				errhint("Make this call the first in its transaction."));
	if (source->free_slots < (use_snapshot ? 1 : 2))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("source of stream \"%s\" has too few free replication slots",
					   connection->stream),
				use_snapshot ?
					0 :
					errdetail("Making a slot takes two for a moment."),
				errhint("Drop a slot there, or raise max_replication_slots."));

	/* If we give up waiting, the source is to notice, and drop the slot. */
	if (connection_version(connection) >= 140000)
		connection_exec(connection, NOTICE_DEPARTURE_SQL);
	if (use_snapshot)
		connection_exec(connection,
						"BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ");
	else
		connection_exec(connection, "SELECT 1"); /* starts that timer */
	return lsn_from_text(
		connection_query(connection, 4,
						 "CREATE_REPLICATION_SLOT %s TEMPORARY LOGICAL " PLUGIN_NAME
						 " %s",
						 quote_identifier(name),
						 snapshot_option(connection, use_snapshot))
			.rows[0][1]);
}
