/*
 * decode.c
 *		Tell a message's format, cut it into records, and hand each to its
 *		format.
 *
 * A record is parsed whole, and its changes are then returned one by one.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "format/formats.h"

#define FIRST_CHANGES 8
#define UTF8_BOM "\xef\xbb\xbf"

/* The formats whose records are JSON, and the keys that only each has. */
static const struct
{
	Choice format;
	const char *keys[5];
} json_formats[] = {
	{CHOICE_NATIVE, {"new", "old", "changes"}},
	{CHOICE_WAL2JSON, {"action", "change"}},
	{CHOICE_GOLDENGATE, {"op_type"}},
	{CHOICE_DEBEZIUM, {"source", "payload", "ts_ms", "event_count"}},
};

/*
 * Create a decoder in the current memory context, which must outlive every
 * Change that it returns.
 *
 * What the source says about its tables is stored under the stream and the
 * partition, or not at all if stream is NULL.  encoding is that of the text in
 * binary messages.
 */
Decoder *
decoder_create(Choice format, const char *stream, const char *partition,
			   int encoding)
{
	return palloc_copy(
		(Decoder){.format = format,
				  .stream = stream,
				  .partition = partition,
				  .encoding = encoding,
				  .context = CurrentMemoryContext,
				  .relations = palloc_copy((IdMap){CurrentMemoryContext}),
				  .types = {CurrentMemoryContext},
				  .bookmark = stream ? NULL : palloc0(sizeof(Bookmark)),
				  .changes = palloc(FIRST_CHANGES * sizeof(Change *)),
				  .capacity = FIRST_CHANGES});
}

/*
 * Keep the descriptions of the source's tables in a map that outlasts the decoder,
 * for the next one of its partition.  Discard the map if a transaction fails.
 */
void
decoder_keep_descriptions(Decoder *decoder, IdMap *descriptions)
{
	decoder->relations = descriptions;
}

static Choice
format_of_key(Span key)
{
	for (int i = 0; i < (int) lengthof(json_formats); i++)
		for (const char *const *own = json_formats[i].keys; *own; own++)
			if (span_equal(key, span_of(*own)))
				return json_formats[i].format;
	return CHOICE_NONE;
}

/*
 * Tell a record's format from its keys.  If none tells, it is taken for native,
 * whose errors are the most useful.
 */
static Choice
detect_json_format(JsonReader reader)
{
	Choice likely_format = CHOICE_NATIVE;
	Span key;

	if (json_token(&reader) == JSON_TOKEN_NULL)
		return CHOICE_DEBEZIUM; /* a tombstone */
	json_enter_object(&reader, "a change record");
	for (bool first = true; json_next_key(&reader, &key); first = false)
	{
		Choice format = format_of_key(key);

		/* Debezium's schema is too long to read twice. */
		if (first && span_is(key, "schema") &&
			json_token(&reader) == JSON_TOKEN_OBJECT_START)
			return CHOICE_DEBEZIUM;

		/* GoldenGate can be told to add keys, and Debezium's are common words. */
		if (format == CHOICE_DEBEZIUM)
			likely_format = format;
		else if (format == CHOICE_GOLDENGATE ||
				 (format != CHOICE_NONE && likely_format == CHOICE_NATIVE))
			return format;
		(void) json_raw(&reader);
	}
	return likely_format;
}

static void
decode_json_record(Decoder *decoder, JsonReader *reader)
{
	static void (*const decode[CHOICE_COUNT])(Decoder *, JsonReader *) =
		{[CHOICE_NATIVE] = native_decode,
		 [CHOICE_WAL2JSON] = wal2json_decode,
		 [CHOICE_GOLDENGATE] = goldengate_decode,
		 [CHOICE_DEBEZIUM] = debezium_decode};
	Choice format = decoder->format == CHOICE_AUTO ?
						detect_json_format(*reader) :
						decoder->format;

	Assert(decode[format] != NULL);
	decode[format](decoder, reader);
}

static Span
skip_bom(Span text)
{
	int len = sizeof(UTF8_BOM) - 1;

	if (text.len >= len && memcmp(text.data, UTF8_BOM, len) == 0)
		return (Span){text.data + len, text.len - len};
	return text;
}

/* Text holds one record, an array of them, or one after another. */
static Input
open_text(Decoder *decoder, Span message)
{
	if (message.len == 0)
		return INPUT_NONE;
	if (decoder->format == CHOICE_PGOUTPUT ||
		(message.len > 2 && memcmp(message.data, "\\x", 2) == 0))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("pgoutput messages must be passed as bytea, not as text"),
				errhint("Cast the argument to bytea or bytea[]."));

	decoder->rest = message = skip_bom(message);
	if (decoder->format == CHOICE_TEST_DECODING ||
		(decoder->format == CHOICE_AUTO && (test_decoding_recognizes(message) ||
											test_decoding_is_tabulated(message))))
		return test_decoding_is_logical_message(message) ? INPUT_IGNORED :
														   INPUT_LINES;
	json_open(&decoder->json, message);
	return INPUT_JSON;
}

