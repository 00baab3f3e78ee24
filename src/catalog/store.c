/*
 * store.c
 *		Scan and write the extension's own tables through the heap.
 *
 * What every call needs goes straight to the heap; the rest is SQL (sql.c).
 * Both see the latest committed rows whatever the isolation level, as with a
 * system catalog.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "catalog/extension.h"
#include "common/hashfn.h"
#include "storage/bufmgr.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/store.h"
#include "compat.h"

#define ROW_HINTS 16384

/* Where the row with certain keys was last seen.  It may be wrong in any way. */
typedef struct RowHint
{
	ItemPointerData tid;
	Buffer buffer;
} RowHint;

/* By the hash of the table and the keys. */
static RowHint row_hints[ROW_HINTS];

/* Find one of our relations; InvalidOid once the extension has been dropped. */
Oid
store_relid(const char *table)
{
	return get_relname_relid(table, extension_private_schema());
}

/* Open and lock one of our tables, or raise an error. */
Relation
store_open(const char *table, LOCKMODE lockmode)
{
	Relation rel = try_table_open(store_relid(table), lockmode);

	if (rel == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("table %s.%s does not exist", PRIVATE_SCHEMA, table));
	return rel;
}

/* InvalidOid for a table that has no index, which is then read whole. */
static Oid
key_index(Relation rel)
{
	Oid primary = RelationGetPrimaryKeyIndex(rel SINCE_18(false));

	return OidIsValid(primary) ?
			   primary :
			   store_relid(psprintf("%s_key", RelationGetRelationName(rel)));
}

static RegProcedure
key_equality(Oid type)
{
	if (type == TEXTOID)
		return F_TEXTEQ;
	return type == INT8OID ? F_INT8EQ : F_OIDEQ;
}

/*
 * Begin a scan of the rows whose first nkeys columns equal the keys, under the
 * snapshot or, if that is NULL, of the latest committed ones.  Text keys are
 * declared COLLATE "C", as ScanKeyInit() assumes.
 */
void
store_scan_begin_with(StoreScan *scan, const char *table, LOCKMODE lockmode,
					  int nkeys, const Datum *keys, Snapshot snapshot)
{
	Assert(nkeys <= MAX_STORE_KEYS);
	scan->rel = store_open(table, lockmode);
	if (RelationGetNumberOfAttributes(scan->rel) > MAX_STORE_COLUMNS)
		elog(ERROR, "table \"%s\" has too many columns", table);
	scan->nkeys = nkeys;
	for (int i = 0; i < nkeys; i++)
		ScanKeyInit(&scan->keys[i], i + 1, BTEqualStrategyNumber,
					key_equality(TupleDescAttr(scan->rel->rd_att, i)->atttypid),
					keys[i]);
	scan->snapshot = snapshot ? NULL : RegisterSnapshot(GetLatestSnapshot());

	/* Writers have their own locks; predicate locks would make streams clash. */
	if (snapshot == NULL)
		snapshot = lockmode == RowExclusiveLock && IsolationIsSerializable() ?
					   SnapshotSelf :
					   scan->snapshot;
	scan->view = snapshot;
	scan->context = CurrentMemoryContext;
	scan->scan = NULL;
	scan->indexes = NULL;
	scan->hint = NULL;
	scan->hinted_buffer = InvalidBuffer;
	scan->tuple = NULL;
	memset(scan->nulls, true, sizeof(scan->nulls));
}

static SysScanDesc
server_scan(StoreScan *scan)
{
	if (scan->scan == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(scan->context);
		Oid index = scan->nkeys > 0 ? key_index(scan->rel) : InvalidOid;

		scan->scan = systable_beginscan(scan->rel, index, OidIsValid(index),
										scan->view, scan->nkeys, scan->keys);
		MemoryContextSwitchTo(previous);
	}
	return scan->scan;
}

/* Fetch in the scan's own context, since a B-tree scan allocates as it goes. */
static HeapTuple
fetch(StoreScan *scan, ScanDirection direction)
{
	SysScanDesc rows = server_scan(scan);
	MemoryContext previous = MemoryContextSwitchTo(scan->context);

	/* There is no index under ignore_system_indexes. */
	HeapTuple tuple = rows->irel && direction == BackwardScanDirection ?
						  systable_getnext_ordered(rows, direction) :
						  systable_getnext(rows);

	MemoryContextSwitchTo(previous);
	return tuple;
}

/* Start a scan again, with other keys.  That costs far less than a new one. */
void
store_scan_restart(StoreScan *scan, const Datum *keys)
{
	for (int i = 0; i < scan->nkeys; i++)
		scan->keys[i].sk_argument = keys[i];
	scan->tuple = NULL;
	if (scan->scan && scan->scan->irel)
		index_rescan(scan->scan->iscan, scan->keys, scan->nkeys, NULL, 0);
	else if (scan->scan)
		table_rescan(scan->scan->scan, scan->keys);
}

