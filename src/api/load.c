/*
 * load.c
 *		repl_pull() and repl_load(), each of which may have to do the other.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "catalog/progress.h"
#include "catalog/source_tables.h"
#include "loader/loader.h"
#include "source/attach.h"
#include "source/follow.h"
#include "source/record.h"
#include "source/worker.h"

PG_FUNCTION_INFO_V1(repl_pull);
PG_FUNCTION_INFO_V1(repl_load);

#define NAP_MS 20

/* How often a table that goes stale during its load is loaded. */
#define MAX_PASSES 3

/* How often a pull goes on after the loads, or the DDL, that it has left. */
#define MAX_PULLS 10

/* A procedure is always in a transaction; work in memory that goes with it. */
static void
begin_in_procedure(Follower *follower)
{
	MemoryContextSwitchTo(CurTransactionContext);
}

static void
commit_in_procedure(Follower *follower)
{
	MemoryContextSwitchTo(follower->context);
	SPI_commit();
}

/* Is the stream started, and does a worker follow it? */
bool
stream_has_worker(const char *name)
{
	stream_lock(name, STREAM_LOCK_EDIT, 0, ShareLock);
	return attachment_read(name).started &&
		   stream_lock_holder(name, STREAM_LOCK_WORKER) != 0;
}

/*
 * Follow a stream up to its source's end, after begin_procedure().  Returns
 * false if that has left DDL to be followed.
 */
static bool
pull_stream(const char *name)
{
	Follower *follower = palloc(sizeof(Follower));

	*follower =
		(Follower){name, begin_in_procedure, commit_in_procedure, .once = true,
				   .context = context_create(CurrentMemoryContext,
											 "replapply follower")};

	/* What an earlier call of this session has met says nothing of this stream. */
	has_met_own_changes = false;
	(void) stream_lock_session(name, STREAM_LOCK_FOLLOW, true);
	PG_TRY();
	{
		commit_in_procedure(follower);
		follow(follower);
	}
	PG_FINALLY();
	{
		stream_unlock_session(name, STREAM_LOCK_FOLLOW);
		progress_set(PROGRESS_KIND, PROGRESS_NONE);
	}
	PG_END_TRY();
	return follower->inspection.is_settled;
}

static List *
tables_argument(FunctionCallInfo fcinfo, int n)
{
	List *relids = NIL;
	Datum *values;
	bool *nulls;
	int count = array_argument(fcinfo, n, &values, &nulls);

	for (int i = 0; i < count; i++)
	{
		if (nulls[i])
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("\"tables\" must not contain nulls"));
		(void) qualified_name(DatumGetObjectId(values[i])); /* it must exist */
		relids = lappend_oid(relids, DatumGetObjectId(values[i]));
	}
	return relids;
}

/*
 * The tables that are not known to be equal to their source, and no load has
 * begun on.
 */
static List *
unsettled_tables(const char *stream)
{
	return loadable_tables(stream,
						   source_tables_targets(stream, VERDICT_STALE |
															 VERDICT_UNVERIFIED));
}

/* The loader would refuse these too, but leave them stale. */
static List *
leave_out_unloadable(const List *relids, int elevel)
{
	List *loadable = NIL;

	foreach_oid (relid, relids)
	{
		if (keeps_rows_elsewhere(relid))
			report_rows_elsewhere(elevel, "load", relid);
		else
			loadable = lappend_oid(loadable, relid);
	}
	return loadable;
}

static List *
default_tables(const char *stream)
{
	List *relids = unsettled_tables(stream);

	foreach_ptr (StoredLoad, load, table_loads_read(stream))
		relids = lappend_oid(relids, load->relid);
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	return relids;
}

/*
 * List the loads of these tables that have failed.  Returns false if one is
 * still at work.
 */
static bool
list_failures(const char *stream, const IdMap *tables, List **failed)
{
	*failed = NIL;
	foreach_ptr (StoredLoad, load, table_loads_read(stream))
	{
		if (id_map_get(tables, load->relid) == NULL)
			continue;

		if (!load_has_failed(load))
			return false;
		*failed = lappend(*failed, load);
	}
	return true;
}

/*
 * Wait until each table is loaded or has failed, and list those that have
 * failed.  No lock and no snapshot is held while waiting.
 */
static List *
await_loads(const char *stream, const List *relids)
{
	MemoryContext context = CurrentMemoryContext;
	MemoryContext scratch = context_create(context, "replapply wait");
	IdMap tables = {context};
	List *failed;

	foreach_oid (relid, relids)
		id_map_put(&tables, relid, &tables);
	for (;; MemoryContextReset(scratch))
	{
		bool is_over;

		MemoryContextSwitchTo(scratch);
		source_require_attached(stream_get(stream));
		is_over = list_failures(stream, &tables, &failed);
		if (!is_over)
			loader_start(stream);
		MemoryContextSwitchTo(context);
		SPI_commit();
		if (is_over)
			return failed;
		nap(NAP_MS + list_length(relids) / 10);
	}
}

