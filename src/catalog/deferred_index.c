/*
 * deferred_index.c
 *		The indexes that a load has dropped, and has yet to build again.
 *
 * These are the rows of replapply.deferred_index. A row comes and goes in the
 * transactions that drop and build its index, so one of the two always exists.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "catalog/store.h"
#include "catalog/table_load.h"

/*
 * Only indexes that enforce nothing, and of which pg_get_indexdef() tells all
 * that there is to know.  The role $1 must be able to build them again.
 */
/* clang-format off */
#define DEFERRABLE_SQL \
	"SELECT $2, indrelid, c.relname, substr(pg_get_indexdef(indexrelid)," \
	"  length(format('CREATE INDEX %I ON %s ', c.relname, indrelid::regclass)) + 1)" \
	" FROM pg_index JOIN pg_class c ON c.oid = indexrelid" \
	" WHERE indrelid = ANY (" PARTITION_TREE_SQL ")" \
	"  AND relkind = 'i' AND NOT relispartition AND reltablespace = 0" \
	"  AND indisvalid AND NOT (indisunique OR indisexclusion OR indisclustered)" \
	"  AND pg_has_role($1::oid, relowner, 'USAGE') AND has_schema_privilege(relowner, relnamespace, 'CREATE')" \
	"  AND obj_description(indexrelid, 'pg_class') IS NULL" \
	"  AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = indexrelid AND attstattarget >= 0 AND attnum > 0" \
	"   AND indkey[attnum - 1] = 0)" \
	"  AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = indexrelid)" \
	"  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype IN ('e', 'x')" \
	"   AND objid IN (indexrelid, indrelid))" \
	" ORDER BY indexrelid"
/* clang-format on */

static DeferredIndex *
read_index(char **row)
{
	DeferredIndex *index = palloc(sizeof(DeferredIndex));

	*index = (DeferredIndex){atooid(row[0]), atooid(row[1]), row[2], row[3]};
	return index;
}

/*
 * List the DeferredIndexes that the current user could make of a table's
 * indexes.
 */
List *
deferrable_indexes(Oid relid)
{
	SqlResult result =
		sql_run(DEFERRABLE_SQL, oid_text(GetUserId()), oid_text(relid));
	List *indexes = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
		indexes = lappend(indexes, read_index(result.rows[i]));
	return indexes;
}

/* Keep the definition of an index that this transaction drops. */
void
deferred_index_add(const char *stream, const DeferredIndex *index)
{
	sql_run("INSERT INTO replapply.deferred_index VALUES ($1, $2::oid, $3::oid, $4, $5)"
			" ON CONFLICT (stream, relation, leaf, name) DO UPDATE SET definition = $5",
			stream, oid_text(index->relid), oid_text(index->leaf), index->name,
			index->definition);
}

/*
 * Remove and return an index that this transaction is to build, or NULL.  Given
 * a table, it is on that or a partition.  With only_if_due, its table must have
 * all its rows.
 */
DeferredIndex *
deferred_index_take(const char *stream, Oid relid, bool only_if_due)
{
	SqlResult result =
		sql_run("DELETE FROM replapply.deferred_index WHERE ctid = (SELECT ctid FROM replapply.deferred_index"
				" WHERE stream = $1 AND ($2::oid = 0 OR leaf::oid = ANY (" PARTITION_TREE_SQL
				")) AND (NOT $3::boolean OR relation IN (SELECT relation FROM replapply.table_load"
				"  WHERE stream = $1 AND step = 'index' AND retry_at IS NULL)) LIMIT 1 FOR UPDATE SKIP LOCKED)"
				" RETURNING relation::oid, leaf::oid, name, definition",
				stream, oid_text(relid), only_if_due ? "true" : "false");

	return result.nrows > 0 ? read_index(result.rows[0]) : NULL;
}

/* Is an index of a table, or of one of its partitions, deferred? */
bool
deferred_indexes_exist(const char *stream, Oid relid)
{
	return store_has_stream("deferred_index", stream) &&
		   sql_any("SELECT FROM replapply.deferred_index WHERE stream = $1 AND leaf::oid = ANY (" PARTITION_TREE_SQL
				   ") LIMIT 1",
				   stream, oid_text(relid));
}
