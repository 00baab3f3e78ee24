/*
 * window.c
 *		Apply a window of admitted changes, in order.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "apply/session.h"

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
apply_key_update(Session *session, const Change *change)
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
apply_changes(Session *session, Change **changes, int count)
{
	tables_enter(session);
	for (int i = 0; i < count; i++)
	{
		const Change *change = changes[i];

		CHECK_FOR_INTERRUPTS();
		if (change->kind == CHANGE_COMMIT)
		{
			session->ending = change->position;
			run_deferred(session, deferred_run);
			session->applied_through = change->position;
		}
		else if (change->kind == CHANGE_TRUNCATE)
		{
			int n = count_truncates(changes + i, count - i);

			run_deferred(session, deferred_run_triggers);
			apply_truncates(session, changes + i, n);
			i += n - 1;
		}
		else
		{
			session->current = change;
			if (!apply_row_change(session, change, false))
				apply_key_update(session, change);
		}
		session->current = NULL;
	}
	tables_leave(session);
}

void
window_apply(Session *session)
{
	DeferredList *deferred = &session->ws.deferred;

	session->applying = true;
	if (session->window_length > 0)
		apply_changes(session, session->window, session->window_length);
	session->applying = false;
	if (deferred->done == deferred->count)
		deferred->done = deferred->count = 0;
	session->window_length = 0;
	MemoryContextReset(session->window_context);
}

/* Changes that are in no source transaction end with the call. */
void
window_finish(Session *session)
{
	Bookmark *bookmark = session->bookmark;
	bool goes_on = bookmark && bookmark->in_transaction;

	window_apply(session);
	if (session->ws.deferred.count == 0)
		return;
	tables_enter(session);
	run_deferred(session, goes_on ? deferred_run_triggers : deferred_run);
	tables_leave(session);
	if (goes_on && deferred_save_rechecks(&session->ws, session->stream->name,
										  session->decoder.partition))
		bookmark->has_rechecks = true;
}
