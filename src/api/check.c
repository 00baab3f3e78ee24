/*
 * check.c
 *		repl_check().
 */
#include "postgres.h"

#include "funcapi.h"

#include "api/args.h"
#include "check/check.h"

PG_FUNCTION_INFO_V1(repl_check);

/* Return a row for each thing that will make a stream fail or diverge. */
Datum
repl_check(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const Stream *stream = stream_get(stream_argument(fcinfo, 0));
	Datum max_slot_wal;
	ListCell *cell;

	stream_require_owner(stream);
	require_argument(fcinfo, 1, "max_slot_wal");
	max_slot_wal = DirectFunctionCall1(pg_size_bytes, PG_GETARG_DATUM(1));
	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, check_stream(stream, DatumGetInt64(max_slot_wal)))
	{
		const Finding *finding = lfirst(cell);
		Datum values[4] = {ObjectIdGetDatum(finding->relid)};
		bool nulls[4] = {!OidIsValid(finding->relid)};

		set_text(values, nulls, 1, finding->severity);
		set_text(values, nulls, 2, finding->problem);
		set_text(values, nulls, 3, finding->hint);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
