/*
 * pairing.c
 *		Pair source rows with local rows by sorting both on a hash.
 *
 * The hash is of the key or, on a keyless table, of the whole row, so twins
 * pair off one by one. If two different rows should ever share a hash, the
 * pair differs, and the local row is rewritten: still the right result.
 */
#include "postgres.h"

#include "refresh/reconcile.h"

static Outcome
hash_source_row(Reconcile *r, Pair *pair, RowChange *c)
{
	Row row;
	Outcome outcome = bind_source_row(r, pair, c->target, &row);

	if (outcome != OUTCOME_UNDECIDED)
		return outcome;
	note_compared_columns(r, c->target, &row);
	pair->order = pairing_hash(r, c->target, &row);
	pair->to_spool = true;

	/* Of two readings, a report is about the later one. */
	if (r->request.report)
		pair->sequence = -pair->sequence;
	return OUTCOME_NONE;
}

static Outcome
hash_local_row(Reconcile *r, Pair *pair, RowChange *c)
{
	const Row *row = &target_fetch(c->target, pair->leaf, pair->tid)->row;

	pair->order = pairing_hash(r, c->target, row);
	pair->to_spool = mapping_owns_row(c->target, row);
	return OUTCOME_NONE;
}

/* Read both sides into spools, for next_pair(). */
void
sort_for_pairing(Reconcile *r)
{
	r->source_rows = spool_create();
	r->local_rows = spool_create();
	read_source(r, hash_source_row, r->source_rows);
	if (r->has_marks)
		spool_marks(r);
	run_stage(r, PHASE_SORTING, next_unseen_row, hash_local_row, r->local_rows);
}

static void
take_source_row(Reconcile *r, Pair *pair, const Pair *local)
{
	(void) spool_take(r->source_rows, pair);
	pair->repeats =
		!r->keyless && r->has_last_source && pair->order == r->last_source;
	r->last_source = pair->order;
	r->has_last_source = true;

	if (!pair->repeats && local && local->order == pair->order)
	{
		Pair partner;

		(void) spool_take(r->local_rows, &partner);
		pair->leaf = partner.leaf;
		pair->tid = partner.tid;
	}
}

/*
 * Merge the spools into pairs.  Marks come just before the local rows with
 * their hash.
 */
bool
next_pair(Reconcile *r, Pair *pair)
{
	for (;;)
	{
		const Pair *source = spool_peek(r->source_rows);
		const Pair *local = spool_peek(r->local_rows);

		CHECK_FOR_INTERRUPTS();
		if (source && (local == NULL || source->order < local->order ||
					   (source->order == local->order && !local->mark)))
			take_source_row(r, pair, local);
		else if (local && local->mark)
		{
			take_marks(r, source && source->order == local->order);
			continue;
		}
		else if (!spool_take(r->local_rows, pair))
			return false;
		else if (!r->request.delete_extra && !claim_removal(r, pair))
			continue;

		pair->in_flight = is_marked(r, pair);
		return true;
	}
}
