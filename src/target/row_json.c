/*
 * row_json.c
 *		Show a row as to_json() would, for the conflict log and for errors.
 */
#include "postgres.h"

#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "catalog/conflict_log.h"
#include "compat.h"
#include "target/target.h"

static Span
value_json(Target *target, Column *column, Datum value)
{
	text *json;

	if (!OidIsValid(column->to_json.fn_oid))
		prepare_polymorphic_call(&column->to_json, F_TO_JSON, column->base_type,
								 JSONOID, target->open_context);
	json = DatumGetTextPP(FunctionCall1(&column->to_json, value));
	return (Span){VARDATA_ANY(json), (int) VARSIZE_ANY_EXHDR(json)};
}

static Span
quoted(const char *text)
{
	StringInfoData out;

	initStringInfo(&out);
	escape_json(&out, text);
	return (Span){out.data, out.len};
}

/* Show a value that the column rounds or cuts as the source has it. */
static Span
uncut_json(const Column *column, const char *text)
{
	char category;
	bool preferred;

	get_type_category_preferred(column->base_type, &category, &preferred);
	return category == TYPCATEGORY_NUMERIC &&
				   IsValidJsonNumber(text, (int) strlen(text)) ?
			   span_of(text) :
			   quoted(text);
}

/*
 * Make the text "name": value.  to_json() does not free what it allocates, so
 * it runs in the scratch context, which this resets.
 */
static char *
member_json(Target *target, const Row *row, int index, MemoryContext scratch)
{
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	Column *column = &target->columns[index];
	Span name = quoted(column->name);
	Span value = span_of("null");
	char *member;

	if (row_is_cut(row, index))
		value = uncut_json(column, row->uncut[index]);
	else if (!row->nulls[index])
		value = value_json(target, column, row->values[index]);
	MemoryContextSwitchTo(previous);

	member = palloc((Size) name.len + sizeof(": ") + value.len);
	memcpy(member, name.data, name.len);
	memcpy(member + name.len, ": ", sizeof(": "));
	memcpy(member + name.len + 2, value.data, value.len);
	member[name.len + 2 + value.len] = '\0';
	MemoryContextReset(scratch);
	return member;
}

static bool
is_shown(const Target *target, const Row *row, int column, RowPart part)
{
	if (part == ROW_WHOLE)
		return target->columns[column].visible;
	if (part == ROW_KEY && target->nkey > 0)
		return target->columns[column].is_key &&
			   row->cells[column] >= CELL_DEFAULT;
	return row_sent(row, column);
}

/* Fill in the JSON pieces of several rows, storing a shared value only once. */
void
rows_json(Target *target, RowShown *rows, int count)
{
	MemoryContext scratch =
		context_create(CurrentMemoryContext, "replapply row as JSON");

	for (int n = 0; n < count; n++)
		rows[n].pieces =
			rows[n].row && rows[n].row->cells ? list_make1("{") : NIL;

	for (int i = 0; i < target->ncolumns; i++)
	{
		const Row *last = NULL;
		char *member = NULL;

		for (int n = 0; n < count; n++)
		{
			const Row *row = rows[n].row;

			if (rows[n].pieces == NIL || !is_shown(target, row, i, rows[n].part))
				continue;
			if (last == NULL || !row_same_image(target, i, row, last))
				member = member_json(target, row, i, scratch);
			if (list_length(rows[n].pieces) > 1)
				rows[n].pieces = lappend(rows[n].pieces, ", ");
			rows[n].pieces = lappend(rows[n].pieces, member);
			last = row;
		}
	}

	for (int n = 0; n < count; n++)
		if (rows[n].pieces != NIL)
			rows[n].pieces = lappend(rows[n].pieces, "}");
	MemoryContextDelete(scratch);
}

/*
 * Show part of a row as JSON, or return NULL if there is no row.  The key of a
 * keyless table is all that was sent.
 */
char *
row_json(Target *target, const Row *row, RowPart part)
{
	RowShown shown = {row, part};

	rows_json(target, &shown, 1);
	return shown.pieces == NIL ? NULL : VARDATA(join_pieces(shown.pieces));
}
