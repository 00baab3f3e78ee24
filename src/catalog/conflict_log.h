/*
 * conflict_log.h
 *		The log of settled conflicts.
 */
#ifndef REPLAPPLY_CATALOG_CONFLICT_LOG_H
#define REPLAPPLY_CATALOG_CONFLICT_LOG_H

#include "catalog/indexing.h"

#include "change.h"

/* Rows are JSON text; what is absent is NULL. */
typedef struct LogEntry
{
	const char *stream;
	Oid relid;
	const char *conflict;
	const char *resolution;
	const char *key;
	const char *local_row;
	const char *source_old;
	const char *source_new;
	const char *result_row;
	Position position;
} LogEntry;

typedef struct ConflictLog ConflictLog;

extern ConflictLog *conflict_log_open(void);
extern void conflict_log_write(ConflictLog *log, const LogEntry *entry);
extern void conflict_log_close(ConflictLog *log);

#endif
