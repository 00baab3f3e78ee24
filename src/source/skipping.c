/*
 * skipping.c
 *		Note the change that stops a follower, and give it up if asked to.
 *
 * repl_skip() only leaves a request.  The follower reads the transaction
 * again, and logs the change as it commits the position after it.
 *
 * A change's label is its place in the transaction, and a hash of its values.
 * If the source should send something else in that place, nothing is skipped.
 */
#include "postgres.h"

#include "source/skipping.h"

static uint32
hash_image(uint32 hash, const Image *image)
{
	for (int i = 0; i < image->nfields; i++)
		hash = hash_combine(hash, span_hash(image->fields[i].value));
	return hash;
}

static char *
label_of(const Change *change)
{
	return psprintf(INT64_FORMAT " %s %08x", change->record,
					change_kind_name(change->kind),
					hash_image(hash_image(span_hash(change->table), &change->old),
							   &change->new));
}

static bool
is_skipped(const Stoppage *stoppage, const Change *change)
{
	foreach_ptr (const char, label,
				 stoppage->skips_all ? NIL : stoppage->skipped)
		if (strtoi64(label, NULL, 10) == change->record &&
			strcmp(label, label_of(change)) == 0)
			return true;
	return stoppage->skips_all;
}

/*
 * Number a decoded change within its transaction.  If it is to be given up, log
 * it and return true.
 */
bool
skipping_takes(Skipping *skipping, Session *session, const Watch *watch,
			   Change *change)
{
	const Stoppage *stoppage = &watch->follower->stoppage;
	const Bookmark *bookmark = session->admission->bookmark;
	Oid relid;

	if (change->kind == CHANGE_BEGIN)
		skipping->changes_read = 0;
	if (change->kind >= CHANGE_BEGIN)
		return false;
	change->record = ++skipping->changes_read;
	if (likely(stoppage->position != watch->transaction.position) ||
		!is_skipped(stoppage, change))
		return false;

	change->position = bookmark->current;
	change->committed_at = bookmark->current_committed_at;
	scratch_begin("replapply skipped change");
	relid = log_given_up(session->applier, change);
	scratch_end();
	if (!list_member_oid(skipping->tables, relid))
	{
		MemoryContext previous = MemoryContextSwitchTo(session->context);

		skipping->tables = lappend_oid(skipping->tables, relid);
		MemoryContextSwitchTo(previous);
	}
	skipping->count++;
	return true;
}

/* End a batch that has applied all up to a position. */
void
skipping_end(const Skipping *skipping, Follower *follower, XLogRecPtr received)
{
	counters_add_to_stream(follower->stream, COUNT_DISCARDED, skipping->count);
	foreach_oid (relid, skipping->tables)
		source_tables_unverify(follower->stream, relid);
	if (follower->stoppage.position != InvalidXLogRecPtr &&
		received > follower->stoppage.position)
	{
		stoppage_delete(follower->stream);
		follower->stoppage = (Stoppage){0};
	}
}

/* A deferred check is known by its change's number, if that is still in the window. */
static const Change *
failed_change(const Session *session)
{
	const Applier *applier = session->applier;
	const Window *window = session->window;

	for (int i = 0; applier->checking_deferred && i < window->length; i++)
		if (window->changes[i]->number == applier->ws.change_number &&
			window->changes[i]->kind != CHANGE_COMMIT)
			return window->changes[i];
	return session->applying ? applier->current : NULL;
}

/* Store, for repl_skip(), that a batch of one transaction has failed. */
void
skipping_note_failure(const Watch *watch, const Session *session)
{
	const Change *failed = failed_change(session);

	stoppage_store(watch->stream->name,
				   &(Stoppage){watch->transaction.position,
							   failed ? label_of(failed) : NULL,
							   failed ? describe_change(failed) : NULL});
}
