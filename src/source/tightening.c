/*
 * tightening.c
 *		Hand new constraints and indexes to the loader, once the stream has passed
 *		the reading that showed them.
 *
 * The loader parks the table's changes while it runs the statements, so the other
 * tables go on.  The next inspection finds them done, as it would a user's.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "catalog/failed.h"
#include "source/mirror.h"
#include "source/worker.h"

/* A table and its partitions, which are parked together. */
typedef struct Tree
{
	Oid top;
	List *subjects;
	List *statements;
} Tree;

typedef struct Finisher
{
	Mirror mirror;
	bool has_queued;
	List *trees;
	IdMap trees_by_top;
	bool is_settled;
} Finisher;

static Tree *
tree_of(Finisher *finisher, Oid relid)
{
	Oid top = definitions_top_target(finisher->mirror.stream, relid);
	Tree *tree = id_map_get(&finisher->trees_by_top, top);

	if (tree == NULL)
	{
		tree = palloc_copy((Tree){top});
		id_map_put(&finisher->trees_by_top, top, tree);
		finisher->trees = lappend(finisher->trees, tree);
	}
	return tree;
}

static XLogRecPtr
boundary_of(const Mirror *mirror, Oid relid)
{
	Options options;

	stream_table_options(stream_get(mirror->stream), relid, &options);
	return options.loaded_until.low;
}

/* Queued changes keep their old shape, or have failed for it.  A load replaces them. */
static void
replace_queued(Finisher *finisher, const Definition *followed)
{
	const Mirror *mirror = &finisher->mirror;
	Oid top = definitions_top_target(mirror->stream,
									 mirror_holder_of(mirror, followed));

	if (OidIsValid(top) && boundary_of(mirror, top) < followed->changed_at &&
		failed_list_superseded(mirror->stream, top, true) != NIL &&
		loads_around(mirror->stream, top) == NIL)
		load_impose(mirror->stream, top, STEP_PLAN, NULL);
}

static void
finish_subject(Finisher *finisher, Subject *subject)
{
	Mirror *mirror = &finisher->mirror;
	const Definition *followed = id_map_get(&mirror->followed, subject->oid);
	const DdlPlan *plan;

	if (followed == NULL || followed->is_blocked || !followed->is_open)
		return;
	if (finisher->has_queued && !subject->is_enum)
		replace_queued(finisher, followed);
	plan = subject->plan = subject_plan(subject);
	if (subject->after == NULL || (plan && plan->now != NIL))
		finisher->is_settled = false;
	else if (plan && plan->later != NIL)
	{
		Tree *tree = tree_of(finisher, followed->target);

		plan_vet(plan);
		tree->subjects = lappend(tree->subjects, subject);
		tree->statements = list_concat(tree->statements, plan->later);
	}
	else
	{
		Definition closed = plan ? plan->reached : *followed;

		closed.changed_at = followed->changed_at;
		closed.is_open = false;
		mirror_store(mirror, subject->oid, &closed);
		schema_change_close(mirror->stream, subject->oid, closed.target, true);
	}
}

/* Only rows that are known to be the source's, as of the reading, are sure to pass. */
static bool
has_settled_rows(const Mirror *mirror, const Tree *tree, const List *stale)
{
	foreach_oid (relid, stale)
		if (list_member_oid(target_lineage(relid), tree->top))
			return false;
	return boundary_of(mirror, tree->top) <= mirror->reading->ended;
}

static void
hand_over(Finisher *finisher, const Tree *tree, const List *stale)
{
	const Mirror *mirror = &finisher->mirror;
	const char *statements = statements_text(tree->statements);
	List *loads = loads_around(mirror->stream, tree->top);
	const StoredLoad *load = loads != NIL ? linitial(loads) : NULL;

	if (load && load->step == STEP_TIGHTEN)
	{
		if (same_value(load->statements, statements))
		{
			finisher->is_settled &= load->error != NULL;
			return;
		}
		loads_interrupt(mirror->stream, load);
	}
	else if (load || !has_settled_rows(mirror, tree, stale))
	{
		finisher->is_settled &= load && !load_has_work(load);
		return;
	}

	finisher->is_settled = false;
	table_load_tighten(mirror->stream, tree->top, statements);
	foreach_ptr (const Subject, subject, tree->subjects)
		subject_log(subject, SCHEMA_PROPOSED, subject->plan->later,
					subject->plan->later_words, NULL);
}

/*
 * Finish following a reading that the stream has caught up with.  Call this outside
 * a transaction.  Returns false if a later inspection will have more to do.
 */
bool
mirror_finish(Follower *follower, const Reading *reading)
{
	Finisher finisher = {{follower->stream, reading, follower,
						  follower->inspection.context},
						 .trees_by_top = {follower->inspection.context},
						 .is_settled = true};
	List *stale;
	int guc_level;

	mirror_transaction_begin(&finisher.mirror);
	finisher.mirror =
		mirror_begin(stream_get(follower->stream), reading, follower);
	finisher.has_queued = failed_count(follower->stream) > 0;
	guc_level = ddl_begin();
	PushActiveSnapshot(GetTransactionSnapshot());

	/* What the loader has been given may no longer be wanted. */
	foreach_ptr (const StoredLoad, load, table_loads_read(follower->stream))
		if (load->step == STEP_TIGHTEN)
			(void) tree_of(&finisher, load->relid);
	foreach_ptr (Subject, subject, mirror_subjects(&finisher.mirror))
		finish_subject(&finisher, subject);
	stale = source_tables_targets(follower->stream, VERDICT_STALE);
	foreach_ptr (const Tree, tree, finisher.trees)
		hand_over(&finisher, tree, stale);

	PopActiveSnapshot();
	AtEOXact_GUC(false, guc_level);
	follower->commit(follower);
	return finisher.is_settled;
}
