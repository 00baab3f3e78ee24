/*
 * judge_table.c
 *		Decide the verdict on one published table.
 *
 * A table keeps its verdict unless there is a doubt.  A doubt makes it stale,
 * except that a table which is empty on both sides is following whatever has
 * happened to it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/lsyscache.h"

#include "source/reading.h"

/* The table that is being judged. */
typedef struct Case
{
	Judge *judge;
	const ObservedTable *seen;
	const RecordedTable *old; /* for a new table, what it must have begun as */
	bool is_new;
	RecordedTable *table; /* what is to be recorded */
	Doubt doubt;
} Case;

/* Keep the first reason, unless it may yet be explained. */
static void
add_doubt(Case *c, Doubt doubt)
{
	if (doubt.reason && (c->doubt.reason == NULL || c->doubt.may_be_explained))
		c->doubt = doubt;
}

/* Add a doubt about what came at a position, unless a later proof covers it. */
static void
add_doubt_at(Case *c, XLogRecPtr position, const char *reason)
{
	if (position != InvalidXLogRecPtr && position <= c->old->proved_at)
		return;
	add_doubt(c, (Doubt){reason});
	c->table->doubted_at = Max(c->table->doubted_at, position);
}

static bool
mark_was_recorded(const Judge *judge, const char *mark)
{
	if (mark[0] != 'i' && mark[0] != 's')
		return has_string(judge->header.scopes, mark);
	foreach_ptr (const RecordedTable, table, judge->recorded)
		if (has_string(table->marks, mark))
			return true;
	return false;
}

/*
 * Has an unrecorded table been published ever since it was created?  It has if
 * all that publishes it either came with it, or was there before it was.
 */
static bool
was_born_published(const Judge *judge, const ObservedTable *seen)
{
	if (id_map_get(&judge->by_part, seen->shape.oid))
		return false;
	foreach_ptr (const RecordedColumn, column, seen->shape.columns)
		if (column->is_dropped || column->missing_value)
			return false;
	foreach_ptr (const char, mark, seen->later_marks)
		if (!mark_was_recorded(judge, mark))
			return false;
	return true;
}

/* Make up the record that a new table would have had when it had no rows. */
static RecordedTable *
first_record(Case *c)
{
	const ObservedTable *seen = c->seen;
	RecordedTable *old = palloc_copy(seen->shape);

	old->columns = columns_settle(c->judge->stream, old);
	old->read_at = c->judge->reading->ended;
	if (!c->judge->header.exists)
	{
		old->verdict = VERDICT_UNVERIFIED;
		old->has_older_rows = true;
		return old;
	}

	old->verdict = VERDICT_FOLLOWING;
	old->target = old->numbered_target = InvalidOid;
	if (seen->source_rows == ROWS_NONE)
		return old;
	if (was_born_published(c->judge, seen))
	{
		RecordedPart *self =
			palloc_copy(*(RecordedPart *) linitial(seen->shape.parts));

		if (OidIsValid(self->file))
			self->file = self->oid;
		old->parts = list_make1(self);
	}
	else
	{
		old->has_older_rows = true;
		add_doubt(c, (Doubt){"it may have had rows when it was published"});
	}
	return old;
}

/* Had the target rows of its own, before any came from this table? */
static bool
target_began_with_rows(const Case *c)
{
	Oid target = c->table->target;

	if (c->seen->is_inherited || table_is_shared(target, c->judge->stream->name))
		return false;
	foreach_ptr (const Sighting, sighting,
				 id_map_get(&c->judge->all_sightings, c->table->oid))
		if (sighting->kind == SIGHTED_TABLE && sighting->target == target)
			return sighting->target_had_rows;
	return c->seen->target_rows == ROWS_SOME;
}

