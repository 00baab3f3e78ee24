/*
 * placing.c
 *		Fit the changes in flight to a target that has been altered ahead of them.
 *
 * A description in the stream has names, which may since have passed to other
 * columns, and no numbers.  But the record has the table as it was before the
 * change, and the follower's reading has it as it was afterwards.  If columns have
 * only been added in between, or only dropped, the count tells which are which.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "apply/route.h"
#include "catalog/definitions.h"
#include "source/reading.h"
#include "source/watch.h"
#include "source/worker.h"
#include "target/target.h"

/* How long a commit that has been sent may take to show at the source. */
#define VISIBILITY_TRIES 100
#define VISIBILITY_NAP_MS 10

/* What is known of one described table. */
typedef struct Placer
{
	Watch *watch;
	const PluginTable *table;
	const RecordedTable *old;	/* its record, or NULL */
	const RecordedTable *shape; /* the latest that is known, or NULL */
	bool is_shown; /* that is no older than the current transaction */
	List *indexes; /* for each described column, its place in those */
	Placement *placement;
} Placer;

static const RecordedColumn *
column_at(const RecordedTable *table, int index)
{
	return table && index < list_length(table->columns) ?
			   list_nth(table->columns, index) :
			   NULL;
}

static List *
sent_indexes(const RecordedTable *table)
{
	List *indexes = NIL;

	foreach_ptr (const RecordedColumn, column, table ? table->columns : NIL)
		if (column->is_sent)
			indexes = lappend_int(indexes, foreach_current_index(column));
	return indexes;
}

static bool
has_type(const Placer *placer, int position, const RecordedColumn *column)
{
	return types_hold_alike(list_nth_oid(placer->table->types, position),
							column->type);
}

/* Place the columns if they are just those of a table, by name and type. */
static bool
place_as(Placer *placer, const RecordedTable *table)
{
	List *indexes = sent_indexes(table);

	if (table == NULL ||
		list_length(indexes) != list_length(placer->table->columns))
		return false;
	foreach_ptr (const char, name, placer->table->columns)
	{
		int position = foreach_current_index(name);
		const RecordedColumn *column =
			column_at(table, list_nth_int(indexes, position));

		if (strcmp(name, column->name) != 0 ||
			!has_type(placer, position, column))
			return false;
	}
	placer->indexes = indexes;
	return true;
}

/* Place the columns of a description from between the record and the reading. */
static bool
place_by_count(Placer *placer)
{
	const RecordedTable *old = placer->old;
	List *before = sent_indexes(old);
	List *after = sent_indexes(placer->shape);
	int count = list_length(placer->table->columns);
	List *indexes = NIL;

	/* A record that was made at once may be newer than the description. */
	if (columns_are_ambiguous(old, placer->shape) ||
		(old && old->verdict != VERDICT_FOLLOWING &&
		 placer->watch->transaction.position <= old->read_at))
		return false;
	if (count >= list_length(before) && count <= list_length(after))
		indexes = list_truncate(after, count);
	else if (count == list_length(before) || count == list_length(after))
		indexes = count == list_length(before) ? before : after;
	else
		return false;

	for (int position = 0; position < count; position++)
	{
		const RecordedColumn *column =
			column_at(placer->shape, list_nth_int(indexes, position));

		if (column == NULL ||
			!(column->is_dropped || has_type(placer, position, column)))
			return false;
	}
	placer->indexes = indexes;
	return true;
}

/* The name here of the column that the record sends a column's values to, or NULL. */
static const char *
recorded_destination(const Placer *placer, const List *names, int index)
{
	const RecordedColumn *column = column_at(placer->old, index);

	return column && column->target_number > 0 &&
				   column->target_number <= list_length(names) ?
			   list_nth(names, column->target_number - 1) :
			   NULL;
}

static void
add_lacking(Placement *placement, const char *name, const char *value)
{
	Field field = {span_of(name), value ? span_of(value) : (Span){0},
				   value ? VALUE_TEXT : VALUE_NULL};

	placement->lacking = lappend(placement->lacking, palloc_copy(field));
}

/* The target has the source's latest names, and any dropped column that it keeps. */
static void
name_as_followed(Placer *placer)
{
	const RecordedTable *old = placer->old;
	Placement *placement = placer->placement;
	List *local = old && old->numbered_target == old->target ?
					  column_names_by_number(old->target) :
					  NIL;

	for (int position = 0; position < list_length(placer->indexes); position++)
	{
		int index = list_nth_int(placer->indexes, position);
		const RecordedColumn *column = column_at(placer->shape, index);
		const char *name = column->name;

		if (column->is_dropped)
		{
			name = recorded_destination(placer, local, index);
			if (!name_is_kept(name) ||
				!has_type(placer, position, column_at(old, index)))
				name = NULL;
		}
		placement->names = lappend(placement->names, unconstify(char *, name));
	}
	foreach_ptr (const RecordedColumn, column, placer->shape->columns)
		if (column->is_sent &&
			!list_member_int(placer->indexes, foreach_current_index(column)))
			add_lacking(placement, column->name, column->missing_value);
}

