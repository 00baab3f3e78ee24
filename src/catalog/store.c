/*
 * store.c
 *		Access to the extension's own tables.
 *
 * What every call needs goes straight to the heap; the rest is SQL. Both see
 * the latest committed rows whatever the isolation level, as with a system
 * catalog.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/store.h"
#include "compat.h"

#define MAX_SCAN_KEYS 4

static uint64 generation = 1;
static Oid watched_relid;

static struct
{
	uint64 generation;
	Oid owner;
	Oid schema;
	NameData version;
} extension;

/* A trigger invalidates replapply.stream whenever an option changes. */
static void
on_invalidation(Datum arg, Oid relid)
{
	if (!OidIsValid(relid) || relid == watched_relid)
		generation++;
}

void
store_init(void)
{
	CacheRegisterRelcacheCallback(on_invalidation, (Datum) 0);
}

/* InvalidOid once the extension has been dropped. */
Oid
store_relid(const char *table)
{
	return get_relname_relid(table, get_namespace_oid(PRIVATE_SCHEMA, true));
}

Relation
store_open(const char *table, LOCKMODE lockmode)
{
	Relation rel = try_table_open(store_relid(table), lockmode);

	if (rel == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("table %s.%s does not exist", PRIVATE_SCHEMA, table));
	return rel;
}

static void
refresh_extension(void)
{
	uint64 reading = generation;
	Relation rel;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	if (extension.generation == reading)
		return;
	watched_relid = store_relid("stream");

	rel = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_extension_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(get_extension_oid("replapply", false)));
	scan = systable_beginscan(rel, ExtensionOidIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("extension \"replapply\" does not exist"));
	extension.owner = ((Form_pg_extension) GETSTRUCT(tuple))->extowner;
	extension.schema = ((Form_pg_extension) GETSTRUCT(tuple))->extnamespace;
	namestrcpy(&extension.version,
			   TextDatumGetCString(
				   heap_getattr(tuple, Anum_pg_extension_extversion,
								RelationGetDescr(rel), &isnull)));
	extension.generation = reading;
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
}

/* Changes whenever cached streams and options may be out of date. */
uint64
store_generation(void)
{
	refresh_extension();
	return generation;
}

/* The same, outside a transaction: as of the last one. */
uint64
store_generation_seen(void)
{
	return generation;
}

Oid
store_owner(void)
{
	refresh_extension();
	return extension.owner;
}

/* The schema of the repl_* functions. */
Oid
store_public_schema(void)
{
	refresh_extension();
	return extension.schema;
}

/* The version of the SQL objects.  An upgrade script invalidates it. */
const char *
store_version(void)
{
	refresh_extension();
	return NameStr(extension.version);
}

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
 * With a special snapshot, or NULL for the latest.  Indexed text columns are
 * declared COLLATE "C", as ScanKeyInit assumes.
 */
void
store_scan_begin_with(StoreScan *scan, const char *table, LOCKMODE lockmode,
					  int nkeys, const Datum *keys, Snapshot snapshot)
{
	ScanKeyData scankeys[MAX_SCAN_KEYS];
	Oid index = InvalidOid;

	scan->rel = store_open(table, lockmode);
	if (nkeys > 0)
		index = key_index(scan->rel);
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
	scan->scan = systable_beginscan(scan->rel, index, nkeys > 0, snapshot,
									nkeys, scankeys);
	scan->tuple = NULL;
}

void
store_scan_begin(StoreScan *scan, const char *table, LOCKMODE lockmode,
				 int nkeys, const Datum *keys)
{
	store_scan_begin_with(scan, table, lockmode, nkeys, keys, NULL);
}

bool
store_scan_next(StoreScan *scan)
{
	CHECK_FOR_INTERRUPTS();
	scan->tuple = systable_getnext(scan->scan);
	return HeapTupleIsValid(scan->tuple);
}

/*
 * Scan a key's rows from the end of the table.  While an old snapshot keeps a
 * busy row's dead versions, that is where the live one is, and a scan that
 * stops there does not visit the others.
 */
bool
store_scan_next_from_end(StoreScan *scan)
{
	if (scan->scan->irel == NULL) /* under ignore_system_indexes */
		return store_scan_next(scan);
	CHECK_FOR_INTERRUPTS();
	scan->tuple = systable_getnext_ordered(scan->scan, BackwardScanDirection);
	return HeapTupleIsValid(scan->tuple);
}

void
store_scan_values(const StoreScan *scan, Datum *values, bool *nulls)
{
	heap_deform_tuple(scan->tuple, RelationGetDescr(scan->rel), values, nulls);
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

	PushActiveSnapshot(scan->snapshot); /* for TOAST */
	if (scan->tuple)
		replace_row(scan, tuple, values, nulls);
	else
		CatalogTupleInsert(scan->rel, tuple);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

void
store_scan_end(StoreScan *scan)
{
	systable_endscan(scan->scan);
	UnregisterSnapshot(scan->snapshot);
	table_close(scan->rel, NoLock);
}

static char ***
copy_rows(MemoryContext context)
{
	MemoryContext previous = MemoryContextSwitchTo(context);
	TupleDesc desc = SPI_tuptable->tupdesc;
	char ***rows = palloc(SPI_processed * sizeof(char **));

	for (uint64 row = 0; row < SPI_processed; row++)
	{
		rows[row] = palloc(desc->natts * sizeof(char *));
		for (int i = 0; i < desc->natts; i++)
			rows[row][i] = SPI_getvalue(SPI_tuptable->vals[row], desc, i + 1);
	}
	MemoryContextSwitchTo(previous);
	return rows;
}

StoreResult
store_run_sql(const char *sql, int nargs, const char *const *args)
{
	MemoryContext caller_context = CurrentMemoryContext;
	StoreResult result = {0};
	Oid caller;
	int security;
	int guc_level;
	Oid *types;
	Datum *values;
	char *nulls;
	int status;

	GetUserIdAndSecContext(&caller, &security);
	SetUserIdAndSecContext(store_owner(), security |
											  SECURITY_LOCAL_USERID_CHANGE |
											  SECURITY_RESTRICTED_OPERATION);
	guc_level = NewGUCNestLevel();
	(void) set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET,
							 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	SPI_connect();

	types = palloc(nargs * sizeof(Oid));
	values = palloc(nargs * sizeof(Datum));
	nulls = palloc(nargs);
	for (int i = 0; i < nargs; i++)
	{
		types[i] = TEXTOID;
		values[i] = args[i] ? CStringGetTextDatum(args[i]) : (Datum) 0;
		nulls[i] = args[i] ? ' ' : 'n';
	}
	status = SPI_execute_snapshot(SPI_prepare(sql, nargs, types), values, nulls,
								  GetLatestSnapshot(), InvalidSnapshot, false,
								  true, 0);
	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", sql,
			 SPI_result_code_string(status));
	result.nrows = SPI_processed;
	if (SPI_tuptable)
		result.rows = copy_rows(caller_context);

	SPI_finish();
	AtEOXact_GUC(false, guc_level);
	SetUserIdAndSecContext(caller, security);
	return result;
}
