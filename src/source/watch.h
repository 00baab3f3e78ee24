/*
 * watch.h
 *		Watch the messages of a batch for what the record must know.
 */
#ifndef REPLAPPLY_SOURCE_WATCH_H
#define REPLAPPLY_SOURCE_WATCH_H

#include "format/plugin.h"
#include "source/connection.h"

typedef struct Watch
{
	const Stream *stream;
	PluginTransaction transaction; /* the current one */
	List *described;		/* PluginTables that no change has followed yet */
	Connection *connection; /* for questions, once there has been one */
	bool has_sighted;
} Watch;

extern Span watch_message(Watch *watch, Span message);
extern void watch_end(Watch *watch, const List *skipped);

#endif
