/*
 * buffer.c
 *		The write buffer: put writes off while nothing could notice.
 *
 * Inserts are buffered to be made in bulk.  Successive updates of one row are
 * folded into one write: the versions that an open transaction leaves behind
 * cannot be pruned, so each update of a hot row would cost more than the last.
 * Every version of a row still passes the table's constraints.
 *
 * The buffer is active only inside workspace_try().  If anything fails there,
 * the caller applies the same changes again without the buffer.  So an error
 * from here, such as a duplicate key, never reaches the user.
 *
 * Two things could notice a buffered write, and both are dealt with here:
 *
 * - Code that reads tables: triggers, SQL and volatile functions.  It runs only
 *   behind write_barrier().  A stable function needs no barrier, because its
 *   snapshot is older than our writes.
 * - Our own searches and unbuffered writes of the same leaf.  They go through
 *   write_buffer_search() and write_buffer_bypass().
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "optimizer/optimizer.h"

#include "storage/methods.h"

#define INSERTS_PER_CALL 256

/* For how many epochs after a collision inserts look for their keys first. */
#define EPOCHS_OF_PROBING 16

/* The buffered updates of one row. */
typedef struct Fold
{
	ItemPointerData tid; /* of the version on disk */
	CommandId command;
	HeapTuple latest; /* NULL once it is written or superseded */
} Fold;

bool shortcuts_enabled = true;

/* This only affects speed, so it may outlive the call that set it. */
static int epochs_left_to_probe;

/* Note that an insert's key was taken, since more are then likely to be. */
void
write_buffer_note_collision(void)
{
	epochs_left_to_probe = EPOCHS_OF_PROBING;
}

/* May a write count on its key being free, and fail the attempt if it is not? */
bool
write_buffer_takes_chances(const Workspace *ws)
{
	return ws->buffer.active && epochs_left_to_probe == 0;
}

/*
 * Start buffering writes, until the barrier runs or the workspace is left.  The
 * caller must be ready to apply everything again, unbuffered, after an error.
 */
void
write_buffer_begin(Workspace *ws)
{
	WriteBuffer *buffer = &ws->buffer;

	Assert(IsSubTransaction() && CurrentResourceOwner == ws->resources);
	Assert(buffer->leaves == NIL && !ws->defers_uniqueness);
	if (buffer->context == NULL)
		buffer->context = context_create(ws->context, "replapply write buffer");
	MemoryContextReset(buffer->context);
	buffer->active = true;
	buffer->epoch++;
	epochs_left_to_probe = Max(0, epochs_left_to_probe - 1);
}

/* While the changes come out of order, no code may look: a barrier fails. */
void
write_buffer_set_reordered(Workspace *ws, bool is_reordered)
{
	Assert(ws->buffer.active);
	ws->buffer.is_reordered = is_reordered;
}

/* Can a write to the leaf run code that reads tables, now or later? */
static bool
may_run_user_code(const Leaf *leaf)
{
	const TupleConstr *constraints = RelationGetDescr(leaf->rel)->constr;

	if (leaf->by_sql || leaf->has_triggers ||
		leaf->rel->rd_tableam != GetHeapamTableAmRoutine())
		return true;
	for (int i = 0; i < leaf->info->ri_NumIndices; i++)
		if (!leaf->info->ri_IndexRelationDescs[i]->rd_index->indimmediate)
			return true;
	for (int i = 0; constraints && i < constraints->num_check; i++)
		if (contain_volatile_functions(stringToNode(constraints->check[i].ccbin)))
			return true;
	return false;
}

/* May a write to the leaf be buffered now? */
static bool
write_buffer_accepts(Leaf *leaf)
{
	if (!leaf->ws->buffer.active)
		return false;
	if (unlikely(!leaf->buffer.examined))
	{
		leaf->buffer.accepts = !may_run_user_code(leaf);
		leaf->buffer.examined = true;
	}
	return leaf->buffer.accepts;
}

/*
 * May a row be inserted without searching for its key first?  It may if the
 * insert will be buffered and a unique index will catch a duplicate, since the
 * change is then applied again without the buffer.  The key must decide the
 * partition, or the duplicate could be in another.
 */
bool
target_can_insert_unprobed(Target *target, const Row *row)
{
	Partition *partition;

	if (!write_buffer_takes_chances(target->open->ws))
		return false;
	partition = partition_route(target, row);
	return partition && partition->routed_by_key &&
		   index_guards_key(partition, row) &&
		   write_buffer_accepts(partition->leaf);
}

/*
 * Get ready to run a leaf's code: run the barrier if that code could notice a
 * buffered write, and act as the leaf's owner, who need not be the root's.
 */
void
leaf_enter(Leaf *leaf)
{
	if (leaf->ws->buffer.active && !write_buffer_accepts(leaf))
		write_barrier(leaf->ws);
	owner_enter(&leaf->ws->scope, leaf->rel->rd_rel->relowner, leaf->schema);
	ResetPerTupleExprContext(leaf->estate);
}

