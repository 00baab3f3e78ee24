/*
 * fold.c
 *		A shortcut: fold successive updates of one row into one write.
 *
 * The versions that an open transaction leaves behind cannot be pruned, so
 * each update of a hot row would cost more than the last. Only a row that this
 * transaction has already written is folded: nobody else can change it, or see
 * it, in the meantime. Every version still passes the table's constraints.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "storage/partition.h"

typedef struct Fold
{
	ItemPointerData tid; /* of the version on disk */
	CommandId command;
	HeapTuple latest; /* NULL once it is written or superseded */
} Fold;

static uint64
tid_id(const ItemPointerData *tid)
{
	return (uint64) ItemPointerGetBlockNumber(tid) << 16 |
		   ItemPointerGetOffsetNumber(tid);
}

static Fold *
live_fold(const IdMap *folds, uint64 id)
{
	Fold *fold = id_map_get(folds, id);

	return fold && fold->latest ? fold : NULL;
}

/* The latest contents of a row version, if they are not those on disk. */
HeapTuple
folded_tuple(const Leaf *leaf, const ItemPointerData *tid)
{
	const Fold *fold = leaf->buffer.folds != NIL ?
						   live_fold(&leaf->buffer.folds_by_tid, tid_id(tid)) :
						   NULL;

	return fold ? fold->latest : NULL;
}

/* Spares the index.  A miss proves nothing. */
Found *
find_folded(Partition *partition, const Row *sought)
{
	const Fold *fold = live_fold(&partition->leaf->buffer.folds_by_key,
								 row_hash_key(partition->target, sought));
	Found *found;

	if (fold == NULL)
		return NULL;
	found = found_create(partition, heap_copytuple(fold->latest), fold->tid,
						 fold->command);
	return row_same_key(partition->target, sought, &found->row) ? found : NULL;
}

/* An index must meet each value, since it may refuse one. */
static bool
changes_indexed_column(const Found *found, const Row *row)
{
	Partition *partition = found->partition;
	Leaf *leaf = partition->leaf;
	int member = -1;

	if (leaf->buffer.indexed_columns == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(leaf->ws->context);

		leaf->buffer.indexed_columns = compat_indexed_columns(leaf->rel);
		MemoryContextSwitchTo(previous);
	}
	while ((member = bms_next_member(leaf->buffer.indexed_columns, member)) >= 0)
	{
		int attnum = member + FirstLowInvalidHeapAttributeNumber;

		if (attnum <= 0 ||
			!row_same_image(partition->target,
							partition_column(partition, attnum - 1), row,
							&found->row))
			return true;
	}
	return false;
}

/* For a row that is about to be written after all. */
void
fold_forget(const Found *found)
{
	Leaf *leaf = found->partition->leaf;
	Fold *fold = leaf->buffer.folds != NIL ?
					 live_fold(&leaf->buffer.folds_by_tid, tid_id(&found->tid)) :
					 NULL;

	if (fold)
		fold->latest = NULL;
}

/* Keep the row in the leaf's write slot instead of writing it, if that can be. */
bool
fold_update(const Found *found, const Row *row)
{
	Partition *partition = found->partition;
	Leaf *leaf = partition->leaf;
	LeafBuffer *held = &leaf->buffer;
	MemoryContext previous;
	HeapTuple tuple;
	Fold *fold;

	if (found->command == InvalidCommandId ||
		!index_guards_key(partition, row) || changes_indexed_column(found, row))
		return false;

	previous = MemoryContextSwitchTo(leaf->ws->buffer.context);
	tuple = ExecCopySlotHeapTuple(leaf->write_slot);
	MemoryContextSwitchTo(previous);

	/* A version that is too big for a page must get to say so. */
	if (tuple->t_len > TOAST_TUPLE_THRESHOLD)
	{
		heap_freetuple(tuple);
		return false;
	}

	fold = live_fold(&held->folds_by_tid, tid_id(&found->tid));
	if (fold)
		heap_freetuple(fold->latest);
	else
	{
		list_as_holding(leaf);
		MemoryContextSwitchTo(leaf->ws->buffer.context);
		fold = palloc(sizeof(Fold));
		*fold = (Fold){found->tid, found->command};
		held->folds = lappend(held->folds, fold);
		MemoryContextSwitchTo(previous);
		id_map_put(&held->folds_by_tid, tid_id(&found->tid), fold);
		id_map_put(&held->folds_by_key, row_hash_key(partition->target, row),
				   fold);
	}
	fold->latest = tuple;
	return true;
}

/* This enters the leaf's owner, if there is anything to write. */
void
flush_folds(Leaf *leaf)
{
	ListCell *cell;

	foreach (cell, leaf->buffer.folds)
	{
		Fold *fold = lfirst(cell);
		TupleTableSlot *slot = bulk_slots(leaf, 1)[0];

		if (fold->latest == NULL)
			continue;
		leaf_enter(leaf);
		for (int i = 0; i < leaf->info->ri_NumIndices; i++)
			leaf->info->ri_IndexRelationInfo[i]->ii_CheckedUnchanged =
				leaf->info->ri_IndexRelationInfo[i]->ii_IndexUnchanged = true;
		if (!leaf_update(leaf, fold->tid,
						 ExecStoreHeapTuple(fold->latest, slot, true)))
			elog(ERROR, "folded row of \"%s\" has changed",
				 RelationGetRelationName(leaf->rel));
		ExecClearTuple(slot);
		fold->latest = NULL;
	}
	leaf->buffer.folds = NIL;
}
