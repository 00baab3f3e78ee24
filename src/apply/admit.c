/*
 * admit.c
 *		Admit each change once: follow source transactions and positions.
 *
 * The bookmark moves as changes are admitted, ahead of their being applied.
 * That is safe because any error undoes the whole call.
 *
 * A queue's offset settles for a whole message whether it is new. The changes
 * of a new one then pass as if they had no position, and take the offset as
 * they enter the window.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "apply/session.h"
#include "catalog/position.h"

#define RESEND_HINT "Send the transaction again from its BEGIN."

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
					"Give each source its own stream or partition, or start afresh with repl_set_position()."));
}

static bool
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
			errhint("Send that transaction again from its BEGIN, or give it up with repl_set_position(%s, '%s'%s).",
					quote_literal_cstr(session->stream->name),
					position_text(bookmark->partial),
					partition[0] ?
						psprintf(", %s", quote_literal_cstr(partition)) :
						""));
}

/* Returns false for a position that has been applied. */
static bool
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

static void
advance(Bookmark *bookmark, Position position, TimestampTz committed_at)
{
	bookmark->position = position;
	bookmark->committed_at = committed_at;
	bookmark->has_moved = true;
	bookmark->last_delete = bookmark->last_other = 0;
	bookmark->partial = (Position){POSITION_NONE};
	bookmark->partial_done = 0;
}

static bool
has_offsets(const Session *session)
{
	return session->message_offset.kind != POSITION_NONE;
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

static void
enter_window(Session *session, Change *change)
{
	if (has_offsets(session))
	{
		change->position = session->message_offset;
		if (change->kind == CHANGE_COMMIT || (change->flags & CHANGE_STANDALONE))
			advance(session->bookmark, change->position, change->committed_at);
	}
	window_add(session, change);
}

/* A two-way stream drops what it would otherwise get back from the source. */
static void
admit_unless_echo(Session *session, Change *change)
{
	const Options *options = &session->stream->options;
	bool two_way = option_bool(options, OPT_TWO_WAY);

	if (two_way && !(change->flags & CHANGE_SHOWS_ORIGIN) &&
		!option_bool(options, OPT_FILTERED_AT_SOURCE))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("stream \"%s\" is two-way, but the change does not show its origin",
					   session->stream->name),
				errdetail("It may be the echo of a change that was made here."),
				errhint(
					"Use pgoutput, or wal2json with include-origin. If echoes are dropped before they get here, set filtered_at_source => true."));
	if (two_way && (change->flags & CHANGE_ECHO))
		tally(session, change, OUTCOME_FILTERED);
	else
		enter_window(session, change);
}

/*
 * GoldenGate can split a key update into a delete and an insert with one
 * position.  Is this such an insert, and new?  Any other change that differs
 * from those at the position cannot be placed, and must not pass for a duplicate.
 */
static bool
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
					"Give each trail its own stream or partition. If \"pos\" does not rise, pass offsets, or remove it from the records."));
	return true;
}

static void
admit_standalone(Session *session, Change *change)
{
	if (change->position.kind != POSITION_NONE)
	{
		Bookmark *bookmark = session_bookmark(session);

		if (check_order(session, bookmark, change->position))
			advance(bookmark, change->position, change->committed_at);
		else if (!completes_position(bookmark, change))
		{
			tally(session, change, OUTCOME_DUPLICATE);
			return;
		}
		if (change->kind == CHANGE_DELETE)
			bookmark->last_delete = change->fingerprint;
		else
			bookmark->last_other = change->fingerprint;
	}
	change->flags |= CHANGE_STANDALONE;
	admit_unless_echo(session, change);
}

/* Under new offsets, a transaction that starts again looks like another. */
static void
report_second_begin(void)
{
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("BEGIN arrived in the middle of a source transaction"),
			errdetail(
				"The producer has left out the rest of that transaction, or is sending it again under new offsets."),
			errhint(
				"Apply the messages before this one, then use repl_set_position() to give up that transaction and choose where to go on."));
}

