/*
 * refresh.c
 *		repl_refresh(), repl_refresh_all() and repl_compare().
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "api/args.h"
#include "catalog/progress.h"
#include "refresh/reconcile.h"

PG_FUNCTION_INFO_V1(repl_refresh);
PG_FUNCTION_INFO_V1(repl_refresh_all);
PG_FUNCTION_INFO_V1(repl_compare);
PG_FUNCTION_INFO_V1(replapply_refresh_progress);

/* repl_compare() has the first four. */
enum
{
	ARG_TARGET,
	ARG_SOURCE,
	ARG_QUERY,
	ARG_STREAM,
	ARG_ORDER_BY,
	ARG_DELETE_EXTRA,
	ARG_ALLOW_EMPTY,
	ARG_FORCE,
	ARG_DRY_RUN
};

static const Outcome result_columns[] = {OUTCOME_INSERTED,	OUTCOME_UPDATED,
										 OUTCOME_DELETED,	OUTCOME_UNCHANGED,
										 OUTCOME_DUPLICATE, OUTCOME_FAILED};

static bool
flag_argument(FunctionCallInfo fcinfo, int n, const char *name)
{
	require_argument(fcinfo, n, name);
	return PG_GETARG_BOOL(n);
}

/* Before any lock is taken: a stranger must not hold writers up. */
static void
check_target(const Reconcile *r, const char *stream)
{
	AclMode needed =
		ACL_SELECT | (r->writes ? ACL_INSERT | ACL_UPDATE |
									  (r->delete_extra ? ACL_DELETE : 0) :
								  0);
	char *name = qualified_name(r->relid);
	Oid root;

	stream_require_use(stream_get(stream));
	if (is_own_table(r->relid) ||
		pg_class_aclmask(r->relid, GetUserId(), needed, ACLMASK_ALL) != needed)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(r->relid));

	root = multiwriter_root(r->relid);
	if (OidIsValid(root) && root != r->relid && r->report == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot refresh only a partition of multiwriter table %s",
					   qualified_name(root)),
				errdetail("Tombstones belong to the whole table."));
	if (r->writes && !r->force && !OidIsValid(root) &&
		table_is_shared(r->relid, stream))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot refresh shared table %s", name),
				errdetail(
					"A two-way stream or several streams write it, so it may hold rows and changes that this source lacks."),
				errhint(
					"To make it equal to this source all the same, pass force => true."));
}

static void
run_from_snapshot(Reconcile *r, SourceSnapshot *snapshot, List *tables,
				  const char *order_by)
{
	r->session = session_begin(snapshot->stream->name, "",
							   r->writes ? SESSION_APPLIES : SESSION_READS);
	r->source = rows_of_snapshot(snapshot, tables, order_by);
	r->is_exact = true;
	if (r->report == NULL && OidIsValid(multiwriter_root(r->relid)))
		open_tombstones(r, snapshot, tables);
	if (r->writes)
		store_boundary(snapshot, r->relid);
	reconcile(r);
}

static void
run_from_source(Reconcile *r, const char *stream, const char *order_by)
{
	SourceSnapshot *snapshot = pause_and_connect(stream, r->relid, r->writes);
	Position applied = bookmark_position(stream, "");
	Snapshot local = NULL;
	List *tables;

	/* A reader needs the pause only to note where the local rows stand. */
	if (!r->writes)
	{
		if (r->report)
			snapshot_copy_slot(snapshot);
		r->snapshot = local = RegisterSnapshot(GetLatestSnapshot());
		stream_unlock(stream, STREAM_LOCK_USE, ExclusiveLock);
	}
	snapshot_take(snapshot);
	tables = sources_among(snapshot,
						   published_tables(snapshot->connection,
											snapshot->stream, false),
						   r->relid);
	if (r->report)
		r->in_flight = in_flight_create(snapshot, tables, applied);
	run_from_snapshot(r, snapshot, tables, order_by);
	snapshot_close(snapshot);
	UnregisterSnapshot(local);
}