static void
judge_target(Case *c)
{
	const RecordedTable *old = c->old;
	Oid target = c->table->target;

	if (old->presence != PRESENCE_PUBLISHED)
		add_doubt(c, (Doubt){"it was not published for a time"});
	else if (old->target != target && OidIsValid(old->target))
		add_doubt(c, (Doubt){"its target was replaced, or left out for a time"});
	else if (old->target != target && old->verdict != VERDICT_FOLLOWING)
		add_doubt(c, (Doubt){"it had rows before it had a target"});
	else if (old->target != target && target_began_with_rows(c))
		add_doubt(c, (Doubt){"its target had rows that did not come from it"});

	foreach_oid (relid, target_lineage(target))
	{
		const Stray *stray = id_map_get(&c->judge->strayed, relid);

		if (stray)
			add_doubt_at(c, stray->position, stray->reason);
	}
}

static void
judge_sighting(Case *c, const Sighting *sighting)
{
	const char *reason = NULL;

	switch (sighting->kind)
	{
		case SIGHTED_TABLE:
			if (sighting_strayed(sighting, c->old->target, c->table->target))
				reason =
					"it had another name for a time, and its changes went to another table";
			else if (sighting->columns != NIL &&
					 !columns_explain(c->old, c->table, sighting))
				reason = "its columns had other names for a time";
			break;
		case SIGHTED_LEAF:
			if (sighting->oid != c->table->oid)
				reason = "it was a partition of another table for a time";
			else if (find_part(c->table, sighting->leaf) == NULL)
				reason = "it had another partition for a time";
			break;
		case SIGHTED_TRUNCATE:
			c->table->truncated_by = sighting->xid;
			break;
		case SIGHTED_PARTIAL_TRUNCATE:
			reason =
				"it was truncated at the source, but shares its target with other partitions";
			break;
		case SIGHTED_SKIP:
			reason = "some of its changes were skipped";
			break;
		case SIGHTED_UNPLACED:
			reason =
				"some of its changes had columns that could not be told apart";
			break;
	}
	if (reason)
		add_doubt_at(c, sighting->position, reason);
}

/* Whether the target has rows now, or will have when what waits is applied. */
static Rows
rows_here(const Case *c)
{
	if (c->judge->has_queued)
		return ROWS_PERHAPS;
	foreach_oid (relid, target_lineage(c->table->target))
		if (id_map_get(&c->judge->loading, relid))
			return ROWS_PERHAPS;
	return target_rows(c->table->target);
}

static void
set_verdict(Case *c, Verdict verdict, const char *reason)
{
	if (c->table->verdict != verdict)
		c->table->reason = reason;
	c->table->verdict = verdict;
}

/* Returns false if the doubt cannot be settled yet. */
static bool
settle_doubt(Case *c)
{
	Rows there = c->seen->source_rows;
	Rows here = there == ROWS_NONE || there == ROWS_LOCKED ? rows_here(c) :
															 ROWS_PERHAPS;
	bool may_be_empty = here == ROWS_NONE || here == ROWS_LOCKED;

	if (there == ROWS_NONE && here == ROWS_NONE && c->judge->is_caught_up)
		return true; /* for judge_emptiness() */
	if (c->old->verdict != VERDICT_STALE)
	{
		if (c->doubt.may_be_explained && !c->judge->is_caught_up)
			return false;
		if (may_be_empty && !c->is_new)
			return false;
	}
	set_verdict(c, VERDICT_STALE, c->doubt.reason);
	return true;
}

/* May the target rightly have none of the rows that the source has? */
static bool
may_lack_rows(const Case *c)
{
	Options options;

	stream_table_options(c->judge->stream, c->table->target, &options);
	return options.value[OPT_FILTER] ||
		   (c->table->verdict == VERDICT_FOLLOWING &&
			(!c->table->has_all_kinds ||
			 table_is_shared(c->table->target, c->judge->stream->name)));
}

/* If so, the target was empty at the very position of the reading. */
static bool
is_unwritten_since_reading(const Case *c)
{
	const char *before =
		id_map_get(&c->judge->reading->writes, c->table->target);
	const char *now = id_map_get(&c->judge->writes, c->table->target);

	return same_value(before, now);
}

