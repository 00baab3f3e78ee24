/*
 * table_options.c
 *		Set and reset the options of a table.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "api/args.h"
#include "catalog/extension.h"
#include "policy/policy.h"

PG_FUNCTION_INFO_V1(repl_set_table);
PG_FUNCTION_INFO_V1(repl_reset_table);

enum
{
	ARG_TARGET,
	ARG_STREAM,
	ARG_OPTION_NAMES /* of repl_reset_table() */
};

/* List the names of the streams that the edit bears on. */
static List *
streams_argument(FunctionCallInfo fcinfo)
{
	char *name;

	extension_require_current();
	if (PG_ARGISNULL(ARG_STREAM))
		return stream_names();
	name = stream_argument(fcinfo, ARG_STREAM);
	stream_lock(name, STREAM_LOCK_EDIT, 0, ShareLock);
	return list_make1(stream_get(name)->name);
}

static void
store_edit(FunctionCallInfo fcinfo, Oid relid, const OptionEdit *edit)
{
	const char *stream = text_argument(fcinfo, ARG_STREAM);

	table_options_edit(stream ? stream : EVERY_STREAM, relid, edit->removed,
					   edit->added);
}

static void
check_version_rule(const Rules *rules, const Options *given, Conflict conflict)
{
	Choice rule = option_choice(given, conflict);

	if ((rule == CHOICE_NEWEST || rule == CHOICE_OLDEST) && rules->version < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s => '%s' needs a version_column",
					   conflict_name(conflict), choice_name(rule)),
				errhint("Set version_column first, or in the same call."));
}

static void
check_source_is_free(const Stream *stream, Oid relid, const Options *given)
{
	List *parts = option_names(given, OPT_SOURCE);

	foreach_ptr (const TableOptions, other, stream->renamed)
	{
		List *others = option_names(&other->options, OPT_SOURCE);

		if (other->relid != relid && list_length(others) == list_length(parts) &&
			strcmp(linitial(others), linitial(parts)) == 0 &&
			strcmp(llast(others), llast(parts)) == 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("source table %s already has a target on stream \"%s\"",
						   option_text(given, OPT_SOURCE), stream->name),
					errdetail("Its changes go to table \"%s\".",
							  get_rel_name(other->relid)));
	}
}

static void
check_options(const Stream *stream, Oid relid, const Options *given)
{
	Workspace ws;
	Options options;
	Rules rules;

	stream_table_options(stream, relid, &options);
	workspace_init(&ws, (WorkspaceArgs){0});
	workspace_enter(&ws);
	(void) rules_open_table(&ws, relid, &options, stream, &rules);
	workspace_close(&ws);

	check_version_rule(&rules, given, OPT_INSERT_EXISTS);
	check_version_rule(&rules, given, OPT_UPDATE_DIFFERS);
	check_source_is_free(stream, relid, given);
}

/* Set a table's options for one stream or for all, and check the result. */
Datum
repl_set_table(PG_FUNCTION_ARGS)
{
	Oid relid = owned_table_argument(fcinfo, AccessShareLock);
	List *streams = streams_argument(fcinfo);
	OptionEdit edit = option_edit_from_arguments(fcinfo, SCOPE_TABLE);

	/* A source draws another table's rows, on future streams too. */
	if (edit.given.value[OPT_SOURCE] && !PG_ARGISNULL(ARG_STREAM))
		stream_require_owner(stream_get(linitial(streams)));
	else if (edit.given.value[OPT_SOURCE] && !superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg(
					"must be superuser to set a table's source for every stream"),
				errhint("Name a stream that you own."));

	store_edit(fcinfo, relid, &edit);
	foreach_ptr (const char, name, streams)
		check_options(stream_get(name), relid, &edit.given);
	PG_RETURN_VOID();
}

/* Remove a table's options for one stream, or those that hold for all. */
Datum
repl_reset_table(PG_FUNCTION_ARGS)
{
	Oid relid = owned_table_argument(fcinfo, AccessShareLock);
	OptionEdit edit =
		option_edit_from_names(fcinfo, ARG_OPTION_NAMES, SCOPE_TABLE);

	(void) streams_argument(fcinfo);
	store_edit(fcinfo, relid, &edit);
	PG_RETURN_VOID();
}
