/*
 * tombstone.c
 *		The generations that have been deleted, by key.
 *
 * A generation is one life of a key, from its insert to its delete.
 *
 * No row may live at or below its key's tombstone, and there is no row to lock
 * while an insert races a delete. So each side writes first and looks second,
 * seeing uncommitted rows, and at least one meets the other: a delete writes
 * the tombstone and then finds the row, and an insert writes the row and then
 * calls tombstone_check_race().
 *
 * A tombstone with no key is the table's horizon, the highest one purged.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "multiwriter/multiwriter.h"

/* A scan of one key's tombstones, committed or not. */
typedef struct Probe
{
	Target *shape;
	const Row *row; /* NULL for the horizon */
	TombstoneScan *scan;
	StoredTombstone found;
	Stamp generation; /* of that one */
} Probe;

/*
 * Hash a row's key, so that equal keys agree.  This is stored: never change
 * it.
 */
int64
tombstone_hash(Target *shape, const Row *row)
{
	uint64 hash = 1;

	for (int k = 0; k < shape->nkey; k++)
	{
		Column *column = &shape->columns[shape->key[k]];
		Datum value = row->values[shape->key[k]];
		FmgrInfo *function = &column_type(column)->hash_extended_proc_finfo;

		if (row->nulls[shape->key[k]])
			continue;
		if (OidIsValid(function->fn_oid))
			hash = DatumGetUInt64(
				FunctionCall2Coll(function, column->attr->attcollation, value,
								  UInt64GetDatum(hash)));
		else if (column->attr->attbyval)
			hash = hash_bytes_uint32_extended((uint32) value, hash);
	}
	return (int64) hash;
}

/*
 * Is this a common type of key whose text depends on no setting?  If so, an
 * application's DELETE need not pay for fixing the settings.
 */
static bool
ignores_settings(Oid type)
{
	return type == INT4OID || type == INT8OID || type == UUIDOID ||
		   type == TEXTOID || type == VARCHAROID;
}

static Datum
write_key(const Target *shape, const Row *row)
{
	Datum *texts = palloc(shape->nkey * sizeof(Datum));
	int guc_level = 0;

	for (int k = 0; k < shape->nkey; k++)
	{
		const Column *column = &shape->columns[shape->key[k]];

		if (row->nulls[shape->key[k]])
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("key column \"%s\" of multiwriter table %s is null",
						   column->name, target_name(shape)));
		if (guc_level == 0 && !ignores_settings(column->base_type))
		{
			guc_level = NewGUCNestLevel();
			pin_value_settings();
		}
		texts[k] = CStringGetTextDatum(
			type_print(column->base_type, row->values[shape->key[k]]));
	}
	if (guc_level != 0)
		AtEOXact_GUC(false, guc_level);
	return PointerGetDatum(
		construct_array(texts, shape->nkey, TEXTOID, -1, false, TYPALIGN_INT));
}

/* A stored key can go bad, as when an enum's label is renamed. */
static void
describe_reading(void *arg)
{
	errcontext("tombstone of table \"%s\", which repl_purge() can remove",
			   get_rel_name(((const Target *) arg)->relid));
}

static Row
read_key(const Target *shape, Datum key)
{
	ErrorContextCallback context = {error_context_stack, describe_reading,
									unconstify(Target *, shape)};
	Row row = row_create(shape);
	int guc_level = NewGUCNestLevel();
	Datum *texts;
	int count;

	error_context_stack = &context;
	pin_text_styles();
	deconstruct_array(DatumGetArrayTypeP(key), TEXTOID, -1, false, TYPALIGN_INT,
					  &texts, NULL, &count);
	for (int k = 0; k < Min(count, shape->nkey); k++)
	{
		int column = shape->key[k];

		row.values[column] = type_read(shape->columns[column].base_type, -1,
									   TextDatumGetCString(texts[k]));
		row.nulls[column] = false;
	}
	AtEOXact_GUC(false, guc_level);
	error_context_stack = context.previous;
	return row;
}

/* kept is a scan to use again, or NULL. */
static void
probe_begin(Probe *probe, Versioning *versioning, const Row *row,
			TombstoneScan *kept)
{
	int64 hash = row ? tombstone_hash(versioning->table, row) : HORIZON_HASH;

	probe->shape = versioning->table;
	probe->row = row;
	probe->scan = kept ? kept : tombstone_scan_begin(versioning->root, hash);
	if (kept)
		tombstone_scan_restart(kept, versioning->root, hash);
}

static bool
probe_next(Probe *probe)
{
	while (tombstone_scan_next(probe->scan, &probe->found))
	{
		Row key;

		if ((probe->found.key == (Datum) 0) != (probe->row == NULL))
			continue;
		if (probe->row)
			key = read_key(probe->shape, probe->found.key);
		if (probe->row && !row_same_key(probe->shape, &key, probe->row))
			continue;
		probe->generation =
			row_version_read(probe->found.version, false).generation;
		return true;
	}
	return false;
}

/*
 * Is there a committed tombstone of that generation, or of a later one?  Those
 * of earlier ones are deleted on the way, to keep scans short.
 */
