/*
 * converge.c
 *		The policy of a multiwriter table: decide by the versions alone.
 *
 * Every site must decide alike, so conflict triggers are not asked, and
 * options only where two rows differ and their versions do not say why.
 */
#include "postgres.h"

#include "policy/policy.h"

static RowVersion
read_version(const RowChange *c, const Row *row)
{
	RowVersion version;

	target_set_error_column(c->target, VERSION_COLUMN);
	version = version_of_row(c->rules->versioning, row);
	target_set_error_column(c->target, NULL);
	return version;
}

static void
report_unversioned(const RowChange *c, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("%s of multiwriter table %s has no version",
				   c->change->flags & CHANGE_LOAD ?
					   "load" :
					   change_kind_name(c->change->kind),
				   target_name(c->target)),
			errdetail_internal("%s", detail),
			change_has_padding(c->change, c->rules->options) &&
					c->change->kind != CHANGE_INSERT ?
				errhint(FULL_IMAGES_HINT) :
				errhint(
					"Call repl_enable_multiwriter() at the source, and then repl_refresh() here."));
}

/* A multiwriter source logs whole old rows, so what one leaves out is NULL. */
static void
complete_old_image(RowChange *c)
{
	for (int i = 0; c->old.cells && i < c->target->ncolumns; i++)
		if (c->change->old.absence == ABSENT_NULL &&
			c->old.cells[i] == CELL_UNSENT &&
			!c->target->columns[i].attr->attnotnull)
			c->old.cells[i] = CELL_SENT;
}

/*
 * Read the change's versions.  Refuse one that its site's triggers cannot have
 * made.
 */
void
converge_check(RowChange *c)
{
	int column = c->rules->versioning->version;

	c->leaves_tombstone = c->change->kind == CHANGE_DELETE || c->moves;

	/* The outcome reveals how the rows compare, so it needs SELECT. */
	for (int i = 0;
		 !target_may(c->target, ACL_SELECT) && i < c->target->ncolumns; i++)
		if (c->target->columns[i].replicated)
			target_require(c->target, ACL_SELECT, i);
	if (c->moves)
		target_require(c->target, ACL_UPDATE, column);

	if (row_sent(&c->old, column))
		c->old_generation = read_version(c, &c->old).generation;
	else if (c->leaves_tombstone)
		report_unversioned(c, "Its old image lacks column \"" VERSION_COLUMN
							  "\".");
	if (c->change->kind == CHANGE_DELETE)
		return;

	if (!row_sent(&c->incoming, column))
		report_unversioned(c, "It lacks column \"" VERSION_COLUMN "\".");
	if (c->noop || (c->change->flags & CHANGE_LOAD))
		return;
	if (c->incoming.nulls[column])
		report_unversioned(c, "Column \"" VERSION_COLUMN "\" is null.");
	if (row_sent(&c->old, column) &&
		row_same_image(c->target, column, &c->old, &c->incoming))
		report_unversioned(c,
						   "It changes the row, but not column \"" VERSION_COLUMN
						   "\".");
}

/*
 * Refuse a write that a trigger has suppressed or altered, since this site
 * would have another row than the others under the same version.
 */
void
converge_check_written(const RowChange *c, const Row *decided,
					   const Row *written, bool is_suppressed)
{
	const char *altered = NULL;

	for (int i = 0;
		 written->values != decided->values && i < c->target->ncolumns; i++)
		if (c->target->columns[i].replicated &&
			decided->cells[i] >= CELL_DEFAULT &&
			!row_same_image(c->target, i, decided, written))
			altered = c->target->columns[i].name;
	if (is_suppressed || altered)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				is_suppressed ?
					errmsg("trigger suppressed a write to multiwriter table %s",
						   target_name(c->target)) :
					errmsg("trigger changed column \"%s\" of multiwriter table %s",
						   altered, target_name(c->target)),
				errdetail("The row would differ from that of the other sites."),
				errhint(
					"Let the trigger fire for local writes only, with ALTER TABLE ... ENABLE TRIGGER. For a value that must never go back, see the merge argument of repl_enable_multiwriter()."));
}

