/*
 * amount.c
 *		Exact arithmetic on the values and sums of a delta column.
 *
 * One site may only ever add and another only subtract, so their sums outgrow
 * the column's type. They are numerics, whatever that type is.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/numeric.h"

#include "compat.h"
#include "multiwriter/multiwriter.h"

/* Can a delta column have this type? */
bool
amount_supports(Oid base_type)
{
	return base_type == INT2OID || base_type == INT4OID ||
		   base_type == INT8OID || base_type == NUMERICOID ||
		   base_type == MONEYOID || base_type == INTERVALOID;
}

static int
count_parts(const Column *column)
{
	return column->base_type == INTERVALOID ? 3 : 1;
}

static Datum
part_of(int64 number)
{
	return NumericGetDatum(int64_to_numeric(number));
}

static bool
is_finite(const Column *column, Datum value)
{
	if (column->base_type == NUMERICOID)
		return !numeric_is_nan(DatumGetNumeric(value)) &&
			   !numeric_is_inf(DatumGetNumeric(value));
	return column->base_type != INTERVALOID ||
		   !INTERVAL_NOT_FINITE(DatumGetIntervalP(value));
}

/* Convert a delta column's value, which must be finite and not NULL. */
Amount
amount_of_value(const Column *column, Datum value, bool isnull)
{
	if (isnull || !is_finite(column, value))
		ereport(ERROR,
				errcode(isnull ? ERRCODE_NOT_NULL_VIOLATION :
								 ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("delta column \"%s\" cannot be changed to or from %s",
					   column->name, isnull ? "null" : "NaN or infinity"),
				errdetail("The other sites could not add the difference."));
	switch (column->base_type)
	{
		case INT2OID:
			return (Amount){column, {part_of(DatumGetInt16(value))}};
		case INT4OID:
			return (Amount){column, {part_of(DatumGetInt32(value))}};
		case INT8OID:
		case MONEYOID:
			return (Amount){column, {part_of(DatumGetInt64(value))}};
		case INTERVALOID:
			return (Amount){column,
							{part_of(DatumGetIntervalP(value)->month),
							 part_of(DatumGetIntervalP(value)->day),
							 part_of(DatumGetIntervalP(value)->time)}};
		default:
			return (Amount){column, {value}};
	}
}

/* Read the sum of a version's entry.  An empty one, or another rule's, is zero. */
Amount
amount_of_sum(const Column *column, Span sum)
{
	Amount amount = {column};
	char *next = sum.len > 0 && merge_rule_of_sum(sum) == MERGE_DELTA ?
					 span_cstring(sum) :
					 NULL;

	if (next && (strchr(next, ',') != NULL) != (count_parts(column) > 1))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("row version has a sum of another type for delta column \"%s\"",
					   column->name),
				errhint("Give the column the same type at every site."));
	for (int i = 0; i < count_parts(column); i++)
	{
		char *part = next;

		if (next && (next = strchr(next, ',')) != NULL)
			*next++ = '\0';
		amount.parts[i] =
			part ? DirectFunctionCall3(numeric_in, CStringGetDatum(part),
									   ObjectIdGetDatum(InvalidOid),
									   Int32GetDatum(-1)) :
				   part_of(0);
	}
	return amount;
}

/* Return amount + (to - from). */
Amount
amount_moved(Amount amount, Amount from, Amount to)
{
	for (int i = 0; i < count_parts(amount.column); i++)
		amount.parts[i] =
			DirectFunctionCall2(numeric_add, amount.parts[i],
								DirectFunctionCall2(numeric_sub, to.parts[i],
													from.parts[i]));
	return amount;
}

/* Are two amounts of one column equal? */
bool
amount_equal(Amount a, Amount b)
{
	for (int i = 0; i < count_parts(a.column); i++)
		if (!DatumGetBool(
				DirectFunctionCall2(numeric_eq, a.parts[i], b.parts[i])))
			return false;
	return true;
}

static Datum
as_interval(const Datum *parts)
{
	Interval *interval = palloc(sizeof(Interval));

	interval->month = DatumGetInt32(DirectFunctionCall1(numeric_int4, parts[0]));
	interval->day = DatumGetInt32(DirectFunctionCall1(numeric_int4, parts[1]));
	interval->time = DatumGetInt64(DirectFunctionCall1(numeric_int8, parts[2]));
	return IntervalPGetDatum(interval);
}

/*
 * Convert an amount to its column's type, or raise an error if it does not fit.
 */
Datum
amount_as_value(Amount amount)
{
	switch (amount.column->base_type)
	{
		case INT2OID:
			return DirectFunctionCall1(numeric_int2, amount.parts[0]);
		case INT4OID:
			return DirectFunctionCall1(numeric_int4, amount.parts[0]);
		case INT8OID:
		case MONEYOID:
			return DirectFunctionCall1(numeric_int8, amount.parts[0]);
		case INTERVALOID:
			return as_interval(amount.parts);
		default:
			return DirectFunctionCall2(numeric, amount.parts[0],
									   Int32GetDatum(amount.column->base_typmod));
	}
}

/* Write an amount as the sum of a version's entry. */
Span
amount_as_sum(Amount amount)
{
	char *sum = NULL;

	for (int i = 0; i < count_parts(amount.column); i++)
	{
		char *part =
			DatumGetCString(DirectFunctionCall1(numeric_out, amount.parts[i]));

		sum = sum ? psprintf("%s,%s", sum, part) : part;
	}
	return span_of(sum);
}
