/*
 * stamping.c
 *		What the triggers do to a local write.
 *
 * A new version is made from the old row's, never from the one that the client
 * sent. Before an insert nothing is written, since ON CONFLICT may drop it.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/datum.h"
#include "utils/timestamp.h"

#include "catalog/membership.h"
#include "catalog/origin.h"
#include "catalog/site.h"
#include "multiwriter/multiwriter.h"

int clock_offset_ms = 0;

static TimestampTz
time_after(TimestampTz replaced, TimestampTz now)
{
	return Max(now, replaced + 1);
}

static Stamp
stamp_now(void)
{
	return (Stamp){TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
											   (int64) clock_offset_ms),
				   site_require()};
}

static Row
read_tuple(const Versioning *versioning, HeapTuple tuple)
{
	Row row = row_create(versioning->table);

	heap_deform_tuple(tuple, RelationGetDescr(versioning->rel), row.values,
					  row.nulls);
	return row;
}

static void
set_version(const Versioning *versioning, Row *row, const RowVersion *version)
{
	row->values[versioning->version] = row_version_write(version);
	row->nulls[versioning->version] = false;
}

static void
start_generation(Versioning *versioning, Row *row)
{
	RowVersion version = {stamp_now()};

	for (int i = 0; i < versioning->table->ncolumns; i++)
		if (merges_by_value(versioning->rules[i]))
			by_value_write(versioning, i, NULL, row);
	version.generation.time =
		time_after(tombstone_ceiling(versioning, row), version.generation.time);
	set_version(versioning, row, &version);
}

static void
end_generation(Versioning *versioning, const Row *row)
{
	(void) tombstone_write_unprobed(versioning, row,
									version_of_row(versioning, row).generation,
									NULL);
}

/* Has the update changed a column? Equal TOAST pointers are not followed. */
static bool
is_changed(const Target *table, int column, const Row *old, const Row *new)
{
	Form_pg_attribute attr = table->columns[column].attr;

	if (!old->nulls[column] && !new->nulls[column] &&
		datumIsEqual(old->values[column], new->values[column], attr->attbyval,
					 attr->attlen))
		return false;
	return !row_same_image(table, column, old, new);
}

static void
add_to_sum(VersionEntry *entry, const Column *column, int index, const Row *old,
		   Row *new)
{
	NullableDatum from = {old->values[index], old->nulls[index]};
	NullableDatum to = {new->values[index], new->nulls[index]};

	entry->sum = amount_sum_moved(column, entry->sum, from, to);

	/* The other sites get there by adding, which never lowers the scale. */
	if (column->base_type == NUMERICOID)
	{
		Amount before = amount_of_value(column, from.value, false);

		new->values[index] = amount_as_value(
			amount_moved(before, before,
						 amount_of_value(column, to.value, false)));
	}
}

/* A column's entry for its last change, which starts at the generation's time. */
static VersionEntry *
stamp_entry(RowVersion *version, const Label *label)
{
	return row_version_entry(version, (VersionEntry){label->text,
													 version->generation.time});
}

/* Give all of a group's columns one stamp, above all their old ones. */
static void
stamp_group(const Versioning *versioning, RowVersion *version,
			const Bitmapset *group, Stamp now)
{
	const Label *end = versioning->labels + versioning->nlabels;

	for (const Label *label = versioning->labels; label < end; label++)
		if (bms_is_member(label->column, group))
			now.time = time_after(stamp_entry(version, label)->rank, now.time);
	for (const Label *label = versioning->labels; label < end; label++)
		if (bms_is_member(label->column, group))
			*stamp_entry(version, label) =
				(VersionEntry){label->text, now.time, now.site};
}

/* Record a column's change in the version, unless it is in a group. */
static void
stamp_column(const Versioning *versioning, RowVersion *version,
			 const Label *label, Stamp now, const Row *old, Row *new)
{
	MergeRule rule = versioning->rules[label->column];
	VersionEntry *entry;

	if (rule == MERGE_LATEST)
	{
		entry = stamp_entry(version, label);
		entry->rank = time_after(entry->rank, now.time);
		entry->site = now.site;
		return;
	}
	entry = row_version_entry(version, (VersionEntry){label->text, 0, now.site,
													  span_of("")});
	entry->rank++;
	if (rule == MERGE_DELTA)
		add_to_sum(entry, &versioning->table->columns[label->column],
				   label->column, old, new);
	else
		entry->sum = merge_rule_mark(rule);
}

