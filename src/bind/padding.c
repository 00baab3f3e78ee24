/*
 * padding.c
 *		Drop the values that a format may have made up for an old image.
 */
#include "postgres.h"

#include "bind/bind.h"

/* Is this source column written to the key, or read by the key's mapping? */
static bool
feeds_key(Target *target, const char *name)
{
	int column = target_map_field(target, name);

	if (column >= 0 && target->columns[column].is_key)
		return true;
	mapping_prepare(target);
	for (int k = 0; k < target->nkey; k++)
	{
		const Expression *mapping = target->columns[target->key[k]].mapping;

		if (mapping && expression_reads(mapping, name))
			return true;
	}
	return false;
}

/*
 * Return the change with only the trustworthy part of its old image.
 *
 * Some formats fill the columns that the source did not log with made-up
 * values, and do not mark them.  Only the key is sure to have been logged.
 */
Change *
change_drop_padding(Target *target, Change *change)
{
	Change *trusted;

	if (!change_has_padding(change, target->options) ||
		change->kind == CHANGE_INSERT)
		return change;
	if (target->nkey == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s of keyless table %s needs a full before image",
					   change_kind_name(change->kind), target_name(target)),
				errhint(
					"If the source has logged whole rows for all changes that are yet to be applied (REPLICA IDENTITY FULL, binlog_row_image = FULL), set full_images => true. Otherwise set key_columns."));
	if (change->old.fields == NULL)
		return change;

	trusted = palloc_copy(*change);
	trusted->old =
		(Image){palloc(change->old.nfields * sizeof(Field)), 0, ABSENT_UNSENT};
	for (int i = 0; i < change->old.nfields; i++)
		if (feeds_key(target, span_cstring(change->old.fields[i].name)))
			trusted->old.fields[trusted->old.nfields++] = change->old.fields[i];
	return trusted;
}