static bool
move_to_row(StoreScan *scan, HeapTuple tuple)
{
	CHECK_FOR_INTERRUPTS();
	scan->tuple = tuple;
	if (tuple)
		heap_deform_tuple(tuple, RelationGetDescr(scan->rel), scan->values,
						  scan->nulls);
	return tuple != NULL;
}

/* Move a scan to its next row.  Returns false at the end. */
bool
store_scan_next(StoreScan *scan)
{
	return move_to_row(scan, fetch(scan, ForwardScanDirection));
}

/* Count the rest of a scan's rows, without reading their values. */
int64
store_scan_count(StoreScan *scan)
{
	int64 count = 0;

	for (; fetch(scan, ForwardScanDirection); count++)
		CHECK_FOR_INTERRUPTS();
	return count;
}

static RowHint *
hint_for(const StoreScan *scan)
{
	uint32 hash = RelationGetRelid(scan->rel);

	for (int i = 0; i < scan->nkeys; i++)
	{
		Form_pg_attribute column = TupleDescAttr(scan->rel->rd_att, i);

		hash = hash_combine(hash,
							datum_image_hash(scan->keys[i].sk_argument,
											 column->attbyval, column->attlen));
	}
	return &row_hints[hash % ROW_HINTS];
}

/* Move to the hinted row if its page is in memory, and it has the scan's keys. */
static bool
move_to_hinted_row(StoreScan *scan)
{
	const RowHint *hint = scan->hint;
	bool is_right;

	if (hint->buffer == InvalidBuffer ||
		!ReadRecentBuffer(compat_storage_of(scan->rel), MAIN_FORKNUM,
						  ItemPointerGetBlockNumber(&hint->tid), hint->buffer))
		return false;
	heap_page_prune_opt(scan->rel, hint->buffer);
	scan->hinted.t_self = hint->tid;
	is_right = heap_fetch(scan->rel, scan->view, &scan->hinted,
						  &scan->hinted_buffer, false) &&
			   move_to_row(scan, &scan->hinted);
	ReleaseBuffer(hint->buffer);
	for (int i = 0; is_right && i < scan->nkeys; i++)
		is_right = DatumGetBool(
			FunctionCall2Coll(&scan->keys[i].sk_func, scan->keys[i].sk_collation,
							  scan->values[i], scan->keys[i].sk_argument));
	return is_right;
}

static void
set_hint(const StoreScan *scan, const ItemPointerData *tid)
{
	if (scan->tuple != &scan->hinted ||
		ItemPointerGetBlockNumber(tid) !=
			ItemPointerGetBlockNumber(&scan->hint->tid))
	{
		scan->hint->buffer =
			ReadBuffer(scan->rel, ItemPointerGetBlockNumber(tid));
		ReleaseBuffer(scan->hint->buffer);
	}
	scan->hint->tid = *tid;
}

/*
 * Like store_scan_next(), but for a busy row, whose many dead versions it avoids.
 * First it tries the row that it last came to, which may then come a second time.
 * Then it starts from the end of the table, where the live version is.
 */
bool
store_scan_next_busy(StoreScan *scan)
{
	if (scan->hint == NULL)
	{
		scan->hint = hint_for(scan);
		if (move_to_hinted_row(scan))
			return true;
	}

	if (!move_to_row(scan, fetch(scan, BackwardScanDirection)))
		return false;
	set_hint(scan, &scan->tuple->t_self);
	return true;
}

/* Return a copy of a text column of the scan's row, or NULL. */
char *
store_scan_text(const StoreScan *scan, int column)
{
	return scan->nulls[column] ? NULL :
								 TextDatumGetCString(scan->values[column]);
}

/* List the elements of a column that is an array of OIDs, and is not NULL. */
List *
store_scan_oids(const StoreScan *scan, int column)
{
	ArrayType *array = DatumGetArrayTypeP(scan->values[column]);
	List *oids = NIL;

	for (int i = 0; i < ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)); i++)
		oids = lappend_oid(oids, ((Oid *) ARR_DATA_PTR(array))[i]);
	return oids;
}

/* heap_update() has a parameter for not waiting, but asserts that it is never needed. */
static bool
try_lock_row(const StoreScan *scan)
{
	HeapTupleData tuple = {.t_self = scan->tuple->t_self};
	TM_FailureData failure;
	Buffer buffer;
	TM_Result result =
		heap_lock_tuple(scan->rel, &tuple, GetCurrentCommandId(true),
						LockTupleNoKeyExclusive, LockWaitSkip, false, &buffer,
						&failure);

	ReleaseBuffer(buffer);
	return result == TM_Ok;
}

