/*
 * table_states.c
 *		Ask for, and change, the states of a stream's recorded tables.
 */
#include "postgres.h"

#include "catalog/position.h"
#include "catalog/source_tables.h"
#include "catalog/store.h"
#include "catalog/stream_lock.h"

/* clang-format off */

/* A row's target, and the tables that it is a partition of. */
#define LINEAGE_SQL \
	"(relation::oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(relation)))"

/* Is a row's target among those in $2, or a partition of one? */
#define IS_LISTED_SQL \
	"EXISTS (SELECT FROM unnest(" LINEAGE_SQL ") above" \
	" WHERE above IN (SELECT unnest($2::oid[])))"

#define TARGETS_SQL \
	"WITH fed AS MATERIALIZED (SELECT relation, verdict FROM replapply.source_table" \
	"  WHERE stream = $1 AND presence = 'published' AND NOT is_excluded" \
	"   AND (SELECT true FROM pg_class WHERE oid = relation))" \
	" SELECT DISTINCT coalesce((SELECT relid" \
	"   FROM pg_partition_ancestors(relation) WITH ORDINALITY above (relid, height)" \
	"   WHERE relid IN (SELECT relation FROM fed) ORDER BY height DESC LIMIT 1), relation)::oid" \
	" FROM fed WHERE verdict IN ($2, $3, $4) ORDER BY 1"

/* clang-format on */

static void
lock_record(const char *stream)
{
	stream_lock(stream, STREAM_LOCK_RECORD, 0, ExclusiveLock);
}

/*
 * List, once each, the targets of published tables that have one of the
 * verdicts.  A partition of another target is loaded only as part of that one,
 * which is therefore listed in its place.
 */
List *
source_tables_targets(const char *stream, int verdicts)
{
	return sql_first_oids(
		sql_run(TARGETS_SQL, stream,
				verdicts & VERDICT_FOLLOWING ? "following" : "",
				verdicts & VERDICT_UNVERIFIED ? "unverified" : "",
				verdicts & VERDICT_STALE ? "stale" : ""));
}

/* List a stream's TableFindings, by the names of the source's tables. */
List *
source_tables_findings(const char *stream)
{
	SqlResult result =
		sql_run("SELECT source_oid, source, coalesce(relation::oid, 0), state, reason FROM replapply.table_states"
				" WHERE stream = $1 AND (state IN ('stale', 'missing', 'gone', 'blocked') OR has_load_error) ORDER BY source",
				stream);
	List *findings = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];
		TableFinding finding = {atooid(row[0]), row[1], atooid(row[2]), row[3],
								row[4]};

		findings = lappend(findings, palloc_copy(finding));
	}
	return findings;
}

/* Note that these targets and their partitions have been loaded, but keep their verdicts. */
void
source_tables_note_loaded(const char *stream, const List *relids)
{
	lock_record(stream);
	sql_run("UPDATE replapply.source_table SET loaded_at = clock_timestamp(), has_older_rows = true"
			" WHERE stream = $1 AND presence = 'published' AND " IS_LISTED_SQL,
			stream, oids_text(relids));
}

/*
 * Has a target been in use: known to hold all of its source's rows, or seen to
 * have updates of its own?  If not, its next load is its first.
 */
bool
source_tables_were_in_use(const char *stream, Oid relid)
{
	return sql_any("SELECT FROM replapply.source_table WHERE stream = $1 AND " IS_LISTED_SQL
				   " AND (coalesce(loaded_at, verified_at) IS NOT NULL OR NOT has_older_rows)"
				   " UNION ALL SELECT FROM replapply.counter WHERE stream = $1 AND update_differs > 0 AND " IS_LISTED_SQL
				   " LIMIT 1",
				   stream, oids_text(list_make1_oid(relid)));
}

/*
 * Note that, as of a boundary, only the kept source tables feed these targets.
 * What other tables once wrote there no longer counts against them.
 */
