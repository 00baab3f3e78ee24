/*
 * goldengate.c
 *		The records of GoldenGate's JSON formatter, one for each operation.
 *
 * Its settings add keys, so unknown keys are passed over.  So is "op_ts": with
 * no time zone, it says nothing certain about the lag.  An image leaves out a
 * column that the trail lacks, and has null for one that is NULL.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "catalog/position.h"
#include "format/formats.h"
#include "format/time_text.h"

#define MAX_NAME_PARTS 3

/* Some settings send a missing column as null, and mark it under this name. */
#define MARKER_SUFFIX "_isMissing"

static ChangeKind
parse_op_type(Span op)
{
	for (ChangeKind kind = CHANGE_INSERT; kind <= CHANGE_TRUNCATE; kind++)
		if (op.len == 1 &&
			(char) pg_ascii_tolower(op.data[0]) == change_kind_name(kind)[0])
			return kind;
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown op_type \"%s\" in GoldenGate record",
				   span_cstring(op)),
			errhint("Valid values are: I, U, D, T."));
}

/* Parse [[CATALOG.]SCHEMA.]TABLE.  Unlike a name in SQL, it keeps its case. */
static void
parse_table(Span name, Change *change)
{
	const char *next = name.data;
	const char *end = name.data + name.len;

	for (int i = 0; i < MAX_NAME_PARTS; i++)
	{
		int quotes = next < end && *next == '"';
		const char *start = next + quotes;
		const char *stop = memchr(start, quotes ? '"' : '.', end - start);

		if (stop == NULL && !quotes)
			stop = end;
		if (stop == NULL || stop == start)
			break;
		change->schema = change->table;
		change->table = (Span){start, (int) (stop - start)};
		next = stop + quotes;
		if (next == end)
			return;
		if (*next++ != '.')
			break;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
			errmsg("invalid table name \"%s\" in GoldenGate record",
				   span_cstring(name)),
			errhint("Expected SCHEMA.TABLE or CATALOG.SCHEMA.TABLE."));
}

static Position
parse_pos(Span text)
{
	Position position = {POSITION_NONE};

	if (text.data)
		position = position_parse(text, POSITION_INTEGER);
	if (position.kind == POSITION_LSN)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("pos \"%s\" in GoldenGate record is not an integer",
					   span_cstring(text)));
	return position;
}

static uint32
hash_span(Span text)
{
	return text.data ? span_hash(text) : 0;
}

/*
 * Hash an image without regard to the order of its columns, which a trip
 * through jsonb changes.
 */
static uint32
hash_image(const Image *image)
{
	uint32 sum = 0;

	for (int i = 0; i < image->nfields; i++)
		sum += murmurhash32(hash_combine(hash_span(image->fields[i].name),
										 hash_span(image->fields[i].value)));
	return sum;
}

/*
 * Hash a change, to tell it from another at the same position.  What a replay
 * of the trail alters, such as "current_ts", is left out.
 */
static uint32
fingerprint(const Change *change)
{
	uint32 hash = hash_combine(change->kind, hash_span(change->table));

	hash = hash_combine(hash, hash_image(&change->old));
	hash = hash_combine(hash, hash_image(&change->new));
	return hash ? hash : 1;
}

static bool
is_marker(const Field *field)
{
	int len = strlen(MARKER_SUFFIX);

	return field->name.len > len &&
		   memcmp(field->name.data + field->name.len - len, MARKER_SUFFIX,
				  len) == 0 &&
		   (span_is(field->value, "true") || span_is(field->value, "false"));
}

/* Find the marker that says whether a column is missing; NULL if it has none. */
static const Field *
marker_of(const Image *image, Span name)
{
	for (int i = 0; i < image->nfields; i++)
	{
		const Field *field = &image->fields[i];

		if (field->name.len == name.len + (int) strlen(MARKER_SUFFIX) &&
			span_equal((Span){field->name.data, name.len}, name) &&
			is_marker(field))
			return field;
	}
	return NULL;
}

/*
 * Leave out the markers, and the columns that they call missing.  Unless every
 * column has one, they may be columns themselves.
 */
static void
obey_markers(Image *image)
{
	Image kept = *image;
	const Field *missing = NULL;
	bool has_markers = false;
	bool are_all_marked = true;

	for (int i = 0; i < image->nfields; i++)
		has_markers |= is_marker(&image->fields[i]);
	if (likely(!has_markers))
		return;

	image_begin(&kept, image->absence);
	for (int i = 0; i < image->nfields; i++)
	{
		const Field *field = &image->fields[i];
		const Field *marker = marker_of(image, field->name);

		if (marker && span_is(marker->value, "true"))
			missing = field;
		else if (marker)
			*image_add(&kept) = *field;
		else
			are_all_marked &= is_marker(field);
	}
	if (are_all_marked)
		*image = kept;
	else if (missing && missing->kind == VALUE_NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot tell whether column \"%s\" of GoldenGate record is missing or null",
					   span_cstring(missing->name)),
				errdetail("Only some of the record's columns have a key that ends in \"%s\".",
						  MARKER_SUFFIX));
}

