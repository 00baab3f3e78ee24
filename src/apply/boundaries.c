/*
 * boundaries.c
 *		Tell storage/ which tables a refresh has loaded past the current change.
 *
 * The stream passes over such a table's changes, so nothing that is done to
 * another table may remove its rows, or be judged by them.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"

#include "apply/applier.h"
#include "catalog/position.h"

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
	if (position.kind == POSITION_NONE || applier->stream->ntables == 0)
		return false;

	boundaries = find_boundaries(applier, relid);
	return position_is_covered(position, boundaries->own) ||
		   position_is_covered(position, boundaries->latest);
}
