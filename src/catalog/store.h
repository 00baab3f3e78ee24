/*
 * store.h
 *		Scan and write the extension's own tables.  Only catalog/ includes this.
 */
#ifndef REPLAPPLY_CATALOG_STORE_H
#define REPLAPPLY_CATALOG_STORE_H

#include "access/genam.h"
#include "catalog/indexing.h"
#include "utils/rel.h"

#include "catalog/sql.h"

/* An SQL array of the table whose OID is $2, and of its partitions. */
#define PARTITION_TREE_SQL \
	"$2::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree($2::oid))"

#define MAX_STORE_COLUMNS 32
#define MAX_STORE_KEYS 4

/* A scan of one of our tables, on a prefix of its first index. */
typedef struct StoreScan
{
	Relation rel;
	Snapshot snapshot;
	SysScanDesc scan; /* NULL until it is needed */
	MemoryContext context;
	Snapshot view; /* what the scan sees */
	int nkeys;
	ScanKeyData keys[MAX_STORE_KEYS];
	CatalogIndexState indexes; /* NULL until a write needs them */

	/* For store_scan_next_busy(). */
	struct RowHint *hint;
	HeapTupleData hinted;
	Buffer hinted_buffer;

	HeapTuple tuple; /* NULL unless the scan is on a row */

	/* That row.  Columns that an older release's table lacks are NULL. */
	Datum values[MAX_STORE_COLUMNS];
	bool nulls[MAX_STORE_COLUMNS];
} StoreScan;

extern Oid store_relid(const char *table);
extern Relation store_open(const char *table, LOCKMODE lockmode);
extern bool store_has_stream(const char *table, const char *stream);
extern void store_insert(const char *table, Datum *values, bool *nulls);
extern bool store_has_row(const char *table, const char *stream, Oid relid);

extern void store_scan_begin_with(StoreScan *scan, const char *table,
								  LOCKMODE lockmode, int nkeys,
								  const Datum *keys, Snapshot snapshot);
extern void store_scan_restart(StoreScan *scan, const Datum *keys);
extern bool store_scan_next(StoreScan *scan);
extern bool store_scan_next_busy(StoreScan *scan);
extern char *store_scan_text(const StoreScan *scan, int column);
extern List *store_scan_oids(const StoreScan *scan, int column);
extern void store_scan_write(StoreScan *scan, Datum *values, bool *nulls);
extern bool store_scan_try_write(StoreScan *scan, Datum *values, bool *nulls);
extern bool store_scan_add(StoreScan *scan, Datum *values, bool *nulls,
						   ItemPointer tid);
extern int64 store_scan_count(StoreScan *scan);
extern void store_scan_end(StoreScan *scan);

/* A timestamptz column of the scan's row; 0 if it is NULL. */
static inline TimestampTz
store_scan_time(const StoreScan *scan, int column)
{
	return scan->nulls[column] ? 0 : DatumGetTimestampTz(scan->values[column]);
}

/* Begin a scan of the latest committed rows. */
#define store_scan_begin(...) store_scan_begin_with(__VA_ARGS__, NULL)

#endif
