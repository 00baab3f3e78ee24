/*
 * subtransaction.c
 *		Catch an error, undoing the work that raised it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "subtransaction.h"

/* The work runs, and its error is returned, in the current memory context. */
static ErrorData *
run_in_subtransaction(void (*work)(void *arg), void *arg, bool keep)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		work(arg);
		if (keep)
			ReleaseCurrentSubTransaction();
		else
			RollbackAndReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();

	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

/*
 * Do work in a subtransaction.  If it fails it is undone, and its error
 * returned.
 */
ErrorData *
try_in_subtransaction(void (*work)(void *arg), void *arg)
{
	return run_in_subtransaction(work, arg, true);
}

/* Do work in a subtransaction, and undo it.  Any error is raised. */
void
run_and_roll_back(void (*work)(void *arg), void *arg)
{
	ErrorData *error = run_in_subtransaction(work, arg, false);

	if (error)
		ReThrowError(error);
}

/* Might the error not recur, if the same work is done again? */
bool
error_is_transient(const ErrorData *error)
{
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
			return true;
		default:
			return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
	}
}

/* Copy an error that has been caught into another memory context. */
ErrorData *
error_copy_to(MemoryContext context, ErrorData *error)
{
	MemoryContext previous = CurrentMemoryContext;
	ErrorData *volatile copy = NULL;

	PG_TRY();
	{
		ReThrowError(error);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		copy = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(previous);
	return copy;
}
