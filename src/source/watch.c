/*
 * watch.c
 *		Watch the messages of a batch for what the record must know.
 *
 * The source describes a table just before its first change, and again after
 * any DDL.  A partition that is published through its root is described too,
 * but the change that follows is the root's.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "apply/route.h"
#include "catalog/extension.h"
#include "source/reading.h"
#include "source/watch.h"

static TableName
name_of(const PluginTable *table)
{
	return (TableName){table->schema, table->name};
}

static bool
is_private(TableName name)
{
	return strcmp(name.schema, PRIVATE_SCHEMA) == 0;
}

/*
 * A table's record, if that has it by the same name; otherwise NULL.  A root is
 * described again with each of its partitions, so its record is kept.
 */
static const RecordedTable *
find_recorded(Watch *watch, const PluginTable *table)
{
	const RecordedTable *found = id_map_get(&watch->recorded, table->oid);
	MemoryContext previous;

	if (found && strcmp(found->name.name, table->name) == 0 &&
		strcmp(found->name.schema, table->schema) == 0)
		return found;
	found = NULL;
	previous = MemoryContextSwitchTo(watch->context);
	foreach_ptr (RecordedTable, recorded,
				 source_tables_named(watch->stream->name, name_of(table)))
	{
		id_map_put(&watch->recorded, recorded->oid, recorded);
		if (recorded->oid == table->oid)
			found = recorded;
	}
	MemoryContextSwitchTo(previous);
	return found;
}

static bool
has_recorded_columns(const PluginTable *table, const RecordedTable *recorded)
{
	int count = 0;

	foreach_ptr (const RecordedColumn, column, recorded->columns)
		if (column->is_sent &&
			(count == list_length(table->columns) ||
			 strcmp(column->name, list_nth(table->columns, count++)) != 0))
			return false;
	return count == list_length(table->columns);
}

/*
 * Ask the source for a table's ancestors.  If it cannot be asked, the table's
 * changes fail or are skipped like any that have no target.
 */
static List *
ask_for_ancestors(Watch *watch, Oid oid)
{
	IdMap ancestors;

	if (watch_connection(watch) == NULL)
		return NIL;
	ancestors = describe_ancestors(watch->connection, list_make1_oid(oid));
	return id_map_get(&ancestors, oid);
}

/* Where a table's changes go; NULL if they go by their names alone. */
static const Placement *
placement_of(Watch *watch, Oid oid)
{
	Placement *placement = id_map_get(&watch->placements, oid);
	const PluginTable *table;
	MemoryContext previous;

	if (placement || !stream_places_values(watch->stream))
		return placement;
	previous = MemoryContextSwitchTo(watch->context);
	table = plugin_stored_description(watch->stream->name, oid);
	if (table && !is_private(name_of(table)))
	{
		placement = placement_make(watch, table);
		id_map_put(&watch->placements, oid, placement);
		watch->all_placements = lappend(watch->all_placements, placement);
	}
	MemoryContextSwitchTo(previous);
	return placement;
}

/* A table's last description, with the name that its changes go by; or NULL. */
static const PluginTable *
placed_description(Watch *watch, Oid oid)
{
	const Placement *placement = placement_of(watch, oid);

	if (placement == NULL)
		return plugin_stored_description(watch->stream->name, oid);
	return palloc_copy((PluginTable){oid, pstrdup(placement->name.schema),
									 pstrdup(placement->name.name),
									 placement->table->columns,
									 placement->table->types});
}

static void
check_table(Watch *watch, const PluginTable *described)
{
	const Placement *placement = placement_of(watch, described->oid);
	const PluginTable *table =
		placement ? placed_description(watch, described->oid) : described;
	bool is_placed = placement && placement->is_placed;
	const RecordedTable *recorded = find_recorded(watch, table);
	Sighting sighting = {SIGHTED_TABLE, name_of(table), table->oid,
						 .columns = is_placed ? NIL : table->columns};

	if (placement && placement->is_gone)
		return;
	if (recorded)
		sighting.ancestors = recorded->ancestors;
	else if (!table_is_excluded(watch->stream, sighting.name) &&
			 route_needs_ancestors(watch->stream, sighting.name))
		sighting.ancestors = ask_for_ancestors(watch, table->oid);
	sighting.target =
		route_with_ancestors(watch->stream, sighting.name, sighting.ancestors)
			.target;
	if (recorded && recorded->target == sighting.target &&
		(is_placed || has_recorded_columns(table, recorded)))
		return;
	if (recorded == NULL || recorded->target != sighting.target)
		sighting.target_had_rows = target_rows(sighting.target) == ROWS_SOME;
	watch_add_sighting(watch, sighting);
}

