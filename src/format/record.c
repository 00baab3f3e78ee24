/*
 * record.c
 *		What every format needs to turn a record into Changes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "format/formats.h"
#include "format/time_text.h"

#define FIRST_FIELDS 8
#define MAX_TRUNCATED_TABLES 100000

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
	if (unlikely(decoder->nchanges == decoder->capacity))
	{
		decoder->capacity *= 2;
		decoder->changes =
			repalloc(decoder->changes, decoder->capacity * sizeof(Change *));
	}
	change->record = decoder->nrecords + 1;
	decoder->changes[decoder->nchanges++] = change;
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
