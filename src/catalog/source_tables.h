/*
 * source_tables.h
 *		The stored record of a source's tables.
 */
#ifndef REPLAPPLY_CATALOG_SOURCE_TABLES_H
#define REPLAPPLY_CATALOG_SOURCE_TABLES_H

#include "nodes/pg_list.h"

/* What is known of a target's rows, whatever a load is doing to it. */
typedef enum Verdict
{
	VERDICT_FOLLOWING = 0x01,
	VERDICT_UNVERIFIED = 0x02,
	VERDICT_STALE = 0x04
} Verdict;

#define VERDICTS_ALL (VERDICT_FOLLOWING | VERDICT_UNVERIFIED | VERDICT_STALE)

/*
 * List, once each, the targets of published tables that have one of the
 * verdicts.
 */
extern List *source_tables_targets(const char *stream, int verdicts);

/* Set loaded_at for these targets and their partitions, and nothing else. */
extern void source_tables_note_loaded(const char *stream, const List *relids);

#endif
