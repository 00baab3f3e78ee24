/*
 * follow.c
 *		Follow a source: connect, keep the slot in step, and see to idle
 *		times.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/extension.h"
#include "catalog/progress.h"
#include "source/attach.h"
#include "source/follow.h"
#include "source/published.h"

#define IDLE_NAP_MS 200
#define SOURCE_END_INTERVAL_MS 2000

/*
 * Storing a position writes WAL, which a site that follows us answers by
 * storing its own.  Small steps therefore wait longer each time.
 */
#define MAX_IDLE_DELAY_MS (10 * 60 * 1000)
#define SMALL_STEP_BYTES (32 * 1024)

/* Raise an error unless the stream can go on from its position. */
static void
check_source(Follower *follower, const Stream *stream, const SourceInfo *source)
{
	Divergence divergence;

	if (stream->links_members)
		follower_check_rewind(follower, source);
	divergence = history_find_divergence(stream, source);

	/* A standby that is behind may yet catch up. */
	if (divergence.message && !source->is_standby)
	{
		history_store_divergence(follower->stream, &divergence);
		follower->commit(follower);
		follower->begin(follower);
	}
	report_divergence(follower->stream, &divergence);
	slot_check_continuity(stream, source);
	history_store_timeline(follower->stream, source);
}

/*
 * Read the source's catalog over a new connection.  A pull does so only if it
 * must, and before it fixes its goal, so that it is bound to catch up with the
 * reading.
 */
static void
inspect_on_connecting(Follower *follower, Connection *connection)
{
	const Inspection *inspection = &follower->inspection;

	/* A worker that has failed cannot know how far its targets have been altered. */
	if (inspection->is_urgent ||
		(follower->once ?
			 follower->goal == InvalidXLogRecPtr :
			 inspection->applies_ddl || inspection_has_rested(follower)))
	{
		inspection_read(follower, connection);
		if (follower->once)
			follower->goal = source_committed(connection);
	}
	else
		inspection_hasten(follower);
}

static SourceInfo
connect_and_check(Follower *follower, Connection **connection)
{
	const Stream *stream = stream_get(follower->stream);
	SourceInfo source;

	*connection = connection_open(stream);
	source = source_inspect(*connection, stream,
							slot_await_idle(*connection, stream_slot(stream)));
	check_source(follower, stream, &source);
	return source;
}

static void
connect_to_source(Follower *follower)
{
	const Stream *stream;
	Connection *connection;
	SourceInfo source;

	MemoryContextReset(follower->context);
	follower->begin(follower);
	MemoryContextSwitchTo(follower->context);
	stream = stream_get(follower->stream);
	source_require_attached(stream);
	follower->has_error = attachment_read(stream->name).last_error != NULL;
	follower->settings = connection_settings(stream);
	follower->stoppage = stoppage_read(stream->name);
	follower->duplicates = follower->filtered = 0;
	follower->healing.is_wanted = stream->links_members;

	(void) connect_and_check(follower, &connection);
	peer_check_link(connection, stream);
	inspection_configure(follower, stream);
	inspect_on_connecting(follower, connection);

	/*
	 * A WAL sender decodes with whatever its caches hold.  After queries on the
	 * tables, it would read older rows by their present columns.
	 */
	connection_close(connection);
	source = connect_and_check(follower, &connection);
	follower->is_synchronous_standby = source_may_wait_for_us(connection);
	follower->descriptions =
		(IdMap){context_create(follower->context, "replapply descriptions")};

	/* The last connection may have left its position unflushed. */
	flush_all_commits();
	receiver_start(&follower->receiver, connection, stream, source.position.low);

	follower->same_database = source.same_database;
	follower->source_end = source.flushed;
	follower->source_end_at = follower->stored_at = GetCurrentTimestamp();
	follower->stored = follower->applied = source.position.low;
	follower->idle_delay_ms = MIN_IDLE_DELAY_MS;
	follower->stale = false;
	inspection_judge(follower);

	progress_set(PROGRESS_SOURCE_END, (int64) source.flushed);
	progress_set(PROGRESS_APPLIED_TO, (int64) source.position.low);
	progress_set(PROGRESS_SHOWN_AT, GetCurrentTimestamp());
	progress_set(PROGRESS_KIND, PROGRESS_FOLLOWING);
}

