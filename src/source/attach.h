/*
 * attach.h
 *		Attach a stream to its source, and detach it.
 */
#ifndef REPLAPPLY_SOURCE_ATTACH_H
#define REPLAPPLY_SOURCE_ATTACH_H

#include "source/history.h"

/* What source_prepare() found, for source_attach() to store. */
typedef struct Attachment
{
	SourceInfo source;
	char *slot;
	bool made_slot;
	XLogRecPtr start; /* invalid if the stream keeps its position */
} Attachment;

typedef struct SourceState
{
	bool attached;
	bool started;
	char *last_error;
} SourceState;

extern Attachment source_prepare(const Stream *stream);
extern void source_attach(const char *stream, const Attachment *attachment);
extern void source_detach(const Stream *stream, bool drop_slot);
extern void source_warn_of_all_slots(void);
extern SourceState source_state(const char *stream);
extern void source_require_attached(const Stream *stream);
extern void source_set_error(const char *stream, const char *error);

#endif
