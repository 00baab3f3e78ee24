/*
 * watch.c
 *		Watch the messages of a batch for what the record must know.
 *
 * The source describes a table just before its first change, and again after
 * any DDL.  A partition that is published through its root is described too,
 * but the change that follows is the root's.
 */
#include "postgres.h"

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

static void
add_sighting(Watch *watch, Sighting sighting)
{
	sighting.xid = watch->transaction.xid;
	sighting.position = watch->transaction.position;
	sighting_add(watch->stream->name, &sighting);
	watch->has_sighted = true;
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
	MemoryContext previous = MemoryContextSwitchTo(watch->context);
	char *error;
	IdMap ancestors;

	if (watch->connection == NULL)
		watch->connection = connection_try_open(watch->stream, DT_NOEND, &error);
	MemoryContextSwitchTo(previous);
	if (watch->connection == NULL)
		return NIL;
	ancestors = describe_ancestors(watch->connection, list_make1_oid(oid));
	return id_map_get(&ancestors, oid);
}

static void
check_table(Watch *watch, const PluginTable *table)
{
	const RecordedTable *recorded = find_recorded(watch, table);
	Sighting sighting = {SIGHTED_TABLE, name_of(table), table->oid,
						 .columns = table->columns};

	if (recorded)
		sighting.ancestors = recorded->ancestors;
	else if (!table_is_excluded(watch->stream, sighting.name) &&
			 route_needs_ancestors(watch->stream, sighting.name))
		sighting.ancestors = ask_for_ancestors(watch, table->oid);
	sighting.target =
		route_with_ancestors(watch->stream, sighting.name, sighting.ancestors)
			.target;
	if (recorded && recorded->target == sighting.target &&
		has_recorded_columns(table, recorded))
		return;
	if (recorded == NULL || recorded->target != sighting.target)
		sighting.target_had_rows = target_rows(sighting.target) == ROWS_SOME;
	add_sighting(watch, sighting);
}

static void
check_leaf(Watch *watch, Oid root_oid, const PluginTable *leaf)
{
	const PluginTable *root =
		plugin_stored_description(watch->stream->name, root_oid);
	const RecordedTable *recorded = root ? find_recorded(watch, root) : NULL;

	if (root && (recorded == NULL || find_part(recorded, leaf->oid) == NULL))
		add_sighting(watch, (Sighting){SIGHTED_LEAF, name_of(root), root_oid,
									   .leaf = leaf->oid});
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

/* Note the targets that hold rows of a table, unless it is being truncated. */
static void
note_surviving(const Watch *watch, IdMap *surviving, const IdMap *truncated,
			   Oid oid, TableName name, const List *ancestors)
{
	if (id_map_get(truncated, oid))
		return;
	foreach_oid (relid,
				 target_lineage(
					 route_with_ancestors(watch->stream, name, ancestors).target))
		id_map_put(surviving, relid, surviving);
}

/* Return the set of the targets that are to keep some of their rows. */
static IdMap
surviving_targets(const Watch *watch, const List *oids)
{
	const char *stream = watch->stream->name;
	IdMap truncated = {CurrentMemoryContext};
	IdMap surviving = {CurrentMemoryContext};

	foreach_oid (oid, oids)
		id_map_put(&truncated, oid, &truncated);

	/* The record may have partitions that were created after the TRUNCATE. */
	foreach_ptr (const RecordedTable, table, source_tables_read(stream))
		if (table->presence == PRESENCE_PUBLISHED &&
			(table->has_older_rows ||
			 plugin_stored_description(stream, table->oid)))
			note_surviving(watch, &surviving, &truncated, table->oid,
						   table->name, table->ancestors);
	foreach_ptr (const Sighting, sighting, sightings_read(stream))
		if (sighting->kind == SIGHTED_TABLE)
			note_surviving(watch, &surviving, &truncated, sighting->oid,
						   sighting->name, sighting->ancestors);
	return surviving;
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
	IdMap surviving = {0};

	foreach_oid (oid, oids)
	{
		const PluginTable *table =
			plugin_stored_description(watch->stream->name, oid);
		Routing routing = {0};

		if (table && !is_private(name_of(table)))
		{
			add_sighting(watch,
						 (Sighting){SIGHTED_TRUNCATE, name_of(table), oid});
			routing = route_by_record(watch->stream, name_of(table));
		}
		if (routing.is_inherited && surviving.context == NULL)
			surviving = surviving_targets(watch, oids);
		if (routing.is_inherited && id_map_get(&surviving, routing.target) &&
			applies_truncate(watch->stream, routing.target))
			add_sighting(watch, (Sighting){SIGHTED_PARTIAL_TRUNCATE,
										   name_of(table), oid});
		else
			kept = lappend_oid(kept, oid);
	}
	return list_length(kept) == list_length(oids) ?
			   message :
			   plugin_truncate_only(message, kept);
}

/* Begin to watch a batch, in a memory context that outlasts it. */
Watch
watch_begin(const Stream *stream)
{
	return (Watch){stream, .context = CurrentMemoryContext,
				   .recorded = {CurrentMemoryContext}};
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
	}
	if (kind != PLUGIN_DESCRIPTION && kind != PLUGIN_TRUNCATE &&
		(kind != PLUGIN_ROW || watch->described == NIL))
		return message;

	if (watch->scratch == NULL)
		watch->scratch = context_create(watch->context, "replapply watch");
	else if (watch->described == NIL)
		MemoryContextReset(watch->scratch);
	previous = MemoryContextSwitchTo(watch->scratch);
	if (kind == PLUGIN_DESCRIPTION)
		watch->described =
			lappend(watch->described, plugin_read_description(message));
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
	foreach_ptr (const Sighting, sighting, sightings_named(stream, name))
		if (sighting->kind == SIGHTED_SKIP)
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
			add_sighting(watch, (Sighting){SIGHTED_SKIP, *name});
	if (watch->connection)
		connection_close(watch->connection);
}
