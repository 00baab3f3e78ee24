/*
 * find.c
 *		Find the local row that a change is about.
 *
 * A row is found at its latest version, after waiting for whoever is changing
 * it, but is not locked: writing by its TID fails if it has changed since, and
 * the change is then decided afresh.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relscan.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "storage/partition.h"

/* With more tables open than this, idle scans let go of their buffers. */
#define MAX_PINNING_LEAVES 8

typedef struct Search
{
	Target *target;
	const Row *sought;
	FindMode mode;
	Snapshot snapshot; /* NULL to see the latest of everything */
	Found *found;
	int nfound;
	bool done;
	TransactionId wait_for;
} Search;

static bool
slot_matches(const Search *search, const Partition *partition,
			 TupleTableSlot *slot)
{
	Target *target = search->target;
	Row local = partition_view_row(partition, slot);
	bool matches = target->nkey > 0 ?
					   row_same_key(target, search->sought, &local) :
					   row_same_sent(target, search->sought, &local);

	if (partition->map)
		pfree(local.values);
	return matches;
}

static void
report_concurrent_update(void)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access due to concurrent update"));
}

static void
check_visibility(const Found *found, TupleTableSlot *slot)
{
	if (found->command == InvalidCommandId)
	{
		if (IsolationUsesXactSnapshot() &&
			!table_tuple_satisfies_snapshot(found->partition->rel, slot,
											GetTransactionSnapshot()))
			report_concurrent_update();
	}
	else if (found->command >= GetCurrentCommandId(false))
		CommandCounterIncrement(); /* a command cannot write its own rows */
}

static CommandId
writing_command(TupleTableSlot *slot)
{
	bool isnull;

	if (!TransactionIdIsCurrentTransactionId(DatumGetTransactionId(
			slot_getsysattr(slot, MinTransactionIdAttributeNumber, &isnull))))
		return InvalidCommandId;
	if (!TTS_IS_BUFFERTUPLE(slot))
		return GetCurrentCommandId(false);
	return HeapTupleHeaderGetCmin(((HeapTupleTableSlot *) slot)->tuple->t_data);
}

/* The row points into the tuple. */
Found *
found_create(Partition *partition, HeapTuple tuple, ItemPointerData tid,
			 CommandId command)
{
	Found *found = palloc(sizeof(Found));

	*found = (Found){partition, tid, command,
					 partition_read_tuple(partition, tuple)};
	return found;
}

Found *
found_copy(Partition *partition, TupleTableSlot *slot)
{
	HeapTuple folded = folded_tuple(partition->leaf, &slot->tts_tid);

	return found_create(partition,
						folded ? heap_copytuple(folded) :
								 ExecCopySlotHeapTuple(slot),
						slot->tts_tid, writing_command(slot));
}

/*
 * Can this image choose between two rows that share a deferrable key?  It can
 * if it has a column outside the key, or the table has none.
 */
static bool
tells_twins_apart(const Target *target, const Row *sought)
{
	bool lacks_some = false;

	for (int i = 0; i < target->ncolumns; i++)
	{
		if (row_sent(sought, i) && !target->columns[i].is_key)
			return true;
		lacks_some |= sought->cells[i] < CELL_FOREIGN;
	}
	return !lacks_some;
}

static void
accept_match(Search *search, Found *found, bool only)
{
	search->found = found;
	search->nfound++;
	search->done = only || search->target->nkey == 0;

	/* Midway through a swap two rows have one key; the image tells which. */
	if (search->target->key_deferrable &&
		tells_twins_apart(search->target, search->sought) &&
		row_same_sent(search->target, search->sought, &found->row))
	{
		search->nfound = 1;
		search->done = true;
	}
}

/* The slot holds a row that matches.  With only, no other can. */
static void
take_match(Search *search, Partition *partition, TupleTableSlot *slot, bool only)
{
	const SnapshotData *dirty = &partition->finder->dirty;

	if (search->snapshot == NULL)
	{
		search->wait_for =
			TransactionIdIsValid(dirty->xmin) ? dirty->xmin : dirty->xmax;
		if (TransactionIdIsValid(search->wait_for))
		{
			search->done = true;
			return;
		}
	}
	accept_match(search, found_copy(partition, slot), only);
	if (search->snapshot == NULL)
		check_visibility(search->found, slot);
}

