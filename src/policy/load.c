/*
 * load.c
 *		The policy of a load: make the local row equal to the source's.
 *
 * The source of a multiwriter table is one site among equals, so its rows are
 * merged, not copied. The caller pairs the rows, and has locked the table.
 * Only a merge can do without either, and then finds its rows as a change does.
 */
#include "postgres.h"

#include "catalog/origin.h"
#include "policy/policy.h"

/* Set a source row against its local row, if it has one. */
void
load_pair_row(RowChange *c, Row source, Found *local, bool merges)
{
	c->is_paired = true;
	c->new = c->incoming = source;
	c->sought = &c->new;
	c->local = local;
	c->merges = merges && c->rules->versioning;
	if (c->merges)
		converge_check(c);
}

/* Have a source row merged into a multiwriter table that others are writing. */
void
load_offer_row(RowChange *c, Row source)
{
	load_pair_row(c, source, NULL, true);
	c->is_paired = false;
}

/* Note that a row's source merges each column as we do. */
void
load_note_same_rules(RowChange *c)
{
	c->rules_agree = true;
}

/*
 * Name a local row that the source lacks.  If its delete travels, it leaves
 * tombstones at the other sites.  If not, it must leave none here, where only
 * this site would then drop later changes to the row.
 */
void
load_pair_extra(RowChange *c, Found *local, bool writes)
{
	c->is_paired = true;
	c->local = local;
	c->leaves_tombstone = writes && c->rules->versioning && !origin_is_set();
	if (!c->leaves_tombstone)
		return;
	c->old = local->row;
	c->old_generation =
		version_of_row(c->rules->versioning, &local->row).generation;
}

/* Set a tombstone of the source against the local row with its key. */
void
load_pair_tombstone(RowChange *c, bool is_locked)
{
	(void) multiwriter_policy.prepare(&multiwriter_policy, c);
	c->merges = true;
	c->is_paired = is_locked;
	if (is_locked)
		c->local = target_find(c->target, &c->old, FIND_BEFORE_INSERT);
}

static void
merge_versions(const RowChange *c, Decision *d)
{
	const Row *local = c->local ? &c->local->row : NULL;
	bool deletes = c->change->kind == CHANGE_DELETE;

	*d = multiwriter_policy.decide(&multiwriter_policy, c);
	d->takes_key &= !c->is_paired;
	if (d->writes && local && !deletes)
		d->row = row_overlay(c->target, local, &d->row);

	/* Only a member logs it if a row with no version is overwritten. */
	if (deletes ? !d->writes :
				  local && local->nulls[c->rules->versioning->version] &&
					  !c->rules->stream->links_members)
		d->nsettled = 0;
}

/* Decide a pair.  is_repeat: an earlier row of this load had the same key. */
Decision
load_decide(const RowChange *c, bool is_repeat)
{
	bool deletes = c->change->kind == CHANGE_DELETE;
	Decision d = {0};

	Assert(c->is_paired || c->merges);
	if (c->merges)
		merge_versions(c, &d);
	else if (deletes)
		plan_write(&d, CHANGE_DELETE, c->local, (Row){0});
	else if (c->local == NULL)
		plan_write(&d, CHANGE_INSERT, NULL, c->new);
	else if (!row_same_sent(c->target, &c->new, &c->local->row))
	{
		plan_write(&d, CHANGE_UPDATE, c->local,
				   row_overlay(c->target, &c->local->row, &c->new));
		if (is_repeat)
			settle(&d, OPT_INSERT_EXISTS, CHOICE_OVERWRITE, c->local);
	}

	if (is_repeat)
		d.outcome = OUTCOME_DUPLICATE;
	else if (d.writes)
		d.outcome = OUTCOME_INSERTED + d.kind;
	else
		d.outcome = deletes ? OUTCOME_NONE : OUTCOME_UNCHANGED;
	return d;
}
