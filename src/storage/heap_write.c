/*
 * heap_write.c
 *		Write one leaf through the executor, with triggers and constraints.
 */
#include "postgres.h"

#include "executor/nodeModifyTable.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "storage/methods.h"

/* Update the row to what is in the write slot. */
static void
read_back(const Write *write)
{
	*write->row = partition_read_tuple(write->partition,
									   ExecCopySlotHeapTuple(
										   write->partition->leaf->write_slot));
}

/*
 * Fire the BEFORE triggers that leaf_begin_triggers() has enabled, and update
 * the row to what they return.  Returns false if one returned NULL.  An
 * existing row must be locked.
 */
bool
fire_before_triggers(const Write *write)
{
	Leaf *leaf = write->partition->leaf;
	const TriggerDesc *triggers = leaf->info->ri_TrigDesc;
	ItemPointerData tid =
		write->found ? write->found->tid : (ItemPointerData){0};
	HeapTuple old = NULL;
	bool proceed;

	/* A row that SQL found has no TID to fetch it by. */
	if (write->found && !ItemPointerIsValid(&tid))
	{
		partition_store_row(write->partition, &write->found->row,
							leaf->read_slot);
		old = ExecCopySlotHeapTuple(leaf->read_slot);
	}

	if (write->kind == CHANGE_INSERT)
		proceed =
			!triggers->trig_insert_before_row ||
			ExecBRInsertTriggers(leaf->estate, leaf->info, leaf->write_slot);
	else if (write->kind == CHANGE_UPDATE)
		proceed =
			!triggers->trig_update_before_row ||
			compat_before_update_triggers(leaf->estate, &leaf->epq, leaf->info,
										  &tid, old, leaf->write_slot);
	else
		proceed = !triggers->trig_delete_before_row ||
				  compat_before_delete_triggers(leaf->estate, &leaf->epq,
												leaf->info, &tid, old);

	if (proceed && ItemPointerIsValid(&tid) &&
		!table_tuple_fetch_row_version(leaf->rel, &tid, SnapshotSelf,
									   leaf->read_slot))
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("row to be written was already modified by a trigger"),
				errhint(
					"Return the row that you want from the trigger, or write it yourself and return NULL."));
	ExecClearTuple(leaf->read_slot);
	if (proceed && write->row)
		read_back(write);
	return proceed;
}

/* Compute generated columns, and check constraints and partition bounds. */
static void
check_row(const Write *write)
{
	Leaf *leaf = write->partition->leaf;
	const TupleConstr *constraints = RelationGetDescr(leaf->rel)->constr;
	Bitmapset *updated = *leaf->updated_columns;

	if (constraints && constraints->has_generated_stored)
	{
		ExecComputeStoredGenerated(leaf->info, leaf->estate, leaf->write_slot,
								   write->kind == CHANGE_INSERT ? CMD_INSERT :
																  CMD_UPDATE);
		read_back(write);
	}

	/* An error would show the columns that count as set, readable or not. */
	*leaf->updated_columns = NULL;
	if (constraints)
		ExecConstraints(leaf->info, leaf->write_slot, leaf->estate);
	if (leaf->rel->rd_rel->relispartition &&
		(write->partition->needs_check || leaf->has_triggers))
		ExecPartitionCheck(leaf->info, leaf->write_slot, leaf->estate, true);
	*leaf->updated_columns = updated;
}

/* Insert as ON CONFLICT does. Returns false if a racing insert got the key. */
static bool
insert_speculatively(Leaf *leaf, Oid arbiter)
{
	TupleTableSlot *slot = leaf->write_slot;
	uint32 token = SpeculativeInsertionLockAcquire(GetCurrentTransactionId());
	bool lost = false;
	List *rechecks;

	table_tuple_insert_speculative(leaf->rel, slot, GetCurrentCommandId(true),
								   0, NULL, token);
	rechecks =
		ExecInsertIndexTuples(leaf->info, slot, leaf->estate, false, true,
							  &lost, list_make1_oid(arbiter) SINCE_16(false));
	table_tuple_complete_speculative(leaf->rel, slot, token, !lost);
	SpeculativeInsertionLockRelease(GetCurrentTransactionId());
	if (!lost)
		defer_rechecks(leaf, rechecks, &slot->tts_tid);
	return !lost;
}

