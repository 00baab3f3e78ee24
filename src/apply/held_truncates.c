/*
 * held_truncates.c
 *		Keep the truncates that end a call for the next one.
 *
 * Tables that reference each other must be truncated together, and some
 * formats name them one message at a time.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "apply/admit.h"

void
hold_truncates(Session *session, Bookmark *bookmark)
{
	char *records = NULL;

	while (session->window_length > 0)
	{
		const Change *last = session->window[session->window_length - 1];

		if ((last->flags & (CHANGE_MAY_CONTINUE | CHANGE_STANDALONE)) !=
			CHANGE_MAY_CONTINUE)
			break;
		records = psprintf("%s%s", native_record(last), records ? records : "");
		session->window_length--;
		bookmark->current_seen--;
		bookmark->partial_done =
			Min(bookmark->partial_done, bookmark->current_seen);
	}
	if (records)
		bookmark->held_truncates =
			MemoryContextStrdup(TopTransactionContext, records);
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
