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
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/store.h"
#include "compat.h"

#define MAX_SCAN_KEYS 4

/* Find one of our relations; InvalidOid once the extension has been dropped. */
Oid
store_relid(const char *table)
{
	return get_relname_relid(table, get_namespace_oid(PRIVATE_SCHEMA, true));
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
	ScanKeyData scankeys[MAX_SCAN_KEYS];
	Oid index;

	Assert(nkeys <= MAX_SCAN_KEYS);
	scan->rel = store_open(table, lockmode);
	if (RelationGetNumberOfAttributes(scan->rel) > MAX_STORE_COLUMNS)
		elog(ERROR, "table \"%s\" has too many columns", table);
	index = nkeys > 0 ? key_index(scan->rel) : InvalidOid;
	for (int i = 0; i < nkeys; i++)
		ScanKeyInit(&scankeys[i], i + 1, BTEqualStrategyNumber,
					key_equality(TupleDescAttr(scan->rel->rd_att, i)->atttypid),
					keys[i]);
	scan->snapshot = snapshot ? NULL : RegisterSnapshot(GetLatestSnapshot());

	/* Writers have their own locks; predicate locks would make streams clash. */
	if (snapshot == NULL)
		snapshot = lockmode == RowExclusiveLock && IsolationIsSerializable() ?
					   SnapshotSelf :
					   scan->snapshot;
	scan->scan = systable_beginscan(scan->rel, index, OidIsValid(index),
									snapshot, nkeys, scankeys);
	scan->tuple = NULL;
	memset(scan->nulls, true, sizeof(scan->nulls));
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
	return move_to_row(scan, systable_getnext(scan->scan));
}

/*
 * Like store_scan_next(), but from the end of the table.  While an old
 * snapshot keeps a busy row's dead versions, that is where the live one is,
 * and a scan that stops there does not visit the others.
 */
bool
store_scan_next_from_end(StoreScan *scan)
{
	if (scan->scan->irel == NULL) /* under ignore_system_indexes */
		return store_scan_next(scan);
	return move_to_row(scan, systable_getnext_ordered(scan->scan,
													  BackwardScanDirection));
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

/*
 * Replace the scan's row.  Unlike CatalogTupleUpdate(), this does not check the
 * unique keys, which never change: that would visit each of the dead versions.
 */
static void
replace_row(const StoreScan *scan, HeapTuple tuple, const Datum *values,
			const bool *nulls)
{
	IndexesToUpdate ignored pg_attribute_unused();
	CatalogIndexState indexes;

	simple_heap_update(scan->rel, &scan->tuple->t_self,
					   tuple SINCE_16(&ignored));
	if (HeapTupleIsHeapOnly(tuple))
		return;
	indexes = CatalogOpenIndexes(scan->rel);
	for (int i = 0; i < indexes->ri_NumIndices; i++)
	{
		IndexInfo *info = indexes->ri_IndexRelationInfo[i];
		Datum keys[INDEX_MAX_KEYS];
		bool null_keys[INDEX_MAX_KEYS];

		for (int k = 0; k < info->ii_NumIndexAttrs; k++)
		{
			keys[k] = values[info->ii_IndexAttrNumbers[k] - 1];
			null_keys[k] = nulls[info->ii_IndexAttrNumbers[k] - 1];
		}
		if (info->ii_ReadyForInserts)
			(void) index_insert(indexes->ri_IndexRelationDescs[i], keys,
								null_keys, &tuple->t_self, scan->rel,
								UNIQUE_CHECK_NO, false, info);
	}
	CatalogCloseIndexes(indexes);
}

/* Replace the row that the scan is on, or insert one if it is on none. */
void
store_scan_write(StoreScan *scan, Datum *values, bool *nulls)
{
	HeapTuple tuple =
		heap_form_tuple(RelationGetDescr(scan->rel), values, nulls);

	Assert(scan->snapshot != NULL);		/* not begun with the caller's */
	PushActiveSnapshot(scan->snapshot); /* for TOAST */
	if (scan->tuple)
		replace_row(scan, tuple, values, nulls);
	else
		CatalogTupleInsert(scan->rel, tuple);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

/* End a scan.  The table's lock is kept until the transaction ends. */
void
store_scan_end(StoreScan *scan)
{
	systable_endscan(scan->scan);
	UnregisterSnapshot(scan->snapshot);
	table_close(scan->rel, NoLock);
}

/* Does the table have a row for this stream and relation? */
bool
store_has_row(const char *table, const char *stream, Oid relid)
{
	Datum keys[] = {CStringGetTextDatum(stream), ObjectIdGetDatum(relid)};
	StoreScan scan;
	bool found;

	store_scan_begin(&scan, table, AccessShareLock, lengthof(keys), keys);
	found = store_scan_next(&scan);
	store_scan_end(&scan);
	return found;
}
