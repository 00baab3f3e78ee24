/*
 * sightings.c
 *		What a follower has seen of the source's tables, until it is judged.
 *
 * A sighting commits with the batch that it was made in, so no crash loses it.
 */
#include "postgres.h"

#include "utils/pg_lsn.h"

#include "catalog/position.h"
#include "catalog/source_tables.h"
#include "catalog/store.h"

enum
{
	COL_STREAM,
	COL_KIND,
	COL_SCHEMA,
	COL_NAME,
	COL_OID,
	COL_XID,
	COL_POSITION,
	COL_LEAF,
	COL_COLUMNS,
	COL_ANCESTORS,
	COL_TARGET,
	COL_TARGET_HAD_ROWS,
	COLUMNS
};

static const char *const kind_names[] = {"table",	 "leaf",
										 "truncate", "partial_truncate",
										 "skip",	 "unplaced"};

/* Store a sighting. */
void
sighting_add(const char *stream, const Sighting *sighting)
{
	Datum values[COLUMNS] = {
		[COL_STREAM] = CStringGetTextDatum(stream),
		[COL_SCHEMA] = CStringGetTextDatum(sighting->name.schema),
		[COL_NAME] = CStringGetTextDatum(sighting->name.name),
		[COL_KIND] = CStringGetTextDatum(kind_names[sighting->kind]),
		[COL_OID] = ObjectIdGetDatum(sighting->oid),
		[COL_XID] = TransactionIdGetDatum(sighting->xid),
		[COL_POSITION] = LSNGetDatum(sighting->position),
		[COL_LEAF] = ObjectIdGetDatum(sighting->leaf),
		[COL_COLUMNS] = text_array_of(sighting->columns, 1),
		[COL_ANCESTORS] = table_names_array(sighting->ancestors),
		[COL_TARGET] = ObjectIdGetDatum(sighting->target),
		[COL_TARGET_HAD_ROWS] = BoolGetDatum(sighting->target_had_rows),
	};
	bool nulls[COLUMNS] = {0};

	store_insert("sighting", values, nulls);
}

static Sighting *
sighting_of_row(const StoreScan *scan)
{
	const Datum *values = scan->values;
	const char *kind = store_scan_text(scan, COL_KIND);
	Sighting sighting = {
		.name = {store_scan_text(scan, COL_SCHEMA),
				 store_scan_text(scan, COL_NAME)},
		.oid = DatumGetObjectId(values[COL_OID]),
		.xid = DatumGetTransactionId(values[COL_XID]),
		.position = DatumGetLSN(values[COL_POSITION]),
		.leaf = DatumGetObjectId(values[COL_LEAF]),
		.columns = text_array_items(values[COL_COLUMNS]),
		.ancestors = table_names_of_array(values[COL_ANCESTORS]),
		.target = DatumGetObjectId(values[COL_TARGET]),
		.target_had_rows = DatumGetBool(values[COL_TARGET_HAD_ROWS]),
	};

	for (int i = 0; i < (int) lengthof(kind_names); i++)
		if (strcmp(kind, kind_names[i]) == 0)
			sighting.kind = i;
	return palloc_copy(sighting);
}

static int
compare_positions(const ListCell *a, const ListCell *b)
{
	const Sighting *first = lfirst(a);
	const Sighting *second = lfirst(b);

	if (first->position != second->position)
		return first->position < second->position ? -1 : 1;

	/* One transaction may describe a table again after it has written to it. */
	return (int) first->target_had_rows - (int) second->target_had_rows;
}

static List *
read_sightings(int nkeys, const Datum *keys)
{
	List *sightings = NIL;
	StoreScan scan;

	store_scan_begin(&scan, "sighting", AccessShareLock, nkeys, keys);
	while (store_scan_next(&scan))
		sightings = lappend(sightings, sighting_of_row(&scan));
	store_scan_end(&scan);
	list_sort(sightings, compare_positions);
	return sightings;
}

/* List a stream's Sightings, the oldest first. */
List *
sightings_read(const char *stream)
{
	return read_sightings(1, (Datum[]){CStringGetTextDatum(stream)});
}

/* Like sightings_read(), but only those of one kind. */
List *
sightings_of_kind(const char *stream, SightingKind kind)
{
	return read_sightings(2, (Datum[]){CStringGetTextDatum(stream),
									   CStringGetTextDatum(kind_names[kind])});
}

/* Like sightings_of_kind(), but only those of tables that had this name. */
List *
sightings_named(const char *stream, SightingKind kind, TableName name)
{
	return read_sightings(4, (Datum[]){CStringGetTextDatum(stream),
									   CStringGetTextDatum(kind_names[kind]),
									   CStringGetTextDatum(name.schema),
									   CStringGetTextDatum(name.name)});
}

/*
 * Remove the sightings up to a position, except those of some transactions,
 * whose IDs are listed as OIDs.
 */
void
sightings_delete(const char *stream, XLogRecPtr up_to, const List *except_xids)
{
	sql_run("DELETE FROM replapply.sighting WHERE stream = $1 AND position <= $2::pg_lsn AND xid <> ALL ($3::xid[])",
			stream, lsn_text(up_to), oids_text(except_xids));
}
