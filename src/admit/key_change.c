/*
 * key_change.c
 *		Put a change of key together again, where it comes as a delete and an insert.
 *
 * The insert withholds the large values that the update left alone, and the
 * delete would remove their only copy.  So the two become one update.  If the
 * delete has been applied already, its row's values have been kept for this.
 */
#include "postgres.h"

#include "admit/admit.h"
#include "format/decode.h"
#include "format/dialect.h"

/* Which change of key a delete or an insert would be half of. */
static char *
identify(const Change *change)
{
	return psprintf("%08x%08x%016llx", span_hash(change->schema),
					span_hash(change->table),
					(unsigned long long) change->begun);
}

static void
fill_withheld(Image *image, Image kept)
{
	for (int i = 0; i < image->nfields; i++)
	{
		Field *field = &image->fields[i];

		for (int k = 0; field->kind == VALUE_WITHHELD && k < kept.nfields; k++)
			if (span_equal(kept.fields[k].name, field->name))
				*field = kept.fields[k];
	}
}

/*
 * Call for each change that is about to enter the window.  Returns true if it
 * has been joined to the delete that is last there.
 */
bool
join_key_change(Admission *admission, Change *change)
{
	Change *last = window_last(admission->window);
	const char *kept = admission->bookmark ?
						   admission->bookmark->deleted_values :
						   admission->deleted_values;
	bool follows_delete = last && (last->flags & CHANGE_MAY_MOVE);

	if (follows_delete)
		last->flags &= ~CHANGE_MAY_MOVE;
	if (kept)
		keep_deleted_values(admission, NULL, NULL);
	if (likely(!(change->flags & CHANGE_HAS_MOVED)))
		return false;

	if (follows_delete && strcmp(identify(last), identify(change)) == 0)
	{
		last->kind = CHANGE_UPDATE;
		last->new = change->new;
		last->position = change->position;
		admission->reported = list_delete_ptr(admission->reported, change);
		return true;
	}
	if (kept && strncmp(kept, identify(change), strcspn(kept, "{")) == 0)
		fill_withheld(&change->new,
					  image_from_json(span_of(pstrdup(strchr(kept, '{'))),
									  "a kept row"));
	return false;
}

/*
 * Keep the values of the row that a window's last change has deleted, until the
 * next change.  They are an image in JSON, or NULL for none.
 */
void
keep_deleted_values(Admission *admission, const Change *delete,
					const char *values)
{
	char *kept = values ? psprintf("%s%s", identify(delete), values) : NULL;

	if (admission->bookmark)
		bookmark_keep_deleted_values(admission->bookmark, kept);
	else
		admission->deleted_values =
			kept ? MemoryContextStrdup(admission->new_positions.context, kept) :
				   NULL;
}
