/*
 * history.c
 *		Check that a source still has the past that a stream has applied.
 *
 * A position counts only in the history of WAL that it was taken from. A source
 * that has failed over or been restored uses the same positions again, for
 * other transactions, and the signs of that fade as it goes on. So a divergence
 * is stored once it is seen, and only setting the position ends it.
 */
#include "postgres.h"

#include "catalog/bookmark.h"
#include "catalog/site.h"
#include "catalog/source.h"
#include "format/plugin.h"
#include "source/inspect.h"

#define LOST_CHANGES \
	"source of stream \"%s\" has lost changes in a failover or restore"

/*
 * Say how to recover.  That depends on the stream, since a refresh makes a
 * table equal to one source.
 */
static char *
recovery_hint(const char *stream)
{
	const char *recipe =
		psprintf("run repl_set_position(%s, NULL), set conninfo again with repl_alter_stream(), and load the tables with repl_refresh_all()",
				 quote_literal_cstr(stream));

	if (stream_get(stream)->links_members)
		return "Call repl_rejoin() at the site that was restored or has failed over. If neither was, call it here.";
	if (site_name())
		return psprintf("A multiwriter site that was restored or has failed over must first take a new name with repl_set_site(), or its changes are counted twice. Then %s. Do the same for every stream from or to that site.",
						recipe);
	if (option_bool(&stream_get(stream)->options, OPT_TWO_WAY))
		return psprintf("Stop writes at both sites, and see with repl_compare() what each lacks. Then, at the site that is to give way, %s.",
						recipe);
	return psprintf("To start afresh, %s. That removes the rows that the source lacks.",
					recipe);
}

/* Raise the error for a stream that cannot go on from its position. */
static void
report_gap(const char *stream, const char *message, const char *detail)
{
	const char *hint = recovery_hint(stream);

	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg_internal("%s", message), errdetail_internal("%s", detail),
			errhint("%s", hint));
}

/* Raise a divergence as an error, unless it is empty. */
void
report_divergence(const char *stream, const Divergence *divergence)
{
	if (divergence->message)
		report_gap(stream, divergence->message, divergence->detail);
}

/* Where the source left the timeline, or 0 if it was never on it. */
static XLogRecPtr
end_of_timeline(const SourceInfo *source, const char *name)
{
	foreach_ptr (Timeline, timeline, source->timelines)
		if (strcmp(timeline->name, name) == 0)
			return timeline->end;
	return InvalidXLogRecPtr;
}

static Divergence
compare_timelines(const char *stream, const StoredSource *stored,
				  const SourceInfo *source, XLogRecPtr reached)
{
	XLogRecPtr end = stored->timeline ?
						 end_of_timeline(source, stored->timeline) :
						 PG_UINT64_MAX;

	/*
	 * A standby can change its timeline while we follow it; its slot shows
	 * that.
	 */
	if (reached <= end || (stored->was_standby && end != InvalidXLogRecPtr &&
						   source->slot.confirmed > end))
		return (Divergence){0};
	return (
		Divergence){psprintf(LOST_CHANGES, stream),
					end == InvalidXLogRecPtr ?
						psprintf("The stream followed timeline %s, which is no part of the source's timeline %s.",
								 stored->timeline, source->timeline) :
						psprintf("The stream followed timeline %s up to %X/%X, but the source left it at %X/%X.",
								 stored->timeline, LSN_FORMAT_ARGS(reached),
								 LSN_FORMAT_ARGS(end)),
					end};
}

static Divergence
compare_ends(const char *stream, const SourceInfo *source, XLogRecPtr reached)
{
	/* A load may have committed since the source was inspected. */
	if (source->flushed >= reached ||
		source_flushed(source->connection) >= reached)
		return (Divergence){0};
	return (
		Divergence){psprintf("stream \"%s\" is ahead of its source", stream),
					psprintf("The stream was at %X/%X when the source was at %X/%X, so new changes would be passed over.",
							 LSN_FORMAT_ARGS(reached),
							 LSN_FORMAT_ARGS(source->flushed)),
					source->flushed};
}

/*
 * A source that was restored on the same timeline has an old slot.  Read what
 * that holds before the position: it must have the last transaction that was
 * applied, and none that committed later than all that we have seen.
 */
static Divergence
compare_commits(const Stream *stream, const SourceInfo *source)
{
	const SlotInfo *slot = &source->slot;
	Bookmark bookmark = bookmark_peek(stream->name, "");
	char *error;

	Assert(stream_lock_is_ours(stream->name, STREAM_LOCK_FOLLOW));
	if (!slot->exists || slot->confirmed >= bookmark.position.low ||
		!bookmark_knows_commit_times(&bookmark))
		return (Divergence){0};
	error = connection_try_exec(
		source->connection,
		psprintf("SELECT FROM (SELECT lsn, " PLUGIN_SQL_COMMIT_TIME
				 " AS committed_at"
				 "  FROM pg_logical_slot_peek_binary_changes(%1$s, '%2$s', NULL, " PLUGIN_SQL_OPTIONS
				 "%3$s)"
				 "  WHERE " PLUGIN_SQL_IS_COMMIT " AND lsn <= '%2$s') commits"
				 " HAVING bool_or(committed_at > %4$lld) OR %5$s AND bool_or(lsn = '%6$X/%7$X' AND committed_at = %8$lld) IS NOT TRUE",
				 quote_literal_cstr(stream_slot(stream)),
				 position_text(bookmark.position),
				 quote_literal_cstr(
					 option_text(&stream->options, OPT_PUBLICATION)),
				 (long long) bookmark.newest_commit_at,
				 bookmark.commit_lsn > slot->confirmed ? "true" : "false",
				 LSN_FORMAT_ARGS(bookmark.commit_lsn),
				 (long long) bookmark.committed_at));

	/*
	 * A restart takes a slot back too, perhaps to a transaction that cannot be
	 * sent: one that was skipped, or is older than the publication.
	 */
	if (error)
		ereport(WARNING,
				errmsg("could not check that the source of stream \"%s\" still has the changes that were applied",
					   stream->name),
				errdetail_internal("%s", error));
	if (error || PQntuples(source->connection->link.result) == 0)
		return (Divergence){0};
	return (
		Divergence){psprintf(LOST_CHANGES, stream->name),
					psprintf("Its transactions from %X/%X to %s are not those that the stream has applied.",
							 LSN_FORMAT_ARGS(slot->confirmed),
							 position_text(bookmark.position)),
					slot->confirmed};
}

