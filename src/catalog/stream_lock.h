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
	STREAM_LOCK_WORKER = 100, /* by its worker, for life */
	STREAM_LOCK_EDIT,		  /* of options and grants */
	STREAM_LOCK_FOLLOW,		  /* by whoever reads the slot */
	STREAM_LOCK_USE,		  /* shared by appliers, before they have an XID */
	STREAM_LOCK_POSITION,	  /* one for each partition */
	STREAM_LOCK_ORIGIN,		  /* likewise */
	STREAM_LOCK_WAITERS		  /* shared by those in repl_wait() */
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
