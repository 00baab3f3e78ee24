/*
 * table_cache.c
 *		Keep what is known of a table between calls, until the table changes.
 *
 * An object that is in use is not in the cache: its user takes it out, with its
 * memory context, and puts it back when done.  So an invalidation never frees
 * anything that is in use, a call made by a trigger builds an object of its
 * own, and an error frees the object instead of leaving it half updated.
 *
 * An invalidation removes a table's entry, so a dropped table leaves nothing
 * behind.  An object is put back only into the entry that it was taken from.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "target/target.h"

/* Only a record with absurdly many fields makes an object larger than this. */
#define MAX_OBJECT_BYTES (2 * 1024 * 1024)

typedef struct CacheEntry
{
	Oid relid; /* the hash key */
	uint64 serial;
	void *objects[CACHED_KINDS]; /* NULL if taken, or never built */
	MemoryContext contexts[CACHED_KINDS];
} CacheEntry;

static HTAB *cache;
static uint64 last_serial;

static void
remove_entry(CacheEntry *entry)
{
	for (int kind = 0; kind < CACHED_KINDS; kind++)
		if (entry->objects[kind])
			MemoryContextDelete(entry->contexts[kind]);
	(void) hash_search(cache, &entry->relid, HASH_REMOVE, NULL);
}

/* Forget a table, or for InvalidOid all of them. */
static void
on_table_change(Datum arg, Oid relid)
{
	CacheEntry *entry = hash_search(cache, &relid, HASH_FIND, NULL);
	HASH_SEQ_STATUS scan;

	if (entry)
		remove_entry(entry);
	if (OidIsValid(relid) || hash_get_num_entries(cache) == 0)
		return;
	hash_seq_init(&scan, cache);
	while ((entry = hash_seq_search(&scan)) != NULL)
		remove_entry(entry);
}

/* A partitioned index becomes valid without its table being invalidated. */
static void
on_index_change(Datum arg, int syscache, uint32 hash)
{
	on_table_change(arg, InvalidOid);
}

/*
 * Take a locked table's object out of the cache.  Returns NULL if there is
 * none, and the caller then builds one in the loan's context.  Either way that
 * context is a child of the current one until table_cache_put().
 */
void *
table_cache_take(Oid relid, CachedKind kind, CacheLoan *loan)
{
	CacheEntry *entry;
	void *object;
	bool found;

	if (unlikely(cache == NULL))
	{
		HASHCTL control = {.keysize = sizeof(Oid),
						   .entrysize = sizeof(CacheEntry)};

		cache = hash_create("replapply table cache", 16, &control,
							HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(on_table_change, (Datum) 0);
		CacheRegisterSyscacheCallback(INDEXRELID, on_index_change, (Datum) 0);
	}
	entry = hash_search(cache, &relid, HASH_ENTER, &found);
	if (!found)
		*entry = (CacheEntry){relid, ++last_serial};
	object = entry->objects[kind];
	entry->objects[kind] = NULL;

	*loan = (CacheLoan){relid, kind, entry->serial, entry->contexts[kind]};
	if (object)
		MemoryContextSetParent(loan->context, CurrentMemoryContext);
	else
		loan->context = AllocSetContextCreate(CurrentMemoryContext,
											  "replapply cached table",
											  ALLOCSET_SMALL_SIZES);
	return object;
}

/* Put an object back, or free it if its table has changed since it was taken. */
void
table_cache_put(CacheLoan loan, void *object)
{
	CacheEntry *entry = hash_search(cache, &loan.relid, HASH_FIND, NULL);

	Assert(GetMemoryChunkContext(object) == loan.context);
	if (entry == NULL || entry->serial != loan.serial ||
		entry->objects[loan.kind] ||
		MemoryContextMemAllocated(loan.context, false) > MAX_OBJECT_BYTES)
	{
		MemoryContextDelete(loan.context);
		return;
	}
	MemoryContextSetParent(loan.context, CacheMemoryContext);
	entry->objects[loan.kind] = object;
	entry->contexts[loan.kind] = loan.context;
}
