/*
 * follower.c
 *		Begin the transactions in which a follower moves its position.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/source.h"
#include "source/follow.h"

#define LOCK_NAP_MS 50

/* Join the options that a connection depends on, so that a change shows. */
char *
connection_settings(const Stream *stream)
{
	static const OptionId ids[] = {OPT_CONNINFO, OPT_PUBLICATION, OPT_SLOT};
	char *settings = stream_applies_ddl(stream) ? "applies DDL" : "";

	for (int i = 0; i < (int) lengthof(ids); i++)
		settings = psprintf("%s\n%s", settings,
							stream->options.value[ids[i]] ?
								option_text(&stream->options, ids[i]) :
								"");
	return settings;
}

/*
 * Start a transaction that may move the position.  Returns NULL, with the
 * transaction over, if the stream has changed under the connection.
 */
const Stream *
follower_begin(Follower *follower)
{
	const Stream *stream;
	Bookmark *bookmark;

	/* A refresh may pause us for hours, and the source must not give up. */
	follower->begin(follower);
	while (!stream_try_lock(follower->stream, STREAM_LOCK_USE, RowExclusiveLock))
	{
		receiver_keep_alive(&follower->receiver);
		nap(LOCK_NAP_MS);
	}

	stream = stream_get(follower->stream);
	inspection_configure(follower, stream);
	follower->healing.is_wanted = stream->links_members;
	bookmark = bookmark_acquire(follower->stream, "");
	follower->stale =
		strcmp(connection_settings(stream), follower->settings) != 0 ||
		bookmark->position.kind != POSITION_LSN ||
		bookmark->position.low != follower->stored;
	bookmark_release(bookmark);
	if (!follower->stale)
		return stream;
	follower->commit(follower);
	return NULL;
}

/* Note that the follower has made progress, and clear any stored error. */
void
follower_note_progress(Follower *follower)
{
	if (follower->has_error)
		attachment_set_error(follower->stream, NULL);
	follower->has_error = false;
	follower->progressed = true;
}

/*
 * Bring a bookmark's newest commit time up to date as its position moves.  All
 * that the position passes had committed by the time that the source sent it.
 */
void
follower_note_commit_times(const Follower *follower, Bookmark *bookmark)
{
	Assert(follower->receiver.sent_at != 0);
	bookmark_note_commit_time(bookmark, Max(follower->newest_commit_at,
											follower->receiver.sent_at));
}
