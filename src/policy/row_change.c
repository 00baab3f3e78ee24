/*
 * row_change.c
 *		Read a change against its table's rules, before any row is looked
 *		at.
 */
#include "postgres.h"

#include "catalog/position.h"
#include "policy/policy.h"

static void
report_no_key(const RowChange *c, int column)
{
	Target *target = c->target;
	const char *kind = change_kind_name(c->change->kind);
	const char *name = target->columns[column].name;

	if (target->nkey > 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s of table %s has no value for key column \"%s\"",
					   kind, target_name(target), name),
				c->old.cells ?
					errdetail("The old image must cover the target's key.") :
					0,
				errhint(
					"Send the column, set REPLICA IDENTITY FULL at the source, or set key_columns to the source's key."));
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s of table %s has no old value for column \"%s\"", kind,
				   target_name(target), name),
			errdetail(
				"The table has no key, so a row is found by all of its columns."),
			errhint(
				"Set REPLICA IDENTITY FULL at the source, set key_columns, or name the column in local_columns if the source lacks it."));
}

static void
check_key(const RowChange *c)
{
	const Target *target = c->target;
	const Row *sought = c->sought;
	int first = -1;
	bool any = false;

	for (int i = 0; i < target->nkey; i++)
		if (!row_sent(sought, target->key[i]) ||
			(sought->nulls[target->key[i]] &&
			 target->columns[target->key[i]].attr->attnotnull))
			report_no_key(c, target->key[i]);

	for (int i = 0; target->nkey == 0 && i < target->ncolumns; i++)
	{
		if (!target->columns[i].replicated)
			continue;
		if (!c->old.cells || c->old.cells[i] < CELL_FOREIGN)
			report_no_key(c, i);
		any |= row_sent(&c->old, i);
		first = first < 0 ? i : first;
	}

	/* An image that shares no column with the table would match any row. */
	if (first >= 0 && !any)
		report_no_key(c, first);
}

static void
require_old_value(const RowChange *c, int column, OptionId option)
{
	if (!row_sent(&c->old, column))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s of table %s has no old value for column \"%s\"",
					   change_kind_name(c->change->kind),
					   target_name(c->target), c->target->columns[column].name),
				errdetail("The column is in %s.", option_specs[option].name),
				change_has_padding(c->change, c->rules->options) ?
					errhint(FULL_IMAGES_HINT) :
				c->change->old.absence == ABSENT_NULL ?
					errhint(OMITTED_NULL_HINT) :
					errhint(
						"Set REPLICA IDENTITY FULL on the source table, or send the column's old value."));
}

/*
 * Refuse a delta from a format whose positions cannot show that it is repeated.
 */
static void
refuse_redelivery(const RowChange *c, int column)
{
	if (change_may_be_redelivered(c->change, c->rules->options))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s update of table %s could be added twice to delta column \"%s\"",
					   c->change->dialect->sender, target_name(c->target),
					   c->target->columns[column].name),
				errdetail(
					"A connector that restarts sends changes again, under new offsets."),
				errhint(
					"Set accept_redelivery only if the connector delivers exactly once."));
}

/* Raise an error if the old image lacks a value that the table's rules need. */
void
row_change_check_old_values(const RowChange *c)
{
	const Rules *rules = c->rules;
	bool compares_some = rules->options->value[OPT_COMPARE_COLUMNS] != NULL;

	for (int i = 0;
		 (rules->has_deltas || compares_some) && i < c->target->ncolumns; i++)
	{
		if (rules->is_delta[i] && row_sent(&c->new, i))
		{
			refuse_redelivery(c, i);
			require_old_value(c, i, OPT_DELTA_COLUMNS);
		}
		if (compares_some && rules->is_compared[i] &&
			(c->old.cells || !c->target->columns[i].is_key))
			require_old_value(c, i, OPT_COMPARE_COLUMNS);
	}
}

/*
 * Require SELECT on the columns that find and compare the row, as a WHERE
 * clause would.
 */
static void
check_read_privileges(const RowChange *c)
{
	Target *target = c->target;

	if (c->change->kind == CHANGE_INSERT || target_may(target, ACL_SELECT))
		return;
	for (int i = 0; i < target->ncolumns; i++)
		if (target->columns[i].is_key || row_sent(&c->old, i))
			target_require(target, ACL_SELECT, i);
}

static void
check_insert(const RowChange *c)
{
	for (int i = 0; i < c->target->ncolumns; i++)
		if (c->new.cells[i] == CELL_TOASTED ||
			(c->new.cells[i] == CELL_UNSENT &&
			 (c->change->flags & CHANGE_WAS_UPDATE)))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("insert into table %s withholds the value of column \"%s\"",
						   target_name(c->target), c->target->columns[i].name),
					errdetail(WITHHELD_INSERT_DETAIL),
					errhint("Set REPLICA IDENTITY FULL on the source table."));
}

