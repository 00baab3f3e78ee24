/*
 * check.c
 *		Check a stream's options against its tables.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "apply/queue.h"
#include "check/check.h"
#include "subtransaction.h"

typedef struct TableCheck
{
	Checker *checker;
	Oid relid;
} TableCheck;

static bool
has_no_end(const Options *options)
{
	return option_bool(options, OPT_HANDLE_COLLISIONS) &&
		   !options->value[OPT_COLLISIONS_UNTIL] &&
		   !options->value[OPT_COLLISIONS_FOR];
}

/* For a table, only what it does not simply take from the stream. */
static void
check_policies(Checker *checker, Oid relid, const Options *options)
{
	static const Conflict overwriting[] = {OPT_INSERT_EXISTS, OPT_UPDATE_DIFFERS,
										   OPT_UPDATE_EXISTS};
	const Options *inherited =
		OidIsValid(relid) ? &checker->stream->options : &(Options){0};

	if (has_no_end(options) && !has_no_end(inherited))
		found_warning(checker, relid,
					  "Set handle_collisions => false, or end it with collisions_until or collisions_for.",
					  "collision handling is on with no end, so drift is absorbed instead of stopping the stream");

	for (int i = 0;
		 i < (int) lengthof(overwriting) && option_bool(options, OPT_TWO_WAY);
		 i++)
		if (resolution_for(options, overwriting[i], has_no_end(options)) ==
				CHOICE_OVERWRITE &&
			resolution_for(inherited, overwriting[i], has_no_end(inherited)) !=
				CHOICE_OVERWRITE)
			found_warning(checker, relid,
						  "Use 'newest' with a version_column, or delta_columns.",
						  "%s is settled by overwrite on a two-way stream, so the sites swap rows",
						  conflict_name(overwriting[i]));
}

static bool
lacks_positions(const Checker *checker, Oid relid)
{
	return store_sql("SELECT FROM replapply.counters() WHERE stream = $1 AND relation = $2::oid AND NOT EXISTS (SELECT FROM replapply.bookmarks() WHERE stream = $1 AND position IS NOT NULL)",
					 checker->stream->name, oid_text(relid))
			   .nrows > 0;
}

/* Through partitions and views; Citus's tables are known by their catalog. */
static bool
commits_elsewhere(const Target *target)
{
	const char *manager = storage_manager(target->rel);

	return (manager && strcmp(manager, "Citus") == 0) ||
		   store_sql("WITH RECURSIVE part (relid) AS (SELECT $1::oid UNION SELECT child FROM part,"
					 " (SELECT inhparent, inhrelid FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE relispartition"
					 " UNION ALL SELECT ev_class, refobjid FROM pg_rewrite r JOIN pg_depend ON objid = r.oid"
					 " WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass) e (parent, child) WHERE parent = relid)"
					 " SELECT FROM part JOIN pg_foreign_table ON ftrelid = relid",
					 oid_text(target->relid))
				   .nrows > 0;
}

static void
check_deltas(Checker *checker, const Target *target, const Rules *rules)
{
	if (!rules->has_deltas)
		return;
	for (int i = 0; i < target->ncolumns; i++)
		if (rules->is_delta[i] && (target->columns[i].base_type == FLOAT4OID ||
								   target->columns[i].base_type == FLOAT8OID))
			found_warning(checker, target->relid, "Use numeric.",
						  "delta column \"%s\" is a float, whose sums depend on their order",
						  target->columns[i].name);
	if (rules->collisions && rules->until == NULL)
		found_warning(checker, target->relid,
					  "Use collisions_until, under which deltas are assigned, or load with repl_refresh().",
					  "delta columns with collision handling add changes that a load already holds");
	if (commits_elsewhere(target))
		found_warning(checker, target->relid,
					  "Apply to each shard on its own server, where the position commits with the rows.",
					  "delta columns are on a server that commits apart from the position, so a crash between the two commits adds them twice");
	if (lacks_positions(checker, target->relid))
		found_warning(checker, target->relid, "Send positions with the records.",
					  "delta columns get changes with no position, so one that is sent again is added twice");
}

