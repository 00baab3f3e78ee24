/*
 * tombstone_batch.c
 *		Share one scan of the tombstones among a multiwriter table's buffered
 *		writes.
 *
 * An insert normally looks for its row and its tombstone, writes, and looks
 * for a tombstone again.  The last look alone is enough if it finds nothing,
 * and it can wait until the buffer is flushed.  If it does find something, the
 * attempt is given up, and the changes are applied the plain way.
 *
 * A delete writes its tombstone without looking.  If that was there already,
 * the attempt is given up too.
 */
#include "postgres.h"

#include "apply/applier.h"
#include "catalog/site.h"
#include "storage/write.h"

/* A row that was inserted without a look at its tombstones. */
typedef struct UncheckedRow
{
	Oid root;
	int64 hash;
	TimestampTz generation;
} UncheckedRow;

/* It lasts until the buffer's next flush. */
typedef struct TombstoneBatch
{
	TombstoneScan *scan;
	List *unchecked;
} TombstoneBatch;

/* As for a buffered insert whose key is taken, no user sees this error. */
static void
give_up(void)
{
	ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
			errmsg_internal("buffered write needs a look at its tombstones"));
}

static void
require_none_since(TombstoneScan *scan, Oid root, int64 hash, TimestampTz time)
{
	StoredTombstone found;

	tombstone_scan_restart(scan, root, hash);
	while (tombstone_scan_next(scan, &found))
		if (found.time >= time)
			give_up();
}

/* A purge replaces tombstones with the horizon, so that is read after them. */
static void
end_batch(void *arg)
{
	TombstoneBatch *batch = arg;
	const UncheckedRow *checked = NULL;

	foreach_ptr (const UncheckedRow, row, batch->unchecked)
		require_none_since(batch->scan, row->root, row->hash, row->generation);
	foreach_ptr (const UncheckedRow, row, batch->unchecked)
	{
		if (checked && checked->root == row->root &&
			checked->generation <= row->generation)
			continue;
		require_none_since(batch->scan, row->root, HORIZON_HASH,
						   row->generation);
		checked = row;
	}
	tombstone_scan_end(batch->scan);
}

static TombstoneBatch *
current_batch(Workspace *ws)
{
	TombstoneBatch *batch = ws->buffer.after_flush_arg;
	MemoryContext previous;

	if (batch)
		return batch;
	previous = MemoryContextSwitchTo(ws->buffer.context);
	batch = palloc_copy((TombstoneBatch){tombstone_scan_begin(InvalidOid, 0)});
	MemoryContextSwitchTo(previous);
	write_buffer_call_after_flush(ws, end_batch, batch);
	return batch;
}

/* Write the tombstone that a change leaves.  Returns false if it was there already. */
bool
write_tombstone(Applier *applier, const RowChange *c)
{
	Workspace *ws = &applier->ws;
	Versioning *versioning = c->rules->versioning;

	/* A row of the batch would be taken for one that was deleted before it came. */
	if (ws->buffer.after_flush && current_batch(ws)->unchecked != NIL)
		write_buffer_flush(ws);
	if (!write_buffer_takes_chances(ws) || (c->change->flags & CHANGE_LOAD))
		return tombstone_write(versioning, &c->old, c->old_generation);
	if (!tombstone_write_unprobed(versioning, &c->old, c->old_generation,
								  current_batch(ws)->scan))
		give_up();
	return true;
}

/*
 * Buffer the insert of a multiwriter row that another site has just made, without
 * looking for it.  Returns false if that cannot be done, and nothing was.
 */
bool
insert_unchecked(Applier *applier, const RowChange *c, Decision *d)
{
	Workspace *ws = &applier->ws;
	Versioning *versioning = c->rules->versioning;
	RowVersion version;
	TombstoneBatch *batch;
	MemoryContext previous;

	if (c->change->kind != CHANGE_INSERT || (c->change->flags & CHANGE_LOAD) ||
		!target_can_insert_unprobed(c->target, &c->incoming))
		return false;
	version = version_of_row(versioning, &c->incoming);
	if (version.count > 0 ||
		span_equal(version.generation.site, span_of(site_name())))
		return false;

	/* A default could be volatile, and end the buffering. */
	for (int i = 0; i < c->target->ncolumns; i++)
		if (c->target->columns[i].visible &&
			!c->target->columns[i].attr->attgenerated &&
			!row_sent(&c->incoming, i))
			return false;

	plan_write(d, CHANGE_INSERT, NULL, row_copy(c->target, &c->incoming));
	if (target_insert(c->target, &d->row, NULL) != WRITE_DONE ||
		!ws->buffer.active)
		give_up();

	batch = current_batch(ws);
	previous = MemoryContextSwitchTo(ws->buffer.context);
	batch->unchecked =
		lappend(batch->unchecked,
				palloc_copy((UncheckedRow){versioning->root,
										   tombstone_hash(versioning->table,
														  &c->incoming),
										   version.generation.time}));
	MemoryContextSwitchTo(previous);
	return true;
}
