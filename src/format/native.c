/*
 * native.c
 *		The native record.
 */
#include "postgres.h"

#include "catalog/position.h"
#include "format/formats.h"

typedef enum NativeKey
{
	KEY_OP,
	KEY_TABLE,
	KEY_OLD,
	KEY_NEW,
	KEY_POSITION,
	KEY_CHANGES,
	KEY_VALUES,
	KEY_WITHHELD,
	KEY_OMITTED,
	KEY_RESTART_IDENTITY,
	KEY_LOAD,
	KEY_TRANSACTION,
	KEY_COMMITTED_AT,
	KEY_COUNT
} NativeKey;

static const char *const key_names[KEY_COUNT] =
	{"op",		"table",	   "old",		  "new",	 "position",
	 "changes", "values",	   "withheld",	  "omitted", "restart_identity",
	 "load",	"transaction", "committed_at"};

const char *const native_absence_names[] = {"unsent", "lacking", "toasted",
											"null"};

/* The keys that say how to read the images, which may come after them. */
typedef struct ImageStyle
{
	bool as_text;
	Absence absence[2]; /* of the old and the new image */
	List *withheld;
} ImageStyle;

#define KEY_BIT(key) (1 << (key))

/* The keys that speak of a whole source transaction. */
#define TRANSACTION_KEYS \
	(KEY_BIT(KEY_POSITION) | KEY_BIT(KEY_CHANGES) | KEY_BIT(KEY_TRANSACTION) | \
	 KEY_BIT(KEY_COMMITTED_AT))

static Change *read_record(Decoder *decoder, JsonReader *reader, bool nested);

static bool
is_word(Span text, const char *word)
{
	return text.len == (int) strlen(word) &&
		   pg_strncasecmp(text.data, word, text.len) == 0;
}

static NativeKey
read_key(Span name, int *seen)
{
	for (NativeKey key = 0; key < KEY_COUNT; key++)
	{
		if (!span_equal(name, span_of(key_names[key])))
			continue;
		if (*seen & KEY_BIT(key))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("key \"%s\" is given twice in native record",
						   key_names[key]));
		*seen |= KEY_BIT(key);
		return key;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown key \"%s\" in native record", span_cstring(name)),
			errhint(
				"A record has \"op\", \"table\", \"old\", \"new\" and \"position\"; a transaction has \"position\" and \"changes\"."));
}

static ChangeKind
read_op(JsonReader *reader)
{
	Span op = json_string(reader, "\"op\"");

	for (ChangeKind kind = CHANGE_INSERT; kind <= CHANGE_TRUNCATE; kind++)
		if (is_word(op, change_kind_name(kind)) ||
			(op.len == 1 &&
			 (char) pg_ascii_tolower(op.data[0]) == change_kind_name(kind)[0]))
			return kind;
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown op \"%s\" in native record", span_cstring(op)),
			errhint("Valid values are: insert, update, delete, truncate."));
}

static void
read_table(JsonReader *reader, Change *change)
{
	List *parts =
		parse_table_name(span_cstring(json_string(reader, "\"table\"")));

	change->table = span_of(llast(parts));
	if (list_length(parts) == 2)
		change->schema = span_of(linitial(parts));
}

static void
read_changes(Decoder *decoder, JsonReader *reader)
{
	json_enter_array(reader, "\"changes\"");
	change_emit(decoder, change_create(CHANGE_BEGIN, 0));
	while (json_next_element(reader))
		change_emit(decoder, read_record(decoder, reader, true));
}

static TimestampTz
read_commit_time(JsonReader *reader)
{
	Span text = json_scalar(reader, "\"committed_at\"");
	TimestampTz time = parse_commit_time(text);

	if (text.data && time == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				errmsg("invalid value for \"committed_at\" in native record: \"%s\"",
					   span_cstring(text)),
				errhint(
					"Write a time with its offset, as in 2031-02-19 20:00:00+00."));
	return time;
}

/* Read one of the given words, and return its index. */
static int
read_word(JsonReader *reader, NativeKey key, const char *const *words, int count)
{
	Span word = json_scalar(reader, key_names[key]);
	const char *valid = words[0];

	for (int i = 0; i < count; i++)
		if (is_word(word, words[i]))
			return i;
	for (int i = 1; i < count; i++)
		valid = psprintf("%s, %s", valid, words[i]);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for \"%s\" in native record: \"%s\"",
				   key_names[key], word.data ? span_cstring(word) : "null"),
			errhint("Valid values are: %s.", valid));
}

/* "values" is "text", "json", or the name of a dialect. */
static void
read_value_style(JsonReader *reader, Change *change, ImageStyle *style)
{
	static const Dialect *const dialects[] = {NULL,
											  NULL,
											  &wal2json_dialect,
											  &goldengate_dialect,
											  &debezium_dialect,
											  &debezium_decoded_dialect};
	const char *names[lengthof(dialects)] = {"text", "json"};
	int index;

	for (int i = 0; i < (int) lengthof(dialects); i++)
		if (dialects[i])
			names[i] = dialects[i]->name;
	index = read_word(reader, KEY_VALUES, names, lengthof(names));
	change->dialect = dialects[index];
	style->as_text =
		change->dialect ? !change->dialect->has_json_values : index == 0;
}

