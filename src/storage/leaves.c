/*
 * leaves.c
 *		What must be known of all of a target's leaves at once.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_foreign_table.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "storage/methods.h"

static void
collect_leaves(OpenTarget *open, Partition *partition)
{
	if (partition->leaf)
	{
		open->leaves = lappend_in(open->ws->context, open->leaves, partition);
		id_map_put(&open->leaves_by_oid, RelationGetRelid(partition->rel),
				   partition);
		return;
	}
	for (int i = 0; i < partition->desc->nparts; i++)
		collect_leaves(open, partition_child(partition, i));
}

static List *
all_leaves(Target *target)
{
	if (target->open->leaves == NIL)
		collect_leaves(target->open, partition_root(target));
	return target->open->leaves;
}

/* Is any partition a foreign table? Those are few, so start from them. */
static bool
has_foreign_partition(Oid relid)
{
	Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	bool found = false;
	HeapTuple tuple;

	while (!found && HeapTupleIsValid(tuple = systable_getnext(scan)))
		found = list_member_oid(get_partition_ancestors(
									((Form_pg_foreign_table) GETSTRUCT(tuple))
										->ftrelid),
								relid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* Is any leaf of the target searched and written through SQL? */
bool
target_uses_sql(Target *target)
{
	if (unlikely(!target->open->sql_known))
	{
		const Leaf *only = partition_root(target)->leaf;

		target->open->uses_sql =
			only ? only->by_sql :
				   always_use_sql || has_foreign_partition(target->relid);
		target->open->sql_known = true;
	}
	return target->open->uses_sql;
}

/* Sum up the indexes and triggers of all the target's leaves, opening each. */
TargetLayout
target_layout(Target *target)
{
	TargetLayout layout = {.key_is_indexed = target->nkey > 0,
						   .is_plain_heap = true};

	foreach_ptr (Partition, partition, all_leaves(target))
	{
		const ResultRelInfo *info = partition->leaf->info;
		const Finder *finder = finder_of(partition);

		/* It lasts only until the next lookup in the catalog. */
		const TriggerDesc *triggers = partition->rel->trigdesc;
		Oid key_index =
			finder->is_key ? RelationGetRelid(finder->index) : InvalidOid;

		layout.leaves =
			lappend_oid(layout.leaves, RelationGetRelid(partition->rel));
		layout.key_is_indexed &= finder->covers_key || partition->leaf->by_sql;
		layout.is_plain_heap &=
			!partition->leaf->has_triggers &&
			partition->rel->rd_tableam == GetHeapamTableAmRoutine();
		for (int i = 0; i < info->ri_NumIndices; i++)
		{
			Form_pg_index index = info->ri_IndexRelationDescs[i]->rd_index;

			layout.has_other_unique |=
				index->indexrelid != key_index && index->indimmediate &&
				(index->indisunique || index->indisexclusion);
		}

		layout.has_deferrable |= partition->leaf->fires[FIRES_DEFERRED];

		/* A deferrable index has a trigger too. */
		for (int i = 0; triggers && i < triggers->numtriggers; i++)
			layout.has_deferrable |= triggers->triggers[i].tgdeferrable;
	}
	return layout;
}

static void
report_changed_partitions(const Target *target)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("partitions of table %s changed while it was being read",
				   target_name(target)));
}

static Partition *
leaf_partition(Target *target, Oid leaf)
{
	Partition *partition;

	(void) all_leaves(target);
	partition = id_map_get(&target->open->leaves_by_oid, leaf);
	if (partition == NULL)
		report_changed_partitions(target);
	return partition;
}

/*
 * Fetch the row version at a TID.  The caller must still hold a snapshot that
 * has seen it, so that it cannot have been vacuumed.
 */
Found *
target_fetch(Target *target, Oid leaf, ItemPointerData tid)
{
	Partition *partition = leaf_partition(target, leaf);
	TupleTableSlot *slot = partition->leaf->read_slot;
	Found *found;

	if (!table_tuple_fetch_row_version(partition->rel, &tid, SnapshotAny, slot))
		report_changed_partitions(target);
	found = found_copy(partition, slot);
	ExecClearTuple(slot);
	return found;
}

/*
 * Copy up to limit rows of a leaf that come after the TID in last, and advance
 * that.  The soft-deleted are passed over.  Returns how many there were.
 */
int
target_read_on(Target *target, Oid leaf, Snapshot snapshot, ItemPointer last,
			   ScannedRow *rows, int limit)
{
	Partition *partition = leaf_partition(target, leaf);
	TupleTableSlot *slot = partition->leaf->read_slot;
	ItemPointerData end;
	TableScanDesc scan;
	int count = 0;

	ItemPointerInc(last);
	ItemPointerSet(&end, MaxBlockNumber, MaxOffsetNumber);
	scan = table_beginscan_tidrange(partition->rel, snapshot, last, &end);
	while (count < limit &&
		   table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot))
	{
		HeapTuple tuple = ExecCopySlotHeapTuple(slot);
		Row row = partition_read_tuple(partition, tuple);

		*last = slot->tts_tid;
		if (!row_is_soft_deleted(target, &row))
			rows[count++] = (ScannedRow){leaf, *last, row};
		else
		{
			heap_freetuple(tuple);
			pfree(row.values);
		}
	}
	ExecClearTuple(slot);
	table_endscan(scan);
	return count;
}

static void
visit_leaf(Partition *partition, Snapshot snapshot,
		   void (*visit)(void *arg, Found *found), void *arg)
{
	TableScanDesc scan = table_beginscan(partition->rel, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(partition->rel, NULL);
	MemoryContext context =
		context_create(CurrentMemoryContext, "replapply visited row");

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext previous = MemoryContextSwitchTo(context);
		Found *found = found_copy(partition, slot);

		workspace_step(partition->leaf->ws);
		if (!row_is_soft_deleted(partition->target, &found->row))
			visit(arg, found);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(context);
	}
	MemoryContextDelete(context);
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
}

/* Keep other transactions from writing the table, until ours ends. */
void
target_lock_out_writers(Target *target)
{
	LockRelationOid(target->relid, ShareRowExclusiveLock);
	foreach_ptr (const Partition, partition, all_leaves(target))
		LockRelation(partition->rel, ShareRowExclusiveLock);
}

/*
 * Lock out the table's other writers, and call visit for each row that it has
 * now, except the soft-deleted.  visit may write, and its memory is reset for
 * each row.  No leaf may be one that needs SQL.
 */
void
target_visit_rows(Target *target, void (*visit)(void *arg, Found *found),
				  void *arg)
{
	Snapshot snapshot;

	write_barrier(target->open->ws);
	target_lock_out_writers(target);
	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	foreach_ptr (Partition, partition, all_leaves(target))
		visit_leaf(partition, snapshot, visit, arg);
	UnregisterSnapshot(snapshot);
}
