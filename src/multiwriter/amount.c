/*
 * amount.c
 *		Exact arithmetic on the values and sums of a delta column.
 *
 * One site may only ever add and another only subtract, so their sums outgrow
 * the column's type. They are numerics, whatever that type is.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "compat.h"
#include "multiwriter/multiwriter.h"

#define SMALL_SUM_DIGITS 18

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

static Span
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

/* Read a sum that is a whole number, well within int64; an empty one is zero. */
static bool
read_small_sum(Span sum, int64 *number)
{
	bool is_negative = sum.len > 0 && sum.data[0] == '-';

	*number = 0;
	if (sum.len > SMALL_SUM_DIGITS)
		return false;
	for (int i = is_negative; i < sum.len; i++)
	{
		if (sum.data[i] < '0' || sum.data[i] > '9')
			return false;
		*number = *number * 10 + (sum.data[i] - '0');
	}
	*number = is_negative ? -*number : *number;
	return true;
}

static int64
whole_number(const Column *column, Datum value)
{
	return column->base_type == INT2OID ? DatumGetInt16(value) :
		   column->base_type == INT4OID ? DatumGetInt32(value) :
										  DatumGetInt64(value);
}

/*
 * Add an update's difference to a sum.  Numerics would cost a bulk update a
 * tenth of its time, so whole numbers do without them while they fit.
 */
Span
amount_sum_moved(const Column *column, Span sum, NullableDatum from,
				 NullableDatum to)
{
	int64 total;
	int64 difference;

	if (column->base_type != NUMERICOID && column->base_type != INTERVALOID &&
		!from.isnull && !to.isnull && read_small_sum(sum, &total) &&
		!pg_sub_s64_overflow(whole_number(column, to.value),
							 whole_number(column, from.value), &difference) &&
		!pg_add_s64_overflow(total, difference, &total))
	{
		char *digits = palloc(MAXINT8LEN + 1);

		return (Span){digits, pg_lltoa(total, digits)};
	}
	return amount_as_sum(
		amount_moved(amount_of_sum(column, sum),
					 amount_of_value(column, from.value, from.isnull),
					 amount_of_value(column, to.value, to.isnull)));
}
