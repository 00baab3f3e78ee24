/*
 * stream_lock.h
 *		The locks that order the users of a stream.
 */
#ifndef REPLAPPLY_CATALOG_STREAM_LOCK_H
#define REPLAPPLY_CATALOG_STREAM_LOCK_H

#include "storage/lockdefs.h"

/*
 * Locks are taken in this order.  The value is the last field of the lock's
 * tag, where the advisory locks of SQL have 1 or 2.
 */
typedef enum StreamLock
{
	STREAM_LOCK_WORKER = 100,	/* by its worker, for life */
	STREAM_LOCK_LOADER = 107,	/* by its loader, likewise */
	STREAM_LOCK_EDIT = 101,		/* of options and grants */
	STREAM_LOCK_FOLLOW = 102,	/* by whoever reads the slot */
	STREAM_LOCK_LOAD_JOB = 108, /* shared by the tasks of its loads */
	STREAM_LOCK_USE = 103, /* shared by appliers, before they have an XID */
	STREAM_LOCK_POSITION = 104, /* one for each partition */
	STREAM_LOCK_ORIGIN = 105,	/* likewise */
	STREAM_LOCK_WAITERS = 106,	/* shared by those in repl_wait() */
	STREAM_LOCK_RECORD =
		109 /* by whoever writes its record of the source's tables */
} StreamLock;

extern uint64 partition_id(const char *partition);
extern void stream_lock(const char *name, StreamLock lock, uint64 partition,
						LOCKMODE mode);
extern bool stream_try_lock(const char *name, StreamLock lock, LOCKMODE mode);
extern void stream_unlock(const char *name, StreamLock lock, LOCKMODE mode);
extern bool stream_lock_session(const char *name, StreamLock lock, bool wait);
extern void stream_unlock_session(const char *name, StreamLock lock);
extern bool stream_lock_is_ours(const char *name, StreamLock lock);
extern bool stream_is_locked(const char *name, StreamLock lock);
extern int stream_lock_holder(const char *name, StreamLock lock);

#endif
