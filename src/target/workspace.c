/*
 * workspace.c
 *		The tables that a call has open, kept for the whole call.
 *
 * Everything open belongs to one memory context and one resource owner. A
 * subtransaction borrows that owner: if it commits the tables stay open, and
 * if it fails the server's own clean-up releases whatever state they were in.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/memutils.h"

#include "subtransaction.h"
#include "target/deferred_list.h"
#include "target/leaf.h"
#include "target/target.h"

/* The caller's privileges are those of the current user. */
void
workspace_init(Workspace *ws, bool fire_all)
{
	*ws = (Workspace){.fire_all = fire_all,
					  .parent = CurrentMemoryContext,
					  .caller_resources = CurrentResourceOwner};
	ws->deferred.context = CurrentMemoryContext;
	ws->deferred.resources = CurrentResourceOwner;
	GetUserIdAndSecContext(&ws->user, &ws->user_security);
	ws->caller = ws->user;
}

/* Tables may be opened and used only between enter and leave. */
void
workspace_enter(Workspace *ws)
{
	if (ws->context == NULL)
	{
		ws->context = AllocSetContextCreate(ws->parent, "replapply tables",
											ALLOCSET_DEFAULT_SIZES);
		ws->row_context = AllocSetContextCreate(ws->context, "replapply row",
												ALLOCSET_DEFAULT_SIZES);
		ws->leaves_by_oid = ws->prepared_sql = (IdMap){ws->context};
	}
	if (ws->resources == NULL)
		ws->resources = ResourceOwnerCreate(ws->caller_resources, "replapply");
	CurrentResourceOwner = ws->resources;
}

void
workspace_leave(Workspace *ws)
{
	owner_leave(ws);
	CurrentResourceOwner = ws->caller_resources;
}

static void
forget_tables(Workspace *ws)
{
	MemoryContextDelete(ws->context);
	ws->context = ws->row_context = ws->held_context = NULL;
	ws->targets = ws->leaves = ws->holding = NIL;
	ws->shortcuts = false;
}

/* Close every table, keeping its lock.  The workspace can be entered again. */
void
workspace_close(Workspace *ws)
{
	ListCell *cell;

	/* Within workspace_try(), a failure would bring finished items back. */
	if (ws->caller_resources == ws->deferred.resources)
		deferred_list_release(&ws->deferred);
	if (ws->context == NULL)
		return;
	workspace_enter(ws);
	foreach (cell, ws->targets)
		target_close(lfirst(cell));
	foreach (cell, ws->leaves)
		leaf_close(lfirst(cell));
	workspace_leave(ws);
	forget_tables(ws);

	ResourceOwnerRelease(ws->resources, RESOURCE_RELEASE_BEFORE_LOCKS, true,
						 false);
	ResourceOwnerRelease(ws->resources, RESOURCE_RELEASE_LOCKS, true, false);
	ResourceOwnerRelease(ws->resources, RESOURCE_RELEASE_AFTER_LOCKS, true,
						 false);
	ResourceOwnerDelete(ws->resources);
	ws->resources = NULL;
}

typedef struct Attempt
{
	Workspace *ws;
	void (*work)(void *arg);
	void *arg;
} Attempt;

static void
run_attempt(void *arg)
{
	const Attempt *attempt = arg;
	Workspace *ws = attempt->ws;
	ResourceOwner outer = ws->caller_resources;

	ws->caller_resources = CurrentResourceOwner;
	ResourceOwnerNewParent(ws->resources, ws->caller_resources);
	attempt->work(attempt->arg);
	if (ws->resources)
		ResourceOwnerNewParent(ws->resources, outer);
}

/*
 * Do work in a subtransaction, from outside the workspace.  If it fails, all
 * tables are closed, and the error is returned in the current memory context.
 */
ErrorData *
workspace_try(Workspace *ws, void (*work)(void *arg), void *arg)
{
	ResourceOwner outer = ws->caller_resources;
	DeferredList deferred = ws->deferred;
	ErrorData *error;

	/* The locks of earlier work must outlast a failure of this. */
	workspace_enter(ws);
	LockReassignCurrentOwner(NULL, 0);
	workspace_leave(ws);

	error = try_in_subtransaction(run_attempt, &(Attempt){ws, work, arg});
	ws->caller_resources = outer;
	if (error == NULL)
		return NULL;

	if (ws->context)
		forget_tables(ws);
	ws->resources = NULL;
	ws->guc_level = 0;
	ws->caller = ws->user;
	ws->reading_column = NULL;
	ws->deferred.count = deferred.count;
	ws->deferred.done = deferred.done;
	return error;
}
