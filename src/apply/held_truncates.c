/*
 * held_truncates.c
 *		Keep the truncates that end a call for the next one.
 *
 * Tables that reference each other must be truncated together, and some
 * formats name them one message at a time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "apply/admit.h"

void
hold_truncates(Session *session, Bookmark *bookmark)
{
	int first = session->window_length;
	StringInfoData records;

	while (first > 0 &&
		   (session->window[first - 1]->flags &
			(CHANGE_MAY_CONTINUE | CHANGE_STANDALONE)) == CHANGE_MAY_CONTINUE)
		first--;
	if (first == session->window_length)
		return;

	initStringInfo(&records);
	for (int i = first; i < session->window_length; i++)
	{
		char *record = native_record(session->window[i]);

		CHECK_FOR_INTERRUPTS();
		appendStringInfoString(&records, record);
		pfree(record);
	}
	bookmark->current_seen -= session->window_length - first;
	bookmark->partial_done = Min(bookmark->partial_done, bookmark->current_seen);
	bookmark->held_truncates =
		MemoryContextStrdup(TopTransactionContext, records.data);
	session->window_length = first;
}

static void
on_held_truncate(Decoder *decoder, Change *change)
{
	change->flags |= CHANGE_FRAMED | CHANGE_MAY_CONTINUE | CHANGE_SHOWS_ORIGIN;
	admit((Session *) decoder, change);
}

/* Admit the truncates that the last call held back, as if sent again. */
void
resume_truncates(Session *session, Bookmark *bookmark)
{
	Decoder saved = session->decoder;
	const char *records = bookmark->held_truncates;

	bookmark->held_truncates = NULL;
	session->decoder.format = CHOICE_NATIVE;
	session->decoder.emit = on_held_truncate;
	session->decoder.record_done = NULL;
	decode_text(&session->decoder, span_of(records));
	session->decoder = saved;
}
