/*
 * snapshot.c
 *		Read a source's tables as they stood at an exact position.
 *
 * Creating a slot gives a snapshot together with its position. Everything is
 * read through COPY, since a query's result would be buffered whole.
 */
#include "postgres.h"

#include "format/plugin.h"
#include "source/snapshot.h"

/*
 * Connect to a stream's source, and check its history.  The stream must be
 * paused, so that its position stands still.
 */
SourceSnapshot *
snapshot_connect(const Stream *stream)
{
	SourceSnapshot *snapshot = palloc0(sizeof(SourceSnapshot));

	snapshot->stream = stream;
	snapshot->connection = connection_open(stream);
	snapshot->source =
		source_inspect(snapshot->connection, stream,
					   slot_inspect(snapshot->connection, stream_slot(stream)));
	source_check_continuity(stream, &snapshot->source);
	return snapshot;
}

/* Keep the changes that the stream has yet to apply, to read them later. */
void
snapshot_copy_slot(SourceSnapshot *snapshot)
{
	snapshot->slot_copy = random_slot_name("compare");
	connection_run(snapshot->connection,
				   "SELECT pg_copy_logical_replication_slot(%s, %s, true)",
				   quote_literal_cstr(stream_slot(snapshot->stream)),
				   quote_literal_cstr(snapshot->slot_copy));
}

/* Begin a transaction at the source, and set the boundary to what it sees. */
void
snapshot_take(SourceSnapshot *snapshot)
{
	char *slot = random_slot_name("snapshot");

	snapshot->boundary = create_temporary_slot(snapshot->connection,
											   &snapshot->source, slot, true);

	/* The transaction keeps the snapshot; the slot would only keep WAL. */
	connection_run(snapshot->connection, "DROP_REPLICATION_SLOT %s", slot);
}

/*
 * Start a COPY with a line for each message up to the boundary, in
 * hexadecimal.  The slot must have been copied, or the stream still be paused.
 */
void
snapshot_copy_changes(SourceSnapshot *snapshot)
{
	if (snapshot->slot_copy == NULL)
		snapshot_copy_slot(snapshot);
	connection_run(snapshot->connection,
				   "COPY (SELECT encode(data, 'hex') FROM pg_logical_slot_peek_binary_changes(%s, '%X/%X', NULL, " PLUGIN_SQL_OPTIONS
				   "%s)) TO STDOUT",
				   quote_literal_cstr(snapshot->slot_copy),
				   LSN_FORMAT_ARGS(snapshot->boundary),
				   quote_literal_cstr(option_text(&snapshot->stream->options,
												  OPT_PUBLICATION)));
}

/* Drop any copy of the slot, and close the connection. */
void
snapshot_close(SourceSnapshot *snapshot)
{
	if (snapshot->slot_copy)
		connection_run(snapshot->connection, "DROP_REPLICATION_SLOT %s",
					   snapshot->slot_copy);
	connection_close(snapshot->connection);
}
