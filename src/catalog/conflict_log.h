/*
 * conflict_log.h
 *		The log of settled conflicts.
 */
#ifndef REPLAPPLY_CATALOG_CONFLICT_LOG_H
#define REPLAPPLY_CATALOG_CONFLICT_LOG_H

#include "catalog/indexing.h"

#include "change.h"

/* A row is a list of strings that make up its JSON, or NIL if it is absent. */
typedef struct LogEntry
{
	const char *stream;
	Oid relid;
	const char *conflict;
	const char *resolution;
	List *key;
	List *local_row;
	List *source_old;
	List *source_new;
	List *result_row;
	Position position;
	const char *change; /* the record of one that is given up */
	TimestampTz committed_at;
	List **lost_columns; /* names; NULL unless it is a conflict */
	const char *winner;
	const char *loser;
} LogEntry;

typedef struct ConflictLog ConflictLog;

extern text *join_pieces(const List *pieces);
extern ConflictLog *conflict_log_open(void);
extern void conflict_log_write(ConflictLog *log, const LogEntry *entry);
extern void conflict_log_close(ConflictLog *log);
extern void conflict_log_note_move(const char *stream, const char *partition,
								   Position from, Position to);
extern uint64 conflict_log_purge(const char *before);

#endif
