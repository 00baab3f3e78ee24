/*
 * pending.c
 *		Bookkeeping that is kept in memory until the transaction commits.
 *
 * Row versions of an open transaction cannot be pruned, so updating a position
 * or counter row in every call would be quadratic. Entries here follow
 * savepoints as rows would, and are stored just before commit, or when
 * something is about to read them through SQL.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"

#include "catalog/extension.h"
#include "catalog/origin.h"
#include "catalog/pending.h"
#include "common.h"

typedef struct PendingKey
{
	const PendingKind *kind;
	uint64 id;
	NameData stream;
} PendingKey;

typedef struct Pending
{
	PendingKey key;
	void *entry;
	int level; /* the deepest nesting level that has saved it */
} Pending;

/* An entry as it was before a subtransaction first modified it. */
typedef struct Undo
{
	Pending *pending;
	int level;
	int saved_level;
	char saved[FLEXIBLE_ARRAY_MEMBER];
} Undo;

/* All in TopTransactionContext. */
static HTAB *entries;
static List *in_order;
static List *undo_stack;

static Pending *
lookup(const PendingKind *kind, const char *stream, uint64 id,
	   HASHACTION action, bool *found)
{
	PendingKey key;

	memset(&key, 0, sizeof(key));
	key.kind = kind;
	key.id = id;
	namestrcpy(&key.stream, stream);
	return hash_search(entries, &key, action, found);
}

static void *
modify(Pending *pending)
{
	int level = GetCurrentTransactionNestLevel();

	if (pending->level < level)
	{
		MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);
		Undo *undo = palloc(offsetof(Undo, saved) + pending->key.kind->size);

		undo->pending = pending;
		undo->level = level;
		undo->saved_level = pending->level;
		memcpy(undo->saved, pending->entry, pending->key.kind->size);
		undo_stack = lappend(undo_stack, undo);
		pending->level = level;
		MemoryContextSwitchTo(previous);
	}
	return pending->entry;
}

/* Return an entry for the current subtransaction to modify, zeroed if new. */
void *
pending_modify(const PendingKind *kind, const char *stream, uint64 id)
{
	MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);
	Pending *pending;
	bool found;

	Assert(strlen(stream) < NAMEDATALEN);
	if (entries == NULL)
	{
		HASHCTL control = {.keysize = sizeof(PendingKey),
						   .entrysize = sizeof(Pending),
						   .hcxt = TopTransactionContext};

		entries = hash_create("replapply pending", 8, &control,
							  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	pending = lookup(kind, stream, id, HASH_ENTER, &found);
	if (!found)
	{
		pending->entry = palloc0(kind->size);
		pending->level = 1;
		in_order = lappend(in_order, pending);
	}
	MemoryContextSwitchTo(previous);
	return modify(pending);
}

/* Return an entry for reading, or NULL if this transaction has none. */
const void *
pending_peek(const PendingKind *kind, const char *stream, uint64 id)
{
	const Pending *pending =
		entries ? lookup(kind, stream, id, HASH_FIND, NULL) : NULL;

	return pending ? pending->entry : NULL;
}

static void
flush_entries(bool committing)
{
	foreach_ptr (Pending, pending, in_order)
		if (pending->key.kind->only_at_commit == committing)
			pending->key.kind->flush(NameStr(pending->key.stream),
									 pending->key.id, modify(pending));
}

static void
flush_rows(void)
{
	flush_entries(false);
}

/*
 * Store the entries in our tables now, except those that must wait for commit.
 */
void
pending_flush(void)
{
	if (in_order != NIL && extension_exists())
		origin_excuse_writes(flush_rows);
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		/* In a procedure, the current context outlives its commits. */
		MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);

		pending_flush();
		flush_entries(true);
		MemoryContextSwitchTo(previous);
	}
	else
	{
		entries = NULL;
		in_order = undo_stack = NIL;
	}
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id,
						SubTransactionId parent, void *arg)
{
	int level = GetCurrentTransactionNestLevel();

	if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
		return;

	for (int i = list_length(undo_stack) - 1; i >= 0; i--)
	{
		Undo *undo = list_nth(undo_stack, i);

		if (undo->level < level)
			break;
		if (event == SUBXACT_EVENT_ABORT_SUB)
			memcpy(undo->pending->entry, undo->saved,
				   undo->pending->key.kind->size);
		else if (undo->saved_level < level - 1)
		{
			/* The parent has no copy of its own yet. */
			undo->pending->level = undo->level = level - 1;
			continue;
		}
		undo->pending->level = undo->saved_level;
		undo_stack = list_delete_nth_cell(undo_stack, i);
		pfree(undo);
	}
}

/*
 * Register the callbacks that store entries at commit and undo them at abort.
 */
void
pending_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
