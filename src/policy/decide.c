/*
 * decide.c
 *		The policy of rules: which conflict a change has met, and what settles it.
 *
 * For each conflict a trigger is asked first, then its option, then collision
 * handling. One that nobody settles is an error.
 */
#include "postgres.h"

#include "policy/policy.h"

/* Offer the conflict to triggers, with the write that the source would make. */
static bool
settled_by_trigger(const RowChange *c, Decision *d, Conflict conflict,
				   ChangeKind kind, const Found *local, Row row)
{
	TriggerAnswer answer = ask_triggers(c, conflict, kind, local,
										kind == CHANGE_DELETE ? NULL : &row);

	if (answer == TRIGGER_NOT_FIRED)
		return false;
	if (answer == TRIGGER_RETURNED_ROW)
		plan_write(d, kind, local, row);
	else
		plan_nothing(d, local);
	settle(d, conflict, CHOICE_TRIGGER, local);
	return true;
}

static Choice
settled_by_option(const RowChange *c, Decision *d, Conflict conflict,
				  const Found *local)
{
	Choice resolution =
		resolution_for(c->rules->options, conflict, c->collisions);

	if (resolution == CHOICE_ERROR)
		report_conflict(c, conflict, local, NULL, NULL);
	settle(d, conflict, resolution, local);
	return resolution;
}

static bool
takes_incoming(const RowChange *c, Conflict conflict, Choice resolution)
{
	if (resolution == CHOICE_NEWEST || resolution == CHOICE_OLDEST)
		return incoming_wins(c, conflict, resolution);
	return resolution == CHOICE_OVERWRITE;
}

/*
 * A retried row of a load overwrites the local row, which counts as a conflict.
 */
static void
decide_load(const RowChange *c, Decision *d, Row proposed)
{
	/* The outcome reveals whether the rows were equal, so it needs SELECT. */
	for (int i = 0; i < c->target->ncolumns; i++)
		if (row_comparable(c->target, &c->new, i))
			target_require(c->target, ACL_SELECT, i);

	if (row_same_sent(c->target, &c->new, &c->local->row))
		plan_nothing(d, c->local);
	else
	{
		settle(d, OPT_INSERT_EXISTS, CHOICE_OVERWRITE, c->local);
		plan_write(d, CHANGE_UPDATE, c->local, proposed);
	}
}

static void
decide_insert(const RowChange *c, Decision *d)
{
	Row proposed;

	if (c->local == NULL)
	{
		plan_write(d, CHANGE_INSERT, NULL, c->new);
		return;
	}

	proposed = row_overlay(c->target, &c->local->row, &c->new);
	if (c->change->flags & CHANGE_LOAD)
	{
		decide_load(c, d, proposed);
		return;
	}
	if (settled_by_trigger(c, d, OPT_INSERT_EXISTS, CHANGE_UPDATE, c->local,
						   proposed))
		return;

	/* The other row may yet go; if not, the constraint's recheck fails. */
	if (c->target->key_deferrable && !(c->change->flags & CHANGE_STANDALONE) &&
		resolution_for(c->rules->options, OPT_INSERT_EXISTS, c->collisions) ==
			CHOICE_ERROR)
		plan_write(d, CHANGE_INSERT, NULL, c->new);
	else if (takes_incoming(c, OPT_INSERT_EXISTS,
							settled_by_option(c, d, OPT_INSERT_EXISTS, c->local)))
		plan_write(d, CHANGE_UPDATE, c->local, proposed);
	else
		plan_nothing(d, c->local);
}

/* An update, set against the local row. */
typedef struct Comparison
{
	Row proposed; /* the source's side, with deltas added */
	bool *added;  /* delta columns that are added, whichever side wins */
	bool delta_differs;
	bool differs;
} Comparison;

/* A withheld column keeps its value, but is judged as one that is unchanged. */
static bool
compute_delta(const RowChange *c, int column, Row *proposed)
{
	const Row *local = &c->local->row;
	const Row *new = row_sent(&c->new, column) ? &c->new : &c->old;
	Datum sum;

	if (local->nulls[column] || c->old.nulls[column] || new->nulls[column] ||
		!delta_sum(&c->target->columns[column], local->values[column],
				   c->old.values[column], new->values[column], &sum))
		return false;
	if (row_sent(&c->new, column))
		proposed->values[column] = sum;
	return true;
}

static void
add_delta(const RowChange *c, int column, Comparison *comparison)
{
	comparison->added[column] = true;
	if (!row_change_changed_here(c, column))
		return;
	if (c->assigns_deltas || compute_delta(c, column, &comparison->proposed))
		comparison->delta_differs = true;
	else
	{
		comparison->added[column] = false;
		comparison->differs = true;
	}
}

