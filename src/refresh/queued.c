/*
 * queued.c
 *		A refresh and the failure queue: what it adds, and what it supersedes.
 *
 * A refresh from the stream's source supersedes the table's queued changes,
 * and any other refresh the rows that earlier loads queued. One that keeps
 * extra rows speaks only for some keys, and leaves the rest in the queue.
 * Within one refresh, a later reading of a key supersedes a queued one.
 */
#include "postgres.h"

#include "catalog/history_periods.h"
#include "refresh/load.h"

/* A source row that this refresh has queued. */
typedef struct FailedReading
{
	int64 id;
	int64 number;
	int64 replaced_by; /* the number of a later reading of its key, or 0 */
} FailedReading;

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
list_queued(Reconcile *r)
{
	foreach_ptr (const FailedChange, failed,
				 failed_list_superseded(r->session->stream->name, r->relid,
										r->load != NULL))
	{
		QueuedChange *queued = palloc0(sizeof(QueuedChange));

		queued->listed = (FailedChange){.stream = failed->stream,
										.id = failed->id,
										.unit = failed->unit,
										.relid = r->relid};
		r->queued = lappend(r->queued, queued);
	}
}

/* The change, for its keys alone; NULL if it has since been discarded. */
Change *
queued_read(const QueuedChange *queued)
{
	Change *change = queue_decode(&queued->listed, AccessShareLock);

	if (change)
		change->sender = InvalidOid;
	return change;
}

/* Let each source row find the queued rows that have its key. */
static void
index_queued(Reconcile *r)
{
	foreach_ptr (QueuedChange, queued, r->queued)
	{
		const Change *change;

		CHECK_FOR_INTERRUPTS();
		scratch_begin("replapply queued changes");
		change = queued_read(queued);
		if (change)
			queued->keys = changed_keys(r, change, row_identity, false);
		scratch_end();
		if (queued->keys.has_new)
			id_map_put(&r->queued_by_key, queued->keys.new,
					   lappend(id_map_get(&r->queued_by_key, queued->keys.new),
							   queued));
	}
}

/*
 * Give the table those of its queued changes that have no table, or an
 * ancestor.
 */
void
queued_gather(const Reconcile *r)
{
	if (!r->request.writes || !r->session->stream->has_queued)
		return;

	/* Once is enough for all the tables of a load. */
	if (r->load == NULL || r->load->number == 0)
		queue_find_tables(r->session->queue);
	adopt_queued_rows(r);
}

/*
 * Remove or list the queued changes that the refresh supersedes.  Call before
 * reading.
 */
void
queued_begin(Reconcile *r)
{
	const Stream *stream = r->session->stream;

	r->last_reading_wins =
		r->load == NULL && !OidIsValid(multiwriter_root(r->relid));
	if (r->request.report || !stream->has_queued)
		return;
	if (r->in_flight || (r->request.writes && r->keeps_extra))
		list_queued(r);
	if (!r->request.writes)
		return;

	if (r->load)
		r->queued_since = failed_first_commit(stream->name, r->relid);
	if (!r->keeps_extra)
		report_removed(r, failed_delete_superseded(stream->name, r->relid,
												   r->load != NULL));
	else if (r->queued != NIL)
	{
		if (r->load == NULL)
			index_queued(r);

		/*
		 * These may yet go, so only queued_end() can count them against
		 * max_failed.
		 */
		queue_supersede(r->session->queue, list_length(r->queued));
	}
}

static void
cover_key(Reconcile *r, int64 identity)
{
	foreach_ptr (QueuedChange, queued,
				 (List *) id_map_get(&r->queued_by_key, identity))
		queued->is_covered = true;
}

/* Note that a queued reading has lost to the later one with that number. */
static void
replace_reading(Reconcile *r, FailedReading *reading, int64 number)
{
	if (!r->last_reading_wins || reading->replaced_by != 0 ||
		number <= reading->number)
		return;
	reading->replaced_by = number;
	r->replaced = lappend_in(r->context, r->replaced, reading);
	queue_supersede(r->session->queue, 1);
}

/* Let a source row supersede the queued rows that have its key. */
void
note_row_read(Reconcile *r, Pair *pair, Target *target, const Row *row)
{
	FailedReading *failed;
	int64 identity;

	if (r->queued_by_key.hash == NULL && r->failed_keys.hash == NULL)
		return;
	identity = row_identity(r, target, row);
	cover_key(r, identity);
	failed = id_map_get(&r->failed_keys, identity);
	if (failed)
		replace_reading(r, failed, pair->change.number);
	pair->follows_failure = failed && failed->replaced_by == pair->change.number;
}

/* Readings can fail at different stages, and so in either order. */
static void
add_failed_reading(Reconcile *r, int64 identity, const Change *change)
{
	FailedReading *known = id_map_get(&r->failed_keys, identity);
	FailedReading *failed =
		MemoryContextAlloc(r->context, sizeof(FailedReading));

	*failed = (FailedReading){change->queue_id, change->number};
	if (known)
	{
		replace_reading(r, known, failed->number);
		replace_reading(r, failed, known->number);
	}
	if (failed->replaced_by == 0)
		id_map_put(&r->failed_keys, identity, failed);
}

/*
 * A load's Policy.queued.  The source has this row, so its local row is not
 * extra.
 */
void
note_row_queued(const Policy *policy, const Change *change)
{
	Reconcile *r = policy->state;
	ChangedKeys keys = changed_keys(r, change, row_identity, false);

	r->has_rows = true;
	if (keys.is_unknown && !r->keyless && !r->has_unknown_key)
	{
		r->has_unknown_key = true;
		if (r->request.delete_extra && !r->was_empty)
			ereport(WARNING,
					errmsg("extra rows of table %s are not deleted",
						   qualified_name(r->relid)),
					errdetail("A source row was queued whose key is not known."));
	}
	if (!keys.has_new || (keys.is_unknown && !r->keyless))
		return;
	cover_key(r, keys.new);
	if (!r->keyless)
		add_failed_reading(r, keys.new, change);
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

static List *
select_queued(const Reconcile *r, bool covered)
{
	List *selected = NIL;

	foreach_ptr (QueuedChange, queued, r->queued)
		if (is_covered(r, queued) == covered)
			selected = lappend(selected, &queued->listed);
	return selected;
}

/*
 * Remove the earlier changes that a refresh which keeps extra rows has covered.
 */
static void
remove_covered(Reconcile *r)
{
	const char *stream = r->session->stream->name;
	List *others = select_queued(r, false);
	uint64 removed = failed_delete_list(select_queued(r, true));

	/* A row whose key is unreadable is known by having been queued again. */
	removed += failed_delete_requeued(stream, r->relid, others);
	report_removed(r, removed);

	/* With a position before the boundary, a retry would drop the rest. */
	if (r->load)
		failed_clear_positions(others);
}

/*
 * Settle the queue, once every row is written or queued.  Returns how many
 * queued readings were removed because a later one replaced them.
 */
int64
queued_end(Reconcile *r)
{
	const Queue *queue = r->session->queue;
	int64 removed = 0;

	/*
	 * A reading that was queued only in a pass that was undone is gone already.
	 */
	foreach_ptr (FailedReading, reading, r->replaced)
		removed += failed_delete(reading->id);
	if (r->keeps_extra && r->request.writes && r->queued != NIL)
		remove_covered(r);
	history_period_interrupt(root_table(r->relid), r->queued_since);
	if (counts_so_far(r)[OUTCOME_FAILED] > removed &&
		failed_count(r->session->stream->name) > queue_limit(queue))
		queue_report_full(queue, &(Cause){0});
	return removed;
}
