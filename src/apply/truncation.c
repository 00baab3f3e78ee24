/*
 * truncation.c
 *		Apply the policy for TRUNCATE to a group of tables.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "apply/history.h"
#include "apply/soft_delete.h"
#include "apply/route.h"

/* One table of a TRUNCATE, whose rows are kept in its history or as deleted. */
typedef struct Keeping
{
	Applier *applier;
	Table *table;
	IdMap *visitors; /* the change that has visited each leaf */
	TimestampTz time;
	bool must_repeat;
} Keeping;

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
 * Refuse to empty an ancestor's target for one of its partitions.  Only the
 * follower can tell that a TRUNCATE names all of them.
 */
static void
require_own_target(const Applier *applier, const Change *change,
				   const Table *table)
{
	TableName name = {span_cstring(change->schema), span_cstring(change->table)};

	if (!applier->mode.is_watched && !OidIsValid(change->relid) &&
		name.schema && route_by_record(applier->stream, name).is_inherited)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("source truncated %s, which is only part of table %s",
					   quote_qualified_identifier(name.schema, name.name),
					   target_name(table->target)),
				errhint("Load the table again with repl_refresh()."));
}

/* One TRUNCATE may name both a table and its partition. */
static void
keep_row(void *arg, Found *found)
{
	Keeping *keeping = arg;
	Applier *applier = keeping->applier;
	const Table *table = keeping->table;
	const Change *visitor = id_map_get(keeping->visitors, found_leaf(found));
	WriteResult written = WRITE_DONE;
	Row row = found->row;

	if ((visitor && visitor != applier->current) ||
		table_is_loaded_ahead(&applier->ws, found_leaf(found)))
		return;
	id_map_put(keeping->visitors, found_leaf(found),
			   unconstify(Change *, applier->current));
	if (table->target->deleted_column)
		written = soft_delete(table->target, found, applier->current, &row);
	keeping->must_repeat |= written == WRITE_RETRY;
	if (written == WRITE_DONE && table->history)
		history_add(table->history, applier->stream, applier->current,
					CHANGE_TRUNCATE, keeping->time, &row);
}

/* Our own triggers may change a row before it is reached. */
static void
keep_rows(Applier *applier, Table *table, IdMap *visitors)
{
	Keeping keeping = {applier, table, visitors, GetCurrentTimestamp(), true};

	workspace_set_change(&applier->ws, applier->current->number);
	while (keeping.must_repeat)
	{
		keeping.must_repeat = false;
		target_enter(table->target);
		target_visit_rows(table->target, keep_row, &keeping);
	}
}

/*
 * Empty the tables of one source TRUNCATE together, as far as on_truncate
 * allows.
 */
void
apply_truncates(Applier *applier, Change **changes, int count)
{
	IdMap visitors = {CurrentMemoryContext};
	List *truncations = NIL;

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
		require_own_target(applier, changes[i], table);
		target_require(table->target, ACL_TRUNCATE, ANY_COLUMN);
		if (table->history || table->target->deleted_column)
			keep_rows(applier, table, &visitors);
		if (table->target->deleted_column == NULL)
			truncations =
				lappend(truncations,
						palloc_copy((Truncation){table->target->relid,
												 applier_keep_change(applier)}));
		table_count(applier, table, COUNT_TRUNCATES);
		applier_count(applier, changes[i], OUTCOME_APPLIED);
	}
	if (truncations == NIL)
		return;

	applier_leave(applier);
	workspace_close(&applier->ws);
	workspace_set_change(&applier->ws, changes[0]->number);
	truncate_tables(&applier->ws, truncations,
					changes[0]->flags & CHANGE_RESTART_IDENTITY);
	applier_enter(applier);
}
