/*
 * order.c
 *		Tell whether a position or an offset is new, has been applied, or is
 *		out of order.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "apply/admit.h"
#include "catalog/position.h"

static void
check_kind(const Session *session, Position stored, Position position)
{
	if (stored.kind != POSITION_NONE && !position_comparable(stored, position))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("position %s is of another kind than the position of stream \"%s\"",
					   position_text(position), session->stream->name),
				errdetail("The stream is at %s %s; the change has %s %s.",
						  position_kind_name(stored.kind), position_text(stored),
						  position_kind_name(position.kind),
						  position_text(position)),
				errhint(
					"Give each source its own stream or partition, or load the tables again and start afresh with repl_set_position()."));
}

bool
is_behind(Position stored, Position position)
{
	return position.kind != POSITION_NONE && stored.kind != POSITION_NONE &&
		   position_compare(position, stored) <= 0;
}

static void
report_unfinished(const Session *session, const Bookmark *bookmark)
{
	const char *partition = session->decoder.partition;
	Position start = bookmark->partial;

	start.low--; /* see Change.position */
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("stream \"%s\" is in the middle of another source transaction",
				   session->stream->name),
			errdetail("The transaction that commits at %s has had no COMMIT, and going on would lose the rest of it.",
					  position_text(start)),
			errhint("Send that transaction again from its BEGIN, or give up the rest with repl_set_position(%s, '%s'%s) and repair its tables with repl_refresh().",
					quote_literal_cstr(session->stream->name),
					position_text(bookmark->partial),
					partition[0] ?
						psprintf(", %s", quote_literal_cstr(partition)) :
						""));
}

/* Returns false for a position that has been applied. */
bool
check_order(const Session *session, const Bookmark *bookmark, Position position)
{
	check_kind(session, bookmark->position, position);
	check_kind(session, bookmark->partial, position);
	if (is_behind(bookmark->position, position))
		return false;
	if (bookmark->partial.kind != POSITION_NONE &&
		position_compare(position, bookmark->partial) != 0)
		report_unfinished(session, bookmark);
	return true;
}

/*
 * Check a change that is about to count as a duplicate.  A true one cannot have
 * committed later than everything that came before it.
 */
void
check_commit_time(const Session *session, const Change *repeated)
{
	const Bookmark *bookmark = session->bookmark;

	if (!bookmark_knows_commit_times(bookmark) ||
		repeated->committed_at <= bookmark->newest_commit_at)
		return;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("change is behind the position of stream \"%s\", but is not one that was applied",
				   session->stream->name),
			errdetail("It committed at %s, but all up to position %s had committed by %s. The source has been replaced or restored, or is not the only one.",
					  pstrdup(timestamptz_to_str(repeated->committed_at)),
					  position_text(bookmark->position),
					  pstrdup(timestamptz_to_str(bookmark->newest_commit_at))),
			errhint(
				"Give each source its own stream or partition. For a new or restored source, make a new slot, load the tables from its snapshot, and clear the position with repl_set_position()."));
}

static uint64
position_id(Position position)
{
	return position.low ^ (position.high * UINT64CONST(0x9E3779B97F4A7C15));
}

/*
 * For a BEGIN, or a change outside any transaction: returns whether it is new.
 * One that is not must have been applied, and not merely passed over.
 */
bool
take_position(Session *session, const Bookmark *bookmark, const Change *change)
{
	bool is_new = check_order(session, bookmark, change->position);

	/* Our own connection brings them in order, and in any number. */
	if (is_new && session->follows)
		return true;
	if (session->new_messages.hash == NULL)
		session->offset_before = bookmark->position;
	if (is_new)
	{
		id_map_put(&session->new_messages, position_id(change->position),
				   session);
		return true;
	}

	if (!is_behind(session->offset_before, change->position) &&
		position_compare(change->position, bookmark->position) != 0 &&
		id_map_get(&session->new_messages, position_id(change->position)) == NULL)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("position %s comes after position %s",
					   position_text(change->position),
					   position_text(bookmark->position)),
				errhint(
					"Pass changes in the order of their positions, and give each source its own stream or partition."));

	/* GoldenGate can send two changes with one position. */
	if (change->fingerprint == 0 ||
		position_compare(change->position, bookmark->position) != 0)
		check_commit_time(session, change);
	return false;
}

