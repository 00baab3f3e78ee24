/*
 * refresh.c
 *		repl_refresh(), repl_refresh_all() and repl_compare().
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "api/args.h"
#include "catalog/progress.h"
#include "refresh/load.h"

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
	return DatumGetBool(required_argument(fcinfo, n, name));
}

/*
 * Check the caller's rights before any lock, so that a stranger cannot hold
 * writers up.
 */
static void
check_target(const RefreshRequest *r, Oid relid)
{
	const char *stream = r->stream;
	AclMode needed =
		ACL_SELECT | (r->writes ? ACL_INSERT | ACL_UPDATE |
									  (r->delete_extra ? ACL_DELETE : 0) :
								  0);
	char *name = qualified_name(relid);
	Oid root;

	stream_require_use(stream_get(stream));
	if (is_own_table(relid) ||
		pg_class_aclmask(relid, GetUserId(), needed, ACLMASK_ALL) != needed)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(relid));

	root = multiwriter_root(relid);
	if (OidIsValid(root) && root != relid && r->report == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot refresh only a partition of multiwriter table %s",
					   qualified_name(root)),
				errdetail("Tombstones belong to the whole table."));
	if (r->writes && !r->force && !OidIsValid(root) &&
		table_is_shared(relid, stream))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot refresh shared table %s", name),
				errdetail(
					"A two-way stream or several streams write it, so it may hold rows and changes that this source lacks."),
				errhint(
					"Once no other writer has changes that this source lacks, pass force => true. To keep the rows of other sources, pass delete_extra => false too."));
}

static OutcomeCounts
run_for_table(const RefreshRequest *request, FunctionCallInfo fcinfo)
{
	const char *query = text_argument(fcinfo, ARG_QUERY);
	OutcomeCounts counts;
	Load *load;

	check_target(request, request->relid);
	if (query && !PG_ARGISNULL(ARG_SOURCE))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("source and query cannot both be given"));
	if (!PG_ARGISNULL(ARG_SOURCE))
		query = psprintf("TABLE %s", qualified_name(PG_GETARG_OID(ARG_SOURCE)));
	if (query)
		return reconcile_with_query(request, query);
	if (stream_get(request->stream)->options.value[OPT_CONNINFO] == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("there is nothing to read rows from"),
				errhint(
					"Pass a source, a query, or a stream that has a conninfo."));

	load = load_begin(request);
	load_prepare(load);
	counts = load_table(load, linitial(load->tables));
	load_end(load);
	return counts;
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
	RefreshRequest request = {
		stream_argument(fcinfo, ARG_STREAM),
		DatumGetObjectId(required_argument(fcinfo, ARG_TARGET, "target")),
		order_by_clause(text_argument(fcinfo, ARG_ORDER_BY)),
		.writes = !flag_argument(fcinfo, ARG_DRY_RUN, "dry_run"),
		.delete_extra = flag_argument(fcinfo, ARG_DELETE_EXTRA, "delete_extra"),
		.allow_empty = flag_argument(fcinfo, ARG_ALLOW_EMPTY, "allow_empty"),
		.force = flag_argument(fcinfo, ARG_FORCE, "force"),
	};
	OutcomeCounts counts;
	Datum values[lengthof(result_columns)];
	bool nulls[lengthof(result_columns)] = {0};

	if (request.writes)
		PreventCommandIfReadOnly("repl_refresh()");
	counts = run_for_table(&request, fcinfo);
	for (int i = 0; i < (int) lengthof(result_columns); i++)
		values[i] = Int64GetDatum(counts.of[result_columns[i]]);
	return result_tuple(fcinfo, values, nulls);
}

/* Make a table equal to its source, and return the counts. */
Datum
repl_refresh(PG_FUNCTION_ARGS)
{
	return with_progress(refresh_table, fcinfo);
}

static void
describe_table(void *name)
{
	errcontext("refresh of table %s", (const char *) name);
}

static void
refresh_one_of_all(Load *load, const TableLoad *table)
{
	char *name = qualified_name(table->relid);
	ErrorContextCallback frame = {error_context_stack, describe_table, name};
	OutcomeCounts counts;

	scratch_begin("replapply refresh");
	error_context_stack = &frame;
	counts = load_table(load, table);
	error_context_stack = frame.previous;
	ereport(NOTICE,
			errmsg("table %s: %lld inserted, %lld updated, %lld deleted, %lld unchanged, %lld failed",
				   name, (long long) counts.of[OUTCOME_INSERTED],
				   (long long) counts.of[OUTCOME_UPDATED],
				   (long long) counts.of[OUTCOME_DELETED],
				   (long long) counts.of[OUTCOME_UNCHANGED],
				   (long long) counts.of[OUTCOME_FAILED]));
	scratch_end();
}

/* One snapshot and one transaction, so that the tables agree with each other. */
static Datum
refresh_all(FunctionCallInfo fcinfo)
{
	RefreshRequest request = {stream_argument(fcinfo, 0),
							  InvalidOid,
							  "",
							  .writes = true,
							  .delete_extra =
								  flag_argument(fcinfo, 1, "delete_extra"),
							  .allow_empty =
								  flag_argument(fcinfo, 2, "allow_empty"),
							  .allow_both_empty = true,
							  .force = flag_argument(fcinfo, 3, "force")};
	Load *load;

	PreventCommandIfReadOnly("repl_refresh_all()");
	PushActiveSnapshot(GetTransactionSnapshot());
	load = load_begin(&request);
	foreach_ptr (TableLoad, table_load, load->tables)
		check_target(&request, table_load->relid);
	load_prepare(load);
	foreach_ptr (const TableLoad, loaded, load->tables)
		refresh_one_of_all(load, loaded);
	load_end(load);
	PopActiveSnapshot();
	PG_RETURN_VOID();
}

/* Make all of a stream's tables equal to its source. */
Datum
repl_refresh_all(PG_FUNCTION_ARGS)
{
	return with_progress(refresh_all, fcinfo);
}

static void
report_difference(void *arg, Difference difference, Target *target,
				  const Row *local, const Row *source)
{
	static const char *const names[] = {"missing", "extra", "differs",
										"in_flight"};
	ReturnSetInfo *result = arg;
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
	RefreshRequest request = {stream_argument(fcinfo, ARG_STREAM),
							  DatumGetObjectId(required_argument(fcinfo,
																 ARG_TARGET,
																 "target")),
							  "",
							  .delete_extra = true,
							  .allow_empty = true,
							  .report = report_difference,
							  .report_arg = fcinfo->resultinfo};

	InitMaterializedSRF(fcinfo, 0);
	(void) run_for_table(&request, fcinfo);
	return (Datum) 0;
}

/* List the rows in which a table differs from its source. */
Datum
repl_compare(PG_FUNCTION_ARGS)
{
	return with_progress(compare_table, fcinfo);
}

/* The progress of a process, if it is refreshing or comparing. */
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
