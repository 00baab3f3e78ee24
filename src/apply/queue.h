/*
 * queue.h
 *		The failure queue, as a session uses it.
 */
#ifndef REPLAPPLY_APPLY_QUEUE_H
#define REPLAPPLY_APPLY_QUEUE_H

#include "apply/spill.h"
#include "catalog/failed.h"

/* A change's table and key, as far as they can be read. */
typedef struct RowAddress
{
	Oid relid;
	char *key; /* JSON */
} RowAddress;

typedef struct Queue
{
	MemoryContext context;
	int64 waiting; /* how many changes there are */
	IdMap tables;  /* what waits, by the root of each table */
	IdMap units;   /* has an entry for each unit that waits */

	/* See blockers_begin(). */
	bool may_roll_back;
	List *undo;
} Queue;

/* Why a unit is queued: one change's error, or an earlier change. */
typedef struct Cause
{
	ErrorData *error;
	int64 culprit; /* the number of the change that has the error */
	int64 blocker;
	int64 unit; /* to join, if its first changes are queued already */
} Cause;

/* queue.c */
extern void queue_open(Session *session, const List *all, const List *retried);
extern void queue_find_tables(Session *session);
extern Change *queue_decode(const FailedChange *listed, LOCKMODE mode);
extern void queue_keep(Session *session, const ChangeGroup *unit,
					   const Cause *cause);
extern int64 queue_limit(const Session *session);
extern void queue_report_full(const Session *session, const Cause *cause);
extern ErrorData *queue_copy_error(const Session *session,
								   const ErrorData *error);

/* sift.c */
extern void sift_window(Session *session, bool more_follows);
extern bool sift_awaits_commit(const Session *session);

/* sift_singly.c */
extern bool sift_singly(Session *session, const ChangeGroup *group,
						bool may_give_up);

/* blockers.c */
extern void blockers_add(Session *session, Change **changes, int count,
						 RowAddress *found);
extern int64 blocker_of(Session *session, const Change *change);
extern void blockers_begin(Queue *queue);
extern void blockers_end(Queue *queue, bool roll_back);

/* renamed_columns.c */
extern void follow_column_rename(Oid relid, const char *from, const char *to);
extern void restore_source_names(const FailedChange *failed, Change *change);

#endif
