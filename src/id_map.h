/*
 * id_map.h
 *		A hash table from 64-bit keys to pointers, cheap to create.
 */
#ifndef REPLAPPLY_ID_MAP_H
#define REPLAPPLY_ID_MAP_H

#include "common.h"

typedef struct IdMap
{
	MemoryContext context;
	struct id_hash *hash; /* NULL while empty */
} IdMap;

extern void *id_map_get(const IdMap *map, uint64 id);
extern void id_map_put(IdMap *map, uint64 id, void *value);

#endif
