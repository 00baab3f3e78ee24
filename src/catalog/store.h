/*
 * store.h
 *		Access to the extension's own tables.
 */
#ifndef REPLAPPLY_CATALOG_STORE_H
#define REPLAPPLY_CATALOG_STORE_H

#include "access/genam.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#define PRIVATE_SCHEMA "replapply"

/* A scan of one of our tables, on a prefix of its first index. */
typedef struct StoreScan
{
	Relation rel;
	Snapshot snapshot;
	SysScanDesc scan;
	HeapTuple tuple;
} StoreScan;

/* The rows that store_sql() returned, as text. */
typedef struct StoreResult
{
	uint64 nrows; /* returned or written */
	char ***rows;
} StoreResult;

extern void store_init(void);
extern uint64 store_generation(void);
extern uint64 store_generation_seen(void);
extern Oid store_relid(const char *table);
extern Relation store_open(const char *table, LOCKMODE lockmode);
extern Oid store_owner(void);
extern Oid store_public_schema(void);
extern const char *store_version(void);

extern void store_scan_begin(StoreScan *scan, const char *table,
							 LOCKMODE lockmode, int nkeys, const Datum *keys);
extern void store_scan_begin_with(StoreScan *scan, const char *table,
								  LOCKMODE lockmode, int nkeys,
								  const Datum *keys, Snapshot snapshot);
extern bool store_scan_next(StoreScan *scan);
extern bool store_scan_next_from_end(StoreScan *scan);
extern void store_scan_values(const StoreScan *scan, Datum *values, bool *nulls);
extern void store_scan_write(StoreScan *scan, Datum *values, bool *nulls);
extern void store_scan_end(StoreScan *scan);

extern StoreResult store_run_sql(const char *sql, int nargs,
								 const char *const *args);

/* Run SQL as the extension's owner.  Arguments are text, or NULL. */
#define store_sql(sql, ...) \
	store_run_sql(sql, lengthof(((const char *const[]){__VA_ARGS__})), \
				  (const char *const[]){__VA_ARGS__})

static inline char *
oid_text(Oid oid)
{
	return psprintf("%u", oid);
}

static inline void
store_set_text(Datum *values, bool *nulls, int column, const char *string)
{
	nulls[column] = string == NULL;
	values[column] = string ? CStringGetTextDatum(string) : (Datum) 0;
}

#endif
