/*
 * parked.c
 *		The changes that wait for their table to be loaded.
 *
 * These are the rows of replapply.parked. They commit with the stream's
 * position, and go in the transaction that applies them.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "commands/sequence.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/position.h"
#include "catalog/store.h"
#include "catalog/table_load.h"

enum
{
	COL_STREAM,
	COL_RELATION,
	COL_ID,
	COL_TARGET,
	COL_POSITION,
	COL_COMMITTED_AT,
	COL_XID,
	COL_CHANGE,
	COLUMNS
};

/* Park a change, after all the others of the table that is being loaded. */
void
parked_insert(const char *stream, Oid relid, const ParkedChange *parked)
{
	Datum values[COLUMNS] =
		{CStringGetTextDatum(stream),
		 ObjectIdGetDatum(relid),
		 Int64GetDatum(nextval_internal(store_relid("parked_id_seq"), false)),
		 ObjectIdGetDatum(parked->target),
		 LSNGetDatum(parked->position),
		 TimestampTzGetDatum(parked->committed_at),
		 TransactionIdGetDatum(parked->xid),
		 PointerGetDatum(cstring_to_text_with_len(parked->record.data,
												  parked->record.len))};
	bool nulls[COLUMNS] = {[COL_COMMITTED_AT] = parked->committed_at == 0};

	store_insert("parked", values, nulls);
}

/*
 * Offer a table's parked changes in order, until take returns false.  Each one
 * that is taken is deleted.  Its record lasts only for that call.
 */
void
parked_take(const char *stream, Oid relid,
			bool (*take)(void *arg, const ParkedChange *parked), void *arg)
{
	Datum keys[] = {CStringGetTextDatum(stream), ObjectIdGetDatum(relid)};
	bool taken = true;
	StoreScan scan;

	store_scan_begin(&scan, "parked", RowExclusiveLock, lengthof(keys), keys);
	PushActiveSnapshot(scan.snapshot); /* for TOAST */
	while (taken && store_scan_next(&scan))
	{
		char *record = store_scan_text(&scan, COL_CHANGE);

		taken = take(arg,
					 &(ParkedChange){DatumGetObjectId(scan.values[COL_TARGET]),
									 DatumGetLSN(scan.values[COL_POSITION]),
									 store_scan_time(&scan, COL_COMMITTED_AT),
									 DatumGetTransactionId(scan.values[COL_XID]),
									 span_of(record)});
		if (taken)
			simple_heap_delete(scan.rel, &scan.tuple->t_self);
		pfree(record);
	}
	PopActiveSnapshot();
	store_scan_end(&scan);
}

/* Is any change still parked that the source committed up to this position? */
bool
parked_exist_up_to(const char *stream, XLogRecPtr position)
{
	return store_has_stream("parked", stream) &&
		   sql_any("SELECT FROM replapply.table_load l WHERE stream = $1 AND $2::pg_lsn >= (SELECT position FROM replapply.parked"
				   " WHERE (stream, relation) = (l.stream, l.relation) ORDER BY id LIMIT 1) LIMIT 1",
				   stream, lsn_text(position));
}

/* Is any change parked for this table? */
bool
parked_exist_for(const char *stream, Oid relid)
{
	return store_has_row("parked", stream, relid);
}

/* Warn of the tables whose loads, and parked changes, are being given up. */
void
parked_warn_of_loss(const char *stream)
{
	char **row =
		sql_run("SELECT count(*), min(relation::text), (SELECT count(*) FROM replapply.parked WHERE stream = $1)"
				" FROM replapply.table_load WHERE stream = $1 AND step NOT IN ('waiting', 'refused')",
				stream)
			.rows[0];
	int ntables = pg_strtoint32(row[0]);

	if (ntables > 0)
		ereport(WARNING,
				errmsg_plural("stream \"%s\" leaves %d table not fully loaded",
							  "stream \"%s\" leaves %d tables not fully loaded",
							  ntables, stream, ntables),
				errdetail("The first is %s. Parked changes that will never be applied: %s.",
						  row[1], row[2]));
}
