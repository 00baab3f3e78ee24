/*
 * session.c
 *		One call's worth of applying.
 *
 * Messages are decoded and admitted into a window of bounded size, which is
 * applied whenever it is full. All state is in the Session, so a trigger may
 * start another.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_parameter_acl.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "apply/queue.h"
#include "apply/session.h"
#include "catalog/origin.h"
#include "catalog/position.h"

static char *
describe_change(const Change *change)
{
	static const char *const actions[] = {"insert into", "update of",
										  "delete from", "truncate of"};

	return psprintf("%s %s", actions[change->kind],
					quote_qualified_identifier(span_cstring(change->schema),
											   span_cstring(change->table)));
}

/* Nobody sees a follower's calls; the position is what one can act on. */
static void
describe_source_place(const Session *session)
{
	if (session->current)
		errcontext("stream \"%s\", source transaction at %s: %s",
				   session->stream->name,
				   position_text(session->current->position),
				   describe_change(session->current));
	else if (session->checking_deferred)
		errcontext("stream \"%s\", end of the source transaction at %s",
				   session->stream->name, position_text(session->ending));
}

/* The offset is what finds a message in its queue, or skips it. */
static void
describe_offset(const Session *session)
{
	Position position = {POSITION_NONE};

	if (session->current)
		position = session->current->position;
	else if (session->decoding && !session->applying)
		position = session->message_offset;
	if (position.kind == POSITION_OFFSET)
		errcontext("message at offset %s of partition \"%s\"",
				   position_text(position), session->decoder.partition);
}

static void
describe_place(void *arg)
{
	const Session *session = arg;
	const Change *change = session->current;

	if (session->ws.reading_column)
		errcontext("column \"%s\"", session->ws.reading_column);
	if (session->handler)
	{
		int64 row = change ? change->number : session->ws.change_number;

		if (row > 0 && (change || session->checking_deferred))
			errcontext("row %lld of the source", (long long) row);
	}
	else if (session->follows)
		describe_source_place(session);
	else if (session->checking_deferred && session->ws.change_number > 0)
		errcontext("change %lld of the call, checked at the end of its source transaction",
				   (long long) session->ws.change_number);
	else if (session->checking_deferred)
		errcontext(
			"a change of an earlier call, checked at the end of its source transaction");
	else if (change)
		errcontext("change %lld of the call (record %lld): %s",
				   (long long) change->number, (long long) change->record,
				   describe_change(change));
	else if (session->decoding)
		errcontext("record %lld of the call",
				   (long long) session->decoder.record);
	describe_offset(session);
}

/*
 * For what a trigger must not do to the call that fired it.  NULL stands for
 * any stream.  The error context lists exactly the calls that are running.
 */
void
session_require_none(const char *stream, const char *action)
{
	for (const ErrorContextCallback *frame = error_context_stack; frame;
		 frame = frame->previous)
	{
		const Session *session = frame->arg;

		if (frame->callback == describe_place &&
			(stream == NULL || strcmp(stream, session->stream->name) == 0))
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot %s while a call on stream \"%s\" is in progress",
						   action, session->stream->name));
	}
}

static void
on_change(Decoder *decoder, Change *change)
{
	admit((Session *) decoder, change);
}

static void
on_record_done(Decoder *decoder)
{
	window_run_if_full((Session *) decoder);
}

Bookmark *
session_bookmark(Session *session)
{
	if (unlikely(session->bookmark == NULL))
		session->bookmark =
			bookmark_acquire(session->stream->name, session->decoder.partition);
	return session->bookmark;
}

static Bookmark *
on_bookmark(Decoder *decoder)
{
	return session_bookmark((Session *) decoder);
}

void
session_check_rights(const Session *session, Oid role)
{
	const Stream *stream = session->stream;

	if (role != session->ws.user && GetUserNameFromId(role, true) == NULL)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("the role that sent a failed change has been dropped"),
				errhint("Take the change over with repl_edit_failed()."));
	stream_require_use_by(stream, role);
	if (session->writes && !session->ws.fire_all && !superuser_arg(role) &&
		pg_parameter_aclcheck("session_replication_role", role, ACL_SET) !=
			ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg(
					"permission denied to set parameter \"session_replication_role\""),
				errdetail("Stream \"%s\" has fire_triggers => 'replica', which bypasses triggers and foreign keys.",
						  stream->name),
				errhint(
					"GRANT SET ON PARAMETER session_replication_role to the role. Set fire_triggers => 'all' on the stream only if no trigger or cascade here repeats what the source sends."));
}

