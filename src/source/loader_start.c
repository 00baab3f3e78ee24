/*
 * loader_start.c
 *		Launch a stream's loader whenever it has tables to load.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/source.h"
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

/* Launch the loader if a table is waiting for it. */
void
loader_start_if_needed(const Stream *stream)
{
	foreach_ptr (const StoredLoad, load, table_loads_read(stream->name))
	{
		if (load->step != STEP_REFUSED)
		{
			loader_start(stream->name);
			return;
		}
	}
}
