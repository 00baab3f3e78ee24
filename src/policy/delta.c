/*
 * delta.c
 *		local + (new - old), with no overflow on the way to a sum that fits.
 */
#include "postgres.h"

#include <math.h>

#include "common/int.h"
#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "policy/policy.h"

/* Can a column of this type be a delta column? */
bool
delta_supports(Oid base_type)
{
	return base_type == INT2OID || base_type == INT4OID ||
		   base_type == INT8OID || base_type == NUMERICOID ||
		   base_type == MONEYOID || base_type == INTERVALOID ||
		   base_type == FLOAT4OID || base_type == FLOAT8OID;
}

static void
report_range(const Column *column)
{
	ereport(ERROR,
			errcode(column->base_type == INTERVALOID ?
						ERRCODE_DATETIME_VALUE_OUT_OF_RANGE :
						ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
			errmsg("sum for delta column \"%s\" is out of range for type %s",
				   column->name, format_type_be(column->base_type)));
}

/* If the sum fits at all, one of the two differences does. */
static int64
integer_sum(const Column *column, int64 local, int64 old, int64 new, int64 max)
{
	int64 part;
	int64 sum = 0;
	bool overflow;

	if (!pg_sub_s64_overflow(new, old, &part))
		overflow = pg_add_s64_overflow(local, part, &sum);
	else
		overflow = pg_sub_s64_overflow(local, old, &part) ||
				   pg_add_s64_overflow(new, part, &sum);
	if (overflow || sum > max || sum < -max - 1)
		report_range(column);
	return sum;
}

static bool
float_sum(const Column *column, float8 local, float8 old, float8 new, Datum *sum)
{
	bool single = column->base_type == FLOAT4OID;
	float8 result = local + (new - old);

	if (isnan(local) || !isfinite(old) || !isfinite(new))
		return false;
	if (!isfinite(result))
		result = 2 * (local / 2 + (new / 2 - old / 2));
	if ((single ? isinf((float4) result) : isinf(result)) && !isinf(local))
		report_range(column);
	*sum = single ? Float4GetDatum((float4) result) : Float8GetDatum(result);
	return true;
}

static bool
numeric_sum_of(const Column *column, Datum local, Datum old, Datum new,
			   Datum *sum)
{
	Datum difference = DirectFunctionCall2(numeric_sub, new, old);
	Datum result = DirectFunctionCall2(numeric_add, local, difference);

	if (numeric_is_nan(DatumGetNumeric(result)) ||
		numeric_is_inf(DatumGetNumeric(difference)))
		return false;
	*sum = DirectFunctionCall2(numeric, result,
							   Int32GetDatum(column->base_typmod));
	return true;
}

static bool
interval_sum_of(const Column *column, const Interval *local,
				const Interval *old, const Interval *new, Datum *sum)
{
	Interval *result = palloc(sizeof(Interval));

	if (INTERVAL_NOT_FINITE(local) || INTERVAL_NOT_FINITE(old) ||
		INTERVAL_NOT_FINITE(new))
		return false;
	result->month = (int32) integer_sum(column, local->month, old->month,
										new->month, PG_INT32_MAX);
	result->day = (int32) integer_sum(column, local->day, old->day, new->day,
									  PG_INT32_MAX);
	result->time =
		integer_sum(column, local->time, old->time, new->time, PG_INT64_MAX);
	*sum = IntervalPGetDatum(result);
	return true;
}

/*
 * Compute local + (new - old).  Returns false, leaving *sum alone, if there is
 * no such value.
 */
bool
delta_sum(const Column *column, Datum local, Datum old, Datum new, Datum *sum)
{
	switch (column->base_type)
	{
		case INT2OID:
			*sum = Int16GetDatum(
				(int16) integer_sum(column, DatumGetInt16(local),
									DatumGetInt16(old), DatumGetInt16(new),
									PG_INT16_MAX));
			return true;
		case INT4OID:
			*sum = Int32GetDatum(
				(int32) integer_sum(column, DatumGetInt32(local),
									DatumGetInt32(old), DatumGetInt32(new),
									PG_INT32_MAX));
			return true;
		case INT8OID:
		case MONEYOID:
			*sum = Int64GetDatum(integer_sum(column, DatumGetInt64(local),
											 DatumGetInt64(old),
											 DatumGetInt64(new), PG_INT64_MAX));
			return true;
		case FLOAT4OID:
			return float_sum(column, DatumGetFloat4(local), DatumGetFloat4(old),
							 DatumGetFloat4(new), sum);
		case FLOAT8OID:
			return float_sum(column, DatumGetFloat8(local), DatumGetFloat8(old),
							 DatumGetFloat8(new), sum);
		case INTERVALOID:
			return interval_sum_of(column, DatumGetIntervalP(local),
								   DatumGetIntervalP(old),
								   DatumGetIntervalP(new), sum);
		default:
			return numeric_sum_of(column, local, old, new, sum);
	}
}
