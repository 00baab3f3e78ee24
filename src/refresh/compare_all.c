/*
 * compare_all.c
 *		Compare all of a stream's tables with one snapshot of its source.
 *
 * Each table is compared in a subtransaction that is rolled back. That frees
 * its locks, of which there would be too many, and lets the rest go on if it
 * fails.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "apply/route.h"
#include "refresh/compare_all.h"
#include "refresh/load.h"
#include "source/record.h"
#include "subtransaction.h"

typedef struct Comparer
{
	ComparisonReport report;
	void *report_arg;
	Load *load;

	/* What is being worked on. */
	const PublishedTable *source;
	const TableLoad *table;
	TableComparison result;
} Comparer;

/* Do work, and return its error, unless that must end the whole call. */
static ErrorData *
try_for_table(void (*work)(void *arg), Comparer *comparer)
{
	ErrorData *error = try_in_subtransaction(work, comparer);
	int category = error ? ERRCODE_TO_CATEGORY(error->sqlerrcode) : 0;

	if (category == ERRCODE_OPERATOR_INTERVENTION ||
		category == ERRCODE_CONNECTION_EXCEPTION)
		ReThrowError(error);
	return error;
}

/* Raise the error that the stream would stop at for this source table. */
static void
check_source_table(void *arg)
{
	const Comparer *comparer = arg;
	const SourceSnapshot *snapshot = comparer->load->snapshot;
	const PublishedTable *source = comparer->source;

	published_check_columns(snapshot->stream, source);
	if (!OidIsValid(source->target))
		(void) route_to_target(snapshot->stream, source->schema, source->name,
							   false);
	else if (snapshot->source.same_database)
		route_check_not_source(snapshot->stream, source->target, source->schema,
							   source->name);
}

/* List the targets to compare, and report the source tables that cannot be. */
static List *
choose_targets(Comparer *comparer)
{
	const SourceSnapshot *snapshot = comparer->load->snapshot;
	List *published =
		published_tables(snapshot->connection, snapshot->stream, false);
	IdMap targets = {CurrentMemoryContext};
	IdMap refused = {CurrentMemoryContext};
	List *relids = NIL;

	foreach_ptr (PublishedTable, source, published)
		id_map_put(&targets, source->target, source);
	foreach_ptr (PublishedTable, source, published)
	{
		TableComparison result = {outermost_target(&targets, source->target)};

		comparer->source = source;
		result.error = try_for_table(check_source_table, comparer);
		if (result.error == NULL ||
			(OidIsValid(result.relid) && id_map_get(&refused, result.relid)))
			continue;
		id_map_put(&refused, result.relid, source);
		comparer->report(comparer->report_arg, &result);
	}
	foreach_ptr (const PublishedTable, source, published)
	{
		Oid relid = outermost_target(&targets, source->target);

		if (OidIsValid(relid) && id_map_get(&refused, relid) == NULL)
			relids = lappend_oid(relids, relid);
	}
	return relids;
}

/* Has the table been given a new file since the snapshot? */
static bool
was_rewritten(Oid relid, Snapshot snapshot)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	HeapTuple now = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	HeapTuple then;
	ScanKeyData key;
	SysScanDesc scan;
	bool rewritten;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, snapshot, 1, &key);
	then = systable_getnext(scan);
	rewritten = now && then &&
				((Form_pg_class) GETSTRUCT(now))->relfilenode !=
					((Form_pg_class) GETSTRUCT(then))->relfilenode;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return rewritten;
}

/* The table is locked long after the snapshot, to which a new file is empty. */
static void
lock_as_of(Oid relid, Snapshot snapshot)
{
	lock_table(relid, AccessShareLock);
	foreach_oid (member, table_and_partitions(relid, NoLock))
		if (was_rewritten(member, snapshot))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("table %s has been truncated or rewritten since the comparison began",
						   qualified_name(member)),
					errhint("Make the call again."));
}

static void
count_difference(void *arg, Difference difference, Target *target,
				 const Row *local, const Row *source)
{
	TableComparison *result = arg;

	if (difference == DIFFERENCE_IN_FLIGHT)
		result->in_flight++;
	else
		result->differing++;
}

static void
compare_table(void *arg)
{
	Comparer *comparer = arg;
	Load *load = comparer->load;
	Oid relid = comparer->table->relid;
	OutcomeCounts counts;
	int64 paired;

	refresh_check_rights(load->request, relid);
	show_phase(relid, false, PHASE_LOCKING);
	lock_as_of(relid, load->local);
	counts = load_table(load, comparer->table);
	paired = counts.of[OUTCOME_UNCHANGED] + counts.of[OUTCOME_UPDATED];
	comparer->result.source_rows = paired + counts.of[OUTCOME_INSERTED];
	comparer->result.local_rows = paired + counts.of[OUTCOME_DELETED];
}

static void
compare_and_unlock(void *arg)
{
	run_and_roll_back(compare_table, arg);
}

/*
 * Compare and report one table.  Returns whether it is proven to follow.  Equal
 * rows alone do not prove that: a change that is still to come may be in them
 * already, and would then be applied twice.
 */
static bool
verify_table(Comparer *comparer, const TableLoad *table)
{
	Load *load = comparer->load;
	TableComparison *result = &comparer->result;
	bool is_settled = !table->is_parked && !table->has_queued &&
					  !in_flight_comes_next(load->in_flight, table);
	bool is_equal;

	scratch_begin("replapply compared table");
	comparer->table = table;
	*result = (TableComparison){table->relid};
	result->error = try_for_table(compare_and_unlock, comparer);
	if (result->error)
	{
		snapshot_recover(load->snapshot);
		in_flight_discard(load->in_flight, table);
	}
	is_equal = !result->error && result->differing + result->in_flight == 0;
	comparer->report(comparer->report_arg, result);
	scratch_end();
	return is_equal && is_settled;
}

/*
 * Report on each of a stream's tables.  Unless the transaction is read-only,
 * the record learns which are proven to follow their source, and which differ.
 */
void
compare_all(const char *stream, ComparisonReport report, void *arg)
{
	Comparer comparer = {report, arg};
	RefreshRequest request = {stream,
							  InvalidOid,
							  "",
							  .delete_extra = true,
							  .allow_empty = true,
							  .report = count_difference,
							  .callback_arg = &comparer.result};
	Load *load = comparer.load = load_open(&request);
	List *relids = choose_targets(&comparer);
	List *verified = NIL;
	List *differing = NIL;

	if (relids != NIL)
		load_list_tables(load, relids);
	load_prepare(load);
	snapshot_allow_recovery(load->snapshot);
	foreach_ptr (const TableLoad, table, load->tables)
	{
		if (verify_table(&comparer, table))
			verified = list_concat(verified, table->sources);
		else if (comparer.result.differing > 0)
			differing = lappend_oid(differing, table->relid);
	}
	if (differing != NIL && !XactReadOnly)
		source_tables_note_differing(stream, differing);
	if (verified != NIL && !XactReadOnly)
		record_verified(load->snapshot, verified, PROOF_COMPARED);
	load_end(load);
}
