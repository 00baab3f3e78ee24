/*
 * loader_start.c
 *		Launch a stream's loader whenever it has tables to load.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "utils/timestamp.h"

#include "catalog/source.h"
#include "catalog/source_tables.h"
#include "catalog/table_load.h"
#include "source/worker.h"

/* Is the stream to load whatever becomes stale, unasked? */
bool
stream_loads_by_itself(const Stream *stream)
{
	return option_choice(&stream->options, OPT_LOAD_TABLES) == CHOICE_AUTO &&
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
static bool
has_loads(const Stream *stream)
{
	List *loads = table_loads_read(stream->name);

	foreach_ptr (const StoredLoad, load, loads)
		if (load->step != STEP_REFUSED)
			return true;
	return stream_loads_by_itself(stream) &&
		   stale_tables(stream->name, loads) != NIL;
}

/* Launch the loader if a table is waiting for it. */
void
loader_start_if_needed(const Stream *stream)
{
	if (has_loads(stream))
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
		   (stream_loads_by_itself(stream) && has_loads(stream));
}
