/*
 * table_copy.c
 *		Read published tables, whole, under a source's snapshot.
 *
 * A snapshot does not protect against DDL. A table that is rewritten or
 * truncated later reads as empty, and a query finds tables, columns and
 * partitions as they are now. So each read is checked while it still holds its
 * locks: the catalog's rows, which follow the snapshot, must agree with the
 * catalog's functions, which see the present.
 *
 * Each read has a savepoint, whose rollback releases its locks. Otherwise many
 * tables would fill the source's lock table.
 */
#include "postgres.h"

#include "source/snapshot.h"

/* clang-format off */

/*
 * What has happened to a table since the snapshot, or NULL.  A new partition
 * that has no pages adds no rows, and is too common to fail for.
 * The parameters are its OID, name and columns, and whether it is partitioned.
 */
#define PREPARE_CHECK_SQL \
	"PREPARE table_changed (oid, text, name[], boolean) AS" \
	" WITH RECURSIVE earlier (relid) AS (SELECT $1 UNION ALL" \
	"  SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = relid AND NOT %s))" \
	"  FROM earlier WHERE $4)," \
	" present AS (SELECT $1 AS relid UNION SELECT relid FROM pg_partition_tree($1) WHERE $4)" \
	" SELECT CASE" \
	" WHEN to_regclass($2)::oid IS DISTINCT FROM $1 THEN 'name'" \
	" WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attname = ANY ($3)" \
	"  AND (pg_identify_object_as_address('pg_class'::regclass, attrelid, attnum)).object_names[3]" \
	"   IS DISTINCT FROM attname::text) THEN 'columns'" \
	" WHEN EXISTS (TABLE earlier EXCEPT TABLE present) OR EXISTS (SELECT FROM (TABLE present EXCEPT TABLE earlier) added" \
	"  WHERE pg_relation_size(relid) > 0) THEN 'partitions'" \
	" WHEN EXISTS (SELECT FROM earlier WHERE coalesce(pg_relation_filenode(relid), 0)" \
	"  <> (SELECT relfilenode FROM pg_class WHERE oid = relid)) THEN 'files' END"

/* Planning the check takes far longer than running it. */
#define CHECK_SQL \
	"SET LOCAL plan_cache_mode = force_generic_plan; EXECUTE table_changed (%u, %s, ARRAY[%s]::name[], %s)"

/*
 * Planning a query parses the SQL functions in a table's indexes, constraints,
 * statistics and partition key, and their bodies may rely on a search path.
 * Only for such a table, set the role's path and add the schemas involved.
 */
#define WIDEN_PATH_SQL \
	"SELECT set_config('search_path', concat_ws(',', 'pg_catalog'," \
	"  (SELECT nullif(reset_val, '') FROM pg_settings WHERE name = 'search_path')," \
	"  string_agg(DISTINCT pronamespace::regnamespace::text, ','), %2$s, 'public'), true)" \
	" FROM pg_depend part JOIN pg_depend uses USING (classid, objid) JOIN pg_proc p ON p.oid = uses.refobjid" \
	" WHERE part.refclassid = 'pg_class'::regclass AND part.deptype IN ('a', 'i')" \
	"  AND part.refobjid = ANY ('{%1$s}'::oid[]" \
	"   || ARRAY(SELECT relid::oid FROM unnest('{%1$s}'::oid[]) root, pg_partition_tree(root)))" \
	"  AND uses.refclassid = 'pg_proc'::regclass AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql')" \
	" HAVING count(*) > 0"

/* clang-format on */

#define EMPTY_PATH_SQL "SELECT pg_catalog.set_config('search_path', '', true)"
#define SAVEPOINT_SQL "SAVEPOINT table_copy"
#define ROLLBACK_SQL "ROLLBACK TO table_copy; RELEASE table_copy"

/* Quote a name always, since the source may reserve words that we do not. */
char *
quote_source_name(const char *name)
{
	const char *quoted = quote_identifier(name);

	return quoted == name ? psprintf("\"%s\"", name) : pstrdup(quoted);
}

static char *
table_name(const PublishedTable *table)
{
	return psprintf("%s.%s", quote_source_name(table->schema),
					quote_source_name(table->name));
}

