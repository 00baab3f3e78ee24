/*
 * queue.c
 *		Apply a window, keeping what fails instead of raising it.
 *
 * The whole window is tried in one subtransaction. Only when that fails is it
 * cut at the unit that failed: what came before is done again, the unit is
 * kept, and the rest is tried as a whole once more.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "apply/queue.h"

/* A record whose table has no schema was resolved by its sender's path. */
Change *
queue_decode(const FailedChange *failed)
{
	Change *change = native_read_change(span_of(failed->record));

	change->queue_id = failed->id;
	change->sender = failed->sender;
	change->position = failed->position;
	if (change->schema.data == NULL)
		change->relid = failed->relid;
	return change;
}

/* Learn what waits.  What is about to be retried blocks nothing yet. */
void
queue_open(Session *session, const List *all, const List *retried)
{
	Queue *queue = session->queue =
		MemoryContextAllocZero(session->context, sizeof(Queue));
	Change **changes = palloc(list_length(all) * sizeof(Change *));
	int next_retried = 0;
	int count = 0;
	ListCell *cell;

	queue->context = session->context;
	queue->tables = queue->units = (IdMap){queue->context};
	queue->waiting = list_length(all);
	foreach (cell, all)
	{
		const FailedChange *failed = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (next_retried < list_length(retried) &&
			failed == list_nth(retried, next_retried))
			next_retried++;
		else
		{
			/* A call can meet only the rows of tables that it may open. */
			changes[count] = queue_decode(failed);
			if (retried == NIL)
				changes[count]->sender = InvalidOid;
			count++;
		}
		id_map_put(&queue->units, failed->unit, queue);
	}
	if (session->handler == NULL)
		blockers_add(session, changes, count, NULL);
}

/* A transaction is kept whole in the window, unless it could never be queued. */
bool
queue_wants_whole(const Session *session)
{
	return session->keeps_failures && session->open_changes > 0 &&
		   session->open_changes <=
			   option_integer(&session->stream->options, OPT_MAX_FAILED);
}

static int
count_rows(Change **changes, int count)
{
	return count - (count > 0 && changes[count - 1]->kind == CHANGE_COMMIT);
}

static void
report_full(const Session *session, const ErrorData *error, int64 blocker)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("stream \"%s\" would have more than max_failed (%lld) changes waiting",
				   session->stream->name,
				   (long long) option_integer(&session->stream->options,
											  OPT_MAX_FAILED)),
			error ?
				errdetail("The next failure is %s: %s",
						  unpack_sql_state(error->sqlerrcode), error->message) :
				errdetail("The next changes wait behind failed change %lld.",
						  (long long) blocker),
			errhint(
				"Mend the cause and call repl_retry(), discard changes with repl_discard(), or raise max_failed."));
}

/* Why a unit is kept: one change's error, or an earlier change. */
typedef struct Cause
{
	const Change *culprit;
	ErrorData *error;
	int64 blocker;
	int64 unit; /* to join, if its first changes are queued already */
} Cause;

static void
store_unit(Session *session, Change **changes, int count, const Cause *cause,
		   const Whereabouts *found)
{
	int guc_level = NewGUCNestLevel();

	pin_value_settings();
	for (int i = 0; i < count; i++)
	{
		const Change *change = changes[i];
		FailedChange failed = {change->queue_id,
							   cause->unit ? cause->unit : changes[0]->queue_id,
							   found[i].relid,
							   found[i].key,
							   native_record(change),
							   session->ws.user,
							   change->position};

		CHECK_FOR_INTERRUPTS();
		if (change == cause->culprit)
			failed.error = cause->error;
		else
			failed.blocked_by =
				cause->culprit ? cause->culprit->queue_id : cause->blocker;
		failed_insert(session->stream->name, &failed);
		id_map_put(&session->queue->units, failed.unit, session->queue);
		if (session->bookmark && session->bookmark->in_transaction &&
			session->keeps_transactions &&
			session->window[session->window_length - 1] == change &&
			!(change->flags & CHANGE_STANDALONE))
			session->bookmark->failed_unit = failed.unit;
	}
	AtEOXact_GUC(false, guc_level);
	session->queue->waiting += count;
}

