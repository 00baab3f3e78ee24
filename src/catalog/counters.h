/*
 * counters.h
 *		What each stream has done to each table.
 */
#ifndef REPLAPPLY_CATALOG_COUNTERS_H
#define REPLAPPLY_CATALOG_COUNTERS_H

#include "catalog/options.h"

/* In the order of the columns of replapply.counter. */
typedef enum Counter
{
	COUNT_INSERTS, /* these four as in ChangeKind */
	COUNT_UPDATES,
	COUNT_DELETES,
	COUNT_TRUNCATES,
	COUNT_NOOPS,
	COUNT_FIRST_CONFLICT,
	COUNTER_COUNT = COUNT_FIRST_CONFLICT + CONFLICT_COUNT
} Counter;

typedef struct Counters
{
	int64 count[COUNTER_COUNT];
} Counters;

extern void counters_add(const char *stream, Oid relid,
						 const Counters *counters);
extern bool counters_exist(const char *stream, Oid relid);
extern bool counters_have_updates(const char *stream, Oid relid);

static inline void
counters_increment(Counters *counters, Counter counter)
{
	counters->count[counter]++;
}

#endif
