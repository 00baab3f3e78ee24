/*
 * failed.c
 *		The rows of the failure queue.
 *
 * A record is stored as the text that was written for it, since jsonb would
 * change some values.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "commands/sequence.h"
#include "utils/timestamp.h"

#include "catalog/failed.h"
#include "catalog/position.h"
#include "catalog/store.h"

enum
{
	COL_STREAM,
	COL_UNIT,
	COL_ID,
	COL_RELATION,
	COL_KEY,
	COL_CHANGE,
	COL_ORIGINAL,
	COL_SENDER,
	COL_POSITION,
	COL_SQLSTATE,
	COL_MESSAGE,
	COL_DETAIL,
	COL_HINT,
	COL_BLOCKED_BY,
	COL_ATTEMPTS,
	COL_FAILED_AT,
	COL_SOURCE_NAMES, /* not NULL for a change that was queued with a table */
	COLUMNS
};

int64
failed_next_id(void)
{
	return nextval_internal(store_relid("failed_id_seq"), false);
}

void
failed_insert(const FailedChange *failed)
{
	const ErrorData *error = failed->error;
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};
	StoreScan scan;

	store_set_text(values, nulls, COL_STREAM, failed->stream);
	store_set_text(values, nulls, COL_KEY, failed->key);
	store_set_text(values, nulls, COL_CHANGE, failed->record);
	store_set_text(values, nulls, COL_ORIGINAL, NULL);
	store_set_text(values, nulls, COL_POSITION, position_text(failed->position));
	store_set_text(values, nulls, COL_SQLSTATE,
				   error ? unpack_sql_state(error->sqlerrcode) : NULL);
	store_set_text(values, nulls, COL_MESSAGE, error ? error->message : NULL);
	store_set_text(values, nulls, COL_DETAIL, error ? error->detail : NULL);
	store_set_text(values, nulls, COL_HINT, error ? error->hint : NULL);
	store_set_text(values, nulls, COL_SOURCE_NAMES,
				   OidIsValid(failed->relid) ? "{}" : NULL);
	values[COL_UNIT] = Int64GetDatum(failed->unit);
	values[COL_ID] = Int64GetDatum(failed->id);
	values[COL_RELATION] = ObjectIdGetDatum(failed->relid);
	nulls[COL_RELATION] = !OidIsValid(failed->relid);
	values[COL_SENDER] = ObjectIdGetDatum(failed->sender);
	values[COL_BLOCKED_BY] = Int64GetDatum(failed->blocked_by);
	nulls[COL_BLOCKED_BY] = failed->blocked_by == 0;
	values[COL_ATTEMPTS] = Int32GetDatum(error != NULL);
	values[COL_FAILED_AT] = TimestampTzGetDatum(GetCurrentTimestamp());

	store_scan_begin(&scan, "failed", RowExclusiveLock, 1, values);
	store_scan_write(&scan, values, nulls);
	store_scan_end(&scan);
}

/* Returns false if the change was not in the queue. */
bool
failed_delete(int64 id)
{
	return store_sql("DELETE FROM replapply.failed WHERE id = $1::bigint",
					 psprintf(INT64_FORMAT, id))
			   .nrows > 0;
}

int64
failed_count(const char *stream)
{
	Datum key = CStringGetTextDatum(stream);
	int64 count = 0;
	StoreScan scan;

	store_scan_begin(&scan, "failed", AccessShareLock, 1, &key);
	while (store_scan_next(&scan))
		count++;
	store_scan_end(&scan);
	return count;
}

/* Take the small columns of the scan's row, and leave all of them in values. */
static void
read_row(const StoreScan *scan, Datum *values, bool *nulls, FailedChange *failed)
{
	store_scan_values(scan, values, nulls);
	failed->id = DatumGetInt64(values[COL_ID]);
	failed->unit = DatumGetInt64(values[COL_UNIT]);
	failed->relid = nulls[COL_RELATION] ? InvalidOid :
										  DatumGetObjectId(values[COL_RELATION]);
	failed->sender = DatumGetObjectId(values[COL_SENDER]);
}

