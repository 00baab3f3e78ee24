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

/* NULL for no row.  The key of a keyless table is all that was sent. */
char *
row_json(Target *target, const Row *row, RowPart part)
{
	StringInfoData out;

	if (row == NULL || row->cells == NULL)
		return NULL;
	initStringInfo(&out);
	appendStringInfoChar(&out, '{');
	for (int i = 0; i < target->ncolumns; i++)
	{
		if (!is_shown(target, row, i, part))
			continue;
		if (out.len > 1)
			appendStringInfoString(&out, ", ");
		escape_json(&out, target->columns[i].name);
		appendStringInfoString(&out, ": ");
		if (row->nulls[i])
			appendStringInfoString(&out, "null");
		else
			append_value(&out, target, &target->columns[i], row->values[i]);
	}
	appendStringInfoChar(&out, '}');
	return out.data;
}