static bool
wants_idle_store(Follower *follower)
{
	bool small = follower->applied - follower->stored < SMALL_STEP_BYTES;

	if (follower->applied == follower->stored)
		return false;
	if (follower->receiver.source_is_waiting ||
		stream_is_locked(follower->stream, STREAM_LOCK_WAITERS))
		return true;
	if (!TimestampDifferenceExceeds(follower->stored_at, GetCurrentTimestamp(),
									small ? follower->idle_delay_ms :
											MIN_IDLE_DELAY_MS))
		return false;
	follower->idle_delay_ms =
		small ? Min(2 * follower->idle_delay_ms, MAX_IDLE_DELAY_MS) :
				MIN_IDLE_DELAY_MS;
	return true;
}

/* Move the position past WAL that held nothing for us. */
static void
store_idle_position(Follower *follower)
{
	Bookmark *bookmark;

	if (follower_begin(follower) == NULL)
		return;
	bookmark = bookmark_acquire(follower->stream, "");
	if (follower->applied > bookmark->position.low)
		follower_note_commit_times(follower, bookmark);
	bookmark_skip_to(bookmark,
					 position_of_number(POSITION_LSN, follower->applied));
	bookmark_release(bookmark);
	follower_note_progress(follower);
	follower_commit(follower, follower->applied, false);
}

/*
 * Now and then, ask a second connection where the source's WAL ends.  The
 * replication protocol does not tell how much more there is to come.
 */
static void
measure_backlog(Follower *follower)
{
	Connection *connection;
	char *error;

	if (follower->once || !TimestampDifferenceExceeds(follower->source_end_at,
													  GetCurrentTimestamp(),
													  SOURCE_END_INTERVAL_MS))
		return;
	follower->begin(follower);
	connection =
		connection_try_open(stream_get(follower->stream), DT_NOEND, &error);
	if (connection)
		follower->source_end = source_flushed(connection);
	follower->source_end_at = GetCurrentTimestamp();
	follower->commit(follower);
}

/* Note that no message is waiting.  Once caught up, clear any stored error. */
static void
note_quiet(Follower *follower)
{
	follower->applied = Max(follower->applied, follower->receiver.sent_to);
	if (follower->applied < follower->source_end)
		return;
	progress_set(PROGRESS_BEHIND_SINCE, 0);
	if (follower->has_error && follower_begin(follower))
	{
		follower_note_progress(follower);
		follower->commit(follower);
	}
}

static void
stream_changes(Follower *follower)
{
	uint64 invalidations = 0;

	while (!follower->stale &&
		   !(follower->once && follower->applied >= follower->goal))
	{
		Span message;
		bool quiet = !receiver_next(&follower->receiver, &message);

		if (!quiet)
			quiet = follower_apply_batch(follower, message);
		if (quiet)
			note_quiet(follower);
		else if (!follower->stale)
			measure_backlog(follower);
		follower->source_end = Max(follower->source_end, follower->applied);
		progress_set(PROGRESS_SOURCE_END, (int64) follower->source_end);
		progress_set(PROGRESS_APPLIED_TO, (int64) follower->applied);
		progress_set(PROGRESS_SHOWN_AT, GetCurrentTimestamp());

		if (!follower->stale && wants_idle_store(follower))
			store_idle_position(follower);
		if (follower->receiver.source_is_waiting)
			follower_confirm_all(follower);
		else
			follower_confirm(follower);
		follower->receiver.source_is_waiting = false;
		if (!follower->stale)
			follower_heal(follower, false);
		if (!follower->stale)
			inspection_attend(follower);
		if (follower->poll)
			follower->poll(follower);
		if (!quiet || follower->stale ||
			(follower->once && follower->applied >= follower->goal))
			continue;

		receiver_wait(&follower->receiver, IDLE_NAP_MS);
		if (invalidations != invalidation_count_seen() &&
			follower_begin(follower))
		{
			invalidations = invalidation_count();
			follower->commit(follower);
		}
	}
}

/* Store the last position, and leave the slot confirmed and idle. */
static void
finish(Follower *follower)
{
	const Stream *stream;

	store_idle_position(follower);
	follower_heal(follower, true);
	follower_confirm_all(follower);
	connection_close(follower->receiver.connection);
	follower->begin(follower);
	stream = stream_get(follower->stream);

	/* A WAL sender that was still writing has gone without our last reply. */
	if (strcmp(connection_settings(stream), follower->settings) == 0)
		slot_confirm(connection_open(stream), stream_slot(stream),
					 follower->stored);
	follower->commit(follower);
	flush_all_commits();
}

/*
 * Follow a stream's source, connecting again whenever the stream has changed.
 * The caller holds STREAM_LOCK_FOLLOW.  Returns only if follower->once.
 */
void
follow(Follower *follower)
{
	Assert(stream_lock_is_ours(follower->stream, STREAM_LOCK_FOLLOW));
	do
	{
		connect_to_source(follower);
		stream_changes(follower);
	} while (follower->stale);
	finish(follower);
}