static void
check_rules(Checker *checker, Target *target, const Rules *rules)
{
	static const Conflict versioned[] = {OPT_INSERT_EXISTS, OPT_UPDATE_DIFFERS};

	check_policies(checker, target->relid, rules->options);
	check_deltas(checker, target, rules);
	for (int i = 0; i < (int) lengthof(versioned); i++)
	{
		Choice rule = option_choice(rules->options, versioned[i]);

		if ((rule == CHOICE_NEWEST || rule == CHOICE_OLDEST) &&
			rules->version < 0)
			found_error(checker, target->relid,
						"Set version_column with repl_set_table().",
						"%s is '%s', but the table has no version_column",
						conflict_name(versioned[i]), choice_name(rule));
	}
	if (target->nkey == 0 && target->options->value[OPT_KEY_COLUMNS] == NULL &&
		target_uses_sql(target))
		found_warning(checker, target->relid,
					  "Set key_columns with repl_set_table().",
					  "no index shows the key of a view or foreign table, so rows are found by all of their columns and no insert is a conflict");
	if (target->nkey > 0 && !target_layout(target).key_is_indexed)
		found_warning(checker, target->relid,
					  "Create a unique index on key_columns.",
					  "the key has no unique index, so finding a row may read the whole table, and a key may be held twice");
}

static void
check_table(void *arg)
{
	const TableCheck *check = arg;
	Checker *checker = check->checker;
	Workspace ws;
	Options options;
	Target *target;
	Rules rules;
	ListCell *cell;

	stream_table_options(checker->stream, check->relid, &options);
	workspace_init(&ws, false);
	workspace_enter(&ws);
	target =
		rules_open_table(&ws, check->relid, &options, checker->stream, &rules);
	if (rules.versioning)
		check_multiwriter(checker, target, &rules);
	else
		check_rules(checker, target, &rules);
	foreach (cell, checker->published)
	{
		if (((PublishedTable *) lfirst(cell))->target != check->relid)
			continue;
		check_source_table(checker, lfirst(cell), target, &rules);
		if (rules.versioning)
			check_peer(checker, lfirst(cell), &rules);
	}
	workspace_close(&ws);
}

/* An error that applying would meet is a finding. */
static void
check_or_report(Checker *checker, Oid relid, void (*check)(void *arg), void *arg)
{
	ErrorData *error = try_in_subtransaction(check, arg);

	if (error && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (error)
		found_error(checker, relid, error->hint, "%s%s%s", error->message,
					error->detail ? ": " : "",
					error->detail ? error->detail : "");
}

static List *
tables_to_check(const Checker *checker)
{
	StoreResult known =
		store_sql("SELECT oid FROM pg_class WHERE oid IN (SELECT relation FROM replapply.counters() WHERE stream = $1 UNION SELECT relation FROM replapply.table_options WHERE stream IN ($1, '')"
				  " UNION SELECT relation FROM replapply.multiwriter WHERE $2 IS NULL)",
				  checker->stream->name,
				  option_text(&checker->stream->options, OPT_CONNINFO));
	List *tables = NIL;
	ListCell *cell;

	for (uint64 i = 0; i < known.nrows; i++)
		tables = lappend_oid(tables, atooid(known.rows[i][0]));
	foreach (cell, checker->published)
		if (OidIsValid(((PublishedTable *) lfirst(cell))->target))
			tables =
				lappend_oid(tables, ((PublishedTable *) lfirst(cell))->target);
	list_sort(tables, list_oid_cmp);
	list_deduplicate_oid(tables);
	return tables;
}

void
check_stream(Checker *checker)
{
	int64 waiting = failed_count(checker->stream->name);
	ListCell *cell;

	check_policies(checker, InvalidOid, &checker->stream->options);
	if (waiting > 0)
		found_warning(checker, InvalidOid,
					  "See repl_failed, mend the cause, and call repl_retry().",
					  "the failure queue holds %lld change%s",
					  (long long) waiting, waiting == 1 ? "" : "s");
	if (checker->stream->options.value[OPT_CONNINFO])
		check_or_report(checker, InvalidOid, check_source, checker);
	foreach (cell, tables_to_check(checker))
		check_or_report(checker, lfirst_oid(cell), check_table,
						&(TableCheck){checker, lfirst_oid(cell)});
}
