/*
 * row.c
 *		The row engine: bind one change, find its row, decide, write, record.
 *
 * Every row of a target table is written here, whichever policy decides it.
 */
#include "postgres.h"

#include "apply/history.h"
#include "apply/soft_delete.h"
#include "format/decode.h"

/*
 * Find the local row, and the row that has the new key if the key changes.
 * Returns false if either changed before it could be locked.
 */
static bool
find_rows(RowChange *c)
{
	Target *target = c->target;
	bool converges = c->rules->versioning != NULL;

	/*
	 * A multiwriter table must know that a key is free before it decides.  Any
	 * other can find out by writing.
	 */
	bool inserting = c->change->kind == CHANGE_INSERT && !converges;
	Found *local = NULL;
	Found *taken = NULL;

	if (c->sought &&
		!(inserting && target_can_insert_unprobed(target, c->sought)))
		local = target_find(target, c->sought,
							inserting ? FIND_BEFORE_INSERT : FIND_EXPECTED);
	if (inserting && local)
		write_buffer_note_collision();

	/* Two rows may share a deferrable key until the transaction ends. */
	if (c->moves && !target->key_deferrable)
		taken = target_find(target, &c->incoming,
							converges ? FIND_EXPECTED : FIND_UNEXPECTED);
	if (taken && local && found_same(taken, local))
		taken = NULL;
	row_change_meet(c, local, taken);

	/*
	 * A single write notices a concurrent change itself.  Triggers or two
	 * writes need locks.
	 */
	if (local && (taken || found_has_triggers(local)) && !found_lock(local))
		return false;
	return taken == NULL || found_lock(taken);
}

static WriteResult
write_rows(const RowChange *c, Decision *d)
{
	Target *target = c->target;
	bool probed = !c->is_paired && c->sought && target->nkey > 0;
	bool is_soft = target->deleted_column != NULL;

	if (d->displaced && target_delete(target, d->displaced) != WRITE_DONE)
		return WRITE_SUPPRESSED;
	if (d->displaced)
		return require_written(target, target_update(target, d->found, &d->row));
	if (d->kind == CHANGE_INSERT)
		return (is_soft ? insert_or_revive :
						  target_insert)(target, &d->row,
										 probed ? &c->incoming : NULL);
	if (d->kind == CHANGE_DELETE)
		return is_soft ? soft_delete(target, d->found, c->change, &d->row) :
						 target_delete(target, d->found);
	if (is_soft && !free_deleted_key(target, d->found, &d->row))
		return WRITE_RETRY;
	if (c->change->kind == CHANGE_INSERT && !c->is_paired)
		return target_overwrite(target, d->found, &d->row);
	return target_update(target, d->found, &d->row);
}

/*
 * Write a row of a load.  Its table is locked, so only our own triggers and
 * cascades can get in the way, and nothing is decided a second time.
 */
static WriteResult
write_paired_row(const RowChange *c, Decision *d)
{
	bool is_gone =
		d->found && found_has_triggers(d->found) && !found_lock(d->found);

	if (is_gone ? d->kind != CHANGE_DELETE : write_rows(c, d) != WRITE_DONE)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				errmsg("trigger on table %s kept the refresh from writing a row",
					   target_name(c->target)),
				errdetail("The table would not be equal to its source."));
	return WRITE_DONE;
}

/* The row that the change leaves behind, if any. */
static const Row *
result_row(const Decision *d, WriteResult written)
{
	if (!d->writes || written == WRITE_SUPPRESSED)
		return d->found ? &d->found->row : NULL;
	return d->kind == CHANGE_DELETE ? NULL : &d->row;
}

static void
explain(const Applier *applier, const RowChange *c, const Decision *d,
		const Row *result)
{
	Report *report = c->change->report;

	if (d->nsettled > 0)
	{
		report->conflict = conflict_name(d->settled[d->nsettled - 1].conflict);
		report->resolution = choice_name(d->settled[d->nsettled - 1].resolution);
	}
	if (result && target_may(c->target, ACL_SELECT))
		report->result_row =
			MemoryContextStrdup(applier->context,
								row_json(c->target, result, ROW_WHOLE));
}

/* Count and log the conflicts that were settled, and return the outcome. */
static Outcome
record(Applier *applier, Table *table, const RowChange *c, const Decision *d,
	   WriteResult written)
{
	bool explains = applier->mode.purpose == PURPOSE_EXPLAIN;

	for (int i = 0; applier->writes && i < d->nsettled; i++)
	{
		table_count(applier, table,
					COUNT_FIRST_CONFLICT + d->settled[i].conflict);
		if (option_choice(&table->options, OPT_LOG_CONFLICTS) == CHOICE_ROWS &&
			!explains)
			log_conflict(applier, c, &d->settled[i], result_row(d, written));
	}
	if (explains)
		explain(applier, c, d, result_row(d, written));
	if (d->outcome != OUTCOME_APPLIED)
		return d->outcome;
	if (d->nsettled > 0)
		return OUTCOME_RESOLVED;
	return written == WRITE_SUPPRESSED ? OUTCOME_FILTERED : OUTCOME_APPLIED;
}

/* Write the values that the source could withhold as an image, by its names. */
static char *
large_values_json(Target *target, const Change *change, const Row *row)
{
	Image image = {palloc(change->old.nfields * sizeof(Field))};

	for (int i = 0; i < change->old.nfields; i++)
	{
		Span name = change->old.fields[i].name;
		int column = target_map_field(target, span_cstring(name));

		if (column < 0 || row->nulls[column] ||
			target->columns[column].attr->attlen != -1)
			continue;
		image.fields[image.nfields++] =
			field_of_plain_text(name,
								type_print(target->columns[column].base_type,
										   row->values[column]));
	}
	return image.nfields > 0 ? image_to_json(&image) : NULL;
}

