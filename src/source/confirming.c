/*
 * confirming.c
 *		Commit a follower's position, and tell the slot once it is on disk.
 *
 * A commit does not wait for the disk.  A crash here may undo it, with its
 * position, but the slot has then not been told, and sends the changes again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "replication/syncrep.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "catalog/counters.h"
#include "source/follow.h"

/* Wait until all that has been committed here is on disk. */
void
flush_all_commits(void)
{
	XLogRecPtr end = GetXLogInsertRecPtr();

	/* The next record may be the first of its page, which is yet to be begun. */
	if (XLogSegmentOffset(end, wal_segment_size) == SizeOfXLogLongPHD ||
		end % XLOG_BLCKSZ == SizeOfXLogShortPHD)
		end -= end % XLOG_BLCKSZ;
	XLogFlush(end);
}

/* Tell the slot of the last position that is known to be on disk. */
void
follower_confirm(Follower *follower)
{
	Receiver *receiver = &follower->receiver;
	XLogRecPtr flushed;

	if (receiver->confirmed == follower->stored)
		return;
	flushed = GetFlushRecPtr(NULL);
	if (flushed < follower->awaited.commit_end)
		return;
	if (flushed >= follower->commit_end)
		receiver->confirmed = follower->stored;
	else
		receiver->confirmed = follower->awaited.position;
	follower->awaited = (StoredPosition){follower->stored, follower->commit_end};
	receiver_reply(receiver, false);
}

/* Like follower_confirm(), but first wait for the disk. */
void
follower_confirm_all(Follower *follower)
{
	XLogFlush(follower->commit_end);
	follower_confirm(follower);
}

/*
 * Commit a transaction that has stored a position.  It waits for the disk if a
 * second try could repeat its writes elsewhere, if the source's commits wait
 * for us, or if a standby of ours must have what the source is to forget.
 */
void
follower_commit(Follower *follower, XLogRecPtr position, bool wrote_remotely)
{
	bool waits = wrote_remotely || follower->is_synchronous_standby ||
				 SyncRepStandbyNames[0] != '\0';

	Assert(position >= follower->stored);
	counters_add_to_stream(follower->stream, COUNT_DUPLICATES,
						   follower->duplicates);
	counters_add_to_stream(follower->stream, COUNT_FILTERED, follower->filtered);
	follower->duplicates = follower->filtered = 0;
	if (!waits)
		follower_commit_lazily();
	follower->commit(follower);
	follower->commit_end = XactLastCommitEnd;
	if (follower->receiver.confirmed == follower->stored)
		follower->awaited = (StoredPosition){position, follower->commit_end};
	follower->stored = position;
	follower->stored_at = GetCurrentTimestamp();
	if (waits)
		follower_confirm_all(follower);
}

/* Let the current transaction commit without waiting for the disk. */
void
follower_commit_lazily(void)
{
	if (synchronous_commit != SYNCHRONOUS_COMMIT_OFF)
		(void) set_config_option("synchronous_commit", "off", PGC_USERSET,
								 PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0,
								 false);
}
