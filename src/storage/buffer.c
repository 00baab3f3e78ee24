/*
 * buffer.c
 *		Hold writes back while nothing could tell, and make them in bulk.
 *
 * Shortcuts are taken only inside a subtransaction. Whatever fails there is
 * undone and done again without them, so they need no error handling, and no
 * error can differ. They end before any code runs that might look.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"

#include "compat.h"
#include "storage/partition.h"

#define INSERTS_PER_CALL 256

#define RUNS_OF_PROBING 16

bool shortcuts_enabled = true;

/* Only a matter of speed, so it may outlive the call that set it. */
static int runs_left_to_probe;

/* Where one insert has collided, more are likely to. */
void
write_buffer_note_collision(void)
{
	runs_left_to_probe = RUNS_OF_PROBING;
}

bool
shortcuts_expect_collisions(void)
{
	return runs_left_to_probe > 0;
}

void
write_buffer_begin(Workspace *ws)
{
	if (ws->buffer.context == NULL)
		ws->buffer.context =
			AllocSetContextCreate(ws->context, "replapply held writes",
								  ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(ws->buffer.context);
	ws->buffer.active = true;
	ws->buffer.epoch++;
	runs_left_to_probe = Max(0, runs_left_to_probe - 1);
}

static bool
has_volatile_code(const Leaf *leaf)
{
	const TupleConstr *constraints = RelationGetDescr(leaf->rel)->constr;

	for (int i = 0; constraints && i < constraints->num_check; i++)
		if (contain_volatile_functions(stringToNode(constraints->check[i].ccbin)))
			return true;
	return false;
}

/* Can a write to the leaf run no code that looks at tables, now or later? */
static bool
is_quiet(const Leaf *leaf)
{
	if (leaf->by_sql || leaf->has_triggers ||
		leaf->rel->rd_tableam != GetHeapamTableAmRoutine())
		return false;
	for (int i = 0; i < leaf->info->ri_NumIndices; i++)
		if (!leaf->info->ri_IndexRelationDescs[i]->rd_index->indimmediate)
			return false;
	return !has_volatile_code(leaf);
}

/* Before a write: returns whether shortcuts are still being taken. */
bool
shortcuts_allow(Leaf *leaf)
{
	if (!leaf->ws->buffer.active)
		return false;
	if (unlikely(!leaf->buffer.examined))
	{
		leaf->buffer.quiet = is_quiet(leaf);
		leaf->buffer.examined = true;
	}
	if (!leaf->buffer.quiet)
		write_barrier(leaf->ws);
	return leaf->buffer.quiet;
}

void
list_as_holding(Leaf *leaf)
{
	Workspace *ws = leaf->ws;
	MemoryContext previous;

	if (likely(leaf->buffer.listed))
		return;
	previous = MemoryContextSwitchTo(ws->buffer.context);
	ws->buffer.leaves = lappend(ws->buffer.leaves, leaf);
	leaf->buffer.listed = true;
	leaf->buffer.folds_by_tid = leaf->buffer.folds_by_key =
		(IdMap){ws->buffer.context};
	MemoryContextSwitchTo(previous);
}

/* Hold the row in the leaf's write slot, which has passed its checks. */
void
hold_insert(Leaf *leaf)
{
	MemoryContext previous = MemoryContextSwitchTo(leaf->ws->buffer.context);

	list_as_holding(leaf);
	leaf->buffer.inserts =
		lappend(leaf->buffer.inserts, ExecCopySlotHeapTuple(leaf->write_slot));
	MemoryContextSwitchTo(previous);
}

TupleTableSlot **
bulk_slots(Leaf *leaf, int count)
{
	LeafBuffer *held = &leaf->buffer;
	MemoryContext previous = MemoryContextSwitchTo(leaf->ws->context);

	if (held->slots == NULL)
		held->slots = palloc(INSERTS_PER_CALL * sizeof(TupleTableSlot *));
	while (held->nslots < count)
		held->slots[held->nslots++] =
			ExecInitExtraTupleSlot(leaf->estate, RelationGetDescr(leaf->rel),
								   &TTSOpsHeapTuple);
	MemoryContextSwitchTo(previous);
	return held->slots;
}

static void
insert_in_bulk(Leaf *leaf, int first, int count)
{
	TupleTableSlot **slots = bulk_slots(leaf, count);
	MemoryContext previous;

	ResetPerTupleExprContext(leaf->estate);
	previous = MemoryContextSwitchTo(GetPerTupleMemoryContext(leaf->estate));
	for (int i = 0; i < count; i++)
		ExecStoreHeapTuple(list_nth(leaf->buffer.inserts, first + i), slots[i],
						   true);
	table_multi_insert(leaf->rel, slots, count, GetCurrentCommandId(true), 0,
					   NULL);
	for (int i = 0; i < count; i++)
	{
		if (leaf->info->ri_NumIndices > 0)
			(void) compat_insert_index_tuples(leaf->info, slots[i],
											  leaf->estate, NULL, NIL);
		shared_scan_note_write(leaf, slots[i]);
		workspace_step(leaf->ws);
		ExecClearTuple(slots[i]);
	}
	MemoryContextSwitchTo(previous);
}

/* This enters the leaf's owner, if there is anything to insert. */
void
flush_inserts(Leaf *leaf)
{
	int count = list_length(leaf->buffer.inserts);

	if (count == 0)
		return;
	leaf_enter(leaf);
	for (int first = 0; first < count; first += INSERTS_PER_CALL)
		insert_in_bulk(leaf, first, Min(count - first, INSERTS_PER_CALL));
	leaf->buffer.inserts = NIL;
}

/* Make every write that is held. */
void
write_buffer_flush(Workspace *ws)
{
	OwnerScope outer = ws->scope;
	ListCell *cell;

	if (ws->buffer.leaves == NIL)
		return;
	foreach (cell, ws->buffer.leaves)
	{
		Leaf *leaf = lfirst(cell);

		flush_inserts(leaf);
		flush_folds(leaf);
		leaf->buffer.listed = false;
		leaf->buffer.folds_by_tid = leaf->buffer.folds_by_key = (IdMap){0};
	}
	ws->buffer.leaves = NIL;
	owner_restore(&ws->scope, &outer);
}

void
write_barrier(Workspace *ws)
{
	write_buffer_flush(ws);
	ws->buffer.active = false;
}
