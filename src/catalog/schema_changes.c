/*
 * schema_changes.c
 *		The rows of replapply.schema_change, which users see and we never act on.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "catalog/definitions.h"
#include "catalog/position.h"
#include "catalog/store.h"

#define IS_OPEN_SQL "outcome IN ('proposed', 'blocked')"

/* A table whose OID is $2, and those that it is a partition of. */
#define LINEAGE_SQL \
	"($2::oid::regclass || ARRAY(SELECT relid FROM pg_partition_ancestors($2::oid)))"

static const char *const outcome_names[] = {[SCHEMA_PROPOSED] = "proposed",
											[SCHEMA_BLOCKED] = "blocked",
											[SCHEMA_APPLIED] = "applied",
											[SCHEMA_LOADED] = "loaded"};

static void
insert_change(const char *stream, const SchemaChange *change)
{
	const Definition *source = change->source;

	sql_run("INSERT INTO replapply.schema_change VALUES (DEFAULT, $1, $2::oid, $3, $4::boolean,"
			" nullif($5::oid, 0), $6::pg_lsn, clock_timestamp(), $7, $8, $9, $10)",
			stream, oid_text(source->oid),
			quote_qualified_identifier(source->name.schema, source->name.name),
			source->kind == DEFINITION_ENUM ? "true" : "false",
			oid_text(change->target), lsn_text(change->read_at), change->words,
			change->statements, outcome_names[change->outcome], change->reason);
}

/* Log a change.  It takes the place of any that is open for its object. */
void
schema_change_log(const char *stream, const SchemaChange *change)
{
	const Definition *source = change->source;

	if (!sql_any("WITH open AS (SELECT id FROM replapply.schema_change WHERE stream = $1 AND source_oid = $2::oid AND " IS_OPEN_SQL
				 "), updated AS (UPDATE replapply.schema_change SET (source, relation, read_at, change, statements, outcome, reason)"
				 "  = ($3, nullif($4::oid, 0), $5::pg_lsn, $6, $7, $8, $9) WHERE id IN (TABLE open)"
				 "  AND (source, change, statements, outcome, reason) IS DISTINCT FROM ($3, $6, $7, $8, $9))"
				 " TABLE open",
				 stream, oid_text(source->oid),
				 quote_qualified_identifier(source->name.schema,
											source->name.name),
				 oid_text(change->target), lsn_text(change->read_at),
				 change->words, change->statements,
				 outcome_names[change->outcome], change->reason))
		insert_change(stream, change);
}

/*
 * End an object's open change, if it has one.  Unless is_done, the source has
 * made it moot, and it is removed.
 */
void
schema_change_close(const char *stream, Oid oid, Oid target, bool is_done)
{
	if (is_done)
		sql_run("UPDATE replapply.schema_change SET outcome = 'applied', reason = NULL, relation = nullif($3::oid, 0)"
				" WHERE stream = $1 AND source_oid = $2::oid AND " IS_OPEN_SQL,
				stream, oid_text(oid), oid_text(target));
	else
		sql_run("DELETE FROM replapply.schema_change WHERE stream = $1 AND source_oid = $2::oid AND " IS_OPEN_SQL,
				stream, oid_text(oid));
}

/* Log a load, as the outcome of whatever its reading has done to the table. */
void
schema_change_note_load(const char *stream, const SchemaChange *change)
{
	if (!sql_any("UPDATE replapply.schema_change SET outcome = 'loaded' WHERE stream = $1 AND read_at = $3::pg_lsn"
				 " AND relation = ANY " LINEAGE_SQL " AND NOT " IS_OPEN_SQL,
				 stream, oid_text(change->target), lsn_text(change->read_at)))
		insert_change(stream, change);
}

/*
 * Make a hint of what is proposed for a table, which is given by its quoted
 * name at the source or by its target; or return NULL.  Proposals for enums
 * come first.  One that has an unchecked expression is not safe to paste.
 */
char *
schema_change_hint(const char *stream, const char *source, Oid relid)
{
	return sql_first_value(
		sql_run("SELECT string_agg(CASE WHEN reason IS NULL THEN statements"
				"  ELSE format('-- Review change %s in repl_schema_changes.', id) END, E'\\n' ORDER BY NOT is_type, id)"
				" FROM replapply.schema_change WHERE stream = $1 AND outcome = 'proposed'"
				" AND (is_type OR source = $3 OR relation = ANY " LINEAGE_SQL ")",
				stream, oid_text(relid), source));
}

/* Put what schema_change_hint() has returned before any other advice. */
char *
hint_with_proposal(const char *hint, const char *statements)
{
	return psprintf("To follow the source's schema change:\n%s%s%s", statements,
					hint ? "\nOtherwise: " : "", hint ? hint : "");
}

/* List a stream's blocked changes, each as its source, reason and ID. */
List *
schema_changes_blocked(const char *stream)
{
	SqlResult result =
		sql_run("SELECT source, reason, id FROM replapply.schema_change_states WHERE stream = $1 AND outcome = 'blocked' ORDER BY id",
				stream);
	List *rows = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
		rows = lappend(rows, result.rows[i]);
	return rows;
}

/* Delete the ended changes of the caller's streams that are older than a time. */
void
schema_changes_purge(const char *before)
{
	sql_run("DELETE FROM replapply.schema_change WHERE seen_at < $1::timestamptz AND NOT " IS_OPEN_SQL
			" AND stream IN (SELECT name FROM replapply.streams WHERE pg_has_role($2::oid, owner::oid, 'USAGE'))",
			before, oid_text(GetUserId()));
}