static void
keep_unit(Session *session, Change **changes, int length, const Cause *cause)
{
	int count = count_rows(changes, length);
	bool is_new = count > 0 && changes[0]->queue_id == 0 && !session->explains;
	Whereabouts *found = palloc0(count * sizeof(Whereabouts));

	if (is_new && session->queue->waiting + count >
					  option_integer(&session->stream->options, OPT_MAX_FAILED))
		report_full(session, cause->error, cause->blocker);
	for (int i = 0; is_new && i < count; i++)
		changes[i]->queue_id = failed_next_id();
	if (!session->explains)
		blockers_add(session, changes, count, found);
	if (is_new)
		store_unit(session, changes, count, cause, found);

	for (int i = 0; i < count; i++)
	{
		Report *report = changes[i]->report;

		if (report && changes[i] == cause->culprit)
			report->error = cause->error;
		else if (report)
			*report = (Report){.relid = report->relid,
							   .blocked_by = cause->culprit ?
												 cause->culprit->queue_id :
												 cause->blocker};
		tally(session, changes[i], OUTCOME_FAILED);
	}
	if (count < length)
		session->applied_through = changes[count]->position;
}

/* The change that an error is about; a deferred check names it by number. */
static int
find_culprit(const Session *session, const Run *run, ErrorData *error)
{
	int culprit = run->done;

	if (run->failed_deferred)
		for (culprit = Min(run->done, run->count - 1); culprit >= 0; culprit--)
			if (run->changes[culprit]->kind != CHANGE_COMMIT &&
				run->changes[culprit]->number == session->ws.change_number)
				break;
	if (run->culprit)
		for (culprit = run->done; run->changes[culprit] != run->culprit;)
			culprit++;

	/* A refresh's extra row is no change that could be kept. */
	if (culprit < 0 ||
		(session->handler && run->changes[culprit]->kind != CHANGE_INSERT))
		ReThrowError(error);
	return culprit;
}

static void apply_range(Session *session, Change **changes, int count,
						bool goes_on);

/* Returns how many changes have been dealt with. */
static int
cut_at_failure(Session *session, const Run *run, ErrorData *error)
{
	int culprit = find_culprit(session, run, error);
	int start = 0;
	int length = unit_length(session, run->changes, run->count);

	while (start + length <= culprit)
	{
		start += length;
		length = unit_length(session, run->changes + start, run->count - start);
	}

	/* Earlier windows hold the start of this transaction, and are applied. */
	if (run->changes[start] == session->window[0] && session->spilled &&
		session->keeps_transactions)
		report_full(session, error, 0);
	apply_range(session, run->changes, start, false);
	keep_unit(session, run->changes + start, length,
			  &(Cause){run->changes[culprit], error});
	return start + length;
}

static void
apply_range(Session *session, Change **changes, int count, bool goes_on)
{
	bool shortcuts = true;

	check_stack_depth();
	while (count > 0)
	{
		Run run = {session, changes, count,
				   .shortcuts = shortcuts && shortcuts_pay(session, count),
				   .goes_on = goes_on};
		ErrorData *error = run_guarded(&run);
		int done = run.done;

		if (error && run.shortcuts)
		{
			shortcuts = false;
			continue;
		}
		if (error)
			done = cut_at_failure(session, &run, error);
		else if (run.blocker)
		{
			int length = unit_length(session, changes + done, count - done);

			if (changes[done] == session->window[0] && session->spilled &&
				session->keeps_transactions)
				report_full(session, NULL, run.blocker);
			keep_unit(session, changes + done, length,
					  &(Cause){.blocker = run.blocker});
			done += length;
		}
		changes += done;
		count -= done;
	}
}

/* The rest of a transaction whose start an earlier call queued joins it. */
static int
keep_continuation(Session *session, Change **changes, int count)
{
	Bookmark *bookmark = session->bookmark;
	int64 unit = bookmark ? bookmark->failed_unit : 0;
	int length;

	if (unit == 0 || (changes[0]->flags & CHANGE_STANDALONE))
		return 0;
	bookmark->failed_unit = 0;
	if (!session->keeps_transactions ||
		id_map_get(&session->queue->units, unit) == NULL)
		return 0;
	length = unit_length(session, changes, count);
	keep_unit(session, changes, length, &(Cause){.blocker = unit, .unit = unit});
	return length;
}

void
queue_apply(Session *session, Change **changes, int count)
{
	int kept = keep_continuation(session, changes, count);
	const Change *last = changes[count - 1];

	apply_range(session, changes + kept, count - kept,
				last->kind != CHANGE_COMMIT &&
					!(last->flags & CHANGE_STANDALONE));
}
