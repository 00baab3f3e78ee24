/*
 * value.c
 *		Turn the source's text, JSON or binary value into a column's type.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "format/json_reader.h"
#include "format/type_input.h"
#include "target/target.h"

static DateContent
date_content(Oid type)
{
	check_stack_depth();
	type = getBaseType(type);
	if (type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID)
		return DATES_ONLY;
	if (OidIsValid(get_element_type(type)))
		return date_content(get_element_type(type));
	if (type_is_multirange(type))
		return date_content(get_multirange_range(type));
	if (type_is_range(type))
		return date_content(get_range_subtype(type));
	if (get_typtype(type) == TYPTYPE_COMPOSITE)
	{
		TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);

		for (int i = 0; i < desc->natts; i++)
			if (!TupleDescAttr(desc, i)->attisdropped &&
				date_content(TupleDescAttr(desc, i)->atttypid) != DATES_NONE)
				return DATES_AMONG_OTHERS;
	}
	return DATES_NONE;
}

static inline bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline bool
separates_date(char c)
{
	return c == '/' || c == '.' || c == '-';
}

/* Is there something like 04/03/2024, whose order only DateStyle tells? */
static bool
has_unordered_date(const char *text)
{
	bool continues = false; /* a date, a time or a zone */

	for (const char *start = text; *start; start++)
	{
		const char *next = start;
		int fields = 0;

		for (; !continues && fields < 2 && is_digit(*next); fields++)
		{
			next += is_digit(next[1]) ? 2 : 1;
			if (!separates_date(*next++))
				break;
		}
		if (fields == 2 && is_digit(*next))
			return true;
		continues = is_digit(*start) || separates_date(*start) ||
					*start == ':' || *start == '+';
	}
	return false;
}

static Datum
read_text(Column *column, char *text, MemoryContext cache)
{
	return type_input_call(&column->input, CStringGetDatum(text),
						   ObjectIdGetDatum(column->input_param),
						   Int32GetDatum(column->base_typmod));
}

/* Let json_populate_record() build an array or a composite value. */
static Datum
read_nested_json(Column *column, char *json, MemoryContext cache)
{
	Datum value = (Datum) 0;
	bool isnull = true;
	Datum record;

	if (column->from_json_desc == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(cache);
		List *args = list_make1(makeNullConst(RECORDOID, -1, InvalidOid));
		TupleDesc desc = CreateTemplateTupleDesc(1);

		TupleDescInitEntry(desc, 1, "v", column->base_type, column->base_typmod,
						   0);
		column->from_json_desc = BlessTupleDesc(desc);
		fmgr_info(F_JSON_POPULATE_RECORD, &column->from_json);
		fmgr_info_set_expr((Node *) makeFuncExpr(F_JSON_POPULATE_RECORD,
												 RECORDOID, args, InvalidOid,
												 InvalidOid,
												 COERCE_EXPLICIT_CALL),
						   &column->from_json);
		MemoryContextSwitchTo(previous);
	}
	record = HeapTupleGetDatum(
		heap_form_tuple(column->from_json_desc, &value, &isnull));
	record = type_input_call(&column->from_json, record,
							 CStringGetTextDatum(psprintf("{\"v\":%s}", json)),
							 BoolGetDatum(false));
	return GetAttributeByNum(DatumGetHeapTupleHeader(record), 1, &isnull);
}

typedef Datum (*Reader)(Column *column, char *text, MemoryContext cache);

/* In a composite value, what looks like a date may be in a text field. */
static bool
depends_on_date_order(Column *column, Reader read, char *text,
					  MemoryContext cache)
{
	Datum month_first;
	volatile Datum day_first;

	if (column->dates == DATES_ONLY)
		return true;
	month_first = read(column, text, cache);
	DateOrder = DATEORDER_DMY;
	PG_TRY();
	{
		day_first = read(column, text, cache);
	}
	PG_FINALLY();
	{
		DateOrder = DATEORDER_MDY;
	}
	PG_END_TRY();
	return !datum_image_eq(month_first, day_first, false, -1);
}

static Datum
read_checked(Column *column, Reader read, char *text, MemoryContext cache)
{
	if (!OidIsValid(column->input.fn_oid))
	{
		Oid function;

		getTypeInputInfo(column->base_type, &function, &column->input_param);
		fmgr_info_cxt(function, &column->input, cache);
		column->dates = date_content(column->base_type);
	}
	if (column->dates != DATES_NONE && has_unordered_date(text) &&
		depends_on_date_order(column, read, text, cache))
		ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				errmsg("date in \"%s\" is ambiguous", text),
				errdetail(
					"The order of day and month depends on the sender's DateStyle, which is not sent."),
				errhint(
					"Write dates as YYYY-MM-DD. Read the slot with DateStyle set to ISO."));
	return read(column, text, cache);
}

static Datum
read_binary(const Column *column, const Field *field)
{
	if (field->type != column->base_type)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("binary value for column \"%s\" is not of type %s",
					   column->name, format_type_be(column->base_type)),
				errhint(
					"Read the slot with binary off, or give the column the source's type."));
	return field_receive(field, column->base_typmod);
}

/* The value is not NULL, and comes back as the column's base type. */
Datum
value_read(Target *target, Column *column, const Field *field, Dialect dialect)
{
	MemoryContext cache = target->ws->context;
	Field plain;
	Span text;

	if (field->kind == VALUE_BINARY)
		return read_binary(column, field);
	if (dialect != DIALECT_PLAIN)
	{
		plain = dialect_translate(target, column, field, dialect);
		field = &plain;
	}
	text = field->value;

	if (field->kind == VALUE_JSON && column->base_type != JSONOID &&
		column->base_type != JSONBOID)
	{
		if (text.data[0] == '"')
			text = json_unquote(text);
		else if (text.data[0] == '[' || text.data[0] == '{' ||
				 type_is_array(column->base_type) ||
				 type_is_rowtype(column->base_type))
			return read_checked(column, read_nested_json, span_cstring(text),
								cache);
	}

	if (column->base_type == TEXTOID)
		return PointerGetDatum(cstring_to_text_with_len(text.data, text.len));
	return read_checked(column, read_text, span_cstring(text), cache);
}