/* Either site may have been altered first, so go by the numbers of the columns here. */
static void
name_by_numbers(Placer *placer, const List *local, const Options *options)
{
	foreach_ptr (const char, sent, placer->table->columns)
	{
		int index = list_nth_int(placer->indexes, foreach_current_index(sent));
		const RecordedColumn *before = column_at(placer->old, index);
		const RecordedColumn *after = column_at(placer->shape, index);
		const char *name = after->is_dropped ? sent : after->name;
		const char *here = recorded_destination(placer, local, index);

		if (before && before->target_number > 0 &&
			!options_leave_out(options, name))
		{
			if (here && !options_leave_out(options, here))
				name = here;
			else if (here == NULL && match_name(name, local) < 0)
				name = NULL;
		}
		else if (after->is_dropped && match_name(name, local) < 0)
			name = NULL;
		placer->placement->names =
			lappend(placer->placement->names, unconstify(char *, name));
	}
}

/* A column that this site has added first gets what the other's older rows will. */
static void
fill_newer_columns(Placer *placer, const List *local, const Options *options)
{
	Placement *placement = placer->placement;
	const List *placed =
		placement->is_placed ? placement->names : placer->table->columns;

	for (int i = placer->old->target_width; i < list_length(local); i++)
	{
		const char *name = list_nth(local, i);
		const char *value = name && match_name(name, placed) < 0 &&
									!options_leave_out(options, name) ?
								local_missing_value(placer->old->target, name) :
								NULL;

		if (value)
			add_lacking(placement, name, value);
	}
}

/* A commit that waits for a synchronous standby, perhaps for us, does not show. */
static bool
shows_at_source(Watch *watch)
{
	Connection *connection = watch_connection(watch);

	for (int i = 0; connection && i < VISIBILITY_TRIES; i++)
	{
		if (snapshot_shows(connection_value(connection,
											"SELECT pg_current_snapshot()"),
						   watch->transaction.xid))
			return true;
		nap(VISIBILITY_NAP_MS);
	}
	return connection == NULL;
}

/* Give up the batch for a reading that shows its current transaction, if one can. */
static void
await_reading(Watch *watch)
{
	if (watch->transaction.position == watch->follower->inspection.urged_for ||
		watch->transaction.xid == watch->unseen_xid)
		return;
	if (stream_applies_ddl(watch->stream) && !shows_at_source(watch))
		watch->unseen_xid = watch->transaction.xid;
	else
		watch_give_up(watch, watch->transaction.position);
}

static Placer
placer_begin(Watch *watch, const PluginTable *table)
{
	const Reading *reading = watch->follower->inspection.reading;
	const ObservedTable *seen =
		reading ? id_map_get(&reading->by_oid, table->oid) : NULL;
	Placer placer = {watch, table,
					 source_table_find(watch->stream->name,
									   (TableName){table->schema, table->name},
									   table->oid)};

	placer.shape = placer.old;
	if (reading && (placer.old == NULL || placer.old->read_at <= reading->ended))
	{
		placer.is_shown = reading_shows(reading, watch->transaction.xid,
										watch->transaction.position);
		if (seen || placer.is_shown)
			placer.shape = seen ? &seen->shape : NULL;
	}
	return placer;
}

static bool
has_latest_name(const Placer *placer)
{
	return placer->shape && placer->shape->presence == PRESENCE_PUBLISHED &&
		   table_names_equal(placer->shape->name,
							 (TableName){placer->table->schema,
										 placer->table->name});
}

static bool
place_columns(Placer *placer)
{
	if (placer->shape == NULL)
		return false;
	if (placer->is_shown && place_by_count(placer))
		return true;
	return has_latest_name(placer) && place_as(placer, placer->shape);
}

/* Park a table's changes for a load, since we cannot tell where their values go. */
static void
give_up_placing(Placer *placer)
{
	Watch *watch = placer->watch;
	Placement *placement = placer->placement;
	const char *stream = watch->stream->name;
	Oid target = placement->target;

	watch_add_sighting(watch, (Sighting){SIGHTED_UNPLACED, placement->name,
										 placer->table->oid});
	if (!OidIsValid(target) && placer->shape)
		target = route_with_ancestors(watch->stream, placement->name,
									  placer->shape->ancestors)
					 .target;
	if (!OidIsValid(target))
		placement->is_left_out |=
			placer->shape == NULL || !placer->shape->is_excluded;
	else if ((placer->old == NULL ||
			  watch->transaction.position > placer->old->proved_at) &&
			 loads_around(stream, target) == NIL)
	{
		load_impose(stream, target, STEP_PLAN, NULL);
		watch->has_parked = true;
	}
}

