/*
 * table_options.c
 *		Set and reset the options of a table, and begin or end its history with them.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "api/args.h"
#include "apply/history.h"
#include "catalog/extension.h"
#include "catalog/sql.h"
#include "compat.h"
#include "refresh/reconcile.h"
#include "schema/history_table.h"
#include "source/record.h"

PG_FUNCTION_INFO_V1(repl_set_table);
PG_FUNCTION_INFO_V1(repl_reset_table);
PG_FUNCTION_INFO_V1(repl_keep_history);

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

static bool
have_same_deleted_column(const Options *a, const Options *b)
{
	return strcmp(quote_list(option_names(a, OPT_DELETED_COLUMN),
							 quote_literal_cstr),
				  quote_list(option_names(b, OPT_DELETED_COLUMN),
							 quote_literal_cstr)) == 0;
}

/* A history can't tell which rows exist unless all streams agree on it. */
static void
check_one_deleted_column(Oid relid, const Options *options)
{
	Options shared;

	if (options->value[OPT_HISTORY_TABLE] == NULL)
		return;
	shared_table_options(relid, &shared);
	if (shared.value[OPT_HISTORY_TABLE] &&
		!have_same_deleted_column(options, &shared))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("table %s cannot have a history and a deleted_column for one stream",
					   qualified_name(relid)),
				errhint("Set deleted_column for all streams."));
}

/* Another deleted_column changes which rows exist, so a history starts anew. */
static void
follow_deleted_column(Oid relid, const Options *before)
{
	const HistoryPeriod *current = history_current_period(relid);
	Options after;

	if (current == NULL)
		return;
	shared_table_options(relid, &after);
	if (!have_same_deleted_column(before, &after))
	{
		lock_table(relid, ShareRowExclusiveLock);
		history_begin(relid, current->table);
	}
}

/*
 * Store an edit for one stream, or with NULL for all.  A table whose mapping it
 * changes is no longer verified.
 */
static void
store_edit(const char *stream, const List *streams, Oid relid,
		   const OptionEdit *edit)
{
	Options *before = palloc(list_length(streams) * sizeof(Options));

	foreach_ptr (const char, name, streams)
		stream_table_options(stream_get(name), relid,
							 &before[foreach_current_index(name)]);
	table_options_edit(stream ? stream : EVERY_STREAM, relid, edit->removed,
					   edit->added);
	foreach_ptr (const char, name, streams)
	{
		Options after;

		stream_table_options(stream_get(name), relid, &after);
		check_one_deleted_column(relid, &after);
		if (options_map_otherwise(&before[foreach_current_index(name)], &after))
			source_tables_unverify(name, relid);
	}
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

/* Refuse a keeping_option() that some of a table's changes would get past. */
static void
check_may_keep(Oid relid, const char *option)
{
	const char *writer = two_way_writer(relid);

	if (get_rel_relispartition(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("partition %s cannot have a %s of its own",
					   qualified_name(relid), option),
				errhint("Set it on %s.", qualified_name(root_table(relid))));
	if (writer)
		refuse_keeping(relid, option, writer);
}

static void
check_history_table(Oid relid, Oid table)
{
	Oid former = history_target_of(table);

	if (!compat_owns_table(table, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(table));
	if (table == relid || (OidIsValid(former) && former != relid))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("table %s cannot hold the history of table %s",
					   qualified_name(table), qualified_name(relid)),
				table == relid ? 0 :
								 errdetail("It holds that of table %s.",
										   qualified_name(former)));
	for (int i = 0; i < HISTORY_COLUMNS; i++)
		(void) history_column_for(table, history_columns[i].name,
								  history_columns[i].type);
}

/* Begin a period of a table's history.  The options must have been checked. */
static void
begin_history(Oid relid, Oid table)
{
	const HistoryPeriod *current = history_current_period(relid);

	check_history_table(relid, table);
	if (current && current->table != table)
		history_period_end(relid);
	history_table_fit(relid, table, NULL);
	history_begin(relid, table);
}

/* Store an edit, check the result, and begin a history in the table given, if any. */
static void
set_options(const char *stream, const List *streams, Oid relid,
			const OptionEdit *edit, Oid history)
{
	Options before;

	shared_table_options(relid, &before);
	if (keeping_option(&edit->given))
		check_may_keep(relid, keeping_option(&edit->given));
	if (OidIsValid(history))
		lock_table(relid, ShareRowExclusiveLock);
	store_edit(stream, streams, relid, edit);
	foreach_ptr (const char, name, streams)
		check_options(stream_get(name), relid, &edit->given);
	if (OidIsValid(history))
		begin_history(relid, history);
	else
		follow_deleted_column(relid, &before);
}

/* The table that repl_set_table() is to begin a history in; InvalidOid if none. */
static Oid
history_argument(FunctionCallInfo fcinfo, Oid relid)
{
	int n = argument_named(fcinfo, option_specs[OPT_HISTORY_TABLE].name);
	const HistoryPeriod *current = history_current_period(relid);

	if (PG_ARGISNULL(n))
		return InvalidOid;
	if (!PG_ARGISNULL(ARG_STREAM))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("history_table cannot be set for one stream"),
				errdetail("The history would lack the other streams' changes."));
	return current && current->table == PG_GETARG_OID(n) ? InvalidOid :
														   PG_GETARG_OID(n);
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

	set_options(text_argument(fcinfo, ARG_STREAM), streams, relid, &edit,
				history_argument(fcinfo, relid));
	PG_RETURN_VOID();
}

/* Remove a table's options for one stream, or those that hold for all. */
Datum
repl_reset_table(PG_FUNCTION_ARGS)
{
	Oid relid = owned_table_argument(fcinfo, AccessShareLock);
	OptionEdit edit =
		option_edit_from_names(fcinfo, ARG_OPTION_NAMES, SCOPE_TABLE);
	List *streams = streams_argument(fcinfo);
	Options before;

	shared_table_options(relid, &before);

	/* A call in progress must finish adding to the history. */
	if (edit.resets[OPT_HISTORY_TABLE] && PG_ARGISNULL(ARG_STREAM) &&
		history_current_period(relid))
	{
		lock_table(relid, ShareRowExclusiveLock);
		history_period_end(relid);
	}
	store_edit(text_argument(fcinfo, ARG_STREAM), streams, relid, &edit);
	follow_deleted_column(relid, &before);
	PG_RETURN_VOID();
}

/*
 * Create a table's history table, unless it has one, and copy its present rows
 * there.  Returns that table.
 */
Datum
repl_keep_history(PG_FUNCTION_ARGS)
{
	OptionEdit edit = {.removed = "{}"};
	const HistoryPeriod *current;
	StringInfoData added;
	Oid relid;
	Oid table;

	extension_require_current();
	PreventCommandIfReadOnly("repl_keep_history()");
	relid = owned_table_argument(fcinfo, ShareRowExclusiveLock);
	check_may_keep(relid, option_specs[OPT_HISTORY_TABLE].name);
	current = history_current_period(relid);
	table = current ? current->table : history_table_create(relid);

	initStringInfo(&added);
	escape_json(&added, qualified_name(table));
	edit.added = psprintf("{\"%s\": %s}", option_specs[OPT_HISTORY_TABLE].name,
						  added.data);
	set_options(NULL, stream_names(), relid, &edit, table);
	PG_RETURN_OID(table);
}
