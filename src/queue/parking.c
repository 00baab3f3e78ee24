/*
 * parking.c
 *		Set aside the changes to tables that are being loaded.
 *
 * They leave the window before anything is applied or queued, and without a
 * lock on their table, which a load may hold for hours. loader/catch_up.c
 * applies them later.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "apply/route.h"
#include "catalog/table_load.h"
#include "format/decode.h"
#include "queue/queue.h"

typedef struct Parking
{
	Applier *applier;
	bool follows;
	MemoryContext scratch;

	/* The last change, and where it went. */
	const Change *last;
	Oid target;
	Oid loading;
} Parking;

static void
find_target(Parking *parking, const Change *change)
{
	const Change *last = parking->last;

	if (last && last->relid == change->relid &&
		span_equal(last->table, change->table) &&
		span_equal(last->schema, change->schema))
		return;
	parking->last = change;
	parking->target = OidIsValid(change->relid) ?
						  change->relid :
						  route_to_target(parking->applier->stream,
										  span_cstring(change->schema),
										  span_cstring(change->table), true);
	parking->loading = table_being_loaded(parking->applier, parking->target);
}

/* Returns whether the change has been parked. */
static bool
park_change(void *arg, const Change *change)
{
	Parking *parking = arg;
	const char *stream = parking->applier->stream->name;

	if (change->kind == CHANGE_COMMIT)
		return false;
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(parking->scratch);
	find_target(parking, change);
	if (!OidIsValid(parking->loading))
		return false;

	/* A parked change is applied with the rights of the stream's owner. */
	if (!parking->follows)
		report_being_loaded(stream, parking->loading);
	Assert(change->position.kind == POSITION_LSN);
	parked_insert(stream, parking->loading,
				  &(ParkedChange){parking->target, change->position.low,
								  change->committed_at, change->xid,
								  span_of(change_serialize(change))});
	applier_count(parking->applier, change, OUTCOME_APPLIED);
	return true;
}

/*
 * Take the changes to tables that are being loaded out of the window.  Only
 * those that our own connection brings can be parked; others are an error.
 */
void
park_changes(Applier *applier, Window *window, bool follows)
{
	Parking parking = {applier, follows};
	MemoryContext previous;

	if (applier->mode.purpose != PURPOSE_APPLY || applier->mode.load ||
		OidIsValid(applier->mode.catches_up) || !any_table_being_loaded(applier))
		return;
	parking.scratch = context_create(CurrentMemoryContext, "replapply parking");
	previous = MemoryContextSwitchTo(parking.scratch);
	window_remove(window, park_change, &parking);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(parking.scratch);
}
