/*
 * request.c
 *		Choose the tables to load.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "utils/lsyscache.h"

#include "catalog/source_tables.h"
#include "loader/loader.h"
#include "source/worker.h"

/*
 * The table that is loaded for a target: the topmost one above it that is a
 * target too, or that keeps its tombstones.  So no two loads share a row.
 */
static Oid
load_unit(const IdMap *targets, Oid relid)
{
	Oid unit = multiwriter_root(relid);

	if (OidIsValid(unit))
		return unit;
	unit = relid;
	foreach_oid (ancestor, get_rel_relispartition(relid) ?
							   get_partition_ancestors(relid) :
							   NIL)
		if (id_map_get(targets, ancestor))
			unit = ancestor;
	return unit;
}

/*
 * List the tables to load so that these get their rows.  It is an error if the
 * stream has no source for one.
 */
List *
loadable_tables(const char *stream, const List *relids)
{
	IdMap targets = {CurrentMemoryContext};
	List *units = NIL;

	foreach_oid (target, source_tables_targets(stream, VERDICTS_ALL))
		id_map_put(&targets, target, &targets);
	foreach_ptr (const StoredLoad, load, table_loads_read(stream))
		id_map_put(&targets, load->relid, &targets);
	foreach_oid (relid, relids)
	{
		Oid top = load_unit(&targets, relid);
		int before = list_length(units);

		foreach_oid (part, table_and_partitions(top, NoLock))
			if (id_map_get(&targets, part))
				units = lappend_oid(units, load_unit(&targets, part));
		if (list_length(units) == before)
			report_no_source_table(stream, relid);
	}
	list_sort(units, list_oid_cmp);
	list_deduplicate_oid(units);
	return units;
}

/* Under load_tables => 'auto', ask for each stale table that has no load yet. */
void
request_stale_tables(const Stream *stream)
{
	List *stale;

	if (!stream_loads_by_itself(stream))
		return;
	stale = loadable_tables(stream->name,
							stale_tables(stream->name,
										 table_loads_read(stream->name)));
	if (stale != NIL)
		table_loads_request(stream->name, stale);
}
