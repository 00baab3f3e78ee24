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

	/* These are kept for the stream as a whole, under InvalidOid. */
	COUNT_DUPLICATES = COUNT_FIRST_CONFLICT + CONFLICT_COUNT,
	COUNT_FILTERED,
	COUNT_UNPOSITIONED,
	COUNT_ERRORS,
	COUNT_DISCARDED,
	COUNT_LOADED_ROWS,
	COUNTER_COUNT
} Counter;

typedef struct Counters
{
	int64 count[COUNTER_COUNT];
} Counters;

extern void counters_add(const char *stream, Oid relid,
						 const Counters *counters);
extern void counters_add_to_stream(const char *stream, Counter counter,
								   int64 count);
extern void counters_reset(const char *stream, Oid relid);
extern void counters_note_check(const char *stream, int errors, int warnings);
extern bool counters_exist(const char *stream, Oid relid);
extern bool counters_have_updates(const char *stream, Oid relid);

static inline void
counters_increment(Counters *counters, Counter counter)
{
	counters->count[counter]++;
}

#endif
