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

#include "miscadmin.h"

#include "apply/queue.h"

/* Is a transaction open that might yet have to be queued? */
bool
sift_awaits_commit(const Session *session)
{
	return session->keeps_failures && session->open_changes > 0 &&
		   (session->retries || session->open_changes <= queue_limit(session));
}

static bool
is_one_unit(const Session *session, const Change *first)
{
	return session->keeps_transactions && !change_is_standalone(first);
}

/* How many of the changes from here on are rows of one group. */
static int
count_rows(Change **changes, int count, bool standalone)
{
	int n = 0;

	while (n < count && changes[n]->kind != CHANGE_COMMIT &&
		   change_is_standalone(changes[n]) == standalone)
		n++;
	return n;
}

/* The group that these changes start with.  goes_on is that of the last one. */
static ChangeGroup
first_group(Change **changes, int count, bool standalone, bool goes_on)
{
	ChangeGroup group = {changes,
						 .count = count_rows(changes, count, standalone)};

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

/* The place of the change that an error is about, or -1 if it is not there. */
static int
find_culprit(const Run *run)
{
	Change **changes = run->changes;

	for (int i = 0; i < run->count; i++)
		if (changes[i]->kind != CHANGE_COMMIT &&
			(run->culprit ? changes[i] == run->culprit :
							changes[i]->number == run->culprit_number))
			return i;
	return -1;
}

static void
keep_transaction(Session *session, const ChangeGroup *group, const Cause *cause)
{
	/* Earlier windows have applied its start, since it is too long to queue. */
	if (session->partly_applied && group->changes == session->window)
		queue_report_full(session, cause);
	queue_keep(session, group, cause);
}

static void sift_range(Session *session, Change **changes, int count,
					   bool goes_on, bool may_spill);

/* Deal with a run that failed, through the group at fault.  Returns how far. */
static int
cut_at_failure(Session *session, const Run *run, ErrorData *error,
			   bool may_spill)
{
	int culprit = find_culprit(run);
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
	sift_range(session, run->changes, start, false, false);

	if (!is_one_unit(session, group.changes[0]))
	{
		may_spill &= end == run->count && group.commit == NULL;
		if (!sift_singly(session, &group, may_spill))
			spill_write(session, group.changes, group.count);
	}
	else if (culprit < 0)
		ReThrowError(error);
	else
		keep_transaction(session, &group, &(Cause){error, run->culprit_number});
	return end;
}

/* Queue the unit at which a run stopped.  Returns how far that reaches. */
static int
cut_at_blocker(Session *session, const Run *run)
{
	Change **changes = run->changes + run->done;
	int count = run->count - run->done;
	Cause cause = {.blocker = run->blocker};
	ChangeGroup unit;

	if (is_one_unit(session, changes[0]))
	{
		unit = first_group(changes, count, false, run->goes_on);
		keep_transaction(session, &unit, &cause);
	}
	else
	{
		unit = (ChangeGroup){changes,
							 .count = unit_length(session, changes, count)};
		queue_keep(session, &unit, &cause);
	}
	return run->done + group_length(&unit);
}

/*
 * goes_on leaves the last group's deferred checks for later.  may_spill lets
 * that group wait for more of its changes if the checks fail, as these may
 * satisfy them.
 */
static void
sift_range(Session *session, Change **changes, int count, bool goes_on,
		   bool may_spill)
{
	bool shortcuts = true;

	check_stack_depth();
	while (count > 0)
	{
		Run run = {session, changes, count, .goes_on = goes_on};
		ErrorData *error = run_to_failure(&run, &shortcuts);
		int done = run.done;

		if (error)
			done = cut_at_failure(session, &run, error, may_spill);
		else if (run.blocker)
			done = cut_at_blocker(session, &run);
		changes += done;
		count -= done;
	}
}

/* The rest of a transaction whose start an earlier call queued joins it. */
static bool
keep_continuation(Session *session, const ChangeGroup *group)
{
	Bookmark *bookmark = session->bookmark;
	int64 unit = bookmark ? bookmark->failed_unit : 0;

	if (unit == 0)
		return false;
	bookmark->failed_unit = 0;
	if (!session->keeps_transactions ||
		id_map_get(&session->queue->units, unit) == NULL)
		return false;
	queue_keep(session, group, &(Cause){.blocker = unit, .unit = unit});
	return true;
}

/* A try at a spilled transaction, in one subtransaction for all its blocks. */
typedef struct WholeAttempt
{
	Session *session;
	const ChangeGroup *group;
	bool stopped; /* for this cause, as against an error that is to be raised */
	Cause cause;
} WholeAttempt;

static void
try_block(void *arg, Change **changes, int count)
{
	WholeAttempt *attempt = arg;
	Run run = {attempt->session, changes, count, .goes_on = true,
			   .leaves_checks = true};
	bool shortcuts = true;
	ErrorData *error = run_to_failure(&run, &shortcuts);

	if (error == NULL && run.blocker == 0)
		return;
	attempt->stopped = true;
	attempt->cause =
		(Cause){.culprit = run.culprit_number, .blocker = run.blocker};
	if (error)
		ReThrowError(error);
	run_abandon();
}

static void
try_whole(void *arg)
{
	WholeAttempt *attempt = arg;
	Change *commit = attempt->group->commit;

	group_visit(attempt->session, attempt->group, try_block, attempt);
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
sift_spilled_transaction(Session *session, const ChangeGroup *group)
{
	WholeAttempt attempt = {session, group};
	ErrorData *error = tables_try(session, try_whole, &attempt);

	if (error == NULL)
		return;

	/* A check that an earlier call left is about no change that we could keep. */
	if (attempt.stopped && attempt.cause.blocker == 0)
	{
		attempt.cause.error = error;
		attempt.stopped = false;
		group_visit(session, group, look_for_culprit, &attempt);
	}
	if (!attempt.stopped)
		ReThrowError(error);
	queue_keep(session, group, &attempt.cause);
}

static void
sift_spill(Session *session, const ChangeGroup *rest)
{
	Spill *spill = session->spill;
	ChangeGroup group = {NULL, spill, spill->nchanges, rest->commit,
						 rest->goes_on};
	Change **window = session->window;
	int window_length = session->window_length;

	if (spill->standalone || !keep_continuation(session, &group))
	{
		if (spill->standalone || !session->keeps_transactions)
			(void) sift_singly(session, &group, false);
		else
			sift_spilled_transaction(session, &group);
	}
	session->window = window;
	session->window_length = window_length;
	spill_drop(session);
}

/*
 * Add the rest of the spilled group to it, and apply it unless more is to
 * come.  Returns how much of the window that took.
 */
static int
continue_spill(Session *session, bool more_follows)
{
	bool standalone = session->spill->standalone;
	ChangeGroup rest = first_group(session->window, session->window_length,
								   standalone, !standalone);

	spill_write(session, rest.changes, rest.count);
	if (rest.count < session->window_length || !more_follows ||
		!(standalone || sift_awaits_commit(session)))
		sift_spill(session, &rest);
	return group_length(&rest);
}

/* Apply, queue or spill every change of the window. */
void
sift_window(Session *session, bool more_follows)
{
	int start = session->spill ? continue_spill(session, more_follows) : 0;
	Change **changes = session->window + start;
	int count = session->window_length - start;
	int unfinished = 0;
	bool goes_on;

	if (more_follows && sift_awaits_commit(session))
		unfinished = (int) Min(count, session->open_changes);
	count -= unfinished;

	/* A refresh has its checks run only once it is down to writing rows. */
	goes_on = count > 0 && changes[count - 1]->kind != CHANGE_COMMIT &&
			  !change_is_standalone(changes[count - 1]);
	if (session->handler && session->handler_change_size == 0)
		goes_on = true;

	if (count > 0 && !change_is_standalone(changes[0]))
	{
		ChangeGroup first = first_group(changes, count, false, goes_on);

		if (keep_continuation(session, &first))
		{
			changes += group_length(&first);
			count -= group_length(&first);
		}
	}
	sift_range(session, changes, count, goes_on,
			   more_follows && !goes_on && unfinished == 0);
	spill_write(session, changes + count, unfinished);
}
