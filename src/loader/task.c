/*
 * task.c
 *		Run one task of a load as a transaction, and record its failure.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/ipc.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/extension.h"
#include "catalog/progress.h"
#include "catalog/source.h"
#include "catalog/source_tables.h"
#include "catalog/table_options.h"
#include "loader/loader.h"
#include "source/worker.h"

/* The wait before a table is tried again doubles, from a second to this. */
#define MAX_RETRY_DOUBLINGS 8

/* So often, DDL at the source makes a table start again without a word. */
#define QUIET_RETRIES 5

/* Begin a task's transaction, or exit if the stream has nothing to load from. */
static void
begin_task(const Job *job)
{
	(void) process_begin(job->stream);

	/* Wait for an editor of the stream, who may be dropping it. */
	stream_lock(job->stream, STREAM_LOCK_EDIT, 0, ShareLock);
	stream_lock(job->stream, STREAM_LOCK_LOAD_JOB, 0, ShareLock);
	stream_unlock(job->stream, STREAM_LOCK_EDIT, ShareLock);
	if (!extension_exists() || !attachment_read(job->stream).attached)
		proc_exit(0);
	if (job->load)
		snapshot_renew(job->load->snapshot);
	PushActiveSnapshot(GetTransactionSnapshot());
}

static void
describe_task(void *arg)
{
	const Job *job = arg;

	if (OidIsValid(job->relid))
		errcontext("load of the table with OID %u, for stream \"%s\"",
				   job->relid, job->stream);
}

/*
 * Do work in a transaction.  If it fails, the job's connection is closed, and
 * the error is logged, and returned in the current memory context.
 */
ErrorData *
task_try(Job *job, void (*work)(Job *job))
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	job->relid = InvalidOid;
	job->is_refused = job->is_connecting = false;
	PG_TRY();
	{
		ErrorContextCallback frame = {error_context_stack, describe_task, job};

		error_context_stack = &frame;
		process_attend_to_server();
		begin_task(job);
		work(job);
		PopActiveSnapshot();
		process_commit(context);
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		EmitErrorReport();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		MemoryContextSwitchTo(context);
		MemoryContextReset(job->context);
		job->load = NULL;
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	progress_set(PROGRESS_KIND, PROGRESS_NONE);
	return error;
}

static void
record_failure(const Job *job, const StoredLoad *table, const ErrorData *error)
{
	List *relids = list_make1_oid(table->relid);
	int64 delay_ms = INT64CONST(1000)
					 << Min(table->failures, MAX_RETRY_DOUBLINGS);

	/* The next try may be refused, and must not then apply what these rows hold. */
	if (table->step == STEP_CATCH_UP && table->boundary != InvalidXLogRecPtr)
		table_boundaries_set(job->stream, relids, table->boundary);

	if (job->is_refused)
	{
		if (load_is_parked(table))
			source_tables_note_unloaded(job->stream, relids, PG_UINT64_MAX);
		table_load_fail(job->stream, table->relid, error, 0);
		table_loads_set_step(job->stream, relids,
							 load_is_parked(table) ? STEP_RELEASE : STEP_REFUSED,
							 InvalidXLogRecPtr);
		return;
	}

	/* The snapshot is no good for this table, but the next may well be. */
	if (error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE &&
		load_is_parked(table) && table->step != STEP_TIGHTEN &&
		table->failures < QUIET_RETRIES)
	{
		table_load_fail(job->stream, table->relid, error, 0);
		table_loads_set_step(job->stream, relids, STEP_PLAN, InvalidXLogRecPtr);
		return;
	}

	/*
	 * A unique value may have moved since an older range was read.  A repair
	 * copes.
	 */
	if (table->step == STEP_COPY &&
		(error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION ||
		 error->sqlerrcode == ERRCODE_EXCLUSION_VIOLATION) &&
		load_ranges_progress(job->stream, table->relid, table->boundary).has_older)
	{
		load_ranges_drop_uncopied(job->stream, table->relid);
		return;
	}

	/* A change may fail for want of the load, so keep the refusal's remedy. */
	if (table->step == STEP_RELEASE && table->error)
	{
		ErrorData *remedied = palloc_copy(*error);

		remedied->hint = table->error->hint;
		error = remedied;
	}
	table_load_fail(job->stream, table->relid, error,
					TimestampTzPlusMilliseconds(GetCurrentTimestamp(), delay_ms));
}

/* Record that these tables have met an error, unless loads_pause() sent it. */
void
task_fail(Job *job, const List *relids, const ErrorData *error)
{
	MemoryContext context = CurrentMemoryContext;

	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED &&
		stream_is_locked(job->stream, STREAM_LOCK_EDIT))
		return;
	begin_task(job);
	foreach_ptr (const StoredLoad, table, table_loads_read(job->stream))
	{
		/* Another job may have failed on the same table. */
		if (list_member_oid(relids, table->relid) && !load_has_failed(table))
			record_failure(job, table, error);
	}
	PopActiveSnapshot();
	process_commit(context);
}

/* What the task's table is read from, connecting to the source if need be. */
TableLoad *
task_table_load(Job *job)
{
	if (job->load == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(job->context);
		List *relids = NIL;

		foreach_ptr (StoredLoad, load, table_loads_read(job->stream))
			if (load->boundary == job->boundary)
				relids = lappend_oid(relids, load->relid);
		job->is_connecting = true;
		job->load = load_attach(&job->request,
								snapshot_import(stream_get(job->stream),
												job->snapshot, job->boundary),
								relids);
		job->is_connecting = false;
		MemoryContextSwitchTo(previous);
	}
	return id_map_get(&job->load->tables_by_oid, job->relid);
}

/* Move the task's table on to a step of this round. */
void
task_set_step(const Job *job, LoadStep step)
{
	table_loads_set_step(job->stream, list_make1_oid(job->relid), step,
						 job->boundary);
}
