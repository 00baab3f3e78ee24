/*
 * prefetch.c
 *		Ask the disk for the pages that some writes will need, all at once.
 *
 * Each round reads only what the round before has asked for.  A page that is
 * guessed wrong costs nothing but its read.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_am.h"

#include "storage/methods.h"

/* A write that is to come. */
typedef struct Prefetch
{
	Partition *partition;
	Row sought; /* has no cells unless a row is to be searched for */
	Row new;
} Prefetch;

/* The child of an inner page under which a key's last entry is. */
static BlockNumber
choose_downlink(Relation index, BTScanInsert key, Page page)
{
	OffsetNumber low = P_FIRSTDATAKEY(BTPageGetOpaque(page));
	OffsetNumber high = PageGetMaxOffsetNumber(page);

	while (low < high)
	{
		OffsetNumber middle = (low + high + 1) / 2;

		if (_bt_compare(index, key, page, middle) >= 0)
			low = middle;
		else
			high = middle - 1;
	}
	return BTreeTupleGetDownLink(
		(IndexTuple) PageGetItem(page, PageGetItemId(page, low)));
}

/* Descend a B-tree, and ask for the leaf page in place of reading it. */
static void
prefetch_leaf_page(Relation table, Relation index, IndexTuple entry)
{
	BTScanInsert key = _bt_mkscankey(index, entry);
	Buffer buffer = _bt_getroot(index SINCE_16(table), BT_READ);

	key->scantid = NULL;
	if (buffer == InvalidBuffer)
		return;
	for (;;)
	{
		Page page = BufferGetPage(buffer);
		BTPageOpaque opaque = BTPageGetOpaque(page);
		BlockNumber child;

		if (P_ISLEAF(opaque) || P_IGNORE(opaque))
			break;
		child = choose_downlink(index, key, page);
		if (opaque->btpo_level == 1)
		{
			_bt_relbuf(index, buffer);
			(void) PrefetchBuffer(index, MAIN_FORKNUM, child);
			return;
		}
		buffer = _bt_relandgetbuf(index, buffer, child, BT_READ);
	}
	_bt_relbuf(index, buffer);
}

/* Ask for a row's place in an index, if that is a B-tree on columns that it has. */
static void
prefetch_entry(const Partition *partition, Relation index, const Row *row)
{
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid)
		return;
	memset(nulls, true, sizeof(nulls));
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		int attnum = index->rd_index->indkey.values[i];
		int column = attnum > 0 ? partition_column(partition, attnum - 1) : -1;

		if (column < 0 || !row_sent(row, column))
			return;
		values[i] = row->values[column];
		nulls[i] = row->nulls[column];
	}
	prefetch_leaf_page(partition->rel, index,
					   index_form_tuple(RelationGetDescr(index), values, nulls));
}

/* Ask for a new row version's place in each index that is not partial. */
static void
prefetch_entries(const Partition *partition, const Row *row)
{
	const ResultRelInfo *info = partition->leaf->info;

	for (int i = 0; i < info->ri_NumIndices; i++)
		if (info->ri_IndexRelationInfo[i]->ii_Predicate == NIL)
			prefetch_entry(partition, info->ri_IndexRelationDescs[i], row);
}

/*
 * Begin the first round for one write, which asks for index pages.  An insert
 * has no sought row, and a delete no new one; pass rows with no cells for those.
 * Returns the list for prefetch_finish(), which the rows must last until.
 */
List *
prefetch_add(List *prefetches, Target *target, Row sought, Row new)
{
	Partition *partition =
		partition_route(target, sought.cells ? &sought : &new);
	Prefetch prefetch = {partition, sought, new};
	bool any_null = false;

	if (partition == NULL || partition->leaf->by_sql ||
		partition->rel->rd_tableam != GetHeapamTableAmRoutine())
		return prefetches;
	leaf_enter(partition->leaf);
	if (sought.cells == NULL)
		prefetch_entries(partition, &new);
	else if (finder_of(partition)->is_key &&
			 finder_set_keys(partition->finder, &sought, &any_null))
	{
		prefetch_entry(partition, partition->finder->index, &sought);
		prefetches = lappend(prefetches, palloc_copy(prefetch));
	}
	return prefetches;
}

/* The second round: ask for the heap pages that the key's entries point to. */
static void
prefetch_row(const Prefetch *prefetch)
{
	Partition *partition = prefetch->partition;
	Finder *finder = partition->finder;
	IndexScanDesc scan = compat_index_beginscan(partition->rel, finder->index,
												&finder->dirty, finder->nkeys);
	bool any_null = false;
	ItemPointer tid;

	(void) finder_set_keys(finder, &prefetch->sought, &any_null);
	index_rescan(scan, finder->keys, finder->nkeys, NULL, 0);
	while (!any_null &&
		   (tid = index_getnext_tid(scan, ForwardScanDirection)) != NULL)
		(void) PrefetchBuffer(partition->rel, MAIN_FORKNUM,
							  ItemPointerGetBlockNumber(tid));
	index_endscan(scan);
}

/* Is there room for another version like this one on its page? */
static bool
page_has_room(const Found *found)
{
	Buffer buffer = ReadBuffer(found->partition->rel,
							   ItemPointerGetBlockNumber(&found->tid));
	Page page = BufferGetPage(buffer);
	bool has_room;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	has_room = PageGetHeapFreeSpace(page) >=
			   ItemIdGetLength(
				   PageGetItemId(page, ItemPointerGetOffsetNumber(&found->tid)));
	UnlockReleaseBuffer(buffer);
	return has_room;
}

/* The third round: ask for the other indexes' pages, if the update can't be HOT. */
static void
prefetch_new_version(const Prefetch *prefetch)
{
	Partition *partition = prefetch->partition;
	Search search = {partition->target, &prefetch->sought, FIND_UNEXPECTED};
	Row row;

	if (prefetch->new.cells == NULL || partition->leaf->info->ri_NumIndices < 2)
		return;
	search_heap(&search, partition);
	if (search.found == NULL)
		return;
	row = row_copy(partition->target, &search.found->row);
	for (int i = 0; i < partition->target->ncolumns; i++)
		if (row_sent(&prefetch->new, i))
			row_take(&row, i, &prefetch->new);
	if (!page_has_room(search.found) ||
		changes_indexed_column(search.found, &row))
		prefetch_entries(partition, &row);
}

static void
run_round(const List *prefetches, void (*round)(const Prefetch *prefetch))
{
	foreach_ptr (const Prefetch, prefetch, prefetches)
	{
		Leaf *leaf = prefetch->partition->leaf;
		MemoryContext previous = MemoryContextSwitchTo(leaf->ws->row_context);

		MemoryContextReset(leaf->ws->row_context);
		workspace_step(leaf->ws);
		leaf_enter(leaf);
		round(prefetch);
		MemoryContextSwitchTo(previous);
	}
}

/* Run the later rounds.  This resets the row context. */
void
prefetch_finish(const List *prefetches)
{
	run_round(prefetches, prefetch_row);
	run_round(prefetches, prefetch_new_version);
}
