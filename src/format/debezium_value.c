/*
 * debezium_value.c
 *		Turn each of Debezium's encodings into the text that SQL reads.
 *
 * A value that does not fit its encoding raises no error here. It may be in a
 * column that is ignored, or in a change that is to be queued.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/base64.h"
#include "common/int.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/json.h"
#include "utils/numeric.h"

#include "format/debezium.h"

#define EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

/* The JDBC driver's infinities, and what Debezium makes of them for a date. */
#define TIMESTAMP_POSITIVE_INFINITY INT64CONST(9223372036825200000)
#define TIMESTAMP_NEGATIVE_INFINITY INT64CONST(-9223372036832400000)

/* What else stands for an infinity.  A snapshot overflows otherwise than the log. */
static const struct
{
	const char *positive;
	const char *negative;
} infinities[] = {
	{"-2147472692", "-2147472691"},
	{"-622191234", "-625821272"},
	{"-5877611-06-21Z", "-5877611-06-22Z"},
	{"+292278994-08-16Z", "+292269055-12-02Z"},
	{"+294247-01-10T04:00:25.2Z", "-290308-12-21T19:59:27.6Z"},
};

/* Within these, a decimal cannot overflow numeric. */
#define MAX_DECIMAL_BYTES 54000
#define MIN_DECIMAL_SCALE (-1000)
#define MAX_DECIMAL_SCALE 16383

/* Bit strings are padded, so a short value could ask for any amount. */
#define MAX_BITS 65536

#define PLACEHOLDER "__debezium_unavailable_value"
#define PLACEHOLDER_BASE64 "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="
#define PLACEHOLDER_HEX \
	"5f5f646562657a69756d5f756e617661696c61626c655f76616c7565"
#define PLACEHOLDER_UUID "b68a35a7-17ad-35b3-af2a-ae46edb4545a"

/* Parse a 64-bit integer.  Returns false if the text is anything else. */
bool
debezium_integer(Span text, int64 *result)
{
	char digits[MAXINT8LEN + 1];
	char *end;

	if (text.len == 0 || text.len > MAXINT8LEN)
		return false;
	memcpy(digits, text.data, text.len);
	digits[text.len] = '\0';
	errno = 0;
	*result = strtoi64(digits, &end, 10);
	return errno == 0 && *end == '\0';
}

/* Decode a JSON string in base64.  The result has no data if it is not one. */
static Span
read_base64(Span json)
{
	Span text;
	void *bytes;
	int len;

	if (json.len == 0 || json.data[0] != '"')
		return (Span){0};
	text = json_unquote(json);
	bytes = palloc(text.len);
	len = pg_b64_decode(text.data, text.len, bytes, text.len);
	return len < 0 ? (Span){0} : (Span){bytes, len};
}

/* Convert base64 to the text of a bytea. */
char *
debezium_bytes(Span json)
{
	Span bytes = read_base64(json);
	char *text;

	if (bytes.data == NULL || bytes.len > (int) (MaxAllocSize / 2) - 2)
		return NULL;
	text = palloc0((Size) bytes.len * 2 + 3);
	text[0] = '\\';
	text[1] = 'x';
	hex_encode(bytes.data, bytes.len, text + 2);
	return text;
}

/*
 * Convert little-endian bytes in base64 to a bit string of the given length.
 * It starts with "b", so that a numeric column does not read 101 as a number.
 */
char *
debezium_bits(Span json, int64 length)
{
	Span bytes = read_base64(json);
	char *text;

	if (bytes.data == NULL || length < 1 || length > MAX_BITS ||
		bytes.len > MAX_BITS / BITS_PER_BYTE)
		return NULL;
	text = palloc0(length + 2);
	text[0] = 'b';
	memset(text + 1, '0', length);
	for (int bit = 0; bit < bytes.len * BITS_PER_BYTE; bit++)
	{
		if (!((uint8) bytes.data[bit / BITS_PER_BYTE] >> bit % BITS_PER_BYTE & 1))
			continue;
		if (bit >= length)
			return NULL;
		text[length - bit] = '1';
	}
	return text;
}

/* Write out a number such as 1.0E7.  Raises an error if it is no number. */
char *
debezium_without_exponent(const char *number)
{
	Datum value = DirectFunctionCall3(numeric_in, CStringGetDatum(number),
									  InvalidOid, Int32GetDatum(-1));

	return DatumGetCString(DirectFunctionCall1(numeric_out, value));
}