static void
admit_begin(Session *session, Bookmark *bookmark, const Change *begin)
{
	if (has_offsets(session) &&
		(bookmark->current_seen > 0 || bookmark->held_truncates))
		report_second_begin();
	if (begin->position.kind != POSITION_NONE &&
		check_order(session, bookmark, begin->position))
		bookmark->partial = begin->position;
	bookmark->in_transaction = true;
	bookmark->current = begin->position;
	bookmark->current_committed_at = begin->committed_at;
	bookmark->current_seen = 0;
	bookmark->current_is_echo = false;
	bookmark->held_truncates = NULL;
}

static void
admit_row(Session *session, Bookmark *bookmark, Change *change)
{
	if (!bookmark->in_transaction)
	{
		if ((change->flags & CHANGE_NEEDS_BEGIN) ||
			((change->flags & CHANGE_SHOWS_LSN) &&
			 bookmark->position.kind == POSITION_LSN))
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("row change arrived outside a source transaction"),
					has_offsets(session) ?
						errdetail(
							"The start of its transaction is missing from this partition.") :
						errdetail(
							"Only its transaction's BEGIN tells whether it has been applied."),
					has_offsets(session) ?
						errhint(
							"Send whole transactions to one partition, or move past this one's COMMIT with repl_set_position().") :
						errhint(RESEND_HINT));
		admit_standalone(session, change);
		return;
	}

	bookmark->current_seen++;
	if (bookmark->current.kind != POSITION_NONE)
	{
		if (is_behind(bookmark->position, bookmark->current) ||
			bookmark->current_seen <= bookmark->partial_done)
		{
			tally(session, change, OUTCOME_DUPLICATE);
			return;
		}
		bookmark->partial_done = bookmark->current_seen;
	}
	change->position = bookmark->current;
	change->committed_at = bookmark->current_committed_at;
	if (bookmark->current_is_echo)
		change->flags |= CHANGE_ECHO;
	admit_unless_echo(session, change);
}

static void
report_commit(const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("COMMIT does not fit the changes before it"),
			errdetail_internal("%s", detail), errhint(RESEND_HINT));
}

static void
commit_position(Session *session, Bookmark *bookmark, const Change *commit)
{
	Position position = commit->position.kind != POSITION_NONE ?
							commit->position :
							bookmark->current;

	if (position.kind == POSITION_NONE)
		return;
	if (bookmark->current.kind == POSITION_NONE)
	{
		if (!check_order(session, bookmark, position))
			report_commit(
				"Its position has been applied, but its BEGIN had no position to show that.");
	}
	else if (!position_comparable(position, bookmark->current) ||
			 position_compare(position, bookmark->current) < 0)
		report_commit("Its position is before that of its BEGIN.");
	else if (commit->begun > bookmark->current.low)
		report_commit("It ends a later transaction than the one that was begun.");
	else if (bookmark->current_seen < bookmark->partial_done)
		report_commit("The transaction had more changes when it was first sent.");
	advance(bookmark, position,
			commit->committed_at ? commit->committed_at :
								   bookmark->current_committed_at);

	/* The exact position is known only now. */
	for (int i = session->window_length - 1;
		 i >= 0 && session->window[i]->kind != CHANGE_COMMIT &&
		 !(session->window[i]->flags & CHANGE_STANDALONE);
		 i--)
		session->window[i]->position = position;
}

static void
admit_commit(Session *session, Bookmark *bookmark, Change *commit)
{
	if (!bookmark->in_transaction)
	{
		if (commit->position.kind != POSITION_NONE &&
			check_order(session, bookmark, commit->position))
			report_commit("No BEGIN came before it.");
		return;
	}

	if (!is_behind(bookmark->position, bookmark->current))
	{
		commit_position(session, bookmark, commit);
		if (bookmark->has_rechecks)
			deferred_load_rechecks(&session->ws, session->stream->name,
								   session->decoder.partition);
		bookmark->has_rechecks = false;
		enter_window(session, commit);
	}
	bookmark->in_transaction = false;
	bookmark->current = (Position){POSITION_NONE};
	bookmark->current_committed_at = 0;
	bookmark->current_seen = 0;
	bookmark->current_is_echo = false;
}

