/*
 * debezium_text.c
 *		Turn a Debezium value into the text form of its column's type.
 *
 * Where no schema has told the encoding, the column's type must, with the help
 * of decimal_mode and time_unit.  Throughout, "decoded" says that a schema has.
 */
#include "postgres.h"

#include <math.h>

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "format/debezium.h"

#define MAX_SHOWN_BYTES 60
#define MAX_EXACT_DOUBLE 0x1p53

static Span value_text(const ValueType *as, Span json, bool decoded);

static char *
table_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(
										  get_rel_namespace(relid)),
									  get_rel_name(relid));
}

/* Raise the error for a value that cannot be converted. */
static void
refuse(const ValueType *as, Span json, const char *why, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot decode Debezium value for column \"%s\" of table %s",
				   as->column, table_name(as->relid)),
			errdetail("The value %.*s%s %s.",
					  pg_mbcliplen(json.data, json.len, MAX_SHOWN_BYTES),
					  json.data, json.len > MAX_SHOWN_BYTES ? "..." : "", why),
			errhint("%s", hint));
}

static void
require_option(const ValueType *as, OptionId option, const char *hint)
{
	if (as->options->value[option] == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("Debezium value for column \"%s\" of table %s is ambiguous without %s",
					   as->column, table_name(as->relid),
					   option_specs[option].name),
				errdetail("The record has no schema to tell its encoding."),
				errhint("%s", hint));
}

/* Return the result of a conversion, or raise an error if that was NULL. */
static Span
checked(const ValueType *as, Span json, const char *text)
{
	if (text == NULL)
		refuse(as, json,
			   psprintf("is damaged, out of range, or no encoding of type %s",
						format_type_be(as->type)),
			   "Check decimal_mode and time_unit, or send the schema (value.converter.schemas.enable=true).");
	return span_of(text);
}

/* Raise the error for a value that debezium_schema.c could not decode. */
static void
refuse_undecoded(const ValueType *as, Span json)
{
	Span encoding = json_text(json_member(json, "encoding"));
	Span value = json_member(json, "undecoded");

	refuse(as, value.data ? value : json,
		   encoding.len == 0 ?
			   "is not described by the record's schema" :
			   psprintf("is sent as %s, which is unknown or does not fit it",
						span_cstring(encoding)),
		   "Have the connector convert the column to a string. To stop replicating it, name it in ignore_columns.");
}

static TimeUnit
time_unit(const ValueType *as)
{
	require_option(as, OPT_TIME_UNIT,
				   "Set time_unit to 'ms', 'us' or 'ns' for the table or the stream, or send the schema.");
	switch (option_choice(as->options, OPT_TIME_UNIT))
	{
		case CHOICE_MS:
		case CHOICE_MILLISECONDS:
			return UNIT_MILLI;
		case CHOICE_US:
		case CHOICE_MICROSECONDS:
			return UNIT_MICRO;
		default:
			return UNIT_NANO;
	}
}

/* Is this one of the strings that stand for a double that JSON cannot write? */
static bool
is_special_float(Span text)
{
	return span_is(text, "NaN") || span_is(text, "Infinity") ||
		   span_is(text, "-Infinity");
}

/*
 * Return the column's scale.  By setting decimal_mode to 'precise', the user
 * has said that the source's is the same.
 */
