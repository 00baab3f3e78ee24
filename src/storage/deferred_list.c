/*
 * deferred_list.c
 *		Where deferred checks and triggers wait, in bounded memory.
 *
 * Taking an item leaves it in place, so that a failed subtransaction is undone
 * by setting the list's two counters back.
 */
#include "postgres.h"

#include "storage/buffile.h"
#include "utils/fmgroids.h"

#include "storage/leaf.h"

#define ITEMS_IN_MEMORY 16384

/*
 * Create the file under the list's own resource owner, since it must outlast
 * the current subtransaction.
 */
static void
create_file(DeferredList *list)
{
	MemoryContext previous = MemoryContextSwitchTo(list->context);
	ResourceOwner owner = CurrentResourceOwner;

	CurrentResourceOwner = list->resources;
	list->file = BufFileCreateTemp(false);
	list->file_at = ITEMS_IN_MEMORY;
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(previous);
}

/* Position the file for reading or writing one item. */
static void
seek_item(DeferredList *list, int64 number)
{
	Assert(number >= ITEMS_IN_MEMORY);
	if (number != list->file_at &&
		BufFileSeek(list->file, 0,
					(off_t) ((number - ITEMS_IN_MEMORY) * sizeof(Deferred)),
					SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not seek in temporary file of deferred checks"));
	list->file_at = number + 1;
}

/* Add an item at the end of the list. */
void
deferred_list_append(DeferredList *list, Deferred *item)
{
	if (list->count >= ITEMS_IN_MEMORY)
	{
		if (list->file == NULL)
			create_file(list);
		seek_item(list, list->count);
		BufFileWrite(list->file, item, sizeof(Deferred));
	}
	else
	{
		if (list->count == list->capacity)
		{
			Size size;

			list->capacity = Max(64, 2 * list->capacity);
			size = list->capacity * sizeof(Deferred);
			list->items = list->items ? repalloc(list->items, size) :
										MemoryContextAlloc(list->context, size);
		}
		list->items[list->count] = *item;
	}
	list->count++;
}

/* Return the first item that is not done, and count it as done. */
Deferred
deferred_list_take(DeferredList *list)
{
	int64 number = list->done++;
	Deferred item;

	Assert(number < list->count);
	if (number < ITEMS_IN_MEMORY)
		return list->items[number];
	seek_item(list, number);
	if (BufFileRead(list->file, &item, sizeof(Deferred)) != sizeof(Deferred))
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read from temporary file of deferred checks"));
	return item;
}

/* If every item is done, remove the file and start afresh. */
void
deferred_list_release(DeferredList *list)
{
	if (list->file == NULL || list->done < list->count)
		return;
	BufFileClose(list->file);
	list->file = NULL;
	list->done = list->count = 0;
}

/* Make exactly the items from first up to end pending, whether done or not. */
void
deferred_list_set_pending(DeferredList *list, int64 first, int64 end)
{
	Assert(0 <= first && first <= end);
	list->done = first;
	list->count = end;
}

static Deferred
new_item(const Workspace *ws, Relation rel)
{
	return (Deferred){.relid = RelationGetRelid(rel),
					  .filenode = rel->rd_rel->relfilenode,
					  .caller = ws->scope.caller,
					  .change_number = ws->change_number};
}

static const Change *
keep_change(const Workspace *ws)
{
	if (ws->firing_for == NULL && ws->args.keep_change)
		return ws->args.keep_change(ws->args.change_arg);
	return ws->firing_for;
}

/* Defer the rechecks that inserting a row's index entries has asked for. */
void
defer_rechecks(Leaf *leaf, List *indexes, ItemPointer tid)
{
	foreach_oid (relid, indexes)
	{
		Deferred item = new_item(leaf->ws, leaf->rel);

		item.index = relid;
		item.new_tid = *tid;
		deferred_list_append(&leaf->ws->deferred, &item);
	}
}

/* Defer the deferrable triggers and foreign key checks of one write. */
void
defer_triggers(Leaf *leaf, ChangeKind kind, ItemPointer old_tid,
			   ItemPointer new_tid)
{
	Deferred item = new_item(leaf->ws, leaf->rel);

	item.change = keep_change(leaf->ws);
	item.kind = kind;
	item.old_tid = *old_tid;
	item.new_tid = *new_tid;
	deferred_list_append(&leaf->ws->deferred, &item);
}

/*
 * Defer one trigger for a row that a cascade, a trigger or SQL has written.  It
 * will have the rights of the role that wrote the row, not those of our caller.
 */
void
defer_nested_event(Workspace *ws, Relation rel, const Trigger *trigger,
				   TupleTableSlot *old, TupleTableSlot *new)
{
	Deferred item = new_item(ws, rel);

	item.change = keep_change(ws);
	item.caller = GetUserId();
	item.writer = GetCurrentTransactionId();
	if (trigger->tgfoid == F_UNIQUE_KEY_RECHECK)
		item.index = trigger->tgconstrindid;
	else
		item.trigger = trigger->tgoid;
	item.kind = old == NULL ? CHANGE_INSERT :
				new == NULL ? CHANGE_DELETE :
							  CHANGE_UPDATE;
	if (old)
		item.old_tid = old->tts_tid;
	if (new)
		item.new_tid = new->tts_tid;
	deferred_list_append(&ws->deferred, &item);
}