static void
report_failure(int level, const StoredLoad *load)
{
	const ErrorData *error = load->error;

	ereport(level, errcode(error->sqlerrcode),
			errmsg_internal("%s", error->message),
			error->detail ? errdetail_internal("%s", error->detail) : 0,
			error->hint ? errhint("%s", error->hint) : 0,
			errcontext("load of table %s", qualified_name(load->relid)));
}

/* Raise the first table's error, after warning of the others. */
static void
report_failures(const List *failed)
{
	ListCell *cell;

	for_each_from (cell, failed, 1)
		report_failure(WARNING, lfirst(cell));
	if (failed != NIL)
		report_failure(ERROR, linitial(failed));
}

/* Raise an error if a schema change is blocked. */
void
require_nothing_blocked(const char *stream)
{
	List *blocked = schema_changes_blocked(stream);
	char **first = blocked != NIL ? linitial(blocked) : NULL;

	if (first)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("a schema change of %s is blocked on stream \"%s\"",
					   first[0], stream),
				errdetail_internal("%s", first[1]),
				errhint("Change %s in repl_schema_changes has the statements. The other tables go on.",
						first[2]));
}

/* List the tables that a stream which applies DDL has to have loaded or altered. */
static List *
due_tables(const char *stream)
{
	List *loads = table_loads_read(stream);
	List *relids = loadable_tables(stream, stale_tables(stream, loads));

	foreach_ptr (const StoredLoad, load, loads)
		if (load_has_work(load))
			relids = lappend_oid(relids, load->relid);
	return relids;
}

/* Pull a stream that applies DDL, with the loads which that calls for. */
static void
pull_and_load(const char *stream)
{
	MemoryContext context = CurrentMemoryContext;
	int failures = 0;

	for (int pulls = 0; pulls < MAX_PULLS; pulls++)
	{
		bool is_settled = pull_stream(stream);
		List *relids;
		List *failed;

		MemoryContextSwitchTo(context);
		relids = due_tables(stream);
		if (relids == NIL && is_settled)
			break;
		table_loads_request(stream, relids);
		SPI_commit();
		failed = await_loads(stream, relids);

		/* The next pull may bring the DDL that a load has lacked. */
		failures = failed != NIL ? failures + 1 : 0;
		if (failures == MAX_PASSES)
		{
			require_nothing_blocked(stream);
			report_failures(failed);
		}
	}
	require_nothing_blocked(stream);
}

/* Apply, in this session, all that a stream's source has committed so far. */
Datum
repl_pull(PG_FUNCTION_ARGS)
{
	const Stream *stream = owned_stream_argument(fcinfo);
	const char *name = pstrdup(stream->name);

	source_require_attached(stream);
	begin_procedure(fcinfo, "repl_pull()");
	if (stream_has_worker(name))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("stream \"%s\" is started, so a worker follows it", name),
				errhint(
					"Wait for the worker with repl_wait(), or stop it with repl_stop()."));
	if (stream_applies_ddl(stream_get(name)))
		pull_and_load(name);
	else
		(void) pull_stream(name);
	SPI_finish();
	PG_RETURN_VOID();
}

/* Load tables from a stream's source in the background, and wait for that. */
Datum
repl_load(PG_FUNCTION_ARGS)
{
	const char *stream = pstrdup(owned_stream_argument(fcinfo)->name);
	List *relids = tables_argument(fcinfo, 1);

	source_require_attached(stream_get(stream));
	begin_procedure(fcinfo, "repl_load()");
	if (stream_applies_ddl(stream_get(stream)) && !stream_has_worker(stream))
		(void) pull_stream(stream);
	record_inspect(stream_get(stream));
	relids = PG_ARGISNULL(1) ? default_tables(stream) :
							   loadable_tables(stream, relids);
	relids = leave_out_unloadable(relids, PG_ARGISNULL(1) ? WARNING : ERROR);
	for (int pass = 1;; pass++)
	{
		List *failed;

		table_loads_request(stream, relids);
		SPI_commit();
		failed = await_loads(stream, relids);

		if (failed == NIL && !stream_has_worker(stream))
			(void) pull_stream(stream);
		report_failures(failed);

		record_inspect(stream_get(stream));
		relids =
			list_difference_oid(relids,
								list_difference_oid(relids,
													unsettled_tables(stream)));
		if (relids == NIL)
			break;
		if (pass == MAX_PASSES)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("table %s keeps going stale while it is loaded",
						   qualified_name(linitial_oid(relids))),
					errhint("See its reason in repl_stream_tables."));
	}
	record_warn(stream);
	SPI_finish();
	PG_RETURN_VOID();
}
