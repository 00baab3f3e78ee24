/*
 * error_context.c
 *		Tell in an error which change or record a session was working on.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog/position.h"
#include "session/session.h"

/* Say what a change does, and to which of the source's tables. */
char *
describe_change(const Change *change)
{
	static const char *const actions[] = {"insert into", "update of",
										  "delete from", "truncate of"};

	return psprintf("%s %s", actions[change->kind],
					quote_qualified_identifier(span_cstring(change->schema),
											   span_cstring(change->table)));
}

/* A follower's calls are invisible to users, so name the source's position. */
static void
describe_source_transaction(const Applier *applier)
{
	if (applier->current)
		errcontext("stream \"%s\", source transaction at %s: %s",
				   applier->stream->name,
				   position_text(applier->current->position),
				   describe_change(applier->current));
	else if (applier->checking_deferred)
		errcontext("stream \"%s\", end of the source transaction at %s",
				   applier->stream->name, position_text(applier->ending));
}

/* Name the message's offset, with which a user can find it or skip it. */
static void
describe_offset(const Session *session)
{
	const Applier *applier = session->applier;
	Position position = {POSITION_NONE};

	if (applier->current)
		position = applier->current->position;
	else if (session->decoding && !session->applying)
		position = session->admission->message_offset;
	if (position.kind == POSITION_OFFSET)
		errcontext("message at offset %s of partition \"%s\"",
				   position_text(position), session->admission->partition);
}

/* The error context callback of a session. */
void
describe_session(void *arg)
{
	const Session *session = arg;
	const Applier *applier = session->applier;
	const Change *change = applier->current;

	if (applier->ws.reading_column)
		errcontext("column \"%s\"", applier->ws.reading_column);
	if (applier->mode.load)
	{
		int64 row = change ? change->number : applier->ws.change_number;

		if (row > 0 && (change || applier->checking_deferred))
			errcontext("row %lld of the source", (long long) row);
	}
	else if (session->admission->follows)
		describe_source_transaction(applier);
	else if (applier->checking_deferred && applier->ws.change_number > 0)
		errcontext("change %lld of the call, checked at the end of its source transaction",
				   (long long) applier->ws.change_number);
	else if (applier->checking_deferred)
		errcontext(
			"a change of an earlier call, checked at the end of its source transaction");
	else if (change)
		errcontext("change %lld of the call (record %lld): %s",
				   (long long) change->number, (long long) change->record,
				   describe_change(change));
	else if (session->decoding)
		errcontext("record %lld of the call",
				   (long long) decoder_record(session->decoder));
	describe_offset(session);
}

/*
 * Refuse an action if a call on the stream is in progress, as in a trigger that
 * it fired.  NULL stands for any stream.  The error context lists exactly the
 * calls that are running.
 */
void
session_require_none(const char *stream, const char *action)
{
	for (const ErrorContextCallback *frame = error_context_stack; frame;
		 frame = frame->previous)
	{
		const Session *session = frame->arg;

		if (frame->callback == describe_session &&
			(stream == NULL || strcmp(stream, session->stream->name) == 0))
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot %s while a call on stream \"%s\" is in progress",
						   action, session->stream->name));
	}
}

/* The applier of the innermost call that is in progress, or NULL. */
const Applier *
session_innermost(void)
{
	for (const ErrorContextCallback *frame = error_context_stack; frame;
		 frame = frame->previous)
		if (frame->callback == describe_session)
			return ((const Session *) frame->arg)->applier;
	return NULL;
}

/* Filter a change that is not being applied, and let repl_change() see it. */
const Change *
session_filter(Session *session, Target *target, const Change *change)
{
	ErrorContextCallback frame = {error_context_stack, describe_session,
								  session};
	const Change *filtered;

	error_context_stack = &frame;
	applier_set_current(session->applier, change);
	filtered = filter_change(target, change);
	applier_set_current(session->applier, NULL);
	error_context_stack = frame.previous;
	return filtered;
}
