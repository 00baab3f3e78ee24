/*
 * retry.c
 *		Apply queued changes again.
 */
#include "postgres.h"

#include "session/session.h"

/* Is the change at that index of the list of the same unit as this one? */
static bool
shares_unit(const List *selected, int index, const FailedChange *failed)
{
	return index >= 0 && index < list_length(selected) &&
		   ((FailedChange *) list_nth(selected, index))->unit == failed->unit;
}

/* Try the changes, a window at a time.  Returns a report on each. */
static Report *
retry_changes(Session *session, const List *selected)
{
	Report *reports = palloc0(list_length(selected) * sizeof(Report));
	MemoryContext previous = MemoryContextSwitchTo(session->window->context);

	for (int i = 0; i < list_length(selected); i++)
	{
		const FailedChange *failed = list_nth(selected, i);
		Change *change = queue_decode(failed, RowExclusiveLock);
		bool last = !shares_unit(selected, i + 1, failed);
		bool standalone;

		/* The stream's lock keeps out whatever takes changes from its queue. */
		if (change == NULL)
			failed_report_unknown(failed->id);
		standalone = last && !shares_unit(selected, i - 1, failed) &&
					 change->kind != CHANGE_TRUNCATE;
		if (standalone)
			change->flags |= CHANGE_STANDALONE;
		change->number = change->record = i + 1;
		change->report = &reports[i];
		change->report->relid = change->relid;
		session_feed_queued(session, change);

		if (last && !standalone)
		{
			Change *commit = palloc0(sizeof(Change));

			commit->kind = CHANGE_COMMIT;
			session_feed_queued(session, commit);
		}
	}
	MemoryContextSwitchTo(previous);
	session_apply_window(session, false);
	window_reset(session->window);
	return reports;
}

/* Lock a stream, and list its queue for retry_run(). */
List *
retry_begin(const char *stream)
{
	/* Nobody may queue a change behind one that is about to go. */
	stream_lock(stream, STREAM_LOCK_USE, 0, ExclusiveLock);
	return failed_read_all(stream);
}

/*
 * Try whole units of a stream's queue, which is all, and take out those that
 * are applied.  Returns a Report on each selected change.
 */
const Report *
retry_run(const char *stream, const List *all, const List *selected)
{
	Session *session =
		session_begin(&(SessionRequest){stream, .mode = {PURPOSE_RETRY}});
	const Report *reports;

	/* Between members the steps on the way are gone, so values may move in a circle. */
	workspace_defer_uniqueness(&session->applier->ws,
							   session->stream->links_members);
	queue_load(session->queue, all, selected);
	reports = retry_changes(session, selected);
	foreach_ptr (const FailedChange, failed, selected)
	{
		const Report *report = &reports[foreach_current_index(failed)];

		if (report->outcome != OUTCOME_FAILED)
			(void) failed_delete(failed->id);
		else
			failed_record_retry(failed->id, report->error, report->blocked_by,
								report->relid);
	}
	(void) session_finish(session);
	return reports;
}
