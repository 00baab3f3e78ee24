/*
 * loader.c
 *		The background worker that loads a stream's tables, in rounds.
 *
 * A round parks the changes of the tables that are due, and then takes one
 * snapshot for them all. So each change is either in the snapshot or parked.
 * The loader exits when no table is left. If it is killed, the postmaster
 * starts another, whose first round goes on from what has been committed.
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "loader/loader.h"
#include "source/record.h"
#include "source/worker.h"

#define NAP_MS 100
#define BEHIND_RETRY_MS 2000

PGDLLEXPORT void replapply_loader_main(Datum database);

typedef struct Round
{
	Job job; /* must be first */
	MemoryContext context;
	bool has_loads; /* some table is yet to be loaded, now or later */
	bool has_work;
	int njobs;
	List *pausing; /* OIDs of the tables that the stream waits for */
	Oid next;	   /* among those */
	List *parked;  /* OIDs of those that need the snapshot */
	SourceSnapshot *snapshot;
} Round;

/*
 * Must the stream wait while the table is loaded?  It must if triggers or
 * foreign keys would notice changes being put off, or if others write the table.
 */
static bool
needs_pause(const Stream *stream, Oid relid)
{
	return option_choice(&stream->options, OPT_FIRE_TRIGGERS) == CHOICE_ALL ||
		   OidIsValid(multiwriter_root(relid)) ||
		   table_is_shared(relid, stream->name);
}

/* A table that has all its rows needs none, unless it has failed to catch up. */
static bool
needs_snapshot(const StoredLoad *load)
{
	return load->step < STEP_INDEX ||
		   (load->step == STEP_CATCH_UP && load->retry_at != 0);
}

/* Sort out the tables that are due, and park those that need the snapshot. */
static void
begin_round(Job *job)
{
	Round *round = (Round *) job;
	const Stream *stream = stream_get(job->stream);
	List *due = NIL;

	/* The jobs of a loader that was killed may still be at work. */
	stream_lock(job->stream, STREAM_LOCK_LOAD_JOB, 0, ExclusiveLock);
	request_stale_tables(stream);
	MemoryContextSwitchTo(round->context);
	foreach_ptr (const StoredLoad, load, table_loads_read(job->stream))
	{
		round->has_loads |= load_has_work(load);
		if (!load_has_work(load) || load->retry_at > GetCurrentTimestamp())
			continue;
		due = lappend_oid(due, load->relid);
		if (load->step == STEP_WAITING && needs_pause(stream, load->relid))
			round->pausing = lappend_oid(round->pausing, load->relid);
		else if (needs_snapshot(load))
			round->parked = lappend_oid(round->parked, load->relid);
	}

	round->has_work = due != NIL;
	round->njobs = (int) Min(option_integer(&stream->options, OPT_LOAD_JOBS),
							 max_worker_processes);
	if (round->parked != NIL)
	{
		hold_stream_still(job->stream);
		table_loads_set_step(job->stream, round->parked, STEP_PLAN,
							 InvalidXLogRecPtr);
	}
	if (due != NIL)
		table_loads_resume(job->stream, due);
}

/* Leave out the tables that the snapshot has in a shape that they are yet to get. */
static void
put_off_tables_behind(Round *round)
{
	const char *stream = round->job.stream;
	List *behind =
		targets_behind(round->snapshot->connection, round->snapshot->stream);
	List *ready = NIL;

	foreach_ptr (const StoredLoad, load, table_loads_read(stream))
	{
		/* The follower may also have blocked it since the round began. */
		if (!list_member_oid(round->parked, load->relid) ||
			load->step != STEP_PLAN)
			continue;
		if (list_member_oid(behind, load->relid))
			table_load_fail(stream, load->relid,
							target_behind_error(stream, load->relid),
							TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
														BEHIND_RETRY_MS));
		else
			ready = lappend_oid(ready, load->relid);
	}
	round->parked = ready;
}

/*
 * Take and export the snapshot, which its connection keeps for the whole round.
 */
