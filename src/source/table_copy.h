/*
 * table_copy.h
 *		Read one published table, whole, under a source's snapshot.
 */
#ifndef REPLAPPLY_SOURCE_TABLE_COPY_H
#define REPLAPPLY_SOURCE_TABLE_COPY_H

#include "source/published.h"

extern void table_copy_begin(Connection *connection,
							 const PublishedTable *table, const char *order_by);
extern void table_copy_end(Connection *connection, const PublishedTable *table);

#endif
