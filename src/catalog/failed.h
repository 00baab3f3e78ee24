/*
 * failed.h
 *		The rows of the failure queue.
 */
#ifndef REPLAPPLY_CATALOG_FAILED_H
#define REPLAPPLY_CATALOG_FAILED_H

#include "change.h"

typedef struct FailedChange
{
	const char *stream;
	int64 id;
	int64 unit; /* the id of the first change of its transaction */
	Oid relid;	/* InvalidOid if it has no target */
	Oid sender;

	/* A listing leaves these out, since they can be large; see failed_read(). */
	const char *key;		  /* JSON */
	const char *record;		  /* serialized */
	const char *source_names; /* JSON: the first name of each renamed field */
	Position position;
	const char *transaction;
	TimestampTz committed_at;
	bool had_table; /* at some time, or an edit has named one */

	/* Only written. */
	const ErrorData *error; /* if it is the one that failed */
	int64 blocked_by;
} FailedChange;

extern int64 failed_next_id(void);
extern void failed_insert(const FailedChange *failed);
extern bool failed_delete(int64 id);
extern int64 failed_count(const char *stream);
extern void failed_warn_of_drop(const char *stream);
extern List *failed_read_all(const char *stream);
extern List *failed_list_for_table(Oid relid);
extern bool failed_read(FailedChange *failed);
extern void failed_set_table(int64 id, Oid relid, const char *key);
extern void failed_rewrite(int64 id, const char *record, const char *key,
						   const char *source_names);
extern void failed_report_unknown(int64 id);
extern FailedChange *failed_find(int64 id);
extern char *failed_other_stream(const char *except, Oid relid);
extern void failed_move(int64 id, Oid relid);
extern void failed_record_retry(int64 id, const ErrorData *error,
								int64 blocked_by, Oid relid);
extern bool failed_edit(int64 id, const char *record, Oid relid);
extern bool failed_discard(int64 id);
extern List *failed_list_superseded(const char *stream, Oid relid,
									bool from_source);
extern TimestampTz failed_first_commit(const char *stream, Oid relid);
extern uint64 failed_delete_superseded(const char *stream, Oid relid,
									   bool from_source);
extern uint64 failed_delete_list(const List *changes);
extern uint64 failed_delete_requeued(const char *stream, Oid relid,
									 const List *changes);
extern void failed_delete_replaced(const char *stream);
extern void failed_clear_positions(const List *changes);

#endif
