/*
 * nested.c
 *		Treat the writes of cascades, triggers and SQL as we treat our own.
 *
 * Such a write may set off a deferrable trigger, as a deferred foreign key has.
 * The server cannot keep that event: it would fire at our commit, as the caller,
 * and so is refused in a security-restricted operation.  We keep it instead.
 *
 * Each statement has its own copy of a table's trigger descriptions.  In that
 * copy we give a deferrable trigger a WHEN clause that passes the event to
 * deferred.c and returns false.  The real clause is tested when it fires.
 */
#include "postgres.h"

#include "executor/execPartition.h"
#include "utils/fmgroids.h"

#include "storage/leaf.h"

/* The WHEN clause of one trigger in one statement. */
typedef struct Diversion
{
	ExprState clause; /* must be first */
	Workspace *ws;
	Relation rel;
	const Trigger *trigger;
} Diversion;

/* A running INSERT into a partitioned table. */
typedef struct RoutedInsert
{
	dlist_node link;
	Workspace *ws;
	ModifyTableState *insert;
	ExecProcNodeMtd next_row;
	MemoryContextCallback on_end;
} RoutedInsert;

static ExecutorStart_hook_type next_executor_start;
static dlist_head routed_inserts = DLIST_STATIC_INIT(routed_inserts);

/*
 * Does the trigger enforce a foreign key whose other table a refresh has loaded
 * past this change?  A check would compare rows of different times, and a
 * cascade would remove rows that the stream won't bring again.
 */
bool
foreign_key_is_suspended(const Workspace *ws, const Trigger *trigger)
{
	return RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_NONE &&
		   table_is_loaded_ahead(ws, trigger->tgconstrrelid);
}

static Datum
divert_event(ExprState *clause, ExprContext *rows, bool *isnull)
{
	const Diversion *diversion = (Diversion *) clause;

	defer_nested_event(diversion->ws, diversion->rel, diversion->trigger,
					   rows->ecxt_innertuple, rows->ecxt_outertuple);
	*isnull = false;
	return BoolGetDatum(false);
}

/*
 * Is the trigger to be deferred?  One that is initially immediate is not,
 * inside an exception block, whose handler expects its error at once.
 */
static bool
should_wait(const Workspace *ws, const Trigger *trigger)
{
	return trigger->tginitdeferred ||
		   (trigger->tgdeferrable &&
			GetCurrentSubTransactionId() == ws->nested_subxact);
}

/*
 * Divert the deferrable triggers in a statement's copy of a table's triggers.
 */
static void
adjust_triggers(Workspace *ws, ResultRelInfo *info, EState *estate)
{
	if (info->ri_TrigDesc == NULL ||
		info->ri_RelationDesc->rd_rel->relkind != RELKIND_RELATION)
		return;
	for (int i = 0; i < info->ri_TrigDesc->numtriggers; i++)
	{
		Trigger *trigger = &info->ri_TrigDesc->triggers[i];

		/* The replica role would skip the recheck of a deferrable index. */
		if (trigger->tgfoid == F_UNIQUE_KEY_RECHECK)
			trigger->tgenabled = TRIGGER_FIRES_ALWAYS;

		if (foreign_key_is_suspended(ws, trigger))
			trigger->tgenabled = TRIGGER_DISABLED;
		else if (should_wait(ws, trigger) && info->ri_TrigWhenExprs[i] == NULL)
		{
			Diversion *diversion =
				MemoryContextAlloc(estate->es_query_cxt, sizeof(Diversion));

			*diversion = (Diversion){{T_ExprState, .flags = EEO_FLAG_IS_QUAL,
									  .evalfunc = divert_event},
									 ws,
									 info->ri_RelationDesc,
									 trigger};
			info->ri_TrigWhenExprs[i] = &diversion->clause;
			if (trigger->tgqual == NULL)
				trigger->tgqual = MemoryContextStrdup(estate->es_query_cxt, "");
		}
	}
}

/* An INSERT opens a partition when a row needs it, so route each row first. */
static TupleTableSlot *
route_next_row(PlanState *rows)
{
	dlist_iter iter;

	dlist_foreach (iter, &routed_inserts)
	{
		RoutedInsert *routed = dlist_container(RoutedInsert, link, iter.cur);
		ModifyTableState *insert = routed->insert;
		TupleTableSlot *slot;

		if (outerPlanState(insert) != rows)
			continue;
		slot = routed->next_row(rows);
		if (!TupIsNull(slot))
			adjust_triggers(routed->ws,
							ExecFindPartition(insert, insert->rootResultRelInfo,
											  insert->mt_partition_tuple_routing,
											  slot, rows->state),
							rows->state);
		return slot;
	}
	elog(ERROR, "could not find the INSERT that a plan feeds");
}

static void
forget_routed_insert(void *arg)
{
	dlist_delete(&((RoutedInsert *) arg)->link);
}

static void
watch_routing(Workspace *ws, PlanState *plan)
{
	ModifyTableState *insert = (ModifyTableState *) plan;
	RoutedInsert *routed;

	if (!IsA(plan, ModifyTableState) || insert->operation != CMD_INSERT ||
		insert->mt_partition_tuple_routing == NULL)
		return;
	routed = MemoryContextAlloc(plan->state->es_query_cxt, sizeof(RoutedInsert));
	*routed = (RoutedInsert){.ws = ws,
							 .insert = insert,
							 .next_row = outerPlanState(plan)->ExecProcNodeReal,
							 .on_end = {forget_routed_insert, routed}};
	dlist_push_head(&routed_inserts, &routed->link);
	MemoryContextRegisterResetCallback(plan->state->es_query_cxt,
									   &routed->on_end);
	ExecSetExecProcNode(outerPlanState(plan), route_next_row);
}

/*
 * This error callback does nothing.  Its frame on the stack names the workspace
 * that is running code.
 */
static void
mark_workspace(void *arg)
{
}

static Workspace *
running_workspace(void)
{
	for (const ErrorContextCallback *frame = error_context_stack; frame;
		 frame = frame->previous)
		if (frame->callback == mark_workspace)
			return frame->arg;
	return NULL;
}

static void
start_statement(QueryDesc *query, int flags)
{
	Workspace *ws;

	next_executor_start(query, flags);
	if (query->estate->es_opened_result_relations == NIL ||
		(ws = running_workspace()) == NULL)
		return;
	foreach_ptr (ResultRelInfo, info, query->estate->es_opened_result_relations)
		adjust_triggers(ws, info, query->estate);
	watch_routing(ws, query->planstate);
	foreach_ptr (PlanState, plan, query->estate->es_auxmodifytables)
		watch_routing(ws, plan);
}

/*
 * Watch the statements that triggers or SQL run, until nested_writes_end().  An
 * error needs no such call, since it unwinds the error context stack.
 */
void
nested_writes_begin(Workspace *ws)
{
	if (unlikely(next_executor_start == NULL))
	{
		next_executor_start =
			ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
		ExecutorStart_hook = start_statement;
	}
	Assert(running_workspace() != ws);
	Assert(!ws->buffer.active && ws->buffer.leaves == NIL);
	ws->has_run_code = true;
	ws->nested_subxact = GetCurrentSubTransactionId();
	ws->nested_frame =
		(ErrorContextCallback){error_context_stack, mark_workspace, ws};
	error_context_stack = &ws->nested_frame;
}

/* Stop watching statements. */
void
nested_writes_end(Workspace *ws)
{
	Assert(error_context_stack == &ws->nested_frame);
	error_context_stack = ws->nested_frame.previous;
}
