/*
 * write.c
 *		Write rows through the executor, with triggers, constraints and
 *		indexes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/instrument.h"
#include "executor/nodeModifyTable.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "storage/partition.h"

/* One write to one leaf. */
typedef struct Write
{
	ChangeKind kind;
	Partition *partition;
	const Found *found; /* unless inserting */
	Row *row;			/* unless deleting; updated to what was written */
	const Row *probed;	/* inserting: its key was not there just now */
	bool needless;		/* an insert has met its very image */
} Write;

static void
read_back(const Write *write)
{
	*write->row = partition_read_tuple(write->partition,
									   ExecCopySlotHeapTuple(
										   write->partition->leaf->write_slot));
}

/* Returns false if a trigger returned NULL.  The row is locked. */
static bool
fire_before_triggers(const Write *write)
{
	Leaf *leaf = write->partition->leaf;
	const TriggerDesc *triggers = leaf->info->ri_TrigDesc;
	ItemPointerData tid =
		write->found ? write->found->tid : (ItemPointerData){0};
	HeapTuple old =
		write->found && leaf->by_sql ?
			partition_form_tuple(write->partition, &write->found->row) :
			NULL;
	bool proceed;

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

/* As ON CONFLICT does: take the row back if a racing insert has its key. */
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
	bool ignored;

	if (leaf->ws->buffer.active)
	{
		hold_insert(leaf);
		return true;
	}

	/* If a trigger chose another key, trying again would not help. */
	if (OidIsValid(arbiter) &&
		row_same_key(write->partition->target, write->row, write->probed))
		return insert_speculatively(leaf, arbiter);

	table_tuple_insert(leaf->rel, slot, GetCurrentCommandId(true), 0, NULL);
	if (leaf->info->ri_NumIndices > 0)
		defer_rechecks(leaf,
					   compat_insert_index_tuples(leaf->info, slot, leaf->estate,
												  leaf->ws->defers_uniqueness ?
													  &ignored :
													  NULL,
												  NIL),
					   &slot->tts_tid);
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

/* Returns false if the row has changed since it was found. */
bool
leaf_update(Leaf *leaf, ItemPointerData tid, TupleTableSlot *slot)
{
	TM_FailureData failure;
	LockTupleMode lockmode;
	IndexesToUpdate indexes;
	bool ignored;

	if (table_tuple_update(leaf->rel, &tid, slot, GetCurrentCommandId(true),
						   GetActiveSnapshot(), InvalidSnapshot, true, &failure,
						   &lockmode, &indexes) != TM_Ok)
		return false;
	if (indexes && leaf->info->ri_NumIndices > 0)
		defer_rechecks(leaf,
					   compat_update_index_tuples(leaf->info, slot, leaf->estate,
												  leaf->ws->defers_uniqueness ?
													  &ignored :
													  NULL,
												  indexes),
					   &slot->tts_tid);
	shared_scan_note_write(leaf, slot);
	return true;
}

static bool
update_tuple(const Write *write)
{
	Leaf *leaf = write->partition->leaf;

	if (leaf->ws->buffer.active &&
		(write->needless || fold_update(write->found, write->row)))
		return true;
	fold_forget(write->found);

	/* This lets a B-tree clear out a row's old versions instead of growing. */
	for (int i = 0; i < leaf->info->ri_NumIndices; i++)
	{
		IndexInfo *index = leaf->info->ri_IndexRelationInfo[i];

		index->ii_CheckedUnchanged = true;
		index->ii_IndexUnchanged = leaves_index_unchanged(write, index);
	}
	return leaf_update(leaf, write->found->tid, leaf->write_slot);
}

static bool
write_tuple(const Write *write, bool moving)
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
	fold_forget(write->found);
	tid = write->found->tid;
	return table_tuple_delete(leaf->rel, &tid, GetCurrentCommandId(true),
							  GetActiveSnapshot(), InvalidSnapshot, true,
							  &failure, moving) == TM_Ok;
}

