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
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/store.h"
#include "compat.h"
#include "target/leaf.h"

typedef struct Deferred
{
	Oid relid;
	Oid index; /* to recheck; InvalidOid to fire triggers */
	ChangeKind kind;
	ItemPointerData old_tid;
	ItemPointerData new_tid;
	int64 change_number;
	Oid caller;
} Deferred;

/* The list only grows, so that a failed subtransaction can be undone. */
static void
append(Workspace *ws, Deferred item)
{
	DeferredList *list = &ws->deferred;

	if (list->count == list->capacity)
	{
		Size size;

		list->capacity = Max(64, 2 * list->capacity);
		size = list->capacity * sizeof(Deferred);
		list->items = list->items ? repalloc(list->items, size) :
									MemoryContextAlloc(list->context, size);
	}
	if (!OidIsValid(item.caller))
		item.caller = ws->caller;
	list->items[list->count++] = item;
}

void
defer_rechecks(Leaf *leaf, List *indexes, ItemPointer tid)
{
	ListCell *cell;

	foreach (cell, indexes)
		append(leaf->ws, (Deferred){RelationGetRelid(leaf->rel),
									lfirst_oid(cell), .new_tid = *tid,
									.change_number = leaf->ws->change_number});
}

void
defer_triggers(Leaf *leaf, ChangeKind kind, ItemPointer old_tid,
			   ItemPointer new_tid)
{
	append(leaf->ws, (Deferred){RelationGetRelid(leaf->rel), InvalidOid, kind,
								*old_tid, *new_tid, leaf->ws->change_number});
}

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
		FormIndexDatum(info, leaf->read_slot, leaf->estate, values, nulls);
		if (info->ii_ExclusionOps)
			check_exclusion_constraint(leaf->rel, index, info, &live_tid,
									   values, nulls, leaf->estate, false);
		else
			(void) index_insert(index, values, nulls, &item->new_tid, leaf->rel,
								UNIQUE_CHECK_EXISTING, false, info);
	}
}

static void
fire(Leaf *leaf, Deferred *item)
{
	leaf_begin_triggers(leaf, FIRES_DEFERRED);
	if (item->kind != CHANGE_DELETE &&
		!table_tuple_fetch_row_version(leaf->rel, &item->new_tid, SnapshotAny,
									   leaf->read_slot))
		elog(ERROR, "could not fetch the row of a deferred trigger");
	leaf_queue_after_triggers(leaf, item->kind, &item->old_tid, leaf->read_slot);
	leaf_end_triggers(leaf);
}

static void
run_items(Workspace *ws, bool rechecks)
{
	DeferredList *list = &ws->deferred;
	int end = list->count;
	Oid caller = ws->caller;

	while (list->done < end)
	{
		Deferred item = list->items[list->done++];
		MemoryContext previous;
		Leaf *leaf;

		CHECK_FOR_INTERRUPTS();
		if (OidIsValid(item.index) && !rechecks)
		{
			append(ws, item);
			continue;
		}

		/* A trigger may have dropped it while the tables were closed. */
		if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(item.relid)))
			continue;
		MemoryContextReset(ws->row_context);
		previous = MemoryContextSwitchTo(ws->row_context);
		ws->change_number = item.change_number;
		owner_set_caller(ws, item.caller);
		leaf = leaf_open(ws, item.relid, get_rel_namespace(item.relid));
		leaf_enter(leaf);
		if (OidIsValid(item.index))
			recheck(leaf, &item);
		else
			fire(leaf, &item);
		ExecClearTuple(leaf->read_slot);
		MemoryContextSwitchTo(previous);
	}
	owner_set_caller(ws, caller);
}

void
deferred_run(Workspace *ws)
{
	run_items(ws, true);
}

/* For when the source transaction goes on, but the triggers cannot wait. */
void
deferred_run_triggers(Workspace *ws)
{
	run_items(ws, false);
}

/* Hand the rechecks on to the call that ends the source transaction. */
bool
deferred_save_rechecks(Workspace *ws, const char *stream, const char *partition)
{
	DeferredList *list = &ws->deferred;
	StringInfoData rows;

	if (list->done == list->count)
		return false;
	initStringInfo(&rows);
	for (; list->done < list->count; list->done++)
	{
		const Deferred *item = &list->items[list->done];

		appendStringInfo(&rows, "%s[%u,\"(%u,%u)\"]", rows.len ? "," : "",
						 item->index, ItemPointerGetBlockNumber(&item->new_tid),
						 ItemPointerGetOffsetNumber(&item->new_tid));
	}
	store_sql("INSERT INTO replapply.recheck SELECT $1, $2, (r ->> 0)::oid, (r ->> 1)::tid FROM json_array_elements(('[' || $3 || ']')::json) r",
			  stream, partition, rows.data);
	return true;
}

void
deferred_load_rechecks(Workspace *ws, const char *stream, const char *partition)
{
	StoreResult saved =
		store_sql("WITH r AS (DELETE FROM replapply.recheck WHERE stream = $1 AND partition = $2 RETURNING *)"
				  " SELECT indrelid, indexrelid, row_id FROM r JOIN pg_index ON indexrelid = index_oid",
				  stream, partition);

	for (uint64 i = 0; i < saved.nrows; i++)
	{
		ItemPointer tid = (ItemPointer) DatumGetPointer(
			DirectFunctionCall1(tidin, CStringGetDatum(saved.rows[i][2])));

		append(ws, (Deferred){atooid(saved.rows[i][0]),
							  atooid(saved.rows[i][1]), .new_tid = *tid});
	}
}
