/*
 * snapshot.h
 *		Read a source's tables as they stood at an exact position.
 */
#ifndef REPLAPPLY_SOURCE_SNAPSHOT_H
#define REPLAPPLY_SOURCE_SNAPSHOT_H

#include "source/published.h"

typedef struct SourceSnapshot
{
	const Stream *stream;
	Connection *connection;
	SourceInfo source;
	XLogRecPtr boundary; /* it holds the commits up to here, and no others */
	char *slot_copy;
} SourceSnapshot;

extern SourceSnapshot *snapshot_connect(const Stream *stream);
extern void snapshot_copy_slot(SourceSnapshot *snapshot);
extern void snapshot_take(SourceSnapshot *snapshot);
extern void snapshot_copy_changes(SourceSnapshot *snapshot);
extern void snapshot_close(SourceSnapshot *snapshot);

#endif
