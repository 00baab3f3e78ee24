/*
 * marks.c
 *		Mark the rows that the stream has yet to change.
 *
 * A mark is sorted among the local rows, just before those with its hash. A
 * comparison only reports such rows as in flight.
 *
 * A refresh that keeps extra rows has more to do. Its boundary will cover the
 * changes, and the snapshot shows nothing of those whose row is gone. So it
 * deletes the rows that they removed, and refuses to lose one that they wrote.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"

#include "refresh/reconcile.h"

/* Is it left to this refresh to make the removals that its boundary covers? */
static bool
makes_removals(const Reconcile *r)
{
	return r->keeps_extra && r->load != NULL;
}

static void
report_uncovered(const Reconcile *r, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot keep the extra rows of table %s while stream \"%s\" is behind",
				   qualified_name(r->relid), r->session->stream->name),
			errdetail_internal("%s", detail),
			errhint(
				"Let the stream apply its changes, and then refresh the table."));
}

/* A TRUNCATE that the stream would apply leaves no extra row in its leaves. */
static void
mark_truncate(Reconcile *r, Oid relid)
{
	const Stream *stream = r->session->stream;
	MemoryContext previous;
	Options options;
	Choice policy;

	stream_table_options(stream, relid, &options);
	policy = option_choice(&options, OPT_ON_TRUNCATE);
	if (policy == CHOICE_SKIP)
		return;
	if (policy == CHOICE_ERROR || (options.value[OPT_ON_TRUNCATE] == NULL &&
								   table_is_shared(relid, stream->name)))
		report_uncovered(r,
						 "The source has truncated it, and on_truncate does not say whether to apply that.");

	previous = MemoryContextSwitchTo(r->context);
	r->marks.truncated =
		list_concat_unique_oid(r->marks.truncated,
							   find_all_inheritors(relid, NoLock, NULL));
	r->marks.truncated_at = r->marks.sequence;
	MemoryContextSwitchTo(previous);
}

static void
put_mark(Reconcile *r, int64 hash, int mark)
{
	spool_put(r->local_rows, &(Pair){.order = hash,
									 .sequence = ++r->marks.sequence,
									 .mark = MARK_CHANGES | mark});
}

/*
 * On a keyless table with no source row, the columns are those of the changes.
 */
static int64
mark_hash(Reconcile *r, Target *target, const Row *row)
{
	if (!r->has_rows)
		note_compared_columns(r, target, row);
	return pairing_hash(r, target, row);
}

/* queued is MARK_QUEUED or 0. */
static ChangedKeys
mark_change(Reconcile *r, const Change *change, int queued)
{
	ChangedKeys keys = {0};

	CHECK_FOR_INTERRUPTS();
	if (change->kind == CHANGE_TRUNCATE)
	{
		r->marks.covers_all = true;
		if (makes_removals(r))
			mark_truncate(r, change->relid);
		return keys;
	}

	keys = changed_keys(r, change, mark_hash, makes_removals(r));
	if (keys.is_unknown && makes_removals(r))
		report_uncovered(r,
						 "One of its changes does not tell which local row it is about.");
	r->marks.covers_all |= keys.is_unknown;
	if (keys.has_old)
		put_mark(r, keys.old, queued | (keys.removes ? MARK_REMOVES : 0));
	if (keys.has_new)
		put_mark(r, keys.new, queued | (keys.writes ? MARK_WRITES : 0));
	return keys;
}

/* Spool marks for the queued changes, and then for those in flight. */
void
spool_marks(Reconcile *r)
{
	const Change *change;

	scratch_begin("replapply marks");

	/* Marks sort in their own order, and before any local row. */
	r->marks.sequence = r->marks.truncated_at = PG_INT64_MIN;
	foreach_ptr (QueuedChange, queued, r->queued)
	{
		if ((change = queued_read(queued)) != NULL)
			queued->keys = mark_change(r, change, MARK_QUEUED);
		MemoryContextReset(CurrentMemoryContext);
	}
	while ((change = next_in_flight(r)) != NULL)
	{
		(void) mark_change(r, change, 0);
		MemoryContextReset(CurrentMemoryContext);
	}
	scratch_end();
}

/* Take all marks of the next hash.  in_source: a source row has that hash. */
void
take_marks(Reconcile *r, bool in_source)
{
	Marks *marks = &r->marks;
	const Pair *next = spool_peek(r->local_rows);
	int64 added = 0;
	bool removed = false;
	bool stays_written;
	Pair last = {0};

	Assert(next && next->mark);
	marks->hash = next->order;
	marks->has_hash = true;
	for (; next && next->mark && next->order == marks->hash;
		 next = spool_peek(r->local_rows))
	{
		CHECK_FOR_INTERRUPTS();
		(void) spool_take(r->local_rows, &last);
		added += ((last.mark & MARK_WRITES) != 0) -
				 ((last.mark & MARK_REMOVES) != 0);
		removed |= (last.mark & MARK_REMOVES) != 0;
	}

	/* A key has its last change's fate.  Rows with no key are counted. */
	stays_written = r->keyless ? added > 0 : (last.mark & MARK_WRITES) != 0;
	marks->removals = r->keyless ? -added : removed && !stays_written;
	if (!makes_removals(r) || !stays_written || in_source ||
		last.sequence <= marks->truncated_at || key_has_failed(r, marks->hash))
		return;
	if (last.mark & MARK_QUEUED)
		id_map_put(&r->uncovered_keys, marks->hash, r);
	else
		report_uncovered(r,
						 "It has yet to write a row that the source has since lost, by a change that is not applied here.");
}

/* Has the stream yet to change the pair's row? */
bool
is_marked(const Reconcile *r, const Pair *pair)
{
	return r->marks.covers_all ||
		   (r->marks.has_hash && r->marks.hash == pair->order);
}

/* Would the stream have removed this extra row?  Ask once for each. */
bool
claim_removal(Reconcile *r, const Pair *extra)
{
	Marks *marks = &r->marks;

	if (list_member_oid(marks->truncated, extra->leaf))
		return true;
	return marks->has_hash && marks->hash == extra->order &&
		   marks->removals-- > 0;
}
