/*
 * following.c
 *		repl_pull(), repl_start(), repl_stop(), repl_wait(), and a worker's
 *		status.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "storage/procarray.h"

#include "api/args.h"
#include "catalog/progress.h"
#include "source/attach.h"
#include "source/follow.h"
#include "source/worker.h"

PG_FUNCTION_INFO_V1(repl_pull);
PG_FUNCTION_INFO_V1(repl_start);
PG_FUNCTION_INFO_V1(repl_stop);
PG_FUNCTION_INFO_V1(repl_wait);
PG_FUNCTION_INFO_V1(replapply_worker_status);

#define WAIT_NAP_MS 10
#define WAIT_NAPS_PER_CHECK 20

/* Long enough for the postmaster to replace a worker that was killed. */
#define WORKER_GRACE_MS 5000

/* The source gets this long to answer, however short the timeout. */
#define SOURCE_GRACE_MS 2000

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

/* Apply, in this session, all that a stream's source has committed so far. */
Datum
repl_pull(PG_FUNCTION_ARGS)
{
	const Stream *stream = owned_stream_argument(fcinfo);
	const char *name = pstrdup(stream->name);
	Follower *follower = palloc(sizeof(Follower));

	source_require_attached(stream);
	PreventCommandIfReadOnly("repl_pull()");
	if (fcinfo->context == NULL || !IsA(fcinfo->context, CallContext) ||
		castNode(CallContext, fcinfo->context)->atomic || IsSubTransaction())
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("repl_pull() cannot run inside a transaction block"),
				errdetail("It commits as it goes."),
				errhint("Send CALL as a statement of its own, in autocommit."));
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	stream_lock(name, STREAM_LOCK_EDIT, 0, ShareLock);
	if (attachment_read(name).started &&
		stream_lock_holder(name, STREAM_LOCK_WORKER) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("stream \"%s\" is started, so a worker follows it", name),
				errhint(
					"Wait for the worker with repl_wait(), or stop it with repl_stop()."));
	*follower =
		(Follower){name, begin_in_procedure, commit_in_procedure, .once = true,
				   .context = context_create(CurrentMemoryContext,
											 "replapply follower")};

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
	SPI_finish();
	PG_RETURN_VOID();
}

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

static void
require_worker(const char *stream, const AttachmentState *state)
{
	if (!state->started)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is not started", stream),
				errhint(
					"Start it with repl_start(), or apply what is waiting with repl_pull()."));
}

static void
report_timeout(const char *stream, XLogRecPtr goal)
{
	const char *error = attachment_read(stream).last_error;

	ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
			errmsg("timed out waiting for stream \"%s\" to reach %X/%X", stream,
				   LSN_FORMAT_ARGS(goal)),
			error ? errdetail("The stream's last error was %s", error) : 0,
			errhint("See repl_stat_streams."));
}

/*
 * Wait until the stream is past the goal, and has no error.  An idle worker
 * stores its position at once for those who hold STREAM_LOCK_WAITERS.
 */
static void
await_position(const char *stream, XLogRecPtr goal, TimestampTz deadline)
{
	TimestampTz worker_seen_at = GetCurrentTimestamp();
	bool warned = false;

	stream_lock(stream, STREAM_LOCK_WAITERS, 0, ShareLock);
	scratch_begin("replapply wait");
	for (int naps = 0; bookmark_position(stream, "").low < goal ||
					   attachment_read(stream).last_error;
		 naps++)
	{
		if (GetCurrentTimestamp() >= deadline)
			report_timeout(stream, goal);
		if (naps % WAIT_NAPS_PER_CHECK == 0)
		{
			AttachmentState state = attachment_read(stream);
			PGPROC *worker = BackendPidGetProc(
				stream_lock_holder(stream, STREAM_LOCK_WORKER));

			require_worker(stream, &state);
			history_require_no_divergence(stream);
			if (worker)
			{
				SetLatch(&worker->procLatch);
				worker_seen_at = GetCurrentTimestamp();
			}
			else if (TimestampDifferenceExceeds(worker_seen_at,
												GetCurrentTimestamp(),
												WORKER_GRACE_MS))
				ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("stream \"%s\" has no worker", stream),
						errhint(
							"Call repl_start(). With replapply in shared_preload_libraries, workers come back by themselves after a restart."));
			if (state.last_error && deadline == DT_NOEND && !warned)
				ereport(NOTICE,
						errmsg("stream \"%s\" is retrying after an error",
							   stream),
						errdetail_internal("%s", state.last_error));
			warned |= state.last_error != NULL;
		}
		nap(WAIT_NAP_MS);
		MemoryContextReset(CurrentMemoryContext);
	}
	scratch_end();
}

/*
 * Wait until a stream's worker has applied all that the source has committed.
 */
Datum
repl_wait(PG_FUNCTION_ARGS)
{
	const Stream *stream = owned_stream_argument(fcinfo);
	AttachmentState state = attachment_read(stream->name);
	TimestampTz deadline = DT_NOEND;
	Connection *connection;
	SourceInfo source;
	XLogRecPtr goal;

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
	if (!PG_ARGISNULL(1))
		deadline = DatumGetTimestampTz(
			DirectFunctionCall2(timestamptz_pl_interval,
								TimestampTzGetDatum(GetCurrentTimestamp()),
								PG_GETARG_DATUM(1)));
	connection =
		connection_open_until(stream,
							  Max(deadline,
								  TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
															  SOURCE_GRACE_MS)));
	goal = source_committed(connection);

	/*
	 * The worker may not have looked yet, and is not told of a new publication.
	 */
	source = source_inspect(connection, stream,
							slot_inspect(connection, stream_slot(stream)));
	source_check_continuity(stream, &source);
	source_check_publications(stream, &source);
	connection_close(connection);
	await_position(stream->name, goal, deadline);
	PG_RETURN_VOID();
}

/*
 * Return a worker's process ID and, where that is known, how far behind it is.
 */
Datum
replapply_worker_status(PG_FUNCTION_ARGS)
{
	int pid = stream_lock_holder(stream_argument(fcinfo, 0), STREAM_LOCK_WORKER);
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
		values[2] = Int64GetDatum(Max(0, progress[PROGRESS_SOURCE_END] -
											 progress[PROGRESS_APPLIED_TO]));
		nulls[1] = nulls[2] = false;
	}
	return result_tuple(fcinfo, values, nulls);
}
