/*
 * published.h
 *		The tables that a stream's publications hold, and their targets.
 */
#ifndef REPLAPPLY_SOURCE_PUBLISHED_H
#define REPLAPPLY_SOURCE_PUBLISHED_H

#include "source/inspect.h"

typedef struct PublishedTable
{
	Oid oid; /* at the source */
	char *schema;
	char *name;
	bool partitioned;
	List *columns;
	bool lists_differ;	/* its publications disagree on those */
	bool has_generated; /* among those */
	char *row_filter;	/* NULL for every row */
	bool has_all_kinds; /* inserts, updates and deletes */
	Oid target;			/* InvalidOid if it is passed over */
	char *subquery;		/* to read instead, with its alias */
} PublishedTable;

extern List *published_tables(Connection *connection, const Stream *stream,
							  bool need_targets);
extern void published_check_columns(const Stream *stream,
									const PublishedTable *table);

#endif
