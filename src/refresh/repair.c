/*
 * repair.c
 *		Hand each pair of rows to the load policy.
 */
#include "postgres.h"

#include "refresh/load.h"

/*
 * Put a source row in the table's terms.  Returns OUTCOME_UNDECIDED, unless the
 * filter excludes it or its twin is found at once.
 */
Outcome
bind_source_row(Reconcile *r, Pair *pair, Target *target, Row *row)
{
	Row old;

	if (filter_test(target, &pair->change, true, NULL) == NOT_MEMBER)
		return OUTCOME_NONE;
	r->has_rows = true;
	if (r->request.report)
		pair->change.flags |= CHANGE_EXACT;
	bind_change(target, &pair->change, &old, row);
	for (int i = 0; i < target->nkey; i++)
		if (!row_sent(row, target->key[i]))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("source has no column for key column \"%s\" of table %s",
						   target->columns[target->key[i]].name,
						   target_name(target)),
					errhint(
						"Give the source's column that name, or set key_columns to columns that the source has."));
	note_row_read(r, pair, target, row);
	return lookahead_claim_twin(r, pair, target, row) ? OUTCOME_UNCHANGED :
														OUTCOME_UNDECIDED;
}

/* A query may give a key twice, but one snapshot of a source table may not. */
static void
check_repeat(const Reconcile *r, Target *target, const Row *row)
{
	if (r->load)
		ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("source has more than one row for a key of table %s",
					   target_name(target)),
				errdetail("Key %s was read twice from one snapshot.",
						  row_json(target, row, ROW_KEY)),
				errhint("Give the table the source's key."));
}

/*
 * Note a sum that may hold another stream's deltas, and must not be overwritten.
 * An equal one is safe, unless the boundary is about to cover a change to it.
 * deltas.c finds the columns that have such sums, and run_stage() reports it.
 */
static void
check_foreign_sums(Reconcile *r, const Pair *pair, Target *target,
				   const Row *local, const Row *source)
{
	/* A constant in the key gives each stream its own rows. */
	for (int k = 0; k < target->nkey; k++)
		if (target->columns[target->key[k]].is_constant)
			return;

	foreach_ptr (const String, name, r->load->foreign_sums)
	{
		int column = target_find_column(target, name->sval);

		if (column >= 0 && row_comparable(target, source, column) &&
			(pair->in_flight || !row_same_value(target, column, local, source)))
		{
			r->foreign_sum =
				MemoryContextStrdup(r->context, target->columns[column].name);
			r->foreign_sum_key =
				MemoryContextStrdup(r->context,
									row_json(target, local, ROW_KEY));
			return;
		}
	}
}

/* Has a writer replaced the row?  Its successor may be the one that was claimed. */
static bool
is_superseded(Target *target, const Found *found)
{
	const Found *latest = target_find(target, &found->row, FIND_UNEXPECTED);

	return latest == NULL || !found_same(latest, found);
}

static Outcome
match_extra(Reconcile *r, const Pair *pair, RowChange *c)
{
	Found *found = target_fetch(c->target, pair->leaf, pair->tid);

	if (!mapping_owns_row(c->target, &found->row) ||
		(r->request.admits_writers && is_superseded(c->target, found)) ||
		(counts_so_far(r)[OUTCOME_FAILED] > 0 && !r->keyless &&
		 key_has_failed(r, pairing_hash(r, c->target, &found->row))) ||
		(r->request.report == NULL && !is_extra_for_good(r, c, &found->row)))
		return OUTCOME_NONE;
	load_pair_extra(c, found, r->request.writes);
	return OUTCOME_UNDECIDED;
}

static Found *
find_local(Reconcile *r, const Pair *pair, Target *target, const Row *row)
{
	if (OidIsValid(pair->leaf))
		return target_fetch(target, pair->leaf, pair->tid);
	if (r->keyless || (r->by_hash && !pair->repeats) ||
		(r->was_empty && target_can_insert_unprobed(target, row)))
		return NULL;
	return target_find(target, row, FIND_BEFORE_INSERT);
}

static bool
was_written(const Reconcile *r, const Found *found)
{
	return found->command != InvalidCommandId &&
		   found->command >= r->first_command;
}

/*
 * Has an earlier source row had this local row?  A window may be applied twice,
 * so a pair remembers that it was the first.
 */
