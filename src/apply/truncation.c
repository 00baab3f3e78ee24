/*
 * truncation.c
 *		Apply the policy for TRUNCATE to a group of tables.
 */
#include "postgres.h"

#include "apply/applier.h"
#include "storage/write.h"

/*
 * Is the table to be truncated?  One that other sources write too needs an
 * explicit on_truncate, since their rows would go as well.
 */
static bool
wants_truncate(const Applier *applier, const Table *table)
{
	Choice policy = option_choice(&table->options, OPT_ON_TRUNCATE);
	bool shared = table->options.value[OPT_ON_TRUNCATE] == NULL &&
				  table_is_shared(table->target->relid, applier->stream->name);

	if (shared || policy == CHOICE_ERROR)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("source truncated %s %s",
					   shared ? "shared table" : "table",
					   target_name(table->target)),
				shared ?
					errdetail(
						"It holds rows from other sources too, so on_truncate defaults to 'error'.") :
					errdetail("on_truncate is 'error'."),
				errhint(
					"Set on_truncate to 'apply' if every row here is to go, whatever its source. With 'skip' every row stays, and you must delete this source's old rows yourself."));
	return policy == CHOICE_APPLY;
}

/*
 * Empty the tables of one source TRUNCATE together, as far as on_truncate
 * allows.
 */
void
apply_truncates(Applier *applier, Change **changes, int count)
{
	List *relids = NIL;

	for (int i = 0; i < count; i++)
	{
		Table *table;

		CHECK_FOR_INTERRUPTS();
		applier->current = changes[i];
		table = table_for_change(applier, changes[i]);
		if (table == NULL)
			continue;
		if (!wants_truncate(applier, table))
		{
			applier_count(applier, changes[i], OUTCOME_FILTERED);
			continue;
		}
		target_require(table->target, ACL_TRUNCATE, ANY_COLUMN);
		relids = lappend_oid(relids, table->target->relid);
		table_count(applier, table, COUNT_TRUNCATES);
		applier_count(applier, changes[i], OUTCOME_APPLIED);
	}
	if (relids == NIL)
		return;

	applier_leave(applier);
	workspace_close(&applier->ws);
	workspace_set_change(&applier->ws, changes[0]->number);
	truncate_tables(&applier->ws, relids,
					changes[0]->flags & CHANGE_RESTART_IDENTITY);
	applier_enter(applier);
}
