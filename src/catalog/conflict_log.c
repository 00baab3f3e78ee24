/*
 * conflict_log.c
 *		The log of settled conflicts.
 *
 * Rows are stored as json, which is cheap to build and keeps every digit. The
 * view turns them into jsonb.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "commands/sequence.h"
#include "utils/timestamp.h"

#include "catalog/conflict_log.h"
#include "catalog/position.h"
#include "catalog/store.h"

enum
{
	COL_ID,
	COL_LOGGED_AT,
	COL_STREAM,
	COL_RELATION,
	COL_CONFLICT,
	COL_RESOLUTION,
	COL_KEY,
	COL_LOCAL_ROW,
	COL_SOURCE_OLD,
	COL_SOURCE_NEW,
	COL_RESULT_ROW,
	COL_POSITION,
	COL_CHANGE,
	COL_ORIGINAL,
	COLUMNS
};

struct ConflictLog
{
	Relation rel;
	CatalogIndexState indexes;
	Oid sequence;
};

ConflictLog *
conflict_log_open(void)
{
	ConflictLog *log = palloc(sizeof(ConflictLog));

	log->rel = store_open("conflict", RowExclusiveLock);
	log->indexes = CatalogOpenIndexes(log->rel);
	log->sequence = store_relid("conflict_id_seq");
	return log;
}

void
conflict_log_write(ConflictLog *log, const LogEntry *entry)
{
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {[COL_CHANGE] = true, [COL_ORIGINAL] = true};

	values[COL_ID] = Int64GetDatum(nextval_internal(log->sequence, false));
	values[COL_LOGGED_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	values[COL_RELATION] = ObjectIdGetDatum(entry->relid);
	store_set_text(values, nulls, COL_STREAM, entry->stream);
	store_set_text(values, nulls, COL_CONFLICT, entry->conflict);
	store_set_text(values, nulls, COL_RESOLUTION, entry->resolution);
	store_set_text(values, nulls, COL_KEY, entry->key);
	store_set_text(values, nulls, COL_LOCAL_ROW, entry->local_row);
	store_set_text(values, nulls, COL_SOURCE_OLD, entry->source_old);
	store_set_text(values, nulls, COL_SOURCE_NEW, entry->source_new);
	store_set_text(values, nulls, COL_RESULT_ROW, entry->result_row);
	store_set_text(values, nulls, COL_POSITION, position_text(entry->position));
	CatalogTupleInsertWithInfo(log->rel,
							   heap_form_tuple(RelationGetDescr(log->rel),
											   values, nulls),
							   log->indexes);
}

void
conflict_log_close(ConflictLog *log)
{
	CatalogCloseIndexes(log->indexes);
	table_close(log->rel, NoLock);
}
