/*
 * history_periods.c
 *		The periods for which a table's history has been kept.
 *
 * These are the rows of replapply.history_period.  A period commits with its
 * first rows, and with the option history_table.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "catalog/history_periods.h"
#include "catalog/source_tables.h"
#include "catalog/store.h"

/* A parameter that is a TimestampTz, as a number. */
#define TIME_SQL(parameter) \
	"'2000-01-01 00:00+00'::timestamptz + (" parameter \
	" || ' microseconds')::interval"

enum
{
	COL_RELATION,
	COL_BEGAN_AT,
	COL_ENDED_AT,
	COL_HISTORY_TABLE,
	COL_FIRST_ORDER,
	COL_KEY_COLUMNS,
	COLUMNS
};

static int
compare_beginnings(const ListCell *a, const ListCell *b)
{
	return timestamptz_cmp_internal(((const HistoryPeriod *) lfirst(a))->began_at,
									((const HistoryPeriod *) lfirst(b))->began_at);
}

/* List a table's HistoryPeriods, the earliest first.  With no snapshot, all count. */
List *
history_periods(Oid relid, Snapshot snapshot)
{
	List *periods = NIL;
	StoreScan scan;

	store_scan_begin_with(&scan, "history_period", AccessShareLock, 1,
						  (Datum[]){ObjectIdGetDatum(relid)}, snapshot);
	while (store_scan_next(&scan))
	{
		HistoryPeriod period = {relid,
								store_scan_time(&scan, COL_BEGAN_AT),
								store_scan_time(&scan, COL_ENDED_AT),
								DatumGetObjectId(scan.values[COL_HISTORY_TABLE]),
								DatumGetInt64(scan.values[COL_FIRST_ORDER]),
								text_array_items(scan.values[COL_KEY_COLUMNS])};

		periods = lappend(periods, palloc_copy(period));
	}
	store_scan_end(&scan);
	list_sort(periods, compare_beginnings);
	return periods;
}

/* The period that a table's changes are added to; NULL if it keeps no history. */
const HistoryPeriod *
history_current_period(Oid relid)
{
	List *periods = history_periods(relid, NULL);
	const HistoryPeriod *last = periods ? llast(periods) : NULL;

	return last && last->ended_at == 0 ? last : NULL;
}

/* Like history_current_period(), for a table that has the option history_table. */
const HistoryPeriod *
history_require_period(Oid relid)
{
	const HistoryPeriod *period = history_current_period(relid);

	if (period == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("history table of table \"%s\" is gone",
					   get_rel_name(relid)),
				errhint(
					"Begin another with repl_keep_history(), or reset the option history_table."));
	return period;
}

/* Store a period, after all the others of its table even if the clock has gone back. */
void
history_period_add(const HistoryPeriod *period)
{
	List *periods = history_periods(period->relid, NULL);
	TimestampTz earliest =
		periods ? ((HistoryPeriod *) llast(periods))->began_at + 1 : DT_NOBEGIN;
	Datum values[COLUMNS] = {ObjectIdGetDatum(period->relid),
							 TimestampTzGetDatum(Max(period->began_at, earliest)),
							 (Datum) 0,
							 ObjectIdGetDatum(period->table),
							 Int64GetDatum(period->first_order),
							 text_array_of(period->key, 1)};
	bool nulls[COLUMNS] = {[COL_ENDED_AT] = true};

	store_insert("history_period", values, nulls);
}

/* End a table's current period, if it has one. */
void
history_period_end(Oid relid)
{
	sql_run("UPDATE replapply.history_period SET ended_at = clock_timestamp() WHERE relation = $1::oid AND ended_at IS NULL"
			" AND began_at = (SELECT max(began_at) FROM replapply.history_period WHERE relation = $1::oid)",
			oid_text(relid));
}

/* Does a period cover any moment from a time on?  One that follows its gap does not count. */
static bool
reaches_past(const List *periods, int index, TimestampTz time)
{
	const HistoryPeriod *period = list_nth(periods, index);
	const HistoryPeriod *before =
		index > 0 ? list_nth(periods, index - 1) : NULL;
	const HistoryPeriod *next =
		index + 1 < list_length(periods) ? list_nth(periods, index + 1) : NULL;

	if (period->began_at > time && before &&
		before->first_order == period->first_order)
		return false;
	return (period->ended_at == 0 ||
			period->ended_at > Max(time, period->began_at)) &&
		   (next == NULL || next->began_at > time);
}

/*
 * Note that a load has stood in for a change that committed at a time, if that
 * is known.  From then until now the history lacks states, so its periods are
 * ended there, and the current one goes on from now with the rows that it has.
 */
void
history_period_interrupt(Oid relid, TimestampTz time)
{
	List *periods;

	scratch_begin("replapply history periods");
	periods = time != 0 ? history_periods(relid, NULL) : NIL;
	foreach_ptr (HistoryPeriod, period, periods)
	{
		if (!reaches_past(periods, foreach_current_index(period), time))
			continue;
		sql_run("UPDATE replapply.history_period SET ended_at = greatest(began_at, " TIME_SQL(
					"$3") ") WHERE relation = $1::oid AND began_at = " TIME_SQL("$2"),
				oid_text(relid), int64_text(period->began_at), int64_text(time));
		if (period->ended_at == 0 && period == llast(periods))
		{
			period->began_at = Max(GetCurrentTimestamp(), time + 1);
			history_period_add(period);
		}
	}
	scratch_end();
}

/* Follow the renaming of a column of a history table. */
void
history_periods_rename_column(Oid table, const char *from, const char *to)
{
	sql_run("UPDATE replapply.history_period SET key_columns = array_replace(key_columns, $2, $3)"
			" WHERE history_table = $1::oid AND $2 = ANY (key_columns)",
			oid_text(table), from, to);
}

/* The table whose history this one holds, or has held; InvalidOid if there is none. */
Oid
history_target_of(Oid table)
{
	List *targets = sql_first_oids(
		sql_run("SELECT relation::oid FROM replapply.history_period WHERE history_table = $1::oid LIMIT 1",
				oid_text(table)));

	return targets ? linitial_oid(targets) : InvalidOid;
}
