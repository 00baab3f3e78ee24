/*
 * batch.c
 *		Apply a run of whole source transactions in one local transaction.
 *
 * A batch holds the locks of all of its transactions, so by waiting it could
 * close a deadlock that none of them would. It therefore gives up any wait long
 * before deadlock_timeout, and its transactions are applied one at a time.
 */
#include "postgres.h"

#include "replication/logicalproto.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "catalog/progress.h"
#include "format/plugin.h"
#include "source/skipping.h"
#include "subtransaction.h"

/* A batch holds its row locks, so it is not to run much longer than this. */
#define BATCH_MS 200

/* Under a backlog, a pause this short does not mean that the source is quiet. */
#define LINGER_MS 10
#define BACKLOG_MS 1000

#define WAIT_MS 200
#define MESSAGES_PER_POLL 1000

/* Beyond this, most descriptions are likely to be of tables that have gone. */
#define MAX_DESCRIPTION_BYTES ((Size) 16 * 1024 * 1024)

typedef struct Batch
{
	Follower *follower;
	Span first;
	Session *session;
	Watch watch;
	Skipping skipping;
	OutcomeCounts counts;
	XLogRecPtr received; /* the end of the last whole transaction */
	bool is_joined;		 /* it has begun a second transaction */
	bool wrote;
	bool wrote_remotely;
	bool quiet; /* it ended for lack of input */
} Batch;

/* How long ago the source committed what it is sending, by its own clock. */
static int64
source_delay(const Batch *batch, TimestampTz committed_at)
{
	return Max(0, batch->follower->receiver.sent_at - committed_at);
}

static bool
next_transaction(Batch *batch, Span *message)
{
	Receiver *receiver = &batch->follower->receiver;

	if (receiver_next(receiver, message))
		return true;
	if (source_delay(batch, batch->session->admission->bookmark->committed_at) >
		BACKLOG_MS * INT64CONST(1000))
	{
		receiver_wait(receiver, LINGER_MS);
		if (receiver_next(receiver, message))
			return true;
	}
	batch->quiet = true;
	return false;
}

static bool
is_long_enough(const Batch *batch, TimestampTz started)
{
	const Follower *follower = batch->follower;

	if (follower->applied < follower->singly_until)
		return true;
	if (follower->commit_at > follower->applied &&
		batch->received >= follower->commit_at)
		return true;
	return (follower->once && batch->received >= follower->goal) ||
		   TimestampDifferenceExceeds(started, GetCurrentTimestamp(), BATCH_MS);
}

/* In a long batch, somebody may be about to look for a deadlock with it. */
static void
limit_lock_waits(TimestampTz started)
{
	int limit = TimestampDifferenceExceeds(started, GetCurrentTimestamp(),
										   DeadlockTimeout / 2) ?
					1 :
					Max(1, DeadlockTimeout / 10);

	if (LockTimeout == 0 || LockTimeout > limit)
		(void) set_config_option("lock_timeout", psprintf("%d", limit),
								 PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
								 true, 0, false);
}

static void
feed_transactions(Batch *batch)
{
	Follower *follower = batch->follower;
	const Bookmark *bookmark = admission_bookmark(batch->session->admission);
	TimestampTz started = GetCurrentTimestamp();
	Span message = batch->first;

	for (int64 count = 1;; count++)
	{
		bool ends = message.len > 0 && message.data[0] == LOGICAL_REP_MSG_COMMIT;

		message = watch_message(&batch->watch, message);
		if (unlikely(batch->watch.has_parked))
			applier_note_parking(batch->session->applier);
		batch->watch.has_parked = false;

		/* The receiver uses its buffer again. */
		message.data = memcpy(MemoryContextAlloc(batch->session->window->context,
												 message.len),
							  message.data, message.len);
		session_feed(batch->session, message, true, (Position){POSITION_NONE});
		if (count == 1 && bookmark->in_transaction)
		{
			progress_set(PROGRESS_BEHIND_SINCE,
						 started - source_delay(batch,
												bookmark->current_committed_at));
			progress_set(PROGRESS_SOURCE_END,
						 (int64) Max(follower->source_end,
									 bookmark->current.low));
		}
		if (count % MESSAGES_PER_POLL == 0)
		{
			receiver_keep_alive(&follower->receiver);
			if (batch->is_joined)
				limit_lock_waits(started);
			if (follower->poll)
				follower->poll(follower);
		}

		if (ends)
			batch->received = bookmark->position.low;
		if (ends || !bookmark->in_transaction)
		{
			if (is_long_enough(batch, started) ||
				!next_transaction(batch, &message))
				return;
			if (!batch->is_joined)
				limit_lock_waits(started);
			batch->is_joined = true;
		}
		else
		{
			while (!receiver_next(&follower->receiver, &message))
				receiver_wait(&follower->receiver, WAIT_MS);
		}
	}
}

/* A SessionRequest's adapt. */
static bool
adapt_change(void *arg, Change *change)
{
	Batch *batch = arg;

	return watch_place(&batch->watch, change) &&
		   !skipping_takes(&batch->skipping, batch->session, &batch->watch,
						   change);
}

