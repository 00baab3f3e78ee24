/*
 * session.c
 *		The driver of one call: decode, admit, and apply or queue.
 *
 * Messages are decoded and admitted into a window of bounded size, which is
 * applied whenever it is full. All state is in the Session, so a trigger may
 * start another.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"

#include "catalog/origin.h"
#include "session/session.h"

/* A window may grow this far to hold a transaction that might be queued. */
#define WHOLE_TRANSACTION_BYTES (8 * WINDOW_BYTES)

#define BYTES_PER_TABLE 16384

/* How many were open after the last window, of this session or an earlier one. */
static Size recent_tables;

/* Are the session's writes marked with the stream's replication origin? */
static bool
uses_origin(Purpose purpose)
{
	return purpose == PURPOSE_APPLY || purpose == PURPOSE_RETRY;
}

/*
 * Check the caller's rights, lock the stream, and start a session in a new
 * context.
 */
Session *
session_begin(const SessionRequest *request)
{
	MemoryContext context =
		context_create(CurrentMemoryContext, "replapply session");
	MemoryContext previous = MemoryContextSwitchTo(context);
	Session *session = palloc0(sizeof(Session));
	const char *partition = request->partition ? request->partition : "";
	Purpose purpose = request->mode.purpose;
	const Stream *stream;

	stream_require_use(stream_get(request->stream));
	if (purpose != PURPOSE_READ)
	{
		PreventCommandIfReadOnly(purpose == PURPOSE_EXPLAIN ? "repl_explain()" :
															  "repl_apply()");
		PreventCommandIfParallelMode("repl_apply()");
	}

	/*
	 * A refresh that waited for an hour's repair would hold up the stream too.
	 */
	if (purpose != PURPOSE_READ && !request->mode.in_background)
		stream_lock(request->stream, STREAM_LOCK_USE, 0, RowExclusiveLock);
	stream = session->stream = stream_get(request->stream);
	session->applier = applier_create(stream, &request->mode);

	/* A retry has the rights of each change's sender. */
	if (purpose != PURPOSE_RETRY)
		applier_check_rights(session->applier, GetUserId());
	if (uses_origin(purpose))
		origin_begin_writes(stream->name, partition,
							option_bool(&stream->options, OPT_TWO_WAY));

	session->context = context;
	session->adapt = request->adapt;
	session->adapt_arg = request->adapt_arg;
	session->decoder =
		decoder_create(request->format != CHOICE_NONE ?
						   request->format :
						   option_choice(&stream->options, OPT_FORMAT),
					   stream->name, partition,
					   request->follows ? GetDatabaseEncoding() :
										  pg_get_client_encoding());
	if (request->descriptions)
		decoder_keep_descriptions(session->decoder, request->descriptions);
	session->admission = admission_create(stream, partition, request->follows,
										  purpose == PURPOSE_EXPLAIN);
	session->window = session->admission->window;
	session->queue = queue_create(session->applier);
	session->error_context =
		(ErrorContextCallback){NULL, describe_session, session};
	MemoryContextSwitchTo(previous);
	return session;
}

static MemoryContext
enter_session(Session *session)
{
	session->error_context.previous = error_context_stack;
	error_context_stack = &session->error_context;
	return MemoryContextSwitchTo(session->window->context);
}

static void
leave_session(Session *session, MemoryContext previous)
{
	Assert(error_context_stack == &session->error_context);
	MemoryContextSwitchTo(previous);
	error_context_stack = session->error_context.previous;
}

/* The window's last change may be the first half of a change of key. */
static void
pass_on_deleted_values(Session *session)
{
	const Change *last = window_last(session->window);
	char *values = applier_take_deleted_values(session->applier, last);

	if (values == NULL)
		return;
	keep_deleted_values(session->admission, last, values);
	pfree(values);
}

static void
apply_window(Session *session, bool more_follows)
{
	Admission *admission = session->admission;
	Applier *applier = session->applier;
	Window *window = session->window;

	if (window->length == 0 && session->queue->spill == NULL)
		return;
	session->applying = true;
	if (admit_take_rechecks(admission))
		deferred_load_rechecks(&applier->ws, session->stream->name,
							   admission->partition);
	park_changes(applier, window, admission->follows);
	queue_load_if_needed(session->queue);
	prefetch_changes(applier, (Run){window->changes, window->length});
	if (applier->keeps_failures)
		sift_window(session->queue, window, admission->bookmark, more_follows);
	else
		(void) apply_run(applier, (Run){window->changes, window->length});
	session->applying = false;
	recent_tables = list_length(applier->ws.leaves);
	pass_on_deleted_values(session);
	Assert(more_follows || session->queue->spill == NULL);
}

