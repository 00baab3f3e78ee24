/*
 * mirror.c
 *		Run the DDL that a reading calls for, or block what cannot be followed.
 *
 * Each object has its own transaction, in which its statements, its stored
 * definition and any load that they call for commit together.  So a thousand tables
 * fit in the lock table, and a new enum label can be used by the next object.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "apply/route.h"
#include "policy/policy.h"
#include "source/mirror.h"
#include "source/worker.h"
#include "subtransaction.h"
#include "target/target.h"

/*
 * Begin a transaction in which no load ends or parks, and nobody else writes
 * the record.  The follower's commit ends it.
 */
void
mirror_transaction_begin(Mirror *mirror)
{
	mirror->follower->begin(mirror->follower);
	MemoryContextSwitchTo(mirror->context);
	hold_stream_still(mirror->stream);
	stream_lock(mirror->stream, STREAM_LOCK_RECORD, 0, ExclusiveLock);

	/* The next position that is flushed takes this along. */
	follower_commit_lazily();
}

/* Let no load remove the rows that another table keeps of a partition that has gone. */
static void
refuse_repair(const Subject *subject, const Definition *before)
{
	const Mirror *mirror = subject->mirror;
	const Stream *stream = stream_get(mirror->stream);
	Oid holder = mirror_holder_of(mirror, before);
	ErrorData error = {.sqlerrcode = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE};

	if (!OidIsValid(holder) || holder == before->target ||
		definition_is_dormant(before) ||
		(subject->after && subject->after->parent == before->parent) ||
		option_choice(&stream->options, OPT_ON_DROP) != CHOICE_KEEP)
		return;
	error.message =
		psprintf("it keeps the rows of partition %s, which the source has detached or dropped",
				 quote_qualified_identifier(before->name.schema,
											before->name.name));
	error.hint =
		psprintf("Only if those rows are to be deleted: CALL repl_load(%s, ARRAY[%s::regclass]);",
				 quote_literal_cstr(mirror->stream),
				 quote_literal_cstr(qualified_name(holder)));
	load_impose(mirror->stream, holder, STEP_REFUSED, &error);
}

/* Values may be given up only if a load will bring them back: some, or all of them. */
static void
check_may_lose_values(const Subject *subject, Oid relid, bool loses_all)
{
	const DdlPlan *plan = subject->plan;
	bool is_wanted = false;
	Options options;

	stream_table_options(plan->of.stream, relid, &options);
	foreach_ptr (const ObservedTable, seen, subject->mirror->reading->tables)
		if (list_member_oid(reading_family(seen), subject->oid))
			is_wanted |= !seen->shape.has_all_kinds || !seen->shape.has_truncate;
	foreach_ptr (const char, name, column_names_by_number(relid))
		is_wanted |= loses_all && name && !name_is_kept(name) &&
					 !item_named(plan->of.before, ITEM_COLUMN, name) &&
					 !item_named(plan->of.after, ITEM_COLUMN, name);
	foreach_ptr (const StoredLoad, load,
				 loads_around(subject->mirror->stream, relid))
		is_wanted |= load->step == STEP_REFUSED;
	is_wanted |= loses_all && keeping_option(&options);
	is_wanted |= options.value[OPT_DELETED_COLUMN] ||
				 option_names(&options, OPT_DELTA_COLUMNS) != NIL;
	if (is_wanted || option_choice(&options, OPT_ON_TRUNCATE) == CHOICE_SKIP ||
		table_is_shared(relid, subject->mirror->stream))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s has values that the source lacks",
					   qualified_name(relid)));
}

/* An option may name a column that has just been dropped. */
static void
check_options(const char *name, Oid relid)
{
	const Stream *stream = stream_get(name);
	Workspace ws;
	Options options;
	Rules rules;

	stream_table_options(stream, relid, &options);
	workspace_init(&ws, (WorkspaceArgs){0});
	workspace_enter(&ws);
	(void) rules_open_table(&ws, relid, &options, stream, &rules);
	workspace_close(&ws);
}

