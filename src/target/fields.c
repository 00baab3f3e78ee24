/*
 * fields.c
 *		Map the source's field names to the target's columns.
 */
#include "postgres.h"

#include "definition.h"
#include "target/expression.h"

/* Does column_map or the filter read this source column? */
static bool
mapping_reads(Target *target, const char *name)
{
	mapping_prepare(target);
	for (int i = 0; i < target->ncolumns; i++)
		if (target->columns[i].mapping &&
			expression_reads(target->columns[i].mapping, name))
			return true;
	return target->filter && expression_reads(target->filter, name);
}

/*
 * Return the column that a source's field is written to: DROPPED_FIELD if there
 * is to be none, and UNKNOWN_FIELD if the field is an error.
 */
int
target_map_field(Target *target, const char *name)
{
	int column = target_find_column(target, name);
	bool exact = column >= 0 && strcmp(name, target->columns[column].name) == 0;

	/* Where the target has an ignored column too, it is not replicated. */
	if (!exact &&
		match_name(name, option_names(target->options, OPT_IGNORE_COLUMNS)) >= 0)
		return DROPPED_FIELD;
	if (column >= 0 && &target->columns[column] == target->deleted_column &&
		!options_leave_out(target->options, name))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("source has a column \"%s\", which is the deleted_column of table %s",
					   name, target_name(target)),
				errhint(
					"Give the deleted_column another name. To do without the source's column, name it in ignore_columns."));
	if (column >= 0)
		return target->columns[column].replicated &&
					   !target->columns[column].is_mapped ?
				   column :
				   DROPPED_FIELD;
	if (option_choice(target->options, OPT_UNKNOWN_COLUMNS) == CHOICE_IGNORE ||
		name_is_kept(name) || mapping_reads(target, name))
		return DROPPED_FIELD;
	return UNKNOWN_FIELD;
}

/* Map the n-th field of an image, and remember it for the next image. */
int
target_memoize_field(Target *target, bool is_new, int n, Span name)
{
	int column = target_map_field(target, span_cstring(name));
	MemoryContext previous = MemoryContextSwitchTo(target->loan.context);
	List **memos = &target->field_memos[is_new];
	FieldMemo *memo;

	Assert(n <= list_length(*memos));
	if (n == list_length(*memos))
		*memos = lappend(*memos, palloc0(sizeof(FieldMemo)));
	memo = list_nth(*memos, n);
	if (memo->name.data)
		pfree(unconstify(char *, memo->name.data));
	*memo = (FieldMemo){{span_cstring(name), name.len}, column};
	MemoryContextSwitchTo(previous);
	return column;
}

/* Do a table's options keep the values of a source column from its namesake? */
bool
options_leave_out(const Options *options, const char *name)
{
	static const OptionId leaving_out[] = {OPT_IGNORE_COLUMNS,
										   OPT_LOCAL_COLUMNS, OPT_COLUMN_MAP};

	for (int i = 0; i < (int) lengthof(leaving_out); i++)
		if (match_name(name, option_names(options, leaving_out[i])) >= 0)
			return true;
	return false;
}
