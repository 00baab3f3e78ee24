/*
 * run.c
 *		Apply a run of admitted changes, in order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "apply/queue.h"

/* Fewer changes than this do not repay a subtransaction. */
#define MIN_SHORTCUT_CHANGES 32

void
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
 * An update, or SQL, cannot be taken back as a speculative insert can.  If it
 * loses a race for its key, undo it, and meet the winner's row on a second try.
 */
static void
apply_racing_for_key(Session *session, Change *change)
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

/* How many changes from here on stand or fall together, with their COMMIT. */
int
unit_length(const Session *session, Change **changes, int count)
{
	int n = 0;

	if (!session->keeps_transactions || (changes[0]->flags & CHANGE_STANDALONE))
		return changes[0]->kind == CHANGE_TRUNCATE ?
				   count_truncates(changes, count) :
				   1;
	while (n < count && !(changes[n]->flags & CHANGE_STANDALONE))
		if (changes[n++]->kind == CHANGE_COMMIT)
			break;
	return n;
}

/* Looks at a whole unit when it comes to its start. */
static bool
is_blocked(Run *run)
{
	Session *session = run->session;
	MemoryContext previous = CurrentMemoryContext;

	if (likely(session->queue == NULL || session->queue->tables.hash == NULL) ||
		session->handler || run->done < run->next_unit)
		return false;
	run->next_unit = run->done + unit_length(session, run->changes + run->done,
											 run->count - run->done);
	for (int i = run->done; i < run->next_unit && run->blocker == 0 &&
							run->changes[i]->kind != CHANGE_COMMIT;
		 i++)
	{
		CHECK_FOR_INTERRUPTS();
		run->culprit = session->current = run->changes[i];
		MemoryContextReset(session->ws.row_context);
		MemoryContextSwitchTo(session->ws.row_context);
		run->blocker = blocker_of(session, run->changes[i]);
		MemoryContextSwitchTo(previous);
	}

	if (run->blocker && !session->keeps_failures)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("change must wait behind failed change %lld",
					   (long long) run->blocker),
				errhint(
					"Mend the cause that repl_failed shows and call repl_retry(), or set on_error => 'queue'."));
	run->culprit = session->current = NULL;
	return run->blocker != 0;
}

static void
apply_next(Run *run)
{
	Session *session = run->session;
	Change **next = run->changes + run->done;
	int count = 1;

	workspace_step(&session->ws);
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
		apply_truncates(session, next, count);
	}
	else
	{
		/* With shortcuts, any failure already leads to a second try. */
		session->current = *next;
		if (!apply_row_change(session, *next, session->ws.shortcuts))
			apply_racing_for_key(session, *next);
	}
	session->current = NULL;
	run->done += count;
}

void
run_plainly(Run *run)
{
	tables_enter(run->session);
	while (run->done < run->count && !is_blocked(run))
		apply_next(run);
	tables_leave(run->session);
}

/*
 * Where an error is to be raised, stop once something has run that could see
 * the shortcuts: it would run twice.  Where it is to be kept, leave no check
 * for later, when the change could no longer be undone.
 */
static void
run_in_subtransaction(void *arg)
{
	Run *run = arg;
	Session *session = run->session;

	tables_enter(session);
	if (run->shortcuts)
		shortcuts_begin(&session->ws);
	while (run->done < run->count &&
		   (session->ws.shortcuts || session->keeps_failures) &&
		   !is_blocked(run))
		apply_next(run);
	shortcuts_end(&session->ws);
	if (session->keeps_failures &&
		(run->done < run->count ? !run->leaves_checks : !run->goes_on))
		run_deferred(session, deferred_run);
	tables_leave(session);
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

/* Returns the error, if the run failed and was undone. */
ErrorData *
run_guarded(Run *run)
{
	Session *session = run->session;
	Position applied_through = session->applied_through;
	ErrorData *error = tables_try(session, run_in_subtransaction, run);

	if (error == NULL)
		return NULL;
	session->applied_through = applied_through;
	run->failed_deferred = session->checking_deferred;
	session->checking_deferred = false;
	if (error_is_environmental(error))
		ReThrowError(error);

	if (error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION)
		shortcuts_note_collision();
	if (!run->failed_deferred && !run->culprit && run->done < run->count)
		run->culprit = run->changes[run->done];
	run->culprit_number =
		run->culprit ? run->culprit->number : session->ws.change_number;
	return error;
}

/*
 * Like run_guarded(), but a failure is pinned on the right change: it is met
 * again without shortcuts, which are then switched off for the caller.
 */
ErrorData *
run_to_failure(Run *run, bool *shortcuts)
{
	if (*shortcuts && shortcuts_pay(run->session, run->count))
	{
		Run quick = *run;

		quick.shortcuts = true;
		if (run_guarded(&quick) == NULL)
		{
			*run = quick;
			return NULL;
		}
		*shortcuts = false;
	}
	return run_guarded(run);
}

/* Roll back the work of the enclosing tables_try(), whose caller expects it. */
void
run_abandon(void)
{
	elog(ERROR, "attempt to apply changes was abandoned");
}

bool
shortcuts_pay(const Session *session, int count)
{
	return shortcuts_enabled && session->writes &&
		   count >= MIN_SHORTCUT_CHANGES && !session->ws.defers_uniqueness;
}
