/*
 * find.c
 *		Find the local row that a change is about.
 *
 * A row is found at its latest version, after waiting for whoever is changing
 * it, but is not locked: writing by its TID fails if it has changed since, and
 * the change is then decided afresh.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "storage/methods.h"

/*
 * Can the sought row tell which child to search?  Not if routing reads a column
 * outside the key, since that may have another value here.
 */
static bool
can_route(const Search *search, const Partition *parent)
{
	int column = -1;

	while ((column = bms_next_member(parent->key_columns, column)) >= 0)
		if (search->target->nkey > 0 ? !search->target->columns[column].is_key :
									   !row_sent(search->sought, column))
			return false;
	return true;
}

static void
search_partition(Search *search, Partition *partition)
{
	if (partition->leaf)
		leaf_methods(partition->leaf)->search(search, partition);
	else if (can_route(search, partition))
	{
		int index = partition_choose_child(partition, search->sought);

		if (index >= 0)
			search_partition(search, partition_child(partition, index));
	}
	else
	{
		for (int i = 0; i < partition->desc->nparts && !search->done; i++)
			search_partition(search, partition_child(partition, i));
	}
}

/*
 * Look again for a row that a search has missed.  A scan that sees uncommitted
 * rows can pass the place of a row's new version before it is written, and
 * reach the old version after it has died.  A snapshot always sees one of them.
 */
static bool
visible_to_snapshot(Target *target, const Row *sought)
{
	Search search = {target, sought, FIND_EXPECTED};

	CommandCounterIncrement();
	search.snapshot = RegisterSnapshot(GetTransactionSnapshot());
	search_partition(&search, partition_root(target));
	UnregisterSnapshot(search.snapshot);
	if (search.found && IsolationUsesXactSnapshot())
		report_concurrent_update();
	return search.found != NULL;
}

/*
 * Find the row with sought's key or, on a keyless table, one with its values.
 * Returns NULL if there is none.  Call it in the owner's scope.
 */
Found *
target_find(Target *target, const Row *sought, FindMode mode)
{
	for (;;)
	{
		Search search = {target, sought, mode};

		CHECK_FOR_INTERRUPTS();
		search_partition(&search, partition_root(target));
		if (TransactionIdIsValid(search.wait_for))
			XactLockTableWait(search.wait_for, NULL, NULL, XLTW_None);
		else if (search.nfound > 1)
			ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
					errmsg("more than one row of table %s has the change's key",
						   target_name(target)),
					errdetail("Key %s matches %d rows.",
							  row_json(target, sought, ROW_KEY), search.nfound),
					errhint(
						"Remove the extra rows, or set key_columns to columns that are unique."));
		else if (search.found || mode != FIND_EXPECTED ||
				 !visible_to_snapshot(target, sought))
			return search.found;
	}
}

/* Lock a found row. Returns false if it has changed since it was found. */
bool
found_lock(const Found *found)
{
	const LeafMethods *methods = leaf_methods(found->partition->leaf);

	return methods->lock == NULL || methods->lock(found);
}
