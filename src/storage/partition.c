/*
 * partition.c
 *		Route rows to partitions.
 *
 * The executor's routing raises an error for a row that fits nowhere, where we
 * need "no such row", and cannot visit the partitions of a table whose key
 * says nothing of where a row lies.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "optimizer/optimizer.h"
#include "partitioning/partbounds.h"
#include "utils/partcache.h"

#include "storage/partition.h"

static void
prepare_routing(Partition *partition)
{
	Target *target = partition->target;
	PartitionKey key = RelationGetPartitionKey(partition->rel);
	List *expressions =
		map_partition_varattnos(copyObject(key->partexprs), 1,
								target->open->rel, partition->rel);
	Bitmapset *attnums = NULL;
	int member = -1;

	if (target->open->partitions == NULL)
		target->open->partitions =
			CreatePartitionDirectory(CurrentMemoryContext,
									 !IsolationUsesXactSnapshot());
	partition->desc =
		PartitionDirectoryLookup(target->open->partitions, partition->rel);
	partition->children = palloc0(partition->desc->nparts * sizeof(Partition *));
	partition->key_expressions = ExecInitExprList(expressions, NULL);
	if (expressions != NIL)
		partition->key_slot =
			MakeSingleTupleTableSlot(RelationGetDescr(target->open->rel),
									 &TTSOpsVirtual);

	for (int i = 0; i < key->partnatts; i++)
		if (key->partattrs[i] != InvalidAttrNumber)
			partition->key_columns =
				bms_add_member(partition->key_columns,
							   partition_column(partition,
												key->partattrs[i] - 1));
	pull_varattnos((Node *) expressions, 1, &attnums);
	while ((member = bms_next_member(attnums, member)) >= 0)
		if (member + FirstLowInvalidHeapAttributeNumber > 0)
			partition->key_columns =
				bms_add_member(partition->key_columns,
							   member + FirstLowInvalidHeapAttributeNumber - 1);
}

static Partition *
open_partition(Target *target, Oid relid, bool needs_check)
{
	MemoryContext previous = MemoryContextSwitchTo(target->open_context);
	Partition *partition = palloc0(sizeof(Partition));

	partition->target = target;
	partition->rel = table_open(relid, RowExclusiveLock);
	partition->needs_check = needs_check;
	partition->routed_by_key = true;
	if (relid != target->relid)
	{
		check_writable(partition->rel);
		partition->map =
			build_attrmap_by_name_if_req(RelationGetDescr(target->open->rel),
										 RelationGetDescr(partition->rel)
											 SINCE_16(false));
	}
	if (partition->rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE &&
		!needs_sql(partition->rel))
		prepare_routing(partition);
	else
		partition->leaf = leaf_open(target->open->ws, relid,
									RelationGetNamespace(target->open->rel));
	MemoryContextSwitchTo(previous);
	return partition;
}

/* Return the top of the target's partition tree, opening it on first use. */
Partition *
partition_root(Target *target)
{
	if (unlikely(target->open->root == NULL))
		target->open->root =
			open_partition(target, target->relid,
						   target->open->rel->rd_rel->relispartition);
	return target->open->root;
}

/* Return a partitioned table's index-th child, opening it on first use. */
Partition *
partition_child(Partition *parent, int index)
{
	/* A default partition shrinks when another is attached concurrently. */
	if (parent->children[index] == NULL)
	{
		Partition *child =
			open_partition(parent->target, parent->desc->oids[index],
						   parent->needs_check ||
							   index == parent->desc->boundinfo->default_index);
		int column = -1;

		child->routed_by_key = parent->routed_by_key;
		while ((column = bms_next_member(parent->key_columns, column)) >= 0)
			child->routed_by_key &= parent->target->columns[column].is_key;
		parent->children[index] = child;
	}
	return parent->children[index];
}

/* Close a partition and those below it. The workspace closes their leaves. */
void
partition_close(Partition *partition)
{
	for (int i = 0; partition->desc && i < partition->desc->nparts; i++)
		if (partition->children[i])
			partition_close(partition->children[i]);
	if (partition->key_slot)
		ExecDropSingleTupleTableSlot(partition->key_slot);
	if (partition->finder && partition->finder->scan)
		index_endscan(partition->finder->scan);
	table_close(partition->rel, NoLock);
}

/* Evaluate the n-th expression of a partition key, as that table's owner. */
static Datum
evaluate_key_expression(const Partition *parent, int n, const Row *row,
						bool *isnull)
{
	const Target *target = parent->target;
	Workspace *ws = target->open->ws;
	TupleTableSlot *slot = ExecClearTuple(parent->key_slot);
	Datum value;

	memcpy(slot->tts_values, row->values, target->ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull, row->nulls, target->ncolumns * sizeof(bool));
	ResetExprContext(ws->econtext);
	ws->econtext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
	owner_enter(&ws->scope, parent->rel->rd_rel->relowner,
				RelationGetNamespace(target->open->rel));
	value = ExecEvalExpr(list_nth(parent->key_expressions, n), ws->econtext,
						 isnull);
	target_enter(target);
	return value;
}

