/*
 * record.h
 *		Keep a stream's record of its source's tables, and judge them by it.
 */
#ifndef REPLAPPLY_SOURCE_RECORD_H
#define REPLAPPLY_SOURCE_RECORD_H

#include "source/snapshot.h"

/* Why targets are known to equal a snapshot. */
typedef enum Proof
{
	PROOF_COMPARED,	 /* sets verified_at */
	PROOF_LOADED,	 /* sets loaded_at */
	PROOF_LOAD_BEGUN /* they will, once their rows in table_load have gone */
} Proof;

/*
 * Read the source's catalog, and judge what can be judged at the stream's
 * position.
 */
extern void record_inspect(const Stream *stream);

/*
 * Record these PublishedTables as the snapshot has them, and as following.  Any
 * load that was waiting or refused for their targets is forgotten.
 */
extern void record_verified(const SourceSnapshot *snapshot, const List *sources,
							Proof proof);

/* Warn of the tables that are stale, missing or gone. */
extern void record_warn(const char *stream);

#endif
