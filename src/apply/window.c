/*
 * window.c
 *		The window of admitted changes, and how it is applied.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "apply/queue.h"

/* A window may grow this far to hold a transaction that might be queued. */
#define WHOLE_TRANSACTION_BYTES (8 * WINDOW_BYTES)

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
	session->open_changes =
		change->kind == CHANGE_COMMIT || (change->flags & CHANGE_STANDALONE) ?
			0 :
			session->open_changes + 1;
}

static void
apply_or_raise(Session *session)
{
	Run run = {session, session->window, session->window_length,
			   .shortcuts = true};

	if (shortcuts_pay(session, run.count) && run_guarded(&run) != NULL)
		run = (Run){session, run.changes, run.count};
	if (run.done < run.count)
		run_plainly(&run);
}

/* Unless more_follows, nothing is left in the spill. */
void
window_run(Session *session, bool more_follows)
{
	DeferredList *deferred = &session->ws.deferred;

	if (session->window_length == 0 && session->spill == NULL)
		return;
	session->applying = true;
	if (session->queue == NULL && session->writes &&
		(session->keeps_failures ||
		 option_bool(&session->stream->options, OPT_HAS_QUEUED)))
		queue_open(session, failed_read_all(session->stream->name), NIL);
	if (session->keeps_failures)
		sift_window(session, more_follows);
	else
		apply_or_raise(session);
	session->applying = false;
	session->partly_applied =
		session->open_changes > 0 && session->spill == NULL;
	if (deferred->done == deferred->count)
		deferred->done = deferred->count = 0;
}

void
window_reset(Session *session)
{
	session->window_length = 0;
	if (!session->explains)
		MemoryContextReset(session->window_context);
}

/* Call between records.  The tables of one TRUNCATE must stay in one window. */
void
window_run_if_full(Session *session)
{
	if (!window_is_full(session) || session->awaiting_commit != NIL ||
		session->explains)
		return;
	if (sift_awaits_commit(session) &&
		MemoryContextMemAllocated(session->window_context, true) <
			WHOLE_TRANSACTION_BYTES)
		return;
	if (session->window_length > 0 &&
		session->window[session->window_length - 1]->kind == CHANGE_TRUNCATE)
		return;
	window_run(session, true);
	window_reset(session);
}

/* Changes that are in no source transaction end with the call. */
void
window_finish(Session *session)
{
	Bookmark *bookmark = session->bookmark;
	bool goes_on = bookmark && bookmark->in_transaction;

	window_run(session, false);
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
