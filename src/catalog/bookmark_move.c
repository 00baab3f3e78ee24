/*
 * bookmark_move.c
 *		The ways in which a bookmark moves.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/bookmark.h"
#include "catalog/position.h"

/* Start afresh from a position, giving up any unfinished source transaction. */
void
bookmark_reset(Bookmark *bookmark, Position position)
{
	*bookmark = (Bookmark){position};
	if (position.kind != POSITION_NONE)
		bookmark_forget_history(bookmark);
}

/* Stop relying on what is known of the commits up to the position. */
void
bookmark_forget_history(Bookmark *bookmark)
{
	bookmark->newest_commit_at = DT_NOEND;
	bookmark->commit_lsn = 0;
}

/*
 * Take in the commit time of something new, or 0 if it shows none.  What came
 * while times were unknown has committed by now, at the latest.
 */
void
bookmark_note_commit_time(Bookmark *bookmark, TimestampTz time)
{
	if (time != 0 && bookmark->newest_commit_at == DT_NOEND)
		bookmark->newest_commit_at = GetCurrentTimestamp();
	bookmark->newest_commit_at =
		time == 0 ? DT_NOEND : Max(bookmark->newest_commit_at, time);
}

/* Move past a whole source transaction, or a change that is in none. */
void
bookmark_advance(Bookmark *bookmark, Position position, TimestampTz committed_at)
{
	bookmark->position = position;
	bookmark->committed_at = committed_at;
	bookmark->commit_lsn =
		position.kind == POSITION_LSN && committed_at != 0 ? position.low : 0;
	bookmark_note_commit_time(bookmark, committed_at);
	bookmark->has_moved = true;
	bookmark->last_delete = bookmark->last_other = 0;
	bookmark->partial = (Position){POSITION_NONE};
	bookmark->partial_done = 0;
	bookmark->partial_digest = 0;
}

/*
 * Remember a change at the very position, to tell it from another that shares
 * it.
 */
void
bookmark_note_fingerprint(Bookmark *bookmark, const Change *change)
{
	if (change->kind == CHANGE_DELETE)
		bookmark->last_delete = change->fingerprint;
	else
		bookmark->last_other = change->fingerprint;
}

/*
 * Note the sender's BEGIN.  is_new: it has a position, which has not been
 * passed.
 */
void
bookmark_begin_transaction(Bookmark *bookmark, const Change *begin, bool is_new)
{
	bookmark_end_transaction(bookmark);
	if (is_new)
		bookmark->partial = begin->position;
	bookmark->in_transaction = true;
	bookmark->current = begin->position;
	bookmark->current_committed_at = begin->committed_at;
	bookmark->current_xid = begin->xid;
	bookmark->current_digest = 1;
	bookmark->held_truncates = NULL;
}

/*
 * Count the next change of the sender's transaction.  Returns whether it is
 * new.
 */
bool
bookmark_count_change(Bookmark *bookmark, uint32 digest)
{
	Assert(bookmark->in_transaction);
	bookmark->current_seen++;
	bookmark->current_digest = digest;
	if (bookmark->current.kind == POSITION_NONE)
		return true;
	if (position_is_covered(bookmark->current, bookmark->position) ||
		bookmark->current_seen <= bookmark->partial_done)
		return false;
	bookmark->partial_done = bookmark->current_seen;
	bookmark->partial_digest = digest;
	return true;
}

/* Note that the sender is between transactions. */
void
bookmark_end_transaction(Bookmark *bookmark)
{
	bookmark->in_transaction = false;
	bookmark->current = (Position){POSITION_NONE};
	bookmark->current_committed_at = 0;
	bookmark->current_xid = InvalidTransactionId;
	bookmark->current_seen = 0;
	bookmark->current_digest = 0;
	bookmark->current_is_echo = false;
}

/*
 * Keep the last count changes for the next call, as not yet seen.  NULL keeps
 * none.
 */
void
bookmark_hold_truncates(Bookmark *bookmark, const char *records, int count)
{
	bookmark->held_truncates =
		records ? MemoryContextStrdup(TopTransactionContext, records) : NULL;
	bookmark->current_seen -= count;
	if (count > 0)
		bookmark->partial_done =
			Min(bookmark->partial_done, bookmark->current_seen);
}

/* Keep a deleted row's values for the next call.  NULL keeps none. */
void
bookmark_keep_deleted_values(Bookmark *bookmark, const char *values)
{
	bookmark->deleted_values =
		values ? MemoryContextStrdup(TopTransactionContext, values) : NULL;
}
