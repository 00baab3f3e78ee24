/*
 * row_change.c
 *		The path of one admitted row change: find, decide, write, record.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "apply/session.h"

/* Returns false if a row changed before it could be locked. */
static bool
find_rows(Case *c)
{
	Target *target = c->target;
	bool converges = c->rules->versioning != NULL;

	/* Versions need to be sure that a key is free; others find out by writing. */
	bool inserting = c->change->kind == CHANGE_INSERT && !converges;

	/* Whatever is held may have either key. */
	if (c->moves)
		shortcuts_flush(target->ws);
	c->local = NULL;
	if (c->sought &&
		!(inserting && target_can_insert_unprobed(target, c->sought)))
		c->local = target_find(target, c->sought, !inserting);
	if (inserting && c->local)
		shortcuts_note_collision();

	/* A deferrable key may be held twice until the transaction ends. */
	c->taken = c->moves && !target->key_deferrable ?
				   target_find(target, &c->incoming, converges) :
				   NULL;
	if (c->taken && c->local && found_same(c->taken, c->local))
		c->taken = NULL;

	/* One write notices a change by itself; triggers and two writes do not. */
	if (c->local && (c->taken || found_has_triggers(c->local)) &&
		!found_lock(c->local))
		return false;
	return c->taken == NULL || found_lock(c->taken);
}

static WriteResult
write_rows(const Case *c, Decision *d)
{
	Target *target = c->target;

	if (!d->writes)
		return WRITE_DONE;
	if (d->displaced && target_delete(target, d->displaced) != WRITE_DONE)
		return WRITE_SUPPRESSED;
	if (d->displaced)
		return require_written(target, target_update(target, d->found, &d->row));
	if (d->kind == CHANGE_INSERT)
		return target_insert(target, &d->row,
							 c->sought && target->nkey > 0 ? &c->incoming :
															 NULL);
	if (d->kind == CHANGE_DELETE)
		return target_delete(target, d->found);
	if (c->change->kind == CHANGE_INSERT)
		return target_overwrite(target, d->found, &d->row);
	return target_update(target, d->found, &d->row);
}

static void
log_conflict(Session *session, const Case *c, const Settled *settled,
			 const Row *result)
{
	RowShown rows[] = {
		{settled->conflict == OPT_UPDATE_EXISTS ? &c->incoming : c->sought,
		 ROW_KEY},
		{settled->local ? &settled->local->row : NULL, ROW_WHOLE},
		{&c->old, ROW_SENT},
		{&c->new, ROW_SENT},
		{result, ROW_WHOLE},
	};
	LogEntry entry;

	rows_json(c->target, rows, lengthof(rows));
	entry = (LogEntry){
		.stream = session->stream->name,
		.relid = c->target->relid,
		.conflict = conflict_name(settled->conflict),
		.resolution = choice_name(settled->resolution),
		.key = rows[0].pieces,
		.local_row = rows[1].pieces,
		.source_old = rows[2].pieces,
		.source_new = rows[3].pieces,
		.result_row = rows[4].pieces,
		.position = c->change->position,
	};
	if (session->log == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(session->ws.context);

		session->log = conflict_log_open();
		MemoryContextSwitchTo(previous);
	}
	conflict_log_write(session->log, &entry);
}

