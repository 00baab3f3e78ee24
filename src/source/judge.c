/*
 * judge.c
 *		Work out what a stream's record is to become, given a reading of the
 *		source's catalog and the sightings of the follower.
 *
 * The catalog is usually ahead of the stream.  What no decoded change could
 * explain is judged at once, and the rest when the stream has caught up with
 * the reading.  The catalog can also be behind, while a commit waits for a
 * synchronous standby, so a sighting counts only once the reading's snapshot
 * shows its transaction.
 *
 * Nothing here writes.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "apply/route.h"
#include "catalog/failed.h"
#include "catalog/table_load.h"
#include "source/reading.h"

/* What the reading shows, as the tables that have gone are judged by it. */
typedef struct Published
{
	IdMap by_oid;  /* ObservedTables */
	IdMap by_part; /* the same, by the OIDs of their partitions */
	IdMap fed;	   /* their targets, and the tables above those */
} Published;

static void
append_to(IdMap *lists, Oid key, void *item)
{
	id_map_put(lists, key, lappend(id_map_get(lists, key), item));
}

static void
index_parts(IdMap *by_part, const RecordedTable *table, void *value)
{
	foreach_ptr (const RecordedPart, part, table->parts)
		if (part->oid != table->oid)
			id_map_put(by_part, part->oid, value);
}

static Judge
judge_begin(const Stream *stream, const Reading *reading, XLogRecPtr position)
{
	IdMap empty = {CurrentMemoryContext};
	Judge judge = {
		.stream = stream,
		.reading = reading,
		.is_caught_up = position >= reading->ended,
		.header = record_header_read(stream->name),
		.recorded = source_tables_read(stream->name),
		.by_oid = empty,
		.by_part = empty,
		.sightings = empty,
		.all_sightings = empty,
		.writes = target_write_counts(stream->name),
		.strayed = empty,
		.loading = empty,
		.has_queued = failed_count(stream->name) > 0,
	};

	foreach_ptr (RecordedTable, table, judge.recorded)
	{
		id_map_put(&judge.by_oid, table->oid, table);
		index_parts(&judge.by_part, table, table);
	}
	foreach_ptr (StoredLoad, load, table_loads_read(stream->name))
		if (load_is_parked(load))
			id_map_put(&judge.loading, load->relid, load);
	return judge;
}

static Published
index_published(const Reading *reading)
{
	IdMap empty = {CurrentMemoryContext};
	Published published = {empty, empty, empty};

	foreach_ptr (ObservedTable, seen, reading->tables)
	{
		id_map_put(&published.by_oid, seen->shape.oid, seen);
		index_parts(&published.by_part, &seen->shape, seen);
		foreach_oid (relid, target_lineage(seen->shape.target))
			id_map_put(&published.fed, relid, seen);
	}
	return published;
}

/* Note that a target has rows from a table that does not feed it now. */
static void
add_stray(Judge *judge, Oid target, TableName source, XLogRecPtr position)
{
	const Stray *known = id_map_get(&judge->strayed, target);
	Stray stray =
		{psprintf("its target may have rows of %s, which no longer feeds it",
				  quote_qualified_identifier(source.schema, source.name)),
		 position};

	if (known == NULL || known->position != InvalidXLogRecPtr)
		id_map_put(&judge->strayed, target, palloc_copy(stray));
}

/* Note the targets that recorded tables have ceased to feed. */
static void
find_abandoned_targets(Judge *judge, const Published *published)
{
	foreach_ptr (const RecordedTable, old, judge->recorded)
	{
		const ObservedTable *seen = id_map_get(&published->by_oid, old->oid);

		if (OidIsValid(old->target) && old->presence != PRESENCE_REPLACED &&
			(seen == NULL || seen->shape.target != old->target) &&
			reading_supersedes(judge->reading, old->read_at) &&
			!route_with_ancestors(judge->stream, old->name, old->ancestors)
				 .is_excluded)
			add_stray(judge, old->target, old->name, InvalidXLogRecPtr);
	}
}

/* Give a sighting of skipped changes to every table that has had its name. */
static void
assign_skip(Judge *judge, Sighting *sighting, const List *sightings)
{
	foreach_ptr (const RecordedTable, table,
				 source_tables_named(judge->stream->name, sighting->name))
		append_to(&judge->sightings, table->oid, sighting);
	foreach_ptr (const Sighting, other, sightings)
		if (other->kind == SIGHTED_TABLE &&
			strcmp(other->name.name, sighting->name.name) == 0 &&
			strcmp(other->name.schema, sighting->name.schema) == 0)
			append_to(&judge->sightings, other->oid, sighting);
}

