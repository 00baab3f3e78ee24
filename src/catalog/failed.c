/*
 * failed.c
 *		The rows of the failure queue.
 *
 * A record is stored as the text that was written for it, since jsonb would
 * change some values.
 */
#include "postgres.h"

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
	COLUMNS
};

int64
failed_next_id(void)
{
	return nextval_internal(store_relid("failed_id_seq"), false);
}

void
failed_insert(const char *stream, const FailedChange *failed)
{
	const ErrorData *error = failed->error;
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};
	StoreScan scan;

	store_set_text(values, nulls, COL_STREAM, stream);
	store_set_text(values, nulls, COL_KEY, failed->key);
	store_set_text(values, nulls, COL_CHANGE, failed->record);
	store_set_text(values, nulls, COL_ORIGINAL, NULL);
	store_set_text(values, nulls, COL_POSITION, position_text(failed->position));
	store_set_text(values, nulls, COL_SQLSTATE,
				   error ? unpack_sql_state(error->sqlerrcode) : NULL);
	store_set_text(values, nulls, COL_MESSAGE, error ? error->message : NULL);
	store_set_text(values, nulls, COL_DETAIL, error ? error->detail : NULL);
	store_set_text(values, nulls, COL_HINT, error ? error->hint : NULL);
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

/* In source order, with each transaction's changes together. */
List *
failed_read_all(const char *stream)
{
	Datum key = CStringGetTextDatum(stream);
	List *all = NIL;
	StoreScan scan;

	store_scan_begin(&scan, "failed", AccessShareLock, 1, &key);
	while (store_scan_next(&scan))
	{
		FailedChange *failed = palloc0(sizeof(FailedChange));
		Datum values[COLUMNS];
		bool nulls[COLUMNS];

		store_scan_values(&scan, values, nulls);
		failed->id = DatumGetInt64(values[COL_ID]);
		failed->unit = DatumGetInt64(values[COL_UNIT]);
		failed->relid = nulls[COL_RELATION] ?
							InvalidOid :
							DatumGetObjectId(values[COL_RELATION]);
		failed->record = TextDatumGetCString(values[COL_CHANGE]);
		failed->sender = DatumGetObjectId(values[COL_SENDER]);
		if (!nulls[COL_POSITION])
			failed->position =
				position_parse(span_of(TextDatumGetCString(values[COL_POSITION])),
							   POSITION_NUMBER);
		all = lappend(all, failed);
	}
	store_scan_end(&scan);
	return all;
}
