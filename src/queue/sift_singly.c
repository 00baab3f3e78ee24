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

#include "queue/queue.h"

/*
 * Leaving a change out can make the checks of another fail, and so on down a
 * chain, at the cost of a pass for each link.  After this many passes, each
 * change has to pass its checks at once.
 */
#define MAX_JOINT_PASSES 16

typedef struct Sifting
{
	Queue *queue;
	const ChangeGroup *group;
	bool may_give_up;
	bool checks_each;
	IdMap rejected; /* by a change's number, the error of its deferred check */
	int64 nrejected;
	bool abandoned; /* the pass was given up, and its error means nothing */
} Sifting;

/* Note that a deferred check failed.  Returns false if that is nothing new. */
static bool
reject(Sifting *sifting, int64 number, const ErrorData *error)
{
	if (number == 0 || id_map_get(&sifting->rejected, number))
		return false;
	id_map_put(&sifting->rejected, number,
			   queue_copy_error(sifting->queue, error));
	sifting->nrejected++;
	return true;
}

static void
abandon_pass(Sifting *sifting)
{
	sifting->abandoned = true;
	attempt_abandon();
}

/* The index of the first rejected change from start on, or else count. */
static int
next_rejected(const Sifting *sifting, Change **changes, int start, int count)
{
	while (start < count &&
		   !id_map_get(&sifting->rejected, changes[start]->number))
		start++;
	return start;
}

/* Apply changes of which none is rejected, and queue those that fail. */
static void
sift_unrejected(Sifting *sifting, Change **changes, int count)
{
	Queue *queue = sifting->queue;
	bool unbuffered = false;

	check_stack_depth();
	while (count > 0)
	{
		Run run = {changes,
				   sifting->checks_each ?
					   unit_length(queue->applier, changes, count) :
					   count,
				   unbuffered, .goes_on = !sifting->checks_each,
				   .leaves_checks = true};
		RunResult result = apply_run(queue->applier, run);
		int done = result.done;

		unbuffered |= result.buffering_failed;
		if (result.failed_deferred && sifting->checks_each &&
			result.culprit_number == changes[0]->number)
			done = 0;
		else if (result.failed_deferred)
		{
			if (!reject(sifting, result.culprit_number, result.error))
				ReThrowError(result.error);
			abandon_pass(sifting);
		}
		else if (result.error)
			sift_unrejected(sifting, changes, done);

		if (result.error || result.blocker)
			done +=
				queue_keep_first(queue, changes + done, count - done,
								 &(Cause){result.error, result.culprit_number,
										  result.blocker});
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
		done = next + queue_keep_first(sifting->queue, changes + next,
									   count - next, &cause);
	}
}

/*
 * Run the pending checks one at a time, and reject each change that fails one.
 */
static void
reject_all(Sifting *sifting)
{
	Queue *queue = sifting->queue;
	int64 count = queue->applier->ws.deferred.count;
	int64 before = sifting->nrejected;

	for (int64 i = queue->applier->ws.deferred.done; i < count; i++)
	{
		RunResult result = apply_one_check(queue->applier, i);

		if (result.error == NULL)
			continue;
		(void) reject(sifting, result.culprit_number, result.error);
		FreeErrorData(result.error);

		/* That many are enough to overflow the queue. */
		if (sifting->nrejected - before > queue_limit(queue))
			break;
	}
}

static void
make_pass(void *arg)
{
	Sifting *sifting = arg;
	int64 before = sifting->nrejected;
	ErrorData *error;

	group_visit(sifting->group, sift_block, sifting);
	error = sifting->group->goes_on ?
				NULL :
				apply_run(sifting->queue->applier, (Run){0}).error;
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
sift_singly(Queue *queue, const ChangeGroup *group, bool may_give_up)
{
	Sifting sifting = {queue, group, may_give_up,
					   .rejected = {CurrentMemoryContext}};

	if (group->commit)
		applier_expect_commit(queue->applier, group->commit);
	for (int pass = 0;; pass++)
	{
		ErrorData *error;

		sifting.checks_each = pass >= MAX_JOINT_PASSES && !group->goes_on;
		sifting.abandoned = false;
		error = applier_try(queue->applier, make_pass, &sifting);
		if (error == NULL)
			break;
		if (!sifting.abandoned)
			ReThrowError(error);
		if (may_give_up)
			return false;
	}
	if (group->commit)
		applier_pass_commit(queue->applier, group->commit);
	return true;
}