/* A table that is dropped or no longer published gets the changes that still fit. */
static void
place_in_former_target(Placer *placer)
{
	const RecordedTable *old = placer->old;

	placer->placement->is_gone = true;
	if (old && get_rel_relkind(old->target) != '\0' && place_as(placer, old))
		placer->placement->target = old->target;
	else
		placer->placement->is_left_out = true;
}

static void
place_for_apply(Placer *placer)
{
	Watch *watch = placer->watch;
	Placement *placement = placer->placement;

	if (placer->is_shown && placer->shape == NULL)
	{
		place_in_former_target(placer);
		return;
	}
	placement->is_placed = place_columns(placer);
	if (!placement->is_placed && !placer->is_shown)
		await_reading(watch);
	if (placer->shape)
		placement->name = placer->shape->name;

	/* The name of a table whose renaming is blocked leads nowhere. */
	if (placer->shape && !OidIsValid(placer->shape->target) &&
		definition_is_blocked(watch->stream->name, placer->table->oid,
							  &placement->target))
		placement->is_left_out = !OidIsValid(placement->target);
	if (placement->is_placed)
		name_as_followed(placer);
	else
		give_up_placing(placer);
}

static void
place_for_two_way(Placer *placer)
{
	const Stream *stream = placer->watch->stream;
	const RecordedTable *old = placer->old;
	List *local;
	Options options;

	if (old == NULL || !OidIsValid(old->target) ||
		old->numbered_target != old->target ||
		old->target != route_with_ancestors(stream, placer->placement->name,
											old->ancestors)
						   .target)
		return;
	placer->placement->is_placed = place_columns(placer);
	if (!placer->placement->is_placed && !placer->is_shown)
		await_reading(placer->watch);

	/* The columns here must stay as they are until the changes are applied. */
	LockRelationOid(old->target, RowExclusiveLock);
	local = column_names_by_number(old->target);
	stream_table_options(stream, old->target, &options);
	if (placer->placement->is_placed)
		name_by_numbers(placer, local, &options);
	fill_newer_columns(placer, local, &options);
}

/* Work out where the changes of a described table go, in the current memory context. */
Placement *
placement_make(Watch *watch, const PluginTable *table)
{
	Placement *placement =
		palloc_copy((Placement){table, (TableName){table->schema, table->name}});
	Placer placer = placer_begin(watch, table);

	placer.placement = placement;
	if (route_with_ancestors(watch->stream, placement->name, NIL).is_excluded &&
		(placer.shape == NULL || placer.shape->is_excluded))
		return placement;
	if (stream_applies_ddl(watch->stream))
		place_for_apply(&placer);
	else
		place_for_two_way(&placer);
	return placement;
}

/* Have the source inspected, if a change is in a partition that may be new. */
void
placement_check_leaf(Watch *watch, const PluginTable *root, Oid leaf)
{
	Placer placer = placer_begin(watch, root);

	if (!placer.is_shown && placer.shape && !placer.shape->is_excluded &&
		find_part(placer.shape, leaf) == NULL)
		await_reading(watch);
}

/* An image may lack some of the described columns, but keeps their order. */
static void
place_image(const Placement *placement, Image *image)
{
	int position = 0;
	int count = 0;

	for (int i = 0; i < image->nfields; i++)
	{
		Field field = image->fields[i];
		const char *name;

		while (
			!span_equal(field.name,
						span_of(list_nth(placement->table->columns, position))))
			position++;
		name = list_nth(placement->names, position++);
		if (name == NULL)
			continue;
		field.name = span_of(name);
		image->fields[count++] = field;
	}
	image->nfields = count;
}

/* Put a decoded change in its target's terms.  Returns false if it is left out. */
bool
placement_apply(const Placement *placement, Change *change)
{
	Image *row = &change->new;

	change->schema = span_of(placement->name.schema);
	change->table = span_of(placement->name.name);
	change->relid = placement->target;
	if (placement->is_placed)
	{
		place_image(placement, &change->old);
		place_image(placement, row);
	}
	if (change->kind == CHANGE_INSERT && row->fields && placement->lacking != NIL)
	{
		row->fields = repalloc(row->fields,
							   (row->nfields + list_length(placement->lacking)) *
								   sizeof(Field));
		foreach_ptr (const Field, field, placement->lacking)
			row->fields[row->nfields++] = *field;
	}
	return !placement->is_left_out;
}
