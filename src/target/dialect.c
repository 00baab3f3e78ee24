/*
 * dialect.c
 *		Read what a format writes in its own way, where that takes the
 *		column's type or the table's options.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "target/expression.h"

/* As in 2017-12-06:17:27:04, which the server does not read. */
static Span
goldengate_time(Span text)
{
	int colon = sizeof("YYYY-MM-DD") - 1;
	char *copy;

	if (text.len <= colon + 1 || text.data[4] != '-' || text.data[colon] != ':')
		return text;
	copy = span_cstring(text);
	copy[colon] = ' ';
	return (Span){copy, text.len};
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

static Span
goldengate_text(Oid type, Span text)
{
	switch (type)
	{
		case DATEOID:
		case TIMEOID:
		case TIMETZOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return goldengate_time(text);
		case BYTEAOID:
			return base64_as_hex(text);
		default:
			return text;
	}
}

/*
 * wal2json drops the first two characters of a bytea, which it takes for \x.
 * It leaves those of a domain alone.
 */
static Span
wal2json_bytes(const Column *column, Span value)
{
	char *text = span_cstring(value);
	bool is_domain = column->attr && column->attr->atttypid != BYTEAOID;

	if (text[0] == '\\' && (text[1] == 'x' || is_domain))
		return value;
	if (value.len % 2 != 0 ||
		text[strspn(text, "0123456789abcdefABCDEF")] != '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("bytea value from wal2json is not in hexadecimal"),
				errdetail(
					"Unless bytea_output is hex, wal2json drops part of each value."),
				errhint(
					"Read the slot with bytea_output set to hex. Other values that were read without it may be damaged too: check the table with repl_compare()."));
	pfree(text);
	return span_of(psprintf("\\x%.*s", value.len, value.data));
}

/* The value, which is not NULL, as DIALECT_PLAIN would have it. */
Field
dialect_translate(Target *target, const Column *column, const Field *field,
				  Dialect dialect)
{
	Field plain = *field;

	switch (dialect)
	{
		case DIALECT_PLAIN:
			break;
		case DIALECT_WAL2JSON:
			if (column->base_type == BYTEAOID && field->kind == VALUE_TEXT)
				plain.value = wal2json_bytes(column, field->value);
			break;
		case DIALECT_GOLDENGATE:
			if (field->kind == VALUE_TEXT)
				plain.value = goldengate_text(column->base_type, field->value);
			break;
		case DIALECT_DEBEZIUM:
		case DIALECT_DEBEZIUM_DECODED:
			plain.kind = VALUE_TEXT;
			plain.value = debezium_text(target, column, field->value,
										dialect == DIALECT_DEBEZIUM_DECODED);
			break;
	}
	return plain;
}

static bool
tells_key(Target *target, const char *name)
{
	int column = target_map_field(target, name);

	if (column >= 0 && target->columns[column].is_key)
		return true;
	mapping_prepare(target);
	for (int k = 0; k < target->nkey; k++)
	{
		const Expression *mapping = target->columns[target->key[k]].mapping;

		if (mapping && expression_reads(mapping, name))
			return true;
	}
	return false;
}

/*
 * Debezium fills the columns that the source did not log with made-up values,
 * and does not mark them.  Returns the change without those that may be such.
 */
Change *
dialect_drop_padding(Target *target, Change *change)
{
	Change *trusted;

	if (!change_has_padding(change, target->options) ||
		change->kind == CHANGE_INSERT)
		return change;
	if (target->nkey == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s of keyless table %s needs a full before image",
					   change_kind_name(change->kind), target_name(target)),
				errhint(
					"If the source has logged whole rows for all changes that are yet to be applied (REPLICA IDENTITY FULL, binlog_row_image = FULL), set full_images => true. Otherwise set key_columns."));
	if (change->old.fields == NULL)
		return change;

	trusted = memcpy(palloc(sizeof(Change)), change, sizeof(Change));
	trusted->old =
		(Image){palloc(change->old.nfields * sizeof(Field)), 0, ABSENT_UNSENT};
	for (int i = 0; i < change->old.nfields; i++)
		if (tells_key(target, span_cstring(change->old.fields[i].name)))
			trusted->old.fields[trusted->old.nfields++] = change->old.fields[i];
	return trusted;
}
