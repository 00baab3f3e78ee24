/*
 * history.h
 *		Add a row to a table's history for each write.
 */
#ifndef REPLAPPLY_APPLY_HISTORY_H
#define REPLAPPLY_APPLY_HISTORY_H

#include "apply/applier.h"
#include "catalog/history_periods.h"

/* A history table's own columns are the ChangeFacts, and then these. */
enum
{
	HISTORY_APPLIED_AT = CHANGE_FACTS,
	HISTORY_ORDER,
	HISTORY_COLUMNS
};

typedef struct HistoryColumn
{
	const char *name;
	Oid type;
} HistoryColumn;

extern const HistoryColumn history_columns[HISTORY_COLUMNS];

/* An open history table, which lasts as long as its target stays open. */
typedef struct History History;

extern History *history_open(Target *target);
extern void history_check(Target *target);
extern void history_add(History *history, const Stream *stream,
						const Change *change, ChangeKind kind, TimestampTz time,
						const Row *row);
extern void history_add_write(History *history, const RowChange *c,
							  const Decision *d);
extern void history_begin(Oid relid, Oid table);
extern void history_add_partition(Oid root, Oid partition, ChangeKind kind);
extern AttrNumber history_column_for(Oid table, const char *name, Oid type);

#endif