/* A B-tree scan allocates lazily, and that memory must last as it does. */
static inline bool
next_in_index(IndexScanDesc scan, TupleTableSlot *slot, MemoryContext context)
{
	MemoryContext previous = MemoryContextSwitchTo(context);
	bool found = index_getnext_slot(scan, ForwardScanDirection, slot);

	MemoryContextSwitchTo(previous);
	return found;
}

static void
scan_index(Search *search, Partition *partition, bool any_null)
{
	Workspace *ws = search->target->open->ws;
	Finder *finder = partition->finder;
	TupleTableSlot *slot = partition->leaf->read_slot;
	bool only = finder->is_key && finder->index->rd_index->indimmediate &&
				!any_null && partition->routed_by_key;
	IndexScanDesc scan = finder->scan;
	MemoryContext row_context = CurrentMemoryContext;

	if (search->snapshot)
		scan = compat_index_beginscan(partition->rel, finder->index,
									  search->snapshot, finder->nkeys);
	else if (scan == NULL)
	{
		MemoryContextSwitchTo(ws->context);
		scan = finder->scan =
			compat_index_beginscan(partition->rel, finder->index,
								   &finder->dirty, finder->nkeys);
		MemoryContextSwitchTo(row_context);
	}

	index_rescan(scan, finder->keys, finder->nkeys, NULL, 0);
	while (
		!search->done &&
		next_in_index(scan, slot, search->snapshot ? row_context : ws->context))
		if (finder->is_key || slot_matches(search, partition, slot))
			take_match(search, partition, slot, only);

	if (search->snapshot)
		index_endscan(scan);
	else if (list_length(ws->leaves) > MAX_PINNING_LEAVES)
		index_rescan(scan, NULL, finder->nkeys, NULL, 0);
}

static void
scan_table(Search *search, Partition *partition)
{
	TupleTableSlot *slot = partition->leaf->read_slot;
	Snapshot snapshot =
		search->snapshot ? search->snapshot : &partition->finder->dirty;
	TableScanDesc scan;

	while (!search->done && !search->snapshot &&
		   shared_scan_next_candidate(partition, search->sought, snapshot))
		if (slot_matches(search, partition, slot))
			take_match(search, partition, slot, false);
	if (search->done)
		return;

	scan = table_beginscan(partition->rel, snapshot, 0, NULL);
	while (!search->done &&
		   table_scan_getnextslot(scan, ForwardScanDirection, slot))
		if (slot_matches(search, partition, slot))
			take_match(search, partition, slot, false);
	table_endscan(scan);
}

/* A column outside the key may have changed here, so it cannot route. */
static bool
can_route(const Search *search, const Partition *parent)
{
	int column = -1;

	while ((column = bms_next_member(parent->key_columns, column)) >= 0)
		if (search->target->nkey > 0 ? !search->target->columns[column].is_key :
									   !row_sent(search->sought, column))
			return false;
	return true;
}

/* Returns true if the row is among the writes that the leaf holds back. */
static bool
search_held_writes(Search *search, Partition *partition)
{
	Leaf *leaf = partition->leaf;
	bool by_key = index_guards_key(partition, search->sought);

	if (by_key && leaf->buffer.folds != NIL && partition->routed_by_key &&
		(search->found = find_folded(partition, search->sought)) != NULL)
		return true;

	/* A held insert of an unexpected key is left to collide later. */
	if (search->mode != FIND_BEFORE_INSERT || !by_key)
		flush_inserts(leaf);
	if (!by_key)
		flush_folds(leaf);
	target_enter(search->target);
	return false;
}

/* SQL's snapshot is the last word, so there is no second look. */
static void
search_by_sql(Search *search, Partition *partition)
{
	Row *rows = NULL;
	int count =
		search->snapshot ? 0 : sql_select(partition, search->sought, &rows);

	for (int i = 0; i < count && !search->done; i++)
	{
		Found *found = palloc(sizeof(Found));

		*found = (Found){partition, .command = InvalidCommandId, .row = rows[i]};
		if (search->target->nkey > 0 ||
			row_same_sent(search->target, search->sought, &rows[i]))
			accept_match(search, found, false);
	}
}

