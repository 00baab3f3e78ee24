/*
 * queue.h
 *		The failure queue: what becomes of changes that cannot be applied.
 */
#ifndef REPLAPPLY_QUEUE_QUEUE_H
#define REPLAPPLY_QUEUE_QUEUE_H

#include "apply/applier.h"
#include "catalog/bookmark.h"
#include "catalog/failed.h"

/* Admitted row changes that have left the window before being applied. */
typedef struct Spill
{
	MemoryContext context; /* of the block that was read last */
	struct BufFile *file;
	Size change_size;
	int nchanges;
	bool standalone; /* they are in no source transaction */
} Spill;

/*
 * Consecutive row changes whose deferred checks run together: those of one
 * source transaction, or those between two.
 */
typedef struct ChangeGroup
{
	Change **changes; /* NULL if they are in the spill */
	Spill *spill;
	int count;
	Change *commit; /* that ends them, if any */
	bool goes_on;	/* their transaction does, beyond them */
} ChangeGroup;

typedef void (*BlockVisitor)(void *arg, Change **changes, int count);

/* A stream's queue, as one call knows it. */
typedef struct Queue
{
	Applier *applier;

	bool is_loaded;
	int64 waiting;	  /* how many changes there are */
	int64 superseded; /* of those, how many a refresh may yet remove */
	IdMap units;	  /* has an entry for each unit that waits */

	/* While a window is being sifted. */
	const Window *window;
	Bookmark *bookmark; /* NULL if the changes have no positions */

	/* What earlier windows left of a source transaction that goes on. */
	Spill *spill;		 /* its changes, if they wait to be applied */
	bool partly_applied; /* or else, whether any were applied */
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
extern Queue *queue_create(Applier *applier);
extern void queue_load(Queue *queue, const List *all, const List *retried);
extern void queue_load_if_needed(Queue *queue);
extern void queue_find_tables(Queue *queue);
extern Change *queue_decode(const FailedChange *listed, LOCKMODE mode);
extern void queue_supersede(Queue *queue, int64 count);
extern int64 queue_limit(const Queue *queue);
extern void queue_report_full(const Queue *queue, const Cause *cause);
extern ErrorData *queue_copy_error(const Queue *queue, const ErrorData *error);
extern void queue_keep(Queue *queue, const ChangeGroup *unit,
					   const Cause *cause);
extern int queue_keep_first(Queue *queue, Change **changes, int count,
							const Cause *cause);

/* sift.c */
extern void sift_window(Queue *queue, const Window *window, Bookmark *bookmark,
						bool more_follows);
extern bool sift_awaits_commit(const Queue *queue, const Window *window);

/* sift_singly.c */
extern bool sift_singly(Queue *queue, const ChangeGroup *group,
						bool may_give_up);

/* spill.c */
extern Spill *spill_create(const Applier *applier, bool standalone);
extern void spill_write(Spill *spill, Change **changes, int count);
extern void spill_drop(Spill *spill);
extern void group_visit(const ChangeGroup *group, BlockVisitor visit, void *arg);

/* renamed_columns.c */
extern void follow_column_rename(Oid relid, const char *from, const char *to);
extern void restore_source_names(const FailedChange *failed, Change *change);

#endif
