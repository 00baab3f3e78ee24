/*
 * run.c
 *		Apply a run of admitted changes, in order.
 *
 * A run is first attempted in a way that is faster but may fail for no fault of
 * the changes. If it does, it is undone and applied the plain way, so that the
 * outcome and any error are the same.
 */
#include "postgres.h"

#include "apply/applier.h"
#include "storage/write.h"

/* Fewer changes than this do not repay a subtransaction. */
#define MIN_BUFFERED_CHANGES 32

/* Why an attempt may fail where a plain one would not. */
typedef enum Risk
{
	RISK_NONE,
	RISK_BUFFERING, /* its writes are buffered, and checked late */

	/*
	 * An update, or SQL, cannot be taken back as a speculative insert can.  If
	 * it loses a race for its key, the second attempt meets the winner's row.
	 */
	RISK_RACE
} Risk;

typedef struct Attempt
{
	Applier *applier;
	const Run *run;
	bool is_race; /* the run is one change that races for its key */
	bool catches; /* an error is returned, and so all of it needs a subtransaction */
	Risk risk;
	int next_unit; /* where to look for blockers again */
	RunResult result;
} Attempt;

static RunResult attempt_run(Applier *applier, const Run *run, Risk risk);

static void
run_deferred(Attempt *attempt, void (*run)(Workspace *ws))
{
	Applier *applier = attempt->applier;

	if (applier->ws.deferred.done == applier->ws.deferred.count)
		return;
	applier->checking_deferred = attempt->result.failed_deferred = true;
	run(&applier->ws);
	applier->checking_deferred = attempt->result.failed_deferred = false;
}

/* How many truncates from here on are taken as one statement. */
static int
count_truncates(Change **changes, int count)
{
	int n = 1;

	while (n < count && changes[n]->kind == CHANGE_TRUNCATE &&
		   !((changes[n]->flags ^ changes[0]->flags) & CHANGE_RESTART_IDENTITY))
		n++;
	return n;
}

/*
 * How many changes from here on are applied or queued together, with their
 * COMMIT.
 */
int
unit_length(const Applier *applier, Change **changes, int count)
{
	int n = 0;

	Assert(count > 0);
	if (!applier->keeps_transactions || change_is_standalone(changes[0]))
		return changes[0]->kind == CHANGE_TRUNCATE ?
				   count_truncates(changes, count) :
				   1;
	while (n < count && !change_is_standalone(changes[n]))
		if (changes[n++]->kind == CHANGE_COMMIT)
			break;
	return n;
}

/* Does the next change start a unit that must wait behind a queued change? */
static bool
is_blocked(Attempt *attempt)
{
	Applier *applier = attempt->applier;
	RunResult *result = &attempt->result;
	Change **changes = attempt->run->changes;
	MemoryContext previous = CurrentMemoryContext;

	if (likely(applier->blockers.hash == NULL) || applier->mode.load ||
		attempt->is_race || result->done < attempt->next_unit)
		return false;
	attempt->next_unit =
		result->done + unit_length(applier, changes + result->done,
								   attempt->run->count - result->done);
	for (int i = result->done; i < attempt->next_unit && result->blocker == 0 &&
							   changes[i]->kind != CHANGE_COMMIT;
		 i++)
	{
		CHECK_FOR_INTERRUPTS();
		result->culprit = applier->current = changes[i];
		MemoryContextReset(applier->ws.row_context);
		MemoryContextSwitchTo(applier->ws.row_context);
		result->blocker = blocker_of(applier, changes[i]);
		MemoryContextSwitchTo(previous);
	}

	if (result->blocker && !applier->keeps_failures)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("change must wait behind failed change %lld",
					   (long long) result->blocker),
				errhint(
					"Mend the cause that repl_failed shows and call repl_retry(), or set on_error => 'queue'."));
	result->culprit = applier->current = NULL;
	return result->blocker != 0;
}

static void
apply_next(Attempt *attempt)
{
	Applier *applier = attempt->applier;
	Change **next = attempt->run->changes + attempt->result.done;
	int left = attempt->run->count - attempt->result.done;
	int count = 1;

	workspace_step(&applier->ws);
	if ((*next)->kind == CHANGE_COMMIT)
	{
		applier_expect_commit(applier, *next);
		run_deferred(attempt, deferred_run);
		applier_pass_commit(applier, *next);
	}
	else if ((*next)->kind == CHANGE_TRUNCATE)
	{
		count = count_truncates(next, left);
		apply_truncates(applier, next, count);
	}
	else
	{
		/*
		 * While writes are buffered, a lost race already leads to a second
		 * attempt.
		 */
		applier->current = *next;
		if (!apply_row_change(applier, next, left,
							  attempt->is_race || applier->ws.buffer.active))
		{
			applier_leave(applier);
			(void) attempt_run(applier, &(Run){next, 1}, RISK_RACE);
			applier_enter(applier);
		}
	}
	applier->current = NULL;
	attempt->result.done += count;
}

