/*
 * finder.c
 *		Choose the index that a leaf is searched by.
 */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "storage/partition.h"

/* Is it the GiST index of a key WITHOUT OVERLAPS? */
static bool
is_temporal(Relation index)
{
	return index->rd_index->indisunique && index->rd_index->indisexclusion;
}

/* Count the leading columns of the index that a search can use. */
static int
usable_columns(const Partition *partition, Relation index, const IndexInfo *info)
{
	const Target *target = partition->target;
	int count = 0;

	if ((index->rd_rel->relam != BTREE_AM_OID && !is_temporal(index)) ||
		!index->rd_index->indisvalid || info->ii_Predicate != NIL)
		return 0;
	for (; count < info->ii_NumIndexKeyAttrs &&
		   info->ii_IndexAttrNumbers[count] > 0;
		 count++)
	{
		const Column *column =
			&target->columns[partition_column(partition,
											  info->ii_IndexAttrNumbers[count] -
												  1)];

		if (target->nkey > 0 ? !column->is_key : !column->replicated)
			break;
	}
	return count;
}

static void
choose_index(const Partition *partition, Finder *finder)
{
	const ResultRelInfo *info = partition->leaf->info;
	int best = 0;

	for (int i = 0; i < info->ri_NumIndices; i++)
	{
		Relation index = info->ri_IndexRelationDescs[i];
		int count =
			usable_columns(partition, index, info->ri_IndexRelationInfo[i]);
		bool unique = index->rd_index->indisunique &&
					  count == index->rd_index->indnkeyatts;
		int rank =
			2 * count +
			(unique ? 2 * INDEX_MAX_KEYS + index->rd_index->indimmediate : 0);

		if (rank > best)
		{
			best = rank;
			finder->index = index;
			finder->nkeys = count;
			finder->covers_key = unique && count == partition->target->nkey;
			finder->is_key = finder->covers_key && !is_temporal(index);
		}
	}
}

/*
 * Make the scan key that finds a value in one column of the index.  A temporal
 * key finds the periods that overlap ours, and an equal one is among them.
 */
static void
init_scan_key(ScanKey key, Relation index, int column)
{
	StrategyNumber strategy = BTEqualStrategyNumber;
	RegProcedure function;

	if (is_temporal(index))
	{
		Oid *operators;
		Oid *functions;
		uint16 *strategies;

		RelationGetExclusionInfo(index, &operators, &functions, &strategies);
		strategy = strategies[column];
		function = functions[column];
	}
	else
		function = get_opcode(get_opfamily_member(index->rd_opfamily[column],
												  index->rd_opcintype[column],
												  index->rd_opcintype[column],
												  strategy));
	ScanKeyEntryInitialize(key, 0, column + 1, strategy, InvalidOid,
						   index->rd_indcollation[column], function, (Datum) 0);
}

/* Return a leaf's finder, choosing its index on first use. */
Finder *
finder_of(Partition *partition)
{
	MemoryContext previous;
	Finder *finder = partition->finder;

	if (likely(finder != NULL))
		return finder;

	previous = MemoryContextSwitchTo(partition->leaf->ws->context);
	finder = palloc0(sizeof(Finder));
	InitDirtySnapshot(finder->dirty);
	choose_index(partition, finder);
	finder->keys = palloc(finder->nkeys * sizeof(ScanKeyData));
	finder->columns = palloc(finder->nkeys * sizeof(int));
	for (int i = 0; i < finder->nkeys; i++)
	{
		init_scan_key(&finder->keys[i], finder->index, i);
		finder->columns[i] =
			partition_column(partition,
							 finder->index->rd_index->indkey.values[i] - 1);
	}
	MemoryContextSwitchTo(previous);
	return partition->finder = finder;
}

/* Return the index that catches a racing insert of a key, or InvalidOid. */
Oid
finder_arbiter(Partition *partition)
{
	const Finder *finder = finder_of(partition);

	return finder->is_key && finder->index->rd_index->indimmediate ?
			   RelationGetRelid(finder->index) :
			   InvalidOid;
}

/* Would the leaf's index refuse a second row with this row's key? */
bool
index_guards_key(Partition *partition, const Row *row)
{
	const Target *target = partition->target;

	for (int i = 0; i < target->nkey; i++)
		if (row->nulls[target->key[i]])
			return false;
	return OidIsValid(finder_arbiter(partition));
}

/* Set the scan keys for a row. Returns false if no index can be used for it. */
bool
finder_set_keys(Finder *finder, const Row *sought, bool *any_null)
{
	for (int i = 0; i < finder->nkeys; i++)
	{
		int column = finder->columns[i];

		if (sought->cells[column] < CELL_DEFAULT)
			return false;
		finder->keys[i].sk_argument = sought->values[column];
		finder->keys[i].sk_flags =
			sought->nulls[column] ? SK_ISNULL | SK_SEARCHNULL : 0;
		*any_null |= sought->nulls[column];
	}
	return finder->index != NULL;
}
