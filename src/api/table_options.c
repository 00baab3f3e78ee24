/*
 * table_options.c
 *		Set and reset the options of a table.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "api/option_args.h"
#include "catalog/store.h"
#include "policy/policy.h"

PG_FUNCTION_INFO_V1(repl_set_table);
PG_FUNCTION_INFO_V1(repl_reset_table);

enum
{
	ARG_TARGET,
	ARG_STREAM,
	ARG_OPTION_NAMES /* of repl_reset_table() */
};

/* The streams that the edit bears on. */
static List *
streams_argument(FunctionCallInfo fcinfo)
{
	List *streams = NIL;
	StoreResult names;

	if (!PG_ARGISNULL(ARG_STREAM))
	{
		char *name = stream_argument(fcinfo, ARG_STREAM);

		stream_lock(name, STREAM_LOCK_EDIT, 0, ShareLock);
		return list_make1(stream_get(name)->name);
	}
	names = store_sql("SELECT name FROM replapply.streams ORDER BY name <> $1",
					  DEFAULT_STREAM);
	for (uint64 i = 0; i < names.nrows; i++)
		streams = lappend(streams, names.rows[i][0]);
	return streams;
}

static void
store_edit(FunctionCallInfo fcinfo, Oid relid, const OptionEdit *edit)
{
	const char *stream =
		PG_ARGISNULL(ARG_STREAM) ? "" : text_argument(fcinfo, ARG_STREAM);

	store_sql("INSERT INTO replapply.table_options AS t VALUES ($1, $2::oid, $4::jsonb)"
			  " ON CONFLICT (stream, relation) DO UPDATE SET options = (t.options - $3::text[]) || excluded.options",
			  stream, oid_text(relid), edit->removed, edit->added);

	/* Remember which ignored columns exist, so as to notice a rename. */
	store_sql("UPDATE replapply.table_options SET options = (options - 'ignored_here') ||"
			  " coalesce((SELECT jsonb_build_object('ignored_here', coalesce(jsonb_agg(attname), '[]')) FROM pg_attribute"
			  " WHERE attrelid = relation AND attnum > 0 AND lower(attname) IN (SELECT lower(jsonb_array_elements_text(options -> 'ignore_columns')))"
			  " HAVING options ? 'ignore_columns'), '{}')"
			  " WHERE stream = $1 AND relation = $2::oid AND ($4::jsonb ? 'ignore_columns' OR 'ignore_columns' = ANY ($3::text[]))",
			  stream, oid_text(relid), edit->removed, edit->added);
	store_sql("DELETE FROM replapply.table_options WHERE stream = $1 AND relation = $2::oid AND options = '{}'",
			  stream, oid_text(relid));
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
	ListCell *cell;

	foreach (cell, stream->renamed)
	{
		const TableOptions *other = lfirst(cell);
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

Datum
repl_set_table(PG_FUNCTION_ARGS)
{
	Oid relid = owned_table_argument(fcinfo, AccessShareLock);
	List *streams = streams_argument(fcinfo);
	OptionEdit edit = option_edit_from_arguments(fcinfo, SCOPE_TABLE);
	ListCell *cell;

	/* A source draws another table's rows, on future streams too. */
	if (edit.given.value[OPT_SOURCE] && !PG_ARGISNULL(ARG_STREAM))
		stream_require_owner(stream_get(linitial(streams)));
	else if (edit.given.value[OPT_SOURCE] && !superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg(
					"must be superuser to set a table's source for every stream"),
				errhint("Name a stream that you own."));

	store_edit(fcinfo, relid, &edit);
	foreach (cell, streams)
		check_options(stream_get(lfirst(cell)), relid, &edit.given);
	PG_RETURN_VOID();
}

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
