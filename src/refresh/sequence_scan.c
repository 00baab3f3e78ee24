/*
 * sequence_scan.c
 *		Find the furthest number that a sequence's columns hold.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/partition.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "id_map.h"
#include "refresh/sequences.h"
#include "subtransaction.h"
#include "target/target.h"

typedef struct ColumnScan
{
	const SequenceColumn *column;
	bool ascending;
	int64 first; /* of the range to search; moves on to each number found */
	int64 last;
	bool found;
} ColumnScan;

/*
 * Act as a relation's owner until owner_leave(), since planning runs index
 * expressions.  No policy may hide the furthest value.
 */
void
sequence_enter_owner(OwnerScope *scope, Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	Oid user;
	int security;

	owner_scope_init(scope);
	owner_enter(scope, rel->rd_rel->relowner, RelationGetNamespace(rel));
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(user, security | SECURITY_NOFORCE_RLS);
	relation_close(rel, NoLock);
	(void) set_config_option("row_security", "off", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
}

/* Run a query whose one row has a bigint, which may be NULL, and a boolean. */
Mark
sequence_query(const char *sql, bool *flag)
{
	Mark number;
	Datum values[2];
	bool nulls[2];

	SPI_connect();
	if (SPI_execute(sql, false, 1) != SPI_OK_SELECT || SPI_processed != 1)
		elog(ERROR, "could not run \"%s\"", sql);
	heap_deform_tuple(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, values,
					  nulls);
	number = (Mark){!nulls[0], nulls[0] ? 0 : DatumGetInt64(values[0])};
	*flag = !nulls[1] && DatumGetBool(values[1]);
	SPI_finish();
	return number;
}

static bool
is_number_type(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID ||
		   type == NUMERICOID || type == FLOAT4OID || type == FLOAT8OID;
}

/*
 * A query for the furthest number of the range in a column, and for whether it
 * has values that cannot be read as the sequence's numbers.
 */
static char *
scan_sql(const ColumnScan *scan)
{
	const SequenceColumn *column = scan->column;
	const char *name = quote_identifier(column->name);
	const char *table = qualified_name(column->relid);
	const char *furthest = scan->ascending ? "max" : "min";
	Oid type = getBaseType(
		get_atttype(column->relid, get_attnum(column->relid, column->name)));
	const char *in_range =
		psprintf("n OPERATOR(pg_catalog.>=) '%lld'::bigint AND n OPERATOR(pg_catalog.<=) '%lld'::bigint",
				 (long long) Min(scan->first, scan->last),
				 (long long) Max(scan->first, scan->last));

	if (column->is_computed && !column->owns)
		return psprintf("SELECT NULL::bigint, EXISTS (SELECT FROM %s WHERE %s IS NOT NULL)",
						table, name);
	if (is_number_type(type))
		return psprintf("SELECT pg_catalog.%s(n)::bigint, false FROM (SELECT %s FROM %s) t (n) WHERE %s",
						furthest, name, table, in_range);
	return psprintf("SELECT (pg_catalog.%s(n) FILTER (WHERE %s))::bigint, pg_catalog.bool_or(n IS NULL)"
					" FROM (SELECT CASE WHEN v OPERATOR(pg_catalog.~) '^-?[0-9]{1,40}$' THEN v::numeric END"
					" FROM (SELECT %s::text COLLATE pg_catalog.\"C\" FROM %s) t (v) WHERE v IS NOT NULL) t (n)",
					furthest, in_range, name, table);
}

static void
scan_column(void *arg)
{
	ColumnScan *scan = arg;
	const SequenceColumn *column = scan->column;
	OwnerScope scope;
	Mark furthest = {0};
	bool has_unreadable = false;

	/*
	 * The caller need not be able to read a table that the stream never writes.
	 */
	sequence_enter_owner(&scope, column->relid);
	if (column->in_stream || pg_class_aclcheck(column->relid, GetUserId(),
											   ACL_SELECT) == ACLCHECK_OK)
		furthest = sequence_query(scan_sql(scan), &has_unreadable);
	owner_leave(&scope);

	if (furthest.is_set)
	{
		scan->found = true;
		scan->first = furthest.value;
	}
	if (has_unreadable && column->in_stream && column->sequence->sources == NIL)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("cannot tell which numbers of sequence %s have been used",
					   qualified_name(column->sequence->relid)),
				errdetail("Column \"%s\" of table %s does not hold the plain numbers, and no sequence at a source feeds it.",
						  column->name, qualified_name(column->relid)),
				errhint("Set the sequence past the used numbers with setval()."));
}

/* Is it a partition's column that the scan of its parent covers? */
static bool
is_covered(const IdMap *columns_by_table, const SequenceColumn *column)
{
	const List *in_parent =
		get_rel_relispartition(column->relid) ?
			id_map_get(columns_by_table,
					   get_partition_parent(column->relid, true)) :
			NIL;

	foreach_ptr (SequenceColumn, parent, in_parent)
		if (strcmp(parent->name, column->name) == 0)
			return true;
	return false;
}

/* Find the furthest number from first to last in any column of the sequence. */
Mark
sequence_scan_columns(const LocalSequence *sequence, bool ascending,
					  int64 first, int64 last)
{
	ColumnScan scan = {.ascending = ascending, .first = first, .last = last};
	IdMap columns_by_table = {CurrentMemoryContext};

	foreach_ptr (SequenceColumn, column, sequence->columns)
		id_map_put(&columns_by_table, column->relid,
				   lappend(id_map_get(&columns_by_table, column->relid), column));
	foreach_ptr (const SequenceColumn, column, sequence->columns)
	{
		/*
		 * A source's sequence says more than values computed from its numbers.
		 */
		if ((column->is_computed && sequence->sources != NIL) ||
			is_covered(&columns_by_table, column))
			continue;

		/*
		 * Rolling back frees the table's lock, of which there may be too many.
		 */
		scan.column = column;
		run_and_roll_back(scan_column, &scan);
	}
	return (Mark){scan.found, scan.first};
}
