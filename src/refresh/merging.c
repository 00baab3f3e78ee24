/*
 * merging.c
 *		What a refresh does otherwise to a multiwriter table.
 *
 * The source is one site among equals, so its rows are merged, not copied. A
 * row that it lacks may be on its way there, and goes only with a tombstone.
 */
#include "postgres.h"

#include "catalog/origin.h"
#include "refresh/reconcile.h"

/* Returns whether anything is to be written, and then *row is that. */
bool
merge_source_row(Pair *pair, Table *table, Found *local, Row *row,
				 Merged *merged)
{
	Case *c = &merged->c;

	*c = (Case){table->target,	  &table->rules,	 &pair->change, .new = *row,
				.incoming = *row, .sought = &c->new, .local = local};
	converge_prepare(c);
	decide(c, &merged->decision);
	if (merged->decision.writes)
		*row = merged->decision.row;
	return merged->decision.writes;
}

/* A row with no version is overwritten unlogged, as any table's would be. */
void
record_loser(Reconcile *r, Table *table, const Merged *merged)
{
	const Decision *d = &merged->decision;
	const Row *local = merged->c.local ? &merged->c.local->row : NULL;

	if (d->nsettled > 0 &&
		!(local && local->nulls[table->rules.versioning->version]))
		record_conflict(r->session, table, &merged->c, &d->settled[0],
						d->writes ? &d->row : local);
}

/* Returns whether a row that the source lacks is to be deleted. */
bool
is_extra_for_good(const Reconcile *r, Table *table, const Row *local)
{
	const Versioning *versioning = table->rules.versioning;

	if (versioning == NULL || local->nulls[versioning->version])
		return true;
	if (version_of_row(versioning, local).generation.time > r->horizon)
		return false;
	if (!r->force)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("row of table %s is older than the source's purged tombstones",
					   target_name(table->target)),
				errdetail("Key %s has no row there. Either it was deleted there, or it never arrived.",
						  row_json(table->target, local, ROW_KEY)),
				errhint(
					"See repl_compare(). To delete all such rows here, pass force => true."));
	return true;
}

/*
 * A delete that travels leaves tombstones elsewhere.  One that does not must
 * leave none here, where only this site would drop later changes to the row.
 */
void
bury_extra(Table *table, const Row *local)
{
	Versioning *versioning = table->rules.versioning;

	if (!origin_is_set())
		tombstone_write(versioning, local,
						version_of_row(versioning, local).generation);
}

static bool
next_tombstone(Reconcile *r, Pair *pair)
{
	pair->change.kind = CHANGE_DELETE;
	return r->tombstones->next(r->tombstones, &pair->change.old);
}

static void
take_tombstone(Reconcile *r, Pair *pair, Table *table)
{
	Target *target = table->target;
	Decision decision;
	Case c;

	case_prepare(&c, target, &table->rules, &pair->change);
	if (r->writes)
		tombstone_write(table->rules.versioning, &c.old, c.old_generation);
	c.local = target_find(target, &c.old, false);
	if (c.local == NULL)
		return;
	decide(&c, &decision);
	if (!decision.writes)
		return;

	r->session->tally.count[OUTCOME_DELETED]++;
	if (!r->writes)
		(void) mark_seen(r, found_leaf(c.local), c.local->tid);
	else
		delete_local(target, c.local);
	if (r->writes && decision.nsettled > 0)
		record_conflict(r->session, table, &c, &decision.settled[0], NULL);
}

void
copy_tombstones(Reconcile *r)
{
	run_stage(r, PHASE_DELETING, next_tombstone, take_tombstone, NULL);
}

/* Last, since the source's own rows may be older than what it has purged. */
void
copy_horizon(Reconcile *r)
{
	Change change = {.relid = r->relid};

	tables_enter(r->session);
	tombstone_write(table_find(r->session, &change)->rules.versioning, NULL,
					(Stamp){r->horizon, span_of("-")});
	tables_leave(r->session);
}