static void
run_for_table(Reconcile *r, FunctionCallInfo fcinfo, const char *order_by)
{
	const char *stream = stream_argument(fcinfo, ARG_STREAM);
	const char *query = text_argument(fcinfo, ARG_QUERY);

	require_argument(fcinfo, ARG_TARGET, "target");
	r->relid = PG_GETARG_OID(ARG_TARGET);
	check_target(r, stream);
	if (query && !PG_ARGISNULL(ARG_SOURCE))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("source and query cannot both be given"));
	if (!PG_ARGISNULL(ARG_SOURCE))
		query = psprintf("TABLE %s", qualified_name(PG_GETARG_OID(ARG_SOURCE)));
	if (query == NULL && stream_get(stream)->options.value[OPT_CONNINFO] == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("there is nothing to read rows from"),
				errhint(
					"Pass a source, a query, or a stream that has a conninfo."));

	if (query == NULL)
		run_from_source(r, stream, order_by);
	else
	{
		r->session = session_begin(stream, "",
								   r->writes ? SESSION_APPLIES : SESSION_READS);
		r->source = rows_of_query(query, order_by);
		reconcile(r);
	}
}

/* The progress must not outlive the call, however that ends. */
static Datum
with_progress(PGFunction function, FunctionCallInfo fcinfo)
{
	volatile Datum result;

	PG_TRY();
	{
		result = function(fcinfo);
	}
	PG_FINALLY();
	{
		progress_set(PROGRESS_KIND, PROGRESS_NONE);
	}
	PG_END_TRY();
	return result;
}

static Datum
refresh_table(FunctionCallInfo fcinfo)
{
	Reconcile r = {
		.writes = !flag_argument(fcinfo, ARG_DRY_RUN, "dry_run"),
		.delete_extra = flag_argument(fcinfo, ARG_DELETE_EXTRA, "delete_extra"),
		.allow_empty = flag_argument(fcinfo, ARG_ALLOW_EMPTY, "allow_empty"),
		.force = flag_argument(fcinfo, ARG_FORCE, "force"),
		.horizon = NO_HORIZON,
	};
	Datum values[lengthof(result_columns)];
	bool nulls[lengthof(result_columns)] = {0};

	if (r.writes)
		PreventCommandIfReadOnly("repl_refresh()");
	run_for_table(&r, fcinfo,
				  order_by_clause(text_argument(fcinfo, ARG_ORDER_BY)));
	for (int i = 0; i < (int) lengthof(result_columns); i++)
		values[i] = Int64GetDatum(r.session->tally.count[result_columns[i]]);
	return result_tuple(fcinfo, values, nulls);
}

Datum
repl_refresh(PG_FUNCTION_ARGS)
{
	return with_progress(refresh_table, fcinfo);
}

static void
refresh_one_of_all(Reconcile r, SourceSnapshot *snapshot, List *published)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "replapply refresh",
							  ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	const int64 *count;

	check_target(&r, snapshot->stream->name);
	run_from_snapshot(&r, snapshot, sources_among(snapshot, published, r.relid),
					  "");
	count = r.session->tally.count;
	ereport(NOTICE,
			errmsg("table %s: %lld inserted, %lld updated, %lld deleted, %lld unchanged, %lld failed",
				   qualified_name(r.relid), (long long) count[OUTCOME_INSERTED],
				   (long long) count[OUTCOME_UPDATED],
				   (long long) count[OUTCOME_DELETED],
				   (long long) count[OUTCOME_UNCHANGED],
				   (long long) count[OUTCOME_FAILED]));
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}

