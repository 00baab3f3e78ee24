/*
 * leaf.h
 *		The executor's state for one table that holds rows.
 */
#ifndef REPLAPPLY_STORAGE_LEAF_H
#define REPLAPPLY_STORAGE_LEAF_H

#include "nodes/execnodes.h"

#include "storage/write.h"

/* When one of a table's row triggers fires. */
typedef enum TriggerTime
{
	FIRES_NEVER,
	FIRES_ON_WRITE,
	FIRES_DEFERRED, /* at the end of the source transaction */
	FIRES_ON_CONFLICT,
	TRIGGER_TIMES
} TriggerTime;

/* See buffer.c. */
typedef struct LeafBuffer
{
	bool examined;
	bool quiet;
	bool listed; /* in the workspace's holding */
	List *inserts;
	List *folds;
	IdMap folds_by_tid;
	IdMap folds_by_key;
	Bitmapset *indexed_columns;
	struct Partition *scanned_for; /* its wanted rows */
	TupleTableSlot **slots;
	int nslots;
} LeafBuffer;

typedef struct Leaf
{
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

	TriggerTime *trigger_times;
	bool fires[TRIGGER_TIMES];
	bool has_triggers;
	bool identity_checked[CHANGE_DELETE + 1];
	LeafBuffer buffer;
} Leaf;

extern Leaf *leaf_open(Workspace *ws, Oid relid, Oid schema);
extern void leaf_close(Leaf *leaf);
extern void leaf_enter(Leaf *leaf);
extern void leaf_begin_triggers(Leaf *leaf, TriggerTime time);
extern void leaf_end_triggers(Leaf *leaf);
extern void leaf_queue_after_triggers(Leaf *leaf, ChangeKind kind,
									  ItemPointer old_tid, TupleTableSlot *slot);
extern void use_replica_role(const Workspace *ws);
extern bool foreign_key_is_suspended(const Workspace *ws,
									 const Trigger *trigger);

/* buffer.c */
extern void write_barrier(Workspace *ws);
extern bool shortcuts_expect_collisions(void);
extern bool shortcuts_allow(Leaf *leaf);
extern void list_as_holding(Leaf *leaf);
extern TupleTableSlot **bulk_slots(Leaf *leaf, int count);
extern void hold_insert(Leaf *leaf);
extern void flush_inserts(Leaf *leaf);

/* fold.c */
extern HeapTuple folded_tuple(const Leaf *leaf, const ItemPointerData *tid);
extern void flush_folds(Leaf *leaf);

/* shared_scan.c */
extern void shared_scan_note_write(Leaf *leaf, TupleTableSlot *slot);

/* write.c */
extern bool leaf_update(Leaf *leaf, ItemPointerData tid, TupleTableSlot *slot);

/* nested.c */
extern void nested_writes_begin(Workspace *ws);
extern void nested_writes_end(Workspace *ws);

/* deferred.c */
extern void defer_rechecks(Leaf *leaf, List *indexes, ItemPointer tid);
extern void defer_triggers(Leaf *leaf, ChangeKind kind, ItemPointer old_tid,
						   ItemPointer new_tid);
extern void defer_nested_event(Workspace *ws, Relation rel,
							   const Trigger *trigger, TupleTableSlot *old,
							   TupleTableSlot *new);

#endif
