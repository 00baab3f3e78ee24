/*
 * attach.c
 *		Attach a stream to its source, and detach it.
 *
 * The source takes no part in our transaction. So a new slot is temporary
 * until we are about to commit, and an old one is dropped only then: a
 * rollback or a crash leaves the source as it was.
 */
#include "postgres.h"

#include "replication/slot.h"

#include "catalog/bookmark.h"
#include "catalog/membership.h"
#include "catalog/pending.h"
#include "source/attach.h"
#include "source/record.h"

/* Commands for the source, to be sent just before we commit. */
typedef struct SlotCommands
{
	Connection *connection;
	List *commands;
	const char *slot; /* to be idle first, if any */
} SlotCommands;

static void
send_commands(const char *stream, uint64 id, void *entry)
{
	SlotCommands *pending = entry;

	if (pending->slot)
		(void) slot_await_idle(pending->connection, pending->slot);
	foreach_ptr (const char, command, pending->commands)
		connection_exec(pending->connection, command);
}

static const PendingKind slot_commands = {sizeof(SlotCommands), send_commands,
										  .only_at_commit = true};

static void
send_at_commit(Connection *connection, const char *sql, const char *idle_slot)
{
	SlotCommands *pending = pending_modify(&slot_commands, connection->stream,
										   (uintptr_t) connection);
	MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);

	pending->connection = connection;
	pending->commands = lappend(pending->commands, pstrdup(sql));
	pending->slot = idle_slot ? pstrdup(idle_slot) : NULL;
	MemoryContextSwitchTo(previous);
}

static XLogRecPtr
make_slot(Connection *connection, const SourceInfo *source, const char *slot)
{
	char *temporary = random_slot_name("new");

	/*
	 * The snapshot is for the first reading of the tables.  Asking for none
	 * raises the error for a source that lacks room for the slot's copy.
	 */
	XLogRecPtr start = create_temporary_slot(connection, source, temporary,
											 source->free_slots >= 2);

	/* A slot that has lost its WAL still holds the name, so drop it first. */
	send_at_commit(connection,
				   psprintf("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = %1$s AND wal_status = 'lost'; SELECT pg_copy_logical_replication_slot(%2$s, %1$s, false)",
							quote_literal_cstr(slot),
							quote_literal_cstr(temporary)),
				   NULL);

	/* Neither a temporary slot nor one on a standby can be a failover slot. */
	if (PQserverVersion(connection->link.conn) >= 170000 && !source->is_standby)
		send_at_commit(connection,
					   psprintf("ALTER_REPLICATION_SLOT \"%s\" (FAILOVER true)",
								slot),
					   NULL);

	/* Closing would drop it too, but not by the time that we return. */
	send_at_commit(connection, psprintf("DROP_REPLICATION_SLOT %s", temporary),
				   NULL);
	return start;
}

static void
check_slot_is_free(const Stream *stream, const PreparedSource *prepared)
{
	const char *other = source_slot_user(prepared->source.system_id,
										 prepared->slot, stream->name);

	if (other)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("slot \"%s\" belongs to stream \"%s\"", prepared->slot,
					   other),
				errhint("Give each stream a slot of its own."));
}

/* Was the stream last attached to these very publications? */
static bool
has_same_publications(const char *stream, const SourceInfo *source)
{
	const char *stored = source_read(stream).publications;

	return stored && strcmp(stored, source->publications) == 0;
}

/*
 * Warn if a publication that is new to the stream may be newer than its slot.
 * The source can tell only when one is certainly older.
 */
static void
warn_of_new_publication(Connection *connection, const Stream *stream,
						const PreparedSource *prepared)
{
	const char *young;

	if (has_same_publications(stream->name, &prepared->source))
		return;
	young =
		connection_value(connection,
						 "SELECT pubname FROM pg_publication p, pg_replication_slots WHERE slot_name = %s AND p.oid IN (%s) AND age(p.xmin) <= age(catalog_xmin)",
						 quote_literal_cstr(prepared->slot),
						 prepared->source.publications);
	if (young)
		ereport(WARNING,
				errmsg("publication \"%s\" may be newer than the position of stream \"%s\"",
					   young, stream->name),
				errdetail(
					"Changes from before it was created are left out by PostgreSQL 18, and stop the stream on earlier versions."),
				errhint(
					"Unless the stream had caught up since then, run repl_refresh_all(). Altering the old publication avoids this."));
}

/*
 * Check a stream's source, and make its slot if it needs one.  Call this
 * before the transaction writes, since making a slot waits for every writer
 * there.
 */
PreparedSource
source_prepare(const Stream *stream)
{
	char *named = stream_slot(stream);
	PreparedSource prepared = {.slot = named ? named :
											   random_slot_name(stream->name)};
	MemoryContext previous;
	Connection *connection;
	const SourceInfo *source = &prepared.source;

	check_conninfo(option_text(&stream->options, OPT_CONNINFO));
	(void) stream_publications(stream);
	(void) ReplicationSlotValidateName(prepared.slot, ERROR);

	previous = MemoryContextSwitchTo(CurTransactionContext);
	connection = connection_open(stream);
	MemoryContextSwitchTo(previous);

	prepared.source = source_inspect(connection, stream,
									 slot_inspect(connection, prepared.slot));
	check_slot_is_free(stream, &prepared);

	if (source->position.kind != POSITION_NONE)
		source_check_continuity(stream, source);
	else if (source->slot.exists)
		prepared.start = source->slot.confirmed;
	else
	{
		prepared.start = make_slot(connection, source, prepared.slot);
		prepared.made_slot = true;
	}
	if (!prepared.made_slot)
		warn_of_new_publication(connection, stream, &prepared);
	return prepared;
}

