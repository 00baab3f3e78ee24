/*
 * describe.c
 *		Ask a source's catalogs about all published tables at once.
 */
#include "postgres.h"

#include "source/published.h"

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