static uint32
digest_image(uint32 digest, const Image *image)
{
	for (int i = 0; i < image->nfields; i++)
		digest = hash_combine(digest,
							  hash_bytes((const unsigned char *) image->fields[i]
											 .value.data,
										 image->fields[i].value.len));
	return digest;
}

/*
 * Add the change that current_seen has just counted to the transaction's
 * digest. A transaction that is sent again must begin with what was applied of
 * it. Truncates are left out, since one that is held back is admitted twice.
 */
void
follow_digest(const Session *session, Bookmark *bookmark, const Change *change)
{
	uint32 digest = bookmark->current_digest;

	if (digest != 0 && change->kind != CHANGE_TRUNCATE)
	{
		digest =
			hash_combine(digest + change->kind,
						 hash_bytes((const unsigned char *) change->table.data,
									change->table.len));
		digest = digest_image(digest_image(digest, &change->old), &change->new);
		bookmark->current_digest = Max(digest, 1);
	}
	if (bookmark->current_seen == bookmark->partial_done &&
		bookmark->partial_digest != 0 &&
		bookmark->current_digest != bookmark->partial_digest)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg(
					"source transaction does not begin with the changes that were applied of it"),
				errdetail("Stream \"%s\" has applied %lld of its changes. A call was repeated or left out, or they are now sent in another form.",
						  session->stream->name,
						  (long long) bookmark->partial_done),
				errhint(
					"Send it in the same form as before. Otherwise give it up with repl_set_position(), and repair its tables with repl_refresh()."));
}

/*
 * GoldenGate can split a key update into a delete and an insert with one
 * position.  Is this such an insert, and new?  Any other change that differs
 * from those at the position cannot be placed, and must not pass for a duplicate.
 */
bool
completes_position(const Bookmark *bookmark, const Change *change)
{
	if (change->fingerprint == 0 ||
		(bookmark->last_delete == 0 && bookmark->last_other == 0) ||
		position_compare(change->position, bookmark->position) != 0 ||
		change->fingerprint == bookmark->last_delete ||
		change->fingerprint == bookmark->last_other)
		return false;
	if (change->kind != CHANGE_INSERT || bookmark->last_other != 0)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("two different changes have position %s",
					   position_text(change->position)),
				errdetail(
					"Only a delete and the insert after it can share a position."),
				errhint(
					"Give each trail its own stream or partition. If \"pos\" does not rise, pass offsets."));
	return true;
}

/* Counting a message as a duplicate must not lose one that came out of order. */
static void
check_repetition(Session *session, Span message)
{
	Position offset = session->message_offset;
	const Span *first = id_map_get(&session->new_messages, offset.low);

	if (first && !span_equal(*first, message))
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("two different messages have offset %s",
					   position_text(offset)),
				errhint(
					"Give each message its own offset, and each partition its own call."));
	if (first == NULL && !is_behind(session->offset_before, offset))
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("offset %s comes after offset %s", position_text(offset),
					   position_text(session->bookmark->position)),
				errhint(
					"Pass messages in the order of their offsets, and give each partition its own call."));
}

/* Call before feeding each message, which must last as long as the session. */
void
admit_offset(Session *session, int64 offset, Span message)
{
	Bookmark *bookmark = session_bookmark(session);
	Position position = position_of_number(POSITION_OFFSET, offset);
	Span *kept;

	if (offset < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("offset %lld is negative", (long long) offset));
	check_kind(session, bookmark->position, position);
	check_kind(session, bookmark->partial, position);
	if (!has_offsets(session))
		session->offset_before = bookmark->position;
	session->message_offset = position;
	session->decoder.repeated = is_behind(bookmark->position, position);
	if (session->decoder.repeated)
	{
		check_repetition(session, message);
		return;
	}

	bookmark->position = position;
	kept = MemoryContextAlloc(session->context, sizeof(Span));
	*kept = message;
	id_map_put(&session->new_messages, offset, kept);
}
