/*
 * published.c
 *		The tables that a stream's publications hold, and their targets.
 */
#include "postgres.h"

#include "utils/varlena.h"

#include "apply/route.h"
#include "source/published.h"

/* clang-format off */

/*
 * Row filters of several publications are ORed.  A partition whose root is
 * published as a whole is left out, and so are columns that are never sent.
 * Tables are joined by OID, so that no plan is quadratic in their number.
 */
#define PUBLISHED_SQL \
	"WITH p AS MATERIALIZED (SELECT c.oid, relnamespace, relname, relkind, columns, has_generated," \
	"  pg_get_expr(qual, relid) AS rowfilter, pubinsert, pubupdate, pubdelete" \
	" FROM pg_publication, pg_get_publication_tables(pubname::text) t," \
	"  LATERAL (SELECT * FROM pg_class WHERE oid = relid OFFSET 0) c," \
	"  LATERAL (SELECT coalesce(string_agg(quote_ident(attname), ',' ORDER BY attnum), '') AS columns," \
	"    bool_or(attgenerated <> '') AS has_generated" \
	"   FROM pg_attribute WHERE attrelid = relid AND attnum > 0 AND NOT attisdropped" \
	"    AND (attrs IS NULL OR attnum = ANY (attrs))" \
	"    AND (attgenerated = '' OR attrs IS NOT NULL AND current_setting('server_version_num')::int >= 180000)) a" \
	" WHERE pubname = ANY (%s))" \
	" SELECT oid, (SELECT nspname FROM pg_namespace n WHERE n.oid = relnamespace), relname, relkind = 'p'," \
	"  min(columns), min(columns) <> max(columns), bool_or(has_generated) IS TRUE," \
	"  CASE WHEN bool_and(rowfilter IS NOT NULL) THEN string_agg('(' || rowfilter || ')', ' OR ') END," \
	"  bool_or(pubinsert) AND bool_or(pubupdate) AND bool_or(pubdelete)" \
	" FROM p WHERE NOT ARRAY(SELECT relid::oid FROM pg_partition_ancestors(p.oid) WHERE relid <> p.oid)" \
	"  && ARRAY(SELECT oid FROM p WHERE relkind = 'p')" \
	" GROUP BY oid, relnamespace, relname, relkind ORDER BY 2, 3"

/* clang-format on */

enum
{
	COL_OID,
	COL_SCHEMA,
	COL_NAME,
	COL_PARTITIONED,
	COL_COLUMNS,
	COL_LISTS_DIFFER,
	COL_HAS_GENERATED,
	COL_ROW_FILTER,
	COL_HAS_ALL_KINDS,
	COLUMNS
};

/*
 * List a stream's PublishedTables, each with its target.  With need_targets, a
 * table whose lack of a target would stop the stream is an error.
 */
List *
published_tables(Connection *connection, const Stream *stream, bool need_targets)
{
	SqlResult result = connection_query(connection, COLUMNS, PUBLISHED_SQL,
										publications_array(stream));
	List *tables = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];
		PublishedTable *table = palloc_copy((PublishedTable){
			.oid = atooid(row[COL_OID]),
			.schema = row[COL_SCHEMA],
			.name = row[COL_NAME],
			.partitioned = row[COL_PARTITIONED][0] == 't',
			.lists_differ = row[COL_LISTS_DIFFER][0] == 't',
			.has_generated = row[COL_HAS_GENERATED][0] == 't',
			.row_filter = row[COL_ROW_FILTER],
			.has_all_kinds = row[COL_HAS_ALL_KINDS][0] == 't',
		});

		(void) SplitIdentifierString(row[COL_COLUMNS], ',', &table->columns);
		table->target =
			route_to_target(stream, table->schema, table->name, !need_targets);
		tables = lappend(tables, table);
	}
	return tables;
}

/* Refuse a table that a slot cannot send: its first change stops the stream. */
void
published_check_columns(const Stream *stream, const PublishedTable *table)
{
	if (table->lists_differ)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("publications of stream \"%s\" have different column lists for table %s",
					   stream->name,
					   quote_qualified_identifier(table->schema, table->name)),
				errdetail(
					"The source cannot send any change to the table that is made while they differ."),
				errhint(
					"Give the table the same columns in each publication. If it has been written meanwhile, drop the stream, create it again, and run repl_refresh_all()."));
}
