/*
 * following.c
 *		repl_start(), repl_stop(), repl_skip(), repl_wait(), and a worker's status.
 */
#include "postgres.h"

#include "pgstat.h"
#include "storage/proc.h"
#include "storage/procarray.h"

#include "api/args.h"
#include "catalog/bookmark.h"
#include "catalog/extension.h"
#include "catalog/progress.h"
#include "catalog/table_load.h"
#include "source/attach.h"
#include "source/follow.h"
#include "source/record.h"
#include "source/worker.h"
#include "subtransaction.h"
#include "target/target.h"

PG_FUNCTION_INFO_V1(repl_start);
PG_FUNCTION_INFO_V1(repl_stop);
PG_FUNCTION_INFO_V1(repl_skip);
PG_FUNCTION_INFO_V1(repl_wait);
PG_FUNCTION_INFO_V1(replapply_worker_status);

#define WAIT_NAP_MS 10
#define WAIT_NAPS_PER_CHECK 20

/* Long enough for the postmaster to replace a worker that was killed. */
#define WORKER_GRACE_MS 5000

/* Long enough for a worker to inspect many tables, after its rest. */
#define INSPECTION_GRACE_MS 60000
#define INSPECTION_NAP_MS 100

/* The source gets this long to answer, however short the timeout. */
#define SOURCE_GRACE_MS 2000

/* A worker that has shown nothing for this long is waiting, or in a long
 * transaction. */
#define SILENT_WORKER_MS 1000

/* Mark a stream as started, and launch its worker. */
Datum
repl_start(PG_FUNCTION_ARGS)
{
	const Stream *stream = edit_stream(fcinfo);

	source_require_attached(stream);
	attachment_set_started(stream->name, true);
	worker_start(stream->name);
	if (!library_is_preloaded)
		ereport(NOTICE,
				errmsg("stream \"%s\" will not start again by itself after a server restart",
					   stream->name),
				errhint(
					"Add replapply to shared_preload_libraries, or call repl_start() after each restart."));
	PG_RETURN_VOID();
}

/* Mark a stream as stopped.  Its worker exits when that commits. */
Datum
repl_stop(PG_FUNCTION_ARGS)
{
	const Stream *stream = edit_stream(fcinfo);

	if (option_text(&stream->options, OPT_CONNINFO) == NULL)
		source_require_attached(stream);
	worker_pause(stream->name);
	attachment_set_started(stream->name, false);
	PG_RETURN_VOID();
}

static Stoppage
require_stoppage(const char *stream, bool is_whole)
{
	Stoppage stoppage = stoppage_read(stream);

	if (stoppage.position == InvalidXLogRecPtr)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("no change is stopping stream \"%s\"", stream),
				errhint(
					"See last_error in repl_stat_streams. Queued changes are given up with repl_discard()."));
	if (stoppage.failed == NULL && !is_whole)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("error that stops stream \"%s\" is not about one change",
					   stream),
				errhint(
					"Only if all changes of the source transaction are to be given up, pass whole_transaction => true."));
	return stoppage;
}

/* Have the change that stops a stream given up, when it is next read. */
Datum
repl_skip(PG_FUNCTION_ARGS)
{
	const Stream *stream = edit_stream(fcinfo);
	bool is_whole =
		DatumGetBool(required_argument(fcinfo, 1, "whole_transaction"));
	Stoppage stoppage;

	/* A worker that is not stopped is not to be interrupted. */
	source_require_attached(stream);
	(void) require_stoppage(stream->name, is_whole);
	worker_pause(stream->name);
	stoppage = require_stoppage(stream->name, is_whole);
	stoppage_skip(stream->name, is_whole);
	ereport(NOTICE,
			errmsg("stream \"%s\" will skip %s", stream->name,
				   is_whole ? "all of the source transaction that stops it" :
							  psprintf("the %s", stoppage.description)),
			errdetail("What it skips goes to repl_conflicts."));

	/* This ends the worker's wait before its next try. */
	extension_invalidate();
	PG_RETURN_VOID();
}

static void
require_worker(const char *stream, const AttachmentState *state)
{
	if (!state->started)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is not started", stream),
				errhint(
					"Start it with repl_start(), or apply what is waiting with repl_pull()."));
}

/* The error that the stream, or one of its loads, is retrying after; or NULL. */
static const char *
current_error(const char *stream)
{
	const char *error = attachment_read(stream).last_error;

	foreach_ptr (const StoredLoad, load, error ? NIL : table_loads_read(stream))
		if (load->retry_at != 0)
			return psprintf("in the load of table %s: %s",
							qualified_name(load->relid), load->error->message);
	return error;
}

