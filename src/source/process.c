/*
 * process.c
 *		What the background processes that work for a stream have in common.
 *
 * Such a process connects as a superuser, and becomes the stream's owner in
 * each transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_database.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "tcop/tcopprot.h"

#include "catalog/extension.h"
#include "source/link.h"
#include "source/worker.h"

#define RESTART_SECONDS 1

static Oid superuser_id; /* InvalidOid until the process has connected */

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
 * Launch a stream's "worker" or "loader", unless one holds the lock that it
 * keeps for life, and wait for it to start.  Returns false if the server has no
 * background worker free.
 */
bool
process_start(const char *stream, const char *kind, StreamLock lock)
{
	BackgroundWorker description;
	BackgroundWorkerHandle *handle;
	pid_t pid;

	if (stream_lock_holder(stream, lock) != 0)
		return true;
	describe_worker(&description, psprintf("replapply_%s_main", kind),
					psprintf("replapply %s", kind), MyDatabaseId);
	snprintf(description.bgw_name, sizeof(description.bgw_name),
			 "replapply %s for stream %s", kind, stream);
	strlcpy(description.bgw_extra, stream, sizeof(description.bgw_extra));
	if (!RegisterDynamicBackgroundWorker(&description, &handle))
		return false;
	while (stream_lock_holder(stream, lock) == 0 &&
		   GetBackgroundWorkerPid(handle, &pid) != BGWH_STOPPED)
		nap(2);
	return true;
}

/* A database that is gone will not come back, so do not ask for a restart. */
static void
give_up_if_unconnected(int code, Datum arg)
{
	if (code != 0 && !OidIsValid(superuser_id))
		proc_exit(0);
}

/* Set up a new process, and connect it to its database. */
void
process_connect(Oid database)
{
	static const char *const settings[][2] = {
		{"search_path", "pg_catalog, pg_temp"},
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"lock_timeout", "0"},
		{"transaction_timeout", "0"}, /* from 17 on */
	};

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	on_proc_exit(give_up_if_unconnected, (Datum) 0);
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	superuser_id = GetUserId();
	for (int i = 0; i < (int) lengthof(settings); i++)
		if (GetConfigOption(settings[i][0], true, false))
			SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET,
							PGC_S_OVERRIDE);
	BackgroundWorkerUnblockSignals();
}

/*
 * Start a transaction as the stream's owner.  Returns NULL if the stream is
 * gone.
 */
const Stream *
process_begin(const char *name)
{
	const Stream *stream;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	pgstat_report_activity(STATE_RUNNING, MyBgworkerEntry->bgw_name);
	stream = extension_exists() ? stream_find(name) : NULL;
	if (stream)
		SetUserIdAndSecContext(stream->owner, SECURITY_LOCAL_USERID_CHANGE);
	return stream;
}

/* Commit the transaction, and switch to a context that outlasts it. */
void
process_commit(MemoryContext context)
{
	SetUserIdAndSecContext(superuser_id, 0);
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);
	pgstat_report_stat(false);
	pgstat_report_activity(STATE_IDLE, NULL);
}

/*
 * Reload the configuration, take in invalidations, and exit for DROP DATABASE.
 * That command locks the database, and then waits a little for us to leave.
 */
void
process_attend_to_server(void)
{
	MemoryContext context = CurrentMemoryContext;
	LOCKTAG tag;

	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		ereport(FATAL, errcode(ERRCODE_ADMIN_SHUTDOWN),
				errmsg("%s is leaving its database to a command that needs it idle",
					   MyBgworkerEntry->bgw_name));
	(void) LockRelease(&tag, RowExclusiveLock, true);

	/* An empty transaction takes in what others have changed. */
	if (!IsTransactionState())
	{
		StartTransactionCommand();
		CommitTransactionCommand();
		MemoryContextSwitchTo(context);
	}
}