static void
take_snapshot(Job *job)
{
	Round *round = (Round *) job;
	List *sources = NIL;

	MemoryContextSwitchTo(round->context);
	round->snapshot = snapshot_connect(stream_get(job->stream));
	snapshot_take(round->snapshot);
	strlcpy(job->snapshot, snapshot_export(round->snapshot),
			sizeof(job->snapshot));
	job->boundary = round->snapshot->boundary;
	put_off_tables_behind(round);

	MemoryContextSwitchTo(CurTransactionContext);
	foreach_ptr (TableLoad, table,
				 load_attach(&job->request, round->snapshot, round->parked)->tables)
		sources = list_concat(sources, table->sources);
	history_store_timeline(job->stream, &round->snapshot->source);
	record_verified(round->snapshot, sources, PROOF_LOAD_BEGUN);

	/* A table may have another name just now, on either side. */
	source_tables_note_unloaded(job->stream, round->parked, job->boundary);
	table_loads_set_step(job->stream, round->parked, STEP_PLAN, job->boundary);
}

/* Refresh the next of the pausing tables, in one transaction. */
static void
refresh_with_pause(Job *job)
{
	bool is_empty;
	Load *load;

	job->relid = ((Round *) job)->next;
	is_empty = !table_has_rows(job->relid);
	job->request = load_request(job, false, false);
	refresh_check_rights(&job->request, job->relid);
	check_rows_are_here(job);
	load = load_begin(&job->request);
	check_is_enabled(job, linitial(load->tables));
	if (!is_empty)
		check_rows_may_go(job, linitial(load->tables));
	load_prepare(load);

	/* Another writer may have come while we waited for the snapshot. */
	lock_table(job->relid, refresh_lock_mode(&job->request));
	if (is_empty && table_has_rows(job->relid))
		check_rows_may_go(job, linitial(load->tables));
	(void) load_table(load, linitial(load->tables));
	load_end(load);
	table_loads_delete(job->stream, list_make1_oid(job->relid), false);
}

/*
 * A foreign key may let a table in only after another, so a failure counts only
 * in a pass in which no table gets loaded.
 */
static void
refresh_pausing_tables(Round *round)
{
	Job *job = &round->job;
	bool is_last_pass = list_length(round->pausing) == 1;

	while (round->pausing != NIL)
	{
		List *again = NIL;

		foreach_oid (relid, round->pausing)
		{
			ErrorData *error;

			round->next = relid;
			error = task_try(job, refresh_with_pause);
			if (error && error->sqlerrcode == ERRCODE_FOREIGN_KEY_VIOLATION &&
				!is_last_pass)
				again = lappend_oid(again, relid);
			else if (error)
				task_fail(job, list_make1_oid(relid), error);
		}
		is_last_pass = list_length(again) == list_length(round->pausing);
		round->pausing = again;
	}
}

static void
run_round(Round *round)
{
	Job *job = &round->job;
	ErrorData *error =
		round->parked != NIL ? task_try(job, take_snapshot) : NULL;

	if (error)
	{
		task_fail(job, round->parked, error);
		job->boundary = InvalidXLogRecPtr;
	}
	if (round->parked != NIL && error == NULL)
		jobs_launch(job, round->njobs - 1);
	job_run(job);
	if (round->snapshot)
		connection_close(round->snapshot->connection);
	refresh_pausing_tables(round);
}

/* Load a stream's tables until none is left.  This is a loader's entry point. */
void
replapply_loader_main(Datum database)
{
	const char *stream = MyBgworkerEntry->bgw_extra;
	MemoryContext context;

	process_connect(DatumGetObjectId(database));
	if (!stream_lock_session(stream, STREAM_LOCK_LOADER, false))
		proc_exit(0);
	context = context_create(TopMemoryContext, "replapply round");
	for (;; MemoryContextReset(context))
	{
		Round round = {.context = context};

		MemoryContextSwitchTo(context);
		strlcpy(round.job.stream, stream, sizeof(round.job.stream));
		round.job.context = context_create(context, "replapply job");
		if (task_try(&round.job, begin_round) != NULL)
			nap(10L * NAP_MS);
		else if (!round.has_loads)
			proc_exit(0);
		else if (round.has_work)
			run_round(&round);
		else
			nap(NAP_MS);
	}
}