static void
warn_of_slot(const char *slot, const char *detail)
{
	ereport(WARNING, errmsg("slot \"%s\" is left at the source", slot),
			errdetail_internal("%s", detail),
			errhint("It keeps the source's WAL. If the source still exists, and no copy of this stream follows the slot, run SELECT pg_drop_replication_slot('%s') there.",
					slot));
}

/*
 * Read the source as of the start of a new slot, or return NULL.  That takes a
 * second connection, since any error on the first would drop the slot.
 */
static Reading *
read_at_slot_start(const Stream *stream, const PreparedSource *prepared)
{
	Connection *first = prepared->source.connection;
	char *error;
	Connection *second = connection_try_open(stream, DT_NOEND, &error);
	Reading *reading = NULL;

	if (second)
	{
		connection_run(second,
					   "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT %s",
					   quote_literal_cstr(
						   connection_value(first,
											"SELECT pg_export_snapshot()")));
		reading = record_read(second, stream, DEPTH_EMPTY, prepared->start);
		connection_close(second);
	}
	connection_exec(first, "COMMIT");
	return reading;
}

static void
inspect_on_attaching(const char *name, const PreparedSource *prepared)
{
	const Stream *stream = stream_get(name);
	Reading *reading;

	scratch_begin("replapply inspection");
	if (prepared->made_slot)
		reading = read_at_slot_start(stream, prepared);
	else
	{
		reading = record_read(prepared->source.connection, stream, DEPTH_EMPTY,
							  InvalidXLogRecPtr);
		connection_close(prepared->source.connection);
	}
	if (reading)
		(void) record_judge(stream, reading, bookmark_position(name, "").low,
							true);
	scratch_end();
}

/* Store what source_prepare() has found, and mark the stream as attached. */
void
source_attach(const char *stream, const PreparedSource *prepared)
{
	StoredSource stored = source_read(stream);
	const char *owned = stored.owned_slot;
	bool sends_the_same = has_same_publications(stream, &prepared->source);

	if (owned && strcmp(owned, prepared->slot) != 0)
	{
		warn_of_slot(owned, "The stream now uses another slot.");
		owned = NULL;
	}
	if (stored.system_id &&
		strcmp(stored.system_id, prepared->source.system_id) != 0)
		source_tables_forget(stream);
	source_store(stream, prepared->source.system_id,
				 prepared->source.publications,
				 prepared->made_slot ? prepared->slot : owned);
	attachment_store(stream);
	stream_set_slot(stream, prepared->slot);
	history_store_timeline(stream, &prepared->source);

	if (prepared->start != InvalidXLogRecPtr || !sends_the_same)
	{
		Bookmark *bookmark = bookmark_acquire(stream, "");

		if (prepared->start != InvalidXLogRecPtr)
			bookmark_reset(bookmark,
						   position_of_number(POSITION_LSN, prepared->start));

		/* The slot may now give other transactions for what has been applied. */
		bookmark_forget_history(bookmark);
		bookmark_release(bookmark);
	}
	inspect_on_attaching(stream, prepared);
}

static void
drop_at_commit(const Stream *stream, const char *slot)
{
	MemoryContext previous = MemoryContextSwitchTo(CurTransactionContext);
	char *error = NULL;
	Connection *connection = connection_try_open(stream, DT_NOEND, &error);

	MemoryContextSwitchTo(previous);
	if (connection == NULL)
		warn_of_slot(slot,
					 psprintf("The source could not be reached: %s", error));
	else
		send_at_commit(connection,
					   psprintf("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = %s",
								quote_literal_cstr(slot)),
					   slot);
}

/*
 * Detach a stream from its source.  With drop_slot, a slot that was made for
 * it is dropped at commit.  A stream that is already detached leaves the slot,
 * since it may be a copy whose original still uses that.
 */
void
source_detach(const Stream *stream, bool drop_slot)
{
	const char *slot = source_read(stream->name).owned_slot;

	if (slot && drop_slot && attachment_read(stream->name).attached)
		drop_at_commit(stream, slot);
	else if (slot && option_text(&stream->options, OPT_CONNINFO))
		warn_of_slot(slot, "The stream is not attached to the source.");
	attachment_delete(stream->name);
}

/*
 * Warn of each slot that DROP EXTENSION leaves, as it cannot reach the
 * sources.
 */
void
source_warn_of_all_slots(void)
{
	foreach_ptr (const char, slot, source_owned_slots())
		warn_of_slot(slot,
					 "Its stream goes with the extension; repl_drop_stream() would have dropped the slot too.");
	foreach_ptr (const char, slot, membership_served_slots())
		ereport(WARNING,
				errmsg("slot \"%s\" is left here for another member", slot),
				errdetail("repl_part() would have dropped it."),
				errhint("It keeps this server's WAL. Part this site by force at another member, and run SELECT pg_drop_replication_slot('%s') here.",
						slot));
}

/* Raise an error unless the stream has a source, and is attached to it. */
void
source_require_attached(const Stream *stream)
{
	if (option_text(&stream->options, OPT_CONNINFO) == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" has no source", stream->name),
				errhint(
					"Set conninfo and publication with repl_alter_stream()."));
	if (!attachment_read(stream->name).attached)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is detached from its source", stream->name),
				errdetail(
					"It was restored from a dump or copied with its database, and the original may still be using the slot."),
				errhint("Set conninfo again with repl_alter_stream()."));
}
