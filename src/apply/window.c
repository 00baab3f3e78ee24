/*
 * window.c
 *		Apply a window of admitted changes, in order.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "apply/session.h"

#define WINDOW_BYTES (1024 * 1024)

/* Fewer changes than this do not repay a subtransaction. */
#define MIN_SHORTCUT_CHANGES 32

/* Changes of the window, and how many of them have been applied. */
typedef struct Run
{
	Session *session;
	Change **changes;
	int count;
	int done;
} Run;

bool
window_is_full(const Session *session)
{
	return MemoryContextMemAllocated(session->window_context, true) >=
		   WINDOW_BYTES;
}

void
window_add(Session *session, Change *change)
{
	if (session->window_length == session->window_capacity)
	{
		Size size;

		session->window_capacity = Max(64, 2 * session->window_capacity);
		size = session->window_capacity * sizeof(Change *);
		session->window = session->window ?
							  repalloc(session->window, size) :
							  MemoryContextAlloc(session->context, size);
	}
	session->window[session->window_length++] = change;
}

static void
run_deferred(Session *session, void (*run)(Workspace *ws))
{
	if (session->ws.deferred.done == session->ws.deferred.count)
		return;
	shortcuts_end(&session->ws);
	session->checking_deferred = true;
	run(&session->ws);
	session->checking_deferred = false;
}

static void
apply_racing_change(void *arg)
{
	Session *session = arg;

	tables_enter(session);
	(void) apply_row_change(session, session->current, true);
	tables_leave(session);
}

/*
 * An update cannot be taken back as a speculative insert can.  If it loses a
 * race for its new key, undo it, and meet the winner's row on a second try.
 */
static void
apply_key_update(Session *session, Change *change)
{
	ErrorData *error;

	tables_leave(session);
	error = tables_try(session, apply_racing_change, session);
	if (error && error->sqlerrcode != ERRCODE_UNIQUE_VIOLATION)
		ReThrowError(error);
	session->current = change;
	if (error)
		apply_racing_change(session);
	tables_enter(session);
}

/* How many truncates from here on are taken as one statement. */
static int
count_truncates(Change **changes, int count)
{
	int n = 1;

	while (n < count && changes[n]->kind == CHANGE_TRUNCATE &&
		   !((changes[n]->flags ^ changes[0]->flags) & CHANGE_RESTART_IDENTITY))
		n++;
	return n;
}

static void
apply_next(Run *run)
{
	Session *session = run->session;
	Change **next = run->changes + run->done;
	int count = 1;

	CHECK_FOR_INTERRUPTS();
	if ((*next)->kind == CHANGE_COMMIT)
	{
		session->ending = (*next)->position;
		run_deferred(session, deferred_run);
		session->applied_through = (*next)->position;
	}
	else if ((*next)->kind == CHANGE_TRUNCATE)
	{
		count = count_truncates(next, run->count - run->done);
		shortcuts_end(&session->ws);
		run_deferred(session, deferred_run_triggers);
		apply_truncates(session, next, count);
	}
	else
	{
		/* With shortcuts, any failure already leads to a second try. */
		session->current = *next;
		if (!apply_row_change(session, *next, session->ws.shortcuts))
			apply_key_update(session, *next);
	}
	session->current = NULL;
	run->done += count;
}

static void
run_plainly(Run *run)
{
	tables_enter(run->session);
	while (run->done < run->count)
		apply_next(run);
	tables_leave(run->session);
}

/* This stops early once something has run that could see the shortcuts. */
static void
run_with_shortcuts(void *arg)
{
	Run *run = arg;
	Workspace *ws = &run->session->ws;

	tables_enter(run->session);
	shortcuts_begin(ws);
	while (run->done < run->count && ws->shortcuts)
		apply_next(run);
	shortcuts_end(ws);
	tables_leave(run->session);
}

/* Errors that are no fault of a change, and that a second try would not mend. */
bool
error_is_environmental(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_TRANSACTION_ROLLBACK ||
		   category == ERRCODE_INSUFFICIENT_RESOURCES ||
		   category == ERRCODE_OPERATOR_INTERVENTION ||
		   category == ERRCODE_SYSTEM_ERROR ||
		   category == ERRCODE_INTERNAL_ERROR ||
		   category == ERRCODE_CONNECTION_EXCEPTION ||
		   error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE;
}

static void
try_shortcuts(Run *run)
{
	Session *session = run->session;
	Position applied_through = session->applied_through;
	ErrorData *error = tables_try(session, run_with_shortcuts, run);

	if (error == NULL)
		return;
	session->applied_through = applied_through;
	if (error_is_environmental(error))
		ReThrowError(error);

	/* Where one insert has collided, more are likely to. */
	session->ws.probes_inserts |= error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION;
	run->done = 0;
}

void
window_run(Session *session)
{
	Run run = {session, session->window, session->window_length};
	DeferredList *deferred = &session->ws.deferred;

	session->applying = true;
	if (replapply_shortcuts && session->writes &&
		run.count >= MIN_SHORTCUT_CHANGES && !session->ws.defers_uniqueness)
		try_shortcuts(&run);
	if (run.done < run.count)
		run_plainly(&run);
	session->applying = false;
	if (deferred->done == deferred->count)
		deferred->done = deferred->count = 0;
}

void
window_reset(Session *session)
{
	session->window_length = 0;
	MemoryContextReset(session->window_context);
}

/* Changes that are in no source transaction end with the call. */
void
window_finish(Session *session)
{
	Bookmark *bookmark = session->bookmark;
	bool goes_on = bookmark && bookmark->in_transaction;

	window_run(session);
	window_reset(session);
	if (session->ws.deferred.count == 0)
		return;
	tables_enter(session);
	run_deferred(session, goes_on ? deferred_run_triggers : deferred_run);
	tables_leave(session);
	if (goes_on && deferred_save_rechecks(&session->ws, session->stream->name,
										  session->decoder.partition))
		bookmark->has_rechecks = true;
}
