/*
 * table_cache.h
 *		Keep what is known of a table between calls, until the table changes.
 */
#ifndef REPLAPPLY_TARGET_TABLE_CACHE_H
#define REPLAPPLY_TARGET_TABLE_CACHE_H

/* The cache has room for one object of each kind for each table. */
typedef enum CachedKind
{
	CACHED_TARGET,
	CACHED_VERSIONING,
	CACHED_KINDS
} CachedKind;

/* An object that has been taken out of the cache, or is being built for it. */
typedef struct CacheLoan
{
	Oid relid;
	CachedKind kind;
	uint64 serial;		   /* of the table's entry at the time */
	MemoryContext context; /* holds all of the object */
} CacheLoan;

extern void *table_cache_take(Oid relid, CachedKind kind, CacheLoan *loan);
extern void table_cache_put(CacheLoan loan, void *object);

#endif