void
record_conflict(Session *session, Table *table, const Case *c,
				const Settled *settled, const Row *result)
{
	table_count(session, table, COUNT_FIRST_CONFLICT + settled->conflict);
	if (option_choice(&table->options, OPT_LOG_CONFLICTS) == CHOICE_ROWS &&
		!session->explains)
		log_conflict(session, c, settled, result);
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
explain(Session *session, const Case *c, const Decision *d, const Row *result)
{
	Report *report = c->change->report;

	if (d->nsettled > 0)
	{
		report->conflict = conflict_name(d->settled[d->nsettled - 1].conflict);
		report->resolution = choice_name(d->settled[d->nsettled - 1].resolution);
	}
	if (result && target_may(c->target, ACL_SELECT))
		report->result_row =
			MemoryContextStrdup(session->window_context,
								row_json(c->target, result, ROW_WHOLE));
}

static Outcome
record(Session *session, Table *table, const Case *c, const Decision *d,
	   WriteResult written)
{
	for (int i = 0; i < d->nsettled; i++)
		record_conflict(session, table, c, &d->settled[i],
						result_row(d, written));
	if (session->explains)
		explain(session, c, d, result_row(d, written));
	if (d->is_known)
		return OUTCOME_DUPLICATE;
	if (d->nsettled == 0 && written == WRITE_SUPPRESSED)
		return OUTCOME_FILTERED;
	table_count(session, table, (Counter) c->change->kind);
	return d->nsettled > 0 ? OUTCOME_RESOLVED : OUTCOME_APPLIED;
}

static Outcome
record_noop(Session *session, Table *table)
{
	table_count(session, table, COUNT_UPDATES);
	table_count(session, table, COUNT_NOOPS);
	return OUTCOME_NOOP;
}

static Outcome
apply_case(Session *session, Table *table, Case *c)
{
	bool skipped = case_skips_noop(c);

	if (skipped && !case_inserts_missing(c))
		return record_noop(session, table);
	if (c->rules->versioning && case_ends_generation(c))
		tombstone_write(c->rules->versioning, &c->old, c->old_generation);

	/* Whenever another transaction gets to a row first, start again. */
	for (;;)
	{
		Decision decision;
		WriteResult written;

		CHECK_FOR_INTERRUPTS();
		if (!find_rows(c))
			continue;
		if (skipped && c->local)
			return record_noop(session, table);
		decide(c, &decision);
		written = write_rows(c, &decision);
		if (written == WRITE_DONE && decision.takes_key)
		{
			shortcuts_flush(c->target->ws);
			tombstone_check_race(c->rules->versioning, &decision.row);
		}
		if (written != WRITE_RETRY)
			return record(session, table, c, &decision, written);
	}
}

/*
 * Would losing a race for the new key turn a conflict into a plain error?  SQL
 * does not even see a key that an open transaction has taken.
 */
static bool
races_for_key(const Case *c)
{
	bool has_triggers = c->target->rel->rd_rel->relhastriggers;
	bool may_insert = c->change->kind == CHANGE_INSERT ||
					  (c->change->kind == CHANGE_UPDATE &&
					   (has_triggers || case_inserts_missing(c)));

	if (c->target->key_deferrable || c->target->nkey == 0 || c->sought == NULL)
		return false;
	if ((may_insert || c->moves) && target_uses_sql(c->target))
		return true;
	return c->moves &&
		   (has_triggers || resolution_for(c->rules->options, OPT_UPDATE_EXISTS,
										   c->collisions) != CHOICE_ERROR);
}

/* Tell a keyless table the old rows of the window's changes, from this one on. */
static void
announce_old_rows(Session *session, Target *target, const Change *first)
{
	int start = 0;

	while (start < session->window_length && session->window[start] != first)
		start++;
	for (int i = start; i < session->window_length; i++)
	{
		Change change = *session->window[i];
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
			target_want_row(target, &old);
	}
}

static bool
apply_to_table(Session *session, Table *table, Change *change, bool may_race)
{
	Change *trusted = dialect_drop_padding(table->target, change);
	const Change *wanted = table->options.value[OPT_FILTER] ?
							   filter_change(table->target, trusted) :
							   trusted;
	Case c;

	if (wanted == NULL)
	{
		tally(session, change, OUTCOME_FILTERED);
		return true;
	}
	case_prepare(&c, table->target, &table->rules, wanted);
	if (c.old.cells && target_needs_wanted_rows(c.target) &&
		!table->options.value[OPT_COLUMN_MAP])
		announce_old_rows(session, c.target, change);
	if (!may_race && races_for_key(&c))
		return false;
	tally(session, change, apply_case(session, table, &c));
	return true;
}

/* Unless may_race, a change that races for a key is left undone, and false returned. */
bool
apply_row_change(Session *session, Change *change, bool may_race)
{
	MemoryContext previous;
	Table *table;
	bool done = true;

	MemoryContextReset(session->ws.row_context);
	previous = MemoryContextSwitchTo(session->ws.row_context);
	session->ws.change_number = change->number;
	if (change->report)
		*change->report = (Report){.relid = change->report->relid};

	table = table_for_change(session, change);
	if (table)
	{
		target_enter(table->target);
		if (session->handler)
			session->handler(session->handler_arg, change, table);
		else
			done = apply_to_table(session, table, change, may_race);
	}
	MemoryContextSwitchTo(previous);
	return done;
}
