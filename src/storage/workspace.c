/*
 * workspace.c
 *		The tables that a call has open, kept for the whole call.
 *
 * Everything open belongs to one memory context and one resource owner. A
 * subtransaction borrows that owner: if it commits the tables stay open, and
 * if it fails the server's own clean-up releases whatever state they were in.
 */
#include "postgres.h"

#include "access/relation.h"

#include "subtransaction.h"
#include "storage/methods.h"

/* Set up an empty workspace, which lasts as long as the current context. */
void
workspace_init(Workspace *ws, WorkspaceArgs args)
{
	*ws = (Workspace){.args = args,
					  .parent = CurrentMemoryContext,
					  .caller_resources = CurrentResourceOwner,
					  .deferred = {CurrentMemoryContext, CurrentResourceOwner}};
	ws->row_context = context_create(ws->parent, "replapply row");
	owner_scope_init(&ws->scope);
}

/* Start or stop treating every unique index as deferrable. */
void
workspace_defer_uniqueness(Workspace *ws, bool defer)
{
	Assert(!ws->buffer.active);
	ws->defers_uniqueness = defer;
}

/*
 * Start using the workspace.  Tables may be opened and used only from here
 * until workspace_leave().
 */
void
workspace_enter(Workspace *ws)
{
	if (ws->context == NULL)
	{
		MemoryContext previous;

		ws->context = context_create(ws->parent, "replapply tables");
		previous = MemoryContextSwitchTo(ws->context);
		ws->econtext = CreateStandaloneExprContext();
		MemoryContextSwitchTo(previous);
		ws->leaves_by_oid = ws->prepared_sql = (IdMap){ws->context};
	}
	if (ws->resources == NULL)
		ws->resources = ResourceOwnerCreate(ws->caller_resources, "replapply");
	CurrentResourceOwner = ws->resources;
}

/*
 * Make the buffered writes, and restore the caller's role and resource owner.
 * The tables stay open.
 */
void
workspace_leave(Workspace *ws)
{
	write_barrier(ws);
	owner_leave(&ws->scope);
	CurrentResourceOwner = ws->caller_resources;
}

/*
 * Open and lock a table until the workspace is closed, and enter its owner's
 * scope.  The options must last that long.  Privileges are not checked here.
 */
Target *
target_open(Workspace *ws, Oid relid, const Options *options)
{
	MemoryContext previous = MemoryContextSwitchTo(ws->context);
	Relation rel = try_relation_open(relid, RowExclusiveLock);
	OpenTarget *open = palloc(sizeof(OpenTarget));
	Target *target;

	Assert(CurrentResourceOwner == ws->resources);
	if (rel == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	check_writable(rel);
	*open = (OpenTarget){ws, rel, .leaves_by_oid = {ws->context}};

	/* Reading an index or a partition key may run the owner's code. */
	owner_enter_table(&ws->scope, rel);
	target = target_acquire(rel, options, &ws->scope, open);
	ws->targets = lappend(ws->targets, target);
	MemoryContextSwitchTo(previous);
	return target;
}

static void
target_close(Target *target)
{
	const OpenTarget *open = target->open;

	if (open->root)
		partition_close(open->root);
	if (open->partitions)
		DestroyPartitionDirectory(open->partitions);
	relation_close(open->rel, NoLock);
	target_release(target);
}

static void
forget_tables(Workspace *ws)
{
	MemoryContextDelete(ws->context);
	ws->context = NULL;
	ws->targets = ws->leaves = NIL;
	ws->buffer = (WriteBuffer){0};
}

/*
 * Close every table, keeping its lock.  The Targets are then no longer valid,
 * but the workspace can be entered again.
 */
void
workspace_close(Workspace *ws)
{
	/* Within workspace_try(), a failure would bring finished items back. */
	if (ws->caller_resources == ws->deferred.resources)
		deferred_list_release(&ws->deferred);
	if (ws->context == NULL)
		return;
	Assert(!ws->buffer.active);
	workspace_enter(ws);
	foreach_ptr (Target, target, ws->targets)
		target_close(target);
	FreeExprContext(ws->econtext, true);
	foreach_ptr (Leaf, leaf, ws->leaves)
		leaf_close(leaf);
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
	Assert(!ws->buffer.active);
	LockReassignCurrentOwner(NULL, 0);
	workspace_leave(ws);

	error = try_in_subtransaction(run_attempt, &(Attempt){ws, work, arg});
	ws->caller_resources = outer;
	if (error == NULL)
		return NULL;

	if (ws->context)
		forget_tables(ws);
	ws->resources = NULL;
	owner_scope_aborted(&ws->scope);
	ws->reading_column = NULL;
	ws->firing_for = NULL;
	deferred_list_set_pending(&ws->deferred, deferred.done, deferred.count);
	return error;
}
