/*
 * attach.h
 *		Attach a stream to its source, and detach it.
 */
#ifndef REPLAPPLY_SOURCE_ATTACH_H
#define REPLAPPLY_SOURCE_ATTACH_H

#include "catalog/source.h"
#include "source/inspect.h"

/* What source_prepare() found, for source_attach() to store. */
typedef struct PreparedSource
{
	SourceInfo source;
	char *slot;
	bool made_slot;
	XLogRecPtr start; /* invalid if the stream keeps its position */
} PreparedSource;

extern PreparedSource source_prepare(const Stream *stream);
extern void source_attach(const char *stream, const PreparedSource *prepared);
extern void source_detach(const Stream *stream, bool drop_slot);
extern void source_warn_of_all_slots(void);
extern void source_require_attached(const Stream *stream);

#endif
