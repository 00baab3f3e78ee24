/*
 * narrowing.c
 *		Tell whether a column's type rounds or cuts a value of the source's.
 *
 * Input functions do that silently, to our copy and to the source's row alike,
 * so a comparison has to look at the source's text. Writing a value otherwise,
 * as 1.50 for 1.5, is not cutting it.
 */
#include "postgres.h"

#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "target/target.h"

#define DIGITS "0123456789"
#define MAX_FLOAT_DIGITS 300

static bool type_cuts(Oid type, int32 typmod, const char *sent);

static char *
read_and_print(Oid type, int32 typmod, const char *sent)
{
	return type_print(type, type_read(type, typmod, sent));
}

static bool
is_number(Datum number, const char *sent)
{
	return DatumGetBool(DirectFunctionCall2(numeric_eq, number,
											type_read(NUMERICOID, -1, sent)));
}

static bool
is_decimal(const char *sent, const char *allowed)
{
	return sent[strspn(sent, allowed)] == '\0' && strpbrk(sent, DIGITS);
}

/* A float keeps a number if it gives back as many digits as the source sent. */
static bool
float_cuts(Oid type, const char *sent)
{
	const char *shortest = read_and_print(type, -1, sent);
	int digits = 0;
	Datum value;
	Datum number;

	if (strcmp(shortest, sent) == 0 || !is_decimal(sent, DIGITS "+-.eE"))
		return false;
	for (const char *c = sent + strspn(sent, "+-0."); *c && !strchr("eE", *c);
		 c++)
		digits += *c != '.';
	if (digits == 0)
		return false;
	value = type_read(type, -1, sent);
	number = type_read(NUMERICOID, -1, sent);
	return !is_number(number, shortest) &&
		   !is_number(number,
					  psprintf("%.*e", Min(digits - 1, MAX_FLOAT_DIGITS),
							   type == FLOAT4OID ? DatumGetFloat4(value) :
												   DatumGetFloat8(value)));
}

static bool
money_cuts(const char *sent)
{
	return is_decimal(sent + (sent[0] == '-'), DIGITS ".") &&
		   strchr(sent, '.') == strrchr(sent, '.') &&
		   !is_number(DirectFunctionCall1(cash_numeric,
										  type_read(MONEYOID, -1, sent)),
					  sent);
}

static bool
date_cuts(const char *sent)
{
	return strchr(sent, ':') &&
		   DatumGetTimestamp(read_local_time(TIMESTAMPOID, -1, sent)) %
				   USECS_PER_DAY !=
			   0;
}

static bool
typmod_cuts(Oid type, int32 typmod, const char *sent)
{
	return typmod >= 0 && strcmp(read_and_print(type, typmod, sent),
								 read_and_print(type, -1, sent)) != 0;
}

static bool
array_cuts(Oid element, int32 typmod, const char *sent)
{
	Datum *items;
	bool *nulls;
	int count;

	deconstruct_array(DatumGetArrayTypeP(type_read(TEXTARRAYOID, -1, sent)),
					  TEXTOID, -1, false, TYPALIGN_INT, &items, &nulls, &count);
	for (int i = 0; i < count; i++)
		if (!nulls[i] &&
			type_cuts(element, typmod, TextDatumGetCString(items[i])))
			return true;
	return false;
}

/* Split the text of a record into that of its fields.  A null one is NULL. */
static char **
split_record(const char *sent, int count)
{
	TupleDesc desc = CreateTemplateTupleDesc(count);
	char **fields = palloc(count * sizeof(char *));
	HeapTupleHeader record;

	for (int i = 0; i < count; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), "field", TEXTOID, -1, 0);
	record = DatumGetHeapTupleHeader(
		type_read(RECORDOID, BlessTupleDesc(desc)->tdtypmod, sent));
	for (int i = 0; i < count; i++)
	{
		bool isnull;
		Datum field = GetAttributeByNum(record, (AttrNumber) (i + 1), &isnull);

		fields[i] = isnull ? NULL : TextDatumGetCString(field);
	}
	return fields;
}

