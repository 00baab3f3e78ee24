/*
 * mapping.c
 *		column_map and filter: compute columns, and tell which rows belong.
 */
#include "postgres.h"

#include "bind/bind.h"

static void
map_column(Target *target, int index, const Change *change, bool is_new,
		   Row *row)
{
	Column *column = &target->columns[index];
	Inputs inputs = {is_new ? &change->new : &change->old,
					 is_new ? &change->old : NULL, NULL, change->dialect};
	Evaluation result;

	/* Unless it is immutable, computing it again may not give what we stored. */
	row->cells[index] = CELL_UNSENT;
	if (!is_new && !column->mapping->is_immutable && !column->is_key &&
		target->nkey > 0)
		return;
	if (!is_new && column->is_uncompared)
	{
		row->cells[index] = CELL_FOREIGN;
		return;
	}

	result = expression_evaluate(target, column->mapping, &inputs);
	if (result.available == INPUTS_ALL)
	{
		const Field *copied =
			change->flags & CHANGE_EXACT ?
				expression_copied_field(column->mapping, inputs.image) :
				NULL;

		if (copied)
			row_note_cut(target, row, index, copied);
		row->values[index] = result.value;
		row->nulls[index] = result.isnull;
		row->cells[index] = CELL_SENT;
	}
	else if (result.missing_is_lacking ||
			 (is_new && (result.available == INPUTS_SOME ||
						 change->kind == CHANGE_INSERT)))
		report_missing_input(target, &result, change, "column_map");
	else if (is_new && change->new.absence != ABSENT_UNSENT)
		row->cells[index] = CELL_TOASTED;
}

/* Compute the mapped columns of a change's old or new row. */
void
mapping_fill(Target *target, const Change *change, bool is_new, Row *row)
{
	mapping_prepare(target);
	for (int i = 0; i < target->ncolumns; i++)
		if (target->columns[i].mapping &&
			(target->columns[i].is_key || !(change->flags & CHANGE_KEYS_ONLY)))
			map_column(target, i, change, is_new, row);
}

/*
 * Compute again, in a local row that a change only marks as deleted, the
 * columns that are written and not compared.  One that lacks an input stays.
 */
void
mapping_refill(Target *target, const Change *change, Row *row)
{
	Inputs inputs = {&change->old, NULL, row, change->dialect};

	mapping_prepare(target);
	for (int i = 0; i < target->ncolumns; i++)
	{
		Column *column = &target->columns[i];
		Evaluation result;

		if (!column->is_uncompared)
			continue;
		result = expression_evaluate(target, column->mapping, &inputs);
		if (result.available != INPUTS_ALL)
			continue;
		row->values[i] = result.value;
		row->nulls[i] = result.isnull;
	}
}

/*
 * Does an update leave a mapped column as it was?  This is for a column whose
 * old value is not computed, because its expression is not immutable.
 */
bool
mapping_is_unchanged(const Column *column, const Change *change)
{
	return (column->is_uncompared &&
			expression_reads_only_local(column->mapping)) ||
		   (column->mapping && !column->mapping->is_immutable &&
			expression_inputs_unchanged(column->mapping, change));
}

/*
 * Does the row before or after a change pass the filter?  A local row, if one
 * is given, supplies the columns that the change leaves out.
 */
Membership
filter_test(Target *target, const Change *change, bool is_new, const Row *local)
{
	Inputs inputs = {is_new ? &change->new : &change->old,
					 is_new ? &change->old : NULL, local, change->dialect};
	Evaluation result;

	mapping_prepare(target);
	if (target->filter == NULL)
		return MEMBER;
	result = expression_evaluate(target, target->filter, &inputs);
	if (result.available == INPUTS_ALL)
		return !result.isnull && DatumGetBool(result.value) ? MEMBER :
															  NOT_MEMBER;
	if (result.missing_is_lacking || change->kind == CHANGE_INSERT ||
		!expression_reads_only_local(target->filter))
		report_missing_input(target, &result, change, "filter");
	return result.available == INPUTS_NONE ? MEMBERSHIP_UNTOLD :
											 MEMBERSHIP_PARTLY_TOLD;
}

/*
 * Does a local row belong to this source?  It does unless a key column is
 * mapped to a constant, and the row has another value there.
 */
bool
mapping_owns_row(Target *target, const Row *local)
{
	Row constants = {0};

	mapping_prepare(target);
	for (int k = 0; k < target->nkey; k++)
	{
		int i = target->key[k];

		if (!target->columns[i].is_constant)
			continue;
		if (constants.cells == NULL)
			constants = row_create(target);
		map_column(target, i, &(Change){CHANGE_INSERT}, true, &constants);
		if (!row_same_value(target, i, &constants, local))
			return false;
	}
	return true;
}
