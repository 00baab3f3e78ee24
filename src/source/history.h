/*
 * history.h
 *		Check that a source still has the past that a stream has applied.
 */
#ifndef REPLAPPLY_SOURCE_HISTORY_H
#define REPLAPPLY_SOURCE_HISTORY_H

#include "source/inspect.h"

/* How a source's WAL has been found to part from what was applied. */
typedef struct Divergence
{
	const char *message; /* NULL if it has not */
	const char *detail;
	XLogRecPtr shared_until; /* no later position is known to be in both */
} Divergence;

extern void source_check_continuity(const Stream *stream,
									const SourceInfo *source);
extern Divergence history_find_divergence(const Stream *stream,
										  const SourceInfo *source);
extern void history_store_divergence(const char *stream,
									 const Divergence *divergence);
extern void history_store_timeline(const char *stream, const SourceInfo *source);
extern void history_require_no_divergence(const char *stream);
extern void history_check_new_position(const Stream *stream, Position position);
extern void report_divergence(const char *stream, const Divergence *divergence);
extern void slot_check_continuity(const Stream *stream,
								  const SourceInfo *source);

#endif
