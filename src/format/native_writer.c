/*
 * native_writer.c
 *		Write any change as a native record that reads back the same.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "format/formats.h"
#include "format/type_input.h"

static void
append_span(StringInfo out, Span text)
{
	escape_json(out, span_cstring(text));
}

/*
 * Can the value be written as a bare number? It must come back unaltered from a
 * trip through jsonb.
 */
static bool
is_plain_number(const Field *field, Span text)
{
	if (field->type != INT2OID && field->type != INT4OID &&
		field->type != INT8OID && field->type != NUMERICOID)
		return false;
	return text.len > 0 && IsValidJsonNumber(text.data, text.len) &&
		   !memchr(text.data, 'e', text.len) &&
		   !memchr(text.data, 'E', text.len) && !span_is(text, "-0");
}

static void
describe_conversion(void *field)
{
	errcontext("keeping the binary value of column \"%s\" as text",
			   span_cstring(((const Field *) field)->name));
}

/*
 * Print a binary value.  Some types accept values in binary that their own text
 * would not give back, and those are refused.
 */
static Span
binary_as_text(const Field *field)
{
	ErrorContextCallback context = {error_context_stack, describe_conversion,
									unconstify(Field *, field)};
	FmgrInfo input;
	Oid function;
	Oid param;
	bool varlena;
	char *text;
	Datum again;

	if (!get_typisdefined(field->type))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("binary value for column \"%s\" is of a type that does not exist here",
					   span_cstring(field->name)),
				errhint("Read the slot with binary off."));
	error_context_stack = &context;
	getTypeInputInfo(field->type, &function, &param);
	fmgr_info(function, &input);
	getTypeOutputInfo(field->type, &function, &varlena);
	text = OidOutputFunctionCall(function, field_receive(field, -1));
	again = type_input_call(&input, CStringGetDatum(pstrdup(text)),
							ObjectIdGetDatum(param), Int32GetDatum(-1));
	if (strcmp(text, OidOutputFunctionCall(function, again)) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("binary value has no faithful text form"),
				errhint("Read the slot with binary off."));
	error_context_stack = context.previous;
	return span_of(text);
}

static void
append_value(StringInfo out, const Field *field)
{
	Span text =
		field->kind == VALUE_BINARY ? binary_as_text(field) : field->value;

	if (field->kind == VALUE_NULL)
		appendStringInfoString(out, "null");
	else if (field->kind == VALUE_JSON || is_plain_number(field, text))
		appendBinaryStringInfo(out, text.data, text.len);
	else
		append_span(out, text);
}

/* Append an image, and return whether any value is in its type's text form. */
static bool
append_image(StringInfo out, const char *prefix, const Image *image)
{
	const char *separator = "";
	bool as_text = false;

	if (image->fields == NULL)
		return false;
	appendStringInfo(out, "%s{", prefix);
	for (int i = 0; i < image->nfields; i++)
	{
		const Field *field = &image->fields[i];

		if (field->kind == VALUE_WITHHELD)
			continue;
		appendStringInfoString(out, separator);
		append_span(out, field->name);
		appendStringInfoString(out, ": ");
		append_value(out, field);
		as_text |= field->kind == VALUE_TEXT || field->kind == VALUE_BINARY;
		separator = ", ";
	}
	appendStringInfoChar(out, '}');
	return as_text;
}

/* Write an image as a JSON object, for image_from_json(). */
char *
image_to_json(const Image *image)
{
	StringInfoData out;

	initStringInfo(&out);
	(void) append_image(&out, "", image);
	return out.data;
}

static void
append_withheld(StringInfo out, const Image *image)
{
	int count = 0;

	for (int i = 0; i < image->nfields; i++)
	{
		if (image->fields[i].kind != VALUE_WITHHELD)
			continue;
		appendStringInfoString(out, count++ == 0 ? ", \"withheld\": [" : ", ");
		append_span(out, image->fields[i].name);
	}
	if (count > 0)
		appendStringInfoChar(out, ']');
}

static void
append_omitted(StringInfo out, const Change *change)
{
	bool old = change->old.fields && change->old.absence != ABSENT_UNSENT;
	bool new = change->new.fields && change->new.absence != ABSENT_UNSENT;

	if (!old && !new)
		return;
	appendStringInfoString(out, ", \"omitted\": {");
	if (old)
		appendStringInfo(out, "\"old\": \"%s\"%s",
						 native_absence_names[change->old.absence],
						 new ? ", " : "");
	if (new)
		appendStringInfo(out, "\"new\": \"%s\"",
						 native_absence_names[change->new.absence]);
	appendStringInfoChar(out, '}');
}

/*
 * Write a row change as a native record, for change_deserialize().  Its
 * position is left out.  Binary values are printed with the current settings.
 */
char *
change_serialize(const Change *change)
{
	StringInfoData out;
	bool as_text;

	initStringInfo(&out);
	appendStringInfo(&out, "{\"op\": \"%s\", \"table\": ",
					 change_kind_name(change->kind));
	escape_json(&out, quote_qualified_identifier(span_cstring(change->schema),
												 span_cstring(change->table)));
	as_text = append_image(&out, ", \"old\": ", &change->old);
	as_text |= append_image(&out, ", \"new\": ", &change->new);

	if (change->dialect || as_text)
		appendStringInfo(&out, ", \"values\": \"%s\"",
						 change->dialect ? change->dialect->name : "text");
	append_withheld(&out, &change->new);
	append_omitted(&out, change);
	if (change->flags & CHANGE_RESTART_IDENTITY)
		appendStringInfoString(&out, ", \"restart_identity\": true");
	if (change->flags & CHANGE_LOAD)
		appendStringInfoString(&out, ", \"load\": true");
	appendStringInfoChar(&out, '}');
	return out.data;
}
