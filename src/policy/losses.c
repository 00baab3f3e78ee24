/*
 * losses.c
 *		Work out, for the log, what a settled conflict has cost.
 */
#include "postgres.h"

#include "policy/policy.h"

/*
 * Has one side's change of a column been dropped?  before is what both sides
 * started from, if that is known.  A sum that is neither side's has lost nothing.
 */
static bool
is_dropped(const RowChange *c, int column, const Row *before, const Row *side,
		   const Row *other, const Row *result)
{
	Target *target = c->target;

	if (!row_comparable(target, side, column) ||
		(row_sent(before, column) &&
		 row_same_image(target, column, before, side)))
		return false;
	if (result == NULL)
		return row_sent(before, column) || other->cells == NULL;
	if (result->cells[column] < CELL_DEFAULT ||
		row_same_value(target, column, side, result))
		return false;
	return !c->rules->is_delta[column] || !row_sent(other, column) ||
		   row_same_value(target, column, other, result);
}

static bool
is_lost(const RowChange *c, const Settled *settled, const Row *result,
		int column)
{
	static const Row no_row;
	const Versioning *versioning = c->rules->versioning;
	const Row *local = settled->local ? &settled->local->row : &no_row;
	const Row *before =
		settled->conflict == OPT_UPDATE_EXISTS ? &no_row : &c->old;

	if (settled->merge)
		return bms_is_member(column, settled->merge->lost);
	if (!c->target->columns[column].replicated ||
		c->target->columns[column].is_key ||
		(versioning && column == versioning->version))
		return false;

	/* A row that stays under its old key has not been set against this one. */
	if (settled->conflict == OPT_UPDATE_EXISTS &&
		settled->resolution == CHOICE_SKIP)
		return is_dropped(c, column, &c->old, &c->new, &no_row, NULL);
	return is_dropped(c, column, before, local, &c->new, result) ||
		   is_dropped(c, column, before, &c->new, local, result);
}

/* The site of a multiwriter row's latest edit, as far as its version tells. */
static Span
last_writer(const RowChange *c, const Row *row)
{
	RowVersion version = version_of_row(c->rules->versioning, row);
	Stamp last = version.generation;

	for (int i = 0; i < version.count; i++)
	{
		Stamp stamp = {version.entries[i].rank, version.entries[i].site};

		if (!entry_is_sum(&version.entries[i]) && stamp_compare(stamp, last) > 0)
			last = stamp;
	}
	return last.site.len > 0 ? last.site : (Span){0};
}

static void
name_sites(const RowChange *c, const Settled *settled, Span sender,
		   Losses *losses)
{
	bool removes = c->change->kind == CHANGE_DELETE ||
				   (c->moves && settled->conflict != OPT_UPDATE_EXISTS);
	bool incoming_wins = settled->resolution != CHOICE_SKIP;
	Span local =
		settled->local ? last_writer(c, &settled->local->row) : (Span){0};
	Span incoming = removes ? sender : last_writer(c, &c->incoming);

	/* With no local row, only a change that a tombstone has stopped is a loser. */
	if (settled->local == NULL && (removes || incoming_wins))
		return;
	losses->winner = incoming_wins ? incoming : local;
	losses->loser = incoming_wins ? local : incoming;
}

/*
 * List the columns in which a change of either side has been dropped, and name
 * the sites.  result is the row that is left, or NULL.  sender is the site that
 * the stream comes from, if that is known; a delete does not name its own.
 */
Losses
losses_of(const RowChange *c, const Settled *settled, const Row *result,
		  Span sender)
{
	Losses losses = {0};

	for (int i = 0; i < c->target->ncolumns; i++)
		if (c->target->columns[i].visible && is_lost(c, settled, result, i))
			losses.columns =
				lappend(losses.columns, pstrdup(c->target->columns[i].name));
	if (settled->merge)
	{
		losses.winner = settled->merge->winner;
		losses.loser = settled->merge->loser;
	}
	else if (c->rules->versioning)
		name_sites(c, settled, sender, &losses);
	return losses;
}