/* Bytes are a pgoutput message, or text that was never given a text type. */
static Input
open_bytes(Decoder *decoder, Span message)
{
	MemoryContext previous;
	const char *converted;

	decoder->rest = message = skip_bom(message);
	if (message.len == 0)
		return INPUT_NONE;
	if (decoder->format == CHOICE_PGOUTPUT ||
		(decoder->format == CHOICE_AUTO && message.data[0] >= 'A' &&
		 !strchr("{[n", message.data[0]) && !test_decoding_recognizes(message)))
		return INPUT_PGOUTPUT;

	/* A logical message may hold any bytes, so it is never converted. */
	if ((decoder->format == CHOICE_AUTO ||
		 decoder->format == CHOICE_TEST_DECODING) &&
		test_decoding_is_logical_message(message))
		return INPUT_IGNORED;

	previous = MemoryContextSwitchTo(decoder->context);
	converted = pg_any_to_server(message.data, message.len, decoder->encoding);
	MemoryContextSwitchTo(previous);
	return open_text(decoder,
					 converted == message.data ? message : span_of(converted));
}

/*
 * Start on a message, once decoder_next() has reached the end of the last one.
 *
 * The message must outlive its Changes, which point into it.  repeated says
 * that it was applied before: its changes are then good only for counting, and
 * nothing is learned from it.
 */
void
decoder_begin_message(Decoder *decoder, Span message, bool binary, bool repeated)
{
	Assert(decoder->input == INPUT_NONE && decoder_between_records(decoder));

	decoder->repeated = repeated;
	decoder->parsing = true;
	decoder->input =
		binary ? open_bytes(decoder, message) : open_text(decoder, message);
	decoder->parsing = false;
}

/*
 * Must decoder_use_bookmark() be called before this message is read?  This is
 * true at most once, and never for a decoder that stores nothing.
 */
bool
decoder_needs_bookmark(const Decoder *decoder)
{
	return decoder->bookmark == NULL && decoder->input == INPUT_PGOUTPUT &&
		   !decoder->repeated && pgoutput_uses_schema(decoder->rest);
}

/*
 * Lend the decoder the partition's bookmark, whose lock covers what is stored
 * about the source's tables.  The caller keeps it until it has done decoding.
 */
void
decoder_use_bookmark(Decoder *decoder, Bookmark *bookmark)
{
	decoder->bookmark = bookmark;
}

/* Step into and out of arrays, up to a record.  Returns false at the end. */
static bool
seek_json_record(Decoder *decoder)
{
	JsonReader *reader = &decoder->json;

	for (;;)
	{
		if (decoder->in_array && json_next_element(reader))
			return true;
		decoder->in_array = json_token(reader) == JSON_TOKEN_ARRAY_START;
		if (!decoder->in_array)
			return json_token(reader) != JSON_TOKEN_END;
		json_enter_array(reader, "");
	}
}

/* Parse the message's next record.  Returns false if there is none. */
static bool
parse_record(Decoder *decoder)
{
	if (decoder->input == INPUT_JSON)
	{
		if (!seek_json_record(decoder))
			return false;
		decode_json_record(decoder, &decoder->json);
	}
	else if (decoder->input == INPUT_LINES)
	{
		if (decoder->rest.len == 0)
			return false;
		test_decoding_decode(decoder, &decoder->rest);
	}
	else
	{
		/* The message is one record.  The driver may free it after this. */
		if (decoder->input == INPUT_PGOUTPUT)
			pgoutput_decode(decoder, decoder->rest);
		decoder->input = INPUT_NONE;
	}
	return true;
}

/*
 * Return the message's next change, or NULL at its end.  Changes are allocated
 * in the current memory context.
 */
Change *
decoder_next(Decoder *decoder)
{
	Assert(!decoder_needs_bookmark(decoder));

	CHECK_FOR_INTERRUPTS();
	while (decoder_between_records(decoder))
	{
		if (decoder->input == INPUT_NONE)
			return NULL;
		decoder->nchanges = decoder->nreturned = 0;
		decoder->parsing = true;
		if (parse_record(decoder))
			decoder->nrecords++;
		else
			decoder->input = INPUT_NONE;
		decoder->parsing = false;
		CHECK_FOR_INTERRUPTS();
	}
	return decoder->changes[decoder->nreturned++];
}

/*
 * Has every change that was parsed been returned?  The decoder then needs
 * nothing that it allocated in the current memory context.
 */
bool
decoder_between_records(const Decoder *decoder)
{
	return decoder->nreturned == decoder->nchanges;
}

/*
 * Return the number of the record that is being parsed, or else of the last one
 * that was.  Records count from 1, across messages.
 */
int64
decoder_record(const Decoder *decoder)
{
	return decoder->nrecords + (decoder->parsing ? 1 : 0);
}
