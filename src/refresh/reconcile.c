/*
 * reconcile.c
 *		The stages of a refresh or a comparison.
 *
 * Each source row is paired with its local row: through the key's index where
 * there is one and we may lock the table, and otherwise by sorting both sides.
 * Local rows that are left over are extra. All of it goes through the
 * session's window in blocks, as changes do.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/progress.h"
#include "refresh/load.h"

void
show_phase(Oid relid, bool writes, Phase phase)
{
	progress_set(PROGRESS_RELATION, relid);
	progress_set(PROGRESS_WRITES, writes);
	progress_set(PROGRESS_PHASE, phase);
	if (phase <= PHASE_LOCKING)
	{
		progress_set(PROGRESS_ROWS_READ, 0);
		progress_set(PROGRESS_ROWS_WRITTEN, 0);
	}
	progress_set(PROGRESS_KIND, PROGRESS_REFRESHING);
}

static void
show_counts(const Reconcile *r)
{
	const int64 *count = r->session->tally.count;

	progress_set(PROGRESS_ROWS_READ, r->rows_read);
	progress_set(PROGRESS_ROWS_WRITTEN, r->writes ? count[OUTCOME_INSERTED] +
														count[OUTCOME_UPDATED] +
														count[OUTCOME_DELETED] :
													0);
}

static void
step_pair(void *arg, Change *change, Table *table)
{
	Reconcile *r = arg;
	Pair *pair = (Pair *) change;

	pair->to_spool = false;
	r->step(r, pair, table);
}

/* Pairs that a step sets to_spool go to output, once their block has held. */
void
run_stage(Reconcile *r, Phase phase, Producer next, Step step, Spool *output)
{
	Session *session = r->session;
	MemoryContext previous = MemoryContextSwitchTo(session->window_context);
	bool more = true;

	show_phase(r->relid, r->writes, phase);
	r->step = step;
	while (more)
	{
		while (more && !window_is_full(session))
		{
			Pair *pair = palloc0(sizeof(Pair));

			CHECK_FOR_INTERRUPTS();
			more = next(r, pair);
			pair->change.relid = r->relid;
			pair->change.table = r->name;
			pair->change.flags |= CHANGE_STANDALONE | CHANGE_LOAD;
			if (more)
				window_add(session, &pair->change);
		}
		session_run_window(session);
		if (r->foreign_sum)
			deltas_report_row(r);
		for (int i = 0; i < session->window_length; i++)
		{
			const Pair *pair = (Pair *) session->window[i];

			if (pair->to_spool)
				spool_put(output, pair);
		}
		window_reset(session);
		show_counts(r);
	}
	MemoryContextSwitchTo(previous);
}

static bool
next_source_row(Reconcile *r, Pair *pair)
{
	if (!r->source->next(r->source, &pair->change.new))
		return false;
	pair->change.kind = CHANGE_INSERT;
	pair->sequence = pair->change.number = ++r->rows_read;
	return true;
}

/* An empty source is more often a mistake than a wish to delete everything. */
void
read_source(Reconcile *r, Step step, Spool *output)
{
	nearby_begin(r);
	run_stage(r, PHASE_READING, next_source_row, step, output);
	r->nearby = NULL;
	if (!r->has_rows && !r->allow_empty &&
		!((r->allow_both_empty || r->tombstones) && r->was_empty))
		ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
				errmsg("source for table \"%s\" is empty",
					   get_rel_name(r->relid)),
				r->rows_read > 0 ?
					errdetail("None of its rows passes the table's filter.") :
					0,
				errhint("If it is meant to be, pass allow_empty => true."));
}

static bool
next_postponed_row(Reconcile *r, Pair *pair)
{
	return spool_take(r->postponed, pair);
}

