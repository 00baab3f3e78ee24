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
