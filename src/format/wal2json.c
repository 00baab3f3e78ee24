/*
 * wal2json.c
 *		wal2json, format versions 1 and 2.
 *
 * Every include-* option adds keys, so unknown keys are passed over. Keys may
 * come in any order, since a trip through jsonb sorts them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "catalog/position.h"
#include "format/formats.h"

/* The keys of a record that are not part of a Change as they stand. */
typedef struct Envelope
{
	Span action;
	Span lsn;
	Span nextlsn;
	Span timestamp;
	bool has_changes;
} Envelope;

/*
 * Give a bytea back its \x.  wal2json drops the first two characters, whatever
 * they are, except from a value of a domain.
 */
static void
make_plain(const ValueType *as, Field *field)
{
	char *text;

	if (as->type != BYTEAOID || field->kind != VALUE_TEXT)
		return;
	text = span_cstring(field->value);
	if (text[0] == '\\' && (text[1] == 'x' || as->is_domain))
		return;
	if (field->value.len % 2 != 0 ||
		text[strspn(text, "0123456789abcdefABCDEF")] != '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("bytea value from wal2json is not in hexadecimal"),
				errdetail(
					"Unless bytea_output is hex, wal2json drops part of each value."),
				errhint(
					"Read the slot with bytea_output set to hex. Other values that were read without it may be damaged too: check the table with repl_compare()."));
	pfree(text);
	field->value =
		span_of(psprintf("\\x%.*s", field->value.len, field->value.data));
}

const Dialect wal2json_dialect = {"wal2json", "wal2json", make_plain};

static Position
read_lsn(Span text)
{
	Position position = {POSITION_NONE};

	if (text.data)
		position = position_parse(text, POSITION_INTEGER);
	if (position.kind == POSITION_INTEGER)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid LSN \"%s\" in wal2json record",
					   span_cstring(text)));
	return position;
}

static bool
read_table_key(JsonReader *reader, Span key, Change *change)
{
	if (span_is(key, "schema"))
		change->schema = json_string(reader, "\"schema\"");
	else if (span_is(key, "table"))
		change->table = json_string(reader, "\"table\"");
	else
		return false;
	return true;
}

static void
read_value(JsonReader *reader, Field *field)
{
	if (json_token(reader) == JSON_TOKEN_NUMBER)
		field->type = NUMERICOID;
	field_set_text(field, json_scalar(reader, "a column's value"));
}

static void
emit_row(Decoder *decoder, Change *change, const char *old_key,
		 const char *new_key)
{
	if (!change->table.data)
		report_missing_key("wal2json", "table");
	if (change->kind <= CHANGE_UPDATE && !change->new.fields)
		report_missing_key("wal2json", new_key);
	if (change->kind == CHANGE_DELETE && !change->old.fields)
		report_missing_key("wal2json", old_key);
	if (change->kind > CHANGE_UPDATE && change->new.fields)
		refuse_key("wal2json", change, new_key);
	if ((change->kind == CHANGE_INSERT || change->kind == CHANGE_TRUNCATE) &&
		change->old.fields)
		refuse_key("wal2json", change, old_key);

	change->dialect = &wal2json_dialect;
	change->new.absence =
		change->kind == CHANGE_UPDATE ? ABSENT_TOASTED : ABSENT_LACKING;
	change_emit(decoder, change);
}

/*
 * Read a list of names or of values, which version 1 sends apart, into an
 * image.  Returns the list's length.
 */
static int
read_parallel_list(JsonReader *reader, Image *image, bool names)
{
	int count = 0;

	if (!image->fields)
		image_begin(image, ABSENT_NULL);
	json_enter_array(reader, names ? "a list of column names" :
									 "a list of column values");
	for (; json_next_element(reader); count++)
	{
		Field *field =
			count < image->nfields ? &image->fields[count] : image_add(image);

		if (names)
			field->name = json_string(reader, "a column's name");
		else
			read_value(reader, field);
	}
	return count;
}

static void
check_list_lengths(const Image *image, int nnames, int nvalues)
{
	if (nnames != image->nfields || nvalues != image->nfields)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("wal2json record has %d column names but %d values",
					   nnames, nvalues));
}

static void
read_oldkeys(JsonReader *reader, Image *image)
{
	int nnames = 0;
	int nvalues = 0;
	Span key;

	image_begin(image, ABSENT_NULL);
	json_enter_object(reader, "\"oldkeys\"");
	while (json_next_key(reader, &key))
	{
		if (span_is(key, "keynames"))
			nnames = read_parallel_list(reader, image, true);
		else if (span_is(key, "keyvalues"))
			nvalues = read_parallel_list(reader, image, false);
		else
			(void) json_raw(reader);
	}
	check_list_lengths(image, nnames, nvalues);
}