static void
prepare_leaf(const Write *write)
{
	Leaf *leaf = write->partition->leaf;

	/* A held insert must meet the unique values as they were at its time. */
	if (shortcuts_allow(leaf) && write->kind != CHANGE_INSERT)
		flush_inserts(leaf);
	leaf_enter(leaf);
	if (write->row)
		partition_store_row(write->partition, write->row, leaf->write_slot);

	/* The table may be published onwards. */
	if (write->kind != CHANGE_INSERT && !leaf->by_sql &&
		!leaf->identity_checked[write->kind])
		CheckCmdReplicaIdentity(leaf->rel, write->kind == CHANGE_UPDATE ?
											   CMD_UPDATE :
											   CMD_DELETE);
	leaf->identity_checked[write->kind] = true;
}

/* SQL leaves a foreign partition's bounds for its server to check. */
static WriteResult
write_by_sql(const Write *write)
{
	Leaf *leaf = write->partition->leaf;
	WriteResult result;

	if (write->row && leaf->rel->rd_rel->relispartition &&
		write->partition->needs_check)
	{
		*leaf->updated_columns = NULL; /* see check_row(); SQL has its own */
		ExecPartitionCheck(leaf->info, leaf->write_slot, leaf->estate, true);
	}
	nested_writes_begin(leaf->ws);
	result = sql_write(write->partition, write->kind, write->found, write->row);
	nested_writes_end(leaf->ws);
	return result;
}

static WriteResult
write_leaf(const Write *write, bool moving)
{
	Leaf *leaf = write->partition->leaf;
	ItemPointerData old_tid =
		write->found ? write->found->tid : (ItemPointerData){0};
	WriteResult result;

	prepare_leaf(write);
	if (leaf->by_sql)
		result = write_by_sql(write);
	else if (leaf->fires[FIRES_ON_WRITE])
	{
		leaf_begin_triggers(leaf, FIRES_ON_WRITE);
		if (!fire_before_triggers(write))
			result = WRITE_SUPPRESSED;
		else
			result = write_tuple(write, moving) ? WRITE_DONE : WRITE_RETRY;
		if (result == WRITE_DONE)
			leaf_queue_after_triggers(leaf, write->kind, &old_tid,
									  leaf->write_slot);
		leaf_end_triggers(leaf);
	}
	else
		result = write_tuple(write, moving) ? WRITE_DONE : WRITE_RETRY;

	if (result == WRITE_DONE && leaf->fires[FIRES_DEFERRED] && !leaf->by_sql)
		defer_triggers(leaf, write->kind, &old_tid, &leaf->write_slot->tts_tid);
	target_enter(write->partition->target);
	return result;
}

static Partition *
route(Target *target, const Row *row)
{
	Partition *partition = partition_route(target, row);

	if (partition == NULL)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("no partition of relation \"%s\" found for row",
					   RelationGetRelationName(target->open->rel)),
				target_may(target, ACL_SELECT) ?
					errdetail("Failing row is %s.",
							  row_json(target, row, ROW_WHOLE)) :
					0,
				errtable(target->open->rel));
	return partition;
}

/*
 * With shortcuts, an insert need not look for its key if an index will: a
 * collision undoes the shortcuts.  The key must lead to one partition, though.
 */
bool
target_can_insert_unprobed(Target *target, const Row *row)
{
	Partition *partition;

	if (!target->open->ws->buffer.active || shortcuts_expect_collisions())
		return false;
	partition = partition_route(target, row);
	return partition && partition->routed_by_key &&
		   index_guards_key(partition, row) && shortcuts_allow(partition->leaf);
}

/* probed, if given, is a row whose key target_find() has just not found. */
WriteResult
target_insert(Target *target, Row *row, const Row *probed)
{
	for (int i = 0; i < target->ncolumns && !target_may(target, ACL_INSERT); i++)
		if (row_sent(row, i))
			target_require(target, ACL_INSERT, i);
	target_require(target, ACL_INSERT, ANY_COLUMN);

	row_fill_defaults(target, row, false);
	row_check_domains(target, row, NULL);
	return write_leaf(&(Write){CHANGE_INSERT, route(target, row), NULL, row,
							   probed},
					  false);
}

