/*
 * in_flight.c
 *		Which rows the stream is still changing.
 *
 * They are those that the source changed after the position that the local
 * rows stand at, and before the snapshot. We read them from a copy of the
 * slot.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "catalog/position.h"
#include "refresh/reconcile.h"

typedef struct InFlight
{
	Decoder decoder; /* must be first */
	Bookmark bookmark;
	SourceSnapshot *snapshot;
	List *tables;
	Position applied;
	bool unapplied; /* the transaction being read */
	bool truncated;
	Change *change; /* the last one read for our table */
} InFlight;

static bool
is_for_table(const InFlight *flight, const Change *change)
{
	ListCell *cell;

	foreach (cell, flight->tables)
	{
		const PublishedTable *table = lfirst(cell);

		if (span_equal(change->table, span_of(table->name)) &&
			span_equal(change->schema, span_of(table->schema)))
			return true;
	}
	return false;
}

static void
on_change(Decoder *decoder, Change *change)
{
	InFlight *flight = (InFlight *) decoder;

	if (change->kind == CHANGE_BEGIN)
		flight->unapplied =
			position_compare(change->position, flight->applied) > 0;
	if (change->kind >= CHANGE_BEGIN || !flight->unapplied ||
		!is_for_table(flight, change))
		return;
	if (change->kind == CHANGE_TRUNCATE)
		flight->truncated = true;
	else
		flight->change = change;
}

static Bookmark *
on_bookmark(Decoder *decoder)
{
	return &((InFlight *) decoder)->bookmark;
}

InFlight *
in_flight_create(SourceSnapshot *snapshot, List *tables, Position applied)
{
	InFlight *flight = palloc(sizeof(InFlight));

	*flight =
		(InFlight){.snapshot = snapshot, .tables = tables, .applied = applied};
	decoder_init(&flight->decoder, CHOICE_PGOUTPUT, on_change);
	flight->decoder.encoding = GetDatabaseEncoding();
	flight->decoder.bookmark = on_bookmark;
	return flight;
}

/* Reads the changes of other tables, too, so it must not keep them. */
static Change *
read_change(InFlight *flight)
{
	MemoryContext window = CurrentMemoryContext;
	MemoryContext scratch =
		AllocSetContextCreate(window, "replapply change in flight",
							  ALLOCSET_SMALL_SIZES);
	Span line;

	flight->change = NULL;
	MemoryContextSwitchTo(scratch);
	while (flight->change == NULL &&
		   connection_next_line(flight->snapshot->connection, &line))
	{
		char *message;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(scratch);
		message = palloc(line.len / 2);
		decode_bytes(&flight->decoder,
					 (Span){message,
							(int) hex_decode(line.data, line.len, message)});
	}
	MemoryContextSwitchTo(window);
	return flight->change;
}

static bool
next_change(Reconcile *r, Pair *pair)
{
	const Change *change = read_change(r->in_flight);

	if (change)
		pair->change = *change;
	return change != NULL;
}

/* Not in a block that can be undone, so this may spool at once. */
static void
spool_mark(Reconcile *r, Target *target, const Row *row)
{
	if (row->cells == NULL)
		return;
	if (!r->keyless && !row_has_key(target, row))
		r->all_in_flight = true;
	else
	{
		ResourceOwner resources = CurrentResourceOwner;
		Pair mark = {.order = pairing_hash(r, target, row),
					 .sequence = -1,
					 .in_flight = true};

		CurrentResourceOwner = target->ws->caller_resources;
		spool_put(r->local_rows, &mark);
		CurrentResourceOwner = resources;
	}
}

static void
mark_rows(Reconcile *r, Pair *pair, Table *table)
{
	Row old;
	Row new;

	bind_change(table->target, &pair->change, &old, &new);
	spool_mark(r, table->target, &old);
	if (old.cells && new.cells)
		new = row_overlay(table->target, &old, &new);
	spool_mark(r, table->target, &new);
}

void
spool_in_flight(Reconcile *r)
{
	snapshot_copy_changes(r->in_flight->snapshot);
	run_stage(r, PHASE_SORTING, next_change, mark_rows, NULL);
	r->all_in_flight |= r->in_flight->truncated;
}
