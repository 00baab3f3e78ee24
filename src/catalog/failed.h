/*
 * failed.h
 *		The rows of the failure queue.
 */
#ifndef REPLAPPLY_CATALOG_FAILED_H
#define REPLAPPLY_CATALOG_FAILED_H

#include "nodes/pg_list.h"

#include "change.h"

typedef struct FailedChange
{
	int64 id;
	int64 unit;			/* the id of the first change of its transaction */
	Oid relid;			/* InvalidOid if it had no target */
	const char *key;	/* JSON */
	const char *record; /* native */
	Oid sender;
	Position position;
	const ErrorData *error; /* if it is the one that failed */
	int64 blocked_by;
} FailedChange;

extern int64 failed_next_id(void);
extern void failed_insert(const char *stream, const FailedChange *failed);
extern List *failed_read_all(const char *stream);

#endif