/* A foreign key would take the move for a delete, and might cascade it. */
static void
check_movable(const Leaf *leaf)
{
	for (int i = 0;
		 leaf->has_triggers && i < leaf->info->ri_TrigDesc->numtriggers; i++)
		if (leaf->trigger_times[i] != FIRES_NEVER &&
			RI_FKey_trigger_type(leaf->info->ri_TrigDesc->triggers[i].tgfoid) ==
				RI_TRIGGER_PK)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot move a row out of partition \"%s\" while a foreign key to it is enforced",
						   RelationGetRelationName(leaf->rel)),
					errhint("Set fire_triggers => 'replica' on the stream."));
}

/* For the second of two writes, when the first has removed a row. */
WriteResult
require_written(const Target *target, WriteResult result)
{
	if (result != WRITE_DONE)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				errmsg("trigger on table %s let a row be removed, but suppressed the write that replaces it",
					   target_name(target)));
	return result;
}

static WriteResult
move_row(const Found *found, Partition *destination, Row *row)
{
	WriteResult result;

	check_movable(found->partition->leaf);
	result = write_leaf(&(Write){CHANGE_DELETE, found->partition, found}, true);
	if (result != WRITE_DONE)
		return result;
	return require_written(destination->target,
						   write_leaf(&(Write){CHANGE_INSERT, destination, NULL,
											   row},
									  false));
}

static WriteResult
update_row(Target *target, const Found *found, Row *row, bool needless)
{
	Partition *partition;

	for (int i = 0; i < target->ncolumns && !target_may(target, ACL_UPDATE); i++)
		if (target->columns[i].replicated &&
			!row_same_image(target, i, row, &found->row))
			target_require(target, ACL_UPDATE, i);
	target_require(target, ACL_UPDATE, ANY_COLUMN);

	row_check_domains(target, row, &found->row);
	partition = route(target, row);
	if (partition != found->partition)
		return move_row(found, partition, row);
	return write_leaf(&(Write){CHANGE_UPDATE, partition, found, row,
							   .needless = needless},
					  false);
}

/* Where the row's table has triggers, it must have been locked. */
WriteResult
target_update(Target *target, const Found *found, Row *row)
{
	return update_row(target, found, row, false);
}

/* For an insert whose key is taken, as ON CONFLICT DO UPDATE would do it. */
WriteResult
target_overwrite(Target *target, const Found *found, Row *row)
{
	for (int i = 0; i < target->nkey; i++)
		target_require(target, ACL_SELECT, target->key[i]);
	return update_row(target, found, row,
					  target->open->ws->buffer.active &&
						  row_same_sent(target, row, &found->row));
}

WriteResult
target_delete(Target *target, const Found *found)
{
	target_require(target, ACL_DELETE, ANY_COLUMN);
	return write_leaf(&(Write){CHANGE_DELETE, found->partition, found}, false);
}

static double
trigger_calls(const Leaf *leaf)
{
	double calls = 0;

	for (int i = 0; i < leaf->info->ri_TrigDesc->numtriggers; i++)
		calls += leaf->info->ri_TrigInstrument[i].tuplecount;
	return calls;
}

/* Fire the conflict triggers of a write, without making it. */
TriggerAnswer
target_ask_triggers(Target *target, ChangeKind kind, const Found *found,
					Row *row)
{
	Write write = {kind, found ? found->partition : partition_route(target, row),
				   found, row};
	Leaf *leaf = write.partition ? write.partition->leaf : NULL;
	double calls;
	bool proceed;

	if (leaf == NULL || !leaf->fires[FIRES_ON_CONFLICT])
		return TRIGGER_NOT_FIRED;
	if (kind == CHANGE_INSERT)
	{
		*row = row_copy(target, row);
		row_fill_defaults(target, row, false);
	}

	calls = trigger_calls(leaf);
	prepare_leaf(&write);
	leaf_begin_triggers(leaf, FIRES_ON_CONFLICT);
	proceed = fire_before_triggers(&write);
	leaf_end_triggers(leaf);
	target_enter(target);

	if (trigger_calls(leaf) == calls)
		return TRIGGER_NOT_FIRED;
	return proceed ? TRIGGER_RETURNED_ROW : TRIGGER_RETURNED_NULL;
}