static void
read_style_key(JsonReader *reader, NativeKey key, Change *change,
			   ImageStyle *style)
{
	static const char *const booleans[] = {"false", "true"};
	Span name;

	if (key == KEY_VALUES)
		read_value_style(reader, change, style);
	else if (key == KEY_WITHHELD)
	{
		json_enter_array(reader, "\"withheld\"");
		while (json_next_element(reader))
		{
			style->withheld =
				lappend(style->withheld,
						span_cstring(json_string(reader, "a column's name")));
			check_column_count(list_length(style->withheld));
		}
	}
	else if (key == KEY_OMITTED)
	{
		json_enter_object(reader, "\"omitted\"");
		while (json_next_key(reader, &name))
		{
			if (!span_is(name, "old") && !span_is(name, "new"))
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg(
							"\"omitted\" can have only the keys \"old\" and \"new\""));
			style->absence[span_is(name, "new")] =
				read_word(reader, key, native_absence_names,
						  span_is(name, "new") ? ABSENT_NULL : ABSENT_NULL + 1);
		}
	}
	else if (read_word(reader, key, booleans, lengthof(booleans)))
		change->flags |= key == KEY_LOAD ? CHANGE_LOAD : CHANGE_RESTART_IDENTITY;
}

/* Adjust the images to what the other keys have said about them. */
static void
apply_style(Change *change, const ImageStyle *style)
{
	Image *images[] = {&change->old, &change->new};

	for (int i = 0; i < 2; i++)
	{
		images[i]->absence = style->absence[i];
		for (int f = 0; style->as_text && f < images[i]->nfields; f++)
		{
			Field *field = &images[i]->fields[f];

			if (field->kind != VALUE_JSON)
				continue;
			if (field->value.data[0] == '"')
				field_set_text(field, json_unquote(field->value));
			else if (IsValidJsonNumber(field->value.data, field->value.len))
				field->kind = VALUE_TEXT; /* written bare only to be readable */
		}
	}
	foreach_ptr (const char, name, change->new.fields ? style->withheld : NIL)
		*image_add(&change->new) =
			(Field){span_of(name), .kind = VALUE_WITHHELD};
}

static void
check_images(const Change *change)
{
	bool takes_old =
		change->kind == CHANGE_UPDATE || change->kind == CHANGE_DELETE;
	bool takes_new = change->kind <= CHANGE_UPDATE;

	if (takes_new && !change->new.fields)
		report_missing_key("native", "new");
	if (change->kind == CHANGE_DELETE && !change->old.fields)
		report_missing_key("native", "old");
	if (!takes_old && change->old.nfields > 0)
		refuse_key("native", change, "old");
	if (!takes_new && change->new.nfields > 0)
		refuse_key("native", change, "new");
}

/*
 * Read a record and return its change.  For a transaction, emit the BEGIN and
 * the rows, and return the COMMIT.  A nested record cannot be a transaction, so
 * it needs no decoder.
 */
static Change *
read_record(Decoder *decoder, JsonReader *reader, bool nested)
{
	Change *change = change_create(CHANGE_COMMIT, 0);
	ImageStyle style = {0};
	int seen = 0;
	Span name;

	Assert(decoder != NULL || nested);
	json_enter_object(reader, "a change record");
	while (json_next_key(reader, &name))
	{
		NativeKey key = read_key(name, &seen);

		if (nested && (KEY_BIT(key) & TRANSACTION_KEYS))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("a record %s cannot have \"%s\"",
						   decoder ? "inside \"changes\"" :
									 "in the failure queue",
						   key_names[key]));

		if (key == KEY_OP)
			change->kind = read_op(reader);
		else if (key == KEY_TABLE)
			read_table(reader, change);
		else if (key == KEY_OLD)
			image_read(reader, &change->old, "\"old\"", false);
		else if (key == KEY_NEW)
			image_read(reader, &change->new, "\"new\"", false);
		else if (key == KEY_CHANGES)
			read_changes(decoder, reader);
		else if (key == KEY_TRANSACTION)
			change->transaction = json_scalar(reader, "\"transaction\"");
		else if (key == KEY_COMMITTED_AT)
			change->committed_at = read_commit_time(reader);
		else if (key != KEY_POSITION)
			read_style_key(reader, key, change, &style);
		else if (!json_take_null(reader))
			change->position =
				position_parse(json_scalar(reader, "\"position\""),
							   POSITION_INTEGER);
	}

	if (seen & KEY_BIT(KEY_CHANGES))
	{
		if (seen & ~TRANSACTION_KEYS)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg(
						"a native record with \"changes\" can have no other keys than \"position\", \"transaction\" and \"committed_at\""));
	}
	else if (!(seen & KEY_BIT(KEY_OP)))
		report_missing_key("native", "op");
	else if (!(seen & KEY_BIT(KEY_TABLE)))
		report_missing_key("native", "table");
	else
		check_images(change);
	apply_style(change, &style);
	return change;
}

/* Read one record, and emit its change or its transaction. */
void
native_decode(Decoder *decoder, JsonReader *reader)
{
	change_emit(decoder, read_record(decoder, reader, false));
}

/*
 * Read back what change_serialize() wrote, or a user's edit of it: one row
 * change with no position.  The result points into the JSON.
 */
Change *
change_deserialize(Span json)
{
	JsonReader reader;

	json_open(&reader, json);
	return read_record(NULL, &reader, true);
}