static bool
probe_knows(Probe *probe, Stamp generation)
{
	bool knows = false;

	while (probe_next(probe))
	{
		if (TransactionIdIsValid(probe->found.writer))
			continue;
		if (stamp_compare(probe->generation, generation) >= 0)
			knows = true;
		else if (!probe->found.is_ours)
			tombstone_scan_try_delete(probe->scan);
	}
	return knows;
}

/* Returns true if there was no tombstone to probe. */
static bool
probe_insert(Probe *probe, Stamp generation)
{
	return tombstone_scan_insert(probe->scan,
								 probe->row ?
									 write_key(probe->shape, probe->row) :
									 (Datum) 0,
								 row_version_write(&(RowVersion){generation}),
								 generation.time);
}

/*
 * Record that a generation of the row's key is deleted, unless a committed
 * tombstone already says so; returns false then.  With no row, raise the
 * table's horizon.
 */
bool
tombstone_write(Versioning *versioning, const Row *row, Stamp generation)
{
	Probe probe;
	bool is_new;

	tombstones_lock(versioning->root, RowExclusiveLock);
	probe_begin(&probe, versioning, row, NULL);
	is_new = !probe_knows(&probe, generation);
	if (is_new)
		(void) probe_insert(&probe, generation);
	tombstone_scan_end(probe.scan);
	return is_new;
}

/*
 * Like tombstone_write(), but faster, for a generation that is believed to live.
 * If it does not, this has written a needless tombstone, and returns false.
 */
bool
tombstone_write_unprobed(Versioning *versioning, const Row *row,
						 Stamp generation, TombstoneScan *kept)
{
	Probe probe;
	bool is_new;

	tombstones_lock(versioning->root, RowExclusiveLock);
	probe_begin(&probe, versioning, row, kept);
	is_new =
		probe_insert(&probe, generation) || !probe_knows(&probe, generation);
	if (kept == NULL)
		tombstone_scan_end(probe.scan);
	return is_new;
}

/* Has that generation been deleted?  This waits for whoever is deleting it. */
bool
tombstone_covers(Versioning *versioning, const Row *row, Stamp generation)
{
	for (;;)
	{
		TransactionId writer = InvalidTransactionId;
		bool covers = false;
		Probe probe;

		probe_begin(&probe, versioning, row, NULL);
		while (!covers && probe_next(&probe))
		{
			if (stamp_compare(probe.generation, generation) < 0)
				continue;
			writer = probe.found.writer;
			covers = !TransactionIdIsValid(writer);
		}
		tombstone_scan_end(probe.scan);
		if (!TransactionIdIsValid(writer))
			return covers;
		XactLockTableWait(writer, NULL, NULL, XLTW_None);
	}
}

/*
 * Return the time of the highest generation that has been purged, or
 * NO_HORIZON.  Look at a key's tombstones before calling this, since a purge
 * replaces them with the horizon.
 */
TimestampTz
tombstone_horizon(const Versioning *versioning)
{
	return tombstones_horizon(versioning->root);
}

/* Return the time that a new generation of the row's key must be above. */
TimestampTz
tombstone_ceiling(Versioning *versioning, const Row *row)
{
	TimestampTz ceiling = 0;
	TimestampTz horizon;
	Probe probe;

	probe_begin(&probe, versioning, row, NULL);
	while (probe_next(&probe))
		ceiling = Max(ceiling, probe.generation.time);
	tombstone_scan_end(probe.scan);
	horizon = tombstone_horizon(versioning);
	return Max(ceiling, horizon);
}

/*
 * Raise a serialization failure if another transaction has deleted this or a
 * later generation of a row that was just written.  This must not wait, since
 * the deleter may be waiting for us.
 */
void
tombstone_check_race(Versioning *versioning, const Row *row)
{
	Probe probe;

	probe_begin(&probe, versioning, row, NULL);
	while (probe_next(&probe))
		if (!probe.found.is_ours &&
			stamp_compare(probe.generation,
						  version_of_row(versioning, row).generation) >= 0)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to concurrent delete"),
					errdetail("While a row was being written to multiwriter table %s, a later row with its key was deleted.",
							  target_name(probe.shape)),
					errhint("The transaction might succeed if retried."));
	tombstone_scan_end(probe.scan);
}

static int64
hash_stored_key(void *shape, Datum key)
{
	Row row = read_key(shape, key);

	return tombstone_hash(shape, &row);
}

/*
 * Compute the hash of every tombstone again.  After a restore a key may hash
 * differently, as when an enum's labels have new OIDs.
 */
void
tombstones_rehash(void)
{
	foreach_oid (relid, tombstones_tables())
	{
		Options options = {0};
		Versioning *versioning;
		Workspace ws;

		if (multiwriter_root(relid) != relid)
			continue;
		workspace_init(&ws, (WorkspaceArgs){0});
		workspace_enter(&ws);
		versioning =
			versioning_build(target_open(&ws, relid, &options)->open->rel);
		tombstones_set_hashes(relid, hash_stored_key, versioning->table);
		workspace_close(&ws);
	}
}
