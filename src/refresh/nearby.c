/*
 * nearby.c
 *		A shortcut: meet a source row's twin among the next local rows.
 *
 * A table that was loaded from its source mostly lies in the source's order. A
 * row that is met this way needs no index search and no sort. A miss proves
 * nothing, and the row is then paired as ever.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "refresh/reconcile.h"

#define LOOKAHEAD 64
#define BATCH_ROWS 256
#define MAX_MISSES 10000

typedef struct Nearby
{
	/* A ring.  What is left at a refill is all of the batch before. */
	PlacedRow rows[2 * BATCH_ROWS];
	MemoryContext batches[2];
	uint64 head;
	uint64 tail;

	int leaf; /* the one being read */
	ItemPointerData last;
	int misses;
} Nearby;

/* Where rows are paired by sorting, only the sort shows repeats and marks. */
void
nearby_begin(Reconcile *r)
{
	if (!shortcuts_enabled || r->was_empty || !r->layout.is_plain_heap ||
		(r->by_hash && !r->keyless) || r->has_marks)
		return;
	r->nearby = palloc0(sizeof(Nearby));
	for (int i = 0; i < (int) lengthof(r->nearby->batches); i++)
		r->nearby->batches[i] =
			AllocSetContextCreate(r->context, "replapply nearby rows",
								  ALLOCSET_DEFAULT_SIZES);
	ItemPointerSet(&r->nearby->last, 0, InvalidOffsetNumber);
}

static void
refill(Reconcile *r, Nearby *nearby, Target *target)
{
	int batch = (int) (nearby->tail / BATCH_ROWS % 2);
	PlacedRow *rows = &nearby->rows[nearby->tail % lengthof(nearby->rows)];
	MemoryContext previous = MemoryContextSwitchTo(nearby->batches[batch]);
	int count = 0;

	MemoryContextReset(CurrentMemoryContext);
	while (count < BATCH_ROWS && nearby->leaf < list_length(r->layout.leaves))
	{
		count +=
			target_read_on(target, list_nth_oid(r->layout.leaves, nearby->leaf),
						   r->snapshot, &nearby->last, rows + count,
						   BATCH_ROWS - count);
		if (count < BATCH_ROWS)
		{
			nearby->leaf++;
			ItemPointerSet(&nearby->last, 0, InvalidOffsetNumber);
		}
	}
	nearby->tail += count;
	MemoryContextSwitchTo(previous);
}

/* Claim a local row that equals the source's, if there is one just ahead. */
bool
nearby_claim_twin(Reconcile *r, Pair *pair, Target *target, const Row *row)
{
	Nearby *nearby = r->nearby;

	/* A block may be done twice. */
	if (pair->has_twin || pair->was_first || nearby == NULL ||
		nearby->misses > MAX_MISSES)
		return pair->has_twin;
	if (nearby->tail - nearby->head <= LOOKAHEAD &&
		nearby->leaf < list_length(r->layout.leaves))
		refill(r, nearby, target);

	for (uint64 i = nearby->head;
		 i < Min(nearby->tail, nearby->head + LOOKAHEAD); i++)
	{
		const PlacedRow *local = &nearby->rows[i % lengthof(nearby->rows)];

		if (row_same_sent(target, row, &local->row) &&
			mapping_owns_row(target, &local->row) &&
			mark_seen(r, local->leaf, local->tid))
		{
			nearby->head = i + 1;
			nearby->misses = 0;
			return pair->has_twin = true;
		}
	}
	nearby->misses++;
	return false;
}
