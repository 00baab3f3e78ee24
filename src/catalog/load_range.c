/*
 * load_range.c
 *		The ranges of pages in which an empty table is copied.
 *
 * These are the rows of replapply.load_range. A range is marked as copied in
 * the transaction that inserts its rows.
 */
#include "postgres.h"

#include "catalog/position.h"
#include "catalog/sql.h"
#include "catalog/table_load.h"

/* Add a range that is yet to be copied. */
void
load_range_add(const char *stream, const LoadRange *range)
{
	sql_run("INSERT INTO replapply.load_range VALUES ($1, $2::oid, $3::oid, $4::oid, $5::bigint, nullif($6::bigint, 0))",
			stream, oid_text(range->relid), oid_text(range->source),
			oid_text(range->leaf), int64_text(range->first_page),
			int64_text(range->end_page));
}

/* Claim a range that is to be copied from this snapshot, if there is one. */
bool
load_range_claim(const char *stream, XLogRecPtr boundary, LoadRange *range)
{
	SqlResult result =
		sql_run("SELECT relation::oid, source, leaf, first_page, coalesce(end_page, 0) FROM replapply.load_range"
				" WHERE stream = $1 AND boundary IS NULL AND relation IN (SELECT relation FROM replapply.table_load"
				"  WHERE stream = $1 AND step = 'copy' AND boundary = $2::pg_lsn AND retry_at IS NULL)"
				" ORDER BY load_range.relation, source, leaf, first_page LIMIT 1 FOR UPDATE SKIP LOCKED",
				stream, lsn_text(boundary));
	char **row;

	if (result.nrows == 0)
		return false;
	row = result.rows[0];
	*range = (LoadRange){atooid(row[0]), atooid(row[1]), atooid(row[2]),
						 pg_strtoint64(row[3]), pg_strtoint64(row[4])};
	return true;
}

/* Note that a range has been copied from the snapshot with that boundary. */
void
load_range_set_copied(const char *stream, const LoadRange *range,
					  XLogRecPtr boundary, int64 rows)
{
	sql_run("UPDATE replapply.load_range SET boundary = $6::pg_lsn, rows = $7::bigint"
			" WHERE (stream, relation, source, leaf, first_page) = ($1, $2::oid, $3::oid, $4::oid, $5::bigint)",
			stream, oid_text(range->relid), oid_text(range->source),
			oid_text(range->leaf), int64_text(range->first_page),
			lsn_text(boundary), int64_text(rows));
}

/* Tell how far a table's copy has come, as seen from a snapshot. */
CopyProgress
load_ranges_progress(const char *stream, Oid relid, XLogRecPtr boundary)
{
	char *has_older = sql_first_value(
		sql_run("SELECT bool_or(boundary <> $3::pg_lsn) FROM replapply.load_range WHERE stream = $1 AND relation = $2::oid",
				stream, oid_text(relid), lsn_text(boundary)));

	return (CopyProgress){has_older != NULL, has_older && has_older[0] == 't'};
}

/* Give up the ranges of a table that are yet to be copied. */
void
load_ranges_drop_uncopied(const char *stream, Oid relid)
{
	sql_run("DELETE FROM replapply.load_range WHERE stream = $1 AND relation = $2::oid AND boundary IS NULL",
			stream, oid_text(relid));
}