/*
 * Apply an operator and free its operands, since a long number takes thousands
 * of steps.
 */
static Numeric
combine(PGFunction operation, Numeric a, Numeric b)
{
	Datum result =
		DirectFunctionCall2(operation, NumericGetDatum(a), NumericGetDatum(b));

	pfree(a);
	pfree(b);
	return DatumGetNumeric(result);
}

/*
 * Convert a decimal of the given scale.  It is sent without its point, as a
 * big-endian two's complement integer in base64.
 */
char *
debezium_decimal(Span json, int64 scale)
{
	Span bytes = read_base64(json);
	Numeric sum;

	if (bytes.len == 0 || bytes.len > MAX_DECIMAL_BYTES ||
		scale < MIN_DECIMAL_SCALE || scale > MAX_DECIMAL_SCALE)
		return NULL;
	sum = int64_to_numeric((int8) bytes.data[0]);
	for (int next = 1; next < bytes.len;)
	{
		int64 chunk = 0;
		int64 weight = 1;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < 7 && next < bytes.len; i++, weight <<= 8)
			chunk = chunk << 8 | (uint8) bytes.data[next++];
		sum = combine(numeric_mul, sum, int64_to_numeric(weight));
		sum = combine(numeric_add, sum, int64_to_numeric(chunk));
	}
	return debezium_without_exponent(
		psprintf("%se%d", numeric_normalize(sum), (int) -scale));
}

/* Convert a decimal that is sent as an object with its own scale. */
char *
debezium_variable_decimal(Span json)
{
	int64 scale;

	return debezium_integer(json_member(json, "scale"), &scale) ?
			   debezium_decimal(json_member(json, "value"), scale) :
			   NULL;
}

/* The infinity that a count of days or an ISO string stands for, or NULL. */
const char *
debezium_infinity(Span text)
{
	for (int i = 0; i < (int) lengthof(infinities); i++)
	{
		if (span_equal(text, span_of(infinities[i].positive)))
			return LATE;
		if (span_equal(text, span_of(infinities[i].negative)))
			return EARLY;
	}
	return NULL;
}

/* Convert a count of days since 1970 to a date. */
char *
debezium_date(Span json)
{
	const char *infinity;
	int64 days;

	if (!debezium_integer(json, &days) || days < PG_INT32_MIN)
		return NULL;
	infinity = debezium_infinity(json);
	if (infinity)
		return pstrdup(infinity);
	days -= EPOCH_DAYS;
	if (!IS_VALID_DATE(days))
		return NULL;
	return JsonEncodeDateTime(NULL, DateADTGetDatum((DateADT) days), DATEOID,
							  NULL);
}

/*
 * Print a fraction of a second, or nothing for zero.  Nanoseconds are kept, for
 * the column's type to round.
 */
static char *
fraction_text(int64 count, TimeUnit unit)
{
	char *text = psprintf(".%09d", (int) (count * (UNIT_NANO / unit)));
	size_t len = strlen(text);

	while (len > 0 && (text[len - 1] == '0' || text[len - 1] == '.'))
		text[--len] = '\0';
	return text;
}

/*
 * Convert a count of units to a time of day or a duration; MySQL's TIME can be
 * either.
 */
char *
debezium_time(Span json, TimeUnit unit)
{
	int64 count;
	long long seconds;

	if (!debezium_integer(json, &count))
		return NULL;
	seconds = llabs(count / (int64) unit);
	return psprintf("%s%02lld:%02lld:%02lld%s", count < 0 ? "-" : "",
					seconds / SECS_PER_HOUR,
					seconds / SECS_PER_MINUTE % MINS_PER_HOUR,
					seconds % SECS_PER_MINUTE,
					fraction_text(llabs(count % (int64) unit), unit));
}

static bool
is_infinite(int64 count, TimeUnit unit)
{
	int64 constant =
		count > 0 ? TIMESTAMP_POSITIVE_INFINITY : TIMESTAMP_NEGATIVE_INFINITY;

	return count == constant ||
		   (unit == UNIT_MILLI && count == constant / 1000) ||
		   (unit == UNIT_NANO &&
			(count == PG_INT64_MAX || count == PG_INT64_MIN));
}

/*
 * Convert a count of units since 1970 to a timestamp.  The text shows the zone,
 * so that its meaning does not depend on TimeZone.
 */