/*
 * The incoming row, with the local columns of the row that it replaces, if any.
 */
static Row
whole_row(const RowChange *c, const Found *replaced)
{
	Target *target = c->target;
	Row row = row_copy(target, &c->incoming);

	for (int i = 0; i < target->ncolumns; i++)
	{
		if (c->change->kind == CHANGE_UPDATE && row.cells[i] < CELL_FOREIGN)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("update of table %s withholds column \"%s\", and the row is new here",
						   target_name(target), target->columns[i].name),
					errhint(
						"Send every column, in the old image or the new one."));
		if (replaced && !target->columns[i].replicated)
			row_take(&row, i, &replaced->row);
	}
	if (replaced)
		row_fill_defaults(target, &row, false);
	return row;
}

static void
decide_vacant(const RowChange *c, Decision *d, const RowVersion *incoming,
			  const Found *moved)
{
	Versioning *versioning = c->rules->versioning;
	Conflict conflict = c->change->kind == CHANGE_INSERT ? OPT_INSERT_EXISTS :
						c->moves						 ? OPT_UPDATE_EXISTS :
														   OPT_UPDATE_MISSING;

	if (tombstone_covers(versioning, &c->incoming, incoming->generation))
	{
		settle(d, conflict, CHOICE_SKIP, NULL);
		return;
	}
	if (incoming->generation.time <= tombstone_horizon(versioning))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("change to table %s is older than its purged tombstones",
					   target_name(c->target)),
				errdetail("Key %s has no row here, and may have been deleted.",
						  row_json(c->target, &c->incoming, ROW_KEY)),
				errhint(
					"At the source, delete the row, and insert it again if it is to stay. Then call repl_refresh() here."));
	check_made_elsewhere(c->target, incoming);
	if (conflict == OPT_UPDATE_MISSING)
		settle(d, conflict, CHOICE_INSERT, NULL);
	plan_write(d, moved ? CHANGE_UPDATE : CHANGE_INSERT, moved,
			   whole_row(c, moved));
	d->takes_key = true;
}

static Choice
resolve_drift(const RowChange *c, Conflict conflict, const Found *here,
			  int column)
{
	Choice resolution =
		resolution_for(c->rules->options, conflict, c->collisions);

	if (resolution != CHOICE_OVERWRITE && resolution != CHOICE_SKIP)
		report_conflict(
			c, conflict, here,
			psprintf("Column \"%s\" differs between the sites, and the rows' versions do not say why.",
					 c->target->columns[column].name),
			"The tables were unequal when multiwriter was enabled, or were written without its triggers. Call repl_refresh() at the site that is wrong.");
	return resolution;
}

/* CHOICE_NONE where one row simply follows from the other. */
static Choice
name_merge(const Merge *merge)
{
	if (merge->drifted >= 0)
		return merge->trusts_incoming ? CHOICE_OVERWRITE : CHOICE_SKIP;
	if (!merge->gains)
		return merge->incoming_loses ? CHOICE_SKIP : CHOICE_NONE;
	if (merge->keeps_columns)
		return CHOICE_MERGE;
	if (merge->local_loses)
		return CHOICE_OVERWRITE;
	return merge->keeps_deltas ? CHOICE_DELTA : CHOICE_NONE;
}

