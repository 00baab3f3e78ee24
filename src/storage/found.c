/*
 * found.c
 *		Local rows that a search has found, and which of them it settles on.
 */
#include "postgres.h"

#include "storage/methods.h"

/* Make a Found, which shares the row's memory. */
Found *
found_create(Partition *partition, ItemPointerData tid, CommandId command,
			 Row row)
{
	return palloc_copy((Found){partition, tid, command, row});
}

/* Does the row's leaf have triggers that can fire? */
bool
found_has_triggers(const Found *found)
{
	return found->partition->leaf->has_triggers;
}

/*
 * Are they the same row version?  Rows that SQL found never count as the same.
 */
bool
found_same(const Found *a, const Found *b)
{
	return a->partition == b->partition && ItemPointerIsValid(&a->tid) &&
		   ItemPointerEquals(unconstify(ItemPointerData *, &a->tid),
							 unconstify(ItemPointerData *, &b->tid));
}

/* Return the OID of the table or partition that holds the row. */
Oid
found_leaf(const Found *found)
{
	return RelationGetRelid(found->partition->rel);
}

/*
 * Can this image choose between two rows that share a deferrable key?  It can
 * if it has a column outside the key, or the table has none.
 */
static bool
tells_twins_apart(const Target *target, const Row *sought)
{
	bool lacks_some = false;

	for (int i = 0; i < target->ncolumns; i++)
	{
		if (row_sent(sought, i) && !target->columns[i].is_key)
			return true;
		lacks_some |= sought->cells[i] < CELL_FOREIGN;
	}
	return !lacks_some;
}

/* Count a row that matches. With only, no other row can, so the search ends. */
void
search_accept(Search *search, Found *found, bool only)
{
	bool seeks_deleted = search->mode == FIND_SOFT_DELETED;

	search->done = only;
	if (row_is_soft_deleted(search->target, &found->row) != seeks_deleted)
		return;
	search->found = found;
	search->nfound++;
	search->done = only || seeks_deleted || search->target->nkey == 0;

	/* While keys are being swapped two rows share one, and the image chooses. */
	if (search->target->key_deferrable &&
		tells_twins_apart(search->target, search->sought) &&
		row_same_sent(search->target, search->sought, &found->row))
	{
		search->nfound = 1;
		search->done = true;
	}
}
