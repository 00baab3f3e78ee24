/*
 * job.c
 *		Claim and do the tasks of a round, until none is left.
 *
 * The loader is one job, and launches the others. They share nothing but the
 * exported snapshot and our tables, so any of them may be killed at any time.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/timestamp.h"

#include "loader/loader.h"
#include "source/worker.h"

#define NAP_MS 20
#define ERROR_NAP_MS 1000

/* A finished table waits at most about this long for others to end with it. */
#define ENDING_INTERVAL_MS 1000

/* What the loader passes to a job that it launches. */
#define JOB_CONSTANTS_SIZE offsetof(Job, context)

StaticAssertDecl(JOB_CONSTANTS_SIZE <= BGW_EXTRALEN,
				 "a job's constants must fit in bgw_extra");

PGDLLEXPORT void replapply_job_main(Datum database);

static void
do_table_step(Job *job, const StoredLoad *load)
{
	job->relid = load->relid;
	if (load->step == STEP_PLAN)
		plan_table(job);
	else if (load->step == STEP_COPY)
		end_copy(job);
	else if (load->step == STEP_REPAIR)
		repair_table(job);
	else
	{
		if (load->step == STEP_TIGHTEN)
			run_later_statements(stream_get(job->stream), load->relid,
								 load->statements);
		table_loads_set_step(job->stream, list_make1_oid(load->relid),
							 STEP_CATCH_UP, load->boundary);
	}
}

/* Do one task, if any can be claimed.  Tables that are further on come first. */
static bool
do_task(Job *job)
{
	const DeferredIndex *index;
	const StoredLoad *load;
	LoadRange range;

	if (catch_up_one(job))
		return true;
	if ((load = table_load_claim(job->stream, job->boundary)) != NULL)
		do_table_step(job, load);
	else if ((index = deferred_index_take(job->stream, InvalidOid, true)) != NULL)
	{
		job->relid = index->relid;
		build_deferred_index(index);
	}
	else if (load_range_claim(job->stream, job->boundary, &range))
	{
		job->relid = range.relid;
		copy_range(job, &range);
	}
	else
		return false;
	return true;
}

static void
work_once(Job *job)
{
	bool is_due =
		TimestampDifferenceExceeds(job->ended_at, GetCurrentTimestamp(),
								   ENDING_INTERVAL_MS);

	job->is_idle = false;
	if (!is_due && do_task(job))
	{
		/* A crash may undo a task.  Only the end of a load has to be durable. */
		(void) set_config_option("synchronous_commit", "off", PGC_USERSET,
								 PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0,
								 false);
		return;
	}
	job->ended_at = GetCurrentTimestamp();
	if (end_loads(job) || is_due)
		return;
	job->is_idle = true;
	job->is_done = !table_loads_have_work(job->stream, job->boundary);
}

/* Work until no table can get further in this round. */
void
job_run(Job *job)
{
	MemoryContext context =
		context_create(CurrentMemoryContext, "replapply task");
	MemoryContext previous = MemoryContextSwitchTo(context);

	for (job->is_done = false; !job->is_done; MemoryContextReset(context))
	{
		ErrorData *error = task_try(job, work_once);

		/* An error that is no table's ends the round for this job. */
		if (error && !OidIsValid(job->relid))
		{
			nap(ERROR_NAP_MS);
			break;
		}

		/* The loader does without a job that cannot connect. */
		if (error && job->is_helper && job->is_connecting)
			break;
		if (error)
			task_fail(job, list_make1_oid(job->relid), error);
		else if (job->is_idle && !job->is_done)
			nap(NAP_MS);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	MemoryContextReset(job->context);
	job->load = NULL;
}

/* Launch up to count more jobs for the round; fewer if no worker is free. */
void
jobs_launch(const Job *job, int count)
{
	BackgroundWorker description;

	describe_worker(&description, "replapply_job_main", "replapply load job",
					MyDatabaseId);
	snprintf(description.bgw_name, sizeof(description.bgw_name),
			 "replapply load job for stream %s", job->stream);
	description.bgw_restart_time = BGW_NEVER_RESTART;
	memcpy(description.bgw_extra, job, JOB_CONSTANTS_SIZE);
	while (count-- > 0 && RegisterDynamicBackgroundWorker(&description, NULL))
		CHECK_FOR_INTERRUPTS();
}

/* Help with one round.  This is a job's entry point. */
void
replapply_job_main(Datum database)
{
	Job job = {.is_helper = true};

	memcpy(&job, MyBgworkerEntry->bgw_extra, JOB_CONSTANTS_SIZE);
	process_connect(DatumGetObjectId(database));
	MemoryContextSwitchTo(TopMemoryContext);
	job.context = context_create(TopMemoryContext, "replapply job");
	job_run(&job);
}
