/*
 * boundaries.c
 *		Tell storage/ which tables a refresh has loaded past the current change.
 *
 * The stream passes over such a table's changes, so nothing that is done to
 * another table may remove its rows, or be judged by them.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"

#include "apply/applier.h"
#include "catalog/position.h"
#include "catalog/table_load.h"

/* Where the last refreshes read the source; POSITION_NONE if there was none. */
typedef struct Boundaries
{
	Position own;
	Position latest; /* of the table and its partitions */
} Boundaries;

static Position
boundary_of(const Stream *stream, Oid relid)
{
	Options options;

	stream_table_options(stream, relid, &options);
	return options.loaded_until;
}

/*
 * Look up a table's boundaries.  Foreign keys ask for every row, so cache them.
 */
static const Boundaries *
find_boundaries(Applier *applier, Oid relid)
{
	const Stream *stream = applier->stream;
	Boundaries *found = id_map_get(&applier->boundaries, relid);
	Boundaries read;

	if (found)
		return found;
	read.own = read.latest = boundary_of(stream, relid);
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		foreach_oid (member, find_all_inheritors(relid, NoLock, NULL))
		{
			Position boundary = boundary_of(stream, member);

			if (read.latest.kind == POSITION_NONE ||
				position_is_covered(read.latest, boundary))
				read.latest = boundary;
		}
	found = MemoryContextAlloc(applier->context, sizeof(Boundaries));
	*found = read;
	id_map_put(&applier->boundaries, relid, found);
	return found;
}

/*
 * Are the changes of any table being parked?  A loader changes that only while
 * it holds the stream's position, so the answer lasts for the call.
 */
bool
any_table_being_loaded(Applier *applier)
{
	if (applier->loading.context == NULL &&
		applier->stream->options.value[OPT_CONNINFO])
	{
		applier->loading = (IdMap){applier->context};
		foreach_ptr (const StoredLoad, load,
					 table_loads_read(applier->stream->name))
			if (load_is_parked(load))
				id_map_put(&applier->loading, load->relid, applier);
	}
	return applier->loading.hash != NULL;
}

/* Note that this very call has begun to park a table's changes. */
void
applier_note_parking(Applier *applier)
{
	applier->loading = (IdMap){0};
}

/*
 * The table, or the one above it, that is being loaded; InvalidOid if none is.
 */
Oid
table_being_loaded(Applier *applier, Oid relid)
{
	if (!any_table_being_loaded(applier))
		return InvalidOid;
	foreach_oid (member, lcons_oid(relid, get_rel_relispartition(relid) ?
											  get_partition_ancestors(relid) :
											  NIL))
		if (id_map_get(&applier->loading, member))
			return member;
	return InvalidOid;
}

/* Refuse to write a table that is being loaded. */
void
report_being_loaded(const char *stream, Oid relid)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg("table %s is being loaded by stream \"%s\"",
				   qualified_name(relid), stream),
			errhint(
				"Wait for the load with repl_load(), or see it in repl_stream_tables."));
}

/*
 * Has a refresh loaded the table, or a partition of it, past the current
 * change?  arg is the Applier.
 */
bool
boundaries_cover(void *arg, Oid relid)
{
	Applier *applier = arg;
	const Boundaries *boundaries;
	Position position = {POSITION_NONE};

	if (applier->current)
		position = applier->current->position;
	else if (applier->checking_deferred)
		position = applier->ending;
	if (position.kind == POSITION_NONE)
		return false;

	/* A table's parked changes are older than every other table's rows. */
	if (OidIsValid(applier->mode.catches_up))
		return table_being_loaded(applier, relid) != applier->mode.catches_up;
	if (OidIsValid(table_being_loaded(applier, relid)))
		return true;
	if (applier->stream->ntables == 0)
		return false;

	boundaries = find_boundaries(applier, relid);
	return position_is_covered(position, boundaries->own) ||
		   position_is_covered(position, boundaries->latest);
}