/* Judge a table whose target is empty, once the stream has caught up. */
static void
judge_emptiness(Case *c)
{
	RecordedTable *table = c->table;
	Rows there = c->seen->source_rows;
	bool may_be_equal = there == ROWS_NONE &&
						(table->verdict != VERDICT_FOLLOWING || c->doubt.reason);
	bool may_differ = there == ROWS_SOME && table->verdict != VERDICT_STALE &&
					  c->seen->target_rows == ROWS_NONE &&
					  OidIsValid(table->target) && !may_lack_rows(c);

	if (!may_be_equal && !may_differ)
		return;
	if (!c->judge->is_caught_up)
		c->judge->is_incomplete = true;
	else if (rows_here(c) != ROWS_NONE)
	{
		/* Rows have come since settle_doubt() looked. */
		if (c->doubt.reason)
			set_verdict(c, VERDICT_STALE, c->doubt.reason);
	}
	else if (may_be_equal)
	{
		set_verdict(c, VERDICT_FOLLOWING, NULL);
		table->proved_at = c->judge->reading->began;
		table->has_older_rows = false;
	}
	else if (is_unwritten_since_reading(c))
		set_verdict(c, VERDICT_STALE, "it is empty here, and not at the source");
}

/* Do changes in flight still need the columns that the record has?  See placing.c. */
static bool
is_needed_for_placing(const Case *c)
{
	const Stream *stream = c->judge->stream;

	if (c->judge->is_caught_up || c->table->verdict == VERDICT_STALE)
		return false;
	if (c->is_new)
		return stream_applies_ddl(stream) && c->judge->header.exists;
	return stream_places_values(stream) &&
		   columns_differ(c->old, &c->seen->shape);
}

/*
 * Return what is to be recorded for a published table.  Returns NULL if that
 * cannot be told yet, so that its record must stay as it is.
 */
RecordedTable *
judge_table(Judge *judge, const ObservedTable *seen)
{
	const RecordedTable *old = id_map_get(&judge->by_oid, seen->shape.oid);
	RecordedTable *table = palloc_copy(seen->shape);
	Case c = {judge, seen, old, old == NULL, table};

	if (c.is_new)
		c.old = old = first_record(&c);
	table->read_at = judge->reading->ended;
	if (old->numbered_target == table->target)
		table->target_width = old->target_width;
	table->target_had_rows = old->target_had_rows;
	table->verdict = old->verdict;
	table->reason = old->reason;
	table->has_older_rows = old->has_older_rows;
	table->truncated_by = old->truncated_by;
	table->proved_at = old->proved_at;
	table->doubted_at = old->doubted_at;
	table->loaded_at = old->loaded_at;
	table->verified_at = old->verified_at;

	judge_target(&c);
	foreach_ptr (const Sighting, sighting,
				 id_map_get(&judge->sightings, table->oid))
		judge_sighting(&c, sighting);
	add_doubt(&c, source_doubt(old, seen, table->truncated_by));
	add_doubt(&c, (Doubt){columns_judge(judge->stream, old, table,
										judge->is_caught_up)});
	if (c.doubt.reason && !settle_doubt(&c))
	{
		judge->is_incomplete = true;
		if (!c.is_new)
			return NULL;
		table->parts = old->parts; /* so that the doubt is found again */
	}
	else
		judge_emptiness(&c);
	if (is_needed_for_placing(&c))
	{
		judge->is_incomplete = true;
		return NULL;
	}

	/* A shallow reading asks about a target only when it has become empty. */
	if (judge->reading->depth == DEPTH_CHANGED &&
		(seen->target_rows == ROWS_SOME ||
		 (seen->target_rows == ROWS_NONE && judge->is_caught_up)))
		table->target_had_rows = seen->target_rows == ROWS_SOME;
	return table;
}
