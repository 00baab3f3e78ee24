/*
 * attempt.c
 *		Do work that may have to be taken back.
 *
 * Every subtransaction around applying starts here, so that only this file
 * needs to know what a rollback must restore.
 */
#include "postgres.h"

#include "apply/applier.h"

/* What a variable was before attempt_set(). */
typedef struct Undo
{
	int64 *variable;
	int64 before;
} Undo;

/*
 * Do work in a subtransaction, from outside the workspace.  If it fails, the
 * error is returned, all tables are closed, and the rest is as it was before.
 */
ErrorData *
applier_try(Applier *applier, void (*work)(void *arg), void *arg)
{
	struct Progress before = applier->progress;
	int outer_floor = applier->undo_floor;
	ErrorData *error;

	applier_enter(applier);
	applier_leave(applier);
	attempt_keep_variables(applier);
	error = workspace_try(&applier->ws, work, arg);
	if (error)
	{
		applier->progress = before;
		applier->current = NULL;
		applier->checking_deferred = false;
		while (list_length(applier->undo) > applier->undo_floor)
		{
			Undo *undo = llast(applier->undo);

			*undo->variable = undo->before;
			applier->undo = list_delete_last(applier->undo);
			pfree(undo);
		}
	}
	applier->undo_floor = outer_floor;
	if (outer_floor < 0)
	{
		list_free_deep(applier->undo);
		applier->undo = NIL;
	}
	return error;
}

typedef struct Reading
{
	Applier *applier;
	void (*work)(void *arg);
	void *arg;
} Reading;

static void
read_in_workspace(void *arg)
{
	const Reading *reading = arg;
	MemoryContext previous = CurrentMemoryContext;

	applier_enter(reading->applier);
	MemoryContextReset(reading->applier->ws.row_context);
	MemoryContextSwitchTo(reading->applier->ws.row_context);
	reading->work(reading->arg);
	MemoryContextSwitchTo(previous);
	applier_leave(reading->applier);
}

/*
 * Like applier_try(), for work that opens tables and binds rows in the row
 * context.
 */
ErrorData *
applier_try_reading(Applier *applier, void (*work)(void *arg), void *arg)
{
	return applier_try(applier, read_in_workspace,
					   &(Reading){applier, work, arg});
}

/* Set a variable, which a failure of any enclosing attempt sets back. */
void
attempt_set(Applier *applier, int64 *variable, int64 value)
{
	if (applier->undo_floor >= 0)
	{
		Undo *undo = MemoryContextAlloc(applier->context, sizeof(Undo));

		*undo = (Undo){variable, *variable};
		applier->undo = lappend_in(applier->context, applier->undo, undo);
	}
	*variable = value;
}

/*
 * Let the variables that are set so far survive a failure of the innermost
 * attempt.
 */
void
attempt_keep_variables(Applier *applier)
{
	applier->undo_floor = list_length(applier->undo);
}

/* Roll back the innermost attempt, whose caller expects that. */
void
attempt_abandon(void)
{
	elog(ERROR, "attempt to apply changes was abandoned");
}

/*
 * Is this an error that is no fault of a change, and that a second try would
 * not mend?
 */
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

/*
 * Raise an error from reading a queued change, unless it only shows that the
 * change cannot be read, or not with our rights.
 */
void
rethrow_unless_unreadable(ErrorData *error)
{
	if (error_is_environmental(error) &&
		error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE)
		ReThrowError(error);
}