static bool
composite_cuts(Oid type, const char *sent)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);
	List *attrs = NIL;
	char **fields;

	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			attrs = lappend(attrs, TupleDescAttr(desc, i));
	fields = split_record(sent, list_length(attrs));
	foreach_ptr (FormData_pg_attribute, attr, attrs)
	{
		const char *field = fields[foreach_current_index(attr)];

		if (field && type_cuts(attr->atttypid, attr->atttypmod, field))
			return true;
	}
	return false;
}

/* For a range or a multirange, whose bounds are quoted as a record's fields. */
static bool
ranges_cut(Oid subtype, const char *sent)
{
	for (const char *start = strpbrk(sent, "[("); start;)
	{
		const char *end = start + 1;
		bool quoted = false;
		char **bounds;

		for (; *end && (quoted || !strchr("])", *end)); end++)
			if (*end == '"')
				quoted = !quoted;
			else if (*end == '\\' && end[1])
				end++;
		bounds =
			split_record(psprintf("(%.*s)", (int) (end - start - 1), start + 1),
						 2);
		for (int i = 0; i < 2; i++)
			if (bounds[i] && type_cuts(subtype, -1, bounds[i]))
				return true;
		start = strpbrk(end, "[(");
	}
	return false;
}

static bool
container_cuts(Oid type, int32 typmod, const char *sent)
{
	const TypeCacheEntry *entry = lookup_type_cache(type, 0);
	int16 length;
	bool byval;
	char align;
	char delimiter;
	Oid param;
	Oid function;

	if (entry->typtype == TYPTYPE_DOMAIN)
	{
		type = getBaseTypeAndTypmod(type, &typmod);
		return type_cuts(type, typmod, sent);
	}
	if (entry->typtype == TYPTYPE_COMPOSITE)
		return composite_cuts(type, sent);
	if (entry->typtype == TYPTYPE_RANGE)
		return ranges_cut(get_range_subtype(type), sent);
	if (entry->typtype == TYPTYPE_MULTIRANGE)
		return ranges_cut(get_range_subtype(get_multirange_range(type)), sent);
	if (!IsTrueArrayType(entry))
		return typmod_cuts(type, typmod, sent);

	/* An array of boxes, or an oidvector, is not written as text[] is. */
	get_type_io_data(entry->typelem, IOFunc_input, &length, &byval, &align,
					 &delimiter, &param, &function);
	return delimiter == ',' && strchr(sent, '{') &&
		   array_cuts(entry->typelem, typmod, sent);
}

/* Does the type round or cut this text, which is valid input for it? */
static bool
type_cuts(Oid type, int32 typmod, const char *sent)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	switch (type)
	{
		case NUMERICOID:
			return typmod >= 0 &&
				   !is_number(type_read(type, typmod, sent), sent);
		case FLOAT4OID:
		case FLOAT8OID:
			return float_cuts(type, sent);
		case MONEYOID:
			return money_cuts(sent);
		case DATEOID:
			return date_cuts(sent);
		case TIMEOID:
			/* It drops a date or a zone. */
			return strpbrk(sent, "+-") || typmod_cuts(type, typmod, sent);
		case TIMETZOID:
			return sent[strspn(sent, DIGITS)] == '-' ||
				   typmod_cuts(type, typmod, sent);
		case NAMEOID:
		case CHAROID:
			return strcmp(read_and_print(type, -1, sent), sent) != 0;
		case VARCHAROID:
			return typmod >= 0 && pg_mbstrlen(sent) > typmod - VARHDRSZ;
		case BPCHAROID:
			/* It cuts only blanks, which mean nothing to it. */
			return false;
		default:
			return container_cuts(type, typmod, sent);
	}
}

/* Note in the row if a column's type rounds or cuts the field's value. */
void
row_note_cut(const Target *target, Row *row, int index, const Field *field)
{
	const Column *column = &target->columns[index];
	char *sent;

	if (field->kind != VALUE_TEXT || column->base_type == TEXTOID ||
		column->base_type == BYTEAOID)
		return;
	sent = span_cstring(field->value);
	if (!type_cuts(column->base_type, column->base_typmod, sent))
		return;
	if (row->uncut == NULL)
		row->uncut = palloc0(target->ncolumns * sizeof(char *));
	row->uncut[index] = sent;
}
