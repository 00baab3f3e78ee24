/*
 * table_copy.c
 *		Read one published table, whole, under a source's snapshot.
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
 */
#define CHANGED_SQL \
	"WITH RECURSIVE earlier (relid) AS (SELECT %1$u::oid UNION ALL" \
	"  SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = relid AND NOT inhdetachpending))" \
	"  FROM earlier WHERE %4$s)," \
	" present AS (SELECT %1$u::oid AS relid UNION SELECT relid FROM pg_partition_tree(%1$u) WHERE %4$s)" \
	" SELECT CASE" \
	" WHEN to_regclass(%2$s)::oid IS DISTINCT FROM %1$u::oid THEN 'name'" \
	" WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = %1$u::oid AND attname = ANY (%3$s)" \
	"  AND (pg_identify_object_as_address('pg_class'::regclass, attrelid, attnum)).object_names[3]" \
	"   IS DISTINCT FROM attname::text) THEN 'columns'" \
	" WHEN EXISTS (TABLE earlier EXCEPT TABLE present) OR EXISTS (SELECT FROM (TABLE present EXCEPT TABLE earlier) added" \
	"  WHERE pg_relation_size(relid) > 0) THEN 'partitions'" \
	" WHEN EXISTS (SELECT FROM earlier WHERE coalesce(pg_relation_filenode(relid), 0)" \
	"  <> (SELECT relfilenode FROM pg_class WHERE oid = relid)) THEN 'files' END"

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
	"  AND part.refobjid = ANY (%1$u::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(%1$u)))" \
	"  AND uses.refclassid = 'pg_proc'::regclass AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql')" \
	" HAVING count(*) > 0"

/* clang-format on */

#define EMPTY_PATH_SQL "SELECT pg_catalog.set_config('search_path', '', true)"

/* Always in quotes, since the source may reserve words that we do not. */
static char *
quote_name(const char *name)
{
	const char *quoted = quote_identifier(name);

	return quoted == name ? psprintf("\"%s\"", name) : pstrdup(quoted);
}

static char *
table_name(const PublishedTable *table)
{
	return psprintf("%s.%s", quote_name(table->schema), quote_name(table->name));
}

/*
 * Raise an error if DDL has changed the table since the snapshot.  first is a
 * command to send ahead of the check, which saves a round trip.
 */
static void
require_unchanged(Connection *connection, const PublishedTable *table,
				  const char *first)
{
	char *columns = psprintf("ARRAY[%s]::name[]",
							 quote_list(table->columns, quote_literal_cstr));
	char *check =
		psprintf(CHANGED_SQL, table->oid, quote_literal_cstr(table_name(table)),
				 columns, table->partitioned ? "true" : "false");
	const char *changed = connection_value(connection, "%s; %s", first, check);

	if (changed)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("source table %s has changed its %s since the snapshot was taken",
					   quote_qualified_identifier(table->schema, table->name),
					   changed),
				errdetail("Its rows can no longer be read as they were then."),
				errhint("Make the call again."));
}

static char *
copy_command(Connection *connection, const PublishedTable *table,
			 const char *order_by)
{
	char *columns = quote_list(table->columns, quote_name);

	if (table->subquery)
		return psprintf("COPY (SELECT %s FROM %s) TO STDOUT", columns,
						table->subquery);

	/*
	 * This form is not planned, so no index of the source's can get in its way.
	 */
	if (!table->partitioned && !table->row_filter && !table->has_generated &&
		table->columns != NIL && order_by[0] == '\0')
		return psprintf("COPY %s (%s) TO STDOUT", table_name(table), columns);

	/* The query empties the path again before it prints any value. */
	connection_run(connection, WIDEN_PATH_SQL, table->oid,
				   quote_literal_cstr(quote_name(table->schema)));
	return psprintf("COPY (SELECT %s FROM %s%s WHERE (" EMPTY_PATH_SQL
					") IS NOT NULL AND (%s) %s) TO STDOUT",
					columns, table->partitioned ? "" : "ONLY ",
					table_name(table),
					table->row_filter ? table->row_filter : "true", order_by);
}

/*
 * Start the COPY, whose lines the caller reads.  order_by is an ORDER BY
 * clause, or empty.  The check here only spares a read that is bound to fail.
 */
void
table_copy_begin(Connection *connection, const PublishedTable *table,
				 const char *order_by)
{
	if (table->subquery == NULL)
		require_unchanged(connection, table, "SAVEPOINT table_copy");
	connection_exec(connection, copy_command(connection, table, order_by));
}

/*
 * Finish reading a table, after its last line.  The lines cannot be trusted to
 * be the whole table until this has returned.
 */
void
table_copy_end(Connection *connection, const PublishedTable *table)
{
	if (table->subquery)
		return;
	require_unchanged(connection, table, EMPTY_PATH_SQL);
	connection_exec(connection, "ROLLBACK TO table_copy; RELEASE table_copy");
}