/* A table's writes are cheaper in bulk, so the window grows with the tables. */
static Size
window_limit(void)
{
	return Min(Max(WINDOW_BYTES, recent_tables * BYTES_PER_TABLE),
			   WHOLE_TRANSACTION_BYTES);
}

/* Call between records.  An explanation keeps all its changes in one window. */
static void
apply_window_if_full(Session *session)
{
	Window *window = session->window;
	Size size = window_size(window);

	if (size < window_limit() || session->admission->awaiting_commit != NIL ||
		session->admission->explains)
		return;
	if (size < WHOLE_TRANSACTION_BYTES &&
		sift_awaits_commit(session->queue, window))
		return;

	/* The tables of one TRUNCATE must stay in one window. */
	if (window->length > 0 && window_last(window)->kind == CHANGE_TRUNCATE)
		return;
	apply_window(session, true);
	window_reset(window);
}

/*
 * Decode a message and admit its changes.  label is as for admit_message().
 * The message must last until the window that it is in has been applied.
 */
void
session_feed(Session *session, Span message, bool binary, Position label)
{
	Decoder *decoder = session->decoder;
	MemoryContext previous;
	Change *change;

	CHECK_FOR_INTERRUPTS();
	admit_message(session->admission, message, label);
	previous = enter_session(session);
	session->decoding = true;
	decoder_begin_message(decoder, message, binary,
						  session->admission->is_repeated);
	if (decoder_needs_bookmark(decoder))
		decoder_use_bookmark(decoder, admission_bookmark(session->admission));
	while ((change = decoder_next(decoder)) != NULL)
	{
		if (session->adapt == NULL || session->adapt(session->adapt_arg, change))
			admit(session->admission, change);
		if (decoder_between_records(decoder))
			apply_window_if_full(session);
	}
	apply_window_if_full(session);
	session->decoding = false;
	leave_session(session, previous);
}

/* Admit the only change of a call, which needs no decoding. */
void
session_feed_change(Session *session, Change *change)
{
	MemoryContext previous = enter_session(session);

	change->record = 1;
	admit(session->admission, change);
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

	window_add(session->window, change);
	apply_window_if_full(session);
	leave_session(session, previous);
}

/*
 * Apply the window, which the caller then resets.  Unless more_follows, this
 * also applies any changes that earlier windows spilled.
 */
void
session_apply_window(Session *session, bool more_follows)
{
	MemoryContext previous = enter_session(session);

	apply_window(session, more_follows);
	leave_session(session, previous);
}

/*
 * Add a finished call to its stream's totals.  A follower adds what it has passed
 * over only with its position, or a change that it reads again would count twice.
 */
static void
count_call(const Session *session, const OutcomeCounts *counts)
{
	const ApplyMode *mode = &session->applier->mode;
	const char *stream = session->stream->name;
	const int64 *of = counts->of;

	if (!uses_origin(mode->purpose))
		return;
	if (mode->purpose == PURPOSE_APPLY)
		counters_add_to_stream(stream, COUNT_ERRORS, of[OUTCOME_FAILED]);
	counters_add_to_stream(stream, COUNT_UNPOSITIONED,
						   session->admission->unpositioned);
	counters_add_to_stream(stream, COUNT_LOADED_ROWS,
						   of[OUTCOME_INSERTED] + of[OUTCOME_UPDATED] +
							   of[OUTCOME_DELETED]);
	if (mode->load || mode->is_watched)
		return;
	counters_add_to_stream(stream, COUNT_DUPLICATES, of[OUTCOME_DUPLICATE]);
	counters_add_to_stream(stream, COUNT_FILTERED, of[OUTCOME_FILTERED]);
}

/*
 * Apply what is left.  Changes that are in no source transaction end with the
 * call.
 */
SessionResult
session_finish(Session *session)
{
	MemoryContext previous = enter_session(session);
	Admission *admission = session->admission;
	Bookmark *bookmark = admission->bookmark;
	SessionResult result;

	admit_finish(admission);
	apply_window(session, false);
	if (applier_finish(session->applier, admission->partition,
					   bookmark && bookmark->in_transaction))
		bookmark_set_rechecks(bookmark, true);
	CommandCounterIncrement();
	if (session->stream->links_members &&
		session->applier->mode.purpose == PURPOSE_APPLY &&
		session->applier->progress.counts.of[OUTCOME_FAILED] > 0)
		failed_delete_replaced(session->stream->name);
	if (uses_origin(session->applier->mode.purpose))
		origin_end_writes();
	leave_session(session, previous);

	if (bookmark)
		bookmark_release(bookmark);
	result.position = bookmark ? bookmark->position :
								 bookmark_position(session->stream->name,
												   admission->partition);
	for (int i = 0; i < (int) lengthof(result.counts.of); i++)
		result.counts.of[i] =
			admission->counts.of[i] + session->applier->progress.counts.of[i];
	count_call(session, &result.counts);
	return result;
}
