/*
 * deltas.c
 *		Keep a refresh from doubling or dropping the deltas of other writers.
 *
 * A refresh overwrites a sum, and its boundary speaks only for its own stream.
 * That is right only if the source's sum holds the same deltas of every other
 * writer as ours. There are two kinds of writer.
 *
 * A two-way site, this one included, sends its deltas to the source and to us.
 * Both have the same ones if none was on its way to any follower, from before
 * the snapshot until the table was locked here.
 *
 * Any other stream's deltas reach only us, so a sum that may hold them must
 * not be overwritten at all.
 */
#include "postgres.h"

#include "refresh/load.h"
#include "source/attach.h"
#include "source/backlog.h"

/* Another stream of this database. */
typedef struct Writer
{
	const Stream *stream;
	Backlog *backlog; /* of its source, if that is a two-way site */
} Writer;

typedef struct DeltaGuard
{
	const Stream *stream; /* the one that refreshes */
	List *writers;
	Backlog *own_backlog; /* NULL unless two-way sites are watched */
} DeltaGuard;

static bool
is_two_way(const Stream *stream)
{
	return option_bool(&stream->options, OPT_TWO_WAY);
}

/*
 * The names of the columns that a stream adds to, in a table or its partitions.
 */
static List *
delta_columns_of(const Stream *stream, Oid relid)
{
	List *names = NIL;

	foreach_oid (member, table_and_partitions(relid, NoLock))
	{
		Options options;

		stream_table_options(stream, member, &options);
		foreach_ptr (char, name, option_names(&options, OPT_DELTA_COLUMNS))
			names = list_append_unique(names, makeString(name));
	}
	return names;
}

/* Does the stream add deltas to the table, or with InvalidOid to any table? */
static bool
stream_has_deltas(const Stream *stream, Oid relid)
{
	if (OidIsValid(relid))
		return delta_columns_of(stream, relid) != NIL;
	for (int i = 0; i < stream->ntables; i++)
		if (option_names(&stream->tables[i].options, OPT_DELTA_COLUMNS) != NIL)
			return true;
	return false;
}

static bool
has_deltas(const DeltaGuard *guard, Oid relid)
{
	if (OidIsValid(multiwriter_root(relid)))
		return false;
	foreach_ptr (Writer, writer, guard->writers)
		if (stream_has_deltas(writer->stream, relid))
			return true;
	return stream_has_deltas(guard->stream, relid);
}

/*
 * Begin to watch the other writers of a table that is to be refreshed, or with
 * InvalidOid of all tables.  Call this before the snapshot is taken.
 */
DeltaGuard *
deltas_watch(const Stream *stream, Oid relid)
{
	DeltaGuard *guard = palloc0(sizeof(DeltaGuard));

	guard->stream = stream;
	foreach_ptr (const char, name, stream_names())
	{
		Writer *writer;

		if (strcmp(name, stream->name) == 0 || strcmp(name, DEFAULT_STREAM) == 0)
			continue;
		writer = palloc0(sizeof(Writer));
		writer->stream = stream_get(name);
		guard->writers = lappend(guard->writers, writer);
	}
	if (!is_two_way(stream) || !has_deltas(guard, relid))
		return guard;

	guard->own_backlog = backlog_keep(NULL);
	foreach_ptr (Writer, writer, guard->writers)
	{
		if (!is_two_way(writer->stream) ||
			!writer->stream->options.value[OPT_CONNINFO])
			continue;
		stream_require_owner(writer->stream);
		source_require_attached(writer->stream);
		writer->backlog = backlog_keep(connection_open(writer->stream));
	}
	return guard;
}

/*
 * Could the table's sums hold deltas of this writer's that the source's do not?
 */
