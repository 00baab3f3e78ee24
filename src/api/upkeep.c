/*
 * upkeep.c
 *		repl_purge(), repl_reset_stats(), repl_check() and repl_sync_sequences().
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "catalog/conflict_log.h"
#include "catalog/counters.h"
#include "catalog/definitions.h"
#include "catalog/extension.h"
#include "check/check.h"
#include "refresh/sequences.h"
#include "sites/keys.h"
#include "source/attach.h"

PG_FUNCTION_INFO_V1(repl_purge);
PG_FUNCTION_INFO_V1(repl_reset_stats);
PG_FUNCTION_INFO_V1(repl_check);
PG_FUNCTION_INFO_V1(repl_sync_sequences);

/* The time that argument n is the age of, as text; NULL if it is NULL. */
static char *
limit_argument(FunctionCallInfo fcinfo, int n, const char *name)
{
	TimestampTz now = GetCurrentTimestamp();
	Datum before;

	/* Until the extension is updated, the function has only the first. */
	if (n >= PG_NARGS() || PG_ARGISNULL(n))
		return NULL;
	before = DirectFunctionCall2(timestamptz_mi_interval,
								 TimestampTzGetDatum(now), PG_GETARG_DATUM(n));
	if (DatumGetTimestampTz(before) > now)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be negative", name),
				errhint(
					"Give an age, such as '30 days', or '0' to delete every entry."));
	return JsonEncodeDateTime(NULL, before, TIMESTAMPTZOID, NULL);
}

/*
 * Delete the logs of the caller's streams, and the tombstones of the caller's
 * tables, that are older than their own age or else the common one.
 */
Datum
repl_purge(PG_FUNCTION_ARGS)
{
	const char *common = limit_argument(fcinfo, 0, "older_than");
	const char *log = limit_argument(fcinfo, 1, "log_older_than");
	const char *tombstones = limit_argument(fcinfo, 2, "tombstones_older_than");
	uint64 purged = 0;

	if (log == NULL && tombstones == NULL)
		(void) required_argument(fcinfo, 0, "older_than");
	keys_pass_absent();
	if (tombstones || common)
		purged += tombstones_purge(tombstones ? tombstones : common);
	if (log || common)
	{
		schema_changes_purge(log ? log : common);
		purged += conflict_log_purge(log ? log : common);
	}
	PG_RETURN_INT64(purged);
}

/* Have the counters of a stream, or of all the caller's, start from zero. */
Datum
repl_reset_stats(PG_FUNCTION_ARGS)
{
	Oid relid = PG_ARGISNULL(1) ? InvalidOid : PG_GETARG_OID(1);

	extension_require_current();
	PreventCommandIfReadOnly("repl_reset_stats()");
	if (!PG_ARGISNULL(1))
		(void) qualified_name(relid); /* it must exist */
	foreach_ptr (const char, name,
				 PG_ARGISNULL(0) ?
					 stream_names() :
					 list_make1(owned_stream_argument(fcinfo)->name))
	{
		if (!has_privs_of_role(GetUserId(), stream_get(name)->owner))
			continue;
		stream_lock(name, STREAM_LOCK_EDIT, 0, ShareLock);
		counters_reset(name, relid);
	}
	PG_RETURN_VOID();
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
