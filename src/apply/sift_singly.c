/*
 * sift_singly.c
 *		Apply a group of changes of which each is queued by itself.
 *
 * Deferred checks run once, after the whole group, so that its changes may
 * satisfy them together. If any fail, every change that is to blame is noted,
 * and the group is rolled back and done again without those. Noting them all
 * in one pass keeps the cost in proportion to their number.
 */
#include "postgres.h"

#include "apply/queue.h"

/*
 * Leaving a change out can make the checks of another fail, and so on down a
 * chain, at the cost of a pass for each link.  After this many passes, each
 * change has to pass its checks at once.
 */
#define MAX_JOINT_PASSES 16

typedef struct Sifting
{
	Session *session;
	const ChangeGroup *group;
	bool may_give_up;
	bool checks_each;
	IdMap rejected; /* by a change's number, the error of its deferred check */
	int64 nrejected;
	bool abandoned; /* the pass was, as against failing with an error to raise */
} Sifting;

/* Note that a deferred check failed.  Returns false if that is nothing new. */
static bool
reject(Sifting *sifting, int64 number, const ErrorData *error)
{
	if (number == 0 || id_map_get(&sifting->rejected, number))
		return false;
	id_map_put(&sifting->rejected, number,
			   queue_copy_error(sifting->session, error));
	sifting->nrejected++;
	return true;
}

static void
abandon_pass(Sifting *sifting)
{
	sifting->abandoned = true;
	run_abandon();
}

/* The place of the first rejected change from start on, or else count. */
static int
next_rejected(const Sifting *sifting, Change **changes, int start, int count)
{
	while (start < count &&
		   !id_map_get(&sifting->rejected, changes[start]->number))
		start++;
	return start;
}

/* Queue the unit that these changes start with, and return its length. */
static int
keep_first(Session *session, Change **changes, int count, const Cause *cause)
{
	ChangeGroup unit = {changes, .count = unit_length(session, changes, count)};

	/* A refresh's extra row is no change that could be kept. */
	if (session->handler && changes[0]->kind != CHANGE_INSERT)
	{
		Assert(cause->error != NULL);
		ReThrowError(cause->error);
	}
	queue_keep(session, &unit, cause);
	return unit.count;
}

/* Apply changes of which none is rejected, and queue those that fail. */
static void
sift_unrejected(Sifting *sifting, Change **changes, int count)
{
	Session *session = sifting->session;
	bool shortcuts = true;

	check_stack_depth();
	while (count > 0)
	{
		Run run = {session, changes, count, .goes_on = !sifting->checks_each,
				   .leaves_checks = true};
		ErrorData *error;
		int done;

		if (sifting->checks_each)
			run.count = unit_length(session, changes, count);
		error = run_to_failure(&run, &shortcuts);
		done = run.done;

		if (error && run.failed_deferred && sifting->checks_each &&
			run.culprit_number == changes[0]->number)
			done = 0;
		else if (error && run.failed_deferred)
		{
			if (!reject(sifting, run.culprit_number, error))
				ReThrowError(error);
			abandon_pass(sifting);
		}
		else if (error)
			sift_unrejected(sifting, changes, done);

		if (error || run.blocker)
			done += keep_first(session, changes + done, count - done,
							   &(Cause){error, run.culprit_number, run.blocker});
		changes += done;
		count -= done;
	}
}

static void
sift_block(void *arg, Change **changes, int count)
{
	Sifting *sifting = arg;

	for (int done = 0; done < count;)
	{
		int next = next_rejected(sifting, changes, done, count);
		Cause cause = {0};

		sift_unrejected(sifting, changes + done, next - done);
		if (next == count)
			break;
		cause.culprit = changes[next]->number;
		cause.error = id_map_get(&sifting->rejected, cause.culprit);
		done = next + keep_first(sifting->session, changes + next, count - next,
								 &cause);
	}
}

/* Run the pending checks one at a time, and reject each change that fails one. */
static void
reject_all(Sifting *sifting)
{
	Session *session = sifting->session;
	DeferredList *deferred = &session->ws.deferred;
	int count = deferred->count;
	int64 before = sifting->nrejected;

	for (int i = deferred->done; i < count; i++)
	{
		Run checks = {session};
		ErrorData *error;

		deferred->done = i;
		deferred->count = i + 1;
		error = run_guarded(&checks);
		if (error == NULL)
			continue;
		(void) reject(sifting, checks.culprit_number, error);
		FreeErrorData(error);

		/* That many are enough to overflow the queue. */
		if (sifting->nrejected - before > queue_limit(session))
			break;
	}
}

static void
make_pass(void *arg)
{
	Sifting *sifting = arg;
	Run checks = {sifting->session};
	int64 before = sifting->nrejected;
	ErrorData *error;

	group_visit(sifting->session, sifting->group, sift_block, sifting);
	error = sifting->group->goes_on ? NULL : run_guarded(&checks);
	if (error == NULL)
		return;
	if (!sifting->may_give_up)
	{
		reject_all(sifting);

		/* The check is of an earlier call's change, or of an extra row. */
		if (sifting->nrejected == before)
			ReThrowError(error);
	}
	abandon_pass(sifting);
}

/*
 * Apply or queue each change of the group.  With may_give_up, a deferred check
 * that fails makes it do nothing instead, and return false.
 */
bool
sift_singly(Session *session, const ChangeGroup *group, bool may_give_up)
{
	Sifting sifting = {session, group, may_give_up,
					   .rejected = {CurrentMemoryContext}};
	Queue *queue = session->queue;
	int64 waiting = queue->waiting;

	if (group->commit)
		session->ending = group->commit->position;
	for (int pass = 0;; pass++)
	{
		ErrorData *error;

		sifting.checks_each = pass >= MAX_JOINT_PASSES && !group->goes_on;
		sifting.abandoned = false;
		blockers_begin(queue);
		error = tables_try(session, make_pass, &sifting);
		blockers_end(queue, error != NULL);
		if (error == NULL)
			break;
		if (!sifting.abandoned)
			ReThrowError(error);
		queue->waiting = waiting;
		if (may_give_up)
			return false;
	}
	if (group->commit)
		session->applied_through = group->commit->position;
	return true;
}