static void
decide_merge(const RowChange *c, Decision *d, Conflict conflict,
			 const Found *here, const RowVersion *local,
			 const RowVersion *incoming)
{
	Merge given =
		{c->target, c->rules->versioning, c->rules->is_compared, &here->row,
		 &c->old,	&c->incoming,		  c->rules_agree};
	Merge merge = given;
	Choice resolution;

	/* Members load from each other at once, and would swap what has drifted. */
	merge_rows(&merge,
			   (c->change->flags & CHANGE_LOAD) &&
				   (c->is_paired || !c->rules->stream->links_members),
			   local, incoming);
	if (merge.drifted >= 0 && !merge.trusts_incoming &&
		resolve_drift(c, conflict, here, merge.drifted) == CHOICE_OVERWRITE)
	{
		merge = given;
		merge_rows(&merge, true, local, incoming);
	}

	resolution = name_merge(&merge);
	if (resolution != CHOICE_NONE)
	{
		settle(d, conflict, resolution, here);
		d->settled[d->nsettled - 1].merge = palloc_copy(merge);
	}
	if (merge.gains)
		plan_write(d, CHANGE_UPDATE, here, merge.row);
	else
		plan_nothing(d, here);
}

static void
decide_occupied(const RowChange *c, Decision *d, const RowVersion *incoming,
				const Found *here)
{
	Conflict conflict = c->change->kind == CHANGE_INSERT ? OPT_INSERT_EXISTS :
						c->moves						 ? OPT_UPDATE_EXISTS :
														   OPT_UPDATE_DIFFERS;
	RowVersion local = read_version(c, &here->row);
	int order = stamp_compare(incoming->generation, local.generation);

	if (order == 0)
	{
		decide_merge(c, d, conflict, here, &local, incoming);
		return;
	}
	settle(d, conflict, order > 0 ? CHOICE_OVERWRITE : CHOICE_SKIP, here);
	plan_nothing(d, here);
	if (order > 0)
	{
		check_made_elsewhere(c->target, incoming);
		plan_write(d, CHANGE_UPDATE, here, whole_row(c, here));
	}
}

/* For a delete, or the old key of an update.  Returns the row to remove. */
static const Found *
decide_departure(const RowChange *c, Decision *d)
{
	bool deletes = c->change->kind == CHANGE_DELETE;
	RowVersion local;
	int order;

	if (c->local == NULL)
	{
		if (!c->was_deleted)
			settle(d, deletes ? OPT_DELETE_MISSING : OPT_UPDATE_MISSING,
				   CHOICE_SKIP, NULL);
		return NULL;
	}
	if (row_same_image(c->target, c->rules->versioning->version, &c->old,
					   &c->local->row))
		return c->local;

	local = read_version(c, &c->local->row);
	order = stamp_compare(c->old_generation, local.generation);
	if (order != 0 || local.count > 0)
		settle(d, deletes ? OPT_DELETE_DIFFERS : OPT_UPDATE_DIFFERS,
			   order >= 0 ? CHOICE_DELETE : CHOICE_SKIP, c->local);
	plan_nothing(d, c->local);
	return order >= 0 ? c->local : NULL;
}

/*
 * Decide by the versions.  A key update is a delete and an insert, written as
 * one if both win.
 */
static Decision
decide_by_versions(const Policy *policy, const RowChange *c)
{
	Decision d = {0};
	const Found *removed = c->leaves_tombstone ? decide_departure(c, &d) : NULL;
	const Found *here = c->moves ? c->taken : c->local;

	if (c->change->kind != CHANGE_DELETE)
	{
		RowVersion incoming = read_version(c, &c->incoming);

		if (here)
			decide_occupied(c, &d, &incoming, here);
		else
			decide_vacant(c, &d, &incoming, removed);
	}

	if (removed && !d.writes)
		plan_write(&d, CHANGE_DELETE, removed, (Row){0});
	else if (removed && here)
		d.displaced = removed;
	if (!d.writes && d.nsettled == 0)
		d.outcome = OUTCOME_DUPLICATE;
	return d;
}

static Outcome
prepare_by_versions(const Policy *policy, RowChange *c)
{
	if (!row_change_bind(c))
		return OUTCOME_FILTERED;
	complete_old_image(c);
	row_change_identify(c);
	converge_check(c);
	return row_change_skips_noop(c) ? OUTCOME_NOOP : OUTCOME_UNDECIDED;
}

const Policy multiwriter_policy = {prepare_by_versions, decide_by_versions};