/* Make sure that the next flush visits the leaf. */
static void
list_leaf(Leaf *leaf)
{
	Workspace *ws = leaf->ws;

	Assert(write_buffer_accepts(leaf));
	if (likely(leaf->buffer.listed))
		return;
	ws->buffer.leaves = lappend_in(ws->buffer.context, ws->buffer.leaves, leaf);
	leaf->buffer.listed = true;
	leaf->buffer.folds_by_tid = leaf->buffer.folds_by_key =
		(IdMap){ws->buffer.context};
}

/*
 * Buffer the insert of the row in the leaf's write slot, which has passed its
 * checks.
 */
void
write_buffer_insert(Leaf *leaf)
{
	MemoryContext previous = MemoryContextSwitchTo(leaf->ws->buffer.context);

	list_leaf(leaf);
	leaf->buffer.inserts =
		lappend(leaf->buffer.inserts, ExecCopySlotHeapTuple(leaf->write_slot));
	MemoryContextSwitchTo(previous);
}

static TupleTableSlot **
bulk_slots(Leaf *leaf, int count)
{
	LeafBuffer *buffer = &leaf->buffer;
	MemoryContext previous = MemoryContextSwitchTo(leaf->ws->context);

	if (buffer->slots == NULL)
		buffer->slots = palloc(INSERTS_PER_CALL * sizeof(TupleTableSlot *));
	while (buffer->nslots < count)
		buffer->slots[buffer->nslots++] =
			ExecInitExtraTupleSlot(leaf->estate, RelationGetDescr(leaf->rel),
								   &TTSOpsHeapTuple);
	MemoryContextSwitchTo(previous);
	return buffer->slots;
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
		leaf_index_row(leaf, slots[i], NULL);
		shared_scan_note_write(leaf, slots[i]);
		workspace_step(leaf->ws);
		ExecClearTuple(slots[i]);
	}
	MemoryContextSwitchTo(previous);
}

/*
 * Make a leaf's buffered inserts.  If there are any, this enters its owner's
 * scope.
 */
static void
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

static uint64
tid_id(const ItemPointerData *tid)
{
	return (uint64) ItemPointerGetBlockNumber(tid) << 16 |
		   ItemPointerGetOffsetNumber(tid);
}

static Fold *
live_fold(const IdMap *folds, uint64 id)
{
	Fold *fold = id_map_get(folds, id);

	return fold && fold->latest ? fold : NULL;
}

/*
 * Return the latest contents of a row version, or NULL if they are those on
 * disk.
 */
HeapTuple
write_buffer_tuple(const Leaf *leaf, const ItemPointerData *tid)
{
	const Fold *fold = leaf->buffer.folds != NIL ?
						   live_fold(&leaf->buffer.folds_by_tid, tid_id(tid)) :
						   NULL;

	return fold ? fold->latest : NULL;
}

/* Would the row give a new value to any index of the found row? */
bool
changes_indexed_column(const Found *found, const Row *row)
{
	Partition *partition = found->partition;
	Leaf *leaf = partition->leaf;
	int member = -1;

	if (leaf->buffer.indexed_columns == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(leaf->ws->context);

		leaf->buffer.indexed_columns = compat_indexed_columns(leaf->rel);
		MemoryContextSwitchTo(previous);
	}
	while ((member = bms_next_member(leaf->buffer.indexed_columns, member)) >= 0)
	{
		int attnum = member + FirstLowInvalidHeapAttributeNumber;

		if (attnum <= 0 ||
			!row_same_image(partition->target,
							partition_column(partition, attnum - 1), row,
							&found->row))
			return true;
	}
	return false;
}

/*
 * Buffer the update that is in the leaf's write slot, or return false if it
 * must be written.  Only a row that this transaction has already written is
 * folded, since nobody else can see or change it until we commit.
 */
bool
write_buffer_update(const Found *found, const Row *row)
{
	Partition *partition = found->partition;
	Leaf *leaf = partition->leaf;
	LeafBuffer *buffer = &leaf->buffer;
	MemoryContext context = leaf->ws->buffer.context;
	MemoryContext previous;
	HeapTuple tuple;
	Fold *fold;

	/* An index must see every value of its columns, since it may refuse one. */
	if (found->command == InvalidCommandId ||
		!index_guards_key(partition, row) || changes_indexed_column(found, row))
		return false;

	previous = MemoryContextSwitchTo(context);
	tuple = ExecCopySlotHeapTuple(leaf->write_slot);
	MemoryContextSwitchTo(previous);

	/* A version that is too big for a page must raise its error. */
	if (tuple->t_len > TOAST_TUPLE_THRESHOLD)
	{
		heap_freetuple(tuple);
		return false;
	}

	fold = live_fold(&buffer->folds_by_tid, tid_id(&found->tid));
	if (fold)
		heap_freetuple(fold->latest);
	else
	{
		list_leaf(leaf);
		fold = MemoryContextAlloc(context, sizeof(Fold));
		*fold = (Fold){found->tid, found->command};
		buffer->folds = lappend_in(context, buffer->folds, fold);
		id_map_put(&buffer->folds_by_tid, tid_id(&found->tid), fold);
		id_map_put(&buffer->folds_by_key, row_hash_key(partition->target, row),
				   fold);
	}
	fold->latest = tuple;
	return true;
}

