/*
 * held.c
 *		Which tables have changes that the stream has passed, but not applied.
 *
 * Such a change is parked or queued. A comparison lists their tables while the
 * stream is paused, just before it takes its snapshot of the local rows. So a
 * change that is not listed is in those rows, or is still in flight.
 */
#include "postgres.h"

#include "apply/route.h"
#include "catalog/table_load.h"
#include "refresh/load.h"
#include "source/worker.h"

/* List the tables whose changes the stream is parking. */
List *
tables_with_parked(const char *stream)
{
	List *relids = NIL;

	foreach_ptr (const StoredLoad, load, table_loads_read(stream))
		if (load_is_parked(load))
			relids = lappend_oid(relids, load->relid);
	return relids;
}

/* The table that a retry would find for a change that was queued without one. */
static Oid
route_queued(const Stream *stream, const FailedChange *failed)
{
	const Change *change;
	Oid relid = InvalidOid;

	scratch_begin("replapply queued changes");
	change = queue_decode(failed, AccessShareLock);
	if (change && change->table.data)
		relid = route_to_target(stream, span_cstring(change->schema),
								span_cstring(change->table), true);
	scratch_end();
	return relid;
}

/* List the tables that have changes in the stream's failure queue. */
List *
tables_with_queued(const Stream *stream)
{
	List *relids = NIL;

	foreach_ptr (const FailedChange, failed, failed_read_all(stream->name))
	{
		Oid relid = OidIsValid(failed->relid) ? failed->relid :
												route_queued(stream, failed);

		CHECK_FOR_INTERRUPTS();
		if (OidIsValid(relid))
			relids = list_append_unique_oid(relids, relid);
	}
	return relids;
}

/* The TableLoads that may share rows with any of the tables; some repeatedly. */
static List *
loads_overlapping(const Load *load, const List *relids)
{
	List *tables = NIL;

	foreach_oid (relid, relids)
		foreach_oid (member, table_and_partitions(relid, NoLock))
			tables = list_concat(tables, loads_fed_by(load, member));
	return tables;
}

/* Note in each of a load's tables whether it has such changes. */
void
note_held_changes(const Load *load)
{
	foreach_ptr (TableLoad, table, loads_overlapping(load, load->parked))
		table->is_parked = true;
	foreach_ptr (TableLoad, table, loads_overlapping(load, load->queued))
		table->has_queued = true;
}

/*
 * Refuse to refresh a table that is being loaded, since either would undo the
 * other. A load that has been refused has only parked changes left, and the
 * boundary of a refresh from the source holds for those.
 */
void
require_no_load(const char *stream, Oid relid, bool is_from_source)
{
	foreach_ptr (const StoredLoad, load, loads_around(stream, relid))
		if (load_is_parked(load) && !(load->step == STEP_RELEASE &&
									  is_from_source && load->relid == relid))
			report_being_loaded(stream, load->relid);
}
