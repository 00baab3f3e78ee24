/*
 * worker.h
 *		The background processes that work for a stream.
 */
#ifndef REPLAPPLY_SOURCE_WORKER_H
#define REPLAPPLY_SOURCE_WORKER_H

#include "postmaster/bgworker.h"

#include "catalog/stream.h"
#include "catalog/table_load.h"

extern bool library_is_preloaded;

/* worker.c */
extern void worker_start(const char *stream);
extern void worker_pause(const char *stream);

/* process.c */
extern void describe_worker(BackgroundWorker *description, const char *function,
							const char *name, Oid database);
extern bool process_start(const char *stream, const char *kind, StreamLock lock);
extern void process_connect(Oid database);
extern const Stream *process_begin(const char *name);
extern void process_commit(MemoryContext context);
extern void process_attend_to_server(void);

/* Does a started stream load the tables that become stale? */
static inline bool
stream_loads_stale_tables(const Stream *stream)
{
	return option_choice(&stream->options, OPT_LOAD_TABLES) == CHOICE_AUTO ||
		   stream_applies_ddl(stream);
}

/* loads.c */
extern bool stream_loads_by_itself(const Stream *stream);
extern List *stale_tables(const char *stream, const List *loads);
extern bool stream_has_loads(const Stream *stream);
extern List *loads_around(const char *stream, Oid relid);
extern void loads_pause(const char *stream);
extern void loads_interrupt(const char *stream, const StoredLoad *load);
extern void load_impose(const char *stream, Oid relid, LoadStep step,
						const ErrorData *error);
extern void hold_stream_still(const char *stream);
extern void loader_start(const char *stream);
extern void loader_start_if_needed(const Stream *stream);
extern bool loader_is_behind(const Stream *stream, XLogRecPtr goal);

/* launcher.c */
extern void launcher_register(void);

#endif
