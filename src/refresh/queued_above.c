/*
 * queued_above.c
 *		Give a partition the rows that a refresh of an ancestor has queued.
 *
 * The partition's own refresh can then supersede them.  Left with the
 * ancestor, they would be written over its newer rows by a retry.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "utils/lsyscache.h"

#include "refresh/reconcile.h"
#include "storage/partition.h"

/* The question whether a queued row belongs in the refreshed partition. */
typedef struct Routing
{
	const Reconcile *r;
	const List *ancestors;
	Change *change;
	bool belongs;
} Routing;

static bool
has_partition_key(const Partition *parent, const Row *row)
{
	int column = -1;

	while ((column = bms_next_member(parent->key_columns, column)) >= 0)
		if (!row_sent(row, column))
			return false;
	return true;
}

static bool
routes_to_partition(const Routing *routing, Target *target, const Row *row)
{
	Partition *parent = partition_root(target);

	while (has_partition_key(parent, row))
	{
		int index = partition_choose_child(parent, row);
		Oid child = index < 0 ? InvalidOid : parent->desc->oids[index];

		if (!list_member_oid(routing->ancestors, child))
			return child == routing->r->relid;
		parent = partition_child(parent, index);
	}
	return false;
}

static void
route_row(void *arg)
{
	Routing *routing = arg;
	Target *target =
		table_find(routing->r->session->applier, routing->change)->target;
	Row old;
	Row new;

	target_enter(target);
	bind_change(target, routing->change, &old, &new);
	routing->belongs =
		new.cells != NULL &&routes_to_partition(routing, target, &new);
}

/* Not if the row cannot be read, or not with its sender's rights. */
static bool
belongs_here(const Reconcile *r, const List *ancestors, Change *change)
{
	Applier *applier = r->session->applier;
	Routing routing = {r, ancestors, change};
	ErrorData *error = applier_try_reading(applier, route_row, &routing);

	if (error == NULL)
		return routing.belongs;
	rethrow_unless_unreadable(error);
	if (change->flags & CHANGE_KEYS_ONLY)
		return false;

	/* A row with an unreadable value may still be routed by its key. */
	change->flags |= CHANGE_KEYS_ONLY;
	return belongs_here(r, ancestors, change);
}

/*
 * Move the queued rows that belong in the refreshed table, if it is a
 * partition.
 */
void
adopt_queued_rows(const Reconcile *r)
{
	const char *stream = r->session->stream->name;
	List *ancestors;
	List *queued;

	if (!get_rel_relispartition(r->relid))
		return;
	ancestors = get_partition_ancestors(r->relid);
	queued = failed_read_all(stream);
	foreach_ptr (const FailedChange, listed, queued)
	{
		Change *change;

		CHECK_FOR_INTERRUPTS();
		if (!list_member_oid(ancestors, listed->relid))
			continue;
		scratch_begin("replapply queued changes");
		change = queue_decode(listed, AccessShareLock);
		if (change && (change->flags & CHANGE_LOAD) &&
			belongs_here(r, ancestors, change))
			failed_move(listed->id, r->relid);
		scratch_end();
	}
	list_free_deep(queued);
}
