/*
 * debezium_text.c
 *		Turn a Debezium value into the text form of its column's type.
 *
 * Where no schema has told the encoding, the column's type must, with the help
 * of decimal_mode and time_unit.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "format/debezium.h"
#include "target/target.h"

#define MAX_SHOWN_BYTES 60

/* A column, or an element of it. */
typedef struct Place
{
	Target *target;
	const char *name;
	Oid type;
	int32 typmod;
	bool decoded; /* by a schema */
} Place;

static Span value_text(const Place *place, Span json);

static void
refuse(const Place *place, Span json, const char *why, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot decode Debezium value for column \"%s\" of table %s",
				   place->name, target_name(place->target)),
			errdetail("The value %.*s%s %s.",
					  pg_mbcliplen(json.data, json.len, MAX_SHOWN_BYTES),
					  json.data, json.len > MAX_SHOWN_BYTES ? "..." : "", why),
			errhint("%s", hint));
}

static void
require_option(const Place *place, OptionId option, const char *hint)
{
	if (place->target->options->value[option] == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("Debezium value for column \"%s\" of table %s is ambiguous without %s",
					   place->name, target_name(place->target),
					   option_specs[option].name),
				errdetail("The record has no schema to tell its encoding."),
				errhint("%s", hint));
}

static Span
checked(const Place *place, Span json, const char *text)
{
	if (text == NULL)
		refuse(place, json,
			   psprintf("is damaged, out of range, or no encoding of type %s",
						format_type_be(place->type)),
			   "Check decimal_mode and time_unit, or send the schema (value.converter.schemas.enable=true).");
	return span_of(text);
}

static void
refuse_undecoded(const Place *place, Span json)
{
	Span encoding = json_text(json_member(json, "encoding"));
	Span value = json_member(json, "undecoded");

	refuse(place, value.data ? value : json,
		   encoding.len == 0 ?
			   "is not described by the record's schema" :
			   psprintf("is sent as %s, which is unknown or does not fit it",
						span_cstring(encoding)),
		   "Have the connector convert the column to a string. To stop replicating it, name it in ignore_columns.");
}