void
source_tables_replace(const char *stream, const List *targets, const List *kept,
					  XLogRecPtr boundary)
{
	sql_run("UPDATE replapply.source_table SET presence = 'replaced', read_at = $4::pg_lsn"
			" WHERE stream = $1 AND relation::oid IN (SELECT unnest($2::oid[]))"
			" AND source_oid NOT IN (SELECT unnest($3::oid[])) AND read_at <= $4::pg_lsn",
			stream, oids_text(targets), oids_text(kept), lsn_text(boundary));
}

/*
 * Make the following tables unverified whose rows may be in a target, or with
 * InvalidOid all of them.
 */
void
source_tables_unverify(const char *stream, Oid relid)
{
	if (!store_has_stream("source_table", stream))
		return;
	lock_record(stream);
	sql_run("UPDATE replapply.source_table SET verdict = 'unverified'"
			" WHERE stream = $1 AND verdict = 'following' AND ($2::oid = 0 OR $2::oid = ANY " LINEAGE_SQL
			" OR relation IN (SELECT relid FROM pg_partition_ancestors($2::oid)))",
			stream, oid_text(relid));
}

/* Make these targets and their partitions unverified, if they are following. */
void
source_tables_note_differing(const char *stream, const List *relids)
{
	lock_record(stream);
	sql_run("UPDATE replapply.source_table SET verdict = 'unverified'"
			" WHERE stream = $1 AND verdict = 'following' AND " IS_LISTED_SQL,
			stream, oids_text(relids));
}

/*
 * Make these targets and their partitions stale, unless they have been recorded
 * anew since a position.  A load records its tables as following when it begins.
 */
void
source_tables_note_unloaded(const char *stream, const List *relids,
							XLogRecPtr since)
{
	lock_record(stream);
	sql_run("UPDATE replapply.source_table SET verdict = 'stale', reason = 'a load has left it out'"
			" WHERE stream = $1 AND verdict <> 'stale' AND read_at < $3::pg_lsn AND " IS_LISTED_SQL,
			stream, oids_text(relids), lsn_text(since));
}

/*
 * Note that a user has set the stream's position.  Changes may be missed or
 * repeated, and the source's LSNs may have gone back.
 */
void
source_tables_forget_positions(const char *stream)
{
	if (!store_has_stream("source_table", stream))
		return;
	source_tables_unverify(stream, InvalidOid);
	sql_run("WITH header AS (UPDATE replapply.source_record SET read_at = '0/0' WHERE stream = $1),"
			" sightings AS (UPDATE replapply.sighting SET position = '0/1' WHERE stream = $1)"
			", definitions AS (UPDATE replapply.definition SET changed_at = '0/0' WHERE stream = $1)"
			" UPDATE replapply.source_table SET read_at = '0/0', proved_at = '0/0', doubted_at = '0/0' WHERE stream = $1",
			stream);
}

/* Remove a stream's whole record. */
void
source_tables_forget(const char *stream)
{
	lock_record(stream);
	sql_run("WITH header AS (DELETE FROM replapply.source_record WHERE stream = $1),"
			" sightings AS (DELETE FROM replapply.sighting WHERE stream = $1)"
			", definitions AS (DELETE FROM replapply.definition WHERE stream = $1)"
			", changes AS (DELETE FROM replapply.schema_change WHERE stream = $1 AND outcome IN ('proposed', 'blocked'))"
			" DELETE FROM replapply.source_table WHERE stream = $1",
			stream);
}

/*
 * Map each target that a stream has written to a string, which changes whenever
 * the stream commits another write to it.
 */
IdMap
target_write_counts(const char *stream)
{
	SqlResult result =
		sql_run("SELECT relation::oid, sum(inserts + updates + deletes + truncates) FROM replapply.counter WHERE stream = $1 AND relation::oid <> 0 GROUP BY 1",
				stream);
	IdMap counts = {CurrentMemoryContext};

	for (uint64 i = 0; i < result.nrows; i++)
		id_map_put(&counts, atooid(result.rows[i][0]), result.rows[i][1]);
	return counts;
}
