/*
 * id_map.c
 *		A hash table from 64-bit keys to pointers, cheap to create.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "id_map.h"

typedef struct IdEntry
{
	uint64 id;
	void *value;
	char status;
} IdEntry;

#define SH_PREFIX id
#define SH_ELEMENT_TYPE IdEntry
#define SH_KEY_TYPE uint64
#define SH_KEY id
#define SH_HASH_KEY(table, key) \
	murmurhash32((uint32) (key) ^ murmurhash32((uint32) ((key) >> 32)))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* Return the value for a key, or NULL if there is none. */
void *
id_map_get(const IdMap *map, uint64 id)
{
	const IdEntry *entry = map->hash ? id_lookup(map->hash, id) : NULL;

	return entry ? entry->value : NULL;
}

/* Set the value for a key. The table is allocated in the map's context. */
void
id_map_put(IdMap *map, uint64 id, void *value)
{
	bool found;

	if (map->hash == NULL)
		map->hash = id_create(map->context, 4, NULL);
	id_insert(map->hash, id, &found)->value = value;
}
