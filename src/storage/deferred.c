/*
 * deferred.c
 *		What waits for the end of the source transaction: deferrable unique
 *		and exclusion constraints, and deferrable triggers.
 *
 * The server would skip the former under the replica role, and run the latter
 * at our commit, as the caller.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/pg_trigger.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/bookmark.h"
#include "storage/methods.h"

/* Fetch the live version of the row that an index entry was made for. */
static bool
fetch_indexed_row(Leaf *leaf, ItemPointer tid)
{
	IndexFetchTableData *fetch;
	bool call_again = false;
	bool live;

	if (ItemPointerGetBlockNumber(tid) >= RelationGetNumberOfBlocks(leaf->rel))
		return false;
	fetch = table_index_fetch_begin(leaf->rel);
	live = table_index_fetch_tuple(fetch, tid, SnapshotSelf, leaf->read_slot,
								   &call_again, NULL);
	table_index_fetch_end(fetch);
	return live;
}

/* Check the row's entry in a deferrable index, if the row is still live. */
static void
recheck(Leaf *leaf, Deferred *item)
{
	ItemPointerData live_tid = item->new_tid;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	if (!fetch_indexed_row(leaf, &live_tid))
		return;
	for (int i = 0; i < leaf->info->ri_NumIndices; i++)
	{
		Relation index = leaf->info->ri_IndexRelationDescs[i];
		IndexInfo *info = leaf->info->ri_IndexRelationInfo[i];

		if (RelationGetRelid(index) != item->index)
			continue;
		GetPerTupleExprContext(leaf->estate)->ecxt_scantuple = leaf->read_slot;
		if (info->ii_PredicateState == NULL)
			info->ii_PredicateState =
				ExecPrepareQual(info->ii_Predicate, leaf->estate);
		if (!ExecQual(info->ii_PredicateState,
					  GetPerTupleExprContext(leaf->estate)))
			return;
		FormIndexDatum(info, leaf->read_slot, leaf->estate, values, nulls);
		if (info->ii_ExclusionOps)
			check_exclusion_constraint(leaf->rel, index, info, &live_tid,
									   values, nulls, leaf->estate, false);
		else
			(void) index_insert(index, values, nulls, &item->new_tid, leaf->rel,
								UNIQUE_CHECK_EXISTING, false, info);
	}
}

/*
 * Fire an item's triggers, but not foreign keys if its table is being
 * truncated.
 */
static void
fire(Leaf *leaf, Deferred *item, bool truncating)
{
	TriggerDesc *triggers = leaf->info->ri_TrigDesc;

	if (triggers == NULL)
		return;
	if (leaf->rel->rd_rel->relfilenode != item->filenode)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("table \"%s\" was truncated or rewritten while it had pending trigger events",
					   RelationGetRelationName(leaf->rel)));

	leaf->ws->firing_for = item->change;
	leaf_begin_triggers(leaf, FIRES_DEFERRED);
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		if ((OidIsValid(item->trigger) && trigger->tgoid != item->trigger) ||
			(truncating &&
			 RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_NONE))
			trigger->tgenabled = TRIGGER_DISABLED;
	}
	if (item->kind != CHANGE_DELETE &&
		!table_tuple_fetch_row_version(leaf->rel, &item->new_tid, SnapshotAny,
									   leaf->read_slot))
		elog(ERROR, "could not fetch the row of a deferred trigger");
	leaf_queue_after_triggers(leaf, item->kind, &item->old_tid, leaf->read_slot);
	leaf_end_triggers(leaf);
	leaf->ws->firing_for = NULL;
}

/* Was the row written in a trigger's subtransaction that has since failed? */
static bool
was_undone(const Deferred *item)
{
	return TransactionIdIsValid(item->writer) &&
		   !TransactionIdIsCurrentTransactionId(item->writer);
}

static void
run_item(Workspace *ws, Deferred *item, bool truncating)
{
	MemoryContext previous;
	Leaf *leaf;

	/* A trigger may have dropped the table while it was closed. */
	if (was_undone(item) ||
		!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(item->relid)))
		return;

	MemoryContextReset(ws->row_context);
	previous = MemoryContextSwitchTo(ws->row_context);
	ws->change_number = item->change_number;
	owner_set_caller(&ws->scope, item->caller);
	leaf = leaf_open(ws, item->relid, get_rel_namespace(item->relid));
	leaf_enter(leaf);
	if (OidIsValid(item->index))
		recheck(leaf, item);
	else
		fire(leaf, item, truncating);
	ExecClearTuple(leaf->read_slot);
	MemoryContextSwitchTo(previous);
}

/*
 * Run the triggers, or only those of the tables to be truncated, and perhaps
 * the rechecks.  The rest move to the end of the list.  A trigger may defer
 * more, so go round until there is nothing new.
 */
static void
run_items(Workspace *ws, bool rechecks, const IdMap *truncated)
{
	DeferredList *list = &ws->deferred;
	int64 change_number = ws->change_number;
	Oid caller = ws->scope.caller;
	int64 kept;

	write_barrier(ws);
	do
	{
		int64 end = list->count;

		kept = 0;
		while (list->done < end)
		{
			Deferred item = deferred_list_take(list);

			workspace_step(ws);
			if (OidIsValid(item.index) ?
					rechecks :
					(truncated == NULL || id_map_get(truncated, item.relid)))
				run_item(ws, &item, truncated != NULL);
			else
			{
				deferred_list_append(list, &item);
				kept++;
			}
		}
	} while (list->count - list->done > kept);
	owner_set_caller(&ws->scope, caller);
	ws->change_number = change_number;
}

/* Run all deferred checks and triggers, at the end of a source transaction. */
void
deferred_run(Workspace *ws)
{
	run_items(ws, true, NULL);
}

/*
 * Run only the triggers, when the call ends before the source transaction does.
 */
void
deferred_run_triggers(Workspace *ws)
{
	run_items(ws, false, NULL);
}

/*
 * Fire the triggers of the tables in the map, while their rows are still there.
 */
void
deferred_run_before_truncate(Workspace *ws, const IdMap *tables)
{
	run_items(ws, false, tables);
}

/*
 * Store the pending rechecks for the call that ends the source transaction.
 * Returns false if there were none.  The triggers must have been run.
 */
bool
deferred_save_rechecks(Workspace *ws, const char *stream, const char *partition)
{
	DeferredList *list = &ws->deferred;

	if (list->done == list->count)
		return false;
	while (list->done < list->count)
	{
		Deferred item = deferred_list_take(list);

		CHECK_FOR_INTERRUPTS();
		Assert(OidIsValid(item.index));
		if (!was_undone(&item))
			recheck_insert(stream, partition, item.index, &item.new_tid);
	}
	return true;
}

static void
add_saved_recheck(void *arg, Oid index, ItemPointer tid)
{
	Workspace *ws = arg;
	Deferred item = {.relid = IndexGetRelation(index, true),
					 .index = index,
					 .new_tid = *tid,
					 .caller = ws->scope.caller};

	if (OidIsValid(item.relid))
		deferred_list_append(&ws->deferred, &item);
}

/* Take over the rechecks that earlier calls have saved. */
void
deferred_load_rechecks(Workspace *ws, const char *stream, const char *partition)
{
	rechecks_take(stream, partition, add_saved_recheck, ws);
}
