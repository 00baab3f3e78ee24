/*
 * outcome.h
 *		What became of a change, and the counts of that which a call returns.
 */
#ifndef REPLAPPLY_OUTCOME_H
#define REPLAPPLY_OUTCOME_H

#include "change.h"

typedef enum Outcome
{
	/* The columns of repl_apply()'s result, in order. */
	OUTCOME_APPLIED,
	OUTCOME_RESOLVED,
	OUTCOME_NOOP,
	OUTCOME_DUPLICATE,
	OUTCOME_FILTERED,
	OUTCOME_FAILED,

	/* Only in a load.  The first three are in the order of ChangeKind. */
	OUTCOME_INSERTED,
	OUTCOME_UPDATED,
	OUTCOME_DELETED,
	OUTCOME_UNCHANGED,
	OUTCOME_NONE, /* nothing to report, at least in this stage */

	OUTCOME_UNDECIDED /* never counted */
} Outcome;

typedef struct OutcomeCounts
{
	int64 of[OUTCOME_UNDECIDED];
} OutcomeCounts;

static inline void
count_outcome(OutcomeCounts *counts, const Change *change, Outcome outcome)
{
	Assert(outcome != OUTCOME_UNDECIDED);
	counts->of[outcome]++;
	if (change->report)
		change->report->outcome = outcome;
}

static inline const char *
outcome_name(Outcome outcome)
{
	static const char *const names[] = {"applied",	 "resolved", "noop",
										"duplicate", "filtered", "failed"};

	Assert(outcome <= OUTCOME_FAILED);
	return names[outcome];
}

/* Why the change was not applied, or NULL. */
static inline const char *
report_message(const Report *report)
{
	if (report->error)
		return report->error->message;
	return report->blocked_by ? psprintf("waits behind failed change %lld",
										 (long long) report->blocked_by) :
								NULL;
}

#endif
