/*
 * foreign_sums.c
 *		Refuse to overwrite a row's sum that may hold another stream's deltas.
 *
 * deltas.c finds the columns that have such sums, and says why they matter.
 */
#include "postgres.h"

#include "refresh/load.h"

/*
 * Note a sum that may hold another stream's deltas, and must not be overwritten.
 * An equal one is safe, unless the boundary is about to cover a change to it.
 */
void
deltas_check_row(Reconcile *r, const Pair *pair, Target *target,
				 const Row *local, const Row *source)
{
	ListCell *cell;

	/* A constant in the key gives each stream its own rows. */
	for (int k = 0; k < target->nkey; k++)
		if (target->columns[target->key[k]].is_constant)
			return;

	foreach (cell, r->load->foreign_sums)
	{
		int column = target_find_column(target, strVal(lfirst(cell)));

		if (column >= 0 && row_comparable(target, source, column) &&
			(pair->in_flight || !row_same_value(target, column, local, source)))
		{
			r->foreign_sum =
				MemoryContextStrdup(r->context, target->columns[column].name);
			r->foreign_sum_key =
				MemoryContextStrdup(r->context,
									row_json(target, local, ROW_KEY));
			return;
		}
	}
}

/*
 * Raise the error for the sum that deltas_check_row() has noted.  Call this
 * outside the window, where the error cannot be queued as the fault of a row.
 */
void
deltas_report_row(const Reconcile *r)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot overwrite delta column \"%s\" of table %s",
				   r->foreign_sum, qualified_name(r->relid)),
			errdetail("For key %s it may hold deltas of stream \"%s\", which this source lacks.",
					  r->foreign_sum_key, r->load->foreign_stream),
			errhint(
				"Let the streams catch up, and refresh from a query that gives the sums over all sources."));
}
