/*
 * local_scan.c
 *		Scan the local rows, passing over those that a source row has
 *		claimed, and the soft-deleted.
 *
 * The scan opens each table itself, since a window that fails closes the
 * session's tables.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"

#include "refresh/reconcile.h"

/* A bit for each TID that a row of the leaf could have. */
typedef struct SeenRows
{
	BlockNumber nblocks;
	uint8 bits[FLEXIBLE_ARRAY_MEMBER];
} SeenRows;

static uint8 *
find_bit(SeenRows *seen, const ItemPointerData *tid, uint8 *mask)
{
	uint64 bit = (uint64) ItemPointerGetBlockNumber(tid) * MaxHeapTuplesPerPage +
				 ItemPointerGetOffsetNumber(tid) - 1;

	if (seen == NULL || ItemPointerGetBlockNumber(tid) >= seen->nblocks)
		return NULL;
	*mask = 1 << (bit % BITS_PER_BYTE);
	return &seen->bits[bit / BITS_PER_BYTE];
}

/*
 * Note that a source row has claimed a local row.  Returns false if one had
 * before.
 */
bool
mark_seen(Reconcile *r, Oid leaf, ItemPointerData tid)
{
	SeenRows *seen = id_map_get(&r->seen, leaf);
	uint8 mask = 0;
	uint8 *byte;

	if (seen == NULL)
	{
		Relation rel = table_open(leaf, NoLock);
		BlockNumber nblocks = RelationGetNumberOfBlocks(rel);

		table_close(rel, NoLock);
		seen = MemoryContextAllocExtended(r->context,
										  sizeof(SeenRows) +
											  (uint64) nblocks *
												  MaxHeapTuplesPerPage /
												  BITS_PER_BYTE +
											  1,
										  MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
		seen->nblocks = nblocks;
		id_map_put(&r->seen, leaf, seen);
	}
	byte = find_bit(seen, &tid, &mask);
	if (byte == NULL || (*byte & mask))
		return false;
	*byte |= mask;
	return true;
}

static void
close_leaf(Reconcile *r)
{
	if (r->leaf == NULL)
		return;
	table_endscan(r->scan);
	ExecDropSingleTupleTableSlot(r->slot);
	table_close(r->leaf, NoLock);
	r->leaf = NULL;
}

/* Close the scan.  The next one starts from the beginning. */
void
end_local_scan(Reconcile *r)
{
	close_leaf(r);
	r->next_leaf = 0;
}

static bool
open_next_leaf(Reconcile *r)
{
	MemoryContext previous;

	close_leaf(r);
	if (r->all_equal || r->next_leaf == list_length(r->layout.leaves))
		return false;
	previous = MemoryContextSwitchTo(r->context);
	r->leaf = table_open(list_nth_oid(r->layout.leaves, r->next_leaf++),
						 AccessShareLock);
	r->scan = table_beginscan(r->leaf, r->snapshot, 0, NULL);
	r->slot = table_slot_create(r->leaf, NULL);
	if (r->deleted_column)
		r->deleted_attnum =
			get_attnum(RelationGetRelid(r->leaf), r->deleted_column);
	MemoryContextSwitchTo(previous);
	return true;
}

static bool
is_at_deleted_row(const Reconcile *r)
{
	bool isnull = true;
	Datum value = r->deleted_column ?
					  slot_getattr(r->slot, r->deleted_attnum, &isnull) :
					  (Datum) 0;

	return value_means_deleted(r->deleted_type, value, isnull);
}

static bool
next_unseen_in_leaf(Reconcile *r)
{
	SeenRows *seen = id_map_get(&r->seen, RelationGetRelid(r->leaf));
	MemoryContext previous = MemoryContextSwitchTo(r->context);
	bool found = false;

	while (!found &&
		   table_scan_getnextslot(r->scan, ForwardScanDirection, r->slot))
	{
		uint8 mask = 0;
		const uint8 *byte = find_bit(seen, &r->slot->tts_tid, &mask);

		found = (byte == NULL || !(*byte & mask)) && !is_at_deleted_row(r);
	}
	MemoryContextSwitchTo(previous);
	return found;
}

/* Produce the next local row that no source row has claimed. */
bool
next_unseen_row(Reconcile *r, Pair *pair)
{
	while (r->leaf == NULL || !next_unseen_in_leaf(r))
		if (!open_next_leaf(r))
			return false;
	*pair = (Pair){{CHANGE_DELETE},
				   NULL,
				   RelationGetRelid(r->leaf),
				   r->slot->tts_tid};
	return true;
}