/* partition is empty where the stream has none. */
Session *
session_begin(const char *stream_name, const char *partition, SessionKind kind)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "replapply session",
							  ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Session *session = palloc0(sizeof(Session));
	const Options *options;

	stream_require_use(stream_get(stream_name));
	session->writes = kind != SESSION_READS;
	if (session->writes)
	{
		PreventCommandIfReadOnly(kind == SESSION_EXPLAINS ? "repl_explain()" :
															"repl_apply()");
		PreventCommandIfParallelMode("repl_apply()");
		stream_lock(stream_name, STREAM_LOCK_USE, 0, RowExclusiveLock);
	}
	session->stream = stream_get(stream_name);
	options = &session->stream->options;
	workspace_init(&session->ws,
				   option_choice(options, OPT_FIRE_TRIGGERS) == CHOICE_ALL);
	ahead_attach(session);
	if (kind != SESSION_RETRIES)
		session_check_rights(session, GetUserId());

	session->retries = kind == SESSION_RETRIES;
	session->explains = kind == SESSION_EXPLAINS;
	session->tags_writes = session->writes && !session->explains;
	session->keeps_failures =
		session->writes &&
		(kind != SESSION_APPLIES ||
		 option_choice(options, OPT_ON_ERROR) == CHOICE_QUEUE);
	session->keeps_transactions =
		!session->explains &&
		option_choice(options, OPT_QUEUE_UNIT) == CHOICE_TRANSACTION;
	if (session->tags_writes)
		origin_begin_writes(stream_name, partition,
							option_bool(options, OPT_TWO_WAY));

	session->context = context;
	session->new_messages = (IdMap){context};
	session->window_context =
		GenerationContextCreate(context, "replapply window", 0,
								ALLOCSET_DEFAULT_INITSIZE, WINDOW_BYTES / 16);
	decoder_init(&session->decoder, option_choice(options, OPT_FORMAT),
				 on_change);
	session->decoder.stream = session->stream->name;
	session->decoder.partition = partition;
	session->decoder.record_done = on_record_done;
	session->decoder.bookmark = on_bookmark;
	session->error_context =
		(ErrorContextCallback){NULL, describe_place, session};
	MemoryContextSwitchTo(previous);
	return session;
}

static MemoryContext
enter_session(Session *session)
{
	session->error_context.previous = error_context_stack;
	error_context_stack = &session->error_context;
	return MemoryContextSwitchTo(session->window_context);
}

static void
leave_session(Session *session, MemoryContext previous)
{
	MemoryContextSwitchTo(previous);
	error_context_stack = session->error_context.previous;
}

/* The message must last until the window that it is in has been applied. */
void
session_feed(Session *session, Span message, bool binary)
{
	MemoryContext previous = enter_session(session);

	CHECK_FOR_INTERRUPTS();
	session->decoding = true;
	session->lsn_is_taken = false;
	if (binary)
		decode_bytes(&session->decoder, message);
	else
		decode_text(&session->decoder, message);
	session->decoding = false;
	leave_session(session, previous);
}

/* For a binary message whose memory is about to be used again. */
void
session_feed_copy(Session *session, Span message)
{
	message.data =
		memcpy(MemoryContextAlloc(session->window_context, message.len),
			   message.data, message.len);
	session_feed(session, message, true);
}

void
session_feed_change(Session *session, Change *change)
{
	MemoryContext previous = enter_session(session);

	change->record = session->decoder.record++;
	admit(session, change);
	leave_session(session, previous);
}

/*
 * Add a change that was admitted long ago, and lives in the window's context.
 * That context may be reset before this returns.
 */
void
session_feed_queued(Session *session, Change *change)
{
	MemoryContext previous = enter_session(session);

	window_add(session, change);
	window_run_if_full(session);
	leave_session(session, previous);
}

/* For a caller that fills and resets the window itself. */
void
session_run_window(Session *session)
{
	MemoryContext previous = enter_session(session);

	window_run(session, true);
	leave_session(session, previous);
}

/* Apply every change so far, including any that earlier windows spilled. */
void
session_end_windows(Session *session)
{
	MemoryContext previous = enter_session(session);

	window_run(session, false);
	window_reset(session);
	leave_session(session, previous);
}

/* Apply what is left, and return the stream's position. */
Position
session_finish(Session *session)
{
	MemoryContext previous = enter_session(session);

	admit_finish(session);
	window_finish(session);
	tables_close(session);
	CommandCounterIncrement();
	if (session->tags_writes)
		origin_end_writes();
	leave_session(session, previous);

	if (session->bookmark == NULL)
		return bookmark_position(session->stream->name,
								 session->decoder.partition);
	bookmark_release(session->bookmark);
	return session->bookmark->position;
}

const char *
outcome_name(Outcome outcome)
{
	static const char *const names[] = {"applied",	 "resolved", "noop",
										"duplicate", "filtered", "failed"};

	return names[outcome];
}

/* Why the change was not applied, or NULL. */
const char *
report_message(const Report *report)
{
	if (report->error)
		return report->error->message;
	return report->blocked_by ? psprintf("waits behind failed change %lld",
										 (long long) report->blocked_by) :
								NULL;
}
