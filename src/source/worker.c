/*
 * worker.c
 *		The background worker that follows a started stream.
 *
 * A worker holds STREAM_LOCK_WORKER for life, so that there is one, and
 * STREAM_LOCK_FOLLOW while it may be applying. It decides whether to go on
 * under STREAM_LOCK_EDIT, and so acts only on a start or stop that has
 * committed. The postmaster restarts one that is killed.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "catalog/counters.h"
#include "catalog/extension.h"
#include "catalog/progress.h"
#include "catalog/source.h"
#include "source/follow.h"
#include "source/worker.h"

#define MIN_BACKOFF_MS 100
#define MAX_BACKOFF_MS 5000
#define NAP_MS 100

PGDLLEXPORT void replapply_worker_main(Datum database);

bool library_is_preloaded;

typedef struct Worker
{
	Follower follower; /* must be first */
	char *error;	   /* to be recorded */
	int backoff_ms;
	TimestampTz attended_at;
} Worker;

static Worker worker;

/*
 * Launch a stream's worker unless it has one, and wait for it to start.  The
 * worker then waits for any editor of the stream to commit.
 */
void
worker_start(const char *stream)
{
	if (!process_start(stream, "worker", STREAM_LOCK_WORKER))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("no background worker is free for stream \"%s\"", stream),
				errhint("Raise max_worker_processes, and restart the server."));
}

/*
 * Keep a stream's follower from applying until this transaction ends, and
 * cancel the worker if it is.  The caller holds STREAM_LOCK_EDIT.
 */
void
worker_pause(const char *stream)
{
	Assert(stream_lock_is_ours(stream, STREAM_LOCK_EDIT));
	while (!stream_try_lock(stream, STREAM_LOCK_FOLLOW, ExclusiveLock))
	{
		int pid = stream_lock_holder(stream, STREAM_LOCK_WORKER);

		if (pid != 0)
			(void) kill(pid, SIGINT);
		nap(10);
	}
}

static void
begin_transaction(Follower *follower)
{
	(void) process_begin(follower->stream);
}

static void
commit_transaction(Follower *follower)
{
	process_commit(follower->context);
}

/* This is called after each batch, and costs as much as a change. */
static void
attend_to_server(Follower *follower)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!ConfigReloadPending && now >= worker.attended_at &&
		!TimestampDifferenceExceeds(worker.attended_at, now, NAP_MS))
		return;
	worker.attended_at = now;
	process_attend_to_server();
}

/* Exit unless the stream is started; otherwise get ready to follow it. */
static void
claim_stream(void)
{
	const char *stream = worker.follower.stream;

	begin_transaction(&worker.follower);
	stream_lock(stream, STREAM_LOCK_EDIT, 0, ShareLock);
	if (!extension_exists() || !attachment_read(stream).started)
	{
		stream_unlock_session(stream, STREAM_LOCK_WORKER);
		commit_transaction(&worker.follower);
		proc_exit(0);
	}
	(void) stream_lock_session(stream, STREAM_LOCK_FOLLOW, true);
	commit_transaction(&worker.follower);
}

static char *
describe_error(const ErrorData *error)
{
	const char *labels[] = {"DETAIL", "HINT", "CONTEXT"};
	const char *parts[] = {error->detail, error->hint, error->context};
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, "%s: %s", unpack_sql_state(error->sqlerrcode),
					 error->message);
	for (int i = 0; i < (int) lengthof(parts); i++)
		if (parts[i])
			appendStringInfo(&text, "\n%s: %s", labels[i], parts[i]);
	return text.data;
}

/* Record the error and wait.  A change to the stream cuts the wait short. */
static void
back_off(void)
{
	char *error = worker.error;
	TimestampTz until;
	uint64 invalidations;

	worker.error = NULL;
	worker.backoff_ms = worker.follower.progressed ?
							MIN_BACKOFF_MS :
							Min(2 * worker.backoff_ms, MAX_BACKOFF_MS);
	worker.follower.progressed = false;
	until =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), worker.backoff_ms);

	begin_transaction(&worker.follower);
	if (extension_exists())
		attachment_set_error(worker.follower.stream, error);
	if (extension_exists() && extension_is_current() &&
		stream_find(worker.follower.stream))
		counters_add_to_stream(worker.follower.stream, COUNT_ERRORS, 1);
	commit_transaction(&worker.follower);
	pfree(error);

	invalidations = invalidation_count_seen();
	while (GetCurrentTimestamp() < until &&
		   invalidations == invalidation_count_seen() &&
		   !stream_is_locked(worker.follower.stream, STREAM_LOCK_EDIT))
	{
		nap(NAP_MS);
		attend_to_server(&worker.follower);
	}
}

/* Is this error the cancel that worker_pause() sends? */
static bool
is_request_to_pause(const ErrorData *error)
{
	const char *stream = worker.follower.stream;

	return error->sqlerrcode == ERRCODE_QUERY_CANCELED &&
		   (!stream_lock_is_ours(stream, STREAM_LOCK_FOLLOW) ||
			stream_is_locked(stream, STREAM_LOCK_EDIT));
}

static void
recover_from_error(void)
{
	ErrorData *error;

	HOLD_INTERRUPTS();
	MemoryContextSwitchTo(worker.follower.context);
	error = CopyErrorData();
	AbortOutOfAnyTransaction();
	MemoryContextSwitchTo(worker.follower.context);
	if (!is_request_to_pause(error))
	{
		EmitErrorReport();
		worker.error =
			MemoryContextStrdup(TopMemoryContext, describe_error(error));
	}
	FlushErrorState();

	/* With no connection, we no longer know how far behind we are. */
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_CONNECTION_EXCEPTION)
		progress_set(PROGRESS_KIND, PROGRESS_NONE);
	stream_unlock_session(worker.follower.stream, STREAM_LOCK_FOLLOW);
	MemoryContextReset(worker.follower.context);
	RESUME_INTERRUPTS();
}

/*
 * Follow a stream until it is stopped, and try again after each error.  This
 * is a worker's entry point.
 */
void
replapply_worker_main(Datum database)
{
	process_connect(DatumGetObjectId(database));
	worker.backoff_ms = MIN_BACKOFF_MS;
	worker.follower = (Follower){MyBgworkerEntry->bgw_extra, begin_transaction,
								 commit_transaction, attend_to_server};
	worker.follower.context =
		context_create(TopMemoryContext, "replapply follower");
	if (!stream_lock_session(worker.follower.stream, STREAM_LOCK_WORKER, false))
		proc_exit(0);

	for (;;)
	{
		PG_TRY();
		{
			if (worker.error)
				back_off();
			claim_stream();
			follow(&worker.follower);
		}
		PG_CATCH();
		{
			recover_from_error();
		}
		PG_END_TRY();
	}
}
