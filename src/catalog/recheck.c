/*
 * recheck.c
 *		Rows that a deferrable constraint has yet to check, between calls.
 *
 * A source transaction that spans calls leaves them in replapply.recheck for
 * the call that ends it.  They may be millions, so no function here keeps
 * memory for each.  The partition's position lock covers them.
 */
#include "postgres.h"

#include "access/heapam.h"

#include "catalog/bookmark.h"
#include "catalog/store.h"

enum
{
	COL_STREAM,
	COL_PARTITION,
	COL_INDEX,
	COL_ROW,
	COLUMNS
};

/* Store a row that the index is to check.  The table has no index to update. */
void
recheck_insert(const char *stream, const char *partition, Oid index,
			   ItemPointer tid)
{
	Relation rel = store_open("recheck", RowExclusiveLock);
	Datum values[COLUMNS] = {CStringGetTextDatum(stream),
							 CStringGetTextDatum(partition),
							 ObjectIdGetDatum(index), PointerGetDatum(tid)};
	HeapTuple tuple =
		heap_form_tuple(RelationGetDescr(rel), values, (bool[COLUMNS]){0});

	simple_heap_insert(rel, tuple);
	heap_freetuple(tuple);
	pfree(DatumGetPointer(values[COL_STREAM]));
	pfree(DatumGetPointer(values[COL_PARTITION]));
	table_close(rel, NoLock);
}

/* Pass each of a partition's stored rows to the callback, and delete them. */
void
rechecks_take(const char *stream, const char *partition,
			  RecheckCallback callback, void *arg)
{
	Datum keys[] = {CStringGetTextDatum(stream), CStringGetTextDatum(partition)};
	StoreScan scan;

	CommandCounterIncrement(); /* to see those of this very command */
	store_scan_begin(&scan, "recheck", RowExclusiveLock, lengthof(keys), keys);
	while (store_scan_next(&scan))
		callback(arg, DatumGetObjectId(scan.values[COL_INDEX]),
				 (ItemPointer) DatumGetPointer(scan.values[COL_ROW]));
	store_scan_end(&scan);
	rechecks_delete(stream, partition);
}

/* Delete a partition's stored rows unchecked. */
void
rechecks_delete(const char *stream, const char *partition)
{
	sql_run("DELETE FROM replapply.recheck WHERE stream = $1 AND partition = $2",
			stream, partition);
}