/*
 * If this change has CHANGE_MAY_MOVE and has just deleted a row, return that
 * row's large values for the caller to free.  Otherwise return NULL.
 */
char *
applier_take_deleted_values(Applier *applier, const Change *change)
{
	char *values = applier->progress.deleted_by == change ?
					   applier->progress.deleted_values :
					   NULL;

	applier->progress.deleted_by = NULL;
	applier->progress.deleted_values = NULL;
	return values;
}

static Outcome
decide_and_write(Applier *applier, Table *table, const Policy *policy,
				 RowChange *c)
{
	Decision d = {0};

	if (c->rules->versioning && insert_unchecked(applier, c, &d))
		return record(applier, table, c, &d, WRITE_DONE);
	if (c->leaves_tombstone && applier->writes)
		row_change_note_deleted(c, !write_tombstone(applier, c));

	/* Whenever another transaction gets to a row first, start again. */
	for (;;)
	{
		Row decided;
		WriteResult written = WRITE_DONE;

		CHECK_FOR_INTERRUPTS();
		if (!c->is_paired && !find_rows(c))
			continue;
		d = policy->decide(policy, c);
		decided = d.row;
		if (d.writes && applier->writes)
			written = c->is_paired ? write_paired_row(c, &d) : write_rows(c, &d);
		if (c->rules->versioning && written != WRITE_RETRY)
			converge_check_written(c, &decided, &d.row,
								   written == WRITE_SUPPRESSED);
		if (table->history && d.writes && written == WRITE_DONE)
			history_add_write(table->history, c, &d);
		if (written == WRITE_DONE && d.takes_key)
		{
			write_buffer_flush(c->target->open->ws);
			tombstone_check_race(c->rules->versioning, &d.row);
		}
		if (written != WRITE_RETRY)
			return record(applier, table, c, &d, written);
	}
}

/*
 * Would losing a race for the new key turn a conflict into a plain error?  SQL
 * does not even see a key that an open transaction has taken.
 */
static bool
races_for_key(const RowChange *c)
{
	bool has_triggers = c->target->open->rel->rd_rel->relhastriggers;
	bool may_insert = c->change->kind == CHANGE_INSERT ||
					  (c->change->kind == CHANGE_UPDATE &&
					   (has_triggers || row_change_inserts_missing(c)));

	if (c->is_paired || c->target->key_deferrable || c->target->nkey == 0 ||
		c->sought == NULL)
		return false;
	if ((may_insert || c->moves) && target_uses_sql(c->target))
		return true;
	return c->moves &&
		   (has_triggers || resolution_for(c->rules->options, OPT_UPDATE_EXISTS,
										   c->collisions) != CHOICE_ERROR);
}

/*
 * Tell a keyless table the old rows of its changes, so that one scan finds them
 * all.
 */
static void
announce_old_rows(Target *target, Change **changes, int count)
{
	const Change *first = changes[0];

	for (int i = 0; i < count; i++)
	{
		Change change = *changes[i];
		Row old;
		Row new;

		CHECK_FOR_INTERRUPTS();
		if (change.old.fields == NULL || change.relid != first->relid ||
			!span_equal(change.table, first->table) ||
			!span_equal(change.schema, first->schema))
			continue;
		change.new = (Image){0};
		bind_change(target, &change, &old, &new);
		if (old.cells)
			shared_scan_add_row(target, &old);
	}
}

static bool
apply_to_table(Applier *applier, Table *table, Change **changes, int count,
			   bool may_race)
{
	const Policy *policy =
		applier->mode.load ? applier->mode.load : table->policy;
	RowChange c = {table->target, &table->rules, changes[0]};
	Outcome outcome;

	target_enter(c.target);
	outcome = policy->prepare(policy, &c);
	if (outcome == OUTCOME_UNDECIDED)
	{
		if (c.old.cells && shared_scan_needs_rows(c.target) &&
			!table->options.value[OPT_COLUMN_MAP])
			announce_old_rows(c.target, changes, count);
		if (!may_race && races_for_key(&c))
			return false;
		outcome = decide_and_write(applier, table, policy, &c);
	}
	if (unlikely(changes[0]->flags & CHANGE_MAY_MOVE) && c.local &&
		change_has_padding(changes[0], &table->options))
	{
		char *values = large_values_json(c.target, changes[0], &c.local->row);

		applier->progress.deleted_by = changes[0];
		applier->progress.deleted_values =
			values ? MemoryContextStrdup(applier->context, values) : NULL;
	}

	if (outcome <= OUTCOME_NOOP)
		table_count(applier, table, (Counter) c.change->kind);
	if (outcome == OUTCOME_NOOP)
		table_count(applier, table, COUNT_NOOPS);
	applier_count(applier, changes[0], outcome);
	return true;
}

/*
 * Apply the first of these changes; the others only show what is to come.
 * Unless may_race, one that races for a key is left undone, and false returned.
 */
bool
apply_row_change(Applier *applier, Change **changes, int count, bool may_race)
{
	MemoryContext previous;
	Table *table;
	bool done;

	Assert(changes[0]->kind < CHANGE_TRUNCATE);
	MemoryContextReset(applier->ws.row_context);
	previous = MemoryContextSwitchTo(applier->ws.row_context);
	workspace_set_change(&applier->ws, changes[0]->number);
	table = table_for_change(applier, changes[0]);
	done = table == NULL ||
		   apply_to_table(applier, table, changes, count, may_race);
	MemoryContextSwitchTo(previous);
	return done;
}
