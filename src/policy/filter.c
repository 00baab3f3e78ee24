/*
 * filter.c
 *		Turn a change into what it means for a table that holds only some of
 *		the source's rows.
 */
#include "postgres.h"

#include "policy/policy.h"

static const Row *
find_local_row(Target *target, const Change *change)
{
	Change keys = *change;
	const Found *found;
	const Row *sought;
	Row old;
	Row new;

	keys.flags |= CHANGE_KEYS_ONLY;
	bind_change(target, &keys, &old, &new);
	sought = old.cells ? &old : &new;
	if (sought->cells == NULL || !row_has_key(target, sought))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s of table %s has neither the key nor the columns of the filter",
					   change_kind_name(change->kind), target_name(target)),
				errhint("Set REPLICA IDENTITY FULL on the source table."));
	target_require(target, ACL_SELECT, ANY_COLUMN);
	found = target_find(target, sought, FIND_EXPECTED);
	return found ? &found->row : NULL;
}

/* The new image, with what it withholds taken from the old one. */
static Image
completed_image(const Change *change)
{
	Image image = {palloc((change->new.nfields + change->old.nfields) *
						  sizeof(Field)),
				   change->new.nfields, change->new.absence};

	memcpy(image.fields, change->new.fields, image.nfields * sizeof(Field));
	for (int i = 0; i < change->old.nfields; i++)
	{
		int index = 0;

		while (index < change->new.nfields &&
			   !span_equal(image.fields[index].name, change->old.fields[i].name))
			index++;
		if (index == change->new.nfields)
			image.fields[image.nfields++] = change->old.fields[i];
		else if (image.fields[index].kind == VALUE_WITHHELD)
			image.fields[index] = change->old.fields[i];
	}
	return image;
}

static Change *
as_insert(const Change *change)
{
	Change *insert = palloc_copy(*change);

	insert->kind = CHANGE_INSERT;
	insert->flags |= CHANGE_WAS_UPDATE;
	insert->new = completed_image(change);
	insert->old = (Image){0};
	return insert;
}

static Change *
as_delete(const Change *change)
{
	Change *delete = palloc_copy(*change);

	delete->kind = CHANGE_DELETE;
	if (change->old.nfields == 0 && change->old.absence == ABSENT_UNSENT)
	{
		delete->old = change->new;
		delete->flags |= CHANGE_KEYS_ONLY;
	}
	delete->new = (Image){0};
	return delete;
}

/*
 * The change as the table's filter leaves it.  An update that enters the filter
 * is an insert, and one that leaves it a delete.  NULL if it stays outside.
 */
const Change *
filter_change(Target *target, const Change *change)
{
	Membership before = change->kind == CHANGE_INSERT ?
							NOT_MEMBER :
							filter_test(target, change, false, NULL);
	Membership after = change->kind == CHANGE_DELETE ?
						   NOT_MEMBER :
						   filter_test(target, change, true, NULL);

	if (before > MEMBER || after > MEMBER)
	{
		const Row *local = find_local_row(target, change);

		if (before > MEMBER)
			before =
				local ? filter_test(target, change, false, local) : NOT_MEMBER;
		if (after > MEMBER && local)
			after = filter_test(target, change, true, local);
		else if (after == MEMBERSHIP_UNTOLD)
			after = before;
		else if (after == MEMBERSHIP_PARTLY_TOLD)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("update of table %s has only some of the columns of the filter, and there is no local row",
						   target_name(target)),
					errhint(
						"Send every column, or set REPLICA IDENTITY FULL on the source table."));
	}

	if (before == NOT_MEMBER && after == NOT_MEMBER)
		return NULL;
	if (change->kind != CHANGE_UPDATE || before == after)
		return change;
	return after == MEMBER ? as_insert(change) : as_delete(change);
}