static Comparison
compare_update(const RowChange *c)
{
	Comparison comparison = {row_overlay(c->target, &c->local->row, &c->new)};

	if (c->rules->has_deltas)
		comparison.added = palloc0(c->target->ncolumns);
	for (int i = 0; i < c->target->ncolumns; i++)
	{
		if (comparison.added && c->rules->is_delta[i])
		{
			target_set_error_column(c->target, c->target->columns[i].name);
			add_delta(c, i, &comparison);
			target_set_error_column(c->target, NULL);
		}
		else if (!comparison.differs)
			comparison.differs = row_change_column_differs(c, i);
	}
	return comparison;
}

/* The local row stands, but the source's deltas are still added to it. */
static void
keep_local(const RowChange *c, Decision *d, const Comparison *comparison)
{
	Row row = row_copy(c->target, &c->local->row);

	plan_nothing(d, c->local);
	for (int i = 0; comparison->added && i < c->target->ncolumns; i++)
	{
		if (!comparison->added[i] ||
			row_same_image(c->target, i, &row, &comparison->proposed))
			continue;
		row_take(&row, i, &comparison->proposed);
		plan_write(d, CHANGE_UPDATE, c->local, row);
	}
}

static Row
merge(const RowChange *c, const Comparison *comparison)
{
	Target *target = c->target;
	Row row = row_copy(target, &comparison->proposed);

	for (int i = 0; i < target->ncolumns; i++)
	{
		bool keep;

		if (!row_sent(&c->new, i) || !row_sent(&c->old, i) ||
			(comparison->added && comparison->added[i]))
			continue;
		keep = row_same_image(target, i, &c->old, &c->new);
		if (!keep &&
			(c->rules->is_compared[i] || c->rules->is_delta[i] ||
			 i == c->rules->version) &&
			row_change_changed_here(c, i) &&
			!row_same_value(target, i, &c->new, &c->local->row))
		{
			if (c->rules->version < 0)
				report_conflict(
					c, OPT_UPDATE_DIFFERS, c->local,
					psprintf("Both sides changed column \"%s\", so they cannot be merged.",
							 target->columns[i].name),
					"Set version_column, so that the newest row decides such a column.");
			keep = !incoming_wins(c, OPT_UPDATE_DIFFERS, CHOICE_NEWEST);
		}
		if (keep)
			row_take(&row, i, &c->local->row);
	}
	return row;
}

static bool
has_before_image(const RowChange *c)
{
	for (int i = 0; i < c->target->ncolumns; i++)
		if (row_sent(&c->old, i) && !c->target->columns[i].is_key &&
			!c->target->columns[i].is_constant)
			return true;
	return false;
}

/* With no before image, only the version can show that the rows conflict. */
static bool
is_outdated(const RowChange *c)
{
	Choice rule = option_choice(c->rules->options, OPT_UPDATE_DIFFERS);

	if ((rule != CHOICE_NEWEST && rule != CHOICE_OLDEST) || has_before_image(c))
		return false;
	if (rule == CHOICE_OLDEST)
		report_conflict(c, OPT_UPDATE_DIFFERS, c->local,
						"With no before image, 'oldest' cannot tell a conflict from an ordinary update.",
						"Set REPLICA IDENTITY FULL on the source table.");
	return !incoming_wins(c, OPT_UPDATE_DIFFERS, rule);
}

static void
decide_found(const RowChange *c, Decision *d, const Comparison *comparison)
{
	Choice resolution;

	if (!comparison->differs && !is_outdated(c))
	{
		if (comparison->delta_differs)
			settle(d, OPT_UPDATE_DIFFERS,
				   c->assigns_deltas ? CHOICE_OVERWRITE : CHOICE_DELTA,
				   c->local);
		plan_write(d, CHANGE_UPDATE, c->local, comparison->proposed);
		return;
	}
	if (settled_by_trigger(c, d, OPT_UPDATE_DIFFERS, CHANGE_UPDATE, c->local,
						   comparison->proposed))
		return;

	resolution = settled_by_option(c, d, OPT_UPDATE_DIFFERS, c->local);
	if (resolution == CHOICE_MERGE)
		plan_write(d, CHANGE_UPDATE, c->local, merge(c, comparison));
	else if (takes_incoming(c, OPT_UPDATE_DIFFERS, resolution))
		plan_write(d, CHANGE_UPDATE, c->local, comparison->proposed);
	else
		keep_local(c, d, comparison);
}

