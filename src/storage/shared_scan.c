/*
 * shared_scan.c
 *		Find the rows of a keyless table with one scan for many changes.
 *
 * The caller announces the old rows of the coming changes, and one scan notes
 * where rows with their hashes lie.  These locations are only hints: each is
 * checked, and if none holds the row, the search scans the table by itself.
 * They are kept only while the write buffer is active, since no other code
 * writes then.
 */
#include "postgres.h"

#include "storage/partition.h"

typedef struct Location
{
	Partition *partition;
	ItemPointerData tid;
} Location;

/* The announced rows that have one hash. */
typedef struct Bucket
{
	int count; /* how many changes are about them */
	List *locations;
} Bucket;

typedef struct SharedScan
{
	bool *columns; /* that are hashed */
	IdMap by_hash;
	List *scanned; /* partitions */
} SharedScan;

/*
 * Return the target's shared scan, unless it has none or the buffer has ended.
 */
static SharedScan *
current_scan(const Target *target)
{
	const WriteBuffer *buffer = &target->open->ws->buffer;

	return buffer->active && target->open->shared_scan_epoch == buffer->epoch ?
			   target->open->shared_scan :
			   NULL;
}

/* Would it help to announce the coming old rows with shared_scan_add_row()? */
bool
shared_scan_needs_rows(const Target *target)
{
	return target->nkey == 0 && target->open->ws->buffer.active &&
		   current_scan(target) == NULL;
}

/* Announce a row that is going to be searched for. */
void
shared_scan_add_row(Target *target, const Row *row)
{
	MemoryContext context = target->open->ws->buffer.context;
	SharedScan *rows = current_scan(target);
	Bucket *bucket;
	uint64 hash;

	Assert(target->open->ws->buffer.active);
	if (rows == NULL)
	{
		rows = target->open->shared_scan =
			MemoryContextAllocZero(context, sizeof(SharedScan));
		target->open->shared_scan_epoch = target->open->ws->buffer.epoch;
		rows->by_hash.context = context;
		rows->columns = MemoryContextAlloc(context, target->ncolumns);
		for (int i = 0; i < target->ncolumns; i++)
			rows->columns[i] = row_sent(row, i);
	}
	hash = row_hash_images(target, row, rows->columns);
	bucket = id_map_get(&rows->by_hash, hash);
	if (bucket == NULL)
		id_map_put(&rows->by_hash, hash,
				   bucket = MemoryContextAllocZero(context, sizeof(Bucket)));
	bucket->count++;
}

static void
note_row(SharedScan *rows, Partition *partition, TupleTableSlot *slot)
{
	MemoryContext previous =
		MemoryContextSwitchTo(GetPerTupleMemoryContext(partition->leaf->estate));
	Row row = partition_view_row(partition, slot);
	Bucket *bucket =
		id_map_get(&rows->by_hash,
				   row_hash_images(partition->target, &row, rows->columns));

	MemoryContextSwitchTo(partition->leaf->ws->buffer.context);
	if (bucket && list_length(bucket->locations) < bucket->count &&
		!row_is_soft_deleted(partition->target, &row))
		bucket->locations = lappend(bucket->locations,
									memcpy(palloc(sizeof(Location)),
										   &(Location){partition, slot->tts_tid},
										   sizeof(Location)));
	MemoryContextSwitchTo(previous);
}

/* Note the location of a row version that we have just written. */
void
shared_scan_note_write(Leaf *leaf, TupleTableSlot *slot)
{
	Partition *partition = leaf->scanned_as;
	SharedScan *rows = partition ? current_scan(partition->target) : NULL;

	if (rows && list_member_ptr(rows->scanned, partition))
		note_row(rows, partition, slot);
}

static void
scan_partition(SharedScan *rows, Partition *partition, Snapshot snapshot)
{
	Leaf *leaf = partition->leaf;
	TableScanDesc scan = table_beginscan(partition->rel, snapshot, 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, leaf->read_slot))
	{
		ResetPerTupleExprContext(leaf->estate);
		note_row(rows, partition, leaf->read_slot);
	}
	table_endscan(scan);

	rows->scanned =
		lappend_in(leaf->ws->buffer.context, rows->scanned, partition);
	leaf->scanned_as = partition;
}

/* Put the next row that may be the one sought in the leaf's read slot. */
bool
shared_scan_next_candidate(Partition *partition, const Row *sought,
						   Snapshot snapshot)
{
	SharedScan *rows = current_scan(partition->target);
	Bucket *bucket = rows ? id_map_get(&rows->by_hash,
									   row_hash_images(partition->target,
													   sought, rows->columns)) :
							NULL;
	ListCell *cell;

	if (bucket == NULL)
		return false;
	if (!list_member_ptr(rows->scanned, partition))
		scan_partition(rows, partition, snapshot);
	foreach (cell, bucket->locations)
	{
		Location *location = lfirst(cell);

		if (location->partition != partition)
			continue;
		bucket->locations = foreach_delete_current(bucket->locations, cell);
		if (table_tuple_fetch_row_version(partition->rel, &location->tid,
										  snapshot, partition->leaf->read_slot))
			return true;
	}
	return false;
}
