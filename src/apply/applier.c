/*
 * applier.c
 *		The state of one call's applying.
 */
#include "postgres.h"

#include "utils/acl.h"

#include "apply/applier.h"

/*
 * Make an applier in the current memory context, with the current user's
 * rights.
 */
Applier *
applier_create(const Stream *stream, const ApplyMode *mode)
{
	const Options *options = &stream->options;
	Applier *applier = palloc_copy((Applier){
		stream,
		*mode,
		.writes = mode->purpose != PURPOSE_READ,
		.keeps_failures =
			mode->purpose == PURPOSE_APPLY ?
				option_choice(options, OPT_ON_ERROR) == CHOICE_QUEUE :
				mode->purpose != PURPOSE_READ,
		.keeps_transactions =
			mode->purpose != PURPOSE_EXPLAIN &&
			option_choice(options, OPT_QUEUE_UNIT) == CHOICE_TRANSACTION,
		.context = CurrentMemoryContext,
		.undo_floor = -1,
		.blockers = {CurrentMemoryContext},
		.boundaries = {CurrentMemoryContext},
		.kept_changes = {CurrentMemoryContext},
	});

	workspace_init(&applier->ws,
				   (WorkspaceArgs){option_choice(options, OPT_FIRE_TRIGGERS) ==
									   CHOICE_ALL,
								   boundaries_cover, applier_keep_change, applier,
								   mode->keep_alive, mode->keep_alive_arg});
	return applier;
}

/* Raise an error unless the role may apply changes on the stream. */
void
applier_check_rights(const Applier *applier, Oid role)
{
	const Stream *stream = applier->stream;

	if (role != applier->ws.scope.user && GetUserNameFromId(role, true) == NULL)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("the role that sent a failed change has been dropped"),
				errhint("Take the change over with repl_edit_failed()."));
	stream_require_use_by(stream, role);
	if (applier->writes && !applier->ws.args.fire_all && !superuser_arg(role) &&
		pg_parameter_aclcheck("session_replication_role", role, ACL_SET) !=
			ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg(
					"permission denied to set parameter \"session_replication_role\""),
				errdetail("Stream \"%s\" has fire_triggers => 'replica', which bypasses triggers and foreign keys.",
						  stream->name),
				errhint(
					"GRANT SET ON PARAMETER session_replication_role to the role. Set fire_triggers => 'all' on the stream only if no trigger or cascade here repeats what the source sends."));
}

/*
 * Enter the workspace.  Tables may be opened and used only until
 * applier_leave().
 */
void
applier_enter(Applier *applier)
{
	bool fresh = applier->ws.context == NULL;

	workspace_enter(&applier->ws);
	if (fresh)
	{
		applier->tables_by_name = applier->tables_by_oid =
			(IdMap){applier->ws.context};
		applier->last_route = NULL;
		applier->counted_tables = NIL;
		applier->log = NULL;
	}
}

/*
 * Leave the workspace.  The tables' counts join the current subtransaction
 * here.
 */
void
applier_leave(Applier *applier)
{
	foreach_ptr (Table, table, applier->counted_tables)
	{
		counters_add(applier->stream->name, table->target->relid,
					 &table->counters);
		table->counters = (Counters){0};
		table->counted = false;
	}
	list_free(applier->counted_tables);
	applier->counted_tables = NIL;
	if (applier->log)
		conflict_log_close(applier->log);
	applier->log = NULL;
	workspace_leave(&applier->ws);

	/* Within an attempt, a failure would bring finished checks back. */
	if (applier->undo_floor < 0 &&
		applier->ws.deferred.done == applier->ws.deferred.count)
		deferred_list_set_pending(&applier->ws.deferred, 0, 0);
}

/* Count what became of a change. */
void
applier_count(Applier *applier, const Change *change, Outcome outcome)
{
	count_outcome(&applier->progress.counts, change, outcome);
}

/* Name the source transaction whose deferred checks are about to run. */
void
applier_expect_commit(Applier *applier, const Change *commit)
{
	applier->ending = commit->position;
}

/* Note that each change up to this COMMIT is applied or queued. */
void
applier_pass_commit(Applier *applier, const Change *commit)
{
	Assert(commit->kind == CHANGE_COMMIT);
	applier->progress.applied_through = commit->position;
}
