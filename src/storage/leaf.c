/*
 * leaf.c
 *		The executor's state for one table that holds rows, and which of its
 *		triggers fire when.
 *
 * The executor works from its own copy of the trigger descriptions, so we
 * switch triggers on and off in that copy.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "storage/leaf.h"

bool always_use_sql = false;

static bool
calls_in_conflict(Node *node, void *context)
{
	return node && (calls_own_function(node, "repl_in_conflict") ||
					expression_tree_walker(node, calls_in_conflict, context));
}

/*
 * Does the trigger only check a foreign key?  The source checked it after each
 * statement, but does not say where statements end, so we defer it.
 */
static bool
checks_foreign_key(const Trigger *trigger)
{
	return RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_FK ||
		   trigger->tgfoid == F_RI_FKEY_NOACTION_DEL ||
		   trigger->tgfoid == F_RI_FKEY_NOACTION_UPD;
}

static TriggerTime
trigger_time(const Workspace *ws, const Trigger *trigger)
{
	/*
	 * Deferrable unique constraints are rechecked by deferred.c, and our own
	 * triggers are for local writes.
	 */
	if (!TRIGGER_FOR_ROW(trigger->tgtype) ||
		trigger->tgenabled == TRIGGER_DISABLED ||
		trigger->tgfoid == F_UNIQUE_KEY_RECHECK ||
		is_own_function(trigger->tgfoid))
		return FIRES_NEVER;
	if (trigger->tgqual && TRIGGER_FOR_BEFORE(trigger->tgtype) &&
		calls_in_conflict(stringToNode(trigger->tgqual), NULL))
		return FIRES_ON_CONFLICT;
	if (!ws->args.fire_all && trigger->tgenabled == TRIGGER_FIRES_ON_ORIGIN)
		return FIRES_NEVER;
	return trigger->tgdeferrable || checks_foreign_key(trigger) ?
			   FIRES_DEFERRED :
			   FIRES_ON_WRITE;
}

static void
classify_triggers(Leaf *leaf)
{
	TriggerDesc *triggers = leaf->info->ri_TrigDesc;

	if (triggers == NULL)
		return;
	leaf->trigger_times = palloc(triggers->numtriggers * sizeof(TriggerTime));
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];
		TriggerTime time = trigger_time(leaf->ws, trigger);

		leaf->trigger_times[i] = time;
		leaf->fires[time] = true;
		leaf->has_triggers |= time != FIRES_NEVER;

		/* Left to the commit, it would run as the caller. */
		trigger->tgdeferrable = trigger->tginitdeferred = false;
	}

	/* Its counts tell whether a conflict trigger's WHEN clause held. */
	if (leaf->fires[FIRES_ON_CONFLICT])
		leaf->info->ri_TrigInstrument =
			InstrAlloc(triggers->numtriggers, INSTRUMENT_ROWS, false);
}

/*
 * Return the executor's state for a table that holds rows, opening it on first
 * use.  Its code will run with the given schema in the search path.
 */
Leaf *
leaf_open(Workspace *ws, Oid relid, Oid schema)
{
	Leaf *leaf = id_map_get(&ws->leaves_by_oid, relid);
	MemoryContext previous;
	Bitmapset *columns;
	OwnerScope outer;

	if (leaf)
		return leaf;

	previous = MemoryContextSwitchTo(ws->context);
	leaf = palloc0(sizeof(Leaf));
	leaf->ws = ws;
	leaf->rel = table_open(relid, RowExclusiveLock);
	leaf->schema = schema;
	leaf->by_sql = always_use_sql || needs_sql(leaf->rel);
	leaf->estate = CreateExecutorState();
	leaf->estate->es_snapshot = SnapshotAny;

	/* As in a subscription, an update counts as setting every column. */
	columns = bms_add_range(NULL, 1 - FirstLowInvalidHeapAttributeNumber,
							RelationGetNumberOfAttributes(leaf->rel) -
								FirstLowInvalidHeapAttributeNumber);
	leaf->updated_columns =
		compat_init_range_table(leaf->estate, leaf->rel, columns);
	leaf->info = makeNode(ResultRelInfo);
	ExecInitResultRelation(leaf->estate, leaf->info, 1);

	/* Opening an index evaluates parts of its expressions. */
	outer = ws->scope;
	owner_enter(&ws->scope, leaf->rel->rd_rel->relowner, schema);
	ExecOpenIndices(leaf->info, false);
	owner_restore(&ws->scope, &outer);

	leaf->read_slot = table_slot_create(leaf->rel, &leaf->estate->es_tupleTable);
	leaf->write_slot =
		ExecInitExtraTupleSlot(leaf->estate, RelationGetDescr(leaf->rel),
							   &TTSOpsVirtual);
	classify_triggers(leaf);

	ws->leaves = lappend(ws->leaves, leaf);
	id_map_put(&ws->leaves_by_oid, relid, leaf);
	MemoryContextSwitchTo(previous);
	return leaf;
}