static TimeUnit
time_unit(const Place *place)
{
	require_option(place, OPT_TIME_UNIT,
				   "Set time_unit to 'ms', 'us' or 'ns' for the table or the stream, or send the schema.");
	switch (option_choice(place->target->options, OPT_TIME_UNIT))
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

/* As JSON has a double that is no number. */
static bool
is_special_float(Span text)
{
	return span_is(text, "NaN") || span_is(text, "Infinity") ||
		   span_is(text, "-Infinity");
}

/* By choosing precise, the user says that the scales are the same. */
static int
declared_scale(const Place *place, Span json)
{
	if (place->type == INT2OID || place->type == INT4OID ||
		place->type == INT8OID)
		return 0;
	if (place->type != NUMERICOID || place->typmod < (int32) VARHDRSZ)
		refuse(place, json, "has no scale, and the column declares none",
			   "Send the schema, declare the column as numeric with the source's scale, or set the connector's decimal.handling.mode and decimal_mode to 'string'.");

	/* Eleven bits with a sign; numeric.c does not export its reading. */
	return (((place->typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024;
}

static Span
number_text(const Place *place, Span json)
{
	Span text = json_text(json);
	bool is_float = place->type == FLOAT4OID || place->type == FLOAT8OID;

	if (json.data[0] == '{')
		return checked(place, json, debezium_variable_decimal(json));
	if (span_is(text, "POSITIVE_INFINITY") || span_is(text, "NEGATIVE_INFINITY"))
		return span_of(text.data[0] == 'P' ? "Infinity" : "-Infinity");
	if (place->decoded || json.data[0] != '"' ||
		(is_float && is_special_float(text)))
		return text;

	/* "1234" is base64 too. */
	require_option(place, OPT_DECIMAL_MODE,
				   "Set decimal_mode to the connector's decimal.handling.mode, or send the schema. With 'precise', the column must have the same scale as at the source.");
	switch (option_choice(place->target->options, OPT_DECIMAL_MODE))
	{
		case CHOICE_PRECISE:
			return checked(place, json,
						   debezium_decimal(json, declared_scale(place, json)));
		case CHOICE_DOUBLE:
			return checked(place, json,
						   is_special_float(text) ? span_cstring(text) : NULL);
		default:
			return text;
	}
}

/* Java writes 1.0E7, which money does not read. */
static Span
without_exponent(Span number)
{
	Datum value =
		DirectFunctionCall3(numeric_in, CStringGetDatum(span_cstring(number)),
							InvalidOid, Int32GetDatum(-1));

	return span_of(DatumGetCString(DirectFunctionCall1(numeric_out, value)));
}

/* In ISO 8601 a long year has a sign, and year 0 is 1 BC. */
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
time_text(const Place *place, Span json)
{
	if (place->decoded || json.data[0] == '"')
		return with_era(json_text(json));
	switch (place->type)
	{
		case DATEOID:
			return checked(place, json, debezium_date(json));
		case INTERVALOID:
			return checked(place, json, debezium_time(json, UNIT_MICRO));
		case TIMEOID:
			return checked(place, json, debezium_time(json, time_unit(place)));
		case TIMETZOID:
			return checked(place, json, NULL);
		default:
			return checked(place, json,
						   debezium_timestamp(json, time_unit(place)));
	}
}

static Span
bytes_text(const Place *place, Span json)
{
	Span text;

	if (!place->decoded)
		return checked(place, json, debezium_bytes(json));
	text = json_text(json);
	if (text.len < 2 || memcmp(text.data, "\\x", 2) != 0)
		refuse(place, json,
			   "is not sent as bytes, so may be text, hex or base64",
			   "Set the connector's binary.handling.mode to bytes, or decode the value in column_map.");
	return text;
}

static Span
bits_text(const Place *place, Span json)
{
	Span text = json_text(json);

	if (span_is(json, "true") || span_is(json, "false"))
		return span_of(span_is(json, "true") ? "1" : "0");
	if (!place->decoded && place->typmod < 0)
		refuse(place, json, "has no length, and the column declares none",
			   "Send the schema (value.converter.schemas.enable=true).");
	if (!place->decoded)
		text = checked(place, json, debezium_bits(json, place->typmod));
	if (place->type == VARBITOID && text.len > 1 &&
		memcmp(text.data, "b0", 2) == 0)
		refuse(place, json, "does not tell how many leading zeros it had",
			   "Declare the column as bit(n). To stop replicating it, name it in ignore_columns.");
	return text;
}

/* As arrays and hstore quote. */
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
append_array(StringInfo out, const Place *element, JsonReader *reader)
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
			append_array(out, element, reader);
		else
			append_quoted(out, value_text(element, json_raw(reader)));
	}
	appendStringInfoChar(out, '}');
}

static Span
array_text(const Place *place, Span json)
{
	Place element = *place;
	StringInfoData out;
	JsonReader reader;

	element.type =
		getBaseTypeAndTypmod(get_element_type(place->type), &element.typmod);
	initStringInfo(&out);
	json_open(&reader, json);
	append_array(&out, &element, &reader);
	return (Span){out.data, out.len};
}

/* An extension's type has no fixed OID. */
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
hstore_text(const Place *place, Span json)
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
	return checked(place, json,
				   json_token(&reader) == JSON_TOKEN_END ? out.data : NULL);
}

static Span
other_text(const Place *place, Span json)
{
	Span text = json_text(json);

	if (json.data[0] == '[' && type_is_array(place->type))
		return array_text(place, json);
	if (text.len > 0 && text.data[0] == '{' && is_hstore(place->type))
		return hstore_text(place, text);
	if (json.data[0] == '{' && place->type == POINTOID)
		return checked(place, json, debezium_point(json));
	if (json.data[0] == '{' && place->type != JSONOID && place->type != JSONBOID)
		return checked(place, json, debezium_variable_decimal(json));
	return text;
}

static Span
value_text(const Place *place, Span json)
{
	if (place->decoded && json.data[0] == '{')
		refuse_undecoded(place, json);
	switch (place->type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			return number_text(place, json);
		case MONEYOID:
			return without_exponent(number_text(place, json));
		case DATEOID:
		case TIMEOID:
		case TIMETZOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case INTERVALOID:
			return time_text(place, json);
		case BYTEAOID:
			return bytes_text(place, json);
		case BITOID:
		case VARBITOID:
			return bits_text(place, json);
		default:
			return other_text(place, json);
	}
}

Span
debezium_text(Target *target, const Column *column, Span json, bool decoded)
{
	Place place = {target, column->name, column->base_type, column->base_typmod,
				   decoded};

	/* An expression's input has the scale of the column that it is copied to. */
	if (column->attr == NULL && !decoded)
	{
		int copy = target_map_field(target, column->name);

		if (copy >= 0 && target->columns[copy].base_type == place.type)
			place.typmod = target->columns[copy].base_typmod;
	}
	return value_text(&place, json);
}