static bool
insert_tuple(const Write *write)
{
	Leaf *leaf = write->partition->leaf;
	TupleTableSlot *slot = leaf->write_slot;
	Oid arbiter = write->probed ? finder_arbiter(write->partition) : InvalidOid;

	/* leaf_enter() has turned the buffer off if this leaf cannot use it. */
	if (leaf->ws->buffer.active)
	{
		write_buffer_insert(leaf);
		return true;
	}

	/* If a trigger chose another key, trying again would not help. */
	if (OidIsValid(arbiter) &&
		row_same_key(write->partition->target, write->row, write->probed))
		return insert_speculatively(leaf, arbiter);

	table_tuple_insert(leaf->rel, slot, GetCurrentCommandId(true), 0, NULL);
	leaf_index_row(leaf, slot, NULL);
	return true;
}

static bool
leaves_index_unchanged(const Write *write, const IndexInfo *index)
{
	for (int i = 0; i < index->ii_NumIndexKeyAttrs; i++)
	{
		int attnum = index->ii_IndexAttrNumbers[i];

		if (attnum <= 0 ||
			!row_same_image(write->partition->target,
							partition_column(write->partition, attnum - 1),
							write->row, &write->found->row))
			return false;
	}
	return true;
}

static bool
update_tuple(const Write *write)
{
	Leaf *leaf = write->partition->leaf;

	if (leaf->ws->buffer.active &&
		(write->needless || write_buffer_update(write->found, write->row)))
		return true;
	write_buffer_bypass(write->found);

	/* This lets a B-tree clear out a row's old versions instead of growing. */
	for (int i = 0; i < leaf->info->ri_NumIndices; i++)
	{
		IndexInfo *index = leaf->info->ri_IndexRelationInfo[i];

		index->ii_CheckedUnchanged = true;
		index->ii_IndexUnchanged = leaves_index_unchanged(write, index);
	}
	if (!leaf_update(leaf, write->found->tid, leaf->write_slot))
		return false;
	shared_scan_note_write(leaf, leaf->write_slot);
	return true;
}

/* Make or buffer the write. Returns false if another transaction was faster. */
static bool
write_tuple(const Write *write)
{
	Leaf *leaf = write->partition->leaf;
	ItemPointerData tid;
	TM_FailureData failure;

	if (write->kind != CHANGE_DELETE)
	{
		check_row(write);
		return write->kind == CHANGE_INSERT ? insert_tuple(write) :
											  update_tuple(write);
	}
	write_buffer_bypass(write->found);
	tid = write->found->tid;
	return table_tuple_delete(leaf->rel, &tid, GetCurrentCommandId(true),
							  GetActiveSnapshot(), InvalidSnapshot, true,
							  &failure, write->moving) == TM_Ok;
}

/* A table that is published onwards needs a replica identity. */
static void
check_replica_identity(Leaf *leaf, ChangeKind kind)
{
	if (kind != CHANGE_INSERT && !leaf->identity_checked[kind])
		CheckCmdReplicaIdentity(leaf->rel, kind == CHANGE_UPDATE ? CMD_UPDATE :
																   CMD_DELETE);
	leaf->identity_checked[kind] = true;
}

static WriteResult
write_heap(const Write *write)
{
	Leaf *leaf = write->partition->leaf;
	ItemPointerData old_tid =
		write->found ? write->found->tid : (ItemPointerData){0};
	WriteResult result = WRITE_SUPPRESSED;

	if (leaf->fires[FIRES_ON_WRITE])
	{
		leaf_begin_triggers(leaf, FIRES_ON_WRITE);
		if (fire_before_triggers(write))
			result = write_tuple(write) ? WRITE_DONE : WRITE_RETRY;
		if (result == WRITE_DONE)
			leaf_queue_after_triggers(leaf, write->kind, &old_tid,
									  leaf->write_slot);
		leaf_end_triggers(leaf);
	}
	else
		result = write_tuple(write) ? WRITE_DONE : WRITE_RETRY;

	if (result == WRITE_DONE && leaf->fires[FIRES_DEFERRED])
		defer_triggers(leaf, write->kind, &old_tid, &leaf->write_slot->tts_tid);
	return result;
}

const LeafMethods heap_leaf_methods = {
	.search = search_heap,
	.lock = lock_heap_row,
	.check_kind = check_replica_identity,
	.write = write_heap,
};
