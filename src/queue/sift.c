/*
 * sift.c
 *		Apply a window, queueing what fails instead of raising it.
 *
 * The whole window is tried in one subtransaction. Only when that fails is it
 * cut at the group that failed: what came before is done again, the group is
 * dealt with, and the rest is tried as a whole once more.
 *
 * A group that the window leaves unfinished waits in the spill for its end.
 */
#include "postgres.h"

#include "queue/queue.h"

/* Is a transaction open that might yet have to be queued? */
bool
sift_awaits_commit(const Queue *queue, const Window *window)
{
	return queue->applier->keeps_failures && window->open_changes > 0 &&
		   (queue->applier->mode.purpose == PURPOSE_RETRY ||
			window->open_changes <= queue_limit(queue));
}

static bool
is_one_unit(const Queue *queue, const Change *first)
{
	return queue->applier->keeps_transactions && !change_is_standalone(first);
}

/* The group that these changes start with.  goes_on is that of the last one. */
static ChangeGroup
first_group(Change **changes, int count, bool standalone, bool goes_on)
{
	ChangeGroup group = {changes};

	while (group.count < count && changes[group.count]->kind != CHANGE_COMMIT &&
		   change_is_standalone(changes[group.count]) == standalone)
		group.count++;
	if (group.count == count)
		group.goes_on = goes_on;
	else if (changes[group.count]->kind == CHANGE_COMMIT)
		group.commit = changes[group.count];
	return group;
}

static int
group_length(const ChangeGroup *group)
{
	return group->count + (group->commit != NULL);
}

/*
 * The index of the change that an error is about, or -1 if it is not in the
 * run.
 */
static int
find_culprit(const Run *run, const RunResult *result)
{
	Change **changes = run->changes;

	for (int i = 0; i < run->count; i++)
		if (changes[i]->kind != CHANGE_COMMIT &&
			(result->culprit ? changes[i] == result->culprit :
							   changes[i]->number == result->culprit_number))
			return i;
	return -1;
}

/* Put changes in the spill, to be applied with the rest of their group. */
static void
spill_changes(Queue *queue, Change **changes, int count)
{
	if (count == 0)
		return;
	if (queue->spill == NULL)
		queue->spill =
			spill_create(queue->applier, change_is_standalone(changes[0]));
	spill_write(queue->spill, changes, count);
}

static void
keep_transaction(Queue *queue, const ChangeGroup *group, const Cause *cause)
{
	/* Earlier windows have applied its start, since it is too long to queue. */
	if (queue->partly_applied && group->changes == queue->window->changes)
		queue_report_full(queue, cause);
	queue_keep(queue, group, cause);
}

static void sift_range(Queue *queue, Change **changes, int count, bool goes_on,
					   bool may_spill);

/* Deal with a run that failed, through the group at fault.  Returns how far. */
static int
cut_at_failure(Queue *queue, const Run *run, const RunResult *result,
			   bool may_spill)
{
	int culprit = find_culprit(run, result);
	int start = 0;
	int end = 0;
	ChangeGroup group = {0};

	/* A check that an earlier window left is one of the first group's. */
	while (end <= Max(culprit, 0))
	{
		start = end;
		group = first_group(run->changes + start, run->count - start,
							change_is_standalone(run->changes[start]),
							run->goes_on);
		end += group_length(&group);
	}
	sift_range(queue, run->changes, start, false, false);

	if (!is_one_unit(queue, group.changes[0]))
	{
		may_spill &= end == run->count && group.commit == NULL;
		if (!sift_singly(queue, &group, may_spill))
			spill_changes(queue, group.changes, group.count);
	}
	else if (culprit < 0)
		ReThrowError(result->error);
	else
		keep_transaction(queue, &group,
						 &(Cause){result->error, result->culprit_number});
	return end;
}

/* Queue the unit at which a run stopped.  Returns how far that reaches. */
static int
cut_at_blocker(Queue *queue, const Run *run, const RunResult *result)
{
	Change **changes = run->changes + result->done;
	int count = run->count - result->done;
	Cause cause = {.blocker = result->blocker};
	ChangeGroup unit;

	if (!is_one_unit(queue, changes[0]))
		return result->done + queue_keep_first(queue, changes, count, &cause);
	unit = first_group(changes, count, false, run->goes_on);
	keep_transaction(queue, &unit, &cause);
	return result->done + group_length(&unit);
}

/*
 * Apply or queue these changes.  goes_on leaves the last group's deferred
 * checks for later.  If those checks fail, may_spill lets the group wait for
 * more of its changes, which may satisfy them.
 */
static void
sift_range(Queue *queue, Change **changes, int count, bool goes_on,
		   bool may_spill)
{
	bool unbuffered = false;

	check_stack_depth();
	while (count > 0)
	{
		Run run = {changes, count, unbuffered, goes_on};
		RunResult result = apply_run(queue->applier, run);
		int done = result.done;

		unbuffered |= result.buffering_failed;
		if (result.error)
			done = cut_at_failure(queue, &run, &result, may_spill);
		else if (result.blocker)
			done = cut_at_blocker(queue, &run, &result);
		changes += done;
		count -= done;
	}
}