static void
check_leaf(Watch *watch, Oid root_oid, const PluginTable *leaf)
{
	const PluginTable *root = placed_description(watch, root_oid);
	const RecordedTable *recorded = root ? find_recorded(watch, root) : NULL;

	if (root && stream_applies_ddl(watch->stream))
		placement_check_leaf(watch, root, leaf->oid);
	if (root && (recorded == NULL || find_part(recorded, leaf->oid) == NULL))
		watch_add_sighting(watch, (Sighting){SIGHTED_LEAF, name_of(root),
											 root_oid, .leaf = leaf->oid});
}

/* Check what was described for a row of this table, or for a TRUNCATE. */
static void
check_described(Watch *watch, Oid row_table)
{
	foreach_ptr (const PluginTable, table, watch->described)
	{
		if (is_private(name_of(table)))
			continue;
		if (!OidIsValid(row_table) || table->oid == row_table)
			check_table(watch, table);
		else
			check_leaf(watch, row_table, table);
	}
	watch->described = NIL;
}

/* Where the rows are of the source tables that a TRUNCATE does not name. */
typedef struct Survivors
{
	IdMap truncated; /* the tables that it names */
	IdMap holders;	 /* the others' targets, and the tables above those */
	IdMap inherited; /* those that may have the rows in any partition */
} Survivors;

static void
note_survivor(const Watch *watch, Survivors *survivors, Oid oid, TableName name,
			  const List *ancestors)
{
	Routing routing;

	if (id_map_get(&survivors->truncated, oid))
		return;
	routing = route_with_ancestors(watch->stream, name, ancestors);
	foreach_oid (relid, target_lineage(routing.target))
		id_map_put(&survivors->holders, relid, survivors);
	if (routing.is_inherited)
		id_map_put(&survivors->inherited, routing.target, survivors);
}

static Survivors *
find_survivors(const Watch *watch, const List *oids)
{
	const char *stream = watch->stream->name;
	IdMap empty = {CurrentMemoryContext};
	Survivors *survivors = palloc_copy((Survivors){empty, empty, empty});

	foreach_oid (oid, oids)
		id_map_put(&survivors->truncated, oid, survivors);

	/* The record may have partitions that were created after the TRUNCATE. */
	foreach_ptr (const RecordedTable, table, source_tables_read(stream))
		if (table->presence == PRESENCE_PUBLISHED &&
			(table->has_older_rows ||
			 plugin_stored_description(stream, table->oid)))
			note_survivor(watch, survivors, table->oid, table->name,
						  table->ancestors);
	foreach_ptr (const Sighting, sighting,
				 sightings_of_kind(stream, SIGHTED_TABLE))
		note_survivor(watch, survivors, sighting->oid, sighting->name,
					  sighting->ancestors);
	return survivors;
}

/* Could emptying this target remove rows that the source has kept? */
static bool
holds_survivors(const Survivors *survivors, Routing routing)
{
	foreach_oid (relid, target_lineage(routing.target))
		if (id_map_get(&survivors->inherited, relid))
			return true;
	return routing.is_inherited &&
		   id_map_get(&survivors->holders, routing.target);
}

static bool
applies_truncate(const Stream *stream, Oid relid)
{
	Options options;

	stream_table_options(stream, relid, &options);
	return option_choice(&options, OPT_ON_TRUNCATE) == CHOICE_APPLY;
}

/*
 * Note a TRUNCATE, and return it without the partitions that share a target
 * with others, which it leaves alone.
 */
