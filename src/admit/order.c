/*
 * order.c
 *		Tell whether a position or an offset is new, has been applied, or is
 *		out of order.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "admit/admit.h"
#include "catalog/position.h"

/* Raise an error if a position cannot be compared with the stored one. */
void
check_position_kind(const Admission *admission, Position stored,
					Position position)
{
	if (stored.kind != POSITION_NONE && !position_comparable(stored, position))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("position %s is of another kind than the position of stream \"%s\"",
					   position_text(position), admission->stream->name),
				errdetail("The stream is at %s %s; the change has %s %s.",
						  position_kind_name(stored.kind), position_text(stored),
						  position_kind_name(position.kind),
						  position_text(position)),
				errhint(
					"Give each source its own stream or partition, or load the tables again and start afresh with repl_set_position()."));
}

static void
report_unfinished(const Admission *admission, const Bookmark *bookmark)
{
	const char *partition = admission->partition;
	Position start = bookmark->partial;

	start.low--; /* see Change.position */
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("stream \"%s\" is in the middle of another source transaction",
				   admission->stream->name),
			errdetail("The transaction that commits at %s has had no COMMIT, and going on would lose the rest of it.",
					  position_text(start)),
			errhint("Send that transaction again from its BEGIN, or give up the rest with repl_set_position(%s, '%s'%s) and repair its tables with repl_refresh().",
					quote_literal_cstr(admission->stream->name),
					position_text(bookmark->partial),
					partition[0] ?
						psprintf(", %s", quote_literal_cstr(partition)) :
						""));
}

/*
 * Is the position new?  One that would skip an unfinished transaction is an
 * error.
 */
bool
check_order(const Admission *admission, const Bookmark *bookmark,
			Position position)
{
	check_position_kind(admission, bookmark->position, position);
	check_position_kind(admission, bookmark->partial, position);
	if (position_is_covered(position, bookmark->position))
		return false;
	if (bookmark->partial.kind != POSITION_NONE &&
		position_compare(position, bookmark->partial) != 0)
		report_unfinished(admission, bookmark);
	return true;
}

/*
 * Check a change that is about to count as a duplicate.  A true one cannot have
 * committed later than everything that came before it.
 */
void
check_commit_time(const Admission *admission, const Change *repeated)
{
	const Bookmark *bookmark = admission->bookmark;

	if (!bookmark_knows_commit_times(bookmark) ||
		repeated->committed_at <= bookmark->newest_commit_at)
		return;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("change is behind the position of stream \"%s\", but is not one that was applied",
				   admission->stream->name),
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
 * Is this BEGIN, or this change outside any transaction, new?  It is an error
 * if it is behind the position only because it has come out of order.
 */
bool
take_position(Admission *admission, const Bookmark *bookmark,
			  const Change *change)
{
	bool is_new = check_order(admission, bookmark, change->position);

	/* Our own connection brings them in order, and in any number. */
	if (is_new && admission->follows)
		return true;
	if (admission->new_positions.hash == NULL)
		admission->position_before = bookmark->position;
	if (is_new)
	{
		id_map_put(&admission->new_positions, position_id(change->position),
				   admission);
		return true;
	}

	if (!position_is_covered(change->position, admission->position_before) &&
		position_compare(change->position, bookmark->position) != 0 &&
		id_map_get(&admission->new_positions, position_id(change->position)) ==
			NULL)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("position %s comes after position %s",
					   position_text(change->position),
					   position_text(bookmark->position)),
				errhint(
					"Pass changes in the order of their positions, and give each source its own stream or partition."));

	/* Two changes with fingerprints may share a position, but not a time. */
	if (change->fingerprint == 0 ||
		position_compare(change->position, bookmark->position) != 0)
		check_commit_time(admission, change);
	return false;
}

static uint32
digest_image(uint32 digest, const Image *image)
{
	for (int i = 0; i < image->nfields; i++)
		digest = hash_combine(digest, span_hash(image->fields[i].value));
	return digest;
}

/*
 * The open transaction's digest, with its next change added.  If it is sent
 * again, it must begin with the changes that were applied of it.  Truncates are
 * left out, since one that is kept for the next call is admitted twice.
 */
uint32
digest_with(const Admission *admission, const Bookmark *bookmark,
			const Change *change)
{
	uint32 digest = bookmark->current_digest;

	if (admission->follows)
		return 0;
	if (bookmark->current.kind == POSITION_NONE ||
		position_is_covered(bookmark->current, bookmark->position))
		return digest;
	if (digest != 0 && change->kind != CHANGE_TRUNCATE)
	{
		digest = hash_combine(digest + change->kind, span_hash(change->table));
		digest = digest_image(digest_image(digest, &change->old), &change->new);
		digest = Max(digest, 1);
	}
	if (bookmark->current_seen + 1 == bookmark->partial_done &&
		bookmark->partial_digest != 0 && digest != bookmark->partial_digest)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg(
					"source transaction does not begin with the changes that were applied of it"),
				errdetail("Stream \"%s\" has applied %lld of its changes. A call was repeated or left out, or they are now sent in another form.",
						  admission->stream->name,
						  (long long) bookmark->partial_done),
				errhint(
					"Send it in the same form as before. Otherwise give it up with repl_set_position(), and repair its tables with repl_refresh()."));
	return digest;
}

/*
 * A source can split a key update into a delete and an insert with one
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
check_repetition(Admission *admission, Span message)
{
	Position offset = admission->message_offset;
	const Span *first = id_map_get(&admission->new_positions, offset.low);

	if (first && !span_equal(*first, message))
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("two different messages have offset %s",
					   position_text(offset)),
				errhint(
					"Give each message its own offset, and each partition its own call."));
	if (first == NULL && !position_is_covered(offset, admission->position_before))
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("offset %s comes after offset %s", position_text(offset),
					   position_text(admission->bookmark->position)),
				errhint(
					"Pass messages in the order of their offsets, and give each partition its own call."));
}

/* Move to a message's offset, or note that the message is repeated. */
void
take_offset(Admission *admission, Position offset, Span message)
{
	Bookmark *bookmark = admission->bookmark;
	Span *kept;

	check_position_kind(admission, bookmark->position, offset);
	check_position_kind(admission, bookmark->partial, offset);
	if (admission->message_offset.kind == POSITION_NONE)
		admission->position_before = bookmark->position;
	admission->message_offset = offset;
	admission->is_repeated = position_is_covered(offset, bookmark->position);
	if (admission->is_repeated)
	{
		check_repetition(admission, message);
		return;
	}

	bookmark_skip_to(bookmark, offset);
	kept = MemoryContextAlloc(admission->new_positions.context, sizeof(Span));
	*kept = message;
	id_map_put(&admission->new_positions, offset.low, kept);
}