static void
apply_batch(void *arg)
{
	Batch *batch = arg;
	Follower *follower = batch->follower;
	SessionRequest request =
		{follower->stream,
		 .mode = {PURPOSE_APPLY, .reads_this_database = follower->same_database,
				  .is_watched = true, .keep_alive = receiver_read_ahead,
				  .keep_alive_arg = &follower->receiver},
		 .format = PLUGIN_FORMAT,
		 .follows = true,
		 .descriptions = &follower->descriptions,
		 .adapt = adapt_change,
		 .adapt_arg = batch};
	Session *session = batch->session = session_begin(&request);
	Bookmark *bookmark = admission_bookmark(session->admission);
	Bookmark before = *bookmark;
	const int64 *counts = batch->counts.of;

	PushActiveSnapshot(GetTransactionSnapshot());
	batch->watch = watch_begin(session->stream, follower);
	feed_transactions(batch);
	batch->counts = session_finish(session).counts;
	if (counts[OUTCOME_FAILED] > 0)
		misfit_check_queued(&batch->watch, batch->received);
	watch_end(&batch->watch, session->applier->skipped);
	skipping_end(&batch->skipping, follower, batch->received);
	batch->wrote_remotely =
		session->applier->ws.has_run_code && transaction_writes_remotely();
	PopActiveSnapshot();

	/* Storing a position for every echo would itself echo, for ever. */
	batch->wrote = batch->skipping.count > 0;
	for (Outcome outcome = 0; outcome <= OUTCOME_FAILED; outcome++)
		batch->wrote |= outcome != OUTCOME_FILTERED && counts[outcome] > 0;
	if (bookmark_knows_commit_times(bookmark))
		follower->newest_commit_at =
			Max(follower->newest_commit_at, bookmark->newest_commit_at);
	if (batch->wrote)
		follower_note_commit_times(follower, bookmark);
	else
		*bookmark = before;
}

/*
 * Raise a batch's error.  If it will come again, first find the one transaction
 * that it is about, and leave word of that for repl_skip().
 */
static void
report_failure(Batch *batch, const Change *failed, ErrorData *error)
{
	Follower *follower = batch->follower;
	bool is_stoppage = !error_is_transient(error) &&
					   batch->watch.first_position != InvalidXLogRecPtr;

	if (is_stoppage && batch->is_joined &&
		follower->singly_until <= follower->applied)
	{
		follower->singly_until = Max(batch->received, follower->applied + 1);
		return;
	}
	misfit_add_proposal(stream_get(follower->stream), failed, error);
	if (!is_stoppage)
		ReThrowError(error);
	skipping_note_failure(&batch->watch, batch->session);
	if (follower->once)
		counters_add_to_stream(follower->stream, COUNT_ERRORS, 1);
	error = error_copy_to(follower->context, error);
	follower->commit(follower);
	ReThrowError(error);
}

/* Read the slot again, and commit the good transactions before the bad one. */
static void
handle_failure(Batch *batch, ErrorData *error)
{
	Follower *follower = batch->follower;
	XLogRecPtr good = batch->received;
	const Change *failed = NULL;

	if (batch->session && batch->session->applying)
	{
		good = batch->session->applier->progress.applied_through.low;
		failed = batch->session->applier->current;
	}
	if (batch->watch.has_given_up)
		misfit_see_to_given_up(&batch->watch);
	else if (batch->is_joined &&
			 (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
			  error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED))
		follower->singly_until = batch->received;
	else if (good > follower->applied &&
			 error->sqlerrcode != ERRCODE_QUERY_CANCELED)
		follower->commit_at = good;
	else if (!misfit_is_seen_to(&batch->watch, failed, error))
		report_failure(batch, failed, error);
	follower->stale = true;
	follower->commit(follower);
}

/*
 * Apply and commit a batch.  Returns true if it ended because nothing more was
 * waiting.
 */
bool
follower_apply_batch(Follower *follower, Span first)
{
	Batch batch = {follower, first, .received = follower->applied};
	ErrorData *error;

	progress_set(PROGRESS_BEHIND_SINCE, GetCurrentTimestamp());
	if (follower_begin(follower) == NULL)
		return false;
	error = try_in_subtransaction(apply_batch, &batch);
	if (error)
	{
		handle_failure(&batch, error);
		return false;
	}

	follower->applied = Max(follower->applied, batch.received);
	follower->duplicates += batch.counts.of[OUTCOME_DUPLICATE];
	follower->filtered += batch.counts.of[OUTCOME_FILTERED];
	if (MemoryContextMemAllocated(follower->descriptions.context, false) >
		MAX_DESCRIPTION_BYTES)
	{
		MemoryContextReset(follower->descriptions.context);
		follower->descriptions = (IdMap){follower->descriptions.context};
	}
	if (batch.watch.has_sighted)
		inspection_hasten(follower);
	if (batch.wrote)
	{
		follower->idle_delay_ms = MIN_IDLE_DELAY_MS;
		follower_note_progress(follower);
		follower_commit(follower, batch.received, batch.wrote_remotely);
	}
	else
		follower->commit(follower);
	return batch.quiet;
}