/* A withheld column whose value is nowhere, or -1; TOAST ones come first. */
static int
find_withheld(const RowChange *c)
{
	int withheld = -1;

	for (int i = c->target->ncolumns - 1; i >= 0; i--)
	{
		if (c->incoming.cells[i] == CELL_TOASTED)
			return i;
		if (c->incoming.cells[i] == CELL_UNSENT)
			withheld = i;
	}
	return withheld;
}

static bool
carries_only_key(const RowChange *c)
{
	for (int i = 0; i < c->target->ncolumns; i++)
		if (row_sent(&c->incoming, i) && !c->target->columns[i].is_key)
			return false;
	return c->noop;
}

static void
decide_missing(const RowChange *c, Decision *d)
{
	Choice resolution;
	int withheld;

	if (settled_by_trigger(c, d, OPT_UPDATE_MISSING, CHANGE_INSERT, NULL,
						   c->incoming))
		return;
	resolution = settled_by_option(c, d, OPT_UPDATE_MISSING, NULL);
	if (resolution == CHOICE_SKIP)
		return;

	withheld = find_withheld(c);
	if (resolution == CHOICE_INSERT && withheld >= 0 && c->taken == NULL)
	{
		if (c->incoming.cells[withheld] == CELL_TOASTED || !carries_only_key(c))
			report_conflict(
				c, OPT_UPDATE_MISSING, NULL,
				psprintf("The row cannot be inserted, because the change withholds column \"%s\".",
						 c->target->columns[withheld].name),
				"Load the missing rows with repl_refresh(), and set REPLICA IDENTITY FULL on the source table. If the source lacks the column, name it in local_columns.");
		d->settled[0].resolution = CHOICE_INSERT_PARTIAL;
	}
	plan_write(d, CHANGE_INSERT, NULL, row_copy(c->target, &c->incoming));
}

/* The planned row has a key that another row has. */
static void
decide_taken(const RowChange *c, Decision *d, const Comparison *comparison)
{
	Row proposed = row_overlay(c->target, &c->taken->row, &d->row);

	if (settled_by_trigger(c, d, OPT_UPDATE_EXISTS, CHANGE_UPDATE, c->taken,
						   proposed))
		d->displaced = d->writes ? c->local : NULL;
	else if (settled_by_option(c, d, OPT_UPDATE_EXISTS, c->taken) ==
			 CHOICE_OVERWRITE)
	{
		plan_write(d, CHANGE_UPDATE, c->taken, proposed);
		d->displaced = c->local;
	}
	else if (c->local)
		keep_local(c, d, comparison);
	else
		plan_nothing(d, c->taken);
}

static void
decide_update(const RowChange *c, Decision *d)
{
	Comparison comparison = {0};

	if (c->local)
	{
		comparison = compare_update(c);
		decide_found(c, d, &comparison);
	}
	else
		decide_missing(c, d);

	if (c->taken && d->writes && row_same_key(c->target, &d->row, &c->incoming))
		decide_taken(c, d, &comparison);
}

static void
decide_delete(const RowChange *c, Decision *d)
{
	bool differs = false;

	if (c->local == NULL)
	{
		(void) settled_by_option(c, d, OPT_DELETE_MISSING, NULL);
		return;
	}

	for (int i = 0; i < c->target->ncolumns && !differs; i++)
		differs = row_change_column_differs(c, i);
	if (differs && settled_by_trigger(c, d, OPT_DELETE_DIFFERS, CHANGE_DELETE,
									  c->local, (Row){0}))
		return;
	if (!differs ||
		settled_by_option(c, d, OPT_DELETE_DIFFERS, c->local) == CHOICE_DELETE)
		plan_write(d, CHANGE_DELETE, c->local, (Row){0});
	else
		plan_nothing(d, c->local);
}

static Outcome
prepare_by_rules(const Policy *policy, RowChange *c)
{
	if (!row_change_bind(c))
		return OUTCOME_FILTERED;
	row_change_identify(c);
	if (row_change_skips_noop(c))
		return row_change_inserts_missing(c) ? OUTCOME_UNDECIDED : OUTCOME_NOOP;
	if (c->change->kind != CHANGE_INSERT)
		row_change_check_old_values(c);
	return OUTCOME_UNDECIDED;
}

/*
 * The local rows must be locked if the table has triggers, or if there are two.
 */
static Decision
decide_by_rules(const Policy *policy, const RowChange *c)
{
	Decision d = {0};

	if (c->local && row_change_skips_noop(c))
		d.outcome = OUTCOME_NOOP;
	else if (c->change->kind == CHANGE_INSERT)
		decide_insert(c, &d);
	else if (c->change->kind == CHANGE_UPDATE)
		decide_update(c, &d);
	else
		decide_delete(c, &d);
	return d;
}

const Policy rules_policy = {prepare_by_rules, decide_by_rules};
