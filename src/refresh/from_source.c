/*
 * from_source.c
 *		What makes a load from a stream's source exact.
 *
 * The stream is paused, and the source is read at a boundary that is not
 * before the stream's position. The boundary commits with the load, and the
 * stream passes over the table's changes up to it.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/origin.h"
#include "catalog/table_load.h"
#include "refresh/load.h"
#include "source/attach.h"
#include "source/record.h"

/*
 * Pause the stream and take the snapshot, for tables that the caller lists.  A
 * writer's pause lasts until the transaction ends.
 */
Load *
load_open(const RefreshRequest *request)
{
	const char *stream = request->stream;
	Load *load = palloc0(sizeof(Load));

	load->request = request;
	stream_require_owner(stream_get(stream));
	source_require_attached(stream_get(stream));
	show_phase(request->relid, request->writes, PHASE_SNAPSHOT);
	stream_lock(stream, STREAM_LOCK_USE, 0, ExclusiveLock);

	/* A background load goes on.  If it ends after this, we have listed it. */
	if (request->report || request->writes)
		load->parked = tables_with_parked(stream);
	load->snapshot = snapshot_connect(stream_get(stream));
	load->applied = bookmark_position(stream, "");
	load->tables_by_oid = (IdMap){CurrentMemoryContext};

	if (request->writes)
		load->deltas = deltas_watch(load->snapshot->stream, request->relid);
	else
	{
		/* A reader needs the pause only to note where the local rows stand. */
		if (request->report || !request->delete_extra)
			snapshot_copy_slot(load->snapshot);
		if (!OidIsValid(request->relid))
			load->queued = tables_with_queued(load->snapshot->stream);
		load->local = RegisterSnapshot(GetLatestSnapshot());
		stream_unlock(stream, STREAM_LOCK_USE, ExclusiveLock);
	}
	snapshot_take(load->snapshot);
	return load;
}

/* Like load_open(), and list the request's table, or all if it names none. */
Load *
load_begin(const RefreshRequest *request)
{
	Load *load = load_open(request);

	load_list_tables(load, OidIsValid(request->relid) ?
							   list_make1_oid(request->relid) :
							   NIL);
	if (OidIsValid(request->relid) &&
		((TableLoad *) linitial(load->tables))->sources == NIL)
		report_no_source_table(request->stream, request->relid);
	return load;
}

/*
 * List tables to be read from a snapshot that a loader has taken.  The stream
 * goes on, parking their changes, and the loader stores their boundary.
 */
Load *
load_attach(const RefreshRequest *request, SourceSnapshot *snapshot,
			const List *relids)
{
	Load *load = palloc_copy(
		(Load){request, snapshot, .tables_by_oid = {CurrentMemoryContext}});

	if (relids != NIL)
		load_list_tables(load, relids);
	return load;
}

/* Add some of its source's rows to a table; see reconcile_append(). */
OutcomeCounts
load_append(Load *load, const TableLoad *table, List *parts, bool may_meet)
{
	Reconcile *r = reconcile_begin(load->request, table->relid);

	r->source = rows_of_snapshot(load->snapshot, parts, "");
	return reconcile_append(r, may_meet);
}

/*
 * Check the deltas and read the changes in flight.  This locks tables, so check
 * rights first.
 */
void
load_prepare(Load *load)
{
	const RefreshRequest *request = load->request;
	bool needs_in_flight = false;

	note_held_changes(load);
	foreach_ptr (const TableLoad, table, request->writes ? load->tables : NIL)
		if (table->is_parked)
			require_no_load(request->stream, table->relid, true);
	foreach_oid (relid, request->writes ?
							targets_behind(load->snapshot->connection,
										   load->snapshot->stream) :
							NIL)
		if (id_map_get(&load->tables_by_oid, relid))
			ThrowErrorData(target_behind_error(request->stream, relid));
	if (load->deltas)
		deltas_check(load->deltas, load->snapshot, load->tables);
	foreach_ptr (TableLoad, table, load->tables)
	{
		table->needs_in_flight = request->report || table->foreign_sums != NIL ||
								 (!request->delete_extra &&
								  !OidIsValid(multiwriter_root(table->relid)));
		needs_in_flight |= table->needs_in_flight;

		/*
		 * A reader's stream runs on, and must not truncate the table under us.
		 * All tables would take too many locks; see compare_all.c.
		 */
		if (load->local && OidIsValid(request->relid))
			lock_table(table->relid, AccessShareLock);
	}
	if (needs_in_flight)
		load->in_flight = in_flight_read(load, request->report != NULL);
}

/* Several source tables must be partitions of one, and share its tombstones. */
static void
open_tombstones(Reconcile *r, SourceSnapshot *snapshot, const List *tables)
{
	Peer peer = peer_inspect(snapshot->connection, linitial(tables));
	ListCell *cell;

	for_each_from (cell, tables, 1)
		if (strcmp(peer_inspect(snapshot->connection, lfirst(cell))
					   .tombstones->subquery,
				   peer.tombstones->subquery) != 0)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot refresh multiwriter table \"%s\" from more than one source table",
						   get_rel_name(r->relid)));
	r->tombstones = rows_of_snapshot(snapshot, list_make1(peer.tombstones), "");
	r->source_has_our_rules =
		merge_rules_equal(peer.rules, merge_rules_of_table(r->relid));
	if (peer.horizon)
		r->horizon = row_version_read(CStringGetTextDatum(peer.horizon), false)
						 .generation.time;
}

/*
 * Reconcile one table, and return the counts.  Tables must be taken in their
 * order.
 */
OutcomeCounts
load_table(Load *load, const TableLoad *table)
{
	Reconcile *r = reconcile_begin(load->request, table->relid);

	r->load = table;
	r->remote = load->snapshot;
	r->snapshot = load->local;
	r->marks.covers_all = table->is_parked && !r->request.writes;
	r->in_flight = table->needs_in_flight ? load->in_flight : NULL;
	r->source =
		rows_of_snapshot(load->snapshot, table->sources, r->request.order_by);
	if (r->request.report == NULL && OidIsValid(multiwriter_root(r->relid)))
		open_tombstones(r, load->snapshot, table->sources);
	return reconcile_run(r);
}

/*
 * Store the boundary for each table, which its partitions inherit.
 * It is done for all tables at once, since any such write makes the
 * next session read every table's options anew.
 */
static void
store_boundary(const Load *load)
{
	const Stream *stream = load->snapshot->stream;
	List *relids = NIL;
	List *sources = NIL;

	foreach_ptr (TableLoad, table_load, load->tables)
	{
		relids = lappend_oid(relids, table_load->relid);
		sources = list_concat(sources, table_load->sources);
	}

	origin_begin_writes(stream->name, "",
						option_bool(&stream->options, OPT_TWO_WAY));
	history_store_timeline(stream->name, &load->snapshot->source);
	table_boundaries_set(stream->name, relids, load->snapshot->boundary);
	if (load->request->delete_extra)
	{
		record_verified(load->snapshot, sources, PROOF_LOADED);
		table_loads_lift_refusal(stream->name, relids);
	}
	origin_end_writes();
}

/* Store the tables' boundary, and close the snapshot. */
void
load_end(Load *load)
{
	if (load->request->writes && load->tables != NIL)
		store_boundary(load);
	if (load->in_flight)
		spool_drop(load->in_flight);
	snapshot_close(load->snapshot);
	UnregisterSnapshot(load->local);
}
