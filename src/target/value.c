/*
 * value.c
 *		Turn the source's text, JSON or binary value into a column's type.
 */
#include "postgres.h"

#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "format/json_reader.h"
#include "format/time_text.h"
#include "format/type_input.h"
#include "target/target.h"

/* Read a value with its type's input function. */
Datum
type_read(Oid type, int32 typmod, const char *text)
{
	Oid function;
	Oid param;

	getTypeInputInfo(type, &function, &param);
	return OidInputFunctionCall(function, pstrdup(text), param, typmod);
}

/* Print a value with its type's output function. */
char *
type_print(Oid type, Datum value)
{
	Oid function;
	bool varlena;

	getTypeOutputInfo(type, &function, &varlena);
	return OidOutputFunctionCall(function, value);
}

/*
 * Set up calls of a polymorphic function, which learns the type of its first
 * argument from the call's expression.  That is allocated in the given context.
 */
void
prepare_polymorphic_call(FmgrInfo *call, Oid function, Oid argument, Oid result,
						 MemoryContext context)
{
	MemoryContext previous = MemoryContextSwitchTo(context);
	List *args = list_make1(makeNullConst(argument, -1, InvalidOid));

	fmgr_info(function, call);
	call->fn_expr = (Node *) makeFuncExpr(function, result, args, InvalidOid,
										  InvalidOid, COERCE_EXPLICIT_CALL);
	MemoryContextSwitchTo(previous);
}

/* Return the HOLDS_ flags of a type. */
static int
type_holds(Oid type)
{
	int holds = 0;

	check_stack_depth();
	type = getBaseType(type);
	if (type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID)
		return HOLDS_DATES;
	if (type == INTERVALOID)
		return HOLDS_INTERVALS;
	if (OidIsValid(get_element_type(type)))
		return type_holds(get_element_type(type));
	if (type_is_multirange(type))
		return type_holds(get_multirange_range(type));
	if (type_is_range(type))
		return type_holds(get_range_subtype(type));
	if (get_typtype(type) == TYPTYPE_COMPOSITE)
	{
		TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);

		for (int i = 0; i < desc->natts; i++)
			if (!TupleDescAttr(desc, i)->attisdropped)
				holds |=
					HOLDS_FIELDS | type_holds(TupleDescAttr(desc, i)->atttypid);
	}
	return holds;
}

static Datum
read_text(Column *column, char *text)
{
	return type_input_call(&column->input, CStringGetDatum(text),
						   ObjectIdGetDatum(column->input_param),
						   Int32GetDatum(column->base_typmod));
}

/* Set up read_nested_json() for a column, in a context that lasts as long. */
static void
prepare_nested_json(Column *column, MemoryContext cache)
{
	MemoryContext previous = MemoryContextSwitchTo(cache);
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, "v", column->base_type, column->base_typmod, 0);
	column->from_json_desc = BlessTupleDesc(desc);
	prepare_polymorphic_call(&column->from_json, F_JSON_POPULATE_RECORD,
							 RECORDOID, RECORDOID, cache);
	MemoryContextSwitchTo(previous);
}

/* Let json_populate_record() build an array or a composite value. */
static Datum
read_nested_json(Column *column, char *json)
{
	Datum value = (Datum) 0;
	bool isnull = true;
	Datum record = HeapTupleGetDatum(
		heap_form_tuple(column->from_json_desc, &value, &isnull));

	record = type_input_call(&column->from_json, record,
							 CStringGetTextDatum(psprintf("{\"v\":%s}", json)),
							 BoolGetDatum(false));
	return GetAttributeByNum(DatumGetHeapTupleHeader(record), 1, &isnull);
}

typedef Datum (*Reader)(Column *column, char *text);

/* The settings that give a time's text its meaning. */
typedef struct TimeSettings
{
	int date_order;
	int interval_style;
	pg_tz *zone;
} TimeSettings;

static TimeSettings
current_time_settings(void)
{
	return (TimeSettings){DateOrder, IntervalStyle, session_timezone};
}

static void
assign_time_settings(TimeSettings settings)
{
	DateOrder = settings.date_order;
	IntervalStyle = settings.interval_style;
	session_timezone = settings.zone;
}

/* Read one value under other settings, without the cost of SET. */
static Datum
read_under(TimeSettings settings, Column *column, Reader read, char *text)
{
	TimeSettings pinned = current_time_settings();
	volatile Datum value;

	assign_time_settings(settings);
	PG_TRY();
	{
		value = read(column, text);
	}
	PG_FINALLY();
	{
		assign_time_settings(pinned);
	}
	PG_END_TRY();
	return value;
}

/*
 * Would the value differ if days came before months? In a composite value, what
 * looks like a date may be in a text field, so read it both ways.
 */
static bool
depends_on_date_order(Column *column, Reader read, char *text)
{
	TimeSettings day_first = current_time_settings();

	if (!has_unordered_date(text))
		return false;
	day_first.date_order = DATEORDER_DMY;
	return !(column->holds & HOLDS_FIELDS) ||
		   !datum_image_eq(read(column, text),
						   read_under(day_first, column, read, text), false, -1);
}

/*
 * Does the value have a time with an abbreviated zone? In a composite value,
 * what looks like one may be in a text field.  If so, it is still there when
 * the value is printed again.
 */
static bool
depends_on_zone_abbreviation(Column *column, Reader read, char *text)
{
	int count = count_zone_abbreviations(text);

	if (count == 0 || !(column->holds & HOLDS_FIELDS))
		return count > 0;
	return count_zone_abbreviations(
			   type_print(column->base_type, read(column, text))) < count;
}

