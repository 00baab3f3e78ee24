/*
 * purge.c
 *		repl_purge(): trim the conflict log of the caller's streams, and the
 *		tombstones of the caller's tables.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "catalog/tombstones.h"
#include "utils/fmgrprotos.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "catalog/conflict_log.h"

PG_FUNCTION_INFO_V1(repl_purge);

/* Delete the conflicts and tombstones that are older than an interval. */
Datum
repl_purge(PG_FUNCTION_ARGS)
{
	TimestampTz now = GetCurrentTimestamp();
	Datum before;
	char *limit;
	uint64 purged;

	require_argument(fcinfo, 0, "older_than");
	before = DirectFunctionCall2(timestamptz_mi_interval,
								 TimestampTzGetDatum(now), PG_GETARG_DATUM(0));
	if (DatumGetTimestampTz(before) > now)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("older_than must not be negative"),
				errhint(
					"Give an age, such as '30 days', or '0' to delete every entry."));
	limit = JsonEncodeDateTime(NULL, before, TIMESTAMPTZOID, NULL);
	purged = tombstones_purge(limit);
	PG_RETURN_INT64(purged + conflict_log_purge(limit));
}
