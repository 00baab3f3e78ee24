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

#include "miscadmin.h"

#include "apply/admit.h"
#include "catalog/position.h"

#define RESEND_HINT "Send the transaction again from its BEGIN."

static void
advance(Bookmark *bookmark, Position position, TimestampTz committed_at)
{
	bookmark->position = position;
	bookmark->committed_at = committed_at;
	bookmark->commit_lsn =
		position.kind == POSITION_LSN && committed_at != 0 ? position.low : 0;
	bookmark_note_commit_time(bookmark, committed_at);
	bookmark->has_moved = true;
	bookmark->last_delete = bookmark->last_other = 0;
	bookmark->partial = (Position){POSITION_NONE};
	bookmark->partial_done = 0;
	bookmark->partial_digest = 0;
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

	/* repl_explain() keeps nothing, and takes queued records, which show none. */
	if (two_way && !(change->flags & CHANGE_SHOWS_ORIGIN) &&
		!session->explains && !option_bool(options, OPT_FILTERED_AT_SOURCE))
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

static void
admit_standalone(Session *session, Change *change)
{
	if (change->position.kind != POSITION_NONE)
	{
		Bookmark *bookmark = session_bookmark(session);

		if (take_position(session, bookmark, change))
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
				"Apply the messages before this one, then use repl_set_position() to give up that transaction and choose where to go on. Repair its tables with repl_refresh()."));
}

static void
admit_begin(Session *session, Bookmark *bookmark, const Change *begin)
{
	if (has_offsets(session) &&
		(bookmark->current_seen > 0 || bookmark->held_truncates))
		report_second_begin();
	if (begin->position.kind != POSITION_NONE &&
		take_position(session, bookmark, begin))
		bookmark->partial = begin->position;
	if (has_offsets(session) && begin->committed_at != 0)
		bookmark_note_commit_time(bookmark, begin->committed_at);
	bookmark->current_digest = 1;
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
							"Send whole transactions to one partition, or move past this one's COMMIT with repl_set_position() and repair its tables with repl_refresh().") :
						errhint(RESEND_HINT));
		admit_standalone(session, change);
		return;
	}

	bookmark->current_seen++;
	if (bookmark->current.kind != POSITION_NONE)
	{
		bool is_applied = is_behind(bookmark->position, bookmark->current);

		if (!is_applied && !session->follows)
			follow_digest(session, bookmark, change);
		if (is_applied || bookmark->current_seen <= bookmark->partial_done)
		{
			tally(session, change, OUTCOME_DUPLICATE);
			return;
		}
		bookmark->partial_done = bookmark->current_seen;
		bookmark->partial_digest =
			session->follows ? 0 : bookmark->current_digest;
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
	bookmark->current_digest = 0;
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

		CHECK_FOR_INTERRUPTS();
		held->flags |= change->flags & (CHANGE_SHOWS_ORIGIN | CHANGE_ECHO);
		admit_in_transaction(session, bookmark, held);
	}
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
		check_commit_time(session, change);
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

void
admit_finish(Session *session)
{
	if (session->awaiting_commit != NIL)
		report_cut_transaction();
	if (session->bookmark && session->bookmark->in_transaction &&
		!session->explains)
		hold_truncates(session, session->bookmark);
}