/*
 * Write a leaf's folded rows.  If there are any, this enters its owner's scope.
 */
static void
flush_folds(Leaf *leaf)
{
	foreach_ptr (Fold, fold, leaf->buffer.folds)
	{
		TupleTableSlot *slot = bulk_slots(leaf, 1)[0];

		if (fold->latest == NULL)
			continue;
		leaf_enter(leaf);
		for (int i = 0; i < leaf->info->ri_NumIndices; i++)
			leaf->info->ri_IndexRelationInfo[i]->ii_CheckedUnchanged =
				leaf->info->ri_IndexRelationInfo[i]->ii_IndexUnchanged = true;
		if (!leaf_update(leaf, fold->tid,
						 ExecStoreHeapTuple(fold->latest, slot, true)))
			elog(ERROR, "folded row of \"%s\" has changed",
				 RelationGetRelationName(leaf->rel));
		shared_scan_note_write(leaf, slot);
		ExecClearTuple(slot);
		fold->latest = NULL;
	}
	leaf->buffer.folds = NIL;
}

/*
 * Get ready to update or delete a row on disk.  The earlier inserts must meet
 * the unique values as they were before, and the row's folded updates are
 * superseded.
 */
void
write_buffer_bypass(const Found *found)
{
	Leaf *leaf = found->partition->leaf;
	Fold *fold;

	if (!leaf->buffer.listed)
		return;
	flush_inserts(leaf);
	fold = live_fold(&leaf->buffer.folds_by_tid, tid_id(&found->tid));
	if (fold)
		fold->latest = NULL;
}

/* Look among the folded rows, which saves an index scan.  It may miss one. */
static Found *
find_folded(Partition *partition, const Row *sought)
{
	const Fold *fold = live_fold(&partition->leaf->buffer.folds_by_key,
								 row_hash_key(partition->target, sought));
	Row row;

	if (fold == NULL)
		return NULL;
	row = partition_read_tuple(partition, heap_copytuple(fold->latest));
	return row_same_key(partition->target, sought, &row) ?
			   found_create(partition, fold->tid, fold->command, row) :
			   NULL;
}

/*
 * Search a leaf's buffered writes.  Returns true if that has found the row.
 * Otherwise it has flushed what a search of the leaf on disk must see.
 */
bool
write_buffer_search(Search *search, Partition *partition)
{
	Leaf *leaf = partition->leaf;
	bool by_key = index_guards_key(partition, search->sought);
	Found *folded =
		by_key && leaf->buffer.folds != NIL && partition->routed_by_key ?
			find_folded(partition, search->sought) :
			NULL;

	if (folded)
	{
		search_accept(search, folded, true);
		return true;
	}

	/*
	 * Two buffered inserts of one key will fail in the index, later.  No
	 * buffered insert is of a deleted row.
	 */
	if (search->mode != FIND_SOFT_DELETED &&
		(search->mode != FIND_BEFORE_INSERT || !by_key))
		flush_inserts(leaf);

	/* Folding changes no indexed column, so the key's index is up to date. */
	if (!by_key)
		flush_folds(leaf);
	target_enter(search->target);
	return false;
}

/* Have a function called once, when all that is buffered now has been written. */
void
write_buffer_call_after_flush(Workspace *ws, void (*call)(void *arg), void *arg)
{
	Assert(ws->buffer.active && ws->buffer.after_flush == NULL);
	ws->buffer.after_flush = call;
	ws->buffer.after_flush_arg = arg;
}

static void
flush_leaves(Workspace *ws)
{
	OwnerScope outer = ws->scope;

	foreach_ptr (Leaf, leaf, ws->buffer.leaves)
	{
		flush_inserts(leaf);
		flush_folds(leaf);
		leaf->buffer.listed = false;
		leaf->buffer.folds_by_tid = leaf->buffer.folds_by_key = (IdMap){0};
	}
	ws->buffer.leaves = NIL;
	owner_restore(&ws->scope, &outer);
}

/*
 * Make every buffered write, and go on buffering.  Our own searches and the
 * user's code need no such call; it is for a row that other backends must be
 * able to find.
 */
void
write_buffer_flush(Workspace *ws)
{
	void (*call)(void *arg) = ws->buffer.after_flush;
	void *arg = ws->buffer.after_flush_arg;

	if (ws->buffer.leaves != NIL)
		flush_leaves(ws);
	ws->buffer.after_flush = NULL;
	ws->buffer.after_flush_arg = NULL;
	if (call)
		call(arg);
}

/*
 * Make every buffered write and stop buffering, before code that reads tables.
 * Such code may have effects that a rollback does not undo, so the caller of
 * write_buffer_begin() should end its subtransaction once the buffer is off.
 */
void
write_barrier(Workspace *ws)
{
	Assert(ws->buffer.active || ws->buffer.leaves == NIL);
	if (ws->buffer.is_reordered)
		elog(ERROR, "code could see changes that are out of order");
	write_buffer_flush(ws);
	ws->buffer.active = false;
}