/* Compute the partition key of a row. Returns whether any value is NULL. */
static bool
form_partition_key(Partition *parent, PartitionKey key, const Row *row,
				   Datum *values, bool *nulls)
{
	int next_expression = 0;
	bool any_null = false;

	for (int i = 0; i < key->partnatts; i++)
	{
		if (key->partattrs[i] == InvalidAttrNumber)
			values[i] = evaluate_key_expression(parent, next_expression++, row,
												&nulls[i]);
		else
		{
			int column = partition_column(parent, key->partattrs[i] - 1);

			values[i] = row->values[column];
			nulls[i] = row->nulls[column];
		}
		any_null |= nulls[i];
	}
	return any_null;
}

/*
 * Return the index of the child that a row belongs in, or -1 if it fits none.
 */
int
partition_choose_child(Partition *parent, const Row *row)
{
	PartitionKey key = RelationGetPartitionKey(parent->rel);
	PartitionBoundInfo bounds = parent->desc->boundinfo;
	Datum values[PARTITION_MAX_KEYS];
	bool nulls[PARTITION_MAX_KEYS];
	bool any_null;
	bool equal = false;
	int index = -1;

	if (parent->desc->nparts == 0)
		return -1;
	any_null = form_partition_key(parent, key, row, values, nulls);

	if (key->strategy == PARTITION_STRATEGY_HASH)
		index = bounds->indexes[compute_partition_hash_value(key->partnatts,
															 key->partsupfunc,
															 key->partcollation,
															 values, nulls) %
								bounds->nindexes];
	else if (any_null)
		index = bounds->null_index;
	else if (key->strategy == PARTITION_STRATEGY_RANGE)
		index =
			bounds->indexes[partition_range_datum_bsearch(key->partsupfunc,
														  key->partcollation,
														  bounds, key->partnatts,
														  values, &equal) +
							1];
	else
	{
		int offset = partition_list_bsearch(key->partsupfunc, key->partcollation,
											bounds, values[0], &equal);

		if (offset >= 0 && equal)
			index = bounds->indexes[offset];
	}
	return index >= 0 ? index : bounds->default_index;
}

/* Return the leaf that a row belongs in, or NULL if there is none. */
Partition *
partition_route(Target *target, const Row *row)
{
	Partition *partition = partition_root(target);

	while (partition->leaf == NULL)
	{
		int index = partition_choose_child(partition, row);

		if (index < 0)
			return NULL;
		partition = partition_child(partition, index);
	}
	return partition;
}

/* Put a row in one of the partition's slots, sharing the row's memory. */
void
partition_store_row(const Partition *partition, const Row *row,
					TupleTableSlot *slot)
{
	ExecClearTuple(slot);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		int column = partition_column(partition, i);

		slot->tts_isnull[i] = column < 0 || row->nulls[column];
		slot->tts_values[i] = column < 0 ? (Datum) 0 : row->values[column];
	}
	ExecStoreVirtualTuple(slot);
	slot->tts_tableOid = RelationGetRelid(partition->rel);
}

static Row
partition_read_row(const Partition *partition, const Datum *values,
				   const bool *nulls)
{
	Row row = row_create(partition->target);

	for (int i = 0; i < RelationGetNumberOfAttributes(partition->rel); i++)
	{
		int column = partition_column(partition, i);

		if (column < 0 || !partition->target->columns[column].visible)
			continue;
		row.values[column] = values[i];
		row.nulls[column] = nulls[i];
		row.cells[column] = CELL_SENT;
	}
	return row;
}

/* Make a row from one of the partition's tuples. It points into the tuple. */
Row
partition_read_tuple(const Partition *partition, HeapTuple tuple)
{
	const Target *target = partition->target;
	TupleDesc desc = RelationGetDescr(partition->rel);
	Row row;

	if (partition->map)
	{
		Datum *values = palloc(desc->natts * sizeof(Datum));
		bool *nulls = palloc(desc->natts * sizeof(bool));

		heap_deform_tuple(tuple, desc, values, nulls);
		return partition_read_row(partition, values, nulls);
	}
	row = row_create(target);
	heap_deform_tuple(tuple, desc, row.values, row.nulls);
	for (int i = 0; i < target->ncolumns; i++)
	{
		row.cells[i] = target->columns[i].visible ? CELL_SENT : CELL_UNSENT;
		row.nulls[i] |= !target->columns[i].visible;
	}
	return row;
}

/*
 * View a slot as a row, of which only values and nulls may be used, and only
 * while the slot is unchanged.  This allocates only if the partition has a map.
 */
Row
partition_view_row(const Partition *partition, TupleTableSlot *slot)
{
	slot_getallattrs(slot);
	if (partition->map == NULL)
		return (Row){slot->tts_values, slot->tts_isnull};
	return partition_read_row(partition, slot->tts_values, slot->tts_isnull);
}