static void
admit_in_transaction(Session *session, Bookmark *bookmark, Change *change)
{
	if (change->kind == CHANGE_BEGIN)
		admit_begin(session, bookmark, change);
	else if (change->kind == CHANGE_COMMIT)
		admit_commit(session, bookmark, change);
	else if (change->kind == CHANGE_ORIGIN)
		bookmark->current_is_echo = change->flags & CHANGE_ECHO;
	else
		admit_row(session, bookmark, change);
}

static void
report_cut_transaction(void)
{
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("a call with lsns must hold whole source transactions"),
			errdetail(
				"Only the LSN of a COMMIT is a position, so every row needs its BEGIN and COMMIT in the same call."),
			errhint(
				"Cut batches after a COMMIT, or send positions in the records (wal2json's include-lsn, a native record's \"position\") and leave lsns out."));
}

/* A second transaction with the same LSN would pass for a duplicate. */
static Position
take_message_lsn(Session *session)
{
	if (session->lsn_is_taken)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg(
					"one element of \"lsns\" cannot serve several transactions"),
				errhint(
					"Pass the messages as text[] or bytea[], each with its own LSN."));
	session->lsn_is_taken = session->message_lsn.kind != POSITION_NONE;
	return session->message_lsn;
}

/* Keep a transaction back until its COMMIT tells where it stands. */
static void
await_commit(Session *session, Change *change)
{
	List *changes = lappend(session->awaiting_commit, change);
	Change *begin = linitial(changes);
	Bookmark unstored = {0};
	Bookmark *bookmark;
	ListCell *cell;

	if ((change->kind == CHANGE_BEGIN) != (change == begin))
		report_cut_transaction();
	session->awaiting_commit = change->kind == CHANGE_COMMIT ? NIL : changes;
	if (change->kind != CHANGE_COMMIT)
		return;

	if (change->position.kind == POSITION_NONE)
		change->position = take_message_lsn(session);
	if (begin->position.kind == POSITION_NONE)
		begin->position = change->position;
	begin->committed_at = change->committed_at;
	bookmark = begin->position.kind == POSITION_NONE ? &unstored :
													   session_bookmark(session);
	foreach (cell, changes)
	{
		Change *held = lfirst(cell);

		held->flags |= change->flags & (CHANGE_SHOWS_ORIGIN | CHANGE_ECHO);
		admit_in_transaction(session, bookmark, held);
	}
}

static void
on_held_truncate(Decoder *decoder, Change *change)
{
	change->flags |= CHANGE_FRAMED | CHANGE_MAY_CONTINUE | CHANGE_SHOWS_ORIGIN;
	admit((Session *) decoder, change);
}

/* Admit the truncates that the last call held back, as if sent again. */
static void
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

void
admit(Session *session, Change *change)
{
	bool framed = change->flags & CHANGE_FRAMED;
	bool repeated = session->decoder.repeated;
	bool waits = session->awaiting_commit != NIL ||
				 session->message_lsn.kind != POSITION_NONE ||
				 (change->kind == CHANGE_BEGIN && !framed);

	if (framed && !waits && !repeated && change->kind != CHANGE_BEGIN &&
		session_bookmark(session)->held_truncates)
		resume_truncates(session, session->bookmark);
	if (change->kind < CHANGE_BEGIN)
		change->number = ++session->nchanges;
	if (change->kind < CHANGE_BEGIN && session->explains)
	{
		change->report = palloc0(sizeof(Report));
		session->reported = lappend(session->reported, change);
	}

	if (has_offsets(session))
		change->position = (Position){POSITION_NONE};
	if (repeated)
	{
		if (change->kind < CHANGE_BEGIN)
			tally(session, change, OUTCOME_DUPLICATE);
	}
	else if (waits)
		await_commit(session, change);
	else if (framed)
		admit_in_transaction(session, session_bookmark(session), change);
	else
		admit_standalone(session, change);
}

/*
 * Tables that reference each other must be truncated together, and the next
 * call may name more of them.  So take trailing truncates back, and keep them.
 */
static void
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

void
admit_finish(Session *session)
{
	if (session->awaiting_commit != NIL)
		report_cut_transaction();
	if (session->bookmark && session->bookmark->in_transaction &&
		!session->explains)
		hold_truncates(session, session->bookmark);
}