static bool
meets_earlier_reading(Reconcile *r, Pair *pair, const Found *found)
{
	if (found == NULL)
		return false;
	if (pair->repeats || r->by_hash)
		return pair->repeats;
	if (was_written(r, found))
		return !pair->was_first;
	if (!pair->was_first && r->phase != PHASE_WRITING)
	{
		pair->was_first = mark_seen(r, found_leaf(found), found->tid);
		return !pair->was_first;
	}
	return false;
}

/* The step that leads to a decision: find the pair's local row. */
Outcome
match_pair(Reconcile *r, Pair *pair, RowChange *c)
{
	Outcome outcome;
	Found *found;
	Row row;

	if (pair->change.kind == CHANGE_DELETE)
		return match_extra(r, pair, c);
	outcome = bind_source_row(r, pair, c->target, &row);
	if (outcome != OUTCOME_UNDECIDED)
		return outcome;
	if (pair->repeats)
		check_repeat(r, c->target, &row);

	/* The earlier reading was not written, so this one has nothing to meet. */
	if (pair->repeats && !r->request.writes)
		return OUTCOME_DUPLICATE;

	if (r->source_has_our_rules)
		load_note_same_rules(c);
	if (r->request.admits_writers)
	{
		load_offer_row(c, row);
		return OUTCOME_UNDECIDED;
	}
	found = find_local(r, pair, c->target, &row);
	pair->meets_earlier = meets_earlier_reading(r, pair, found);
	if (found && r->load && r->load->foreign_sums != NIL &&
		r->foreign_sum == NULL)
		check_foreign_sums(r, pair, c->target, &found->row, &row);
	load_pair_row(c, row, found, r->request.report == NULL);
	return OUTCOME_UNDECIDED;
}

/*
 * The step that adds part of a source to a table.  Unless the table was empty,
 * an earlier part from another snapshot may have had the key.
 */
Outcome
append_row(Reconcile *r, Pair *pair, RowChange *c)
{
	Row row;
	Outcome outcome = bind_source_row(r, pair, c->target, &row);

	if (outcome == OUTCOME_UNDECIDED)
		load_pair_row(c, row,
					  r->was_empty || r->keyless ?
						  NULL :
						  target_find(c->target, &row, FIND_BEFORE_INSERT),
					  false);
	return outcome;
}

static void
report_write(const Reconcile *r, const RowChange *c, ChangeKind kind)
{
	static const Difference differences[] = {DIFFERENCE_MISSING,
											 DIFFERENCE_DIFFERS,
											 DIFFERENCE_EXTRA};

	r->request.report(r->request.callback_arg,
					  pair_of(c)->in_flight ? DIFFERENCE_IN_FLIGHT :
											  differences[kind],
					  c->target, c->local ? &c->local->row : NULL,
					  c->new.cells ? &c->new : NULL);
}

/* A load's Policy.decide.  The write may be postponed, or only reported. */
Decision
decide_pair(const Policy *policy, const RowChange *c)
{
	Reconcile *r = policy->state;
	Pair *pair = pair_of(c);

	/*
	 * If the earlier reading was queued, it is that one which counts as a
	 * duplicate.
	 */
	bool is_repeat = pair->meets_earlier &&
					 (!pair->follows_failure || was_written(r, c->local));
	Decision d = load_decide(c, is_repeat);

	if (r->request.admits_writers && c->local &&
		pair->change.kind == CHANGE_INSERT)
		(void) mark_seen(r, found_leaf(c->local), c->local->tid);

	/* A repeat waits too, behind the reading that it repeats. */
	if (r->postpones && pair->change.kind == CHANGE_INSERT &&
		(d.writes || pair->meets_earlier))
	{
		pair->repeats |= pair->meets_earlier;
		pair->order = c->local == NULL || pair->repeats;
		pair->to_spool = true;
		return (Decision){.outcome = OUTCOME_NONE};
	}
	if (is_repeat)
		check_repeat(r, c->target, &c->new);
	if (d.writes && r->request.report)
		report_write(r, c, d.kind);

	/*
	 * A dry run must not meet again a row that a tombstone would have deleted.
	 */
	if (d.writes && !r->request.writes && r->phase == PHASE_DELETING)
		(void) mark_seen(r, found_leaf(c->local), c->local->tid);
	return d;
}
