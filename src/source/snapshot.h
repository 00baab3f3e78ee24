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

/* snapshot.c */
extern SourceSnapshot *snapshot_connect(const Stream *stream);
extern void snapshot_copy_slot(SourceSnapshot *snapshot);
extern void snapshot_take(SourceSnapshot *snapshot);
extern void snapshot_copy_changes(SourceSnapshot *snapshot);
extern void snapshot_close(SourceSnapshot *snapshot);

/* table_copy.c */
extern void table_copy_begin(Connection *connection,
							 const PublishedTable *table, const char *order_by);
extern void table_copy_end(Connection *connection, const PublishedTable *table);

#endif