static Span
check_truncate(Watch *watch, Span message)
{
	List *oids = plugin_read_truncated(message);
	List *kept = NIL;
	const Survivors *survivors = NULL;

	watch->truncated = NIL;
	foreach_oid (oid, oids)
	{
		const PluginTable *table = placed_description(watch, oid);
		const Placement *placement = placement_of(watch, oid);
		Routing routing = {0};

		if (table && !is_private(name_of(table)))
		{
			watch_add_sighting(watch, (Sighting){SIGHTED_TRUNCATE,
												 name_of(table), oid});
			routing = route_by_record(watch->stream, name_of(table));
		}
		if (placement && placement->is_gone)
			routing =
				(Routing){placement->target,
						  OidIsValid(placement->target) &&
							  !name_is_kept(get_rel_name(placement->target))};
		if (survivors == NULL &&
			(routing.is_inherited || get_rel_relispartition(routing.target)))
			survivors = find_survivors(watch, oids);
		if (survivors && holds_survivors(survivors, routing) &&
			applies_truncate(watch->stream, routing.target))
			watch_add_sighting(watch, (Sighting){SIGHTED_PARTIAL_TRUNCATE,
												 name_of(table), oid});
		else
		{
			kept = lappend_oid(kept, oid);
			watch->truncated =
				lappend(watch->truncated, unconstify(Placement *, placement));
		}
	}
	return list_length(kept) == list_length(oids) ?
			   message :
			   plugin_truncate_only(message, kept);
}

/* Begin to watch a batch, in a memory context that outlasts it. */
Watch
watch_begin(const Stream *stream, Follower *follower)
{
	return (Watch){stream, follower, .context = CurrentMemoryContext,
				   .recorded = {CurrentMemoryContext},
				   .placements = {CurrentMemoryContext}};
}

/*
 * Place a change that has been decoded from the last message.  Returns false if
 * it is left out.
 */
bool
watch_place(Watch *watch, Change *change)
{
	const Placement *placement = NULL;

	if (change->kind < CHANGE_TRUNCATE)
		placement = watch->row_placement;
	else if (change->kind == CHANGE_TRUNCATE)
	{
		placement = linitial(watch->truncated);
		watch->truncated = list_delete_first(watch->truncated);
	}
	return placement == NULL || placement_apply(placement, change);
}

/*
 * Look at a message before it is decoded.  Returns the one to decode, which
 * lasts until the next call.
 */
Span
watch_message(Watch *watch, Span message)
{
	PluginMessage kind = plugin_classify(message);
	MemoryContext previous;

	if (kind == PLUGIN_BEGIN)
	{
		watch->transaction = plugin_read_begin(message);
		watch->described = NIL;
		if (watch->first_position == InvalidXLogRecPtr)
			watch->first_position = watch->transaction.position;
	}
	if (kind == PLUGIN_ROW && stream_places_values(watch->stream))
		watch->row_placement =
			placement_of(watch, plugin_read_row_table(message));
	if (kind != PLUGIN_DESCRIPTION && kind != PLUGIN_TRUNCATE &&
		(kind != PLUGIN_ROW || watch->described == NIL))
		return message;

	if (watch->scratch == NULL)
		watch->scratch = context_create(watch->context, "replapply watch");
	else if (watch->described == NIL)
		MemoryContextReset(watch->scratch);
	previous = MemoryContextSwitchTo(watch->scratch);
	if (kind == PLUGIN_DESCRIPTION)
	{
		PluginTable *table = plugin_read_description(message);

		watch->described = lappend(watch->described, table);
		id_map_put(&watch->placements, table->oid, NULL);
	}
	else if (kind == PLUGIN_ROW)
		check_described(watch, plugin_read_row_table(message));
	else
	{
		check_described(watch, InvalidOid);
		message = check_truncate(watch, message);
	}
	MemoryContextSwitchTo(previous);
	return message;
}

/* Is a table stale already, or bound to be, for the changes that are skipped? */
static bool
skip_is_known(const char *stream, TableName name)
{
	if (sightings_named(stream, SIGHTED_SKIP, name) != NIL)
		return true;
	foreach_ptr (const RecordedTable, table, source_tables_named(stream, name))
		if (table->presence == PRESENCE_PUBLISHED)
			return table->verdict == VERDICT_STALE;
	return false;
}

/* End a batch, given the TableNames of the changes that it has skipped. */
void
watch_end(Watch *watch, const List *skipped)
{
	foreach_ptr (const TableName, name, skipped)
		if (!is_private(*name) && !skip_is_known(watch->stream->name, *name))
			watch_add_sighting(watch, (Sighting){SIGHTED_SKIP, *name});
	if (watch->connection)
		connection_close(watch->connection);
}