/* Require the image that the change needs, and drop any that it cannot have. */
static void
check_images(Change *change)
{
	bool takes_new =
		change->kind == CHANGE_INSERT || change->kind == CHANGE_UPDATE;

	if (takes_new ? !change->new.fields :
					change->kind == CHANGE_DELETE && !change->old.fields)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("GoldenGate record has no \"%s\"",
					   takes_new ? "after" : "before"),
				errhint("Set the handler's format to json, not json_row."));
	if (!takes_new)
		change->new = (Image){0};
	if (change->kind == CHANGE_INSERT || change->kind == CHANGE_TRUNCATE)
		change->old = (Image){0};
}

/*
 * Replace the colon after the date in 2017-12-06:17:27:04, which the server
 * does not read.
 */
static Span
time_with_space(Span text)
{
	int colon = sizeof("YYYY-MM-DD") - 1;
	char *copy;

	if (text.len <= colon + 1 || text.data[4] != '-' || text.data[colon] != ':')
		return text;
	copy = span_cstring(text);
	copy[colon] = ' ';
	return (Span){copy, text.len};
}

/* In Oracle's -01 02:03:04, the sign covers the time too. */
static Span
interval_with_signs(Span text)
{
	const char *days = span_cstring(text);
	const char *time = strchr(days, ' ');

	if (days[0] != '-' || !has_sql_standard_interval(days) ||
		time != strrchr(days, ' '))
		return text;
	return span_of(psprintf("%.*s -%s", (int) (time - days), days, time + 1));
}

static Span
base64_as_hex(Span base64)
{
	Datum bytes = DirectFunctionCall2(binary_decode,
									  PointerGetDatum(
										  cstring_to_text_with_len(base64.data,
																   base64.len)),
									  CStringGetTextDatum("base64"));
	Datum hex =
		DirectFunctionCall2(binary_encode, bytes, CStringGetTextDatum("hex"));

	return span_of(psprintf("\\x%s", TextDatumGetCString(hex)));
}

/* Rewrite times, intervals, and bytes, which are sent in base64. */
static void
make_plain(const ValueType *as, Field *field)
{
	if (field->kind != VALUE_TEXT)
		return;
	if (as->type == BYTEAOID)
		field->value = base64_as_hex(field->value);
	else if (as->type == INTERVALOID)
		field->value = interval_with_signs(field->value);
	else if (as->type == DATEOID || as->type == TIMEOID ||
			 as->type == TIMETZOID || as->type == TIMESTAMPOID ||
			 as->type == TIMESTAMPTZOID)
		field->value = time_with_space(field->value);
}

const Dialect goldengate_dialect = {"goldengate", "GoldenGate", make_plain,
									.uses_caller_zone = true};

/* Read one record, and emit its change. */
void
goldengate_decode(Decoder *decoder, JsonReader *reader)
{
	Change *change = change_create(CHANGE_INSERT, 0);
	Span op = {0};
	Span table = {0};
	Span key;

	json_enter_object(reader, "a change record");
	while (json_next_key(reader, &key))
	{
		if (span_is(key, "op_type"))
			op = json_string(reader, "\"op_type\"");
		else if (span_is(key, "table"))
			table = json_string(reader, "\"table\"");
		else if (span_is(key, "pos"))
			change->position = parse_pos(json_scalar(reader, "\"pos\""));
		else if (span_is(key, "xid") && json_token(reader) == JSON_TOKEN_STRING)
			change->transaction = json_string(reader, "\"xid\"");
		else if (span_is(key, "before"))
			image_read(reader, &change->old, "\"before\"", true);
		else if (span_is(key, "after"))
			image_read(reader, &change->new, "\"after\"", true);
		else
			(void) json_raw(reader);
	}

	if (!op.data || !table.data)
		report_missing_key("GoldenGate", op.data ? "table" : "op_type");
	change->kind = parse_op_type(op);
	parse_table(table, change);
	check_images(change);
	obey_markers(&change->old);
	obey_markers(&change->new);
	change->dialect = &goldengate_dialect;
	change->fingerprint = fingerprint(change);
	change_emit(decoder, change);
}