static void
stamp_columns(Versioning *versioning, const Row *old, Row *new)
{
	RowVersion version = version_of_row(versioning, old);
	Stamp now = stamp_now();
	Bitmapset *grouped = NULL;
	bool any = false;

	for (int i = 0; i < versioning->nlabels; i++)
	{
		int column = versioning->labels[i].column;

		if (!is_changed(versioning->table, column, old, new))
			continue;
		any = true;
		if (merges_by_value(versioning->rules[column]))
			by_value_write(versioning, column, old, new);
		if (versioning->rules[column] == MERGE_GROUP)
			grouped = bms_add_member(grouped, column);
		else
			stamp_column(versioning, &version, &versioning->labels[i], now, old,
						 new);
	}
	foreach_ptr (const Bitmapset, group, versioning->groups)
		if (bms_overlap(group, grouped))
			stamp_group(versioning, &version, group, now);
	if (any)
		set_version(versioning, new, &version);
	else
		row_take(new, versioning->version, old);
}

/* Does the new row belong in another partition? */
static bool
leaves_partition(const TriggerData *trigger)
{
	ResultRelInfo info;
	EState *estate;
	bool stays;

	if (!trigger->tg_relation->rd_rel->relispartition)
		return false;
	estate = CreateExecutorState();
	InitResultRelInfo(&info, trigger->tg_relation, 0, NULL, 0);
	stays = ExecPartitionCheck(&info, trigger->tg_newslot, estate, false);
	FreeExecutorState(estate);
	return !stays;
}

static bool
sets_key(const TriggerData *trigger, const Target *table)
{
	for (int i = 0; i < table->nkey; i++)
		if (bms_is_member(table->key[i] + 1 - FirstLowInvalidHeapAttributeNumber,
						  trigger->tg_updatedcols))
			return true;
	return false;
}

static void
stamp_update(const TriggerData *trigger, Versioning *versioning, const Row *old,
			 Row *new)
{
	if (row_same_key(versioning->table, old, new))
	{
		stamp_columns(versioning, old, new);
		return;
	}

	/* The delete and the insert that move it fire their own triggers. */
	if (leaves_partition(trigger))
		return;

	/*
	 * If only a trigger changed the key, our AFTER trigger will not fire to check
	 * for a racing delete.  So keep deletes out until this transaction ends.
	 */
	if (!sets_key(trigger, versioning->table))
		tombstones_lock(versioning->root, ShareRowExclusiveLock);
	end_generation(versioning, old);
	start_generation(versioning, new);
}

static HeapTuple
stamp_row(const TriggerData *trigger, Versioning *versioning)
{
	TriggerEvent event = trigger->tg_event;
	Row old = {0};
	Row row = read_tuple(versioning, trigger->tg_trigtuple);

	if (TRIGGER_FIRED_BY_UPDATE(event))
	{
		old = row;
		row = read_tuple(versioning, trigger->tg_newtuple);
	}

	if (TRIGGER_FIRED_AFTER(event))
	{
		if (!old.cells || !row_same_key(versioning->table, &old, &row))
			tombstone_check_race(versioning, &row);
		return NULL;
	}
	if (TRIGGER_FIRED_BY_DELETE(event))
	{
		end_generation(versioning, &row);
		return trigger->tg_trigtuple;
	}
	if (old.cells)
		stamp_update(trigger, versioning, &old, &row);
	else
		start_generation(versioning, &row);
	return heap_form_tuple(RelationGetDescr(versioning->rel), row.values,
						   row.nulls);
}

/* Do the work of any of our triggers, and return the trigger's result. */
HeapTuple
stamp_local_write(const TriggerData *trigger)
{
	Relation rel = trigger->tg_relation;
	Versioning *versioning;
	CacheLoan loan;
	HeapTuple result;

	if (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot truncate multiwriter table \"%s\"",
					   RelationGetRelationName(rel)),
				errdetail(
					"TRUNCATE does not say which rows it removed, so the sites could not agree on those that race with it."),
				errhint("Use DELETE."));
	if (origin_is_set())
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot write multiwriter table \"%s\" in a transaction that has used a two-way stream",
					   RelationGetRelationName(rel)),
				errdetail(
					"The whole transaction is tagged as applied, so the write would never reach the other sites."));
	if (TRIGGER_FIRED_BEFORE(trigger->tg_event))
		membership_check_write(rel);
	versioning = versioning_for_writes(rel, &loan);
	result = stamp_row(trigger, versioning);
	table_cache_put(loan, versioning);
	return result;
}