static bool
adds_unseen(const DeltaGuard *guard, const Writer *writer, Oid relid)
{
	/* A site with one follower has only us. */
	if (writer->backlog)
		return writer->backlog->followers < 2 &&
			   counters_have_updates(writer->stream->name, relid);

	/* A site that we cannot ask may be ahead at the source, too. */
	return (is_two_way(guard->stream) && is_two_way(writer->stream)) ||
		   counters_have_updates(writer->stream->name, relid);
}

static void
find_foreign_sums(const DeltaGuard *guard, TableLoad *load)
{
	foreach_ptr (const Writer, writer, guard->writers)
	{
		List *names = delta_columns_of(writer->stream, load->relid);

		if (names == NIL || !adds_unseen(guard, writer, load->relid))
			continue;
		load->foreign_sums = list_concat_unique(load->foreign_sums, names);
		load->foreign_stream = writer->stream->name;
	}
}

static void
report_unsettled(const char *table, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot refresh table %s while its deltas are on their way between sites",
				   table),
			errdetail_internal("%s", detail),
			errhint(
				"Stop writing the table, let every site apply the others' changes, and then refresh it."));
}

/* A queued delta has left its slot, and is not yet in the sum. */
static void
require_none_queued(const SourceSnapshot *snapshot, const TableLoad *load)
{
	const char *other = failed_other_stream(snapshot->stream->name, load->relid);

	if (other)
		report_unsettled(qualified_name(load->relid),
						 psprintf("Stream \"%s\" has changes to it in repl_failed.",
								  other));
	if (peer_has_queued(snapshot->connection, linitial(load->sources)))
		report_unsettled(qualified_name(load->relid),
						 "The source has changes to it in repl_failed.");
}

/* The names at a writer's source of the tables that feed the given ones. */
static List *
source_names(const Writer *writer, const IdMap *relids)
{
	List *names = NIL;

	foreach_ptr (const PublishedTable, table,
				 published_tables(writer->backlog->connection, writer->stream,
								  false))
		if (OidIsValid(table->target) &&
			id_map_get(relids, root_table(table->target)))
			names = lappend(names, quote_qualified_identifier(table->schema,
															  table->name));
	return names;
}

static void
require_settled(const DeltaGuard *guard, const SourceSnapshot *snapshot,
				const List *loads)
{
	IdMap roots = {CurrentMemoryContext};
	List *names = NIL;
	const char *table;

	foreach_ptr (TableLoad, load, loads)
	{
		require_none_queued(snapshot, load);
		names = lappend(names, qualified_name(load->relid));
		id_map_put(&roots, root_table(load->relid), load);
	}

	table = backlog_changed_table(guard->own_backlog, names);
	if (table)
		report_unsettled(table,
						 psprintf("Slot \"%s\" has yet to deliver changes that were made here.",
								  guard->own_backlog->slot));
	backlog_release(guard->own_backlog);

	foreach_ptr (const Writer, writer, guard->writers)
	{
		if (writer->backlog == NULL)
			continue;
		table = backlog_changed_table(writer->backlog,
									  source_names(writer, &roots));
		if (table)
			report_unsettled(table,
							 psprintf("Slot \"%s\" at the source of stream \"%s\" has yet to deliver changes that were made there.",
									  writer->backlog->slot,
									  writer->stream->name));
		backlog_release(writer->backlog);
	}
}

/*
 * Raise an error if deltas of the tables are on their way between sites, and
 * note in each TableLoad the sums that other streams add to.  Call this once
 * the snapshot is taken.
 */
void
deltas_check(const DeltaGuard *guard, const SourceSnapshot *snapshot,
			 const List *loads)
{
	List *summed = NIL;

	foreach_ptr (TableLoad, load, loads)
	{
		if (!has_deltas(guard, load->relid))
			continue;

		/* Another stream's first delta must not slip in after we have looked. */
		show_phase(load->relid, true, PHASE_LOCKING);
		lock_table(load->relid, ShareRowExclusiveLock);
		find_foreign_sums(guard, load);
		summed = lappend(summed, load);
	}
	if (guard->own_backlog)
		require_settled(guard, snapshot, summed);
}
