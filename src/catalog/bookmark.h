/*
 * bookmark.h
 *		How far a partition of a stream has come.
 */
#ifndef REPLAPPLY_CATALOG_BOOKMARK_H
#define REPLAPPLY_CATALOG_BOOKMARK_H

#include "storage/itemptr.h"

#include "change.h"

typedef struct Bookmark
{
	Position position;		  /* all up to here is applied */
	TimestampTz committed_at; /* of that transaction, or 0 */
	TimestampTz applied_at;
	bool has_moved; /* since applied_at */

	/*
	 * Signs of the source's history.  Nothing up to the position committed
	 * after newest_commit_at, which is 0 before the first change and DT_NOEND
	 * if it is not known.  commit_lsn goes with committed_at; unlike the
	 * position, it stays behind when there is nothing to apply.
	 */
	TimestampTz newest_commit_at;
	uint64 commit_lsn;

	/* The fingerprints of the changes at that very position, or 0. */
	uint32 last_delete;
	uint32 last_other;

	/* A source transaction of which only the first changes are applied. */
	Position partial;
	int64 partial_done;
	uint32 partial_digest; /* of those changes; 0 if it is not known */

	/* Where the sender is; it may be repeating itself. */
	bool in_transaction;
	Position current;
	TimestampTz current_committed_at;
	TransactionId current_xid;
	int64 current_seen;
	uint32 current_digest;
	bool current_is_echo;

	/* What the next call must pick up. */
	bool has_rechecks;			/* rows in replapply.recheck */
	int64 failed_unit;			/* the queue holds the transaction's start */
	Oid last_relation;			/* of a Relation message just before */
	const char *held_truncates; /* serialized changes */
	const char *deleted_values; /* see admit/key_change.c */
} Bookmark;

/* bookmark.c */
extern Bookmark *bookmark_acquire(const char *stream, const char *partition);
extern void bookmark_release(Bookmark *bookmark);
extern Bookmark bookmark_peek(const char *stream, const char *partition);
extern List *bookmark_positions(const char *stream);

/* bookmark_move.c */
extern void bookmark_reset(Bookmark *bookmark, Position position);
extern void bookmark_forget_history(Bookmark *bookmark);
extern void bookmark_note_commit_time(Bookmark *bookmark, TimestampTz time);
extern void bookmark_advance(Bookmark *bookmark, Position position,
							 TimestampTz committed_at);
extern void bookmark_note_fingerprint(Bookmark *bookmark, const Change *change);
extern void bookmark_begin_transaction(Bookmark *bookmark, const Change *begin,
									   bool is_new);
extern bool bookmark_count_change(Bookmark *bookmark, uint32 digest);
extern void bookmark_end_transaction(Bookmark *bookmark);
extern void bookmark_hold_truncates(Bookmark *bookmark, const char *records,
									int count);
extern void bookmark_keep_deleted_values(Bookmark *bookmark, const char *values);

/* Move the position past what holds no change to apply. */
static inline void
bookmark_skip_to(Bookmark *bookmark, Position position)
{
	bookmark->position = position;
}

static inline void
bookmark_set_echo(Bookmark *bookmark, bool is_echo)
{
	bookmark->current_is_echo = is_echo;
}

static inline void
bookmark_set_rechecks(Bookmark *bookmark, bool has_rechecks)
{
	bookmark->has_rechecks = has_rechecks;
}

static inline void
bookmark_set_failed_unit(Bookmark *bookmark, int64 unit)
{
	bookmark->failed_unit = unit;
}

static inline Position
bookmark_position(const char *stream, const char *partition)
{
	return bookmark_peek(stream, partition).position;
}

static inline void
bookmark_set_last_relation(Bookmark *bookmark, Oid id)
{
	bookmark->last_relation = id;
}

static inline bool
bookmark_knows_commit_times(const Bookmark *bookmark)
{
	return bookmark->newest_commit_at != 0 &&
		   bookmark->newest_commit_at != DT_NOEND;
}

typedef void (*RecheckCallback)(void *arg, Oid index, ItemPointer tid);

/* recheck.c */
extern void recheck_insert(const char *stream, const char *partition, Oid index,
						   ItemPointer tid);
extern void rechecks_take(const char *stream, const char *partition,
						  RecheckCallback callback, void *arg);
extern void rechecks_delete(const char *stream, const char *partition);

#endif
