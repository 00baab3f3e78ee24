/*
 * loads.c
 *		Start, hold and interrupt a stream's loads, from outside its loader.
 */
#include "postgres.h"

#include <signal.h>

#include "catalog/pg_inherits.h"
#include "utils/timestamp.h"

#include "catalog/definitions.h"
#include "catalog/source.h"
#include "catalog/source_tables.h"
#include "catalog/table_load.h"
#include "source/reading.h"
#include "source/worker.h"

/* Is the stream to load whatever becomes stale, unasked? */
bool
stream_loads_by_itself(const Stream *stream)
{
	return stream_loads_stale_tables(stream) &&
		   attachment_read(stream->name).started;
}

/* Launch the loader unless it runs.  If that fails, each load gets the error. */
void
loader_start(const char *stream)
{
	ErrorData error = {.sqlerrcode = ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
					   .hint =
						   "Raise max_worker_processes, and restart the server."};

	if (process_start(stream, "loader", STREAM_LOCK_LOADER))
		return;
	error.message =
		psprintf("no background worker is free to load the tables of stream \"%s\"",
				 stream);
	foreach_ptr (const StoredLoad, load, table_loads_read(stream))
		if (!load_has_failed(load))
			table_load_fail(stream, load->relid, &error, GetCurrentTimestamp());
}

/* List the stale targets that none of these loads covers. */
List *
stale_tables(const char *stream, const List *loads)
{
	List *stale = source_tables_targets(stream, VERDICT_STALE);

	foreach_ptr (const StoredLoad, load, stale != NIL ? loads : NIL)
		stale = list_difference_oid(stale, find_all_inheritors(load->relid,
															   NoLock, NULL));
	return stale;
}

/* Is a table being loaded, or is one to be loaded unasked? */
bool
stream_has_loads(const Stream *stream)
{
	List *loads = table_loads_read(stream->name);

	foreach_ptr (const StoredLoad, load, loads)
		if (load_has_work(load))
			return true;
	return stream_loads_by_itself(stream) &&
		   stale_tables(stream->name, loads) != NIL;
}

/* Launch the loader if a table is waiting for it. */
void
loader_start_if_needed(const Stream *stream)
{
	if (stream_has_loads(stream))
		loader_start(stream->name);
}

/*
 * Must repl_wait() still wait for a load, though the stream has passed its
 * goal?
 */
bool
loader_is_behind(const Stream *stream, XLogRecPtr goal)
{
	return parked_exist_up_to(stream->name, goal) ||
		   (stream_loads_by_itself(stream) && stream_has_loads(stream));
}

/*
 * Cancel the tasks of a stream's loads, and keep new ones from starting until
 * this transaction ends.  The caller holds STREAM_LOCK_EDIT.
 */
void
loads_pause(const char *stream)
{
	Assert(stream_lock_is_ours(stream, STREAM_LOCK_EDIT));
	while (!stream_try_lock(stream, STREAM_LOCK_LOAD_JOB, ExclusiveLock))
	{
		int pid = stream_lock_holder(stream, STREAM_LOCK_LOAD_JOB);

		if (pid != 0)
			(void) kill(pid, SIGINT);
		nap(10);
	}
}

/*
 * Wait for the stream's current batch, and keep it from starting another until
 * this transaction ends.  It sees then which tables are parked.
 */
void
hold_stream_still(const char *stream)
{
	stream_lock(stream, STREAM_LOCK_USE, 0, RowExclusiveLock);
	stream_lock(stream, STREAM_LOCK_POSITION, partition_id(""), ExclusiveLock);
}

/* List the StoredLoads of a table, of those above it and of its partitions. */
List *
loads_around(const char *stream, Oid relid)
{
	List *lineage = target_lineage(relid);
	List *loads = NIL;

	foreach_ptr (StoredLoad, load,
				 OidIsValid(relid) ? table_loads_read(stream) : NIL)
		if (list_member_oid(lineage, load->relid) ||
			list_member_oid(target_lineage(load->relid), relid))
			loads = lappend(loads, load);
	return loads;
}

/* Like loads_pause(), for the follower, and only if a job may be at work on a load. */
void
loads_interrupt(const char *stream, const StoredLoad *load)
{
	if (!load_has_work(load))
		return;
	stream_lock(stream, STREAM_LOCK_EDIT, 0, ExclusiveLock);
	loads_pause(stream);
}

/*
 * Put a target, with all of its partitioned table, at a step of a load.  The caller
 * holds the stream still.  A refusal or a block outlasts a call for a load.
 */
void
load_impose(const char *stream, Oid relid, LoadStep step, const ErrorData *error)
{
	Oid top = definitions_top_target(stream, relid);
	List *loads = loads_around(stream, top);

	foreach_ptr (const StoredLoad, load, loads)
	{
		if (step == STEP_REFUSED ? load_is_parked(load) :
								   step == STEP_PLAN && !load_has_work(load))
			return;
		loads_interrupt(stream, load);
	}
	table_load_impose(stream, top, step);
	if (error)
		table_load_fail(stream, top, error, 0);
}
