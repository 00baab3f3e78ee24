/*
 * leaf.h
 *		The executor's state for one table that holds rows, and the work that
 *		its writes leave for later.
 */
#ifndef REPLAPPLY_STORAGE_LEAF_H
#define REPLAPPLY_STORAGE_LEAF_H

#include "compat.h"
#include "storage/storage.h"

/* When one of a table's row triggers fires. */
typedef enum TriggerTime
{
	FIRES_NEVER,
	FIRES_ON_WRITE,
	FIRES_DEFERRED, /* at the end of the source transaction */
	FIRES_ON_CONFLICT,
	TRIGGER_TIMES
} TriggerTime;

/* One leaf's part of the write buffer. */
typedef struct LeafBuffer
{
	/* Worked out when first needed. */
	bool examined;
	bool accepts; /* no write to the leaf can run code that would notice */
	Bitmapset *indexed_columns;
	TupleTableSlot **slots;
	int nslots;

	/* The writes, which last until the next flush. */
	bool listed; /* in the WriteBuffer's leaves */
	List *inserts;
	List *folds;
	IdMap folds_by_tid;
	IdMap folds_by_key;
} LeafBuffer;

typedef struct Leaf
{
	/* These never change. */
	Workspace *ws;
	Relation rel;
	Oid schema;	 /* for the search path */
	bool by_sql; /* the executor only fires its conflict triggers */
	Bitmapset **updated_columns; /* in the executor's range table */
	EState *estate;
	ResultRelInfo *info;
	EPQState epq; /* never used: rows are locked before triggers fire */
	TupleTableSlot *read_slot;
	TupleTableSlot *write_slot;
	TriggerTime *trigger_times; /* for each trigger */
	bool fires[TRIGGER_TIMES];
	bool has_triggers; /* that ever fire */

	struct Partition *scanned_as; /* by the latest shared scan */
	bool identity_checked[CHANGE_DELETE + 1];
	LeafBuffer buffer;
} Leaf;

/* What is left to do about one write. */
typedef struct Deferred
{
	int64 change_number;
	const Change *change; /* for repl_change(); NULL for a recheck */
	Oid relid;
	Oid filenode; /* that the TIDs point into */
	Oid index;	  /* to recheck; InvalidOid to fire triggers */
	Oid trigger;  /* the one to fire; InvalidOid for all that are deferrable */
	Oid caller;
	TransactionId writer; /* set only for a nested write */
	ChangeKind kind;
	ItemPointerData old_tid;
	ItemPointerData new_tid;
} Deferred;

/* leaf.c */
extern Leaf *leaf_open(Workspace *ws, Oid relid, Oid schema);
extern void leaf_close(Leaf *leaf);
extern void leaf_begin_triggers(Leaf *leaf, TriggerTime time);
extern void leaf_end_triggers(Leaf *leaf);
extern void leaf_queue_after_triggers(Leaf *leaf, ChangeKind kind,
									  ItemPointer old_tid, TupleTableSlot *slot);
extern void use_replica_role(const Workspace *ws);
extern void leaf_index_row(Leaf *leaf, TupleTableSlot *slot,
						   const IndexesToUpdate *updated);
extern bool leaf_update(Leaf *leaf, ItemPointerData tid, TupleTableSlot *slot);

/* nested.c */
extern bool foreign_key_is_suspended(const Workspace *ws,
									 const Trigger *trigger);
extern void nested_writes_begin(Workspace *ws);
extern void nested_writes_end(Workspace *ws);

/* deferred_list.c */
extern void deferred_list_append(DeferredList *list, Deferred *item);
extern Deferred deferred_list_take(DeferredList *list);
extern void deferred_list_release(DeferredList *list);
extern void defer_rechecks(Leaf *leaf, List *indexes, ItemPointer tid);
extern void defer_triggers(Leaf *leaf, ChangeKind kind, ItemPointer old_tid,
						   ItemPointer new_tid);
extern void defer_nested_event(Workspace *ws, Relation rel,
							   const Trigger *trigger, TupleTableSlot *old,
							   TupleTableSlot *new);

#endif
