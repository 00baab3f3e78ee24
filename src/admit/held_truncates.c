/*
 * held_truncates.c
 *		Keep the truncates that end a call for the next one.
 *
 * Tables that reference each other must be truncated together, and some
 * formats name them one message at a time.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "admit/admit.h"
#include "format/decode.h"

/* Move the truncates that end the window into the bookmark. */
void
hold_truncates(Window *window, Bookmark *bookmark)
{
	int first = window->length;
	StringInfoData records;

	while (first > 0 &&
		   (window->changes[first - 1]->flags &
			(CHANGE_MAY_CONTINUE | CHANGE_STANDALONE)) == CHANGE_MAY_CONTINUE)
		first--;
	if (first == window->length)
		return;

	initStringInfo(&records);
	for (int i = first; i < window->length; i++)
	{
		char *record = change_serialize(window->changes[i]);

		CHECK_FOR_INTERRUPTS();
		appendStringInfoString(&records, record);
		pfree(record);
	}
	bookmark_hold_truncates(bookmark, records.data, window->length - first);
	window->length = first;
}

/*
 * Take out the truncates that the last call held back, to be admitted again.
 * They are numbered from the given record on.
 */
List *
resume_truncates(Bookmark *bookmark, int64 record)
{
	Decoder *decoder =
		decoder_create(SERIALIZED_FORMAT, NULL, "", GetDatabaseEncoding());
	List *truncates = NIL;
	Change *change;

	decoder_begin_message(decoder, span_of(bookmark->held_truncates), false,
						  false);
	while ((change = decoder_next(decoder)) != NULL)
	{
		change->flags |=
			CHANGE_FRAMED | CHANGE_MAY_CONTINUE | CHANGE_SHOWS_ORIGIN;
		change->record = record++;
		truncates = lappend(truncates, change);
	}
	bookmark_hold_truncates(bookmark, NULL, 0);
	return truncates;
}
