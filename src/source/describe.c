/*
 * describe.c
 *		Ask a source's catalogs about all published tables at once.
 */
#include "postgres.h"

#include "apply/route.h"
#include "source/reading.h"

/*
 * OFFSET 0 keeps a subquery apart, so that it is a lookup for each table
 * whatever the catalogs' statistics say.
 */
/* clang-format off */
#define EACH_TABLE_SQL \
	"SELECT answer.*, listed.number" \
	" FROM (VALUES %s) listed (number, nspname, relname)," \
	" LATERAL (SELECT oid, relkind, relispartition FROM pg_class" \
	"  WHERE relname = listed.relname::name AND relnamespace =" \
	"   (SELECT oid FROM pg_namespace WHERE nspname = listed.nspname::name)" \
	"  OFFSET 0) described," \
	" LATERAL (%s OFFSET 0) answer"

#define ANCESTORS_SQL \
	"WITH RECURSIVE above (bottom, height, relid, link, is_inborn) AS (" \
	"  SELECT relid, 0, relid, '', false FROM unnest('%s'::oid[]) relid" \
	"  UNION ALL SELECT bottom, height + 1, parent.* FROM above, LATERAL (" \
	"   SELECT inhparent, concat('i', inhrelid, ':', xmin), " BORN_ATTACHED_SQL("inhrelid") \
	"   FROM pg_inherits WHERE inhrelid = relid" \
	"    AND (SELECT relispartition FROM pg_class WHERE oid = inhrelid) OFFSET 0) parent)" \
	" SELECT bottom, c.*, relid, link, is_inborn FROM above, LATERAL (" \
	"  SELECT (SELECT nspname FROM pg_namespace n WHERE n.oid = relnamespace), relname" \
	"  FROM pg_class WHERE oid = relid OFFSET 0) c" \
	" WHERE height > 0 ORDER BY height"
/* clang-format on */

/*
 * Run a query for each published table that has a target, in one statement.
 * The query knows its table as described.oid, described.relkind and
 * described.relispartition.  Returns a DescribedTable for each such table.
 */
List *
describe_published(Connection *connection, const List *published,
				   const char *sql, int ncolumns)
{
	List *tables = NIL;
	StringInfoData listed;
	SqlResult result;

	initStringInfo(&listed);
	foreach_ptr (const PublishedTable, table, published)
	{
		DescribedTable *described;

		if (!OidIsValid(table->target))
			continue;
		appendStringInfo(&listed, "%s(%d, %s, %s)", tables ? ", " : "",
						 list_length(tables), quote_literal_cstr(table->schema),
						 quote_literal_cstr(table->name));
		described = palloc_copy((DescribedTable){table});
		tables = lappend(tables, described);
	}
	if (tables == NIL)
		return NIL;

	result = connection_query(connection, ncolumns + 1, EACH_TABLE_SQL,
							  listed.data, sql);
	for (uint64 i = 0; i < result.nrows; i++)
	{
		DescribedTable *described =
			list_nth(tables, pg_strtoint32(result.rows[i][ncolumns]));

		described->rows = lappend(described->rows, result.rows[i]);
	}
	return tables;
}

/* Map each source table that is a partition to its Ancestors, nearest first. */
IdMap
describe_ancestors(Connection *connection, const List *oids)
{
	SqlResult result =
		connection_query(connection, 6, ANCESTORS_SQL, oids_text(oids));
	IdMap ancestors = {CurrentMemoryContext};

	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];
		Oid oid = atooid(row[0]);
		Ancestor ancestor = {{row[1], row[2]},
							 atooid(row[3]),
							 row[4],
							 row[5][0] == 't'};

		id_map_put(&ancestors, oid,
				   lappend(id_map_get(&ancestors, oid), palloc_copy(ancestor)));
	}
	return ancestors;
}

/*
 * Set the target of each PublishedTable, by the ancestors that it has now and
 * not by the record.  need_targets is as for published_tables().
 */
void
describe_targets(Connection *connection, const Stream *stream,
				 const List *published, bool need_targets)
{
	IdMap ancestors = {CurrentMemoryContext};
	List *oids = NIL;

	foreach_ptr (const PublishedTable, table, published)
		if (route_needs_ancestors(stream,
								  (TableName){table->schema, table->name}))
			oids = lappend_oid(oids, table->oid);
	if (oids != NIL)
		ancestors = describe_ancestors(connection, oids);
	foreach_ptr (PublishedTable, table, published)
	{
		TableName name = {table->schema, table->name};
		Routing routing =
			route_with_ancestors(stream, name,
								 id_map_get(&ancestors, table->oid));

		if (need_targets)
			route_require_target(stream, name, routing);
		table->target = routing.target;
	}
}
