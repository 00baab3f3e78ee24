/*
 * check.c
 *		Check a stream's options against its tables.
 */
#include "postgres.h"

#include "access/xact.h"

#include "apply/history.h"
#include "catalog/bookmark.h"
#include "catalog/counters.h"
#include "catalog/definitions.h"
#include "catalog/failed.h"
#include "check/check.h"
#include "subtransaction.h"

/*
 * The foreign tables under a table or view.  OFFSET 0 keeps each step a lookup.
 */
/* clang-format off */
#define FOREIGN_PARTS_SQL \
	"WITH RECURSIVE part (relid) AS (SELECT $1::oid" \
	" UNION SELECT child FROM part, LATERAL (" \
	"  SELECT inhrelid FROM pg_inherits WHERE inhparent = relid" \
	"   AND (SELECT relispartition FROM pg_class WHERE oid = inhrelid)" \
	"  UNION ALL SELECT refobjid FROM pg_rewrite r JOIN pg_depend ON objid = r.oid" \
	"  WHERE ev_class = relid AND classid = 'pg_rewrite'::regclass" \
	"   AND refclassid = 'pg_class'::regclass OFFSET 0) step (child))" \
	" SELECT FROM part WHERE (SELECT relkind FROM pg_class WHERE oid = relid) = 'f'"
/* clang-format on */

typedef struct TableCheck
{
	Checker *checker;
	Oid relid;
	bool lacks_positions; /* it has been written, by a stream that has none */
	List *sources;		  /* the DescribedTables that feed it */
} TableCheck;

/* Is collision handling on, with nothing to end it? */
static bool
has_no_end(const Options *options)
{
	return option_bool(options, OPT_HANDLE_COLLISIONS) &&
		   !options->value[OPT_COLLISIONS_UNTIL] &&
		   !options->value[OPT_COLLISIONS_FOR];
}

/*
 * Check the policies of the stream, or with a valid relid those of a table.
 * What a table merely inherits is reported once, for the stream.
 */
static void
check_policies(Checker *checker, Oid relid, const Options *options)
{
	static const Conflict overwriting[] = {OPT_INSERT_EXISTS, OPT_UPDATE_DIFFERS,
										   OPT_UPDATE_EXISTS};
	const Options *inherited =
		OidIsValid(relid) ? &checker->stream->options : &(Options){0};

	if (has_no_end(options) && !has_no_end(inherited))
		found_warning(checker, relid,
					  "Set handle_collisions => false, or end it with collisions_until or collisions_for. Then look for drift with repl_compare().",
					  "collision handling is on with no end, so drift is absorbed instead of stopping the stream");

	for (int i = 0;
		 i < (int) lengthof(overwriting) && option_bool(options, OPT_TWO_WAY);
		 i++)
		if (resolution_for(options, overwriting[i], has_no_end(options)) ==
				CHOICE_OVERWRITE &&
			resolution_for(inherited, overwriting[i], has_no_end(inherited)) !=
				CHOICE_OVERWRITE)
			found_warning(checker, relid,
						  "At both sites, make it a multiwriter table, or use 'newest' with a version_column, or delta_columns. Then look for swapped rows with repl_compare().",
						  "%s is settled by overwrite on a two-way stream, so the sites swap rows",
						  conflict_name(overwriting[i]));
}

/*
 * Are any of the table's rows on another server?  That is so for a table of
 * Citus, and for a foreign table, even one under a view or a partitioned
 * table.
 */
static bool
commits_elsewhere(Target *target)
{
	const char *manager = storage_manager(target->open->rel);

	if (manager && strcmp(manager, "Citus") == 0)
		return true;
	return target_uses_sql(target) &&
		   sql_any(FOREIGN_PARTS_SQL, oid_text(target->relid));
}

static void
check_deltas(const TableCheck *check, Target *target, const Rules *rules)
{
	Checker *checker = check->checker;

	if (!rules->has_deltas)
		return;
	for (int i = 0; i < target->ncolumns; i++)
		if (rules->is_delta[i] && (target->columns[i].base_type == FLOAT4OID ||
								   target->columns[i].base_type == FLOAT8OID))
			found_warning(checker, target->relid,
						  "Use numeric, here and at the source.",
						  "delta column \"%s\" is a float, whose sums depend on their order",
						  target->columns[i].name);
	if (rules->collisions && rules->until == NULL)
		found_warning(checker, target->relid,
					  "Use collisions_until, under which deltas are assigned, or turn collision handling off and load with repl_refresh().",
					  "delta columns with collision handling add changes that a load already holds");
	if (commits_elsewhere(target))
		found_warning(checker, target->relid,
					  "Apply to each shard on its own server, where the position commits with the rows.",
					  "delta columns are on a server that commits apart from the position, so a crash between the two commits adds them twice");
	if (check->lacks_positions)
		found_warning(checker, target->relid, "Send positions with the records.",
					  "delta columns get changes with no position, so one that is sent again is added twice");
}

/* A marked row still refers to a parent, which the source is free to remove. */
static void
check_parents(Checker *checker, Oid relid)
{
	foreach_oid (parent,
				 sql_first_oids(
					 sql_run("SELECT DISTINCT confrelid FROM pg_constraint"
							 " WHERE conrelid = $1::oid AND contype = 'f' AND conparentid = 0 ORDER BY 1",
							 oid_text(relid))))
	{
		Options options;

		stream_table_options(checker->stream, parent, &options);
		if (options.value[OPT_DELETED_COLUMN] == NULL)
			found_warning(checker, relid,
						  "Give that table a deleted_column too, or drop the foreign key.",
						  "deleted rows stay and refer to table %s, whose deleted rows go",
						  qualified_name(parent));
	}
}

