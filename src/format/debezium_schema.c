/*
 * debezium_schema.c
 *		Decode the values of a Debezium record by the schema that came with
 *		it.
 *
 * The result is still JSON, in debezium_decoded_dialect.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/json.h"

#include "format/debezium.h"

typedef enum Encoding
{
	ENCODING_UNKNOWN,
	ENCODING_PLAIN,
	ENCODING_BYTES,
	ENCODING_BITS,
	ENCODING_DECIMAL,
	ENCODING_VARIABLE_DECIMAL,
	ENCODING_DATE,
	ENCODING_TIME,
	ENCODING_TIMESTAMP,
	ENCODING_POINT,
	ENCODING_MAP,
	ENCODING_ARRAY
} Encoding;

typedef struct NamedEncoding
{
	const char *name;
	Encoding encoding;
	TimeUnit unit;
} NamedEncoding;

#define DEBEZIUM "io.debezium."
#define CONNECT "org.apache.kafka.connect.data."

/* Encodings by a schema's name or, if it has none, by its type. */
static const NamedEncoding encodings[] = {
	{"string", ENCODING_PLAIN},
	{"int32", ENCODING_PLAIN},
	{"int64", ENCODING_PLAIN},
	{"int16", ENCODING_PLAIN},
	{"int8", ENCODING_PLAIN},
	{"boolean", ENCODING_PLAIN},
	{"float", ENCODING_PLAIN},
	{"double", ENCODING_PLAIN},
	{"float32", ENCODING_PLAIN},
	{"float64", ENCODING_PLAIN},
	{"bytes", ENCODING_BYTES},
	{"array", ENCODING_ARRAY},
	{"map", ENCODING_MAP},
	{CONNECT "Decimal", ENCODING_DECIMAL},
	{CONNECT "Date", ENCODING_DATE},
	{CONNECT "Time", ENCODING_TIME, UNIT_MILLI},
	{CONNECT "Timestamp", ENCODING_TIMESTAMP, UNIT_MILLI},
	{DEBEZIUM "time.Date", ENCODING_DATE},
	{DEBEZIUM "time.Time", ENCODING_TIME, UNIT_MILLI},
	{DEBEZIUM "time.MicroTime", ENCODING_TIME, UNIT_MICRO},
	{DEBEZIUM "time.NanoTime", ENCODING_TIME, UNIT_NANO},
	{DEBEZIUM "time.MicroDuration", ENCODING_TIME, UNIT_MICRO},
	{DEBEZIUM "time.NanoDuration", ENCODING_TIME, UNIT_NANO},
	{DEBEZIUM "time.Timestamp", ENCODING_TIMESTAMP, UNIT_MILLI},
	{DEBEZIUM "time.MicroTimestamp", ENCODING_TIMESTAMP, UNIT_MICRO},
	{DEBEZIUM "time.NanoTimestamp", ENCODING_TIMESTAMP, UNIT_NANO},
	{DEBEZIUM "time.ZonedTimestamp", ENCODING_PLAIN},
	{DEBEZIUM "time.ZonedTime", ENCODING_PLAIN},
	{DEBEZIUM "time.IsoDate", ENCODING_PLAIN},
	{DEBEZIUM "time.IsoTime", ENCODING_PLAIN},
	{DEBEZIUM "time.IsoTimestamp", ENCODING_PLAIN},
	{DEBEZIUM "time.Interval", ENCODING_PLAIN},
	{DEBEZIUM "time.Year", ENCODING_PLAIN},
	{DEBEZIUM "data.VariableScaleDecimal", ENCODING_VARIABLE_DECIMAL},
	{DEBEZIUM "data.Bits", ENCODING_BITS},
	{DEBEZIUM "data.Json", ENCODING_PLAIN},
	{DEBEZIUM "data.Xml", ENCODING_PLAIN},
	{DEBEZIUM "data.Uuid", ENCODING_PLAIN},
	{DEBEZIUM "data.Enum", ENCODING_PLAIN},
	{DEBEZIUM "data.EnumSet", ENCODING_PLAIN},
	{DEBEZIUM "data.Ltree", ENCODING_PLAIN},
	{DEBEZIUM "data.Tsvector", ENCODING_PLAIN},
	{DEBEZIUM "data.geometry.Point", ENCODING_POINT},
};

/* The schema of the envelope, an image, a column or an array's element. */
typedef struct Schema
{
	Span field;
	Span name;	 /* its own, or else its type's */
	Span length; /* parameters */
	Span scale;
	NamedEncoding named;
	List *fields;
	struct Schema *items;
} Schema;

static Schema *
read_schema(JsonReader *reader)
{
	Schema *schema = palloc0(sizeof(Schema));
	Span type = {0};
	Span key;

	check_stack_depth();
	json_enter_object(reader, "a Debezium schema");
	while (json_next_key(reader, &key))
	{
		if (json_take_null(reader))
			continue;
		if (span_is(key, "field"))
			schema->field = json_string(reader, "\"field\"");
		else if (span_is(key, "type"))
			type = json_string(reader, "\"type\"");
		else if (span_is(key, "name"))
			schema->name = json_string(reader, "\"name\"");
		else if (span_is(key, "parameters"))
		{
			Span parameters = json_raw(reader);

			schema->length = json_text(json_member(parameters, "length"));
			schema->scale = json_text(json_member(parameters, "scale"));
		}
		else if (span_is(key, "items"))
			schema->items = read_schema(reader);
		else if (span_is(key, "fields"))
		{
			json_enter_array(reader, "\"fields\"");
			while (json_next_element(reader))
			{
				schema->fields = lappend(schema->fields, read_schema(reader));
				check_column_count(list_length(schema->fields));
			}
		}
		else
			(void) json_raw(reader);
	}
	if (schema->name.data == NULL)
		schema->name = type;
	for (int i = 0; i < (int) lengthof(encodings); i++)
		if (span_equal(schema->name, span_of(encodings[i].name)))
			schema->named = encodings[i];
	return schema;
}