char *
debezium_timestamp(Span json, TimeUnit unit)
{
	int64 count;
	int64 fraction;
	int64 seconds;
	Timestamp whole;
	struct pg_tm tm;
	fsec_t none;

	if (!debezium_integer(json, &count))
		return NULL;
	if (is_infinite(count, unit))
		return pstrdup(count > 0 ? LATE : EARLY);
	fraction = count % (int64) unit;
	seconds = count / (int64) unit - (fraction < 0);
	if (pg_mul_s64_overflow(seconds - (int64) EPOCH_DAYS * SECS_PER_DAY,
							USECS_PER_SEC, &whole) ||
		!IS_VALID_TIMESTAMP(whole) ||
		timestamp2tm(whole, NULL, &tm, &none, NULL, NULL) != 0)
		return NULL;
	return psprintf("%04d-%02d-%02d %02d:%02d:%02d%s+00%s",
					tm.tm_year > 0 ? tm.tm_year : 1 - tm.tm_year, tm.tm_mon,
					tm.tm_mday, tm.tm_hour, tm.tm_min, tm.tm_sec,
					fraction_text(fraction < 0 ? fraction + unit : fraction,
								  unit),
					tm.tm_year > 0 ? "" : " BC");
}

/* Convert an object with "x" and "y" to a point. */
char *
debezium_point(Span json)
{
	Span x = json_member(json, "x");
	Span y = json_member(json, "y");

	if (x.data == NULL || y.data == NULL)
		return NULL;
	return psprintf("(%s,%s)", span_cstring(json_text(x)),
					span_cstring(json_text(y)));
}

/*
 * Is the value worth unescaping to see if it is a placeholder? A long one is
 * not.  One with a NUL, which MySQL allows, cannot be unescaped, and must raise
 * an error only if its column is read.
 */
static bool
may_be_placeholder(Span json)
{
	return json.len > 0 && json.len < 1024 &&
		   (!memchr(json.data, '\\', json.len) ||
			!strstr(span_cstring(json), "\\u0000"));
}

/*
 * Is this number equal to the byte, in any of the encodings of numbers? A
 * decimal's scale is not known here, so trailing zeros are allowed.
 */
static bool
stands_for_byte(Span json, char byte)
{
	char *digits = psprintf("%d", byte);
	char *decimal = json.data[0] == '{' ? debezium_variable_decimal(json) :
										  debezium_decimal(json, 0);
	const char *rest = span_cstring(json_text(json));

	if (decimal && strncmp(decimal, digits, strlen(digits)) == 0)
		rest = decimal + strlen(digits);
	else if (strncmp(rest, digits, strlen(digits)) == 0)
	{
		rest += strlen(digits);
		if (*rest != '\0' && *rest++ != '.')
			return false;
	}
	else
		return false;
	return rest[strspn(rest, "0")] == '\0';
}

static bool
is_placeholder_text(Span text)
{
	return span_is(text, PLACEHOLDER) || span_is(text, PLACEHOLDER_BASE64) ||
		   span_is(text, PLACEHOLDER_HEX) ||
		   span_is(text, "{\"" PLACEHOLDER "\":\"" PLACEHOLDER "\"}");
}

/*
 * Is this the placeholder for an array? That is either the array's only
 * element, or is spelled out with an element for each of its bytes.
 */
static bool
is_placeholder_array(Span json)
{
	JsonReader reader;
	const char *byte = PLACEHOLDER;

	json_open(&reader, json);
	json_enter_array(&reader, "");
	for (bool first = true; json_next_element(&reader); first = false)
	{
		Span element = json_raw(&reader);

		if (!may_be_placeholder(element))
			return false;
		if (first && (is_placeholder_text(json_text(element)) ||
					  span_is(json_text(element), PLACEHOLDER_UUID)))
			return !json_next_element(&reader);
		if (*byte == '\0' || !stands_for_byte(element, *byte++))
			return false;
	}
	return *byte == '\0';
}

/* Does the value stand for one that the source withheld? */
bool
debezium_is_placeholder(Span json)
{
	if (json.data[0] == '[')
		return is_placeholder_array(json);
	if (json.data[0] == '{')
		json = json_member(json, PLACEHOLDER);
	return may_be_placeholder(json) && is_placeholder_text(json_text(json));
}