static void
read_update(RowChange *c)
{
	Target *target = c->target;

	c->noop = true;
	for (int i = 0; i < target->ncolumns; i++)
	{
		if (row_sent(&c->new, i))
		{
			if (c->noop)
				c->noop = row_sent(&c->old, i) ?
							  row_same_image(target, i, &c->old, &c->new) :
							  target->columns[i].is_key ||
								  mapping_is_unchanged(&target->columns[i],
													   c->change);
		}
		else if (row_sent(&c->old, i))
		{
			if (c->incoming.cells == c->new.cells)
				c->incoming = row_copy(target, &c->new);
			row_take(&c->incoming, i, &c->old);
		}
	}
	c->moves = !c->noop && c->old.cells &&
			   !row_same_key(target, &c->old, &c->incoming);
}

static void
read_collision_bound(RowChange *c)
{
	Position position = c->change->position;
	Position until = *c->rules->until;

	if (!position_comparable(position, until))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot tell whether the change comes before collisions_until, %s",
					   position_text(until)),
				position.kind == POSITION_NONE ?
					errdetail("The change has no position.") :
					errdetail("The change's position, %s, is of another kind.",
							  position_text(position)),
				errhint("Send positions of that kind, or use collisions_for."));
	c->assigns_deltas = position_compare(position, until) <= 0;
	c->collisions = c->assigns_deltas || c->rules->forced;
}

/*
 * An insert may take its key from defaults, unless sites would then differ in
 * it.
 */
static void
prepare_insert(RowChange *c)
{
	check_insert(c);
	c->sought = &c->new;
	if (c->rules->versioning)
		check_key(c);
	if (!row_has_key(c->target, &c->new))
		row_fill_defaults(c->target, &c->new, true);
	if (!row_has_key(c->target, &c->new))
		c->sought = NULL;
}

/*
 * Work out which row a bound change is about, and whether it changes anything.
 */
void
row_change_identify(RowChange *c)
{
	if (c->change->kind == CHANGE_INSERT)
	{
		prepare_insert(c);
		return;
	}
	c->sought = c->old.cells ? &c->old : &c->new;
	if (c->change->kind == CHANGE_UPDATE)
		read_update(c);
	if (!row_change_skips_noop(c) || row_change_inserts_missing(c) ||
		c->target->nkey > 0)
		check_key(c);
}

/*
 * Put the change in its table's terms.  Returns false if the filter excludes
 * it.
 */
bool
row_change_bind(RowChange *c)
{
	static const AclMode modes[] = {ACL_INSERT, ACL_UPDATE, ACL_DELETE};

	c->change = change_drop_padding(c->target, unconstify(Change *, c->change));
	if (c->rules->options->value[OPT_FILTER])
		c->change = filter_change(c->target, c->change);
	if (c->change == NULL)
		return false;

	c->collisions = c->rules->collisions;
	if (c->rules->until)
		read_collision_bound(c);
	target_require(c->target, modes[c->change->kind], ANY_COLUMN);
	bind_change(c->target, c->change, &c->old, &c->new);
	check_read_privileges(c);
	c->incoming = c->new;
	if (!c->old.cells && !c->new.cells)
		c->old = row_create(c->target);
	return true;
}

/* Is this a no-op that is not to be run?  One that is forbidden is an error. */
bool
row_change_skips_noop(const RowChange *c)
{
	Choice policy;

	if (!c->noop)
		return false;
	policy = option_choice(c->rules->options, OPT_NOOP_UPDATE);
	if (policy == CHOICE_ERROR ||
		(policy == CHOICE_ERROR_IF_KEYLESS && c->target->nkey == 0))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("no-op update of %s %s",
					   policy == CHOICE_ERROR ? "table" : "keyless table",
					   target_name(c->target)),
				errdetail("The update changes no replicated column, and noop_update is '%s'.",
						  choice_name(policy)),
				errhint("To pass over such updates: %s",
						set_table_call(c->target, c->rules->stream,
									   OPT_NOOP_UPDATE, "skip")));
	return policy != CHOICE_APPLY || c->rules->versioning;
}

/* Is an update that finds no local row to be inserted? */
bool
row_change_inserts_missing(const RowChange *c)
{
	Choice resolution =
		resolution_for(c->rules->options, OPT_UPDATE_MISSING, c->collisions);

	return c->rules->versioning == NULL &&
		   (resolution == CHOICE_INSERT || resolution == CHOICE_INSERT_PARTIAL);
}

/* Is the local value of the column not the one in the old image? */
bool
row_change_changed_here(const RowChange *c, int column)
{
	return row_sent(&c->old, column) &&
		   !row_same_value(c->target, column, &c->old, &c->local->row);
}

/*
 * Does the column make the local row differ from the old image?  The key never
 * does, since its index has found the row equal.
 */
bool
row_change_column_differs(const RowChange *c, int column)
{
	return c->rules->is_compared[column] && !c->target->columns[column].is_key &&
		   row_change_changed_here(c, column);
}
