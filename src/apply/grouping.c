/*
 * grouping.c
 *		Apply a run that is spread over many tables one table at a time.
 *
 * In the source's order, each change would miss the processor's caches.  The
 * order among tables matters only to code that reads them, to the conflict log,
 * and to whoever waits for a lock.  At the first sign of any of these, as at
 * any error, the work is undone and left to be done in order.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "apply/applier.h"
#include "storage/write.h"

/* With fewer tables than this, all of them stay in the caches. */
#define MIN_GROUPS 16

/* After each failure in a row, more runs are left in order, up to this many. */
#define MAX_RUNS_IN_ORDER 64

/* The row changes that name one table. */
typedef struct TableChanges
{
	int count;
	Change **changes;
} TableChanges;

typedef struct Grouping
{
	Applier *applier;
	List *groups;
	const Change *last_commit;
} Grouping;

/* The tables that have been written so far. */
typedef struct Claims
{
	IdMap groups; /* by table */
	bool has_parent;
	bool has_partition;
} Claims;

/* These only affect speed, so they may outlive the call that set them. */
static int runs_left_in_order;
static int runs_after_failure;

/* List the groups by their first changes.  Returns false if grouping won't pay. */
static bool
make_groups(Grouping *grouping, const Run *run)
{
	IdMap by_name = {CurrentMemoryContext};
	TableChanges **group_of = palloc0(run->count * sizeof(TableChanges *));

	for (int i = 0; i < run->count; i++)
	{
		const Change *change = run->changes[i];
		uint64 id;

		if (change->kind == CHANGE_TRUNCATE)
			return false;
		if (change->kind == CHANGE_COMMIT)
		{
			grouping->last_commit = change;
			continue;
		}
		id = table_name_hash(change);
		group_of[i] = id_map_get(&by_name, id);
		if (group_of[i] == NULL)
		{
			group_of[i] = palloc0(sizeof(TableChanges));
			grouping->groups = lappend(grouping->groups, group_of[i]);
			id_map_put(&by_name, id, group_of[i]);
		}
		group_of[i]->count++;
	}
	if (list_length(grouping->groups) < MIN_GROUPS)
		return false;

	foreach_ptr (TableChanges, group, grouping->groups)
		*group = (TableChanges){0, palloc(group->count * sizeof(Change *))};
	for (int i = 0; i < run->count; i++)
		if (group_of[i])
			group_of[i]->changes[group_of[i]->count++] = run->changes[i];
	return true;
}

/*
 * Give up unless the table's rows belong to this group alone.  Several names
 * may lead to one table, a partition's rows are also its parent's, and
 * partitions share their tombstones.
 */
static void
claim_rows(Claims *claims, const Table *table, TableChanges *group)
{
	Form_pg_class class = table->target->open->rel->rd_rel;
	const TableChanges *claimant =
		id_map_get(&claims->groups, table->target->relid);

	if (claimant == group)
		return;
	claims->has_parent |= class->relkind == RELKIND_PARTITIONED_TABLE;
	claims->has_partition |= class->relispartition;
	if (claimant || (claims->has_parent && claims->has_partition) ||
		(class->relispartition && table->rules.versioning))
		attempt_abandon();
	id_map_put(&claims->groups, table->target->relid, group);
}

static void
apply_group(Applier *applier, Claims *claims, TableChanges *group)
{
	for (int i = 0; i < group->count; i++)
	{
		Table *table;

		workspace_step(&applier->ws);
		applier->current = group->changes[i];
		table = table_find(applier, group->changes[i]);
		if (table)
			claim_rows(claims, table, group);
		(void) apply_row_change(applier, group->changes + i, group->count - i,
								true);
	}
	applier->current = NULL;
	write_buffer_flush(&applier->ws);
}

static void
apply_groups(void *arg)
{
	const Grouping *grouping = arg;
	Applier *applier = grouping->applier;
	int guc_level = NewGUCNestLevel();
	Claims claims = {{CurrentMemoryContext}};

	/* Waiting for a row out of its turn could close a deadlock. */
	pin_setting("lock_timeout", "1");
	applier_enter(applier);
	write_buffer_begin(&applier->ws);
	write_buffer_set_reordered(&applier->ws, true);
	foreach_ptr (TableChanges, group, grouping->groups)
		apply_group(applier, &claims, group);
	write_buffer_set_reordered(&applier->ws, false);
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
	if (!make_groups(&grouping, run))
		return false;
	if (runs_left_in_order > 0)
	{
		runs_left_in_order--;
		return false;
	}
	error = applier_try(applier, apply_groups, &grouping);
	if (error && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	runs_left_in_order = error ? runs_after_failure : 0;
	runs_after_failure =
		error ? Min(2 * runs_after_failure + 1, MAX_RUNS_IN_ORDER) : 0;
	return error == NULL;
}
