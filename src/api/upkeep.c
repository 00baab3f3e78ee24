/*
 * upkeep.c
 *		repl_purge(), repl_check() and repl_sync_sequences().
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "catalog/conflict_log.h"
#include "catalog/definitions.h"
#include "check/check.h"
#include "refresh/sequences.h"
#include "source/attach.h"

PG_FUNCTION_INFO_V1(repl_purge);
PG_FUNCTION_INFO_V1(repl_check);
PG_FUNCTION_INFO_V1(repl_sync_sequences);

/*
 * Delete the logs of the caller's streams, and the tombstones of the
 * caller's tables, that are older than an interval.
 */
Datum
repl_purge(PG_FUNCTION_ARGS)
{
	TimestampTz now = GetCurrentTimestamp();
	Datum age = required_argument(fcinfo, 0, "older_than");
	Datum before = DirectFunctionCall2(timestamptz_mi_interval,
									   TimestampTzGetDatum(now), age);
	char *limit;
	uint64 purged;

	if (DatumGetTimestampTz(before) > now)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("older_than must not be negative"),
				errhint(
					"Give an age, such as '30 days', or '0' to delete every entry."));
	limit = JsonEncodeDateTime(NULL, before, TIMESTAMPTZOID, NULL);
	schema_changes_purge(limit);
	purged = tombstones_purge(limit);
	PG_RETURN_INT64(purged + conflict_log_purge(limit));
}

/* Return a row for each thing that will make a stream fail or diverge. */
Datum
repl_check(PG_FUNCTION_ARGS)
{
	const Stream *stream = owned_stream_argument(fcinfo);
	Datum max_slot_wal =
		DirectFunctionCall1(pg_size_bytes,
							required_argument(fcinfo, 1, "max_slot_wal"));

	InitMaterializedSRF(fcinfo, 0);
	check_stream(stream, DatumGetInt64(max_slot_wal),
				 (ReturnSetInfo *) fcinfo->resultinfo);
	return (Datum) 0;
}

/* Move a stream's sequences past the used numbers, and return their values. */
Datum
repl_sync_sequences(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const Stream *stream = owned_stream_argument(fcinfo);
	MemoryContext context =
		context_create(CurrentMemoryContext, "replapply sequence");

	PreventCommandIfReadOnly("repl_sync_sequences()");
	if (stream->options.value[OPT_CONNINFO])
		source_require_attached(stream);
	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr (const LocalSequence, sequence, stream_sequences(stream))
	{
		MemoryContext previous = MemoryContextSwitchTo(context);
		Mark last =
			sequence_move(sequence, option_bool(&stream->options, OPT_TWO_WAY));
		Datum values[] = {ObjectIdGetDatum(sequence->relid),
						  Int64GetDatum(last.value)};
		bool nulls[] = {false, !last.is_set};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(context);
	}
	return (Datum) 0;
}
