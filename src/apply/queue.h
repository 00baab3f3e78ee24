/*
 * queue.h
 *		The failure queue, as a session uses it.
 */
#ifndef REPLAPPLY_APPLY_QUEUE_H
#define REPLAPPLY_APPLY_QUEUE_H

#include "apply/session.h"
#include "catalog/failed.h"

/* Where a change lies, as far as that can be read. */
typedef struct Whereabouts
{
	Oid relid;
	char *key; /* JSON */
} Whereabouts;

typedef struct Queue
{
	MemoryContext context;
	int64 waiting; /* how many changes there are */
	IdMap tables;  /* what waits, by the root of each table */
	IdMap units;   /* for each id that waits, its FailedChange */
} Queue;

/* queue.c */
extern void queue_open(Session *session, const List *all, const List *retried);
extern Change *queue_decode(const FailedChange *failed);
extern void queue_apply(Session *session, Change **changes, int count);
extern bool queue_wants_whole(const Session *session);

/* blockers.c */
extern void blockers_add(Session *session, Change **changes, int count,
						 Whereabouts *found);
extern int64 blocker_of(Session *session, const Change *change);

#endif
