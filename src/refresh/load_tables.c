/*
 * load_tables.c
 *		Which tables a load writes, and which source tables feed each.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "utils/lsyscache.h"

#include "apply/route.h"
#include "refresh/load.h"

/* The TableLoads that take in the rows of a source table with this target. */
List *
loads_fed_by(const Load *load, Oid target)
{
	List *ancestors =
		get_rel_relispartition(target) ? get_partition_ancestors(target) : NIL;
	List *tables = NIL;

	foreach_oid (relid, lcons_oid(target, ancestors))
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

/* List the given table, or with InvalidOid every target, with its sources. */
void
load_list_tables(Load *load, Oid relid)
{
	const Stream *stream = load->snapshot->stream;
	List *published = published_tables(load->snapshot->connection, stream,
									   !OidIsValid(relid));

	if (OidIsValid(relid))
		add_table(load, relid);
	else
		foreach_ptr (const PublishedTable, source, published)
		{
			Oid root = multiwriter_root(source->target);

			/* Even one that is passed over here would stop the stream. */
			published_check_columns(stream, source);
			add_table(load, OidIsValid(root) ? root : source->target);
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
	if (OidIsValid(relid) &&
		((TableLoad *) linitial(load->tables))->sources == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("stream \"%s\" has no source table for \"%s\"",
					   stream->name, get_rel_name(relid)),
				errhint(
					"Add the table to the publication, or set its source with repl_set_table()."));
}
