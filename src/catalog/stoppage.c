/*
 * stoppage.c
 *		The source transaction that a followed stream cannot get past.
 *
 * A row of replapply.stoppage goes when the stream passes its transaction.  It
 * is not dumped: a restored stream fails there again.
 */
#include "postgres.h"

#include "utils/pg_lsn.h"

#include "catalog/position.h"
#include "catalog/source_tables.h"
#include "catalog/stoppage.h"
#include "catalog/store.h"

enum
{
	COL_STREAM,
	COL_POSITION,
	COL_FAILED,
	COL_DESCRIPTION,
	COL_SKIPPED,
	COL_SKIPS_ALL
};

/* Read a stream's stoppage; all of it is zero if there is none. */
Stoppage
stoppage_read(const char *stream)
{
	Stoppage stoppage = {0};
	StoreScan scan;

	store_scan_begin(&scan, "stoppage", AccessShareLock, 1,
					 (Datum[]){CStringGetTextDatum(stream)});
	if (store_scan_next(&scan))
		stoppage = (Stoppage){DatumGetLSN(scan.values[COL_POSITION]),
							  store_scan_text(&scan, COL_FAILED),
							  store_scan_text(&scan, COL_DESCRIPTION),
							  text_array_items(scan.values[COL_SKIPPED]),
							  DatumGetBool(scan.values[COL_SKIPS_ALL])};
	store_scan_end(&scan);
	return stoppage;
}

/* Store what has failed.  What is to be skipped stays, for the same transaction. */
void
stoppage_store(const char *stream, const Stoppage *stoppage)
{
	sql_run("INSERT INTO replapply.stoppage AS s VALUES ($1, $2::pg_lsn, $3, $4, '{}', false)"
			" ON CONFLICT (stream) DO UPDATE SET position = excluded.position, failed = $3, description = $4,"
			"  skipped = CASE WHEN s.position = excluded.position THEN s.skipped ELSE '{}' END,"
			"  skips_all = s.skips_all AND s.position = excluded.position",
			stream, lsn_text(stoppage->position), stoppage->failed,
			stoppage->description);
}

/* Have the change that fails given up, or all of its transaction. */
void
stoppage_skip(const char *stream, bool whole_transaction)
{
	sql_run("UPDATE replapply.stoppage SET skipped = array_remove(skipped || failed, NULL), skips_all = skips_all OR $2::boolean WHERE stream = $1",
			stream, whole_transaction ? "true" : "false");
}

/* Forget a stream's stoppage, and what was to be skipped. */
void
stoppage_delete(const char *stream)
{
	sql_run("DELETE FROM replapply.stoppage WHERE stream = $1", stream);
}