/* Has a load read rows, or parked changes, that would no longer fit their table? */
static bool
is_outdated_by_reshaping(const char *stream, const StoredLoad *load)
{
	if (load->step == STEP_TIGHTEN ||
		(load->step == STEP_CATCH_UP && load->boundary == InvalidXLogRecPtr))
		return parked_exist_for(stream, load->relid);
	return load_is_parked(load) && load->step != STEP_BLOCKED;
}

/* Run a table's statements, with its loads out of the way.  Returns its target. */
static Oid
run_table_plan(Subject *subject)
{
	const char *stream = subject->mirror->stream;
	DdlPlan *plan = subject->plan;
	Oid old = plan->of.target;
	Oid top =
		definitions_top_target(stream, OidIsValid(old) || !plan->of.parent ?
										   old :
										   plan->of.parent->target);
	bool reloads_top = false;
	Oid target = InvalidOid;

	foreach_oid (relid, plan->emptied)
		check_may_lose_values(subject, relid, true);
	if (subject->force == FORCE_NULLING && OidIsValid(old))
		check_may_lose_values(subject, old, false);
	foreach_ptr (const StoredLoad, load, loads_around(stream, top))
	{
		loads_interrupt(stream, load);
		reloads_top |= plan->reshapes && is_outdated_by_reshaping(stream, load);
	}
	plan_run(plan);
	if (plan->had_before)
		plan_note_inheritance(plan);
	if (subject->after)
		target = route_by_name(stream_get(stream), plan->reached.name);
	if (OidIsValid(old) && old != target)
		table_load_forget(stream, old);
	if (reloads_top && (top != old || old == target))
		load_impose(stream, top, STEP_PLAN, NULL);
	subject->needs_load |= reloads_top;
	if (OidIsValid(target) && old == target && plan->reshapes &&
		!plan->had_before)
		check_options(stream, target);
	return target;
}

/* A load may have dropped indexes, which DDL has to find. */
static void
restore_indexes(const Subject *subject, const Definition *before)
{
	const char *stream = subject->mirror->stream;

	if (before == NULL || !OidIsValid(before->target) ||
		(subject->after &&
		 strcmp(before->fingerprint, subject->after->fingerprint) == 0) ||
		!deferred_indexes_exist(stream, before->target))
		return;
	foreach_ptr (const StoredLoad, load, loads_around(stream, before->target))
		loads_interrupt(stream, load);
	indexes_build_all(stream, before->target);
}

static void
log_outcome(const Subject *subject, const Definition *before, Oid target)
{
	const DdlPlan *plan = subject->plan;
	const char *stream = subject->mirror->stream;

	if (plan && plan->now != NIL)
		subject_log(subject,
					subject->needs_load ? SCHEMA_LOADED : SCHEMA_APPLIED,
					plan->now, plan->now_words, NULL);
	else if (before && (before->is_blocked ||
						(before->is_open && !(plan && plan->later))))
		schema_change_close(stream, subject->oid, target,
							subject_is_as_logged(before, subject->after));
}

static void
store_outcome(Subject *subject, const Definition *before, Oid target)
{
	Mirror *mirror = subject->mirror;
	DdlPlan *plan = subject->plan;
	Definition *outcome = NULL;

	subject->target = target;
	if (plan && OidIsValid(target))
		plan_number_columns(plan, target);
	if (subject->after || (plan && plan->is_unfinished))
	{
		outcome =
			subject_outcome(subject, plan ? &plan->reached : subject->after);
		outcome->is_open |= before && before->is_open;
		outcome->is_open =
			plan && !definition_is_dormant(outcome) &&
			(outcome->is_open || plan->later != NIL || plan->is_unfinished);
		if (plan && plan->is_partial)
			outcome->fingerprint = "detached";
	}
	log_outcome(subject, before, target);
	mirror_store(mirror, subject->oid, outcome);
}