static void
check_rules(const TableCheck *check, Target *target, const Rules *rules)
{
	static const Conflict versioned[] = {OPT_INSERT_EXISTS, OPT_UPDATE_DIFFERS};
	Checker *checker = check->checker;

	check_policies(checker, target->relid, rules->options);
	check_deltas(check, target, rules);
	if (target->deleted_column)
		check_parents(checker, target->relid);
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
					  "Set key_columns with repl_set_table(), to columns that are unique at the source.",
					  "no index shows the key of a view or foreign table, so rows are found by all of their columns and no insert is a conflict");
	if (target->nkey > 0 && !target_layout(target).key_is_indexed)
		found_warning(checker, target->relid,
					  "Make sure that key_columns are unique at the source, and create a unique index on them.",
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

	stream_table_options(checker->stream, check->relid, &options);
	workspace_init(&ws, (WorkspaceArgs){0});
	workspace_enter(&ws);
	target =
		rules_open_table(&ws, check->relid, &options, checker->stream, &rules);
	if (rules.versioning)
		check_multiwriter(checker, target, &rules);
	else
		check_rules(check, target, &rules);
	if (keeping_option(&options) && option_bool(&options, OPT_TWO_WAY) &&
		two_way_writer(check->relid))
		refuse_keeping(check->relid, keeping_option(&options),
					   checker->stream->name);
	if (options.value[OPT_HISTORY_TABLE])
		history_check(target);
	if (check->sources != NIL)
		check_target_is_logged(checker, check->relid);
	foreach_ptr (const DescribedTable, source, check->sources)
	{
		check_source_table(checker, source, target, &rules);
		if (rules.versioning)
			check_peer(checker, source->table, &rules);
	}
	workspace_close(&ws);
}

/* Check a table, then roll back, or many tables would fill the lock table. */
static void
check_table_and_unlock(void *arg)
{
	run_and_roll_back(check_table, arg);
}

/*
 * Run a check, and report its error as a finding: applying would meet it too.
 */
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

/* Check each table that the stream is known to write, in the order of OIDs. */
static void
check_tables(Checker *checker)
{
	const Stream *stream = checker->stream;
	List *relids = stream_known_tables(stream);
	bool has_positions = bookmark_positions(stream->name) != NIL;
	IdMap sources = {CurrentMemoryContext};

	if (stream->options.value[OPT_CONNINFO] == NULL)
		relids = list_concat(relids, multiwriter_tables());
	foreach_ptr (DescribedTable, source, checker->source_tables)
	{
		Oid relid = source->table->target;

		id_map_put(&sources, relid,
				   lappend(id_map_get(&sources, relid), source));
		relids = lappend_oid(relids, relid);
	}
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);

	foreach_oid (relid, relids)
	{
		TableCheck check = {checker, relid,
							!has_positions && counters_exist(stream->name, relid),
							id_map_get(&sources, relid)};

		scratch_begin("replapply table check");
		CHECK_FOR_INTERRUPTS();
		check_or_report(checker, relid, check_table_and_unlock, &check);
		scratch_end();
	}
}

static void
add_proposal(const Stream *stream, Finding *finding)
{
	const char *statements =
		OidIsValid(finding->relid) && stream->options.value[OPT_CONNINFO] ?
			schema_change_hint(stream->name, NULL, finding->relid) :
			NULL;

	if (statements)
		finding->hint = hint_with_proposal(finding->hint, statements);
}

static void
put_finding(ReturnSetInfo *result, const Finding *finding)
{
	Datum values[4] = {ObjectIdGetDatum(finding->relid)};
	bool nulls[4] = {!OidIsValid(finding->relid)};

	set_text(values, nulls, 1, finding->severity);
	set_text(values, nulls, 2, finding->problem);
	set_text(values, nulls, 3, finding->hint);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/*
 * Check a stream, its source and its tables, and add a row to the result for
 * each finding.  A slot that keeps more than max_slot_wal bytes is one.
 */
void
check_stream(const Stream *stream, int64 max_slot_wal, ReturnSetInfo *result)
{
	Checker checker = {stream, max_slot_wal, CurrentMemoryContext};
	int before_record;
	int errors = 0;
	int64 waiting = failed_count(stream->name);

	check_policies(&checker, InvalidOid, &stream->options);
	if (waiting > 0)
		found_warning(&checker, InvalidOid,
					  "See repl_failed, mend the cause, and call repl_retry().",
					  "the failure queue holds %lld change%s",
					  (long long) waiting, waiting == 1 ? "" : "s");
	if (stream->options.value[OPT_CONNINFO])
		check_or_report(&checker, InvalidOid, check_source, &checker);
	check_tables(&checker);
	if (checker.connection)
	{
		check_or_report(&checker, InvalidOid, check_unsent, &checker);
		check_or_report(&checker, InvalidOid, check_multiwriter_is_published,
						&checker);
	}

	/* This comes last, since it may lock the record until the commit. */
	before_record = list_length(checker.findings);
	if (stream->options.value[OPT_CONNINFO])
		check_or_report(&checker, InvalidOid, check_record, &checker);

	/* Only now has the source's latest DDL been proposed. */
	foreach_ptr (Finding, finding, checker.findings)
	{
		if (foreach_current_index(finding) < before_record)
			add_proposal(stream, finding);
		put_finding(result, finding);
		errors += strcmp(finding->severity, "error") == 0;
	}
	if (!XactReadOnly)
		counters_note_check(stream->name, errors,
							list_length(checker.findings) - errors);
}
