/*
 * proposals.c
 *		Propose DDL, and note how much of it a user has run.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "source/mirror.h"
#include "subtransaction.h"

/* Put an error in one text, for a view. */
static char *
error_in_words(const ErrorData *error)
{
	return psprintf("%s%s%s%s%s", error->message, error->detail ? "\n" : "",
					error->detail ? error->detail : "", error->hint ? "\n" : "",
					error->hint ? error->hint : "");
}

/* Log some of a subject's plan, with any reason for not running it. */
void
subject_log(const Subject *subject, SchemaOutcome outcome,
			const List *statements, const List *words,
			const ErrorData *objection)
{
	const Definition *followed =
		id_map_get(&subject->mirror->followed, subject->oid);
	Oid target = OidIsValid(subject->target) || followed == NULL ?
					 subject->target :
					 followed->target;
	SchemaChange change = {subject->after ? subject->after : followed,
						   get_rel_relkind(target) != '\0' ? target : InvalidOid,
						   subject->mirror->reading->ended,
						   words_text(words),
						   statements_text(statements),
						   outcome,
						   objection ? error_in_words(objection) : NULL};

	schema_change_log(subject->mirror->stream, &change);
}

/* Copy a definition, to be stored as what the reading has made of a subject. */
Definition *
subject_outcome(const Subject *subject, const Definition *definition)
{
	const Definition *before =
		id_map_get(&subject->mirror->followed, subject->oid);
	const Definition *after = subject->after;
	Definition *outcome = palloc_copy(*definition);
	bool is_changed = before ? !after || strcmp(before->fingerprint,
												after->fingerprint) != 0 :
							   subject->plan && subject->plan->now != NIL;

	outcome->changed_at = is_changed ? subject->mirror->reading->ended :
						  before	 ? before->changed_at :
									   InvalidXLogRecPtr;
	outcome->is_open = is_changed;
	outcome->is_blocked = false;
	if (after)
		outcome->fingerprint =
			after->is_published ? after->fingerprint : DORMANT;
	return outcome;
}

/*
 * See to a table that has gone, if its target is to stay as it is: because it
 * was no longer published, or because the table that has its name may yet be.
 */
bool
subject_is_let_go(Subject *subject)
{
	Mirror *mirror = subject->mirror;
	const Definition *before = id_map_get(&mirror->followed, subject->oid);
	bool is_shadowed = list_member_oid(mirror->reading->shadowed, subject->oid);
	Definition dormant;

	if (subject->after || !(is_shadowed || definition_is_dormant(before)))
		return false;
	dormant = *before;
	dormant.fingerprint = DORMANT;
	dormant.is_open = dormant.is_blocked = false;
	if (!is_shadowed || !definition_is_dormant(before))
		mirror_store(mirror, subject->oid, is_shadowed ? &dormant : NULL);
	schema_change_close(mirror->stream, subject->oid, InvalidOid, false);
	return true;
}

static void
make_plan(void *arg)
{
	Subject *subject = arg;

	subject->plan = subject_plan(subject);
}

static void
vet_plan(void *plan)
{
	plan_vet(plan);
}

/* A table that is locked here is left for the next inspection. */
static ErrorData *
try_for_now(void (*work)(void *arg), void *arg)
{
	ErrorData *error = try_in_subtransaction(work, arg);

	if (error && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error;
}

static void
store_proposal(Subject *subject)
{
	const DdlPlan *plan = subject->plan;
	Definition *outcome = subject_outcome(subject, &plan->unmoved);
	ErrorData *objection = try_for_now(vet_plan, subject->plan);

	outcome->is_open = true;
	mirror_store(subject->mirror, subject->oid, outcome);
	subject_log(subject, SCHEMA_PROPOSED,
				list_concat_copy(plan->now, plan->later),
				list_concat_copy(plan->now_words, plan->later_words), objection);
}

static void
propose(Subject *subject)
{
	Mirror *mirror = subject->mirror;
	const Definition *before = id_map_get(&mirror->followed, subject->oid);
	const Definition *after = subject->after;
	Definition *outcome = NULL;

	if (subject_is_let_go(subject) || try_for_now(make_plan, subject))
		return;
	if (subject->plan &&
		(subject->plan->now != NIL || subject->plan->later != NIL))
	{
		store_proposal(subject);
		return;
	}
	if (after)
	{
		outcome =
			subject_outcome(subject,
							subject->plan ? &subject->plan->reached : after);
		outcome->is_open = false;
	}
	mirror_store(mirror, subject->oid, outcome);
	if (before && (before->is_open || before->is_blocked))
		schema_change_close(mirror->stream, subject->oid,
							outcome ? outcome->target : InvalidOid,
							subject_is_as_logged(before, after));
}

/*
 * Propose what a reading calls for.  The caller holds STREAM_LOCK_RECORD.
 * Returns whether anything may have been written.
 */
bool
mirror_propose(const Stream *stream, const Reading *reading)
{
	Mirror mirror;
	int guc_level;

	if (!reading->has_news)
		return false;
	mirror = mirror_begin(stream, reading, NULL);

	/* Somebody may have stored a later reading meanwhile. */
	foreach_oid (oid, mirror.followed_oids)
		if (!reading_supersedes(reading,
								((Definition *) id_map_get(&mirror.followed, oid))
									->changed_at))
			return false;
	guc_level = ddl_begin();
	(void) mirror_exchange_namesakes(&mirror);
	foreach_ptr (Subject, subject, mirror_subjects(&mirror))
		propose(subject);
	AtEOXact_GUC(false, guc_level);
	return true;
}
