/*
 * decode.c
 *		Tell a message's format, cut it into records, and hand each to its
 *		format.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "format/formats.h"
#include "format/time_text.h"

#define FIRST_FIELDS 8
#define MAX_TRUNCATED_TABLES 100000
#define UTF8_BOM "\xef\xbb\xbf"

typedef struct JsonFormat
{
	Choice format;
	void (*decode)(Decoder *decoder, JsonReader *reader);
	const char *own_keys[5]; /* that no other format has */
} JsonFormat;

static const JsonFormat json_formats[] = {
	{CHOICE_NATIVE, native_decode, {"new", "old", "changes"}},
	{CHOICE_WAL2JSON, wal2json_decode, {"action", "change"}},
	{CHOICE_GOLDENGATE, goldengate_decode, {"op_type"}},
	{CHOICE_DEBEZIUM,
	 debezium_decode,
	 {"source", "payload", "ts_ms", "event_count"}},
};

/* What it learns is kept in the current memory context. */
void
decoder_init(Decoder *decoder, Choice format,
			 void (*emit)(Decoder *decoder, Change *change))
{
	*decoder = (Decoder){.format = format,
						 .encoding = pg_get_client_encoding(),
						 .context = CurrentMemoryContext,
						 .emit = emit,
						 .record = 1,
						 .relations = {CurrentMemoryContext},
						 .types = {CurrentMemoryContext}};
}

static void
end_record(Decoder *decoder)
{
	if (decoder->record_done)
		decoder->record_done(decoder);
	decoder->record++;
}

Change *
change_create(ChangeKind kind, uint32 flags)
{
	Change *change = palloc(sizeof(Change));

	*change = (Change){kind, flags};
	return change;
}

void
change_emit(Decoder *decoder, Change *change)
{
	change->record = decoder->record;
	decoder->emit(decoder, change);
}

void
check_column_count(int count)
{
	if (count > MaxHeapAttributeNumber)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("change record has a row of more than %d columns",
					   MaxHeapAttributeNumber));
}

/* Each table takes a few bytes of the message, and a whole Change. */
void
check_table_count(uint32 count)
{
	if (count > MAX_TRUNCATED_TABLES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("message names more than %d tables",
					   MAX_TRUNCATED_TABLES));
}

void
image_begin(Image *image, Absence absence)
{
	*image = (Image){palloc(FIRST_FIELDS * sizeof(Field)), 0, absence};
}

/* Append a field that is NULL and has no name. */
Field *
image_add(Image *image)
{
	int n = image->nfields++;

	if (n >= FIRST_FIELDS && (n & (n - 1)) == 0)
		image->fields = repalloc(image->fields, 2 * sizeof(Field) * n);
	check_column_count(image->nfields);
	image->fields[n] = (Field){.kind = VALUE_NULL};
	return &image->fields[n];
}

void
field_set_text(Field *field, Span text)
{
	field->kind = text.data ? VALUE_TEXT : VALUE_NULL;
	field->value = text;
}

/* A time whose meaning would depend on our settings counts as unknown: 0. */
TimestampTz
parse_commit_time(Span text)
{
	char *time = span_cstring(text);

	if (time == NULL || !is_iso_with_offset(time))
		return 0;
	return DatumGetTimestampTz(
		DirectFunctionCall3(timestamptz_in, CStringGetDatum(time), InvalidOid,
							Int32GetDatum(-1)));
}

void
report_missing_key(const char *format, const char *key)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s record has no \"%s\"", format, key));
}

void
refuse_uncommitted(const char *what, const char *option)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s transactions are not supported", what),
			errdetail(
				"The source sends them before they commit, and may yet roll them back."),
			errhint("Read the slot with %s off.", option));
}

/* A record with no telling key is native, whose errors are the most useful. */
static const JsonFormat *
detect_json_format(JsonReader reader)
{
	static const JsonFormat tombstone = {CHOICE_DEBEZIUM, debezium_decode};
	Span key;

	if (json_token(&reader) == JSON_TOKEN_NULL)
		return &tombstone;
	json_enter_object(&reader, "a change record");
	while (json_next_key(&reader, &key))
	{
		for (int i = 0; i < (int) lengthof(json_formats); i++)
			for (const char *const *own = json_formats[i].own_keys; *own; own++)
				if (span_equal(key, span_of(*own)))
					return &json_formats[i];
		(void) json_raw(&reader);
	}
	return &json_formats[0];
}

static void
decode_json_record(Decoder *decoder, JsonReader *reader)
{
	const JsonFormat *format = NULL;

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < (int) lengthof(json_formats); i++)
		if (json_formats[i].format == decoder->format)
			format = &json_formats[i];
	if (format == NULL)
		format = detect_json_format(*reader);
	format->decode(decoder, reader);
	end_record(decoder);
}

static Span
skip_bom(Span text)
{
	int len = sizeof(UTF8_BOM) - 1;

	if (text.len >= len && memcmp(text.data, UTF8_BOM, len) == 0)
		return (Span){text.data + len, text.len - len};
	return text;
}

static bool
allows(const Decoder *decoder, Choice format)
{
	return decoder->format == CHOICE_AUTO || decoder->format == format;
}

/* Such a message may hold any bytes, so it is never converted or parsed. */
static bool
skip_logical_message(Decoder *decoder, Span message)
{
	if (!allows(decoder, CHOICE_TEST_DECODING) ||
		!test_decoding_is_logical_message(message))
		return false;
	end_record(decoder);
	return true;
}

static bool
is_test_decoding(const Decoder *decoder, Span text)
{
	if (decoder->format != CHOICE_AUTO)
		return decoder->format == CHOICE_TEST_DECODING;
	return test_decoding_recognizes(text) || test_decoding_is_tabulated(text);
}

/* One record, an array of them, or one after another. */
void
decode_text(Decoder *decoder, Span message)
{
	JsonReader reader;

	if (message.len == 0)
		return;
	if (decoder->format == CHOICE_PGOUTPUT ||
		(message.len > 2 && memcmp(message.data, "\\x", 2) == 0))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("pgoutput messages must be passed as bytea, not as text"),
				errhint("Cast the argument to bytea or bytea[]."));

	message = skip_bom(message);
	if (is_test_decoding(decoder, message))
	{
		if (skip_logical_message(decoder, message))
			return;
		while (message.len > 0)
		{
			test_decoding_decode(decoder, &message);
			end_record(decoder);
		}
		return;
	}

	json_open(&reader, message);
	while (json_token(&reader) != JSON_TOKEN_END)
	{
		if (json_token(&reader) != JSON_TOKEN_ARRAY_START)
			decode_json_record(decoder, &reader);
		else
		{
			json_enter_array(&reader, "");
			while (json_next_element(&reader))
				decode_json_record(decoder, &reader);
		}
	}
}

/* A pgoutput message, or text that was never given a text type. */
void
decode_bytes(Decoder *decoder, Span message)
{
	MemoryContext previous;
	const char *converted;

	message = skip_bom(message);
	if (message.len == 0)
		return;
	if (decoder->format == CHOICE_PGOUTPUT ||
		(decoder->format == CHOICE_AUTO && message.data[0] >= 'A' &&
		 !strchr("{[", message.data[0]) && !test_decoding_recognizes(message)))
	{
		pgoutput_decode(decoder, message);
		end_record(decoder);
		return;
	}

	if (skip_logical_message(decoder, message))
		return;

	previous = MemoryContextSwitchTo(decoder->context);
	converted = pg_any_to_server(message.data, message.len, decoder->encoding);
	MemoryContextSwitchTo(previous);
	decode_text(decoder,
				converted == message.data ? message : span_of(converted));
}
