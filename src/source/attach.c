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
#include "utils/memutils.h"

#include "catalog/bookmark.h"
#include "catalog/pending.h"
#include "catalog/position.h"
#include "compat.h"
#include "source/attach.h"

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
	ListCell *cell;

	if (pending->slot)
		(void) slot_await_idle(pending->connection, pending->slot);
	foreach (cell, pending->commands)
		connection_exec(pending->connection, lfirst(cell));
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
	XLogRecPtr start =
		create_temporary_slot(connection, source, temporary, false);

	/* One that has lost its WAL still holds the name. */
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
check_slot_is_free(const Stream *stream, const Attachment *attachment)
{
	StoreResult other =
		store_sql("SELECT name FROM replapply.stream JOIN replapply.source ON stream = name WHERE name <> $1 AND system_id = $2 AND options ? 'conninfo' AND options ->> 'slot' = $3",
				  stream->name, attachment->source.system_id, attachment->slot);

	if (other.nrows > 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("slot \"%s\" belongs to stream \"%s\"", attachment->slot,
					   other.rows[0][0]),
				errhint("Give each stream a slot of its own."));
}

/* The source tells only whether a publication is surely older than the slot. */
static void
warn_of_new_publication(Connection *connection, const Stream *stream,
						const Attachment *attachment)
{
	StoreResult young;

	if (store_sql("SELECT FROM replapply.source WHERE stream = $1 AND publications = $2",
				  stream->name, attachment->source.publications)
			.nrows > 0)
		return;
	young =
		connection_query(connection,
						 psprintf("SELECT pubname FROM pg_publication p, pg_replication_slots WHERE slot_name = %s AND p.oid IN (%s) AND age(p.xmin) <= age(catalog_xmin)",
								  quote_literal_cstr(attachment->slot),
								  attachment->source.publications),
						 1);
	if (young.nrows > 0)
		ereport(WARNING,
				errmsg("publication \"%s\" may be newer than the position of stream \"%s\"",
					   young.rows[0][0], stream->name),
				errdetail(
					"Changes from before it was created are left out by PostgreSQL 18, and stop the stream on earlier versions."),
				errhint(
					"Unless the stream had caught up since then, run repl_refresh_all(). Altering the old publication avoids this."));
}

/* Check the source, and make the slot.  This must come before any write. */
Attachment
source_prepare(const Stream *stream)
{
	char *named = option_text(&stream->options, OPT_SLOT);
	Attachment attachment = {.slot = named ? named :
											 random_slot_name(stream->name)};
	MemoryContext previous;
	Connection *connection;
	SourceInfo source;
	SlotInfo slot;
	Position position;

	check_conninfo(option_text(&stream->options, OPT_CONNINFO));
	(void) stream_publications(stream);
	(void) ReplicationSlotValidateName(attachment.slot, ERROR);

	previous = MemoryContextSwitchTo(CurTransactionContext);
	connection = connection_open(stream);
	MemoryContextSwitchTo(previous);

	/* In this order, since a worker may be moving the position, then the slot. */
	slot = slot_inspect(connection, attachment.slot);
	position = bookmark_position(stream->name, "");
	source = source_inspect(connection, stream);
	attachment.source = source;
	check_slot_is_free(stream, &attachment);

	if (position.kind != POSITION_NONE)
		source_check_continuity(stream, &source, &slot, position);
	else if (slot.exists)
		attachment.start = slot.confirmed;
	else
	{
		attachment.start = make_slot(connection, &source, attachment.slot);
		attachment.made_slot = true;
	}
	if (!attachment.made_slot)
	{
		warn_of_new_publication(connection, stream, &attachment);
		connection_close(connection);
	}
	return attachment;
}

static void
warn_of_slot(const char *slot, const char *detail)
{
	ereport(WARNING, errmsg("slot \"%s\" is left at the source", slot),
			errdetail_internal("%s", detail),
			errhint("It keeps the source's WAL. If the source still exists, and no copy of this stream follows the slot, run SELECT pg_drop_replication_slot('%s') there.",
					slot));
}

static char *
owned_slot(const char *stream)
{
	StoreResult owned =
		store_sql("SELECT owned_slot FROM replapply.source WHERE stream = $1",
				  stream);

	return owned.nrows > 0 ? owned.rows[0][0] : NULL;
}