/* Judge the target of a table that was described otherwise than recorded. */
static void
follow_description(Judge *judge, const Published *published,
				   const Sighting *sighting)
{
	const RecordedTable *old = id_map_get(&judge->by_oid, sighting->oid);
	const ObservedTable *seen = id_map_get(&published->by_oid, sighting->oid);
	RecordedTable *gone;

	if (!sighting_strayed(sighting, old ? old->target : InvalidOid,
						  seen ? seen->shape.target : InvalidOid))
		return;
	add_stray(judge, sighting->target, sighting->name, sighting->position);
	if (seen || name_is_kept(get_rel_name(sighting->target)) ||
		id_map_get(&published->fed, sighting->target) ||
		(old && OidIsValid(old->target)))
		return;

	/* It came and went between two readings, and has left its rows here. */
	gone = palloc_copy(
		(RecordedTable){sighting->name, sighting->oid, sighting->ancestors,
						.target = sighting->target, .verdict = VERDICT_STALE});
	judge->recorded =
		lappend(list_delete_ptr(judge->recorded,
								id_map_get(&judge->by_oid, gone->oid)),
				gone);
	id_map_put(&judge->by_oid, gone->oid, gone);
}

static void
sort_sightings(Judge *judge, const Published *published, const List *sightings,
			   Judgement *judgement)
{
	foreach_ptr (Sighting, sighting, sightings)
	{
		append_to(&judge->all_sightings, sighting->oid, sighting);
		if (!reading_shows(judge->reading, sighting->xid, sighting->position))
		{
			judgement->unseen_xids =
				lappend_oid(judgement->unseen_xids, sighting->xid);
			continue;
		}
		judgement->ends_sightings = true;
		append_to(&judge->sightings, sighting->oid, sighting);
		if (sighting->kind == SIGHTED_SKIP)
			assign_skip(judge, sighting, sightings);
		else if (sighting->kind == SIGHTED_LEAF)
			append_to(&judge->sightings, sighting->leaf, sighting);
		else if (sighting->kind == SIGHTED_TABLE)
			follow_description(judge, published, sighting);
	}
}

/*
 * Judge a table that is no longer published.  Its record stays while changes
 * may be on their way, and while it is all that accounts for a target.
 */
static void
judge_gone(const Judge *judge, const Published *published,
		   const RecordedTable *old, Judgement *judgement)
{
	RecordedTable *table = palloc_copy(*old);

	if (old->presence == PRESENCE_REPLACED || get_rel_name(old->target) == NULL ||
		name_is_kept(get_rel_name(old->target)) ||
		id_map_get(&published->fed, old->target) ||
		id_map_get(&published->by_part, old->oid))
		table->presence = PRESENCE_REPLACED;
	else
		table->presence = PRESENCE_GONE;
	table->is_excluded =
		route_with_ancestors(judge->stream, old->name, old->ancestors).is_excluded;
	table->read_at = judge->reading->ended;

	if (table->presence == PRESENCE_REPLACED && judge->is_caught_up)
		judgement->removed = lappend_oid(judgement->removed, old->oid);
	else if (!source_tables_equal(old, table))
		judgement->changed = lappend(judgement->changed, table);
}

/*
 * Judge a reading.  The stream has committed all changes up to the position,
 * and so has stored all that it saw of them.
 */
Judgement
judge_reading(const Stream *stream, const Reading *reading, XLogRecPtr position)
{
	/* Read these first, since another judge may move them into the record. */
	List *sightings = sightings_read(stream->name);
	Judge judge = judge_begin(stream, reading, position);
	Published published = index_published(reading);
	Judgement judgement = {0};
	bool left_any = false;

	/* The scopes of a later reading would make a table look new. */
	if (!reading_supersedes(reading, judge.header.read_at))
		return (Judgement){.is_incomplete = true};
	find_abandoned_targets(&judge, &published);
	sort_sightings(&judge, &published, sightings, &judgement);

	foreach_ptr (const ObservedTable, seen, reading->tables)
	{
		const RecordedTable *old = id_map_get(&judge.by_oid, seen->shape.oid);
		RecordedTable *table = NULL;

		CHECK_FOR_INTERRUPTS();
		if (old == NULL || reading_supersedes(reading, old->read_at))
			table = judge_table(&judge, seen);
		if (table == NULL)
			left_any = true;
		else if (old == NULL || !source_tables_equal(old, table))
			judgement.changed = lappend(judgement.changed, table);
	}

	/* A table that was left may still have to answer for one that has gone. */
	foreach_ptr (const RecordedTable, old, judge.recorded)
		if (id_map_get(&published.by_oid, old->oid) == NULL &&
			reading_supersedes(reading, old->read_at) &&
			!(left_any && id_map_get(&published.fed, old->target)))
			judge_gone(&judge, &published, old, &judgement);

	judgement.changes_header =
		!judge.header.exists ||
		!same_strings(judge.header.scopes, reading->scopes);
	judgement.is_incomplete = judge.is_incomplete || left_any ||
							  (judgement.ends_sightings && !judge.is_caught_up);
	judgement.ends_sightings &= judge.is_caught_up && !left_any;
	return judgement;
}
