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

#include "admit/admit.h"
#include "catalog/position.h"
#include "format/hints.h"

#define RESEND_HINT "Send the transaction again from its BEGIN."

/* Start admitting into a new window, in the current memory context. */
Admission *
admission_create(const Stream *stream, const char *partition, bool follows,
				 bool explains)
{
	return palloc_copy((Admission){stream, partition, window_create(), follows,
								   explains,
								   .new_positions = {CurrentMemoryContext}});
}

/* The partition's bookmark, which is locked from the first call on. */
Bookmark *
admission_bookmark(Admission *admission)
{
	if (unlikely(admission->bookmark == NULL))
		admission->bookmark =
			bookmark_acquire(admission->stream->name, admission->partition);
	return admission->bookmark;
}

/* Raise an error unless all up to the position has been applied. */
void
admit_only_after(Admission *admission, Position position)
{
	const Bookmark *bookmark = admission_bookmark(admission);

	check_position_kind(admission, bookmark->position, position);
	if (!position_is_covered(position, bookmark->position))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" has not reached position %s",
					   admission->stream->name, position_text(position)),
				bookmark->position.kind == POSITION_NONE ?
					errdetail(
						"It has no position, so the changes before this call are missing.") :
					errdetail("It is at %s, so the changes in between are missing.",
							  position_text(bookmark->position)),
				errhint(
					"Send the changes again, from the position in repl_positions."));
}

static bool
has_offsets(const Admission *admission)
{
	return admission->message_offset.kind != POSITION_NONE;
}

/*
 * Call before admitting a message's changes.  label is its offset or its LSN,
 * if it has one.  A message with an offset must last as long as the admission.
 */
void
admit_message(Admission *admission, Span message, Position label)
{
	admission->lsn_is_taken = false;
	if (label.kind != POSITION_OFFSET)
	{
		admission->message_lsn = label;
		return;
	}
	(void) admission_bookmark(admission);
	take_offset(admission, label, message);
}

static void
enter_window(Admission *admission, Change *change)
{
	if (has_offsets(admission))
	{
		change->position = admission->message_offset;
		if (!change_awaits_commit(change))
			bookmark_advance(admission->bookmark, change->position,
							 change->committed_at);
	}
	if (!join_key_change(admission, change))
		window_add(admission->window, change);
}

/* A two-way stream drops what it would otherwise get back from the source. */
static void
admit_unless_echo(Admission *admission, Change *change)
{
	const Options *options = &admission->stream->options;
	bool two_way = option_bool(options, OPT_TWO_WAY);
	bool has_no_position =
		change->position.kind == POSITION_NONE && !has_offsets(admission);

	/*
	 * repl_explain() is exempt: it undoes its writes, and may be given queued
	 * records, which show no origin and no position.
	 */
	if (has_no_position && !admission->explains &&
		option_bool(options, OPT_REQUIRE_POSITIONS))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("stream \"%s\" requires positions, but the change has none",
					   admission->stream->name),
				errdetail("If it were sent again, it would be applied again."),
				errhint(SHOW_POSITION_HINT));
	if (two_way && !(change->flags & CHANGE_SHOWS_ORIGIN) &&
		!admission->explains && !option_bool(options, OPT_FILTERED_AT_SOURCE))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("stream \"%s\" is two-way, but the change does not show its origin",
					   admission->stream->name),
				errdetail("It may be the echo of a change that was made here."),
				errhint(SHOW_ORIGIN_HINT));
	if (two_way && (change->flags & CHANGE_ECHO))
		count_outcome(&admission->counts, change, OUTCOME_FILTERED);
	else
	{
		admission->unpositioned += has_no_position;
		enter_window(admission, change);
	}
}

static void
admit_standalone(Admission *admission, Change *change)
{
	if (change->position.kind != POSITION_NONE)
	{
		Bookmark *bookmark = admission_bookmark(admission);

		if (take_position(admission, bookmark, change))
			bookmark_advance(bookmark, change->position, change->committed_at);
		else if (!completes_position(bookmark, change))
		{
			count_outcome(&admission->counts, change, OUTCOME_DUPLICATE);
			return;
		}
		bookmark_note_fingerprint(bookmark, change);
	}
	change->flags |= CHANGE_STANDALONE;
	admit_unless_echo(admission, change);
}

