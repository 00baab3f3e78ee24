/*
 * table_options.h
 *		The options and the state of each table on each stream.
 */
#ifndef REPLAPPLY_CATALOG_TABLE_OPTIONS_H
#define REPLAPPLY_CATALOG_TABLE_OPTIONS_H

#include "access/xlogdefs.h"

#include "catalog/options.h"

/* Stands for a stream's name in the rows that hold for every stream. */
#define EVERY_STREAM ""

typedef struct TableOptions
{
	Oid relid; /* must be first, to be sorted by oid_cmp() */
	Options options;
} TableOptions;

extern List *table_options_read(const char *stream);
extern void table_options_edit(const char *stream, Oid relid,
							   const char *removed, const char *added);
extern void table_boundaries_set(const char *stream, const List *relids,
								 XLogRecPtr boundary);
extern void table_boundaries_forget(const char *stream, XLogRecPtr after);

#endif
