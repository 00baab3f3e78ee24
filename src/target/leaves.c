/*
 * leaves.c
 *		What must be known of all of a target's leaves at once.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "compat.h"
#include "target/partition.h"

static void
collect_leaves(Partition *partition)
{
	Target *target = partition->target;

	if (partition->leaf)
	{
		MemoryContext previous = MemoryContextSwitchTo(target->ws->context);

		target->leaves = lappend(target->leaves, partition);
		id_map_put(&target->leaves_by_oid, RelationGetRelid(partition->rel),
				   partition);
		MemoryContextSwitchTo(previous);
		return;
	}
	for (int i = 0; i < partition->desc->nparts; i++)
		collect_leaves(partition_child(partition, i));
}

static List *
all_leaves(Target *target)
{
	if (target->leaves == NIL)
	{
		target->leaves_by_oid = (IdMap){target->ws->context};
		collect_leaves(partition_root(target));
	}
	return target->leaves;
}

TargetLayout
target_layout(Target *target)
{
	TargetLayout layout = {.key_is_indexed = target->nkey > 0};
	ListCell *cell;

	foreach (cell, all_leaves(target))
	{
		Partition *partition = lfirst(cell);
		const ResultRelInfo *info = partition->leaf->info;
		Oid key_index = finder_key_index(partition);

		layout.leaves =
			lappend_oid(layout.leaves, RelationGetRelid(partition->rel));
		layout.key_is_indexed &= OidIsValid(key_index);
		for (int i = 0; i < info->ri_NumIndices; i++)
		{
			Form_pg_index index = info->ri_IndexRelationDescs[i]->rd_index;

			layout.has_other_unique |=
				index->indexrelid != key_index && index->indimmediate &&
				(index->indisunique || index->indisexclusion);
		}
	}
	return layout;
}

/* The row version at a TID, which a snapshot that is still held has seen. */
Found *
target_fetch(Target *target, Oid leaf, ItemPointerData tid)
{
	Partition *partition;
	Found *found = NULL;

	(void) all_leaves(target);
	partition = id_map_get(&target->leaves_by_oid, leaf);
	if (partition &&
		table_tuple_fetch_row_version(partition->rel, &tid, SnapshotAny,
									  partition->leaf->read_slot))
	{
		found = found_copy(partition, partition->leaf->read_slot);
		ExecClearTuple(partition->leaf->read_slot);
	}
	if (found == NULL)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("partitions of table %s changed while it was being read",
					   target_name(target)));
	return found;
}

Oid
found_leaf(const Found *found)
{
	return RelationGetRelid(found->partition->rel);
}
