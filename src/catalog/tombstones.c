/*
 * tombstones.c
 *		The rows of the tombstone table.
 *
 * multiwriter/tombstone.c has the protocol, and says what the scans are for.
 * Local writes use this between the installation of a library and the update,
 * so the table's layout must not change.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "catalog/store.h"
#include "catalog/tombstones.h"

#define TABLE "tombstone"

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

struct TombstoneScan
{
	Datum keys[2]; /* the table and the hash */
	SnapshotData dirty;
	StoreScan rows;
	ItemPointerData inserted; /* by this scan, which passes over it */
};

/* Begin a scan of a table's tombstones that have a hash, committed or not. */
TombstoneScan *
tombstone_scan_begin(Oid relid, int64 hash)
{
	TombstoneScan *scan = palloc(sizeof(TombstoneScan));

	scan->keys[COL_RELATION] = ObjectIdGetDatum(relid);
	scan->keys[COL_HASH] = Int64GetDatum(hash);
	ItemPointerSetInvalid(&scan->inserted);
	InitDirtySnapshot(scan->dirty);
	store_scan_begin_with(&scan->rows, TABLE, RowExclusiveLock, 2, scan->keys,
						  &scan->dirty);
	return scan;
}

/* Turn a scan to another table or hash. */
void
tombstone_scan_restart(TombstoneScan *scan, Oid relid, int64 hash)
{
	scan->keys[COL_RELATION] = ObjectIdGetDatum(relid);
	scan->keys[COL_HASH] = Int64GetDatum(hash);
	ItemPointerSetInvalid(&scan->inserted);
	store_scan_restart(&scan->rows, scan->keys);
}

/* Read the next tombstone into *found.  Returns false at the end. */
bool
tombstone_scan_next(TombstoneScan *scan, StoredTombstone *found)
{
	do
	{
		if (!store_scan_next(&scan->rows))
			return false;
	} while (ItemPointerIsValid(&scan->inserted) &&
			 ItemPointerEquals(&scan->rows.tuple->t_self, &scan->inserted));
	found->key =
		scan->rows.nulls[COL_KEY] ? (Datum) 0 : scan->rows.values[COL_KEY];
	found->version = scan->rows.values[COL_VERSION];
	found->time = DatumGetTimestampTz(scan->rows.values[COL_INSERTED_AT]);
	found->writer = scan->dirty.xmin;
	found->is_ours = TransactionIdIsCurrentTransactionId(
		HeapTupleHeaderGetXmin(scan->rows.tuple->t_data));
	return true;
}

/* Delete the tombstone that was read last, unless that would mean waiting. */
void
tombstone_scan_try_delete(const TombstoneScan *scan)
{
	TM_FailureData failure;

	(void) table_tuple_delete(scan->rows.rel, &scan->rows.tuple->t_self,
							  GetCurrentCommandId(true), SnapshotAny,
							  InvalidSnapshot, false, &failure, false);
}

/*
 * Add a tombstone with the scan's table and hash; key is 0 for the horizon.
 * Returns true if the scan has no other.
 */
bool
tombstone_scan_insert(TombstoneScan *scan, Datum key, Datum version,
					  TimestampTz inserted_at)
{
	Datum values[COLUMNS] = {scan->keys[COL_RELATION],
							 scan->keys[COL_HASH],
							 key,
							 version,
							 TimestampTzGetDatum(inserted_at),
							 TimestampTzGetDatum(GetCurrentTimestamp())};
	bool nulls[COLUMNS] = {[COL_KEY] = key == (Datum) 0};

	return store_scan_add(&scan->rows, values, nulls, &scan->inserted);
}

/* End a scan, and free it. */
void
tombstone_scan_end(TombstoneScan *scan)
{
	store_scan_end(&scan->rows);
	pfree(scan);
}

/* Lock all of a table's tombstones, until the transaction ends. */
void
tombstones_lock(Oid relid, LOCKMODE mode)
{
	LockDatabaseObject(store_relid(TABLE), relid, 0, mode);
}

/* Return the time of a table's committed horizon, or NO_HORIZON. */
TimestampTz
tombstones_horizon(Oid relid)
{
	TimestampTz horizon = NO_HORIZON;
	StoreScan scan;

	store_scan_begin(&scan, TABLE, RowExclusiveLock, 2,
					 (Datum[]){ObjectIdGetDatum(relid),
							   Int64GetDatum(HORIZON_HASH)});
	while (store_scan_next(&scan))
		if (scan.nulls[COL_KEY])
			horizon =
				Max(horizon, DatumGetTimestampTz(scan.values[COL_INSERTED_AT]));
	store_scan_end(&scan);
	return horizon;
}

