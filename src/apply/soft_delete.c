/*
 * soft_delete.c
 *		The writes of a table whose deletes only set its deleted_column.
 *
 * Searches pass over such rows, so no policy knows of them.  They still hold
 * their keys, and are met again only here, when another row takes one.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "apply/soft_delete.h"
#include "bind/bind.h"

static void
set_deleted(const Target *target, Row *row, bool is_deleted, TimestampTz time)
{
	const Column *column = target->deleted_column;
	int index = column->attr->attnum - 1;

	row->cells[index] = CELL_DEFAULT;
	row->nulls[index] = column->base_type != BOOLOID && !is_deleted;
	row->values[index] = column->base_type == BOOLOID ?
							 BoolGetDatum(is_deleted) :
							 TimestampTzGetDatum(time);
}

static bool
lock_for_triggers(const Found *found)
{
	return !found_has_triggers(found) || found_lock(found);
}

/* Set a found row's deleted_column, and *row to what was written. */
WriteResult
soft_delete(Target *target, const Found *found, const Change *change, Row *row)
{
	if (!lock_for_triggers(found))
		return WRITE_RETRY;
	*row = row_copy(target, &found->row);
	mapping_refill(target, change, row);
	set_deleted(target, row, true,
				change->committed_at ? change->committed_at :
									   GetCurrentTimestamp());
	return target_update(target, found, row);
}

/*
 * Like target_insert(), but revive a deleted row that has the key.  Of that,
 * only the local columns stay.
 */
WriteResult
insert_or_revive(Target *target, Row *row, const Row *probed)
{
	const Found *deleted = row_has_key(target, row) ?
							   target_find(target, row, FIND_SOFT_DELETED) :
							   NULL;

	*row = row_copy(target, row);
	for (int i = 0; deleted && i < target->ncolumns; i++)
		if (!target->columns[i].replicated)
			row_take(row, i, &deleted->row);
	set_deleted(target, row, false, 0);
	if (deleted == NULL)
		return target_insert(target, row, probed);
	if (!lock_for_triggers(deleted))
		return WRITE_RETRY;
	row_fill_defaults(target, row, false);
	return target_update(target, deleted, row);
}

/*
 * Remove for good the deleted row whose key an update is about to take, if
 * there is one.  Returns false if it has changed meanwhile.
 */
bool
free_deleted_key(Target *target, const Found *found, const Row *row)
{
	const Found *deleted = row_same_key(target, &found->row, row) ?
							   NULL :
							   target_find(target, row, FIND_SOFT_DELETED);

	return deleted == NULL || (lock_for_triggers(deleted) &&
							   target_delete(target, deleted) != WRITE_RETRY);
}
