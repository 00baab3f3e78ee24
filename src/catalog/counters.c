/*
 * counters.c
 *		What each stream has done to each table.
 *
 * A table's totals are the sum of its rows.  A transaction adds to any row
 * that it can have at once, or else makes a new one, so that nobody waits.
 *
 * Other code relies on the totals, so a reset leaves them alone.  It stores
 * them in replapply.counter_reset, for the views to subtract.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/counters.h"
#include "catalog/pending.h"
#include "catalog/store.h"

enum
{
	COL_STREAM,
	COL_RELATION,
	COL_LAST_APPLIED_AT,
	COL_FIRST_COUNT,
	COL_SINCE = COL_FIRST_COUNT + COUNTER_COUNT,
	COLUMNS
};

static const Counters no_counts;

static void
flush_counters(const char *stream, uint64 relid, void *entry)
{
	Counters *counters = entry;
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};
	StoreScan scan;

	if (memcmp(counters, &no_counts, sizeof(Counters)) == 0 ||
		(relid != InvalidOid &&
		 !SearchSysCacheExists1(RELOID, ObjectIdGetDatum((Oid) relid))))
		return;

	values[COL_STREAM] = CStringGetTextDatum(stream);
	values[COL_RELATION] = ObjectIdGetDatum((Oid) relid);
	values[COL_LAST_APPLIED_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	store_scan_begin(&scan, "counter", RowExclusiveLock, 2, values);
	do
	{
		bool has_row = store_scan_next_busy(&scan);

		set_time(values, nulls, COL_SINCE,
				 has_row ? store_scan_time(&scan, COL_SINCE) :
						   GetCurrentTransactionStartTimestamp());
		for (int i = 0; i < COUNTER_COUNT; i++)
			values[COL_FIRST_COUNT + i] = Int64GetDatum(
				counters->count[i] +
				(has_row ? DatumGetInt64(scan.values[COL_FIRST_COUNT + i]) : 0));
	} while (!store_scan_try_write(&scan, values, nulls));
	store_scan_end(&scan);
	*counters = no_counts;
}

static const PendingKind pending_counters = {sizeof(Counters), flush_counters};

/* Add to a table's totals.  They are stored at commit; see pending.c. */
void
counters_add(const char *stream, Oid relid, const Counters *counters)
{
	Counters *total = pending_modify(&pending_counters, stream, relid);

	for (int i = 0; i < COUNTER_COUNT; i++)
		total->count[i] += counters->count[i];
}

/* Add to one of the totals of a stream as a whole. */
void
counters_add_to_stream(const char *stream, Counter counter, int64 count)
{
	if (count != 0)
		((Counters *) pending_modify(&pending_counters, stream, InvalidOid))
			->count[counter] += count;
}

/* Have the views count from now: for a table and its partitions, or with
 * InvalidOid all. */
void
counters_reset(const char *stream, Oid relid)
{
	sql_run("SELECT replapply.reset_counters($1, nullif($2::oid, 0))", stream,
			oid_text(relid));
}

/* Store how many findings of each severity repl_check() has just had. */
void
counters_note_check(const char *stream, int errors, int warnings)
{
	sql_run("INSERT INTO replapply.last_check VALUES ($1, clock_timestamp(), $2::int, $3::int) ON CONFLICT (stream)"
			" DO UPDATE SET (checked_at, errors, warnings) = (excluded.checked_at, excluded.errors, excluded.warnings)",
			stream, int64_text(errors), int64_text(warnings));
}

/* Has the stream ever applied a change to the table? */
bool
counters_exist(const char *stream, Oid relid)
{
	const Counters *counters = pending_peek(&pending_counters, stream, relid);

	return (counters && memcmp(counters, &no_counts, sizeof(Counters)) != 0) ||
		   store_has_row("counter", stream, relid);
}

/* Has the stream ever updated a row of the table, or of its partitions? */
bool
counters_have_updates(const char *stream, Oid relid)
{
	pending_flush();
	return sql_any("SELECT FROM replapply.counter WHERE stream = $1 AND updates > 0 AND relation = ANY (" PARTITION_TREE_SQL
				   ") LIMIT 1",
				   stream, oid_text(relid));
}