static void
report_timeout(const char *stream, XLogRecPtr goal)
{
	const char *error = current_error(stream);

	ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
			errmsg("timed out waiting for stream \"%s\" to reach %X/%X", stream,
				   LSN_FORMAT_ARGS(goal)),
			error ? errdetail("The stream's last error was %s", error) : 0,
			errhint("See repl_stat_streams."));
}

/* Has the worker followed or blocked all the DDL from before a time? */
static bool
has_settled(const char *stream, TimestampTz time)
{
	int64 progress[PROGRESS_SLOTS];

	pgstat_clear_backend_activity_snapshot();
	return progress_read(stream_lock_holder(stream, STREAM_LOCK_WORKER),
						 PROGRESS_FOLLOWING, progress) &&
		   progress[PROGRESS_SETTLED_AT] >= time;
}

/*
 * Has all up to the goal been applied, and has the stream nothing to load by
 * itself?  Given a time, all DDL from before it must have been followed too,
 * and it is an error if some is blocked.
 */
static bool
has_reached(const char *stream, XLogRecPtr goal, TimestampTz ddl_before)
{
	if (ddl_before != 0 && !has_settled(stream, ddl_before))
		return false;
	if (ddl_before != 0)
		require_nothing_blocked(stream);
	return bookmark_position(stream, "").low >= goal &&
		   !attachment_read(stream).last_error &&
		   !loader_is_behind(stream_get(stream), goal);
}

/* Have a worker store and confirm what it can.  Returns false if there is none. */
static bool
wake_worker(const char *stream)
{
	PGPROC *worker =
		BackendPidGetProc(stream_lock_holder(stream, STREAM_LOCK_WORKER));

	if (worker)
		SetLatch(&worker->procLatch);
	return worker != NULL;
}

/*
 * Wait until the stream is past the goal, and has no error.  An idle worker
 * stores its position at once for those who hold STREAM_LOCK_WAITERS.
 */
static void
await_position(const char *stream, XLogRecPtr goal, TimestampTz deadline,
			   TimestampTz ddl_before)
{
	TimestampTz worker_seen_at = GetCurrentTimestamp();
	bool warned = false;

	stream_lock(stream, STREAM_LOCK_WAITERS, 0, ShareLock);
	scratch_begin("replapply wait");
	for (int naps = 0; !has_reached(stream, goal, ddl_before); naps++)
	{
		if (GetCurrentTimestamp() >= deadline)
			report_timeout(stream, goal);
		if (naps % WAIT_NAPS_PER_CHECK == 0)
		{
			AttachmentState state = attachment_read(stream);
			const char *error = current_error(stream);

			require_worker(stream, &state);
			history_require_no_divergence(stream);
			if (wake_worker(stream))
				worker_seen_at = GetCurrentTimestamp();
			else if (TimestampDifferenceExceeds(worker_seen_at,
												GetCurrentTimestamp(),
												WORKER_GRACE_MS))
				ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("stream \"%s\" has no worker", stream),
						errhint(
							"Call repl_start(). With replapply in shared_preload_libraries, workers come back by themselves after a restart."));
			if (error && deadline == DT_NOEND && !warned)
				ereport(NOTICE,
						errmsg("stream \"%s\" is retrying after an error",
							   stream),
						errdetail_internal("%s", error));
			warned |= error != NULL;
		}
		nap(WAIT_NAP_MS);
		MemoryContextReset(CurrentMemoryContext);
	}
	scratch_end();
}

static bool
finds_stale_table(const Stream *stream, const Reading *reading)
{
	bool found = false;

	scratch_begin("replapply wait");
	foreach_ptr (const RecordedTable, table,
				 judge_reading(stream, reading, reading->ended).changed)
		found |= table->verdict == VERDICT_STALE;
	scratch_end();
	return found;
}

/*
 * Give the worker time to find the stale tables that a reading shows.  No
 * loader would see them if they were stored in this transaction.
 */
static void
await_inspection(const Stream *stream, const Reading *reading,
				 TimestampTz deadline)
{
	deadline = Min(deadline, TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
														 INSPECTION_GRACE_MS));
	while (finds_stale_table(stream, reading) && GetCurrentTimestamp() < deadline)
		nap(INSPECTION_NAP_MS);
}

/*
 * Wait until a stream's worker has applied all that the source has committed.
 */