/* Close a leaf and its indexes, keeping their locks. */
void
leaf_close(Leaf *leaf)
{
	/*
	 * The executor would release a lock of the current resource owner, and
	 * workspace_try() may have given ours to its parent.
	 */
	for (int i = 0; i < leaf->info->ri_NumIndices; i++)
	{
		compat_end_index_inserts(leaf->info->ri_IndexRelationDescs[i],
								 leaf->info->ri_IndexRelationInfo[i]);
		index_close(leaf->info->ri_IndexRelationDescs[i], NoLock);
	}
	leaf->info->ri_NumIndices = 0;

	ExecResetTupleTable(leaf->estate->es_tupleTable, false);
	ExecCloseResultRelations(leaf->estate);
	ExecCloseRangeTableRelations(leaf->estate);
	FreeExecutorState(leaf->estate);
	table_close(leaf->rel, NoLock);
}

/*
 * Switch to the replica role, if the stream asks for it, until the owner's
 * scope ends.  We choose which triggers fire ourselves, but the writes that
 * they make must see the role.  Setting it resets every cached plan, so it is
 * set only before triggers or SQL run.
 */
void
use_replica_role(const Workspace *ws)
{
	Assert(ws->scope.guc_level != 0);
	Assert(!ws->buffer.active);
	if (!ws->args.fire_all &&
		SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA)
		pin_setting("session_replication_role", "replica");
}

/*
 * Start what the trigger manager sees as one statement, with only the triggers
 * of that time enabled.  The leaf must have been entered.
 */
void
leaf_begin_triggers(Leaf *leaf, TriggerTime time)
{
	TriggerDesc *triggers = leaf->info->ri_TrigDesc;

	for (int i = 0; i < triggers->numtriggers; i++)
		triggers->triggers[i].tgenabled =
			leaf->trigger_times[i] == time &&
					!foreign_key_is_suspended(leaf->ws, &triggers->triggers[i]) ?
				TRIGGER_FIRES_ALWAYS :
				TRIGGER_DISABLED;
	use_replica_role(leaf->ws);
	CommandCounterIncrement();
	PushCopiedSnapshot(GetTransactionSnapshot());
	UpdateActiveSnapshotCommandId();
	leaf->estate->es_snapshot = GetActiveSnapshot();
	leaf->estate->es_output_cid = GetCurrentCommandId(true);
	AfterTriggerBeginQuery();
	nested_writes_begin(leaf->ws);
}

/* Fire the queued AFTER triggers, and end what leaf_begin_triggers() began. */
void
leaf_end_triggers(Leaf *leaf)
{
	AfterTriggerEndQuery(leaf->estate);
	nested_writes_end(leaf->ws);
	leaf->estate->es_snapshot = SnapshotAny;
	PopActiveSnapshot();
	CommandCounterIncrement();

	/* A trigger's SET must not reach the next change. */
	owner_leave(&leaf->ws->scope);
	owner_enter(&leaf->ws->scope, leaf->rel->rd_rel->relowner, leaf->schema);
}

/* Queue one write's AFTER triggers, for leaf_end_triggers() to fire. */
void
leaf_queue_after_triggers(Leaf *leaf, ChangeKind kind, ItemPointer old_tid,
						  TupleTableSlot *slot)
{
	static const CmdType commands[] = {CMD_INSERT, CMD_UPDATE, CMD_DELETE};
	TransitionCaptureState *capture =
		MakeTransitionCaptureState(leaf->info->ri_TrigDesc,
								   RelationGetRelid(leaf->rel), commands[kind]);

	if (kind == CHANGE_INSERT)
		ExecARInsertTriggers(leaf->estate, leaf->info, slot, NIL, capture);
	else if (kind == CHANGE_UPDATE)
		ExecARUpdateTriggers(leaf->estate, leaf->info, NULL, NULL, old_tid,
							 NULL, slot, NIL, capture, false);
	else
		ExecARDeleteTriggers(leaf->estate, leaf->info, old_tid, NULL, capture,
							 false);
}

/*
 * Make the index entries of a row version that was just written, and defer the
 * checks that cannot be made yet.  After an update, updated says which indexes
 * need an entry; after an insert it is NULL.
 */
void
leaf_index_row(Leaf *leaf, TupleTableSlot *slot, const IndexesToUpdate *updated)
{
	bool defers = leaf->ws->defers_uniqueness;
	bool ignored;
	List *rechecks;

	if (leaf->info->ri_NumIndices == 0)
		return;
	rechecks =
		ExecInsertIndexTuples(leaf->info, slot, leaf->estate, updated != NULL,
							  defers, defers ? &ignored : NULL,
							  NIL SINCE_16(updated &&
										   *updated == TU_Summarizing));
	if (rechecks != NIL)
		defer_rechecks(leaf, rechecks, &slot->tts_tid);
}

/*
 * Update a row version and its indexes.  Returns false if it is not the latest.
 */
bool
leaf_update(Leaf *leaf, ItemPointerData tid, TupleTableSlot *slot)
{
	TM_FailureData failure;
	LockTupleMode lockmode;
	IndexesToUpdate indexes;

	if (table_tuple_update(leaf->rel, &tid, slot, GetCurrentCommandId(true),
						   GetActiveSnapshot(), InvalidSnapshot, true, &failure,
						   &lockmode, &indexes) != TM_Ok)
		return false;
	if (indexes)
		leaf_index_row(leaf, slot, &indexes);
	return true;
}
