/*
 * definitions.h
 *		The definitions that a stream has followed, and its log of schema changes.
 *
 * Whoever writes either holds STREAM_LOCK_RECORD.
 */
#ifndef REPLAPPLY_CATALOG_DEFINITIONS_H
#define REPLAPPLY_CATALOG_DEFINITIONS_H

#include "definition.h"

/* definitions.c */
extern List *definitions_read(const char *stream);
extern bool definition_has_target(const char *stream, TableName name, Oid relid);
extern bool definition_is_blocked(const char *stream, Oid oid, Oid *target);
extern void definition_insert(const char *stream, const Definition *definition);
extern void definition_delete(const char *stream, const Definition *definition);
extern Oid definitions_top_target(const char *stream, Oid relid);
extern bool definitions_changed_since(const char *stream, Oid relid,
									  XLogRecPtr position);

/* An object has at most one that is open: proposed or blocked. */
typedef enum SchemaOutcome
{
	SCHEMA_PROPOSED,
	SCHEMA_BLOCKED,
	SCHEMA_APPLIED,
	SCHEMA_LOADED
} SchemaOutcome;

/* A row of repl_schema_changes. */
typedef struct SchemaChange
{
	const Definition *source;
	Oid target;
	XLogRecPtr read_at; /* of the reading that showed it */
	const char *words;
	const char *statements;
	SchemaOutcome outcome;
	const char *reason; /* why we would not, or could not, run the statements */
} SchemaChange;

/* schema_changes.c */
extern void schema_change_log(const char *stream, const SchemaChange *change);
extern void schema_change_close(const char *stream, Oid oid, Oid target,
								bool is_done);
extern void schema_change_note_load(const char *stream,
									const SchemaChange *change);
extern char *schema_change_hint(const char *stream, const char *source,
								Oid relid);
extern char *hint_with_proposal(const char *hint, const char *statements);
extern List *schema_changes_blocked(const char *stream);
extern void schema_changes_purge(const char *before);

#endif
