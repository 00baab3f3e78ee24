/*
 * published.c
 *		The tables that a stream's publications hold, and their targets.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "apply/route.h"
#include "source/published.h"

/*
 * Row filters of several publications are ORed.  A partition whose root is
 * published as a whole is left out, and so are columns that are never sent.
 */
#define PUBLISHED_SQL \
	"WITH p AS (SELECT t.*, c.oid, c.relkind, pubinsert, pubupdate, pubdelete FROM pg_publication_tables t JOIN pg_publication USING (pubname)" \
	" JOIN pg_namespace n ON nspname = schemaname" \
	" JOIN pg_class c ON relnamespace = n.oid AND relname = tablename WHERE pubname = ANY (%s))" \
	" SELECT schemaname, tablename, relkind = 'p'," \
	" (SELECT string_agg(quote_ident(attname), ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = p.oid AND attnum > 0 AND NOT attisdropped" \
	" AND attname = ANY (min(attnames)) AND (attgenerated = '' OR current_setting('server_version_num')::int >= 180000))," \
	" CASE WHEN bool_and(rowfilter IS NOT NULL) THEN string_agg('(' || rowfilter || ')', ' OR ') END," \
	" bool_or(pubinsert) AND bool_or(pubupdate) AND bool_or(pubdelete)" \
	" FROM p WHERE NOT EXISTS (SELECT FROM pg_partition_ancestors(p.oid) a JOIN p root ON root.oid = a.relid WHERE root.oid <> p.oid)" \
	" GROUP BY oid, schemaname, tablename, relkind ORDER BY 1, 2"

/* With need_targets, a table that the stream would stop at is an error. */
List *
published_tables(Connection *connection, const Stream *stream, bool need_targets)
{
	StoreResult result =
		connection_query(connection,
						 psprintf(PUBLISHED_SQL, publications_array(stream)), 6);
	List *tables = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];
		PublishedTable *table = palloc0(sizeof(PublishedTable));

		*table = (PublishedTable){row[0], row[1], row[2][0] == 't',
								  NIL,	  row[4], row[5][0] == 't'};
		if (row[3])
			(void) SplitIdentifierString(row[3], ',', &table->columns);
		table->target =
			route_to_target(stream, table->schema, table->name, !need_targets);
		tables = lappend(tables, table);
	}
	return tables;
}

/* Those that feed the table, or one of its partitions. */
List *
published_for_target(const List *published, Oid relid)
{
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, published)
	{
		PublishedTable *table = lfirst(cell);

		if (table->target == relid ||
			(get_rel_relispartition(table->target) &&
			 list_member_oid(get_partition_ancestors(table->target), relid)))
			tables = lappend(tables, table);
	}
	return tables;
}
