/*
 * session.h
 *		One call's worth of applying: feed it messages, then finish it.
 */
#ifndef REPLAPPLY_APPLY_SESSION_H
#define REPLAPPLY_APPLY_SESSION_H

#include "catalog/conflict_log.h"
#include "catalog/counters.h"
#include "conflict/conflict.h"
#include "format/decode.h"

#define WINDOW_BYTES ((Size) 1024 * 1024)

/* What became of a row. */
typedef enum Outcome
{
	/* The columns of repl_apply()'s result, in order. */
	OUTCOME_APPLIED,
	OUTCOME_RESOLVED,
	OUTCOME_NOOP,
	OUTCOME_DUPLICATE,
	OUTCOME_FILTERED,
	OUTCOME_FAILED,

	/* Only in a refresh. */
	OUTCOME_INSERTED,
	OUTCOME_UPDATED,
	OUTCOME_DELETED,
	OUTCOME_UNCHANGED,
	OUTCOME_COUNT
} Outcome;

typedef struct Tally
{
	int64 count[OUTCOME_COUNT];
} Tally;

typedef struct Table
{
	Target *target;
	Options options;
	Rules rules;
	Counters counters;
	bool counted; /* it is in the session's list of tables to record */
} Table;

typedef enum SessionKind
{
	SESSION_APPLIES,
	SESSION_RETRIES,
	SESSION_EXPLAINS, /* its caller undoes it */
	SESSION_READS
} SessionKind;

/* There is one a call, so it is ordered by subject. NOLINTNEXTLINE(*Padding) */
typedef struct Session
{
	Decoder decoder; /* must be first */
	const Stream *stream;
	CallCollisions collisions;
	bool follows; /* it is fed by our own connection to the source */
	bool reads_this_database;
	MemoryContext context;
	Tally tally;
	bool writes;
	bool tags_writes;
	bool retries;
	bool explains;
	List *reported; /* every change, when explaining */

	/* The failure queue. */
	bool keeps_failures;
	bool keeps_transactions; /* whole, as against single changes */
	struct Queue *queue;	 /* NULL until a window needs it */
	int64 open_changes;		 /* admitted since the last COMMIT */
	bool partly_applied;	 /* earlier windows applied some of those */
	struct Spill *spill;	 /* changes that wait to be applied, if any */

	/* A refresh deals with the window's changes itself. */
	void (*handler)(void *arg, Change *change, Table *table);
	void *handler_arg;
	void (*on_queued)(void *arg, const Change *change); /* may be rolled back */

	/*
	 * The size of the structs that its changes begin, if they may be spilled
	 * and handled later.  While it is 0, deferred checks are left pending.
	 */
	Size handler_change_size;

	/* Admission. */
	Bookmark *bookmark;	   /* locked when first needed */
	Position message_lsn;  /* the slot's LSN for the message being read */
	bool lsn_is_taken;	   /* by a COMMIT in that message */
	List *awaiting_commit; /* a transaction whose position comes last */
	int64 nchanges;
	Position message_offset; /* a queue's, for the message being read */
	Position offset_before;	 /* where the partition stood before this call */
	IdMap new_messages; /* the Span at each offset that this call moved to */

	/* Admitted changes, with a COMMIT after each transaction. */
	MemoryContext window_context;
	Change **window;
	int window_length;
	int window_capacity;
	bool applying;			  /* a window, as against decoding */
	Position applied_through; /* the last COMMIT that was reached */

	/* What is open; it lives in the workspace, and goes with it. */
	Workspace ws;
	IdMap tables_by_name;
	IdMap tables_by_oid;
	struct Route *last_route;
	List *counted_tables;
	ConflictLog *log;

	/* For the context of errors. */
	ErrorContextCallback error_context;
	Change *current;
	bool decoding;
	bool checking_deferred;
	Position ending; /* the transaction that is being checked */
} Session;

/* Changes of the window, and how far a try at applying them has come. */
typedef struct Run
{
	Session *session;
	Change **changes;
	int count;
	bool shortcuts;
	bool goes_on;		/* their last transaction does, beyond them */
	bool leaves_checks; /* pending, even if a blocker stops it */
	int done;
	int next_unit; /* where to look for blockers again */
	int64 blocker; /* what stopped it at a unit */

	/* After an error. */
	bool failed_deferred;
	const Change *culprit; /* NULL if a deferred check failed */
	int64 culprit_number;
} Run;

/* session.c */
extern Session *session_begin(const char *stream, const char *partition,
							  SessionKind kind);
extern void session_feed(Session *session, Span message, bool binary);
extern void session_feed_copy(Session *session, Span message);
extern void session_feed_change(Session *session, Change *change);
extern void session_run_window(Session *session);
extern void session_feed_queued(Session *session, Change *change);
extern void session_end_windows(Session *session);
extern Position session_finish(Session *session);
extern void session_require_none(const char *stream, const char *action);
extern Bookmark *session_bookmark(Session *session);
extern void session_check_rights(const Session *session, Oid role);
extern const char *outcome_name(Outcome outcome);
extern const char *report_message(const Report *report);

/* order.c */
extern void admit_offset(Session *session, int64 offset, Span message);

/* admit.c */
extern void admit(Session *session, Change *change);
extern void admit_finish(Session *session);

/* window.c */
extern void window_add(Session *session, Change *change);
extern bool window_is_full(const Session *session);
extern void window_run(Session *session, bool more_follows);
extern void window_run_if_full(Session *session);
extern void window_reset(Session *session);
extern void window_finish(Session *session);

/* run.c */
extern void run_plainly(Run *run);
extern ErrorData *run_guarded(Run *run);
extern ErrorData *run_to_failure(Run *run, bool *shortcuts);
extern void run_abandon(void);
extern void run_deferred(Session *session, void (*run)(Workspace *ws));
extern bool shortcuts_pay(const Session *session, int count);
extern int unit_length(const Session *session, Change **changes, int count);
extern bool error_is_environmental(const ErrorData *error);

/* filter.c */
extern Change *filter_change(Target *target, Change *change);

/* tables.c */
extern Table *table_find(Session *session, const Change *change);
extern Oid table_route(Session *session, const Change *change);
extern Table *table_for_change(Session *session, const Change *change);
extern void table_count(Session *session, Table *table, Counter counter);
extern void tables_enter(Session *session);
extern void tables_leave(Session *session);
extern void tables_close(Session *session);
extern ErrorData *tables_try(Session *session, void (*work)(void *arg),
							 void *arg);

/* row_change.c */
extern bool apply_row_change(Session *session, Change *change, bool may_race);
extern void record_conflict(Session *session, Table *table, const Case *c,
							const Settled *settled, const Row *result);

/* ahead.c */
extern void ahead_attach(Session *session);

/* truncation.c */
extern void apply_truncates(Session *session, Change **changes, int count);

static inline bool
change_is_standalone(const Change *change)
{
	return (change->flags & CHANGE_STANDALONE) != 0;
}

static inline void
tally(Session *session, const Change *change, Outcome outcome)
{
	session->tally.count[outcome]++;
	if (change->report)
		change->report->outcome = outcome;
}

#endif
