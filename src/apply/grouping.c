/*
 * grouping.c
 *		Apply a run that is spread over many tables one table at a time.
 *
 * In the source's order, each change would miss the processor's caches.  The
 * order among tables matters only to code that reads them, to the conflict log,
 * and to whoever waits for a lock.  At the first sign of any of these, as at any
 * error, the work is undone and left to be done in order.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "apply/applier.h"
#include "storage/write.h"

/* With fewer tables than this, all of them stay in the caches. */
#define MIN_GROUPS 16

/* How many runs are left in order after grouping has failed. */
#define RUNS_AFTER_FAILURE 64

typedef struct Grouping
{
	Applier *applier;
	List *groups; /* Lists of the row changes that name one table */
	const Change *last_commit;
} Grouping;

/* This only affects speed, so it may outlive the call that set it. */
static int runs_left_in_order;

/* Sort changes into groups, by first appearance.  Returns false at a TRUNCATE. */
static bool
make_groups(Grouping *grouping, const Run *run)
{
	IdMap by_name = {CurrentMemoryContext};

	for (int i = 0; i < run->count; i++)
	{
		Change *change = run->changes[i];
		uint64 id;
		List *group;

		if (change->kind == CHANGE_TRUNCATE)
			return false;
		if (change->kind == CHANGE_COMMIT)
		{
			grouping->last_commit = change;
			continue;
		}
		id = table_name_hash(change);
		group = id_map_get(&by_name, id);
		if (group)
			group = lappend(group, change);
		else
		{
			group = list_make1(change);
			grouping->groups = lappend(grouping->groups, group);
			id_map_put(&by_name, id, group);
		}
	}
	return true;
}

/*
 * Give up unless the table's rows belong to this group alone.  Several names may
 * lead to one table, a partition's rows are also its parent's, and partitions
 * share their tombstones.
 */
static void
claim_rows(IdMap *claims, const Table *table, List *group)
{
	Form_pg_class class = table->target->open->rel->rd_rel;
	Oid relid = table->target->relid;
	const List *claimant = id_map_get(claims, relid);

	if (claimant == group)
		return;
	if (claimant || (class->relispartition && table->rules.versioning))
		attempt_abandon();
	id_map_put(claims, relid, group);
}

static void
apply_groups(void *arg)
{
	const Grouping *grouping = arg;
	Applier *applier = grouping->applier;
	int guc_level = NewGUCNestLevel();
	IdMap claims = {CurrentMemoryContext};

	/* Waiting for a row out of its turn could close a deadlock. */
	pin_setting("lock_timeout", "1");
	applier_enter(applier);
	write_buffer_begin(&applier->ws);
	applier->ws.buffer.is_reordered = true;
	foreach_ptr (List, group, grouping->groups)
	{
		Change **changes = (Change **) group->elements;

		for (int i = 0; i < list_length(group); i++)
		{
			Table *table = table_find(applier, applier->current = changes[i]);

			workspace_step(&applier->ws);
			if (table)
				claim_rows(&claims, table, group);
			(void) apply_row_change(applier, changes + i, list_length(group) - i, true);
		}
		write_buffer_flush(&applier->ws);
	}
	applier->ws.buffer.is_reordered = false;
	applier->current = NULL;
	if (grouping->last_commit)
		applier_pass_commit(applier, grouping->last_commit);
	applier_leave(applier);
	AtEOXact_GUC(false, guc_level);
}

/*
 * Apply all of a run that may be buffered, from outside the workspace.  Returns
 * false, having applied nothing, if it is to be applied in order.
 */
bool
apply_by_table(Applier *applier, const Run *run)
{
	Grouping grouping = {applier};
	ErrorData *error;

	if (applier->mode.purpose != PURPOSE_APPLY || applier->mode.load ||
		applier->blockers.hash ||
		applier->ws.deferred.done < applier->ws.deferred.count)
		return false;
	if (runs_left_in_order > 0)
	{
		runs_left_in_order--;
		return false;
	}
	if (!make_groups(&grouping, run) || list_length(grouping.groups) < MIN_GROUPS)
		return false;
	error = applier_try(applier, apply_groups, &grouping);
	if (error == NULL)
		return true;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	runs_left_in_order = RUNS_AFTER_FAILURE;
	return false;
}
