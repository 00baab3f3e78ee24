/*
 * tombstone.c
 *		The generations that have been deleted, by key.
 *
 * No row may live at or below its key's tombstone, and there is no row to lock
 * while an insert races a delete. So each side writes first and looks second,
 * seeing uncommitted rows, and at least one meets the other: a delete writes
 * the tombstone and then finds the row, and an insert writes the row and then
 * calls tombstone_check_race().
 *
 * A tombstone with no key is the table's horizon, the highest one purged.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/store.h"
#include "multiwriter/multiwriter.h"

#define TABLE "tombstone"
#define HORIZON_HASH 0

enum
{
	COL_RELATION,
	COL_HASH,
	COL_KEY,
	COL_VERSION,
	COL_INSERTED_AT,
	COL_DELETED_AT,
	COLUMNS
};

/* A scan of one key's tombstones, committed or not. */
typedef struct Probe
{
	Target *shape;
	const Row *row; /* NULL for the horizon */
	int64 hash;
	StoreScan scan;
	SnapshotData dirty; /* xmin is the writer of an uncommitted one */
	Stamp generation;
} Probe;

/* This is stored, so it must never change.  Equal keys agree on it. */
static int64
hash_key(Target *shape, const Row *row)
{
	uint64 hash = 1;

	for (int k = 0; k < shape->nkey; k++)
	{
		Column *column = &shape->columns[shape->key[k]];
		Datum value = row->values[shape->key[k]];
		FmgrInfo *function = &column_type(column)->hash_extended_proc_finfo;

		if (row->nulls[shape->key[k]])
			continue;
		if (OidIsValid(function->fn_oid))
			hash = DatumGetUInt64(
				FunctionCall2Coll(function, column->attr->attcollation, value,
								  UInt64GetDatum(hash)));
		else if (column->attr->attbyval)
			hash = hash_bytes_uint32_extended((uint32) value, hash);
	}
	return (int64) hash;
}

/* The usual keys, which spare an application's DELETE the fixing of settings. */
static bool
ignores_settings(Oid type)
{
	return type == INT4OID || type == INT8OID || type == UUIDOID ||
		   type == TEXTOID || type == VARCHAROID;
}

static Datum
write_key(const Target *shape, const Row *row)
{
	Datum *texts = palloc(shape->nkey * sizeof(Datum));
	int guc_level = NewGUCNestLevel();

	for (int k = 0; k < shape->nkey; k++)
	{
		const Column *column = &shape->columns[shape->key[k]];
		Oid output;
		bool varlena;

		if (row->nulls[shape->key[k]])
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("key column \"%s\" of multiwriter table %s is null",
						   column->name, target_name(shape)));
		if (!ignores_settings(column->base_type))
			pin_value_settings();
		getTypeOutputInfo(column->base_type, &output, &varlena);
		texts[k] = CStringGetTextDatum(
			OidOutputFunctionCall(output, row->values[shape->key[k]]));
	}
	AtEOXact_GUC(false, guc_level);
	return PointerGetDatum(
		construct_array(texts, shape->nkey, TEXTOID, -1, false, TYPALIGN_INT));
}

/* A stored key can go bad, as when an enum's label is renamed. */
static void
describe_reading(void *arg)
{
	errcontext("tombstone of table \"%s\", which repl_purge() can remove",
			   get_rel_name(((const Target *) arg)->relid));
}

static Row
read_key(const Target *shape, Datum key)
{
	ErrorContextCallback context = {error_context_stack, describe_reading,
									unconstify(Target *, shape)};
	Row row = row_create(shape);
	int guc_level = NewGUCNestLevel();
	Datum *texts;
	int count;

	error_context_stack = &context;
	pin_text_styles();
	deconstruct_array(DatumGetArrayTypeP(key), TEXTOID, -1, false, TYPALIGN_INT,
					  &texts, NULL, &count);
	for (int k = 0; k < Min(count, shape->nkey); k++)
	{
		int column = shape->key[k];
		Oid input;
		Oid param;

		getTypeInputInfo(shape->columns[column].base_type, &input, &param);
		row.values[column] =
			OidInputFunctionCall(input, TextDatumGetCString(texts[k]), param,
								 -1);
		row.nulls[column] = false;
	}
	AtEOXact_GUC(false, guc_level);
	error_context_stack = context.previous;
	return row;
}