/* One snapshot and one transaction, so that the tables agree with each other. */
static Datum
refresh_all(FunctionCallInfo fcinfo)
{
	Reconcile r = {.writes = true,
				   .delete_extra = flag_argument(fcinfo, 1, "delete_extra"),
				   .allow_empty = flag_argument(fcinfo, 2, "allow_empty"),
				   .allow_both_empty = true,
				   .force = flag_argument(fcinfo, 3, "force"),
				   .horizon = NO_HORIZON};
	SourceSnapshot *snapshot;
	List *published;
	List *done = list_make1_oid(InvalidOid);
	ListCell *cell;

	PreventCommandIfReadOnly("repl_refresh_all()");
	PushActiveSnapshot(GetTransactionSnapshot());
	snapshot = pause_and_connect(stream_argument(fcinfo, 0), InvalidOid, true);
	snapshot_take(snapshot);
	published = published_tables(snapshot->connection, snapshot->stream, true);
	foreach (cell, published)
	{
		Oid relid = ((PublishedTable *) lfirst(cell))->target;
		Oid root = multiwriter_root(relid);

		r.relid = OidIsValid(root) ? root : relid;
		if (!list_member_oid(done, r.relid))
			refresh_one_of_all(r, snapshot, published);
		done = lappend_oid(done, r.relid);
	}
	snapshot_close(snapshot);
	PopActiveSnapshot();
	PG_RETURN_VOID();
}

Datum
repl_refresh_all(PG_FUNCTION_ARGS)
{
	return with_progress(refresh_all, fcinfo);
}

static void
report_difference(Reconcile *r, Difference difference, Target *target,
				  const Row *local, const Row *source)
{
	static const char *const names[] = {"missing", "extra", "differs",
										"in_flight"};
	ReturnSetInfo *result = r->report_to;
	Datum *columns = palloc(target->ncolumns * sizeof(Datum));
	int ncolumns = 0;
	Datum values[5] = {0};
	bool nulls[5] = {0};

	for (int i = 0; local && source && i < target->ncolumns; i++)
		if (row_comparable(target, source, i) &&
			!row_same_image(target, i, source, local))
			columns[ncolumns++] = CStringGetTextDatum(target->columns[i].name);

	set_jsonb(values, nulls, 0,
			  row_json(target, source ? source : local, ROW_KEY));
	values[1] = CStringGetTextDatum(names[difference]);
	values[2] = PointerGetDatum(
		construct_array(columns, ncolumns, TEXTOID, -1, false, TYPALIGN_INT));
	nulls[2] = ncolumns == 0;
	set_jsonb(values, nulls, 3, row_json(target, local, ROW_WHOLE));
	set_jsonb(values, nulls, 4, row_json(target, source, ROW_SENT));
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static Datum
compare_table(FunctionCallInfo fcinfo)
{
	Reconcile r = {.delete_extra = true,
				   .allow_empty = true,
				   .report = report_difference,
				   .report_to = fcinfo->resultinfo};

	InitMaterializedSRF(fcinfo, 0);
	run_for_table(&r, fcinfo, "");
	return (Datum) 0;
}

Datum
repl_compare(PG_FUNCTION_ARGS)
{
	return with_progress(compare_table, fcinfo);
}

/* No row, unless the process is refreshing or comparing. */
Datum
replapply_refresh_progress(PG_FUNCTION_ARGS)
{
	static const char *const phases[] = {"waiting for a snapshot",
										 "waiting for writers",
										 "reading",
										 "sorting",
										 "matching",
										 "deleting",
										 "writing"};
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	int64 progress[PROGRESS_SLOTS];

	InitMaterializedSRF(fcinfo, 0);
	if (progress_read(PG_GETARG_INT32(0), PROGRESS_REFRESHING, progress) &&
		progress[PROGRESS_PHASE] >= 0 &&
		progress[PROGRESS_PHASE] <= PHASE_WRITING)
	{
		Datum values[] = {ObjectIdGetDatum((Oid) progress[PROGRESS_RELATION]),
						  CStringGetTextDatum(
							  progress[PROGRESS_WRITES] ? "refresh" : "compare"),
						  CStringGetTextDatum(phases[progress[PROGRESS_PHASE]]),
						  Int64GetDatum(progress[PROGRESS_ROWS_READ]),
						  Int64GetDatum(progress[PROGRESS_ROWS_WRITTEN])};
		bool nulls[lengthof(values)] = {progress[PROGRESS_RELATION] ==
										InvalidOid};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