static void
describe_target(Reconcile *r)
{
	Session *session = r->session;
	Change change = {.relid = r->relid};
	Target *target;

	tables_enter(session);
	target = table_for_change(session, &change)->target;
	target_require(target, ACL_SELECT, ANY_COLUMN);
	r->layout = target_layout(target);
	if (target_uses_sql(target))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot %s %s", r->writes ? "refresh" : "compare",
					   target_name(target)),
				errdetail(
					"It keeps rows in a view, a foreign table or another extension."),
				errhint(
					"Use the tables that hold the rows, on the servers that have them."));
	r->keyless = target->nkey == 0;
	r->compared = palloc(target->ncolumns);
	for (int i = 0; i < target->ncolumns; i++)
		r->compared[i] = target->columns[i].replicated;
	tables_leave(session);
}

static void
choose_method(Reconcile *r)
{
	Pair pair;

	r->has_marks = has_in_flight(r) || (r->load && r->queued != NIL);
	r->was_empty = !next_unseen_row(r, &pair);
	end_local_scan(r);
	r->by_hash = !r->writes || r->has_marks ||
				 !(r->layout.key_is_indexed || (r->keyless && r->was_empty));
	r->postpones = r->writes && r->layout.has_other_unique && !r->was_empty;

	/* A row that fails a deferred check can be queued only in the last stage. */
	r->postpones |= r->session->keeps_failures && r->layout.has_deferrable;
}

/*
 * A unique value may move from row to row, even in a circle.  With the extra
 * rows gone, write the others and only then check that values are unique.
 */
static void
write_postponed(Reconcile *r)
{
	r->postpones = false;
	r->session->ws.defers_uniqueness = true;
	r->session->handler_change_size = sizeof(Pair);
	run_stage(r, PHASE_WRITING, next_postponed_row, repair_row, NULL);
	session_end_windows(r->session);
	r->session->ws.defers_uniqueness = false;
}

static void
run_stages(Reconcile *r)
{
	if (r->postpones)
		r->postponed = spool_create();

	if (r->by_hash)
	{
		sort_for_pairing(r);
		run_stage(r, PHASE_MATCHING, next_pair,
				  r->writes ? repair_row : inspect_row, r->postponed);
		spool_drop(r->source_rows);
		spool_drop(r->local_rows);
	}
	else
	{
		read_source(r, repair_row, r->postponed);
		if (r->delete_extra && !r->was_empty)
			run_stage(r, PHASE_DELETING, next_unseen_row, repair_row, NULL);
	}

	if (r->postponed)
	{
		write_postponed(r);
		spool_drop(r->postponed);
	}
}

/* A stream may name a partition, and then takes no lock on its root. */
void
lock_table(Oid relid, LOCKMODE mode)
{
	LockRelationOid(relid, mode);
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		(void) find_all_inheritors(relid, mode, NULL);
}

/* The counts end up in the session's tally. */
void
reconcile(Reconcile *r)
{
	Session *session = r->session;

	/* Readers go on; a writer could make the table differ behind our back. */
	show_phase(r->relid, r->writes, PHASE_LOCKING);
	if (r->writes)
		lock_table(r->relid, ShareRowExclusiveLock);
	r->name = span_of(get_rel_name(r->relid));
	r->context = CurrentMemoryContext;
	r->seen = (IdMap){r->context};
	r->keeps_extra = !r->delete_extra && r->tombstones == NULL;
	describe_target(r);
	queued_gather(r);
	session->handler = step_pair;
	session->handler_arg = r;
	queued_begin(r);
	if (r->tombstones)
		copy_tombstones(r);

	CommandCounterIncrement();
	r->first_command = GetCurrentCommandId(false);

	/* A transaction's snapshot may be older than our lock, and miss rows. */
	if (r->snapshot == NULL)
		r->snapshot = r->writes ? GetLatestSnapshot() : GetTransactionSnapshot();
	r->snapshot = RegisterSnapshot(r->snapshot);

	choose_method(r);
	run_stages(r);
	if (r->writes && r->horizon != NO_HORIZON)
		copy_horizon(r);
	queued_end(r);
	(void) session_finish(session);
	UnregisterSnapshot(r->snapshot);
}
