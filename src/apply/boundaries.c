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

typedef struct KnownBoundaries
{
	const Applier *applier;
	IdMap by_table;
} KnownBoundaries;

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
find_boundaries(KnownBoundaries *known, Oid relid)
{
	const Stream *stream = known->applier->stream;
	Boundaries *found = id_map_get(&known->by_table, relid);
	Boundaries read;
	ListCell *cell;

	if (found)
		return found;
	read.own = read.latest = boundary_of(stream, relid);
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		foreach (cell, find_all_inheritors(relid, NoLock, NULL))
		{
			Position boundary = boundary_of(stream, lfirst_oid(cell));

			if (read.latest.kind == POSITION_NONE ||
				position_is_covered(read.latest, boundary))
				read.latest = boundary;
		}
	found = MemoryContextAlloc(known->by_table.context, sizeof(Boundaries));
	*found = read;
	id_map_put(&known->by_table, relid, found);
	return found;
}

/*
 * Has a refresh loaded the table, or a partition of it, past the current
 * change?
 */
bool
boundaries_cover(void *arg, Oid relid)
{
	KnownBoundaries *known = arg;
	const Applier *applier = known->applier;
	const Boundaries *boundaries;
	Position position = {POSITION_NONE};

	if (applier->current)
		position = applier->current->position;
	else if (applier->checking_deferred)
		position = applier->ending;
	if (position.kind == POSITION_NONE || applier->stream->ntables == 0)
		return false;

	boundaries = find_boundaries(known, relid);
	return position_is_covered(position, boundaries->own) ||
		   position_is_covered(position, boundaries->latest);
}

/* Make the argument of boundaries_cover(). Call in the applier's context. */
void *
boundaries_create(const Applier *applier)
{
	KnownBoundaries *known = palloc(sizeof(KnownBoundaries));

	*known = (KnownBoundaries){applier, {CurrentMemoryContext}};
	return known;
}
