/*
 * bind.c
 *		Bind a change's images to the target's columns, by name.
 */
#include "postgres.h"

#include "bind/bind.h"

/* Say what it means, for each column, that the image did not list it. */
static void
mark_absent_columns(const Target *target, Row *row, Absence absence)
{
	bool omits_nulls = absence == ABSENT_NULL && !row_has_key(target, row);

	for (int i = 0; i < target->ncolumns; i++)
	{
		const Column *column = &target->columns[i];

		if (row->cells[i] != CELL_UNSENT || column->is_mapped)
			continue;
		if (!column->replicated || absence == ABSENT_LACKING)
			row->cells[i] = CELL_FOREIGN;
		else if (absence == ABSENT_TOASTED)
			row->cells[i] =
				column->attr->attlen == -1 ? CELL_TOASTED : CELL_FOREIGN;
		else if (omits_nulls && !column->attr->attnotnull &&
				 (target->nkey == 0 || column->is_key))
			row->cells[i] = CELL_SENT;
	}
}

/*
 * Bind the old image or, if the old row is given, the new one. sources[] holds
 * the field that each column of the old row came from, so that the new row can
 * share a value whose text is the same, instead of converting it again.
 */
static Row
bind_image(Target *target, const Change *change, const Row *old,
		   const Field **sources)
{
	const Image *image = old ? &change->new : &change->old;
	bool keys_only = (change->flags & CHANGE_KEYS_ONLY) && target->nkey > 0;
	Row row = row_create(target);

	for (int i = 0; i < image->nfields; i++)
	{
		const Field *field = &image->fields[i];
		int column = target_map_nth_field(target, old != NULL, i, field->name);

		if (column == UNKNOWN_FIELD && !keys_only)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" does not exist in table %s",
						   span_cstring(field->name), target_name(target)),
					errhint(UNKNOWN_COLUMN_HINT));
		if (column < 0 || (keys_only && !target->columns[column].is_key))
			continue;
		if (row.cells[column] != CELL_UNSENT)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" is given twice",
						   target->columns[column].name));
		row.cells[column] =
			field->kind == VALUE_WITHHELD ? CELL_TOASTED : CELL_SENT;
		if (field->kind == VALUE_NULL || field->kind == VALUE_WITHHELD)
			continue;

		row.nulls[column] = false;
		if (old && sources && same_field(sources[column], field))
			row.values[column] = old->values[column];
		else
		{
			target_set_error_column(target, target->columns[column].name);
			row.values[column] = value_read(target, &target->columns[column],
											field, change->dialect);
			if (unlikely(change->flags & CHANGE_EXACT))
				row_note_cut(target, &row, column, field);
			target_set_error_column(target, NULL);
			if (!old && sources)
				sources[column] = field;
		}
	}
	if (target->options->value[OPT_COLUMN_MAP])
		mapping_fill(target, change, old != NULL, &row);
	mark_absent_columns(target, &row, image->absence);
	return row;
}

/* Convert a change's images to rows. One that it lacks gets no cells. */
void
bind_change(Target *target, const Change *change, Row *old, Row *new)
{
	const Field **sources = NULL;

	*old = *new = (Row){0};
	if (change->old.nfields > 0 ||
		(change->old.fields && change->old.absence != ABSENT_UNSENT))
	{
		if (change->new.fields)
			sources = palloc0(target->ncolumns * sizeof(Field *));
		*old = bind_image(target, change, NULL, sources);
	}
	if (change->new.fields)
		*new = bind_image(target, change, old, sources);
}
