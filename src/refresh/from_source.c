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

#include "apply/route.h"
#include "catalog/position.h"
#include "refresh/reconcile.h"
#include "source/attach.h"
#include "source/peer.h"

/* The pause lasts until the transaction ends.  relid is only for show. */
SourceSnapshot *
pause_and_connect(const char *name, Oid relid, bool writes)
{
	stream_require_owner(stream_get(name));
	source_require_attached(stream_get(name));
	show_phase(relid, writes, PHASE_SNAPSHOT);
	stream_lock(name, STREAM_LOCK_USE, 0, ExclusiveLock);
	return snapshot_connect(stream_get(name));
}

/* The published tables that a target is loaded from. */
List *
sources_among(const SourceSnapshot *snapshot, const List *published, Oid relid)
{
	List *tables = published_for_target(published, relid);

	if (tables == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("stream \"%s\" has no source table for \"%s\"",
					   snapshot->stream->name, get_rel_name(relid)),
				errhint(
					"Add the table to the publication, or set its source with repl_set_table()."));
	if (snapshot->source.same_database)
	{
		ListCell *cell;

		foreach (cell, tables)
		{
			const PublishedTable *table = lfirst(cell);

			route_check_not_source(snapshot->stream, table->target,
								   table->schema, table->name);
		}
	}
	return tables;
}

/* Several source tables must be partitions of one, and share its tombstones. */
void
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
	if (peer.horizon)
		r->horizon = row_version_read(CStringGetTextDatum(peer.horizon), false)
						 .generation.time;
}

/* It is kept as an option, which the table's partitions inherit. */
void
store_boundary(const SourceSnapshot *snapshot, Oid relid)
{
	const char *stream = snapshot->stream->name;

	store_sql("UPDATE replapply.table_options SET options = options - 'loaded_until' WHERE stream = $1 AND relation IN (SELECT relid FROM pg_partition_tree($2::oid))",
			  stream, oid_text(relid));
	store_sql("INSERT INTO replapply.table_options AS t VALUES ($1, $2::oid, jsonb_build_object('loaded_until', $3))"
			  " ON CONFLICT (stream, relation) DO UPDATE SET options = t.options || excluded.options",
			  stream, oid_text(relid),
			  position_text(
				  position_of_number(POSITION_LSN, snapshot->boundary)));
}
