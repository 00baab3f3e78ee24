/*
 * lookahead.c
 *		Look for a source row's twin among the next local rows.
 *
 * A table that was loaded from its source mostly lies in the source's order. A
 * row that is met this way needs no index search and no sort. A miss proves
 * nothing, and the row is then paired as ever.
 */
#include "postgres.h"

#include "refresh/reconcile.h"

#define LOOKAHEAD 64
#define BATCH_ROWS 256
#define MAX_MISSES 10000

typedef struct Lookahead
{
	/* A ring.  What is left at a refill is all of the batch before. */
	ScannedRow rows[2 * BATCH_ROWS];
	MemoryContext batches[2];
	uint64 head;
	uint64 tail;

	int leaf; /* the one being read */
	ItemPointerData last;
	int misses;
} Lookahead;

/*
 * Start looking ahead, unless a sort is needed to show repeated keys or marks.
 */
void
lookahead_begin(Reconcile *r)
{
	if (!shortcuts_enabled || r->was_empty || !r->layout.is_plain_heap ||
		(r->by_hash && !r->keyless) || r->has_marks)
		return;
	r->lookahead = palloc0(sizeof(Lookahead));
	for (int i = 0; i < (int) lengthof(r->lookahead->batches); i++)
		r->lookahead->batches[i] =
			context_create(r->context, "replapply lookahead");
	ItemPointerSet(&r->lookahead->last, 0, InvalidOffsetNumber);
}

static void
refill(Reconcile *r, Lookahead *lookahead, Target *target)
{
	int batch = (int) (lookahead->tail / BATCH_ROWS % 2);
	ScannedRow *rows =
		&lookahead->rows[lookahead->tail % lengthof(lookahead->rows)];
	MemoryContext previous = MemoryContextSwitchTo(lookahead->batches[batch]);
	int count = 0;

	MemoryContextReset(CurrentMemoryContext);
	while (count < BATCH_ROWS && lookahead->leaf < list_length(r->layout.leaves))
	{
		count += target_read_on(target,
								list_nth_oid(r->layout.leaves, lookahead->leaf),
								r->snapshot, &lookahead->last, rows + count,
								BATCH_ROWS - count);
		if (count < BATCH_ROWS)
		{
			lookahead->leaf++;
			ItemPointerSet(&lookahead->last, 0, InvalidOffsetNumber);
		}
	}
	lookahead->tail += count;
	MemoryContextSwitchTo(previous);
}

/* Claim a local row that equals the source's, if there is one just ahead. */
bool
lookahead_claim_twin(Reconcile *r, Pair *pair, Target *target, const Row *row)
{
	Lookahead *lookahead = r->lookahead;

	/* A window may be applied twice. */
	if (pair->has_twin || pair->was_first || lookahead == NULL ||
		lookahead->misses > MAX_MISSES)
		return pair->has_twin;
	if (lookahead->tail - lookahead->head <= LOOKAHEAD &&
		lookahead->leaf < list_length(r->layout.leaves))
		refill(r, lookahead, target);

	for (uint64 i = lookahead->head;
		 i < Min(lookahead->tail, lookahead->head + LOOKAHEAD); i++)
	{
		const ScannedRow *local =
			&lookahead->rows[i % lengthof(lookahead->rows)];

		if (row_same_sent(target, row, &local->row) &&
			mapping_owns_row(target, &local->row) &&
			mark_seen(r, local->leaf, local->tid))
		{
			lookahead->head = i + 1;
			lookahead->misses = 0;
			return pair->has_twin = true;
		}
	}
	lookahead->misses++;
	return false;
}