/* The rest of a transaction whose start an earlier call queued joins it. */
static bool
keep_continuation(Queue *queue, const ChangeGroup *group)
{
	Bookmark *bookmark = queue->bookmark;
	int64 unit = bookmark ? bookmark->failed_unit : 0;

	if (unit == 0)
		return false;
	bookmark_set_failed_unit(bookmark, 0);
	if (!queue->applier->keeps_transactions ||
		id_map_get(&queue->units, unit) == NULL)
		return false;
	queue_keep(queue, group, &(Cause){.blocker = unit, .unit = unit});
	return true;
}

/* A try at a spilled transaction, in one subtransaction for all its blocks. */
typedef struct WholeAttempt
{
	Queue *queue;
	const ChangeGroup *group;
	bool stopped; /* for this cause; any other error is to be raised */
	Cause cause;
} WholeAttempt;

static void
try_block(void *arg, Change **changes, int count)
{
	WholeAttempt *attempt = arg;
	RunResult result =
		apply_run(attempt->queue->applier,
				  (Run){changes, count, .goes_on = true, .leaves_checks = true});

	if (result.error == NULL && result.blocker == 0)
		return;
	attempt->stopped = true;
	attempt->cause =
		(Cause){.culprit = result.culprit_number, .blocker = result.blocker};
	if (result.error)
		ReThrowError(result.error);
	attempt_abandon();
}

static void
try_whole(void *arg)
{
	WholeAttempt *attempt = arg;
	Change *commit = attempt->group->commit;

	group_visit(attempt->group, try_block, attempt);
	if (commit)
		try_block(attempt, &commit, 1);
}

/* Set stopped if the cause's culprit is among these changes. */
static void
look_for_culprit(void *arg, Change **changes, int count)
{
	WholeAttempt *attempt = arg;

	for (int i = 0; i < count; i++)
		attempt->stopped |= changes[i]->number == attempt->cause.culprit;
}

static void
sift_spilled_transaction(Queue *queue, const ChangeGroup *group)
{
	WholeAttempt attempt = {queue, group};
	ErrorData *error = applier_try(queue->applier, try_whole, &attempt);

	if (error == NULL)
		return;

	/*
	 * A check that an earlier call left has no change here to queue.
	 */
	if (attempt.stopped && attempt.cause.blocker == 0)
	{
		attempt.cause.error = error;
		attempt.stopped = false;
		group_visit(group, look_for_culprit, &attempt);
	}
	if (!attempt.stopped)
		ReThrowError(error);
	queue_keep(queue, group, &attempt.cause);
}

static void
sift_spill(Queue *queue, const ChangeGroup *rest)
{
	Spill *spill = queue->spill;
	ChangeGroup group = {NULL, spill, spill->nchanges, rest->commit,
						 rest->goes_on};

	if (spill->standalone || !keep_continuation(queue, &group))
	{
		if (spill->standalone || !queue->applier->keeps_transactions)
			(void) sift_singly(queue, &group, false);
		else
			sift_spilled_transaction(queue, &group);
	}
	spill_drop(spill);
	queue->spill = NULL;
}

/*
 * Add the rest of the spilled group to it, and apply it unless more is to
 * come.  Returns how much of the window that took.
 */
static int
continue_spill(Queue *queue, bool more_follows)
{
	bool standalone = queue->spill->standalone;
	ChangeGroup rest = first_group(queue->window->changes, queue->window->length,
								   standalone, !standalone);

	spill_changes(queue, rest.changes, rest.count);
	if (rest.count < queue->window->length || !more_follows ||
		!(standalone || sift_awaits_commit(queue, queue->window)))
		sift_spill(queue, &rest);
	return group_length(&rest);
}

/* Apply, queue or spill every change of the window. */
void
sift_window(Queue *queue, const Window *window, Bookmark *bookmark,
			bool more_follows)
{
	const Applier *applier = queue->applier;
	int unfinished = 0;
	Change **changes;
	int count;
	bool goes_on;

	Assert(applier->keeps_failures && queue->is_loaded);
	queue->window = window;
	queue->bookmark = bookmark;
	count = window->length -
			(queue->spill ? continue_spill(queue, more_follows) : 0);
	changes = window->changes + window->length - count;
	if (more_follows && sift_awaits_commit(queue, window))
		unfinished = (int) Min(count, window->open_changes);
	count -= unfinished;

	/*
	 * A load's deferred checks wait for its last stage, which defers
	 * uniqueness.
	 */
	goes_on = (count > 0 && change_awaits_commit(changes[count - 1])) ||
			  (applier->mode.load && !applier->ws.defers_uniqueness);

	if (count > 0 && !change_is_standalone(changes[0]))
	{
		ChangeGroup first = first_group(changes, count, false, goes_on);

		if (keep_continuation(queue, &first))
		{
			changes += group_length(&first);
			count -= group_length(&first);
		}
	}
	sift_range(queue, changes, count, goes_on,
			   more_follows && !goes_on && unfinished == 0);
	spill_changes(queue, changes + count, unfinished);
	queue->partly_applied = window->open_changes > 0 && queue->spill == NULL;
}