/*
 * Apply the rest of the run, up to a blocked unit.  Where an error is to be
 * raised, buffering stops with the first user code, and so does the attempt:
 * after a failure that code would run twice.  Where an error is to be caught,
 * no deferred check is left for later, when its change could not be undone.
 */
static void
apply_changes(void *arg)
{
	Attempt *attempt = arg;
	Applier *applier = attempt->applier;
	const Run *run = attempt->run;
	bool only_while_buffering =
		attempt->risk == RISK_BUFFERING && !attempt->catches;

	applier_enter(applier);
	if (attempt->risk == RISK_BUFFERING)
		write_buffer_begin(&applier->ws);
	while (attempt->result.done < run->count &&
		   (applier->ws.buffer.active || !only_while_buffering) &&
		   !is_blocked(attempt))
		apply_next(attempt);
	if (attempt->catches &&
		(attempt->result.blocker ? !run->leaves_checks : !run->goes_on))
		run_deferred(attempt, deferred_run);
	applier_leave(applier);
}

/* Say which change an error is about. */
static RunResult
blame(const Attempt *attempt, ErrorData *error)
{
	RunResult result = attempt->result;

	result.error = error;
	if (!result.failed_deferred && !result.culprit &&
		result.done < attempt->run->count)
		result.culprit = attempt->run->changes[result.done];
	result.culprit_number = result.culprit ? result.culprit->number :
											 attempt->applier->ws.change_number;
	return result;
}

/* The attempt loop: try the run with the risk, and if that fails, without. */
static RunResult
attempt_run(Applier *applier, const Run *run, Risk risk)
{
	const Attempt plain = {applier, run, risk == RISK_RACE,
						   applier->keeps_failures && risk != RISK_RACE};
	Attempt attempt = plain;

	attempt.risk = risk;
	while (attempt.risk != RISK_NONE || attempt.catches)
	{
		ErrorData *error = applier_try(applier, apply_changes, &attempt);
		bool collided = error && error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION;

		if (error == NULL)
			break;
		if (error_is_environmental(error) || (attempt.is_race && !collided))
			ReThrowError(error);
		if (collided)
			write_buffer_note_collision();
		if (attempt.risk == RISK_NONE)
			return blame(&attempt, error);
		attempt = plain;
		attempt.result.buffering_failed = risk == RISK_BUFFERING;
	}

	attempt.risk = RISK_NONE;
	if (!attempt.catches && attempt.result.done < run->count)
		apply_changes(&attempt);
	return attempt.result;
}

/*
 * Apply changes, from outside the workspace.  With keeps_failures it stops at a
 * blocked unit, and an error undoes the run and is returned.  Otherwise either
 * one is raised.
 */
RunResult
apply_run(Applier *applier, Run run)
{
	bool buffers = shortcuts_enabled && applier->writes && !run.unbuffered &&
				   run.count >= MIN_BUFFERED_CHANGES &&
				   !applier->ws.defers_uniqueness;
	RunResult result = {run.count};

	if (!buffers || !apply_by_table(applier, &run))
		result =
			attempt_run(applier, &run, buffers ? RISK_BUFFERING : RISK_NONE);
	Assert(result.error || result.blocker || result.done == run.count);
	return result;
}

/*
 * Run one of the pending deferred checks.  The enclosing attempt must be
 * undone.
 */
RunResult
apply_one_check(Applier *applier, int64 index)
{
	Assert(applier->keeps_failures && applier->undo_floor >= 0);
	deferred_list_set_pending(&applier->ws.deferred, index, index + 1);
	return apply_run(applier, (Run){0});
}

/*
 * Run the deferred checks that are left, and close the tables.  If their source
 * transaction goes on, uniqueness checks are stored for the call that ends it.
 * Returns whether any were.
 */
bool
applier_finish(Applier *applier, const char *partition, bool goes_on)
{
	Workspace *ws = &applier->ws;
	bool stored = false;

	if (ws->deferred.done < ws->deferred.count)
	{
		applier_enter(applier);
		run_deferred(&(Attempt){applier},
					 goes_on ? deferred_run_triggers : deferred_run);
		applier_leave(applier);
		stored = goes_on &&
				 deferred_save_rechecks(ws, applier->stream->name, partition);
	}
	workspace_close(ws);
	return stored;
}
