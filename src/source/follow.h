/*
 * follow.h
 *		Follow a source: read its slot, and apply what comes in batches.
 */
#ifndef REPLAPPLY_SOURCE_FOLLOW_H
#define REPLAPPLY_SOURCE_FOLLOW_H

#include "catalog/bookmark.h"
#include "catalog/stoppage.h"
#include "id_map.h"
#include "source/receiver.h"

/* How long a position waits to be stored, if nothing was applied. */
#define MIN_IDLE_DELAY_MS 1000

/* Where a follower stands with its inspections of the source's tables. */
typedef struct Inspection
{
	MemoryContext context;
	struct Reading *reading; /* one that is yet to be judged, or NULL */
	TimestampTz begun_at;	 /* of the last inspection */
	TimestampTz read_at;
	int64 rest_ms;	   /* the least time from then until the next */
	int64 interval_ms; /* the most */
	bool is_wanted;
	bool is_urgent;		  /* the next connection starts with one */
	XLogRecPtr urged_for; /* the transaction that last made it so */
	XLogRecPtr covers;	  /* what failed up to here has had a reading since */
	bool applies_ddl;
	bool is_settled;	 /* the last one has left no DDL to follow */
	bool serves_waiters; /* repl_wait() is to wait for what it finds */
} Inspection;

/* Where a follower stands with its retries of a member's queue. */
typedef struct Healing
{
	bool is_wanted;
	XLogRecPtr tried_for;  /* the follower's commit_end at the last retry */
	TimestampTz rested_at; /* when the next may follow a newer commit */
	TimestampTz due_at;	   /* and when it comes anyway */
	int delay_ms;
} Healing;

/* A position, and the end of the commit here that has stored it. */
typedef struct StoredPosition
{
	XLogRecPtr position;
	XLogRecPtr commit_end;
} StoredPosition;

typedef struct Follower Follower;

struct Follower
{
	const char *stream;

	/* A worker and a procedure manage transactions differently. */
	void (*begin)(Follower *follower);
	void (*commit)(Follower *follower);
	void (*poll)(Follower *follower); /* called often; may be NULL */
	bool once;		 /* stop at what the source had committed at the start */
	XLogRecPtr goal; /* that position */

	/* Of the current connection. */
	MemoryContext context;
	Receiver receiver;
	char *settings; /* those that it was made with */
	bool same_database;
	bool is_synchronous_standby; /* the source's commits may wait for us */
	IdMap descriptions; /* of the source's tables, for each batch's decoder */
	Stoppage stoppage;
	bool stale; /* it has to be made anew */
	XLogRecPtr source_end;
	TimestampTz source_end_at;

	XLogRecPtr stored;	/* the stream's position */
	XLogRecPtr applied; /* further on, if there was nothing to apply */
	TimestampTz stored_at;
	XLogRecPtr commit_end;		  /* of the transaction that has stored it */
	StoredPosition awaited;		  /* the next that the slot is to hear of */
	TimestampTz newest_commit_at; /* of echoes too, which store no position */
	int64 duplicates; /* these two are counted with the next position */
	int64 filtered;
	int idle_delay_ms;
	bool has_error; /* the status shows one */
	bool progressed;

	/* After a failure: the end of the good transactions before it. */
	XLogRecPtr commit_at;

	/* After a wait for a lock, or a failure: up to here, a batch is a single
	 * transaction. */
	XLogRecPtr singly_until;

	Inspection inspection;
	Healing healing;
};

/* follow.c */
extern void follow(Follower *follower);

/* follower.c */
extern char *connection_settings(const Stream *stream);
extern const Stream *follower_begin(Follower *follower);
extern void follower_note_progress(Follower *follower);
extern void follower_note_commit_times(const Follower *follower,
									   Bookmark *bookmark);

/* confirming.c */
extern void follower_commit(Follower *follower, XLogRecPtr position,
							bool wrote_remotely);
extern void follower_commit_lazily(void);
extern void follower_confirm(Follower *follower);
extern void follower_confirm_all(Follower *follower);
extern void flush_all_commits(void);

/* inspection.c */
extern void inspection_configure(Follower *follower, const Stream *stream);
extern void inspection_read(Follower *follower, Connection *connection);
extern void inspection_judge(Follower *follower);
extern void inspection_hasten(Follower *follower);
extern void inspection_urge(Follower *follower, XLogRecPtr position);
extern bool inspection_has_rested(const Follower *follower);
extern void inspection_attend(Follower *follower);

/* membership.c */
extern void follower_check_rewind(Follower *follower, const SourceInfo *source);
extern void follower_heal(Follower *follower, bool is_urgent);

/* batch.c */
extern bool follower_apply_batch(Follower *follower, Span first);

#endif