/* Follow a subject, or raise an error. */
static void
follow_subject(void *arg)
{
	Subject *subject = arg;
	const char *stream = subject->mirror->stream;
	const Definition *before =
		id_map_get(&subject->mirror->followed, subject->oid);
	bool is_table = !subject->is_enum;
	int guc_level = ddl_begin();
	Oid target = InvalidOid;
	DdlPlan *plan;

	PushActiveSnapshot(GetTransactionSnapshot());
	restore_indexes(subject, before);
	if (before && is_table)
		refuse_repair(subject, before);
	plan = subject->plan = subject_plan(subject);
	if (plan)
	{
		subject->needs_load = plan->needs_load;
		subject->lacks_rights = true;
		subject_check_claim(subject);
		if (plan->now != NIL || plan->later != NIL)
			plan_check_rights(plan);
		plan_vet(plan);
		plan_check_adoptions(plan);
		subject->lacks_rights = false;
		if (is_table)
			target =
				plan->now != NIL ? run_table_plan(subject) : plan->of.target;
		else
			plan_run(plan);

		/* The changes of a blocked table with no target have been passed over. */
		subject->needs_load |=
			before && before->is_blocked && !OidIsValid(before->target);
		foreach_oid (relid, subject->needs_load && OidIsValid(target) &&
									subject->after->is_published ?
								lappend_oid(plan->emptied, target) :
								NIL)
			load_impose(stream, relid, STEP_PLAN, NULL);
	}
	store_outcome(subject, before, target);
	PopActiveSnapshot();
	AtEOXact_GUC(false, guc_level);
}

/* Where the changes of a blocked object wait; InvalidOid if it has none to park. */
static Oid
parking_place(const Mirror *mirror, const Definition *blocked)
{
	if (blocked->kind == DEFINITION_ENUM ||
		(id_map_get(&mirror->current, blocked->oid) == NULL &&
		 !OidIsValid(blocked->parent)))
		return InvalidOid;
	return definitions_top_target(mirror->stream,
								  mirror_holder_of(mirror, blocked));
}

static void
block(Subject *subject, const ErrorData *error)
{
	Mirror *mirror = subject->mirror;
	const Definition *before = id_map_get(&mirror->followed, subject->oid);
	const DdlPlan *plan = subject->plan;
	bool is_new =
		subject->after && (before == NULL || (plan && plan->of.before == NULL));
	Definition *outcome =
		subject_outcome(subject, is_new ? subject->after : before);

	outcome->is_blocked = true;
	if (definition_is_dormant(outcome))
		outcome->fingerprint = subject->after->fingerprint;
	mirror_store(mirror, subject->oid, outcome);
	subject_log(subject, SCHEMA_BLOCKED,
				plan ? list_concat_copy(plan->now, plan->later) : NIL,
				plan ? list_concat_copy(plan->now_words, plan->later_words) :
					   NIL,
				error);
	if (OidIsValid(parking_place(mirror, outcome)))
		load_impose(mirror->stream, parking_place(mirror, outcome),
					STEP_BLOCKED, error);
}

static ErrorData *
attempt(Subject *subject, Force force)
{
	ErrorData *error;

	subject->force = force;
	subject->lacks_rights = false;
	error = try_in_subtransaction(follow_subject, subject);
	if (error)
		subject->target = InvalidOid;
	if (error && error_is_transient(error))
		ReThrowError(error);
	return error;
}

/* Has a new partition failed for the partitions that the target has of its own? */
static bool
has_no_room(const Subject *subject, const ErrorData *error)
{
	const Definition *parent = subject->plan ? subject->plan->of.parent : NULL;

	return (error->sqlerrcode == ERRCODE_INVALID_OBJECT_DEFINITION ||
			error->sqlerrcode == ERRCODE_CHECK_VIOLATION) &&
		   parent && OidIsValid(parent->target) &&
		   has_own_partitions(subject->mirror, parent->target);
}

