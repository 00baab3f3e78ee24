/*
 * repair.c
 *		What becomes of one source row, local row, or pair of them.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "refresh/load.h"

static void
count(Reconcile *r, Outcome outcome)
{
	r->session->tally.count[outcome]++;
}

/* Returns false for a row that does not belong in the table, or is done with. */
bool
bind_source_row(Reconcile *r, Pair *pair, Table *table, Row *row)
{
	Target *target = table->target;
	Row old;

	if (filter_test(target, &pair->change, true, NULL) == NOT_MEMBER)
		return false;
	r->has_rows = true;
	if (r->report)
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
	if (!nearby_claim_twin(r, pair, target, row))
		return true;
	count(r, OUTCOME_UNCHANGED);
	return false;
}

static void
count_repeat(Reconcile *r, Target *target, const Row *row)
{
	if (r->load)
		ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("source has more than one row for a key of table %s",
					   target_name(target)),
				errdetail("Key %s was read twice from one snapshot.",
						  row_json(target, row, ROW_KEY)),
				errhint("Give the table the source's key."));
	count(r, OUTCOME_DUPLICATE);
}

static void
require_done(const Target *target, WriteResult result)
{
	if (result != WRITE_DONE)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				errmsg("trigger on table %s kept the refresh from writing a row",
					   target_name(target)),
				errdetail("The table would not be equal to its source."));
}

/* A cascade from an earlier row may have taken it. */
void
delete_local(Target *target, const Found *found)
{
	if (!found_has_triggers(found) || found_lock(found))
		require_done(target, target_delete(target, found));
}

static void
delete_extra(Reconcile *r, const Pair *pair, Table *table)
{
	Found *found = target_fetch(table->target, pair->leaf, pair->tid);

	if (!mapping_owns_row(table->target, &found->row) ||
		(r->session->tally.count[OUTCOME_FAILED] > 0 && !r->keyless &&
		 key_has_failed(r, pairing_hash(r, table->target, &found->row))) ||
		!is_extra_for_good(r, table, &found->row))
		return;
	if (table->rules.versioning)
		bury_extra(table, &found->row);
	delete_local(table->target, found);
	count(r, OUTCOME_DELETED);
}

static Found *
find_local(Reconcile *r, const Pair *pair, Target *target, const Row *row)
{
	if (OidIsValid(pair->leaf))
		return target_fetch(target, pair->leaf, pair->tid);
	if (r->keyless || (r->by_hash && !pair->repeats) ||
		(r->was_empty && target_can_insert_unprobed(target, row)))
		return NULL;
	return target_find(target, row, false);
}

static bool
was_written(const Reconcile *r, const Found *found)
{
	return found->command != InvalidCommandId &&
		   found->command >= r->first_command;
}

/* A block may be done twice, so a pair remembers having been the first. */
static bool
is_repeat(Reconcile *r, Pair *pair, const Found *found)
{
	if (found == NULL)
		return false;
	if (pair->repeats || r->by_hash)
		return pair->repeats;
	if (was_written(r, found))
		return !pair->was_first;
	if (!pair->was_first && !r->session->ws.defers_uniqueness)
	{
		pair->was_first = mark_seen(r, found_leaf(found), found->tid);
		return !pair->was_first;
	}
	return false;
}

static void
update_local(Reconcile *r, Table *table, const Found *found, const Row *source,
			 bool repeat)
{
	Target *target = table->target;
	Row row = row_overlay(target, &found->row, source);

	if (found_has_triggers(found) && !found_lock(found))
		require_done(target, WRITE_RETRY);
	require_done(target, target_update(target, found, &row));
	if (repeat)
	{
		Change change = {CHANGE_INSERT};
		Case c = {target, &table->rules, &change, .new = *source,
				  .sought = source};

		record_conflict(r->session, table, &c,
						&(Settled){OPT_INSERT_EXISTS, CHOICE_OVERWRITE, found},
						&row);
	}
}

void
repair_row(Reconcile *r, Pair *pair, Table *table)
{
	Target *target = table->target;
	Found *found;
	Row row;
	bool repeat;
	bool same;
	Merged merged;

	if (pair->change.kind == CHANGE_DELETE)
	{
		delete_extra(r, pair, table);
		return;
	}
	if (!bind_source_row(r, pair, table, &row))
		return;
	if (pair->repeats && r->load)
		count_repeat(r, target, &row);
	found = find_local(r, pair, target, &row);
	repeat = is_repeat(r, pair, found);
	if (found && r->load && r->load->foreign_sums != NIL &&
		r->foreign_sum == NULL)
		deltas_check_row(r, pair, target, &found->row, &row);
	same = table->rules.versioning ?
			   !merge_source_row(pair, table, found, &row, &merged) :
			   found && row_same_sent(target, &row, &found->row);

	/* A repeat waits too, behind the reading that it repeats. */
	if (r->postpones && (!same || repeat))
	{
		pair->repeats |= repeat;
		pair->order = found == NULL || pair->repeats;
		pair->to_spool = true;
		return;
	}

	/* It is the reading that failed which will count as the duplicate. */
	if (repeat && pair->follows_failure)
		repeat = was_written(r, found);
	if (repeat)
		count_repeat(r, target, &row);
	else
		count(r, same  ? OUTCOME_UNCHANGED :
				 found ? OUTCOME_UPDATED :
						 OUTCOME_INSERTED);
	if (!same && found == NULL)
		require_done(target, target_insert(target, &row, NULL));
	else if (!same)
		update_local(r, table, found, &row, repeat && !table->rules.versioning);
	if (table->rules.versioning)
		record_loser(r, table, &merged);
}

/* For a comparison or a dry run, whose rows are paired by hash. */
void
inspect_row(Reconcile *r, Pair *pair, Table *table)
{
	Target *target = table->target;
	Found *found = OidIsValid(pair->leaf) ?
					   target_fetch(target, pair->leaf, pair->tid) :
					   NULL;
	const Row *local = found ? &found->row : NULL;
	bool merges = table->rules.versioning && r->report == NULL;
	Merged merged;
	Row row = {0};
	Difference difference = local ? DIFFERENCE_EXTRA : DIFFERENCE_MISSING;

	if (pair->change.kind == CHANGE_INSERT)
		(void) bind_source_row(r, pair, table, &row);
	if (pair->repeats)
	{
		count_repeat(r, target, &row);
		return;
	}
	if (merges && local && !row.cells && !is_extra_for_good(r, table, local))
		return;
	if (row.cells &&
		(merges ? !merge_source_row(pair, table, found, &row, &merged) :
				  local && row_same_sent(target, &row, local)))
	{
		count(r, OUTCOME_UNCHANGED);
		return;
	}

	if (local && row.cells)
		difference = DIFFERENCE_DIFFERS;
	count(r, local == NULL ? OUTCOME_INSERTED :
			 row.cells	   ? OUTCOME_UPDATED :
							 OUTCOME_DELETED);
	if (r->report)
		r->report(r, pair->in_flight ? DIFFERENCE_IN_FLIGHT : difference,
				  target, local, row.cells ? &row : NULL);
}
