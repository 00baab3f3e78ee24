/*
 * tombstones.h
 *		The rows of the tombstone table.  multiwriter/tombstone.c has the protocol.
 */
#ifndef REPLAPPLY_CATALOG_TOMBSTONES_H
#define REPLAPPLY_CATALOG_TOMBSTONES_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

/* A table's horizon is stored as a tombstone that has this hash, and no key. */
#define HORIZON_HASH 0
#define NO_HORIZON (-1)

/* A tombstone, valid until its scan moves on. */
typedef struct StoredTombstone
{
	Datum key; /* a text[]; 0 for the horizon */
	Datum version;
	TimestampTz time;	  /* of that generation */
	TransactionId writer; /* if another transaction has yet to commit it */
	bool is_ours;		  /* the current transaction wrote it */
} StoredTombstone;

typedef struct TombstoneScan TombstoneScan;

extern TombstoneScan *tombstone_scan_begin(Oid relid, int64 hash);
extern void tombstone_scan_restart(TombstoneScan *scan, Oid relid, int64 hash);
extern bool tombstone_scan_next(TombstoneScan *scan, StoredTombstone *found);
extern void tombstone_scan_try_delete(const TombstoneScan *scan);
extern bool tombstone_scan_insert(TombstoneScan *scan, Datum key, Datum version,
								  TimestampTz inserted_at);
extern void tombstone_scan_end(TombstoneScan *scan);
extern void tombstones_lock(Oid relid, LOCKMODE mode);
extern TimestampTz tombstones_horizon(Oid relid);
extern void tombstones_set_hashes(Oid relid,
								  int64 (*hash_of)(void *arg, Datum key),
								  void *arg);
extern bool tombstones_exist(Oid relid);
extern void tombstones_delete(Oid relid);
extern uint64 tombstones_purge(const char *before);
extern List *multiwriter_tables(void);
extern List *tombstones_tables(void);
extern char *absent_keys_furthest(Oid relid, const char *column, int64 first,
								  int64 last);

#endif
