/*
 * reconcile.c
 *		The stages of a refresh or a comparison.
 *
 * Each source row is paired with its local row: through the key's index where
 * there is one and we may lock the table, and otherwise by sorting both sides.
 * Local rows that are left over are extra. The load policy decides each pair,
 * and apply/ writes it. A comparison is a load that does not write.
 *
 * Before that, checksums may take most pairs of equal rows out of the work.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "utils/acl.h"
#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "refresh/load.h"

static bool
next_postponed_row(Reconcile *r, Pair *pair)
{
	return spool_take(r->postponed, pair);
}

/* Say that a target which is written through SQL cannot be read as a whole. */
void
report_rows_elsewhere(int elevel, const char *verb, Oid relid)
{
	ereport(elevel, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot %s %s", verb, qualified_name(relid)),
			errdetail(
				"It keeps rows in a view, a foreign table or another extension."),
			errhint(
				"Use the tables that hold the rows, on the servers that have them."));
}

static void
describe_target(Reconcile *r)
{
	Applier *applier = r->session->applier;
	Change change = {.relid = r->relid};
	Target *target;

	applier_enter(applier);
	target = table_for_change(applier, &change)->target;
	target_require(target, ACL_SELECT, ANY_COLUMN);
	r->layout = target_layout(target);
	if (target_uses_sql(target))
		report_rows_elsewhere(ERROR, r->request.writes ? "refresh" : "compare",
							  r->relid);
	r->name = span_of(get_rel_name(r->relid));
	r->keyless = target->nkey == 0;
	if (target->deleted_column)
	{
		r->deleted_column = pstrdup(target->deleted_column->name);
		r->deleted_type = target->deleted_column->base_type;
	}
	r->compared = palloc(target->ncolumns);
	for (int i = 0; i < target->ncolumns; i++)
		r->compared[i] = target->columns[i].replicated;
	applier_leave(applier);
}

static void
choose_method(Reconcile *r)
{
	Pair pair;

	r->has_marks = has_in_flight(r) || (r->load && r->queued != NIL);
	r->was_empty = !next_unseen_row(r, &pair);
	end_local_scan(r);
	r->by_hash = !r->request.writes || r->has_marks ||
				 !(r->layout.key_is_indexed || (r->keyless && r->was_empty));
	r->postpones =
		r->request.writes && r->layout.has_other_unique && !r->was_empty;

	/* A row that fails a deferred check can be queued only in the last stage. */
	r->postpones |=
		r->session->applier->keeps_failures && r->layout.has_deferrable;
}

/*
 * A unique value may move from row to row, even in a circle.  With the extra
 * rows gone, write the others and only then check that values are unique.
 */
static void
write_postponed(Reconcile *r)
{
	r->postpones = false;
	workspace_defer_uniqueness(&r->session->applier->ws, true);
	run_stage(r, PHASE_WRITING, next_postponed_row, match_pair, NULL);
	session_apply_window(r->session, false);
	workspace_defer_uniqueness(&r->session->applier->ws, false);
}

static void
run_stages(Reconcile *r)
{
	if (r->postpones)
		r->postponed = spool_create();

	if (r->by_hash)
	{
		sort_for_pairing(r);
		run_stage(r, PHASE_MATCHING, next_pair, match_pair, r->postponed);
		spool_drop(r->source_rows);
		spool_drop(r->local_rows);
	}
	else
	{
		read_source(r, match_pair, r->postponed);
		if (r->request.delete_extra && !r->was_empty &&
			(!r->request.between_members || r->horizon != NO_HORIZON))
			run_stage(r, PHASE_DELETING, next_unseen_row, match_pair, NULL);
	}

	if (r->postponed)
	{
		write_postponed(r);
		spool_drop(r->postponed);
	}
}

/*
 * Check the caller's rights.  Call before any lock, so that a stranger cannot
 * hold writers up.
 */
void
refresh_check_rights(const RefreshRequest *request, Oid relid)
{
	AclMode needed = ACL_SELECT;

	if (request->writes)
		needed |=
			ACL_INSERT | ACL_UPDATE | (request->delete_extra ? ACL_DELETE : 0);
	stream_require_use(stream_get(request->stream));
	if (is_own_table(relid) ||
		pg_class_aclmask(relid, GetUserId(), needed, ACLMASK_ALL) != needed)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(relid));
}

/* Begin a table's session.  The caller then sets its source, and runs it. */
Reconcile *
reconcile_begin(const RefreshRequest *request, Oid relid)
{
	Reconcile *r = palloc(sizeof(Reconcile));
	ApplyMode mode = {request->writes ? PURPOSE_APPLY : PURPOSE_READ,
					  .load = &r->policy,
					  .in_background = request->in_background};

	*r = (Reconcile){*request,
					 relid,
					 {prepare_pair, decide_pair, note_row_queued, r,
					  sizeof(Pair)},
					 .horizon = NO_HORIZON,
					 .context = CurrentMemoryContext};
	r->seen = r->failed_keys = r->queued_by_key = r->uncovered_keys =
		(IdMap){r->context};
	r->session = session_begin(&(SessionRequest){request->stream, .mode = mode});
	return r;
}

/*
 * Add the source's rows to the table, beside other jobs that add theirs.  With
 * may_meet, a row that has the same key is overwritten.
 */
OutcomeCounts
reconcile_append(Reconcile *r, bool may_meet)
{
	Assert(r->request.in_background && r->request.allow_empty);
	show_phase(r->relid, true, PHASE_LOCKING);
	describe_target(r);
	r->was_empty = !may_meet;
	run_stage(r, PHASE_READING, next_source_row, append_row, NULL);
	return session_finish(r->session).counts;
}

/* Repair the table or report on it, and return the counts. */
OutcomeCounts
reconcile_run(Reconcile *r)
{
	OutcomeCounts counts;
	int64 replaced;

	/* Readers go on; a writer could make the table differ behind our back. */
	show_phase(r->relid, r->request.writes, PHASE_LOCKING);
	if (r->request.writes && !r->request.in_background &&
		any_table_being_loaded(r->session->applier))
		require_no_load(r->request.stream, r->relid, r->load != NULL);
	if (r->request.writes)
		lock_table(r->relid, refresh_lock_mode(&r->request));
	r->keeps_extra = !r->request.delete_extra && r->tombstones == NULL;
	describe_target(r);
	queued_gather(r);
	queued_begin(r);
	if (r->tombstones)
		copy_tombstones(r);

	CommandCounterIncrement();
	r->first_command = GetCurrentCommandId(false);

	/* A transaction's snapshot may be older than our lock, and miss rows. */
	if (r->snapshot == NULL)
		r->snapshot =
			r->request.writes ? GetLatestSnapshot() : GetTransactionSnapshot();
	r->snapshot = RegisterSnapshot(r->snapshot);

	choose_method(r);
	skip_equal_buckets(r);
	run_stages(r);
	if (r->request.writes && r->horizon != NO_HORIZON)
		copy_horizon(r);
	replaced = queued_end(r);
	counts = session_finish(r->session).counts;
	counts.of[OUTCOME_UNCHANGED] += r->equal_rows;
	counts.of[OUTCOME_FAILED] -= replaced;
	counts.of[OUTCOME_DUPLICATE] += replaced;
	UnregisterSnapshot(r->snapshot);
	return counts;
}

/* Reconcile the request's table with the rows of a local query. */
OutcomeCounts
reconcile_with_query(const RefreshRequest *request, const char *query)
{
	Reconcile *r = reconcile_begin(request, request->relid);

	r->source = rows_of_query(query, request->order_by);
	return reconcile_run(r);
}
