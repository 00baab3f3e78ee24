/*
 * native.c
 *		The native record.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/json.h"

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
	KEY_COUNT
} NativeKey;

static const char *const key_names[KEY_COUNT] = {"op",	"table",	"old",
												 "new", "position", "changes"};

#define KEY_BIT(key) (1 << (key))

static void decode_record(Decoder *decoder, JsonReader *reader, bool nested);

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
read_image(JsonReader *reader, Image *image, const char *what)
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
		if (!json_take_null(reader))
		{
			field->kind = VALUE_JSON;
			field->value = json_raw(reader);
		}
	}
}

/* An image from a JSON object of its own. */
Image
native_image(Span json, const char *what)
{
	Image image = {0};
	JsonReader reader;

	json_open(&reader, json);
	read_image(&reader, &image, what);
	return image;
}

static void
read_changes(Decoder *decoder, JsonReader *reader)
{
	json_enter_array(reader, "\"changes\"");
	change_emit(decoder, change_create(CHANGE_BEGIN, 0));
	while (json_next_element(reader))
		decode_record(decoder, reader, true);
}

static void
check_images(const Change *change)
{
	bool takes_old =
		change->kind == CHANGE_UPDATE || change->kind == CHANGE_DELETE;
	bool takes_new =
		change->kind == CHANGE_INSERT || change->kind == CHANGE_UPDATE;

	if (takes_new && !change->new.fields)
		report_missing_key("native", "new");
	if (change->kind == CHANGE_DELETE && !change->old.fields)
		report_missing_key("native", "old");
	if ((!takes_old && change->old.nfields > 0) ||
		(!takes_new && change->new.nfields > 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("native %s record cannot have \"%s\"",
					   change_kind_name(change->kind),
					   !takes_old && change->old.nfields > 0 ? "old" : "new"));
}

static void
decode_record(Decoder *decoder, JsonReader *reader, bool nested)
{
	Change *change = change_create(CHANGE_COMMIT, 0);
	int seen = 0;
	Span name;

	json_enter_object(reader, "a change record");
	while (json_next_key(reader, &name))
	{
		NativeKey key = read_key(name, &seen);

		if (nested && (key == KEY_POSITION || key == KEY_CHANGES))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("a record inside \"changes\" cannot have \"%s\"",
						   key_names[key]));

		if (key == KEY_OP)
			change->kind = read_op(reader);
		else if (key == KEY_TABLE)
			read_table(reader, change);
		else if (key == KEY_OLD)
			read_image(reader, &change->old, "\"old\"");
		else if (key == KEY_NEW)
			read_image(reader, &change->new, "\"new\"");
		else if (key == KEY_CHANGES)
			read_changes(decoder, reader);
		else if (!json_take_null(reader))
			change->position =
				position_parse(json_scalar(reader, "\"position\""),
							   POSITION_INTEGER);
	}

	if (seen & KEY_BIT(KEY_CHANGES))
	{
		if (seen & ~(KEY_BIT(KEY_CHANGES) | KEY_BIT(KEY_POSITION)))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg(
						"a native record with \"changes\" can have no other key than \"position\""));
	}
	else if (!(seen & KEY_BIT(KEY_OP)))
		report_missing_key("native", "op");
	else if (!(seen & KEY_BIT(KEY_TABLE)))
		report_missing_key("native", "table");
	else
		check_images(change);
	change_emit(decoder, change);
}

void
native_decode(Decoder *decoder, JsonReader *reader)
{
	decode_record(decoder, reader, false);
}

char *
native_truncate_record(const Change *change)
{
	StringInfoData record;

	initStringInfo(&record);
	appendStringInfoString(&record, "{\"op\":\"truncate\",\"table\":");
	escape_json(&record,
				quote_qualified_identifier(span_cstring(change->schema),
										   span_cstring(change->table)));
	appendStringInfoChar(&record, '}');
	return record.data;
}
