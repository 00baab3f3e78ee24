/*
 * row_json.c
 *		Show a row as to_json() would, for the conflict log and for errors.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/json.h"

#include "compat.h"
#include "target/target.h"

static void
append_value(StringInfo out, Target *target, Column *column, Datum value)
{
	text *json;

	if (!OidIsValid(column->to_json.fn_oid))
	{
		MemoryContext previous = MemoryContextSwitchTo(target->ws->context);
		List *args =
			list_make1(makeNullConst(column->base_type, -1, InvalidOid));

		fmgr_info(F_TO_JSON, &column->to_json);
		fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSON, JSONOID, args,
												 InvalidOid, InvalidOid,
												 COERCE_EXPLICIT_CALL),
						   &column->to_json);
		MemoryContextSwitchTo(previous);
	}
	json = DatumGetTextPP(FunctionCall1(&column->to_json, value));
	appendBinaryStringInfo(out, VARDATA_ANY(json), VARSIZE_ANY_EXHDR(json));
}

static void
append_member(StringInfo out, Target *target, const Row *row, int column)
{
	escape_json(out, target->columns[column].name);
	appendStringInfoString(out, row->nulls[column] ? ": null" : ": ");
	if (!row->nulls[column])
		append_value(out, target, &target->columns[column], row->values[column]);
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

/* Rows often share values, and each is converted once.  NULL for no row. */
void
rows_json(Target *target, RowShown *rows, int count)
{
	for (int n = 0; n < count; n++)
		if (rows[n].row && rows[n].row->cells)
			initStringInfo(&rows[n].json);

	for (int i = 0; i < target->ncolumns; i++)
	{
		const Row *last = NULL;
		Span member = {0}; /* "name": value, in the last row's text */

		for (int n = 0; n < count; n++)
		{
			const Row *row = rows[n].row;
			StringInfo out = &rows[n].json;
			int start = out->len + 1;

			if (out->data == NULL || !is_shown(target, row, i, rows[n].part))
				continue;
			appendStringInfoChar(out, out->len == 0 ? '{' : ',');
			if (out->len > 1)
			{
				appendStringInfoChar(out, ' ');
				start++;
			}
			if (last && row_same_image(target, i, row, last))
				appendBinaryStringInfo(out, member.data, member.len);
			else
				append_member(out, target, row, i);
			member = (Span){out->data + start, out->len - start};
			last = row;
		}
	}

	for (int n = 0; n < count; n++)
		if (rows[n].json.data)
			appendStringInfoString(&rows[n].json, rows[n].json.len ? "}" : "{}");
}

/* The key of a keyless table is all that was sent. */
char *
row_json(Target *target, const Row *row, RowPart part)
{
	RowShown shown = {row, part};

	rows_json(target, &shown, 1);
	return shown.json.data;
}