static void
prepare_check(Connection *connection)
{
	if (connection->has_table_check)
		return;
	connection_run(connection, PREPARE_CHECK_SQL,
				   connection_version(connection) >= 140000 ? "inhdetachpending" :
															  "false");
	connection->has_table_check = true;
}

/*
 * Raise an error if DDL has changed one of the tables since the snapshot.
 * first is a command to send ahead of the checks, which saves a round trip.
 */
static void
require_unchanged(Connection *connection, const List *tables, const char *first)
{
	prepare_check(connection);
	foreach_ptr (const PublishedTable, table, tables)
	{
		const char *changed =
			connection_value(connection, "%s; " CHECK_SQL, first, table->oid,
							 quote_literal_cstr(table_name(table)),
							 quote_list(table->columns, quote_literal_cstr),
							 table->partitioned ? "true" : "false");

		if (changed)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("source table %s has changed its %s since the snapshot was taken",
						   quote_qualified_identifier(table->schema, table->name),
						   changed),
					errdetail(
						"Its rows can no longer be read as they were then."),
					errhint("Make the call again."));
		first = "";
	}
}

static void
widen_path(Connection *connection, const List *tables)
{
	List *schemas = NIL;

	foreach_ptr (const PublishedTable, table, tables)
		if (schemas == NIL || strcmp(llast(schemas), table->schema) != 0)
			schemas = lappend(schemas, table->schema);
	connection_run(connection, WIDEN_PATH_SQL, published_oids(tables),
				   quote_literal_cstr(quote_list(schemas, quote_source_name)));
}

/*
 * Return a query of a table's published rows, for table_query_send().  It
 * empties the search path again before it prints any value.
 */
char *
table_select(const PublishedTable *table, const char *select_list)
{
	return psprintf("SELECT %s FROM %s%s WHERE (" EMPTY_PATH_SQL
					") IS NOT NULL AND (%s)",
					select_list, table->partitioned ? "" : "ONLY ",
					table_name(table),
					table->row_filter ? table->row_filter : "true");
}

/*
 * Send the COPY of a query over these PublishedTables.  The caller waits with
 * connection_await(), reads the lines, and calls table_query_end().  The check
 * here only spares a read that is bound to fail.
 */
void
table_query_send(Connection *connection, const List *tables, const char *query)
{
	require_unchanged(connection, tables, SAVEPOINT_SQL);
	widen_path(connection, tables);
	connection_start(connection, psprintf("COPY (%s) TO STDOUT", query));
}

/*
 * Finish reading tables, after the last line.  The lines cannot be trusted to
 * cover the whole tables until this has returned.
 */
void
table_query_end(Connection *connection, const List *tables)
{
	require_unchanged(connection, tables, EMPTY_PATH_SQL);
	connection_exec(connection, ROLLBACK_SQL);
}

/*
 * Start the COPY of a table's rows, whose lines the caller reads.  order_by is
 * an ORDER BY clause, or empty.
 */
void
table_copy_begin(Connection *connection, const PublishedTable *table,
				 const char *order_by)
{
	const List *tables = list_make1(unconstify(PublishedTable *, table));
	char *columns = quote_list(table->columns, quote_source_name);

	if (table->subquery)
		connection_run(connection, "COPY (SELECT %s FROM %s) TO STDOUT",
					   columns, table->subquery);
	else if (!table->partitioned && !table->row_filter && !table->has_generated &&
			 table->columns != NIL && order_by[0] == '\0')
	{
		/* This form is not planned, so no index can get in its way. */
		require_unchanged(connection, tables, SAVEPOINT_SQL);
		connection_run(connection, "COPY %s (%s) TO STDOUT", table_name(table),
					   columns);
	}
	else
	{
		table_query_send(connection, tables,
						 psprintf("%s %s", table_select(table, columns),
								  order_by));
		connection_await(connection);
	}
}

/* Finish what table_copy_begin() has started, as table_query_end() does. */
void
table_copy_end(Connection *connection, const PublishedTable *table)
{
	if (table->subquery == NULL)
		table_query_end(connection,
						list_make1(unconstify(PublishedTable *, table)));
}