static char *
text_column(const Datum *values, const bool *nulls, int column)
{
	return nulls[column] ? NULL : TextDatumGetCString(values[column]);
}

/* The changes of one stream or, if that is NULL, to some tables. */
static List *
list_changes(const char *stream, const List *relids)
{
	Datum key = stream ? CStringGetTextDatum(stream) : (Datum) 0;
	List *listed = NIL;
	StoreScan scan;

	store_scan_begin(&scan, "failed", AccessShareLock, stream ? 1 : 0, &key);
	while (store_scan_next(&scan))
	{
		FailedChange failed = {stream};
		Datum values[COLUMNS];
		bool nulls[COLUMNS];

		read_row(&scan, values, nulls, &failed);
		if (stream == NULL && !list_member_oid(relids, failed.relid))
			continue;
		if (stream == NULL)
			failed.stream = text_column(values, nulls, COL_STREAM);
		listed = lappend(listed, memcpy(palloc(sizeof(failed)), &failed,
										sizeof(failed)));
	}
	store_scan_end(&scan);
	return listed;
}

/* List a stream's queue in source order, with each unit's changes together. */
List *
failed_read_all(const char *stream)
{
	return list_changes(stream, NIL);
}

/* List what any stream has queued for a locked table or its descendants. */
List *
failed_list_for_table(Oid relid)
{
	return list_changes(NULL, find_all_inheritors(relid, NoLock, NULL));
}

/* Read the whole of a listed change.  Returns false if it has left the queue. */
bool
failed_read(FailedChange *failed)
{
	Datum keys[] = {CStringGetTextDatum(failed->stream),
					Int64GetDatum(failed->unit), Int64GetDatum(failed->id)};
	StoreScan scan;
	bool found;

	store_scan_begin(&scan, "failed", AccessShareLock, lengthof(keys), keys);
	found = store_scan_next(&scan);
	if (found)
	{
		Datum values[COLUMNS];
		bool nulls[COLUMNS];
		const char *position;

		read_row(&scan, values, nulls, failed);
		failed->key = text_column(values, nulls, COL_KEY);
		failed->record = text_column(values, nulls, COL_CHANGE);
		failed->source_names = text_column(values, nulls, COL_SOURCE_NAMES);
		failed->had_table = !nulls[COL_RELATION] || failed->key ||
							failed->source_names || !nulls[COL_ORIGINAL];
		position = text_column(values, nulls, COL_POSITION);
		if (position)
			failed->position =
				position_parse(span_of(position), POSITION_NUMBER);
	}
	store_scan_end(&scan);
	return found;
}

/* Tie a change that has no table to one, unless another call is doing so. */
void
failed_set_table(int64 id, Oid relid, const char *key)
{
	store_sql("UPDATE replapply.failed SET relation = $2::oid, key = $3::json WHERE id IN"
			  " (SELECT id FROM replapply.failed WHERE id = $1::bigint AND relation IS NULL FOR UPDATE SKIP LOCKED)",
			  psprintf(INT64_FORMAT, id), oid_text(relid), key);
}

/* Store a change's record, key and source names again. */
void
failed_rewrite(const FailedChange *failed)
{
	store_sql("UPDATE replapply.failed SET change = $2::json, key = $3::json, source_names = $4::json WHERE id = $1::bigint",
			  psprintf(INT64_FORMAT, failed->id), failed->record, failed->key,
			  failed->source_names);
}

/* Warn of the queued changes that go with a stream, if there are any. */
void
failed_warn_of_drop(const char *stream)
{
	int64 count = failed_count(stream);

	if (count > 0)
		ereport(WARNING,
				errmsg_plural("%lld queued change is dropped with stream \"%s\"",
							  "%lld queued changes are dropped with stream \"%s\"",
							  count, (long long) count, stream),
				errdetail("The tables here lack what was queued."),
				errhint(
					"Roll back to keep the queue, or repair the tables with repl_refresh()."));
}