Datum
repl_wait(PG_FUNCTION_ARGS)
{
	const Stream *stream = owned_stream_argument(fcinfo);
	AttachmentState state = attachment_read(stream->name);
	TimestampTz began = GetCurrentTimestamp();
	TimestampTz deadline = deadline_argument(fcinfo, 1, began);
	Connection *connection;
	SourceInfo source;
	Reading *reading;
	Judgement judgement = {.is_stored = true};
	XLogRecPtr goal;
	bool awaits_ddl;

	source_require_attached(stream);
	PreventCommandDuringRecovery("repl_wait()");
	require_worker(stream->name, &state);
	if (stream_lock_is_ours(stream->name, STREAM_LOCK_EDIT) ||
		stream_lock_is_ours(stream->name, STREAM_LOCK_USE))
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot wait for stream \"%s\" in a transaction that has started, altered or refreshed it",
					   stream->name),
				errdetail("The worker is waiting for this transaction."),
				errhint("Commit first."));
	connection =
		connection_open_until(stream,
							  Max(deadline,
								  TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
															  SOURCE_GRACE_MS)));

	/*
	 * The worker may not have looked yet, and is not told of a new publication.
	 */
	source = source_inspect(connection, stream,
							slot_inspect(connection, stream_slot(stream)));
	source_check_continuity(stream, &source);
	source_check_publications(stream, &source);
	reading = record_read(connection, stream, DEPTH_EMPTY, InvalidXLogRecPtr);
	goal = reading ? reading->ended : source_committed(connection);
	connection_close(connection);
	awaits_ddl =
		stream_applies_ddl(stream) && (reading == NULL || reading->has_news);
	await_position(stream->name, goal, deadline, awaits_ddl ? began : 0);
	if (reading && !awaits_ddl && stream_loads_by_itself(stream))
	{
		await_inspection(stream, reading, deadline);
		await_position(stream->name, goal, deadline, 0);
	}
	if (reading && !awaits_ddl)
		judgement = record_judge(stream, reading, goal, false);
	flush_all_commits();
	(void) wake_worker(stream->name);
	record_warn_of(stream->name, &judgement);
	PG_RETURN_VOID();
}

/* A question to a stream's source, of where its WAL ends. */
typedef struct SourceEnd
{
	const Stream *stream;
	TimestampTz deadline;
	XLogRecPtr position;
} SourceEnd;

static void
ask_for_source_end(void *arg)
{
	SourceEnd *end = arg;
	Connection *connection = connection_open_until(end->stream, end->deadline);

	end->position = source_flushed(connection);
	connection_close(connection);
}

/*
 * Where the source's WAL ends.  A worker that waits for a lock cannot find out,
 * so the source is then asked here.  If it does not answer, the worker's figure
 * stands.
 */
static int64
source_end(const char *stream, const int64 *progress)
{
	TimestampTz now = GetCurrentTimestamp();
	SourceEnd end = {stream_find(stream),
					 TimestampTzPlusMilliseconds(now, SOURCE_GRACE_MS)};
	ErrorData *error = NULL;

	scratch_begin("replapply source end");
	if (end.stream && end.stream->options.value[OPT_CONNINFO] &&
		TimestampDifferenceExceeds(progress[PROGRESS_SHOWN_AT], now,
								   SILENT_WORKER_MS))
		error = try_in_subtransaction(ask_for_source_end, &end);
	if (error && error->sqlerrcode == ERRCODE_QUERY_CANCELED &&
		GetCurrentTimestamp() < end.deadline)
		ReThrowError(error);
	scratch_end();
	return Max((int64) end.position, progress[PROGRESS_SOURCE_END]);
}

/*
 * Return a worker's process ID and, where that is known, how far behind it is.
 */
Datum
replapply_worker_status(PG_FUNCTION_ARGS)
{
	const char *stream = stream_argument(fcinfo, 0);
	int pid = stream_lock_holder(stream, STREAM_LOCK_WORKER);
	Datum values[] = {Int32GetDatum(pid), 0, 0};
	bool nulls[] = {pid == 0, true, true};
	int64 progress[PROGRESS_SLOTS];

	pgstat_clear_backend_activity_snapshot();
	if (pid != 0 && progress_read(pid, PROGRESS_FOLLOWING, progress))
	{
		Interval *lag = palloc0(sizeof(Interval));

		if (progress[PROGRESS_BEHIND_SINCE] != 0)
			lag->time =
				Max(0, GetCurrentTimestamp() - progress[PROGRESS_BEHIND_SINCE]);
		values[1] = IntervalPGetDatum(lag);
		values[2] = Int64GetDatum(Max(0, source_end(stream, progress) -
											 progress[PROGRESS_APPLIED_TO]));
		nulls[1] = nulls[2] = false;
	}
	return result_tuple(fcinfo, values, nulls);
}
