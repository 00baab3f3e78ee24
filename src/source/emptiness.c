/*
 * emptiness.c
 *		Tell whether tables have rows, here and at the source, without waiting
 *		long for a lock.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "source/reading.h"
#include "source/snapshot.h"
#include "storage/storage.h"

/*
 * Pages tell of emptiness with no right to read.  They, like rows, are those of
 * the present file, which must be the one that the snapshot knows.
 */
/* clang-format off */
#define SAME_FILES_SQL \
	"NOT EXISTS (SELECT FROM unnest('%s'::oid[], '%s'::oid[]) part (relid, file)" \
	" WHERE pg_relation_filenode(relid) IS DISTINCT FROM file)"

#define NO_PAGES_SQL \
	"SELECT relid FROM unnest('%s'::oid[], '%s'::oid[]) part (relid, file)" \
	" WHERE CASE WHEN pg_relation_size(relid) = 0 THEN pg_relation_filenode(relid) = file END"
/* clang-format on */

/* The leaves of some tables, as two lists of equal length. */
typedef struct Leaves
{
	List *oids;
	List *files;
} Leaves;

/* List a target and the tables that it is a partition of, the nearest first. */
List *
target_lineage(Oid relid)
{
	if (!OidIsValid(relid))
		return NIL;
	return lcons_oid(relid, get_rel_relispartition(relid) ?
								get_partition_ancestors(relid) :
								NIL);
}

/* Tell whether a target has rows.  With InvalidOid, there are none. */
Rows
target_rows(Oid relid)
{
	Rows rows = ROWS_NONE;

	if (!OidIsValid(relid))
		return rows;
	PushActiveSnapshot(GetLatestSnapshot());
	foreach_oid (member, table_and_partitions(relid, NoLock))
	{
		char kind = get_rel_relkind(member);

		if (kind == RELKIND_PARTITIONED_TABLE)
			continue;
		if (kind != RELKIND_RELATION)
			rows = ROWS_PERHAPS;
		else if (!ConditionalLockRelationOid(member, AccessShareLock))
			rows = ROWS_LOCKED;
		else
		{
			if (table_has_rows(member))
				rows = ROWS_SOME;
			UnlockRelationOid(member, AccessShareLock);
		}
		if (rows == ROWS_SOME)
			break;
	}
	PopActiveSnapshot();
	return rows;
}

static void
add_leaves(Leaves *leaves, const ObservedTable *table)
{
	foreach_ptr (const RecordedPart, part, table->shape.parts)
	{
		if (!OidIsValid(part->file))
			continue;
		leaves->oids = lappend_oid(leaves->oids, part->oid);
		leaves->files = lappend_oid(leaves->files, part->file);
	}
}

/*
 * Run a query under a savepoint, whose rollback releases its locks.  Returns
 * its first column, or sets *failure to what its failure says of the rows.
 */
static List *
try_query(Connection *connection, const char *sql, Rows *failure)
{
	bool failed = connection_try_exec(connection,
									  psprintf("SAVEPOINT emptiness; %s", sql));
	const PGresult *result = connection->link.result;
	List *values = NIL;

	if (failed)
		*failure = strcmp(PQresultErrorField(result, PG_DIAG_SQLSTATE),
						  unpack_sql_state(ERRCODE_LOCK_NOT_AVAILABLE)) == 0 ?
					   ROWS_LOCKED :
					   ROWS_PERHAPS;
	for (int i = 0; !failed && i < PQntuples(result); i++)
		values = lappend(values, pstrdup(PQgetvalue(result, i, 0)));
	connection_exec(connection, "ROLLBACK TO emptiness; RELEASE emptiness");
	return values;
}

static Rows
ask_for_row(Connection *connection, const ObservedTable *table)
{
	const RecordedTable *shape = &table->shape;
	Leaves leaves = {0};
	Rows rows = ROWS_PERHAPS;
	List *answer;

	add_leaves(&leaves, table);
	answer =
		try_query(connection,
				  psprintf("SELECT CASE WHEN EXISTS (SELECT FROM %s%s.%s) THEN 'some' WHEN " SAME_FILES_SQL
						   " THEN 'none' ELSE 'changed' END",
						   list_length(shape->parts) == 1 ? "ONLY " : "",
						   quote_source_name(shape->name.schema),
						   quote_source_name(shape->name.name),
						   oids_text(leaves.oids), oids_text(leaves.files)),
				  &rows);
	if (answer == NIL)
		return rows;

	/* To find a row that passes a filter could take a whole scan. */
	if (strcmp(linitial(answer), "some") == 0)
		return shape->row_filter ? ROWS_PERHAPS : ROWS_SOME;
	return strcmp(linitial(answer), "none") == 0 ? ROWS_NONE : ROWS_LOCKED;
}

/*
 * Set source_rows for these ObservedTables, and has_no_pages for their parts.
 * The connection is in the transaction that has read them.
 */
void
source_rows_read(Connection *connection, const List *observed)
{
	IdMap pageless = {CurrentMemoryContext};
	Leaves leaves = {0};
	Rows failure = ROWS_PERHAPS;

	if (observed == NIL)
		return;
	foreach_ptr (const ObservedTable, table, observed)
		add_leaves(&leaves, table);
	foreach_ptr (char, oid,
				 try_query(connection,
						   psprintf(NO_PAGES_SQL, oids_text(leaves.oids),
									oids_text(leaves.files)),
						   &failure))
		id_map_put(&pageless, atooid(oid), oid);

	foreach_ptr (ObservedTable, table, observed)
	{
		bool has_pages = false;

		foreach_ptr (RecordedPart, part, table->shape.parts)
		{
			part->has_no_pages =
				!OidIsValid(part->file) || id_map_get(&pageless, part->oid);
			has_pages |= !part->has_no_pages;
		}
		if (!has_pages)
			table->source_rows = ROWS_NONE;
		else if (failure == ROWS_LOCKED)
			table->source_rows = ROWS_LOCKED;
		else
			table->source_rows = ask_for_row(connection, table);
	}
}