static int
declared_scale(const ValueType *as, Span json)
{
	if (as->type == INT2OID || as->type == INT4OID || as->type == INT8OID)
		return 0;
	if (as->type != NUMERICOID || as->typmod < (int32) VARHDRSZ)
		refuse(as, json, "has no scale, and the column declares none",
			   "Send the schema, declare the column as numeric with the source's scale, or set the connector's decimal.handling.mode and decimal_mode to 'string'.");

	/* Eleven bits with a sign; numeric.c does not export its reading. */
	return (((as->typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024;
}

static Span
number_text(const ValueType *as, Span json, bool decoded)
{
	Span text = json_text(json);
	bool is_float = as->type == FLOAT4OID || as->type == FLOAT8OID;

	if (json.data[0] == '{')
		return checked(as, json, debezium_variable_decimal(json));
	if (span_is(text, "POSITIVE_INFINITY") || span_is(text, "NEGATIVE_INFINITY"))
		return span_of(text.data[0] == 'P' ? "Infinity" : "-Infinity");
	if (decoded || json.data[0] != '"' || (is_float && is_special_float(text)))
		return text;

	/* A string such as "1234" could be either a number or base64. */
	require_option(as, OPT_DECIMAL_MODE,
				   "Set decimal_mode to the connector's decimal.handling.mode, or send the schema. With 'precise', the column must have the same scale as at the source.");
	switch (option_choice(as->options, OPT_DECIMAL_MODE))
	{
		case CHOICE_PRECISE:
			return checked(as, json,
						   debezium_decimal(json, declared_scale(as, json)));
		case CHOICE_DOUBLE:
			return checked(as, json,
						   is_special_float(text) ? span_cstring(text) : NULL);
		default:
			return text;
	}
}

/* A double is written with a fraction, even if it is whole. */
static Span
integer_text(const ValueType *as, Span json, bool decoded)
{
	Span text = number_text(as, json, decoded);
	char *digits;
	char *point;

	if (likely(!memchr(text.data, '.', text.len)) ||
		!IsValidJsonNumber(text.data, text.len))
		return text;
	digits = debezium_without_exponent(span_cstring(text));
	point = digits + strcspn(digits, ".");
	if (point[strspn(point, ".0")] != '\0')
		return text;
	*point = '\0';
	if (json.data[0] != '"' && json.data[0] != '{' &&
		fabs(strtod(digits, NULL)) >= MAX_EXACT_DOUBLE)
		refuse(as, json, "is too large for a double to hold exactly",
			   "Set the connector's decimal.handling.mode to precise or string.");
	return span_of(digits);
}

/*
 * Rewrite an ISO 8601 year for the server.  There a long year has a sign, and
 * year 0 is 1 BC.
 */
static Span
with_era(Span text)
{
	char *start = span_cstring(text);
	char *rest;
	long year = strtol(start, &rest, 10);

	if (rest - start < 4 || rest - start > 8 || *rest != '-' ||
		(year > 0 && *start != '+'))
		return text;
	return span_of(psprintf("%04ld%s%s", year > 0 ? year : 1 - year, rest,
							year > 0 ? "" : " BC"));
}

static Span
time_text(const ValueType *as, Span json, bool decoded)
{
	if (decoded || json.data[0] == '"')
	{
		Span text = json_text(json);
		const char *infinity = debezium_infinity(text);

		return infinity ? span_of(infinity) : with_era(text);
	}
	switch (as->type)
	{
		case DATEOID:
			return checked(as, json, debezium_date(json));
		case INTERVALOID:
			return checked(as, json, debezium_time(json, UNIT_MICRO));
		case TIMEOID:
			return checked(as, json, debezium_time(json, time_unit(as)));
		case TIMETZOID:
			return checked(as, json, NULL);
		default:
			return checked(as, json, debezium_timestamp(json, time_unit(as)));
	}
}

static Span
bytes_text(const ValueType *as, Span json, bool decoded)
{
	Span text;

	if (!decoded)
		return checked(as, json, debezium_bytes(json));
	text = json_text(json);
	if (text.len < 2 || memcmp(text.data, "\\x", 2) != 0)
		refuse(as, json, "is not sent as bytes, so may be text, hex or base64",
			   "Set the connector's binary.handling.mode to bytes, or decode the value in column_map.");
	return text;
}

static Span
bits_text(const ValueType *as, Span json, bool decoded)
{
	Span text = json_text(json);

	if (span_is(json, "true") || span_is(json, "false"))
		return span_of(span_is(json, "true") ? "1" : "0");
	if (!decoded && as->typmod < 0)
		refuse(as, json, "has no length, and the column declares none",
			   "Send the schema (value.converter.schemas.enable=true).");
	if (!decoded)
		text = checked(as, json, debezium_bits(json, as->typmod));
	if (as->type == VARBITOID && text.len > 1 && memcmp(text.data, "b0", 2) == 0)
		refuse(as, json, "does not tell how many leading zeros it had",
			   "Declare the column as bit(n). To stop replicating it, name it in ignore_columns.");
	return text;
}

/* Append text in quotes, as an element of an array or an hstore. */
static void
append_quoted(StringInfo out, Span text)
{
	appendStringInfoChar(out, '"');
	for (int i = 0; i < text.len; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (text.data[i] == '"' || text.data[i] == '\\')
			appendStringInfoChar(out, '\\');
		appendStringInfoChar(out, text.data[i]);
	}
	appendStringInfoChar(out, '"');
}

static void
append_array(StringInfo out, const ValueType *element, JsonReader *reader,
			 bool decoded)
{
	check_stack_depth();
	json_enter_array(reader, "");
	appendStringInfoChar(out, '{');
	for (bool first = true; json_next_element(reader); first = false)
	{
		if (!first)
			appendStringInfoChar(out, ',');
		if (json_take_null(reader))
			appendStringInfoString(out, "NULL");
		else if (json_token(reader) == JSON_TOKEN_ARRAY_START)
			append_array(out, element, reader, decoded);
		else
			append_quoted(out, value_text(element, json_raw(reader), decoded));
	}
	appendStringInfoChar(out, '}');
}

static Span
array_text(const ValueType *as, Span json, bool decoded)
{
	ValueType element = *as;
	StringInfoData out;
	JsonReader reader;

	element.type =
		getBaseTypeAndTypmod(get_element_type(as->type), &element.typmod);
	initStringInfo(&out);
	json_open(&reader, json);
	append_array(&out, &element, &reader, decoded);
	return (Span){out.data, out.len};
}

/* Is this hstore? It has no fixed OID, so go by its input function. */
static bool
is_hstore(Oid type)
{
	Oid function;
	Oid param;

	if (type < FirstNormalObjectId)
		return false;
	getTypeInputInfo(type, &function, &param);
	return strcmp(get_func_name(function), "hstore_in") == 0;
}

static Span
hstore_text(const ValueType *as, Span json)
{
	StringInfoData out;
	JsonReader reader;
	Span key;

	initStringInfo(&out);
	json_open(&reader, json);
	json_enter_object(&reader, "an hstore");
	while (json_next_key(&reader, &key))
	{
		appendStringInfoString(&out, out.len > 0 ? "," : "");
		append_quoted(&out, key);
		appendStringInfoString(&out, "=>");
		if (json_take_null(&reader))
			appendStringInfoString(&out, "NULL");
		else
			append_quoted(&out, json_scalar(&reader, "a value of an hstore"));
	}
	return checked(as, json,
				   json_token(&reader) == JSON_TOKEN_END ? out.data : NULL);
}

/*
 * Debezium sends a value of a type that it does not know as the bytes of its
 * text.  Only a type that holds any text at all may mean real bytes by them.
 */
static Span
unknown_type_text(const ValueType *as, Span json, bool decoded)
{
	Span text = json_text(json);
	char category;
	bool is_preferred;
	bytea *bytes;

	/* No other type would take base64 for its own text. */
	if (!decoded && as->type == TSQUERYOID && debezium_bytes(json))
		refuse(as, json, "may be text or base64",
			   "Send the schema (value.converter.schemas.enable=true).");
	if (!decoded || text.len < 2 || memcmp(text.data, "\\x", 2) != 0)
		return text;
	get_type_category_preferred(as->type, &category, &is_preferred);
	if (category == TYPCATEGORY_STRING || category == TYPCATEGORY_ENUM ||
		as->type == XMLOID)
		return text;
	bytes = DatumGetByteaP(
		DirectFunctionCall1(byteain, CStringGetDatum(span_cstring(text))));
	pg_verify_mbstr(PG_UTF8, VARDATA(bytes), VARSIZE(bytes) - VARHDRSZ, false);
	text = span_of(text_to_cstring(bytes));
	return span_of(pg_any_to_server(text.data, text.len, PG_UTF8));
}

static Span
other_text(const ValueType *as, Span json, bool decoded)
{
	Span text = json_text(json);

	if (json.data[0] == '[' && type_is_array(as->type))
		return array_text(as, json, decoded);
	if (text.len > 0 && text.data[0] == '{' && is_hstore(as->type))
		return hstore_text(as, text);
	if (json.data[0] == '{' && as->type == POINTOID)
		return checked(as, json, debezium_point(json));
	if (json.data[0] == '{' && as->type != JSONOID && as->type != JSONBOID)
		return checked(as, json, debezium_variable_decimal(json));
	return unknown_type_text(as, json, decoded);
}

/* Return the text that the type's input function reads as this value. */
static Span
value_text(const ValueType *as, Span json, bool decoded)
{
	Span plain = plain_text_of(json);

	if (plain.data)
		return plain;
	if (decoded && json.data[0] == '{')
		refuse_undecoded(as, json);
	switch (as->type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return integer_text(as, json, decoded);
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			return number_text(as, json, decoded);
		case MONEYOID:
			/* Java writes 1.0E7, which money does not read. */
			return span_of(debezium_without_exponent(
				span_cstring(number_text(as, json, decoded))));
		case DATEOID:
		case TIMEOID:
		case TIMETZOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case INTERVALOID:
			return time_text(as, json, decoded);
		case BYTEAOID:
			return bytes_text(as, json, decoded);
		case BITOID:
		case VARBITOID:
			return bits_text(as, json, decoded);
		default:
			return other_text(as, json, decoded);
	}
}

static void
make_raw_plain(const ValueType *as, Field *field)
{
	field_set_text(field, value_text(as, field->value, false));
}

static void
make_decoded_plain(const ValueType *as, Field *field)
{
	field_set_text(field, value_text(as, field->value, true));
}

/* Values as they were sent, without a schema. */
const Dialect debezium_dialect = {"debezium",			"Debezium",
								  make_raw_plain,		.has_json_values = true,
								  .needs_typmod = true, .pads_old_image = true,
								  .redelivers = true};

/*
 * Values that debezium_schema.c has decoded.  A string is the value's text
 * form, and an object says what could not be decoded.
 */
const Dialect debezium_decoded_dialect = {"debezium_decoded",
										  "Debezium",
										  make_decoded_plain,
										  .has_json_values = true,
										  .pads_old_image = true,
										  .redelivers = true};
