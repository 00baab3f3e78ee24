/*
 * write.c
 *		Check a write, route it to its leaf, and have the leaf's methods make it.
 */
#include "postgres.h"

#include "storage/methods.h"

/* Get a leaf ready for a write, or for the conflict triggers of one. */
static void
prepare_leaf(const Write *write)
{
	Leaf *leaf = write->partition->leaf;

	leaf_enter(leaf);
	if (write->row)
		partition_store_row(write->partition, write->row, leaf->write_slot);
	if (leaf_methods(leaf)->check_kind)
		leaf_methods(leaf)->check_kind(leaf, write->kind);
}

static WriteResult
write_leaf(const Write *write)
{
	WriteResult result;

	prepare_leaf(write);
	result = leaf_methods(write->partition->leaf)->write(write);
	target_enter(write->partition->target);
	return result;
}

static Partition *
route(Target *target, const Row *row)
{
	Partition *partition = partition_route(target, row);

	if (partition == NULL)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("no partition of relation \"%s\" found for row",
					   RelationGetRelationName(target->open->rel)),
				target_may(target, ACL_SELECT) ?
					errdetail("Failing row is %s.",
							  row_json(target, row, ROW_WHOLE)) :
					0,
				errtable(target->open->rel));
	return partition;
}

/*
 * Insert a row, and update it to what was written. probed, if given, is a row
 * whose key target_find() has just not found; if another transaction has taken
 * that key since, the result is WRITE_RETRY.
 */
WriteResult
target_insert(Target *target, Row *row, const Row *probed)
{
	for (int i = 0; i < target->ncolumns && !target_may(target, ACL_INSERT); i++)
		if (row_sent(row, i))
			target_require(target, ACL_INSERT, i);
	target_require(target, ACL_INSERT, ANY_COLUMN);

	row_fill_defaults(target, row, false);
	row_check_domains(target, row, NULL);
	return write_leaf(
		&(Write){CHANGE_INSERT, route(target, row), NULL, row, probed});
}

/*
 * Refuse to move a row that a foreign key may refer to.  The foreign key would
 * take the move for a delete, and might cascade it.
 */
static void
check_movable(const Leaf *leaf)
{
	for (int i = 0;
		 leaf->has_triggers && i < leaf->info->ri_TrigDesc->numtriggers; i++)
		if (leaf->trigger_times[i] != FIRES_NEVER &&
			RI_FKey_trigger_type(leaf->info->ri_TrigDesc->triggers[i].tgfoid) ==
				RI_TRIGGER_PK)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot move a row out of partition \"%s\" while a foreign key to it is enforced",
						   RelationGetRelationName(leaf->rel)),
					errhint("Set fire_triggers => 'replica' on the stream."));
}

/*
 * Raise an error if a write was not made, after an earlier one removed a row.
 */
WriteResult
require_written(const Target *target, WriteResult result)
{
	if (result != WRITE_DONE)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				errmsg("trigger on table %s let a row be removed, but suppressed the write that replaces it",
					   target_name(target)));
	return result;
}

static WriteResult
move_row(const Found *found, Partition *destination, Row *row)
{
	WriteResult result;

	check_movable(found->partition->leaf);
	result = write_leaf(
		&(Write){CHANGE_DELETE, found->partition, found, .moving = true});
	if (result != WRITE_DONE)
		return result;
	return require_written(destination->target,
						   write_leaf(&(Write){CHANGE_INSERT, destination, NULL,
											   row}));
}

static WriteResult
update_row(Target *target, const Found *found, Row *row, bool needless)
{
	Partition *partition;

	for (int i = 0; i < target->ncolumns && !target_may(target, ACL_UPDATE); i++)
		if (target->columns[i].replicated &&
			!row_same_image(target, i, row, &found->row))
			target_require(target, ACL_UPDATE, i);
	target_require(target, ACL_UPDATE, ANY_COLUMN);

	row_check_domains(target, row, &found->row);
	partition = route(target, row);
	if (partition != found->partition)
		return move_row(found, partition, row);
	return write_leaf(
		&(Write){CHANGE_UPDATE, partition, found, row, .needless = needless});
}

/*
 * Replace a found row, and update the new one to what was written.  If the
 * found row has triggers, it must be locked.
 */
WriteResult
target_update(Target *target, const Found *found, Row *row)
{
	return update_row(target, found, row, false);
}

/*
 * Update a row for an insert that has met its key, with the privileges that ON
 * CONFLICT DO UPDATE would need.
 */
WriteResult
target_overwrite(Target *target, const Found *found, Row *row)
{
	for (int i = 0; i < target->nkey; i++)
		target_require(target, ACL_SELECT, target->key[i]);
	return update_row(target, found, row,
					  target->open->ws->buffer.active &&
						  row_same_sent(target, row, &found->row));
}

/* Delete a found row, which must be locked if it has triggers. */
WriteResult
target_delete(Target *target, const Found *found)
{
	target_require(target, ACL_DELETE, ANY_COLUMN);
	return write_leaf(&(Write){CHANGE_DELETE, found->partition, found});
}

static double
trigger_calls(const Leaf *leaf)
{
	double calls = 0;

	for (int i = 0; i < leaf->info->ri_TrigDesc->numtriggers; i++)
		calls += leaf->info->ri_TrigInstrument[i].tuplecount;
	return calls;
}

/* Fire the conflict triggers of a write, without making it. */
TriggerAnswer
target_ask_triggers(Target *target, ChangeKind kind, const Found *found,
					Row *row)
{
	Write write = {kind, found ? found->partition : partition_route(target, row),
				   found, row};
	Leaf *leaf = write.partition ? write.partition->leaf : NULL;
	double calls;
	bool proceed;

	if (leaf == NULL || !leaf->fires[FIRES_ON_CONFLICT])
		return TRIGGER_NOT_FIRED;
	if (kind == CHANGE_INSERT)
	{
		*row = row_copy(target, row);
		row_fill_defaults(target, row, false);
	}

	calls = trigger_calls(leaf);
	prepare_leaf(&write);
	leaf_begin_triggers(leaf, FIRES_ON_CONFLICT);
	proceed = fire_before_triggers(&write);
	leaf_end_triggers(leaf);
	target_enter(target);

	if (trigger_calls(leaf) == calls)
		return TRIGGER_NOT_FIRED;
	return proceed ? TRIGGER_RETURNED_ROW : TRIGGER_RETURNED_NULL;
}