static void
admit_begin(Admission *admission, Bookmark *bookmark, const Change *begin)
{
	/* Under new offsets, a transaction that starts again looks like another. */
	if (has_offsets(admission) &&
		(bookmark->current_seen > 0 || bookmark->held_truncates))
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("BEGIN arrived in the middle of a source transaction"),
				errdetail(
					"The producer has left out the rest of that transaction, or is sending it again under new offsets."),
				errhint(
					"Apply the messages before this one, then use repl_set_position() to give up that transaction and choose where to go on. Repair its tables with repl_refresh()."));
	bookmark_begin_transaction(bookmark, begin,
							   begin->position.kind != POSITION_NONE &&
								   take_position(admission, bookmark, begin));
	if (has_offsets(admission) && begin->committed_at != 0)
		bookmark_note_commit_time(bookmark, begin->committed_at);
}

static void
admit_row(Admission *admission, Bookmark *bookmark, Change *change)
{
	if (!bookmark->in_transaction)
	{
		if ((change->flags & CHANGE_NEEDS_BEGIN) ||
			((change->flags & CHANGE_SHOWS_LSN) &&
			 bookmark->position.kind == POSITION_LSN))
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("row change arrived outside a source transaction"),
					has_offsets(admission) ?
						errdetail(
							"The start of its transaction is missing from this partition.") :
						errdetail(
							"Only its transaction's BEGIN tells whether it has been applied."),
					has_offsets(admission) ?
						errhint(
							"Send whole transactions to one partition, or move past this one's COMMIT with repl_set_position() and repair its tables with repl_refresh().") :
						errhint(RESEND_HINT));
		admit_standalone(admission, change);
		return;
	}

	if (!bookmark_count_change(bookmark,
							   digest_with(admission, bookmark, change)))
	{
		count_outcome(&admission->counts, change, OUTCOME_DUPLICATE);
		return;
	}
	change->position = bookmark->current;
	change->committed_at = bookmark->current_committed_at;
	change->xid = bookmark->current_xid;
	if (bookmark->current_is_echo)
		change->flags |= CHANGE_ECHO;
	admit_unless_echo(admission, change);
}

static void
report_commit(const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("COMMIT does not fit the changes before it"),
			errdetail_internal("%s", detail), errhint(RESEND_HINT));
}

static void
commit_position(Admission *admission, Bookmark *bookmark, const Change *commit)
{
	const Window *window = admission->window;
	Position position = commit->position.kind != POSITION_NONE ?
							commit->position :
							bookmark->current;

	if (position.kind == POSITION_NONE)
		return;
	if (bookmark->current.kind == POSITION_NONE)
	{
		if (!check_order(admission, bookmark, position))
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
	bookmark_advance(bookmark, position,
					 commit->committed_at ? commit->committed_at :
											bookmark->current_committed_at);

	/* The exact position is known only now. */
	for (int i = window->length - 1;
		 i >= 0 && change_awaits_commit(window->changes[i]); i--)
		window->changes[i]->position = position;
}

static void
admit_commit(Admission *admission, Bookmark *bookmark, Change *commit)
{
	if (!bookmark->in_transaction)
	{
		if (commit->position.kind != POSITION_NONE &&
			check_order(admission, bookmark, commit->position))
			report_commit("No BEGIN came before it.");
		return;
	}

	if (!position_is_covered(bookmark->current, bookmark->position))
	{
		commit_position(admission, bookmark, commit);
		admission->rechecks_are_due |= bookmark->has_rechecks;
		bookmark_set_rechecks(bookmark, false);
		enter_window(admission, commit);
	}
	bookmark_end_transaction(bookmark);
}

static void
admit_in_transaction(Admission *admission, Bookmark *bookmark, Change *change)
{
	if (change->kind == CHANGE_BEGIN)
		admit_begin(admission, bookmark, change);
	else if (change->kind == CHANGE_COMMIT)
		admit_commit(admission, bookmark, change);
	else if (change->kind == CHANGE_ORIGIN)
		bookmark_set_echo(bookmark, change->flags & CHANGE_ECHO);
	else
		admit_row(admission, bookmark, change);
}

static void
report_cut_transaction(void)
{
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("a call with lsns must hold whole source transactions"),
			errdetail(
				"Only the LSN of a COMMIT is a position, so every row needs its BEGIN and COMMIT in the same call."),
			errhint(WHOLE_TRANSACTIONS_HINT));
}