/*
 * Parse a record's "schema", and return the schemas of the envelope's fields.
 * They last until a record has another schema.
 */
List *
debezium_read_schema(Decoder *decoder, Span json)
{
	MemoryContext previous;
	JsonReader reader;

	if (json.data == decoder->schema_json.data)
		return decoder->schema;
	if (decoder->schema_context == NULL)
		decoder->schema_context =
			context_create(decoder->context, "replapply schema");
	MemoryContextReset(decoder->schema_context);
	previous = MemoryContextSwitchTo(decoder->schema_context);
	decoder->schema_json = (Span){span_cstring(json), json.len};
	json_open(&reader, decoder->schema_json);
	decoder->schema = read_schema(&reader)->fields;
	MemoryContextSwitchTo(previous);
	return decoder->schema;
}

/*
 * Find a field's schema by name.  Values usually come in the schema's order, so
 * the search starts at the value's own index.
 */
static const Schema *
find_field(const List *fields, Span name, int first)
{
	for (int i = 0; i < list_length(fields); i++)
	{
		const Schema *schema =
			list_nth(fields, (first + i) % list_length(fields));

		CHECK_FOR_INTERRUPTS();
		if (span_equal(schema->field, name))
			return schema;
	}
	return NULL;
}

static NamedEncoding
encoding_of(const Schema *schema)
{
	return schema ? schema->named : (NamedEncoding){NULL, ENCODING_UNKNOWN};
}

/*
 * Return a value's text form, or NULL if its encoding is unknown or it is not
 * in that encoding.
 */
static char *
decode_scalar(const Schema *schema, NamedEncoding named, Span json)
{
	int64 parameter;

	switch (named.encoding)
	{
		case ENCODING_BYTES:
			return debezium_bytes(json);
		case ENCODING_BITS:
			return debezium_integer(schema->length, &parameter) ?
					   debezium_bits(json, parameter) :
					   NULL;
		case ENCODING_DECIMAL:
			/* The converter's decimal.format may be NUMERIC. */
			if (IsValidJsonNumber(json.data, json.len))
				return span_cstring(json);
			return debezium_integer(schema->scale, &parameter) ?
					   debezium_decimal(json, parameter) :
					   NULL;
		case ENCODING_VARIABLE_DECIMAL:
			return debezium_variable_decimal(json);
		case ENCODING_DATE:
			return debezium_date(json);
		case ENCODING_TIME:
			return debezium_time(json, named.unit);
		case ENCODING_TIMESTAMP:
			return debezium_timestamp(json, named.unit);
		case ENCODING_POINT:
			return debezium_point(json);
		case ENCODING_MAP:
			return json.data[0] == '{' ? span_cstring(json) : NULL;
		default:
			return NULL;
	}
}

/* Is the value already what decoding would give? */
static bool
is_plain(NamedEncoding named, Span json)
{
	return span_is(json, "null") || (named.encoding == ENCODING_PLAIN &&
									 json.data[0] != '{' && json.data[0] != '[');
}

/* Decode the next value.  On failure, returns false with only part appended. */
static bool
append_decoded(StringInfo out, const Schema *schema, JsonReader *reader)
{
	NamedEncoding named = encoding_of(schema);
	Span json;
	char *text;

	check_stack_depth();
	if (named.encoding == ENCODING_ARRAY &&
		json_token(reader) == JSON_TOKEN_ARRAY_START)
	{
		json_enter_array(reader, "");
		appendStringInfoChar(out, '[');
		for (const char *comma = ""; json_next_element(reader); comma = ",")
		{
			appendStringInfoString(out, comma);
			if (!append_decoded(out, schema->items, reader))
				return false;
		}
		appendStringInfoChar(out, ']');
		return true;
	}

	json = json_raw(reader);
	if (is_plain(named, json))
	{
		appendBinaryStringInfo(out, json.data, json.len);
		return true;
	}
	text = decode_scalar(schema, named, json);
	if (text == NULL)
		return false;
	escape_json(out, text);
	pfree(text);
	return true;
}

/*
 * Return a value as decoded JSON.  One that cannot be decoded becomes an object
 * that says so, and is an error only if its column is read.
 */
static Span
decode_value(const Schema *schema, Span json)
{
	StringInfoData out;
	JsonReader reader;

	if (is_plain(encoding_of(schema), json))
		return json;
	initStringInfo(&out);
	json_open(&reader, json);
	if (!append_decoded(&out, schema, &reader))
	{
		while (schema && schema->items)
			schema = schema->items;
		resetStringInfo(&out);
		appendStringInfoString(&out, "{\"encoding\": ");
		escape_json(&out, schema && schema->name.data ?
							  span_cstring(schema->name) :
							  "");
		appendStringInfo(&out, ", \"undecoded\": %s}", span_cstring(json));
	}
	return (Span){out.data, out.len};
}

/*
 * Decode an image's values in place, by the schema of the envelope's field of
 * that name.
 */
void
debezium_decode_image(Image *image, const List *envelope, const char *name)
{
	const Schema *row = find_field(envelope, span_of(name), 0);

	for (int i = 0; i < image->nfields; i++)
	{
		Field *field = &image->fields[i];

		if (field->kind == VALUE_JSON)
			field->value =
				decode_value(find_field(row ? row->fields : NIL, field->name, i),
							 field->value);
	}
}
