/*
 * recheck.h
 *		Rows that a deferrable constraint has yet to check, between calls.
 */
#ifndef REPLAPPLY_CATALOG_RECHECK_H
#define REPLAPPLY_CATALOG_RECHECK_H

#include "storage/itemptr.h"

typedef void (*RecheckCallback)(void *arg, Oid index, ItemPointer tid);

extern void recheck_insert(const char *stream, const char *partition, Oid index,
						   ItemPointer tid);
extern void rechecks_take(const char *stream, const char *partition,
						  RecheckCallback callback, void *arg);
extern void rechecks_delete(const char *stream, const char *partition);

#endif