/* A second transaction with the same LSN would pass for a duplicate. */
static Position
take_message_lsn(Admission *admission)
{
	if (admission->lsn_is_taken)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg(
					"one element of \"lsns\" cannot serve several transactions"),
				errhint(
					"Pass the messages as text[] or bytea[], each with its own LSN."));
	admission->lsn_is_taken = admission->message_lsn.kind != POSITION_NONE;
	return admission->message_lsn;
}

/* Keep a transaction back until its COMMIT tells where it stands. */
static void
await_commit(Admission *admission, Change *change)
{
	List *changes = lappend(admission->awaiting_commit, change);
	Change *begin = linitial(changes);
	Bookmark unstored = {0};
	Bookmark *bookmark;

	if ((change->kind == CHANGE_BEGIN) != (change == begin))
		report_cut_transaction();
	admission->awaiting_commit = change->kind == CHANGE_COMMIT ? NIL : changes;
	if (change->kind != CHANGE_COMMIT)
		return;

	if (change->position.kind == POSITION_NONE)
		change->position = take_message_lsn(admission);
	if (begin->position.kind == POSITION_NONE)
		begin->position = change->position;
	begin->committed_at = change->committed_at;
	begin->xid = Max(begin->xid, change->xid);
	bookmark = begin->position.kind == POSITION_NONE ?
				   &unstored :
				   admission_bookmark(admission);
	foreach_ptr (Change, member, changes)
	{
		CHECK_FOR_INTERRUPTS();
		member->flags |= change->flags & (CHANGE_SHOWS_ORIGIN | CHANGE_ECHO);
		member->transaction = change->transaction;
		admit_in_transaction(admission, bookmark, member);
	}
}

/* Add a decoded change to the window, or count it as a duplicate or an echo. */
void
admit(Admission *admission, Change *change)
{
	bool framed = change->flags & CHANGE_FRAMED;
	bool repeated = admission->is_repeated;
	bool waits = admission->awaiting_commit != NIL ||
				 admission->message_lsn.kind != POSITION_NONE ||
				 (change->kind == CHANGE_BEGIN && !framed);

	if (framed && !waits && !repeated && change->kind != CHANGE_BEGIN &&
		admission_bookmark(admission)->held_truncates)
		foreach_ptr (Change, truncate,
					 resume_truncates(admission->bookmark, change->record))
			admit(admission, truncate);
	if (change->kind < CHANGE_BEGIN)
		change->number = ++admission->nchanges;
	if (change->kind < CHANGE_BEGIN && admission->explains)
	{
		change->report = palloc0(sizeof(Report));
		admission->reported = lappend(admission->reported, change);
	}

	if (has_offsets(admission))
		change->position = (Position){POSITION_NONE};
	if (repeated)
	{
		check_commit_time(admission, change);
		if (change->kind < CHANGE_BEGIN)
			count_outcome(&admission->counts, change, OUTCOME_DUPLICATE);
	}
	else if (waits)
		await_commit(admission, change);
	else if (framed)
		admit_in_transaction(admission, admission_bookmark(admission), change);
	else
		admit_standalone(admission, change);
}

/*
 * Does the window end a transaction for which an earlier call stored deferred
 * checks?  It says so only once.
 */
bool
admit_take_rechecks(Admission *admission)
{
	bool are_due = admission->rechecks_are_due;

	admission->rechecks_are_due = false;
	return are_due;
}

/* Call after the last change, before the last window is applied. */
void
admit_finish(Admission *admission)
{
	if (admission->awaiting_commit != NIL)
		report_cut_transaction();
	if (admission->bookmark && admission->bookmark->in_transaction &&
		!admission->explains)
		hold_truncates(admission->window, admission->bookmark);
}
