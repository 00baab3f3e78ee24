/*
 * spool.h
 *		The unit of a refresh's work, and a sorted store for many of them.
 */
#ifndef REPLAPPLY_REFRESH_SPOOL_H
#define REPLAPPLY_REFRESH_SPOOL_H

#include "storage/itemptr.h"

#include "change.h"
#include "recorded_table.h"

/* In place of a row, the spool may hold a change's mark on one; see marks.c. */
#define MARK_CHANGES 0x01 /* every mark */
#define MARK_REMOVES 0x02
#define MARK_WRITES 0x04
#define MARK_QUEUED 0x08 /* the change is in the failure queue */

/*
 * A source row (an insert) and its local row, if any; or a local row (a
 * delete).
 */
typedef struct Pair
{
	Change change;			 /* must be first */
	const TableName *source; /* NULL unless the row is from a source table */
	Oid leaf;				 /* of the local row, if it is known */
	ItemPointerData tid;
	int64 order;	/* what the spool sorts by */
	int64 sequence; /* and then */
	bool to_spool;
	bool follows_failure; /* the reading of its key before it was queued */
	bool repeats;		  /* its key has been read before */
	bool meets_earlier;	  /* so that its local row is that reading's */
	bool was_first;		  /* it has marked its local row as seen */
	bool has_twin;		  /* an equal local row, which it has claimed */
	bool in_flight;		  /* the stream has yet to change it */
	uint8 mark;			  /* 0 for a row */
} Pair;

typedef struct Spool Spool;

extern Spool *spool_create(void);
extern void spool_put(Spool *spool, const Pair *pair);
extern const Pair *spool_peek(Spool *spool);
extern bool spool_take(Spool *spool, Pair *pair);
extern void spool_drop(Spool *spool);

#endif