static void
probe_begin(Probe *probe, Versioning *versioning, const Row *row)
{
	probe->shape = versioning->table;
	probe->row = row;
	probe->hash = row ? hash_key(probe->shape, row) : HORIZON_HASH;
	InitDirtySnapshot(probe->dirty);
	store_scan_begin_with(&probe->scan, TABLE, RowExclusiveLock, 2,
						  (Datum[]){ObjectIdGetDatum(versioning->root),
									Int64GetDatum(probe->hash)},
						  &probe->dirty);
}

static bool
probe_next(Probe *probe)
{
	while (store_scan_next(&probe->scan))
	{
		Datum values[COLUMNS];
		bool nulls[COLUMNS];
		Row key;

		store_scan_values(&probe->scan, values, nulls);
		if (nulls[COL_KEY] != (probe->row == NULL))
			continue;
		if (probe->row)
			key = read_key(probe->shape, values[COL_KEY]);
		if (probe->row && !row_same_key(probe->shape, &key, probe->row))
			continue;
		probe->generation =
			row_version_read(values[COL_VERSION], false).generation;
		return true;
	}
	return false;
}

static bool
is_ours(const Probe *probe)
{
	return TransactionIdIsCurrentTransactionId(
		HeapTupleHeaderGetXmin(probe->scan.tuple->t_data));
}

/* Only to keep probes short, so it is not worth waiting for anybody. */
static void
remove_superseded(const Probe *probe)
{
	TM_FailureData failure;

	if (!TransactionIdIsValid(probe->dirty.xmin) && !is_ours(probe))
		(void) table_tuple_delete(probe->scan.rel, &probe->scan.tuple->t_self,
								  GetCurrentCommandId(true), SnapshotAny,
								  InvalidSnapshot, false, &failure, false);
}

static void
lock_tombstones(const Versioning *versioning, LOCKMODE mode)
{
	LockDatabaseObject(store_relid(TABLE), versioning->root, 0, mode);
}

/* For a writer that cannot look second: no delete gets in until it commits. */
void
tombstones_hold_off(const Versioning *versioning)
{
	lock_tombstones(versioning, ShareRowExclusiveLock);
}

/* With no row, this raises the horizon. */
void
tombstone_write(Versioning *versioning, const Row *row, Stamp generation)
{
	Probe probe;
	bool known = false;

	lock_tombstones(versioning, RowExclusiveLock);
	probe_begin(&probe, versioning, row);
	while (probe_next(&probe))
		if (stamp_compare(probe.generation, generation) < 0)
			remove_superseded(&probe);
		else
			known |= !TransactionIdIsValid(probe.dirty.xmin);

	if (!known)
	{
		Datum values[COLUMNS] = {ObjectIdGetDatum(versioning->root),
								 Int64GetDatum(probe.hash),
								 row ? write_key(probe.shape, row) : (Datum) 0,
								 row_version_write(&(RowVersion){generation}),
								 TimestampTzGetDatum(generation.time),
								 TimestampTzGetDatum(GetCurrentTimestamp())};
		bool nulls[COLUMNS] = {[COL_KEY] = row == NULL};

		CatalogTupleInsert(probe.scan.rel,
						   heap_form_tuple(RelationGetDescr(probe.scan.rel),
										   values, nulls));
	}
	store_scan_end(&probe.scan);
}

/* Has that generation been deleted?  This waits for whoever is deleting it. */
bool
tombstone_covers(Versioning *versioning, const Row *row, Stamp generation)
{
	for (;;)
	{
		TransactionId writer = InvalidTransactionId;
		bool covers = false;
		Probe probe;

		probe_begin(&probe, versioning, row);
		while (!covers && probe_next(&probe))
		{
			if (stamp_compare(probe.generation, generation) < 0)
				continue;
			writer = probe.dirty.xmin;
			covers = !TransactionIdIsValid(writer);
		}
		store_scan_end(&probe.scan);
		if (!TransactionIdIsValid(writer))
			return covers;
		XactLockTableWait(writer, NULL, NULL, XLTW_None);
	}
}

