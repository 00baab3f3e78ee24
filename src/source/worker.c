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
#include "catalog/pg_database.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "tcop/tcopprot.h"

#include "catalog/extension.h"
#include "catalog/progress.h"
#include "catalog/source.h"
#include "source/follow.h"
#include "source/worker.h"

#define RESTART_SECONDS 1
#define MIN_BACKOFF_MS 100
#define MAX_BACKOFF_MS 5000
#define NAP_MS 100

PGDLLEXPORT void replapply_worker_main(Datum database);

bool library_is_preloaded;

typedef struct Worker
{
	Follower follower; /* must be first */
	Oid superuser;
	bool connected;
	char *error; /* to be recorded */
	int backoff_ms;
} Worker;

static Worker worker;

/* Fill in what the registrations of all our background workers share. */
void
describe_worker(BackgroundWorker *description, const char *function,
				const char *name, Oid database)
{
	*description = (BackgroundWorker){
		.bgw_flags =
			BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = RESTART_SECONDS,
		.bgw_library_name = "replapply",
		.bgw_main_arg = ObjectIdGetDatum(database),
	};
	strlcpy(description->bgw_function_name, function,
			sizeof(description->bgw_function_name));
	strlcpy(description->bgw_name, name, sizeof(description->bgw_name));
	strlcpy(description->bgw_type, name, sizeof(description->bgw_type));
}

/*
 * Launch a stream's worker unless it has one, and wait for it to start.  The
 * worker then waits for any editor of the stream to commit.
 */
void
worker_start(const char *stream)
{
	BackgroundWorker description;
	BackgroundWorkerHandle *handle;
	pid_t pid;

	if (stream_lock_holder(stream, STREAM_LOCK_WORKER) != 0)
		return;
	describe_worker(&description, "replapply_worker_main", "replapply worker",
					MyDatabaseId);
	snprintf(description.bgw_name, sizeof(description.bgw_name),
			 "replapply worker for stream %s", stream);
	strlcpy(description.bgw_extra, stream, sizeof(description.bgw_extra));
	if (!RegisterDynamicBackgroundWorker(&description, &handle))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("no background worker is free for stream \"%s\"", stream),
				errhint("Raise max_worker_processes, and restart the server."));
	while (stream_lock_holder(stream, STREAM_LOCK_WORKER) == 0 &&
		   GetBackgroundWorkerPid(handle, &pid) != BGWH_STOPPED)
		nap(2);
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
	const Stream *stream;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	pgstat_report_activity(STATE_RUNNING, MyBgworkerEntry->bgw_name);
	stream = extension_exists() ? stream_find(follower->stream) : NULL;
	if (stream)
		SetUserIdAndSecContext(stream->owner, SECURITY_LOCAL_USERID_CHANGE);
}

static void
commit_transaction(Follower *follower)
{
	SetUserIdAndSecContext(worker.superuser, 0);
	CommitTransactionCommand();
	MemoryContextSwitchTo(follower->context);
	pgstat_report_stat(false);
	pgstat_report_activity(STATE_IDLE, NULL);
}

/*
 * Reload the configuration, take in invalidations, and exit for DROP DATABASE.
 * That command locks the database, and then waits a little for us to leave.
 */
static void
attend_to_server(Follower *follower)
{
	LOCKTAG tag;

	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		ereport(FATAL, errcode(ERRCODE_ADMIN_SHUTDOWN),
				errmsg("replapply worker for stream \"%s\" is leaving its database to a command that needs it idle",
					   follower->stream));
	(void) LockRelease(&tag, RowExclusiveLock, true);

	/* An empty transaction takes in what others have changed. */
	if (!IsTransactionState())
	{
		StartTransactionCommand();
		CommitTransactionCommand();
		MemoryContextSwitchTo(follower->context);
	}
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

/* A database that is gone will not come back, so do not ask for a restart. */
static void
give_up_if_unconnected(int code, Datum arg)
{
	if (code != 0 && !worker.connected)
		proc_exit(0);
}

static void
set_worker_options(void)
{
	static const char *const settings[][2] = {
		{"search_path", "pg_catalog, pg_temp"},
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"lock_timeout", "0"},
		{"transaction_timeout", "0"}, /* from 17 on */
	};

	for (int i = 0; i < (int) lengthof(settings); i++)
		if (GetConfigOption(settings[i][0], true, false))
			SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET,
							PGC_S_OVERRIDE);
}

/*
 * Follow a stream until it is stopped, and try again after each error.  This
 * is a worker's entry point.  It connects as a superuser, and becomes the
 * stream's owner in each transaction.
 */
void
replapply_worker_main(Datum database)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	on_proc_exit(give_up_if_unconnected, (Datum) 0);
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database),
											  InvalidOid, 0);
	worker.connected = true;
	set_worker_options();
	BackgroundWorkerUnblockSignals();
	worker.superuser = GetUserId();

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