/*
 * An index that was built over updated rows knows only their latest keys.  That
 * is enough, unless we look through a snapshot that may be older than it is.
 */
static bool
index_is_too_new(const Search *search, Relation index)
{
	return search->snapshot && IsolationUsesXactSnapshot() &&
		   index->rd_index->indcheckxmin &&
		   !TransactionIdPrecedes(HeapTupleHeaderGetXmin(
									  index->rd_indextuple->t_data),
								  TransactionXmin);
}

static void
search_leaf(Search *search, Partition *partition)
{
	const LeafBuffer *held = &partition->leaf->buffer;
	bool any_null = false;

	if ((held->inserts != NIL || held->folds != NIL) &&
		search_held_writes(search, partition))
		return;
	if (finder_set_keys(finder_of(partition), search->sought, &any_null) &&
		!index_is_too_new(search, partition->finder->index))
		scan_index(search, partition, any_null);
	else
		scan_table(search, partition);
	ExecClearTuple(partition->leaf->read_slot);
}

static void
search_partition(Search *search, Partition *partition)
{
	if (partition->leaf && partition->leaf->by_sql)
		search_by_sql(search, partition);
	else if (partition->leaf)
		search_leaf(search, partition);
	else if (can_route(search, partition))
	{
		int index = partition_choose_child(partition, search->sought);

		if (index >= 0)
			search_partition(search, partition_child(partition, index));
	}
	else
	{
		for (int i = 0; i < partition->desc->nparts && !search->done; i++)
			search_partition(search, partition_child(partition, i));
	}
}

/*
 * A scan that sees uncommitted rows can pass a row's new version before it is
 * written, and reach the old one after it has died.  A snapshot cannot.
 */
static bool
visible_to_snapshot(Target *target, const Row *sought)
{
	Search search = {target, sought};

	CommandCounterIncrement();
	search.snapshot = RegisterSnapshot(GetTransactionSnapshot());
	search_partition(&search, partition_root(target));
	UnregisterSnapshot(search.snapshot);
	if (search.found && IsolationUsesXactSnapshot())
		report_concurrent_update();
	return search.found != NULL;
}

/*
 * Find the row with sought's key or, on a keyless table, one with its image.
 * If the row is expected, take the trouble to be sure that it is missing.
 */
Found *
target_find(Target *target, const Row *sought, FindMode mode)
{
	for (;;)
	{
		Search search = {target, sought, mode};

		CHECK_FOR_INTERRUPTS();
		search_partition(&search, partition_root(target));
		if (TransactionIdIsValid(search.wait_for))
			XactLockTableWait(search.wait_for, NULL, NULL, XLTW_None);
		else if (search.nfound > 1)
			ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
					errmsg("more than one row of table %s has the change's key",
						   target_name(target)),
					errdetail("Key %s matches %d rows.",
							  row_json(target, sought, ROW_KEY), search.nfound),
					errhint(
						"Remove the extra rows, or set key_columns to columns that are unique."));
		else if (search.found || mode != FIND_EXPECTED ||
				 !visible_to_snapshot(target, sought))
			return search.found;
	}
}

/* Returns false if the row has changed since it was found. */
bool
found_lock(const Found *found)
{
	Leaf *leaf = found->partition->leaf;
	ItemPointerData tid = found->tid;
	TM_FailureData failure;
	TM_Result result;

	if (leaf->by_sql)
		return true;
	result = table_tuple_lock(leaf->rel, &tid, GetActiveSnapshot(),
							  leaf->read_slot, GetCurrentCommandId(true),
							  LockTupleExclusive, LockWaitBlock, 0, &failure);
	ExecClearTuple(leaf->read_slot);
	return result == TM_Ok;
}

bool
found_has_triggers(const Found *found)
{
	return found->partition->leaf->has_triggers;
}

bool
found_same(const Found *a, const Found *b)
{
	return a->partition == b->partition && !a->partition->leaf->by_sql &&
		   ItemPointerEquals(unconstify(ItemPointerData *, &a->tid),
							 unconstify(ItemPointerData *, &b->tid));
}

Oid
found_leaf(const Found *found)
{
	return RelationGetRelid(found->partition->rel);
}