/*
 * Compute the hash of each of a table's tombstones again.  The callback gets
 * the key, and runs in a memory context that is reset for each.
 */
void
tombstones_set_hashes(Oid relid, int64 (*hash_of)(void *arg, Datum key),
					  void *arg)
{
	StoreScan scan;

	store_scan_begin(&scan, TABLE, RowExclusiveLock, 1,
					 (Datum[]){ObjectIdGetDatum(relid)});
	while (store_scan_next(&scan))
	{
		int64 hash = HORIZON_HASH;

		scratch_begin("replapply tombstone");
		if (!scan.nulls[COL_KEY])
			hash = hash_of(arg, scan.values[COL_KEY]);
		if (hash != DatumGetInt64(scan.values[COL_HASH]))
		{
			scan.values[COL_HASH] = Int64GetDatum(hash);
			store_scan_write(&scan, scan.values, scan.nulls);
		}
		scratch_end();
	}
	store_scan_end(&scan);
}

/* Has the table any tombstone, or a horizon? */
bool
tombstones_exist(Oid relid)
{
	return sql_any("SELECT FROM replapply.tombstone WHERE relation = $1::oid LIMIT 1",
				   oid_text(relid));
}

/* Delete all of a table's tombstones, and its horizon. */
void
tombstones_delete(Oid relid)
{
	sql_run("DELETE FROM replapply.tombstone WHERE relation = $1::oid",
			oid_text(relid));
}

/*
 * Replace the tombstones from before a time with a horizon, for each table
 * that the current user owns.  Returns how many there were.
 *
 * A generation from a clock that is ahead stays, or the horizon would shut out
 * the other sites' new rows.
 */
uint64
tombstones_purge(const char *before)
{
	return strtou64(sql_run("WITH purged AS (DELETE FROM replapply.tombstone WHERE greatest(inserted_at, deleted_at) < $1::timestamptz"
							" AND relation IN (SELECT oid FROM pg_class WHERE pg_has_role($2::oid, relowner, 'USAGE')) RETURNING *),"
							" horizons AS (INSERT INTO replapply.tombstone SELECT DISTINCT ON (relation) relation, 0, NULL, version, inserted_at, deleted_at"
							" FROM purged ORDER BY relation, inserted_at DESC)"
							" SELECT count(key) FROM purged",
							before, oid_text(GetUserId()))
						.rows[0][0],
					NULL, 10);
}

/* List the multiwriter tables, without their partitions. */
List *
multiwriter_tables(void)
{
	return sql_first_oids(
		sql_run_array("SELECT relation FROM replapply.multiwriter", 0, NULL));
}

/* List the tables that have tombstones. */
List *
tombstones_tables(void)
{
	return sql_first_oids(
		sql_run_array("SELECT DISTINCT relation::oid FROM replapply.tombstone",
					  0, NULL));
}

/*
 * Find the furthest whole number from first to last that a key column had in rows
 * which are not in their table: deleted, queued or discarded.  NULL if none had.
 */
char *
absent_keys_furthest(Oid relid, const char *column, int64 first, int64 last)
{
	return sql_first_value(sql_run(
		psprintf("SELECT %s(n) FROM (SELECT CASE WHEN v ~ '^-?[0-9]{1,40}$' THEN v::numeric END FROM ("
				 " SELECT key[array_position(key_columns, $1)] FROM replapply.tombstone t"
				 "  JOIN replapply.multiwriter m ON m.relation = t.relation WHERE t.relation = $2::oid"
				 " UNION ALL SELECT replapply.as_jsonb(key) ->> $1 FROM replapply.failed WHERE relation = ANY (" PARTITION_TREE_SQL
				 ")"
				 " UNION ALL SELECT replapply.as_jsonb(key) ->> $1 FROM replapply.conflict"
				 "  WHERE resolution = 'discard' AND relation = ANY (" PARTITION_TREE_SQL
				 ")"
				 ") k (v)) k (n) WHERE n BETWEEN SYMMETRIC $3::numeric AND $4::numeric",
				 first < last ? "max" : "min"),
		column, oid_text(relid), int64_text(first), int64_text(last)));
}
