/*
 * rows.h
 *		Where a refresh or a comparison reads its rows.
 */
#ifndef REPLAPPLY_REFRESH_ROWS_H
#define REPLAPPLY_REFRESH_ROWS_H

#include "source/snapshot.h"

typedef struct RowSource RowSource;

/* Values are text, allocated in the current memory context.  Names last. */
struct RowSource
{
	bool (*next)(RowSource *source, Image *row);
};

extern char *order_by_clause(const char *order_by);
extern RowSource *rows_of_query(const char *query, const char *order_by);
extern RowSource *rows_of_snapshot(SourceSnapshot *snapshot, List *tables,
								   const char *order_by);

#endif
