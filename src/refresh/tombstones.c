/*
 * tombstones.c
 *		Which rows a refresh deletes from a multiwriter table.
 *
 * A row that the source lacks may be on its way there. So it is deleted only if
 * the source has its tombstone, or may have purged it.
 */
#include "postgres.h"

#include "refresh/reconcile.h"

/* Is a row that the source lacks to be deleted? */
bool
is_extra_for_good(const Reconcile *r, const RowChange *c, const Row *local)
{
	const Versioning *versioning = c->rules->versioning;

	if (versioning == NULL ||
		(local->nulls[versioning->version] && !r->request.between_members))
		return true;
	if (version_of_row(versioning, local).generation.time > r->horizon)
		return false;
	if (!r->request.force)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("row of table %s is older than the source's purged tombstones",
					   target_name(c->target)),
				errdetail("Key %s has no row there. Either it was deleted there, or it never arrived.",
						  row_json(c->target, local, ROW_KEY)),
				r->request.between_members ?
					errhint("Save any such rows that are wanted. Then, to delete them all at that site: SELECT * FROM repl_refresh(%s, stream => %s, force => true);",
							quote_literal_cstr(target_name(c->target)),
							quote_literal_cstr(r->request.stream)) :
					errhint(
						"See repl_compare(). To delete all such rows here, pass force => true."));
	return true;
}

static bool
next_tombstone(Reconcile *r, Pair *pair)
{
	pair->change.kind = CHANGE_DELETE;
	return r->tombstones->next(r->tombstones, &pair->change.old);
}

static Outcome
take_tombstone(Reconcile *r, Pair *pair, RowChange *c)
{
	load_pair_tombstone(c, !r->request.admits_writers);
	return OUTCOME_UNDECIDED;
}

/* Store the source's tombstones, and delete the local rows that they cover. */
void
copy_tombstones(Reconcile *r)
{
	run_stage(r, PHASE_DELETING, next_tombstone, take_tombstone, NULL);
}

/*
 * Store how far the source has purged.  Call last, since its own rows may be
 * older.  Nothing is stored if a row was queued, which it would shut out for good.
 */
void
copy_horizon(Reconcile *r)
{
	Change change = {.relid = r->relid};

	if (counts_so_far(r)[OUTCOME_FAILED] > 0)
		return;
	applier_enter(r->session->applier);
	(void) tombstone_write(table_find(r->session->applier, &change)
							   ->rules.versioning,
						   NULL, (Stamp){r->horizon, span_of("-")});
	applier_leave(r->session->applier);
}
