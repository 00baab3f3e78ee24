/*
 * stage.c
 *		Send one stage's pairs through the session's window, as changes go.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "catalog/progress.h"
#include "refresh/load.h"

/*
 * Lock a table and its partitions.  A stream that names one does not lock its
 * root.
 */
void
lock_table(Oid relid, LOCKMODE mode)
{
	LockRelationOid(relid, mode);
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		(void) find_all_inheritors(relid, mode, NULL);
}

/* Report the phase that this process has come to. */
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
	const int64 *count = counts_so_far(r);

	progress_set(PROGRESS_ROWS_READ, r->rows_read);
	progress_set(PROGRESS_ROWS_WRITTEN, r->request.writes ?
											count[OUTCOME_INSERTED] +
												count[OUTCOME_UPDATED] +
												count[OUTCOME_DELETED] :
											0);
}

/* A load's Policy.prepare: hand the pair to the current stage. */
Outcome
prepare_pair(const Policy *policy, RowChange *c)
{
	Reconcile *r = policy->state;

	pair_of(c)->to_spool = false;
	return r->step(r, pair_of(c), c);
}

/*
 * Take each of the producer's pairs through the step.  Those that it marks
 * to_spool go to output, once their window can no longer be undone.
 */
void
run_stage(Reconcile *r, Phase phase, Producer next, Step step, Spool *output)
{
	Window *window = r->session->window;
	MemoryContext previous = MemoryContextSwitchTo(window->context);
	bool more = true;

	show_phase(r->relid, r->request.writes, phase);
	r->phase = phase;
	r->step = step;
	while (more)
	{
		while (more && window_size(window) < WINDOW_BYTES)
		{
			Pair *pair = palloc0(sizeof(Pair));

			CHECK_FOR_INTERRUPTS();
			more = next(r, pair);
			pair->change.relid = r->relid;
			pair->change.table =
				pair->source ? span_of(pair->source->name) : r->name;
			if (pair->source)
				pair->change.schema = span_of(pair->source->schema);
			pair->change.flags |= CHANGE_STANDALONE | CHANGE_LOAD;
			if (more)
				window_add(window, &pair->change);
		}
		session_apply_window(r->session, true);

		/* Raised here, where it cannot be queued as the fault of a row. */
		if (r->foreign_sum)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot overwrite delta column \"%s\" of table %s",
						   r->foreign_sum, qualified_name(r->relid)),
					errdetail("For key %s it may hold deltas of stream \"%s\", which this source lacks.",
							  r->foreign_sum_key, r->load->foreign_stream),
					errhint(
						"Let the streams catch up, and refresh from a query that gives the sums over all sources."));
		for (int i = 0; i < window->length; i++)
		{
			const Pair *pair = (Pair *) window->changes[i];

			if (pair->to_spool)
				spool_put(output, pair);
		}
		window_reset(window);
		show_counts(r);
	}
	MemoryContextSwitchTo(previous);
}

/* Produce the source's next row. */
bool
next_source_row(Reconcile *r, Pair *pair)
{
	if (!r->source->next(r->source, &pair->change.new))
		return false;
	pair->change.kind = CHANGE_INSERT;
	pair->source = r->source->table;
	pair->sequence = pair->change.number = ++r->rows_read;
	return true;
}

/*
 * Run the stage that reads the source.  An empty one is refused: it is more
 * often a mistake than a wish to delete everything.
 */
void
read_source(Reconcile *r, Step step, Spool *output)
{
	lookahead_begin(r);
	run_stage(r, PHASE_READING, next_source_row, step, output);
	r->lookahead = NULL;
	if (r->has_rows || r->request.allow_empty ||
		((r->request.allow_both_empty || r->tombstones) && r->was_empty))
		return;
	if (r->request.on_empty_source)
		r->request.on_empty_source(r->request.callback_arg);
	ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
			errmsg("source for table \"%s\" is empty", get_rel_name(r->relid)),
			r->rows_read > 0 ?
				errdetail("None of its rows passes the table's filter.") :
				0,
			errhint("If it is meant to be, pass allow_empty => true."));
}
