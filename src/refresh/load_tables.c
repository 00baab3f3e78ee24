/*
 * load_tables.c
 *		Which tables a load writes, and which source tables feed each.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "apply/route.h"
#include "refresh/load.h"
#include "source/reading.h"

/* The TableLoads that take in the rows of a source table with this target. */
List *
loads_fed_by(const Load *load, Oid target)
{
	List *tables = NIL;

	foreach_oid (relid, target_lineage(target))
	{
		TableLoad *table = id_map_get(&load->tables_by_oid, relid);

		if (table)
			tables = lappend(tables, table);
	}
	return tables;
}

static void
add_table(Load *load, Oid relid)
{
	TableLoad *table;

	if (!OidIsValid(relid) || id_map_get(&load->tables_by_oid, relid))
		return;
	table = palloc_copy(
		(TableLoad){.relid = relid, .number = list_length(load->tables)});
	load->tables = lappend(load->tables, table);
	id_map_put(&load->tables_by_oid, relid, table);
}

/*
 * The highest table above a target that is a target too, or else that target.
 * Rows that are sent to the one may land in the other.
 */
Oid
outermost_target(const IdMap *targets, Oid relid)
{
	Oid outermost = relid;

	foreach_oid (above, target_lineage(relid))
		if (id_map_get(targets, above))
			outermost = above;
	return outermost;
}

/* Refuse a table that may hold rows which its own sources do not account for. */
static void
require_whole_target(const IdMap *targets, const TableLoad *table)
{
	Oid outermost = outermost_target(targets, table->relid);

	if (table->sources != NIL && outermost != table->relid)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot read partition %s apart from table %s",
					   qualified_name(table->relid), qualified_name(outermost)),
				errdetail(
					"It may hold rows of source tables whose target is the whole table."),
				errhint("Name %s instead.", qualified_name(outermost)));
}

/* List the given tables, or with NIL every target, with their sources. */
void
load_list_tables(Load *load, const List *relids)
{
	const Stream *stream = load->snapshot->stream;
	List *published =
		published_tables(load->snapshot->connection, stream, relids == NIL);
	IdMap targets = {CurrentMemoryContext};

	foreach_ptr (PublishedTable, source, published)
		id_map_put(&targets, source->target, source);
	foreach_oid (relid, relids)
		add_table(load, relid);
	if (relids == NIL)
		foreach_ptr (const PublishedTable, source, published)
		{
			Oid root = multiwriter_root(source->target);

			/* Even one that is passed over here would stop the stream. */
			published_check_columns(stream, source);
			add_table(load, outermost_target(&targets, OidIsValid(root) ?
														   root :
														   source->target));
		}

	foreach_ptr (PublishedTable, source, published)
	{
		foreach_ptr (TableLoad, table, loads_fed_by(load, source->target))
		{
			published_check_columns(stream, source);
			if (load->snapshot->source.same_database)
				route_check_not_source(stream, source->target, source->schema,
									   source->name);
			table->sources = lappend(table->sources, source);
		}
	}
	foreach_ptr (const TableLoad, table, load->tables)
		require_whole_target(&targets, table);
}

/* Refuse a table that the stream brings no rows to. */
void
report_no_source_table(const char *stream, Oid relid)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("stream \"%s\" has no source table for \"%s\"", stream,
				   get_rel_name(relid)),
			errhint(
				"Add the table to the publication, or set its source with repl_set_table()."));
}
