/*
 * stream_lock.c
 *		The locks that order the users of a stream.
 *
 * They are advisory locks, since those need no row and no transaction ID, and
 * a session's hold on one outlasts an abort.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/inval.h"

#include "catalog/stream_lock.h"
#include "compat.h"

/*
 * Hash a partition's name, for its locks.  Among thousands of partitions, 32
 * bits would let two share a lock.
 */
uint64
partition_id(const char *partition)
{
	return hash_bytes_extended((const unsigned char *) partition,
							   strlen(partition), 0);
}

static LOCKTAG
lock_tag(const char *name, StreamLock lock, uint64 partition)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId,
						 string_hash(name, NAMEDATALEN) ^
							 (uint32) (partition >> 32),
						 (uint32) partition, lock);
	return tag;
}

static bool
acquire(LOCKTAG tag, LOCKMODE mode, bool session, bool wait)
{
	if (LockAcquire(&tag, mode, session, !wait) == LOCKACQUIRE_NOT_AVAIL)
		return false;

	/* Whoever held it may have changed the stream. */
	if (!session)
		AcceptInvalidationMessages();
	return true;
}

/* Take one of a stream's locks, until the transaction ends. */
void
stream_lock(const char *name, StreamLock lock, uint64 partition, LOCKMODE mode)
{
	(void) acquire(lock_tag(name, lock, partition), mode, false, true);
}

/* Like stream_lock(), but return false instead of waiting. */
bool
stream_try_lock(const char *name, StreamLock lock, LOCKMODE mode)
{
	return acquire(lock_tag(name, lock, 0), mode, false, false);
}

/* Release a lock before the transaction ends. */
void
stream_unlock(const char *name, StreamLock lock, LOCKMODE mode)
{
	LOCKTAG tag = lock_tag(name, lock, 0);

	(void) LockRelease(&tag, mode, false);
}

/*
 * Take a lock exclusively, for the session.  Returns false if that would mean
 * waiting, and wait is false.
 */
bool
stream_lock_session(const char *name, StreamLock lock, bool wait)
{
	return acquire(lock_tag(name, lock, 0), ExclusiveLock, true, wait);
}

/* Does this process hold the lock exclusively? */
bool
stream_lock_is_ours(const char *name, StreamLock lock)
{
	LOCKTAG tag = lock_tag(name, lock, 0);

	return LockHeldByMe(&tag, ExclusiveLock SINCE_17(false));
}

/* Release a session's lock, if this process holds it. */
void
stream_unlock_session(const char *name, StreamLock lock)
{
	LOCKTAG tag = lock_tag(name, lock, 0);

	if (stream_lock_is_ours(name, lock))
		(void) LockRelease(&tag, ExclusiveLock, true);
}

/* Does another process hold the lock?  This works outside a transaction. */
bool
stream_is_locked(const char *name, StreamLock lock)
{
	if (!stream_lock_session(name, lock, false))
		return true;
	stream_unlock_session(name, lock);
	return false;
}

/* Return the ID of a process that holds the lock, or 0. */
int
stream_lock_holder(const char *name, StreamLock lock)
{
	LOCKTAG tag = lock_tag(name, lock, 0);
	LockData *locks = GetLockStatusData();
	int pid = 0;

	for (int i = 0; i < locks->nelements && pid == 0; i++)
		if (locks->locks[i].holdMask != 0 &&
			memcmp(&locks->locks[i].locktag, &tag, sizeof(tag)) == 0)
			pid = locks->locks[i].pid;
	pfree(locks->locks);
	pfree(locks);
	return pid;
}
