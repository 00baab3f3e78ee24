/*
 * purge.c
 *		repl_purge(): trim the conflict log of the streams that the caller
 *		owns.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "catalog/store.h"

PG_FUNCTION_INFO_V1(repl_purge);

Datum
repl_purge(PG_FUNCTION_ARGS)
{
	TimestampTz now = GetCurrentTimestamp();
	Datum before;

	require_argument(fcinfo, 0, "older_than");
	before = DirectFunctionCall2(timestamptz_mi_interval,
								 TimestampTzGetDatum(now), PG_GETARG_DATUM(0));
	if (DatumGetTimestampTz(before) > now)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("older_than must not be negative"),
				errhint(
					"Give an age, such as '30 days', or '0' to delete every entry."));
	PG_RETURN_INT64(
		store_sql("DELETE FROM replapply.conflict WHERE logged_at < $1::timestamptz"
				  " AND stream IN (SELECT name FROM replapply.streams WHERE pg_has_role($2::oid, owner::oid, 'USAGE'))",
				  JsonEncodeDateTime(NULL, before, TIMESTAMPTZOID, NULL),
				  oid_text(GetUserId()))
			.nrows);
}