static void
refuse_ambiguous_times(Column *column, Reader read, char *text)
{
	if (depends_on_date_order(column, read, text))
		ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				errmsg("date in \"%s\" is ambiguous", text),
				errdetail(
					"The order of day and month depends on the sender's DateStyle, which is not sent."),
				errhint(
					"Write dates as YYYY-MM-DD. Read the slot with DateStyle set to ISO."));
	if (depends_on_zone_abbreviation(column, read, text))
		ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				errmsg("time zone in \"%s\" is ambiguous", text),
				errdetail(
					"What the abbreviation stands for depends on the sender's TimeZone, which is not sent."),
				errhint(
					"Write the zone as an offset. Read the slot with DateStyle set to ISO."));
}

/*
 * Read a timestamp or a date.  A timestamptz is cast to it in our zone: the
 * input function would drop the offset, and so keep the sender's local time.
 */
Datum
read_local_time(Oid type, int32 typmod, const char *text)
{
	Datum value;

	Assert(type == TIMESTAMPOID || type == DATEOID);
	if (!is_iso_with_offset(text))
		return DirectFunctionCall3(type == DATEOID ? date_in : timestamp_in,
								   CStringGetDatum(text),
								   ObjectIdGetDatum(InvalidOid),
								   Int32GetDatum(typmod));
	value = DirectFunctionCall3(timestamptz_in, CStringGetDatum(text),
								ObjectIdGetDatum(InvalidOid),
								Int32GetDatum(typmod));
	return DirectFunctionCall1(type == DATEOID ? timestamptz_date :
												 timestamptz_timestamp,
							   value);
}

/*
 * Read a value of a type that holds dates or intervals, under the settings that
 * its text implies.  The field is as it was sent, and text is its plain form.
 */
static Datum
read_times(const Target *target, Column *column, const Field *field,
		   const Dialect *dialect, Reader read, char *text)
{
	TimeSettings settings = current_time_settings();
	bool is_printed = field->kind == VALUE_TEXT; /* and not written as JSON */

	if (column->holds & HOLDS_DATES)
		refuse_ambiguous_times(column, read, text);

	if (is_printed && (column->holds & HOLDS_INTERVALS) &&
		has_sql_standard_interval(text))
		settings.interval_style = INTSTYLE_SQL_STANDARD;
	if (dialect && dialect->uses_caller_zone)
		settings.zone = target->scope->caller_zone;
	else if (is_printed && (column->base_type == TIMESTAMPOID ||
							column->base_type == DATEOID))
		return read_local_time(column->base_type, column->base_typmod, text);

	if (settings.interval_style == IntervalStyle &&
		settings.zone == session_timezone)
		return read(column, text);
	return read_under(settings, column, read, text);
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

/*
 * An expression's input declares no typmod.  Return that of the column to which
 * the same source column is written, if there is one of the same type.
 */
static int32
input_typmod(const Target *target, const Column *input)
{
	int index = target_find_column(target, input->name);
	const Column *column = index < 0 ? NULL : &target->columns[index];

	if (column == NULL || !column->replicated || column->is_mapped ||
		column->base_type != input->base_type ||
		(strcmp(input->name, column->name) != 0 &&
		 match_name(input->name,
					option_names(target->options, OPT_IGNORE_COLUMNS)) >= 0))
		return input->base_typmod;
	return column->base_typmod;
}

/* Have the value's format rewrite it for the column's type. */
static void
make_plain(const Target *target, const Column *column, const Dialect *dialect,
		   Field *field)
{
	bool is_input = column->attr == NULL;
	ValueType as = {.type = column->base_type,
					.typmod = is_input && dialect->needs_typmod ?
								  input_typmod(target, column) :
								  column->base_typmod,
					.is_domain = !is_input &&
								 column->attr->atttypid != column->base_type,
					.options = target->options,
					.column = column->name,
					.relid = target->relid};

	dialect->make_plain(&as, field);
}

/*
 * Convert a field to a Datum of the column's base type.  The field must have a
 * value.  The caller checks any domain's constraints.
 */
Datum
value_read(Target *target, Column *column, const Field *field,
		   const Dialect *dialect)
{
	MemoryContext cache = target->open_context;
	Reader read = read_text;
	Field plain = *field;
	Span text;

	Assert(field->kind != VALUE_NULL && field->kind != VALUE_WITHHELD);
	if (field->kind == VALUE_BINARY)
		return read_binary(column, field);
	if (dialect)
		make_plain(target, column, dialect, &plain);
	text = plain.value;

	if (plain.kind == VALUE_JSON && column->base_type != JSONOID &&
		column->base_type != JSONBOID)
	{
		if (text.data[0] == '"')
			text = json_unquote(text);
		else if (text.data[0] == '[' || text.data[0] == '{' ||
				 type_is_array(column->base_type) ||
				 type_is_rowtype(column->base_type))
			read = read_nested_json;
	}
	if (column->base_type == TEXTOID && read == read_text)
		return PointerGetDatum(cstring_to_text_with_len(text.data, text.len));

	if (!OidIsValid(column->input.fn_oid))
	{
		Oid function;

		getTypeInputInfo(column->base_type, &function, &column->input_param);
		fmgr_info_cxt(function, &column->input, cache);
		column->holds = type_holds(column->base_type);
	}
	if (read == read_nested_json && column->from_json_desc == NULL)
		prepare_nested_json(column, cache);
	if (column->holds & (HOLDS_DATES | HOLDS_INTERVALS))
		return read_times(target, column, field, dialect, read,
						  span_cstring(text));
	return read(column, span_cstring(text));
}