/* Make a row's index entries.  Returns false if the check has met an equal one. */
static bool
index_row(StoreScan *scan, HeapTuple tuple, const Datum *values,
		  const bool *nulls, IndexUniqueCheck check)
{
	bool is_alone = true;

	if (scan->indexes == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(scan->context);

		scan->indexes = CatalogOpenIndexes(scan->rel);
		MemoryContextSwitchTo(previous);
	}
	for (int i = 0; i < scan->indexes->ri_NumIndices; i++)
	{
		IndexInfo *info = scan->indexes->ri_IndexRelationInfo[i];
		Datum keys[INDEX_MAX_KEYS];
		bool null_keys[INDEX_MAX_KEYS];

		for (int k = 0; k < info->ii_NumIndexAttrs; k++)
		{
			keys[k] = values[info->ii_IndexAttrNumbers[k] - 1];
			null_keys[k] = nulls[info->ii_IndexAttrNumbers[k] - 1];
		}
		if (info->ii_ReadyForInserts)
			is_alone &= index_insert(scan->indexes->ri_IndexRelationDescs[i],
									 keys, null_keys, &tuple->t_self, scan->rel,
									 check, false, info);
	}
	return is_alone;
}

/*
 * Replace the scan's row.  Unlike CatalogTupleUpdate(), this does not check the
 * unique keys, which never change: that would visit each of the dead versions.
 */
static bool
replace_row(StoreScan *scan, HeapTuple tuple, const Datum *values,
			const bool *nulls, bool waits)
{
	IndexesToUpdate ignored pg_attribute_unused();

	if (!waits && !try_lock_row(scan))
		return false;
	simple_heap_update(scan->rel, &scan->tuple->t_self,
					   tuple SINCE_16(&ignored));
	if (!HeapTupleIsHeapOnly(tuple))
		(void) index_row(scan, tuple, values, nulls, UNIQUE_CHECK_NO);
	return true;
}

static bool
write_row(StoreScan *scan, Datum *values, bool *nulls, bool waits)
{
	HeapTuple tuple =
		heap_form_tuple(RelationGetDescr(scan->rel), values, nulls);
	bool is_written = true;

	Assert(scan->snapshot != NULL);		/* not begun with the caller's */
	PushActiveSnapshot(scan->snapshot); /* for TOAST */
	if (scan->tuple)
		is_written = replace_row(scan, tuple, values, nulls, waits);
	else
		CatalogTupleInsert(scan->rel, tuple);
	PopActiveSnapshot();
	CommandCounterIncrement();
	if (is_written && scan->hint)
		set_hint(scan, &tuple->t_self);
	return is_written;
}

/* Replace the row that the scan is on, or insert one if it is on none. */
void
store_scan_write(StoreScan *scan, Datum *values, bool *nulls)
{
	(void) write_row(scan, values, nulls, true);
}

/* Like store_scan_write(), but return false if another transaction has the row. */
bool
store_scan_try_write(StoreScan *scan, Datum *values, bool *nulls)
{
	return write_row(scan, values, nulls, false);
}

/*
 * Insert a row into a table whose keys need not be unique, and store its TID.
 * Returns true if no other row, committed or not, has its key.  The B-tree
 * tells that as it would for a deferrable constraint, which saves a search.
 */
bool
store_scan_add(StoreScan *scan, Datum *values, bool *nulls, ItemPointer tid)
{
	HeapTuple tuple =
		heap_form_tuple(RelationGetDescr(scan->rel), values, nulls);

	simple_heap_insert(scan->rel, tuple);
	*tid = tuple->t_self;
	return index_row(scan, tuple, values, nulls, UNIQUE_CHECK_PARTIAL);
}

/* End a scan.  The table's lock is kept until the transaction ends. */
void
store_scan_end(StoreScan *scan)
{
	if (scan->scan)
		systable_endscan(scan->scan);
	if (scan->indexes)
		CatalogCloseIndexes(scan->indexes);
	if (BufferIsValid(scan->hinted_buffer))
		ReleaseBuffer(scan->hinted_buffer);
	UnregisterSnapshot(scan->snapshot);
	table_close(scan->rel, NoLock);
}

/* Insert a row.  Its first column must be the first of the table's key. */
void
store_insert(const char *table, Datum *values, bool *nulls)
{
	StoreScan scan;

	store_scan_begin(&scan, table, RowExclusiveLock, 1, values);
	store_scan_write(&scan, values, nulls);
	store_scan_end(&scan);
}

static bool
has_row(const char *table, int nkeys, const Datum *keys)
{
	StoreScan scan;
	bool found;

	store_scan_begin(&scan, table, AccessShareLock, nkeys, keys);
	found = store_scan_next(&scan);
	store_scan_end(&scan);
	return found;
}

/* Does the table have any row for this stream? */
bool
store_has_stream(const char *table, const char *stream)
{
	return has_row(table, 1, (Datum[]){CStringGetTextDatum(stream)});
}

/* Does the table have a row for this stream and relation? */
bool
store_has_row(const char *table, const char *stream, Oid relid)
{
	return has_row(table, 2,
				   (Datum[]){CStringGetTextDatum(stream),
							 ObjectIdGetDatum(relid)});
}