static void
check_identity(const char *stream, const StoredSource *stored,
			   const SourceInfo *source)
{
	if (stored->system_id && strcmp(stored->system_id, source->system_id) != 0)
		report_gap(stream,
				   psprintf("source of stream \"%s\" has another system identifier",
							stream),
				   psprintf("The stream followed system %s, and conninfo leads to system %s.",
							stored->system_id, source->system_id));
	if (source->position.kind != POSITION_LSN)
		report_gap(stream,
				   psprintf("stream \"%s\" has no LSN as its position", stream),
				   "It is not known what has been applied.");
}

/* Raise an error unless the slot can give what follows the position. */
void
slot_check_continuity(const Stream *stream, const SourceInfo *source)
{
	const char *name = stream_slot(stream);
	const SlotInfo *slot = &source->slot;
	Position position = source->position;

	if (!slot->exists)
		report_gap(stream->name,
				   psprintf("slot \"%s\" of stream \"%s\" does not exist at the source, or has lost its WAL",
							name, stream->name),
				   psprintf("Changes after %s can no longer be read.",
							position_text(position)));
	if (slot->confirmed > position.low)
		report_gap(stream->name,
				   psprintf("slot \"%s\" is ahead of stream \"%s\"", name,
							stream->name),
				   psprintf("The stream is at %s and the slot at %X/%X; the changes between can no longer be read.",
							position_text(position),
							LSN_FORMAT_ARGS(slot->confirmed)));
}

static Divergence
compare_positions(const Stream *stream, const SourceInfo *source)
{
	StoredSource stored = source_read(stream->name);
	XLogRecPtr reached = Max(source->position.low, stored.loaded_until);
	Divergence divergence = {stored.divergence_message,
							 stored.divergence_detail};

	check_identity(stream->name, &stored, source);
	if (divergence.message == NULL)
		divergence = compare_timelines(stream->name, &stored, source, reached);
	if (divergence.message == NULL)
		divergence = compare_ends(stream->name, source, reached);
	return divergence;
}

/* Raise an error if the stream could not go on from its position. */
void
source_check_continuity(const Stream *stream, const SourceInfo *source)
{
	Divergence divergence = compare_positions(stream, source);

	report_divergence(stream->name, &divergence);
	slot_check_continuity(stream, source);
}

/*
 * Look for a divergence as source_check_continuity() does, and also in the
 * slot's transactions.  Only a follower may call this, since it reads the
 * slot.
 */
Divergence
history_find_divergence(const Stream *stream, const SourceInfo *source)
{
	Divergence divergence = compare_positions(stream, source);

	if (divergence.message)
		return divergence;

	/* A new publication would make the slot's transactions differ too. */
	source_check_publications(stream, source);
	return compare_commits(stream, source);
}

/*
 * Store a divergence, unless one is stored already.  Boundaries beyond the
 * shared past are removed, since they would hide the source's new changes.
 */
void
history_store_divergence(const char *stream, const Divergence *divergence)
{
	if (source_set_divergence(stream, divergence->message, divergence->detail))
		table_boundaries_forget(stream, divergence->shared_until);
}

/* Note the timeline, before storing any position that was taken from it. */
void
history_store_timeline(const char *stream, const SourceInfo *source)
{
	source_set_timeline(stream, source->timeline, source->is_standby);
}

/* Raise the stored divergence, if there is one, without asking the source. */
void
history_require_no_divergence(const char *stream)
{
	StoredSource stored = source_read(stream);

	report_divergence(stream, &(Divergence){stored.divergence_message,
											stored.divergence_detail});
}

/*
 * Refuse a position that the source has yet to reach, if it can be asked.  Once
 * it got there, nothing would show that the changes on the way were passed over.
 */
void
history_check_new_position(const Stream *stream, Position position)
{
	char *error;
	Connection *connection = connection_try_open(stream, DT_NOEND, &error);
	XLogRecPtr end;

	if (connection == NULL)
	{
		ereport(WARNING,
				errmsg("could not check the position against the source of stream \"%s\"",
					   stream->name),
				errdetail_internal("%s", error));
		return;
	}
	end = source_committed(connection);
	connection_close(connection);
	if (position.low > end)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("position %s is ahead of the source of stream \"%s\"",
					   position_text(position), stream->name),
				errdetail("The source is at %X/%X, so new changes would be passed over.",
						  LSN_FORMAT_ARGS(end)));
}
