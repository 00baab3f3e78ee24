/*
 * launcher.c
 *		When the library is preloaded, start the workers of started streams.
 *
 * A process connects to one database only, so the launcher sends a short-lived
 * scout into each in turn. Then it exits: the postmaster itself brings workers
 * back after a crash.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"

#include "catalog/extension.h"
#include "catalog/source.h"
#include "common.h"
#include "source/link.h"
#include "source/worker.h"

#define RETRY_MS 1000

PGDLLEXPORT void replapply_launcher_main(Datum arg);
PGDLLEXPORT void replapply_scout_main(Datum database);

/* Have the postmaster start the launcher.  Call this only while preloading. */
void
launcher_register(void)
{
	BackgroundWorker description;

	Assert(process_shared_preload_libraries_in_progress);
	describe_worker(&description, "replapply_launcher_main",
					"replapply launcher", InvalidOid);
	RegisterBackgroundWorker(&description);
}

static void
connect_and_begin(Oid database)
{
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	StartTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
}

static List *
list_databases(void)
{
	Relation rel = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(rel, 0, NULL);
	List *databases = NIL;
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		if (database->datallowconn && !database->datistemplate)
			databases = lappend_oid(databases, database->oid);
	}
	table_endscan(scan);
	table_close(rel, AccessShareLock);
	return databases;
}

static void
send_scout(Oid database)
{
	BackgroundWorker description;
	BackgroundWorkerHandle *handle;

	describe_worker(&description, "replapply_scout_main", "replapply scout",
					database);
	description.bgw_restart_time = BGW_NEVER_RESTART;
	description.bgw_notify_pid = MyProcPid;
	while (!RegisterDynamicBackgroundWorker(&description, &handle))
		nap(RETRY_MS);
	(void) WaitForBackgroundWorkerShutdown(handle);
}

/*
 * Send a scout into each database in turn.  This is the launcher's entry
 * point.
 */
void
replapply_launcher_main(Datum arg)
{
	List *databases;

	if (IsBinaryUpgrade)
		return;
	connect_and_begin(InvalidOid);
	databases = list_databases();
	CommitTransactionCommand();
	foreach_oid (relid, databases)
		send_scout(relid);
}

/* Launch the workers of one database.  This is a scout's entry point. */
void
replapply_scout_main(Datum database)
{
	connect_and_begin(DatumGetObjectId(database));
	if (extension_exists())
		foreach_ptr (const char, stream, attachments_started())
			worker_start(stream);
	CommitTransactionCommand();
}
