/*
 * record.c
 *		What every format needs to turn a record into Changes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "format/formats.h"
#include "format/time_text.h"

#define FIRST_FIELDS 8
#define MAX_TRUNCATED_TABLES 100000

/* Allocate a change in the current memory context, with nothing else set. */
Change *
change_create(ChangeKind kind, uint32 flags)
{
	return palloc_copy((Change){kind, flags});
}

/*
 * Add a change to those of the current record, and return it.  The driver sees
 * none of them until the whole record is parsed, so it may still be filled in.
 */
Change *
change_emit(Decoder *decoder, Change *change)
{
	Assert(decoder->parsing && decoder->nreturned == 0);
	if (unlikely(decoder->nchanges == decoder->capacity))
	{
		decoder->capacity *= 2;
		decoder->changes =
			repalloc(decoder->changes, decoder->capacity * sizeof(Change *));
	}
	change->record = decoder->nrecords + 1;
	decoder->changes[decoder->nchanges++] = change;
	return change;
}

/* Refuse a row with more columns than any table can have. */
void
check_column_count(int count)
{
	if (count > MaxHeapAttributeNumber)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("change record has a row of more than %d columns",
					   MaxHeapAttributeNumber));
}

/*
 * Refuse a TRUNCATE of too many tables.  Each takes only a few bytes of the
 * message, but a whole Change in memory.
 */
void
check_table_count(uint32 count)
{
	if (count > MAX_TRUNCATED_TABLES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("message names more than %d tables",
					   MAX_TRUNCATED_TABLES));
}

/* Start an image that has no fields yet, for image_add(). */
void
image_begin(Image *image, Absence absence)
{
	*image = (Image){palloc(FIRST_FIELDS * sizeof(Field)), 0, absence};
}

/*
 * Append a field that is NULL and has no name, and return it.  Pointers to
 * earlier fields may become invalid.
 */
Field *
image_add(Image *image)
{
	int n = image->nfields++;

	/* The array's size is a power of two, so it is full when n is one. */
	Assert(image->fields != NULL);
	if (n >= FIRST_FIELDS && (n & (n - 1)) == 0)
		image->fields = repalloc(image->fields, 2 * sizeof(Field) * n);
	check_column_count(image->nfields);
	image->fields[n] = (Field){.kind = VALUE_NULL};
	return &image->fields[n];
}

/*
 * Read an image from a JSON object with a member for each column, or leave it
 * alone if the JSON is null.  "what" names it in errors.  The values stay JSON,
 * except that scalars_as_text makes text of all but objects and arrays.
 */
void
image_read(JsonReader *reader, Image *image, const char *what,
		   bool scalars_as_text)
{
	Span name;

	if (json_take_null(reader))
		return;
	json_enter_object(reader, what);
	image_begin(image, ABSENT_UNSENT);
	while (json_next_key(reader, &name))
	{
		Field *field = image_add(image);

		field->name = name;
		if (scalars_as_text && json_token(reader) != JSON_TOKEN_OBJECT_START &&
			json_token(reader) != JSON_TOKEN_ARRAY_START)
			field_set_text(field, json_scalar(reader, "a column's value"));
		else if (!json_take_null(reader))
			*field = (Field){name, json_raw(reader), VALUE_JSON};
	}
}

/* Return the image that a JSON object stands for.  It points into the JSON. */
Image
image_from_json(Span json, const char *what)
{
	Image image = {0};
	JsonReader reader;

	json_open(&reader, json);
	image_read(&reader, &image, what, false);
	return image;
}

/* Give a field a value in text form, or NULL if the text has no data. */
void
field_set_text(Field *field, Span text)
{
	field->kind = text.data ? VALUE_TEXT : VALUE_NULL;
	field->value = text;
}

/*
 * Parse a commit time.  Returns 0, for unknown, if there is none or its meaning
 * would depend on our settings.
 */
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

/* Parse a PostgreSQL source's transaction ID.  Anything else is not known. */
TransactionId
parse_xid(Span text)
{
	uint64 xid = 0;

	for (int i = 0; i < text.len; i++)
	{
		xid = 10 * xid + text.data[i] - '0';
		if (!isdigit((unsigned char) text.data[i]) || xid > MaxTransactionId)
			return InvalidTransactionId;
	}
	return (TransactionId) xid;
}

/* Raise an error for a key that a record must have. */
void
report_missing_key(const char *format, const char *key)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s record has no \"%s\"", format, key));
}

/* Raise an error for a key that this kind of change cannot have. */
void
refuse_key(const char *format, const Change *change, const char *key)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s %s record cannot have \"%s\"", format,
				   change_kind_name(change->kind), key));
}

/*
 * Refuse a streamed or prepared transaction, naming the option that sends it.
 */
void
refuse_uncommitted(const char *what, const char *option)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s transactions are not supported", what),
			errdetail(
				"The source sends them before they commit, and may yet roll them back."),
			errhint("Read the slot with %s off.", option));
}

/* Make a field from its type's text form, for a dialect that has JSON values. */
Field
field_of_plain_text(Span name, const char *text)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfoString(&json, "{\"" PLAIN_TEXT_KEY "\": ");
	escape_json(&json, text);
	appendStringInfoChar(&json, '}');
	return (Field){name, {json.data, json.len}, VALUE_JSON};
}

/* The text of a value that field_of_plain_text() has made; no data for any other. */
Span
plain_text_of(Span json)
{
	Span plain = json_member(json, PLAIN_TEXT_KEY);

	/* A user's object may have that key among others, or a different layout. */
	if (plain.data == NULL ||
		json.len != plain.len + (int) strlen("{\"" PLAIN_TEXT_KEY "\": }"))
		return (Span){0};
	return json_text(plain);
}
