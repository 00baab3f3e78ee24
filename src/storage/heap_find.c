/*
 * heap_find.c
 *		Search one leaf by index or by sequential scan, and lock its rows.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "storage/methods.h"

/* With more tables open than this, idle scans let go of their buffers. */
#define MAX_PINNING_LEAVES 8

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

/*
 * Raise the error for a row that the transaction's snapshot is too old to see.
 */
void
report_concurrent_update(void)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access due to concurrent update"));
}

/* Make sure that this transaction and command may write the row. */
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

/* Return the command that wrote the row, if this transaction did. */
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

/* Copy the row in a slot, with its buffered updates applied. */
Found *
found_copy(Partition *partition, TupleTableSlot *slot)
{
	HeapTuple folded = write_buffer_tuple(partition->leaf, &slot->tts_tid);
	HeapTuple copy =
		folded ? heap_copytuple(folded) : ExecCopySlotHeapTuple(slot);

	return found_create(partition, slot->tts_tid, writing_command(slot),
						partition_read_tuple(partition, copy));
}

/* Accept the matching row in the slot, or note whom to wait for first. */
static void
take_match(Search *search, Partition *partition, TupleTableSlot *slot, bool only)
{
	const SnapshotData *dirty = &partition->finder->dirty;
	Found *found;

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
	found = found_copy(partition, slot);
	search_accept(search, found, only);
	if (search->snapshot == NULL)
		check_visibility(found, slot);
}

/* Fetch in the scan's own context, since a B-tree scan allocates as it goes. */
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

/*
 * Could the index miss a row that the snapshot sees?  An index that was built
 * over updated rows knows only their latest keys.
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

/* Search one leaf's buffered writes and its heap. */
void
search_heap(Search *search, Partition *partition)
{
	bool any_null = false;

	if (partition->leaf->buffer.listed && write_buffer_search(search, partition))
		return;
	if (finder_set_keys(finder_of(partition), search->sought, &any_null) &&
		!index_is_too_new(search, partition->finder->index))
		scan_index(search, partition, any_null);
	else
		scan_table(search, partition);
	ExecClearTuple(partition->leaf->read_slot);
}

/*
 * Lock a row by its TID.  Returns false if that version is no longer the
 * latest, and the caller must then search again.
 */
bool
lock_heap_row(const Found *found)
{
	Leaf *leaf = found->partition->leaf;
	ItemPointerData tid = found->tid;
	TM_FailureData failure;
	TM_Result result;

	/*
	 * The caller relies on a locked version to stay the latest.  A folded
	 * update would replace it at the next barrier, so write that first.
	 */
	if (write_buffer_tuple(leaf, &tid))
	{
		write_buffer_flush(leaf->ws);
		return false;
	}
	result = table_tuple_lock(leaf->rel, &tid, GetActiveSnapshot(),
							  leaf->read_slot, GetCurrentCommandId(true),
							  LockTupleExclusive, LockWaitBlock, 0, &failure);
	ExecClearTuple(leaf->read_slot);
	return result == TM_Ok;
}
