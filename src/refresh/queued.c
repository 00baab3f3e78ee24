/*
 * queued.c
 *		A refresh and the failure queue: what it adds, and what it supersedes.
 *
 * A refresh from the stream's source supersedes the table's queued changes,
 * and any other refresh the rows that earlier loads queued. One that keeps
 * extra rows speaks only for some keys, and leaves the rest in the queue.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "apply/queue.h"
#include "refresh/reconcile.h"

/* The queued changes that a refresh may supersede.  $3: it reads the source. */
#define SUPERSEDED_SQL \
	"stream = $1 AND relation = ANY (" FAMILY_SQL( \
		"$2") ") AND ($3::boolean OR replapply.as_jsonb(change) @> '{\"load\": true}')"

/* A hash of the row's key or, with no key, of the columns that it has. */
static int64
row_identity(Reconcile *r, Target *target, const Row *row)
{
	bool *columns;

	if (!r->keyless)
		return (int64) row_hash_key(target, row);
	columns = palloc(target->ncolumns);
	for (int i = 0; i < target->ncolumns; i++)
		columns[i] = row_comparable(target, row, i);
	return (int64) row_hash_images(target, row, columns);
}

static void
report_removed(const Reconcile *r, uint64 count)
{
	if (count > 0)
		ereport(NOTICE,
				errmsg_plural("%llu queued change to table \"%s\" is covered by the refresh, and was removed",
							  "%llu queued changes to table \"%s\" are covered by the refresh, and were removed",
							  count, (unsigned long long) count, r->name.data));
}

static void
read_queued(Reconcile *r)
{
	StoreResult result =
		store_sql("SELECT id, relation::oid, change FROM replapply.failed WHERE " SUPERSEDED_SQL
				  " ORDER BY unit, id",
				  r->session->stream->name, oid_text(r->relid),
				  r->load ? "true" : "false");

	for (uint64 i = 0; i < result.nrows; i++)
	{
		QueuedChange *queued = palloc0(sizeof(QueuedChange));

		queued->id = result.rows[i][0];
		queued->change = native_read_change(span_of(result.rows[i][2]));
		queued->change->relid = atooid(result.rows[i][1]);
		r->queued = lappend(r->queued, queued);
	}
}

/* Let each source row find the queued rows that have its key. */
static void
index_queued(Reconcile *r)
{
	ListCell *cell;

	foreach (cell, r->queued)
	{
		QueuedChange *queued = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		queued->keys = changed_keys(r, queued->change, row_identity, false);
		if (queued->keys.has_new)
			id_map_put(&r->queued_by_key, queued->keys.new,
					   lappend(id_map_get(&r->queued_by_key, queued->keys.new),
							   queued));
	}
}

/* Call before any source row is read. */
void
queued_begin(Reconcile *r)
{
	const Stream *stream = r->session->stream;

	r->failed_keys = r->queued_by_key = r->uncovered_keys = (IdMap){r->context};
	if (r->report || !option_bool(&stream->options, OPT_HAS_QUEUED))
		return;
	if (r->in_flight || (r->writes && r->keeps_extra))
		read_queued(r);
	if (!r->writes)
		return;

	if (!r->keeps_extra)
		report_removed(r,
					   store_sql("DELETE FROM replapply.failed WHERE " SUPERSEDED_SQL,
								 stream->name, oid_text(r->relid),
								 r->load ? "true" : "false")
						   .nrows);
	else if (r->queued != NIL)
	{
		if (r->load == NULL)
			index_queued(r);

		/* What may yet be replaced must not count twice against max_failed. */
		queue_open(r->session, failed_read_all(stream->name), NIL);
		r->session->queue->waiting -= list_length(r->queued);
	}
}

static void
cover_key(Reconcile *r, int64 identity)
{
	ListCell *cell;

	foreach (cell, (List *) id_map_get(&r->queued_by_key, identity))
		((QueuedChange *) lfirst(cell))->is_covered = true;
}

void
note_row_read(Reconcile *r, Target *target, const Row *row)
{
	if (r->queued_by_key.hash)
		cover_key(r, row_identity(r, target, row));
}

/* The source has this row, though it is now queued: its local row is not extra. */
void
note_row_failed(Reconcile *r, const Pair *pair)
{
	ChangedKeys keys = changed_keys(r, &pair->change, row_identity, false);

	r->has_rows = true;
	if (keys.is_unknown && !r->keyless && !r->has_unknown_key)
	{
		r->has_unknown_key = true;
		if (r->delete_extra && !r->was_empty)
			ereport(WARNING,
					errmsg("extra rows of table %s are not deleted",
						   qualified_name(r->relid)),
					errdetail("A source row was queued whose key is not known."));
	}
	if (!keys.has_new || (keys.is_unknown && !r->keyless))
		return;
	cover_key(r, keys.new);
	if (!r->keyless)
		id_map_put(&r->failed_keys, keys.new, r);
}

/* Has this refresh queued a source row that has the key, or that may have it? */
bool
key_has_failed(const Reconcile *r, int64 hash)
{
	return r->has_unknown_key || id_map_get(&r->failed_keys, hash) != NULL;
}

static bool
is_covered(const Reconcile *r, const QueuedChange *queued)
{
	const ChangedKeys *keys = &queued->keys;

	if (r->load == NULL)
		return queued->is_covered;
	return !(keys->has_old && id_map_get(&r->uncovered_keys, keys->old)) &&
		   !(keys->has_new && id_map_get(&r->uncovered_keys, keys->new));
}

static char *
ids_of(const Reconcile *r, bool covered)
{
	StringInfoData ids;
	ListCell *cell;

	initStringInfo(&ids);
	foreach (cell, r->queued)
		if (is_covered(r, lfirst(cell)) == covered)
			appendStringInfo(&ids, "%s%s", ids.len > 0 ? "," : "",
							 ((QueuedChange *) lfirst(cell))->id);
	return psprintf("{%s}", ids.data);
}

/* Once all is read, remove what a refresh that keeps extra rows has covered. */
void
queued_end(Reconcile *r)
{
	const char *stream = r->session->stream->name;
	char *covered;
	char *others;
	uint64 removed;

	if (!r->keeps_extra || !r->writes || r->queued == NIL)
		return;
	covered = ids_of(r, true);
	others = ids_of(r, false);
	removed =
		store_sql("DELETE FROM replapply.failed WHERE id = ANY ($1::bigint[])",
				  covered)
			.nrows;

	/* A row whose key is unreadable is known by having been queued again. */
	removed +=
		store_sql("DELETE FROM replapply.failed WHERE id = ANY ($3::bigint[]) AND change::text IN"
				  " (SELECT change::text FROM replapply.failed WHERE stream = $1 AND relation = ANY (" FAMILY_SQL(
					  "$2") ")"
							" AND id <> ALL ($3::bigint[]))",
				  stream, oid_text(r->relid), others)
			.nrows;
	report_removed(r, removed);

	/* With a position before the boundary, a retry would drop the rest. */
	if (r->load)
		store_sql("UPDATE replapply.failed SET position = NULL WHERE id = ANY ($1::bigint[])",
				  others);
}