void
source_attach(const char *stream, const Attachment *attachment)
{
	char *owned = owned_slot(stream);
	bool sends_the_same =
		store_sql("SELECT FROM replapply.source WHERE stream = $1 AND publications = $2",
				  stream, attachment->source.publications)
			.nrows > 0;

	if (owned && strcmp(owned, attachment->slot) != 0)
	{
		warn_of_slot(owned, "The stream now uses another slot.");
		owned = NULL;
	}
	store_sql("INSERT INTO replapply.source VALUES ($1, $2, $3, $4) ON CONFLICT (stream) DO UPDATE SET system_id = $2, publications = $3, owned_slot = $4",
			  stream, attachment->source.system_id,
			  attachment->source.publications,
			  attachment->made_slot ? attachment->slot : owned);
	store_sql("INSERT INTO replapply.attachment AS a VALUES ($1, $2::oid, false) ON CONFLICT (stream) DO UPDATE SET started = a.started AND a.database = $2::oid, database = $2::oid",
			  stream, oid_text(MyDatabaseId));
	store_sql("UPDATE replapply.stream SET options = options || jsonb_build_object('slot', $2) WHERE name = $1",
			  stream, attachment->slot);

	history_store_timeline(stream, &attachment->source);

	if (attachment->start != InvalidXLogRecPtr || !sends_the_same)
	{
		Bookmark *bookmark = bookmark_acquire(stream, "");

		if (attachment->start != InvalidXLogRecPtr)
			bookmark_reset(bookmark,
						   position_of_number(POSITION_LSN, attachment->start));

		/* The slot may now give other transactions for what has been applied. */
		bookmark_forget_history(bookmark);
		bookmark_release(bookmark);
	}
}

static void
drop_at_commit(const Stream *stream, const char *slot)
{
	MemoryContext previous = MemoryContextSwitchTo(CurTransactionContext);
	char *error = NULL;
	Connection *connection = connection_try_open(stream, &error);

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

/* A detached copy of a stream must not drop the slot of the original. */
void
source_detach(const Stream *stream, bool drop_slot)
{
	char *slot = owned_slot(stream->name);

	if (slot && drop_slot && source_state(stream->name).attached)
		drop_at_commit(stream, slot);
	else if (slot && option_text(&stream->options, OPT_CONNINFO))
		warn_of_slot(slot, "The stream is not attached to the source.");
	store_sql("DELETE FROM replapply.attachment WHERE stream = $1",
			  stream->name);
}

/* For DROP EXTENSION, which cannot reach the sources. */
void
source_warn_of_all_slots(void)
{
	StoreResult owned =
		store_sql("SELECT owned_slot FROM replapply.source JOIN replapply.attached USING (stream) WHERE owned_slot <> $1 ORDER BY stream",
				  "");

	for (uint64 i = 0; i < owned.nrows; i++)
		warn_of_slot(owned.rows[i][0],
					 "Its stream goes with the extension; repl_drop_stream() would have dropped the slot too.");
}

SourceState
source_state(const char *stream)
{
	StoreResult state =
		store_sql("SELECT started, last_error FROM replapply.attached WHERE stream = $1",
				  stream);

	if (state.nrows == 0)
		return (SourceState){0};
	return (SourceState){true, state.rows[0][0][0] == 't', state.rows[0][1]};
}

void
source_require_attached(const Stream *stream)
{
	if (option_text(&stream->options, OPT_CONNINFO) == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" has no source", stream->name),
				errhint(
					"Set conninfo and publication with repl_alter_stream()."));
	if (!source_state(stream->name).attached)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is detached from its source", stream->name),
				errdetail(
					"It was restored from a dump or copied with its database, and the original may still be using the slot."),
				errhint("Set conninfo again with repl_alter_stream()."));
}

/* NULL clears it. */
void
source_set_error(const char *stream, const char *error)
{
	store_sql("UPDATE replapply.attachment SET last_error = $2, last_error_at = CASE WHEN $2 IS NOT NULL THEN now() END WHERE stream = $1 AND last_error IS DISTINCT FROM $2",
			  stream, error);
}
