/*
 * wanted.c
 *		A shortcut: find the rows of a keyless table with one scan for many
 *		changes.
 *
 * We note where the rows lie that the coming changes are about. These are only
 * hints: each is checked, and without one the table is scanned as ever.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "compat.h"
#include "target/partition.h"

typedef struct Place
{
	Partition *partition;
	ItemPointerData tid;
} Place;

/* Rows with one hash. */
typedef struct Wanted
{
	int count; /* how many changes are about them */
	List *places;
} Wanted;

typedef struct WantedRows
{
	bool *columns; /* that are hashed */
	IdMap by_hash;
	List *scanned; /* partitions */
} WantedRows;

static WantedRows *
wanted_rows(const Target *target)
{
	return target->ws->shortcuts && target->wanted &&
				   target->wanted_in_run == target->ws->shortcut_run ?
			   target->wanted :
			   NULL;
}

/* Would it help to be told, by target_want_row(), what is coming? */
bool
target_needs_wanted_rows(const Target *target)
{
	return target->nkey == 0 && target->ws->shortcuts &&
		   wanted_rows(target) == NULL;
}

void
target_want_row(Target *target, const Row *row)
{
	MemoryContext context = target->ws->held_context;
	WantedRows *rows = wanted_rows(target);
	Wanted *wanted;
	uint64 hash;

	if (rows == NULL)
	{
		rows = target->wanted =
			MemoryContextAllocZero(context, sizeof(WantedRows));
		target->wanted_in_run = target->ws->shortcut_run;
		rows->by_hash.context = context;
		rows->columns = MemoryContextAlloc(context, target->ncolumns);
		for (int i = 0; i < target->ncolumns; i++)
			rows->columns[i] = row_sent(row, i);
	}
	hash = row_hash_images(target, row, rows->columns);
	wanted = id_map_get(&rows->by_hash, hash);
	if (wanted == NULL)
		id_map_put(&rows->by_hash, hash,
				   wanted = MemoryContextAllocZero(context, sizeof(Wanted)));
	wanted->count++;
}

static void
note_row(WantedRows *rows, Partition *partition, TupleTableSlot *slot)
{
	Workspace *ws = partition->target->ws;
	MemoryContext previous =
		MemoryContextSwitchTo(GetPerTupleMemoryContext(partition->leaf->estate));
	Row row = partition_view_row(partition, slot);
	Wanted *wanted =
		id_map_get(&rows->by_hash,
				   row_hash_images(partition->target, &row, rows->columns));

	MemoryContextSwitchTo(ws->held_context);
	if (wanted && list_length(wanted->places) < wanted->count)
		wanted->places =
			lappend(wanted->places,
					memcpy(palloc(sizeof(Place)),
						   &(Place){partition, slot->tts_tid}, sizeof(Place)));
	MemoryContextSwitchTo(previous);
}

/* For a row version that we have just written. */
void
wanted_note_write(Leaf *leaf, TupleTableSlot *slot)
{
	Partition *partition = leaf->held.scanned_for;
	WantedRows *rows = partition ? wanted_rows(partition->target) : NULL;

	if (rows && list_member_ptr(rows->scanned, partition))
		note_row(rows, partition, slot);
}

static void
scan_for_wanted(WantedRows *rows, Partition *partition, Snapshot snapshot)
{
	Leaf *leaf = partition->leaf;
	TableScanDesc scan = table_beginscan(partition->rel, snapshot, 0, NULL);
	MemoryContext previous;

	while (table_scan_getnextslot(scan, ForwardScanDirection, leaf->read_slot))
	{
		ResetPerTupleExprContext(leaf->estate);
		note_row(rows, partition, leaf->read_slot);
	}
	table_endscan(scan);

	previous = MemoryContextSwitchTo(leaf->ws->held_context);
	rows->scanned = lappend(rows->scanned, partition);
	leaf->held.scanned_for = partition;
	MemoryContextSwitchTo(previous);
}

/* Put the next row that may be the one sought in the leaf's read slot. */
bool
wanted_next_candidate(Partition *partition, const Row *sought, Snapshot snapshot)
{
	WantedRows *rows = wanted_rows(partition->target);
	Wanted *wanted = rows ? id_map_get(&rows->by_hash,
									   row_hash_images(partition->target,
													   sought, rows->columns)) :
							NULL;
	ListCell *cell;

	if (wanted == NULL)
		return false;
	if (!list_member_ptr(rows->scanned, partition))
		scan_for_wanted(rows, partition, snapshot);
	foreach (cell, wanted->places)
	{
		Place *place = lfirst(cell);

		if (place->partition != partition)
			continue;
		wanted->places = foreach_delete_current(wanted->places, cell);
		if (table_tuple_fetch_row_version(partition->rel, &place->tid, snapshot,
										  partition->leaf->read_slot))
			return true;
	}
	return false;
}