/* Look at a key's tombstones first: a purge swaps them for the horizon. */
TimestampTz
tombstone_horizon(const Versioning *versioning)
{
	TimestampTz horizon = NO_HORIZON;
	StoreScan scan;

	store_scan_begin(&scan, TABLE, RowExclusiveLock, 2,
					 (Datum[]){ObjectIdGetDatum(versioning->root),
							   Int64GetDatum(HORIZON_HASH)});
	while (store_scan_next(&scan))
	{
		Datum values[COLUMNS];
		bool nulls[COLUMNS];

		store_scan_values(&scan, values, nulls);
		if (nulls[COL_KEY])
			horizon = Max(horizon, DatumGetTimestampTz(values[COL_INSERTED_AT]));
	}
	store_scan_end(&scan);
	return horizon;
}

/* The time that a new generation of the key must be above. */
TimestampTz
tombstone_ceiling(Versioning *versioning, const Row *row)
{
	TimestampTz ceiling = 0;
	TimestampTz horizon;
	Probe probe;

	probe_begin(&probe, versioning, row);
	while (probe_next(&probe))
		ceiling = Max(ceiling, probe.generation.time);
	store_scan_end(&probe.scan);
	horizon = tombstone_horizon(versioning);
	return Max(ceiling, horizon);
}

/* For a row just put under its key.  The deleter may be waiting for us. */
void
tombstone_check_race(Versioning *versioning, const Row *row)
{
	Probe probe;

	probe_begin(&probe, versioning, row);
	while (probe_next(&probe))
		if (!is_ours(&probe) &&
			stamp_compare(probe.generation,
						  version_of_row(versioning, row).generation) >= 0)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to concurrent delete"),
					errdetail("While a row was being written to multiwriter table %s, a later row with its key was deleted.",
							  target_name(probe.shape)),
					errhint("The transaction might succeed if retried."));
	store_scan_end(&probe.scan);
}

/*
 * For the caller's tables.  A generation from a clock that is ahead stays, or
 * the horizon would shut out the other sites' new rows.
 */
uint64
tombstones_purge(const char *before)
{
	return strtou64(store_sql("WITH purged AS (DELETE FROM replapply.tombstone WHERE greatest(inserted_at, deleted_at) < $1::timestamptz"
							  " AND relation IN (SELECT oid FROM pg_class WHERE pg_has_role($2::oid, relowner, 'USAGE')) RETURNING *),"
							  " horizons AS (INSERT INTO replapply.tombstone SELECT DISTINCT ON (relation) relation, 0, NULL, version, inserted_at, deleted_at"
							  " FROM purged ORDER BY relation, inserted_at DESC)"
							  " SELECT count(key) FROM purged",
							  before, oid_text(GetUserId()))
						.rows[0][0],
					NULL, 10);
}

static void
rehash_table(Workspace *ws, Oid relid)
{
	Options options = {0};
	Versioning *versioning =
		versioning_build(target_open(ws, relid, &options)->open->rel);
	MemoryContext previous = CurrentMemoryContext;
	StoreScan scan;

	store_scan_begin(&scan, TABLE, RowExclusiveLock, 1,
					 (Datum[]){ObjectIdGetDatum(relid)});
	while (store_scan_next(&scan))
	{
		Datum values[COLUMNS];
		bool nulls[COLUMNS];
		int64 hash = HORIZON_HASH;

		MemoryContextReset(ws->row_context);
		MemoryContextSwitchTo(ws->row_context);
		store_scan_values(&scan, values, nulls);
		if (!nulls[COL_KEY])
		{
			Row key = read_key(versioning->table, values[COL_KEY]);

			hash = hash_key(versioning->table, &key);
		}
		if (hash != DatumGetInt64(values[COL_HASH]))
		{
			values[COL_HASH] = Int64GetDatum(hash);
			store_scan_write(&scan, values, nulls);
		}
		MemoryContextSwitchTo(previous);
	}
	store_scan_end(&scan);
}

/* After a restore, a key may hash otherwise: an enum has new OIDs, say. */
void
tombstones_rehash(void)
{
	StoreResult tables =
		store_run_sql("SELECT DISTINCT relation::oid FROM replapply.tombstone",
					  0, NULL);

	for (uint64 i = 0; i < tables.nrows; i++)
	{
		Oid relid = atooid(tables.rows[i][0]);
		Workspace ws;

		if (multiwriter_root(relid) != relid)
			continue;
		workspace_init(&ws, (WorkspaceArgs){0});
		workspace_enter(&ws);
		rehash_table(&ws, relid);
		workspace_close(&ws);
	}
}