static void
decode_version1_change(Decoder *decoder, JsonReader *reader)
{
	Change *change = change_create(CHANGE_INSERT, 0);
	Span kind = {0};
	int nnames = 0;
	int nvalues = 0;
	Span key;

	json_enter_object(reader, "an element of \"change\"");
	while (json_next_key(reader, &key))
	{
		if (span_is(key, "kind"))
			kind = json_string(reader, "\"kind\"");
		else if (span_is(key, "columnnames"))
			nnames = read_parallel_list(reader, &change->new, true);
		else if (span_is(key, "columnvalues"))
			nvalues = read_parallel_list(reader, &change->new, false);
		else if (span_is(key, "oldkeys"))
			read_oldkeys(reader, &change->old);
		else if (!read_table_key(reader, key, change))
			(void) json_raw(reader);
	}
	check_list_lengths(&change->new, nnames, nvalues);

	if (!kind.data)
		report_missing_key("wal2json", "kind");
	if (span_is(kind, "message"))
		return;
	while (!span_equal(kind, span_of(change_kind_name(change->kind))))
		if (++change->kind > CHANGE_TRUNCATE)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unknown kind \"%s\" in wal2json record",
						   span_cstring(kind)));
	emit_row(decoder, change, "oldkeys", "columnvalues");
}

static void
decode_version1_changes(Decoder *decoder, JsonReader *reader)
{
	json_enter_array(reader, "\"change\"");

	/* wal2json writes a stray comma before a non-transactional message. */
	if (json_token(reader) == JSON_TOKEN_COMMA)
		json_advance(reader);

	change_emit(decoder, change_create(CHANGE_BEGIN, 0));
	while (json_next_element(reader))
		decode_version1_change(decoder, reader);
}

static void
read_columns(JsonReader *reader, Image *image, const char *what)
{
	image_begin(image, ABSENT_UNSENT);
	json_enter_array(reader, what);
	while (json_next_element(reader))
	{
		Field *field = image_add(image);
		bool has_value = false;
		Span key;

		json_enter_object(reader, "a column");
		while (json_next_key(reader, &key))
		{
			if (span_is(key, "name"))
				field->name = json_string(reader, "a column's name");
			else if (span_is(key, "value"))
			{
				read_value(reader, field);
				has_value = true;
			}
			else
				(void) json_raw(reader);
		}
		if (!field->name.data || !has_value)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("column in wal2json record has no \"%s\"",
						   has_value ? "name" : "value"));
	}
}

static void
emit_version2(Decoder *decoder, Change *change, const Envelope *envelope)
{
	static const char actions[] = "IUDTBCM"; /* as in ChangeKind */
	const char *action = envelope->action.len == 1 ?
							 strchr(actions, envelope->action.data[0]) :
							 NULL;

	if (action == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown action \"%s\" in wal2json record",
					   span_cstring(envelope->action)));
	if (*action == 'M')
	{
		/* The driver cannot reset memory until a record has a change. */
		pfree(change);
		return;
	}

	change->kind = (ChangeKind) (action - actions);
	change->flags |= CHANGE_FRAMED;
	if (change->kind < CHANGE_BEGIN)
	{
		if (change->kind == CHANGE_TRUNCATE)
			change->flags |= CHANGE_MAY_CONTINUE;
		if (envelope->lsn.data)
			change->flags |= CHANGE_SHOWS_LSN;
		emit_row(decoder, change, "identity", "columns");
		return;
	}

	change->committed_at = parse_commit_time(envelope->timestamp);
	if (envelope->lsn.data)
	{
		change->position = read_lsn(envelope->lsn);
		change->begun = ++change->position.low;
	}
	if (envelope->nextlsn.data &&
		(change->kind == CHANGE_COMMIT || !envelope->lsn.data))
		change->position = read_lsn(envelope->nextlsn);
	change_emit(decoder, change);
}

/*
 * Read one record and emit its changes: a whole transaction in version 1, and
 * at most one change in version 2.
 */
void
wal2json_decode(Decoder *decoder, JsonReader *reader)
{
	Change *change = change_create(CHANGE_COMMIT, 0);
	Envelope envelope = {0};
	Span key;

	json_enter_object(reader, "a change record");
	while (json_next_key(reader, &key))
	{
		if (span_is(key, "action"))
			envelope.action = json_string(reader, "\"action\"");
		else if (span_is(key, "columns"))
			read_columns(reader, &change->new, "\"columns\"");
		else if (span_is(key, "identity"))
			read_columns(reader, &change->old, "\"identity\"");
		else if (span_is(key, "lsn"))
			envelope.lsn = json_scalar(reader, "\"lsn\"");
		else if (span_is(key, "nextlsn"))
			envelope.nextlsn = json_scalar(reader, "\"nextlsn\"");
		else if (span_is(key, "timestamp"))
			envelope.timestamp = json_scalar(reader, "\"timestamp\"");
		else if (span_is(key, "xid"))
			change->xid = parse_xid(json_text(json_raw(reader)));
		else if (span_is(key, "origin"))
		{
			/* Only a number is shown, so any origin counts as ours. */
			Span origin = json_scalar(reader, "\"origin\"");

			change->flags |=
				CHANGE_SHOWS_ORIGIN |
				(origin.data && !span_is(origin, "0") ? CHANGE_ECHO : 0);
		}
		else if (span_is(key, "change"))
		{
			decode_version1_changes(decoder, reader);
			envelope.has_changes = true;
		}
		else if (!read_table_key(reader, key, change))
			(void) json_raw(reader);
	}

	if (envelope.has_changes)
	{
		change->position = read_lsn(envelope.nextlsn);
		change->committed_at = parse_commit_time(envelope.timestamp);
		change_emit(decoder, change);
	}
	else if (envelope.action.data)
		emit_version2(decoder, change, &envelope);
	else
		report_missing_key("wal2json", "action\" or \"change");
}
