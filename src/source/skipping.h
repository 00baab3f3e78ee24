/*
 * skipping.h
 *		Note the change that stops a follower, and give it up if asked to.
 */
#ifndef REPLAPPLY_SOURCE_SKIPPING_H
#define REPLAPPLY_SOURCE_SKIPPING_H

#include "session/session.h"
#include "source/watch.h"

/* What one batch has given up. */
typedef struct Skipping
{
	int64 changes_read; /* of the current source transaction */
	int64 count;
	List *tables; /* OIDs, with InvalidOid for a change that had none */
} Skipping;

extern bool skipping_takes(Skipping *skipping, Session *session,
						   const Watch *watch, Change *change);
extern void skipping_end(const Skipping *skipping, Follower *follower,
						 XLogRecPtr received);
extern void skipping_note_failure(const Watch *watch, const Session *session);

#endif
