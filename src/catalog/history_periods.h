/*
 * history_periods.h
 *		The periods for which a table's history has been kept.
 */
#ifndef REPLAPPLY_CATALOG_HISTORY_PERIODS_H
#define REPLAPPLY_CATALOG_HISTORY_PERIODS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/*
 * It starts with a copy of all rows, or after a gap with the rows of the one
 * before. It lasts until it ends or the next begins.
 */
typedef struct HistoryPeriod
{
	Oid relid;
	TimestampTz began_at;
	TimestampTz ended_at; /* 0 unless the option was changed, or a gap follows */
	Oid table;			  /* that holds the history */
	int64 first_order;
	List *key; /* the names of the columns that tell its rows apart */
} HistoryPeriod;

extern List *history_periods(Oid relid, Snapshot snapshot);
extern const HistoryPeriod *history_current_period(Oid relid);
extern const HistoryPeriod *history_require_period(Oid relid);
extern void history_period_add(const HistoryPeriod *period);
extern void history_period_end(Oid relid);
extern void history_period_interrupt(Oid relid, TimestampTz time);
extern void history_periods_rename_column(Oid table, const char *from,
										  const char *to);
extern Oid history_target_of(Oid table);

#endif