/* Try harder, and then block the subject for the error of the gentle attempt. */
static void
insist(Subject *subject, const ErrorData *error)
{
	DdlPlan *gentle = subject->plan;
	bool may_force = gentle && !subject->lacks_rights;

	subject->is_unmirrored = has_no_room(subject, error);
	if (subject->is_unmirrored && attempt(subject, FORCE_NONE) == NULL)
		return;
	subject->is_unmirrored = false;
	if (may_force && (attempt(subject, FORCE_NULLING) == NULL ||
					  attempt(subject, FORCE_EMPTYING) == NULL))
		return;
	subject->plan = gentle;
	block(subject, error);
}

/* Go through subjects, and list those that are not done. */
static List *
make_pass(Mirror *mirror, const List *subjects, bool insists)
{
	List *failed = NIL;

	foreach_ptr (Subject, subject, subjects)
	{
		ErrorData *error = NULL;

		mirror_transaction_begin(mirror);
		subject->plan = NULL;
		if (!subject_is_let_go(subject))
			error = attempt(subject, FORCE_NONE);

		/* No table can help an enum, and tables must know if theirs is blocked. */
		if (error && (insists || subject->is_enum))
			insist(subject, error);
		else if (error || (subject->plan && subject->plan->is_partial))
			failed = lappend(failed, subject);
		mirror->follower->commit(mirror->follower);
		MemoryContextSwitchTo(mirror->context);
	}
	return failed;
}

static void
exchange_namesakes(Mirror *mirror)
{
	foreach_oid (oid, mirror_exchange_namesakes(mirror))
	{
		const Definition *followed = id_map_get(&mirror->followed, oid);
		const Definition *after = id_map_get(&mirror->current, oid);

		if (after == NULL || !after->is_published)
			continue;
		load_impose(mirror->stream, followed->target, STEP_PLAN, NULL);
		schema_change_log(mirror->stream,
						  &(SchemaChange){after, followed->target,
										  mirror->reading->ended,
										  "replaced by another table of its name",
										  NULL, SCHEMA_LOADED});
	}
}

/* Have the tables loaded that nothing blocks any longer. */
static void
unblock_tables(Mirror *mirror, const List *subjects)
{
	List *blocked = NIL;

	foreach_ptr (const Subject, subject, subjects)
	{
		const Definition *followed = id_map_get(&mirror->followed, subject->oid);

		if (followed && followed->is_blocked)
			blocked = lappend_oid(blocked, parking_place(mirror, followed));
	}
	table_loads_unblock(mirror->stream, blocked);
}

/*
 * Follow all that a reading shows, and route its tables anew.  Call this in a
 * transaction, which it replaces by another.
 */
void
mirror_apply(Follower *follower, Reading *reading)
{
	MemoryContext context =
		context_create(follower->inspection.context, "replapply mirror");
	Mirror mirror;
	List *subjects;
	List *left;
	int count;

	MemoryContextSwitchTo(context);
	mirror = mirror_begin(stream_get(follower->stream), reading, follower);
	follower->commit(follower);
	mirror_transaction_begin(&mirror);
	exchange_namesakes(&mirror);
	left = subjects = mirror_subjects(&mirror);
	follower->commit(follower);

	/* One object may free the name, or make the parent, that another needs. */
	do
	{
		count = list_length(left);
		left = make_pass(&mirror, left, false);
	} while (left != NIL && list_length(left) < count);
	while (left != NIL)
		left = make_pass(&mirror, left, true);

	mirror_transaction_begin(&mirror);
	unblock_tables(&mirror, subjects);
	follower->commit(follower);
	follower->begin(follower);
	MemoryContextDelete(context);
	reading_reroute(stream_get(follower->stream), reading);
}
