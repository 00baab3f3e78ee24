/*
 * watch.h
 *		Watch the messages of a batch for what the record must know.
 */
#ifndef REPLAPPLY_SOURCE_WATCH_H
#define REPLAPPLY_SOURCE_WATCH_H

#include "format/plugin.h"
#include "id_map.h"
#include "source/connection.h"

typedef struct Watch
{
	const Stream *stream;
	PluginTransaction transaction; /* the current one */
	bool has_sighted;

	/* These last as long as the batch. */
	MemoryContext context;
	IdMap recorded; /* the RecordedTables that it has looked up */
	Connection *connection; /* for questions, once there has been one */

	/* These last until the next change. */
	MemoryContext scratch;
	List *described; /* PluginTables */
} Watch;

extern Watch watch_begin(const Stream *stream);
extern Span watch_message(Watch *watch, Span message);
extern void watch_end(Watch *watch, const List *skipped);

#endif
