/*
 * conflict_log.c
 *		The log of settled conflicts.
 *
 * Rows are stored as json, which is cheap to build and keeps every digit. The
 * view turns them into jsonb.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/timestamp.h"

#include "catalog/conflict_log.h"
#include "catalog/position.h"
#include "catalog/source_tables.h"
#include "catalog/store.h"

/* A row that is longer than this as JSON is written by itself. */
#define LARGE_ROW_BYTES (1024 * 1024L)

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
	COL_COMMITTED_AT,
	COL_LOST_COLUMNS,
	COL_WINNER,
	COL_LOSER,
	COLUMNS
};

struct ConflictLog
{
	Relation rel;
	CatalogIndexState indexes;
	Oid sequence;
};

/* Open the log, to write any number of entries. */
ConflictLog *
conflict_log_open(void)
{
	ConflictLog *log = palloc(sizeof(ConflictLog));

	log->rel = store_open("conflict", RowExclusiveLock);
	log->indexes = CatalogOpenIndexes(log->rel);
	log->sequence = store_relid("conflict_id_seq");
	return log;
}

static Size
joined_length(const List *pieces)
{
	Size length = 0;

	foreach_ptr (const char, piece, pieces)
		length += strlen(piece);
	return length;
}

/* Join strings into a text value, whose data is also a terminated string. */
text *
join_pieces(const List *pieces)
{
	Size size = VARHDRSZ + joined_length(pieces);
	text *joined;
	char *end;

	if (!AllocSizeIsValid(size + BLCKSZ))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("row is too large to be written as JSON"));
	joined = palloc(size + 1);
	SET_VARSIZE(joined, size);
	end = VARDATA(joined);
	foreach_ptr (const char, piece, pieces)
	{
		Size length = strlen(piece);

		memcpy(end, piece, length);
		end += length;
	}
	*end = '\0';
	return joined;
}

/*
 * Put a row into the entry at *tid, which is advanced to the new version.  An
 * update keeps the TOAST pointers of the entry's other rows, so only one row
 * is in memory at a time, and together they may exceed a tuple's 1 GB.
 */
static void
add_large_row(ConflictLog *log, ItemPointer tid, int column, const List *pieces)
{
	HeapTupleData stored = {.t_self = *tid};
	text *json = join_pieces(pieces);
	HeapTuple updated;
	Buffer buffer;

	CommandCounterIncrement();
	if (!heap_fetch(log->rel, SnapshotSelf, &stored, &buffer, false))
		elog(ERROR, "could not find the new entry of the conflict log");
	updated = heap_modify_tuple_by_cols(&stored, RelationGetDescr(log->rel), 1,
										(int[]){column + 1},
										(Datum[]){PointerGetDatum(json)},
										(bool[]){false});
	ReleaseBuffer(buffer);
	pfree(json);
	CatalogTupleUpdateWithInfo(log->rel, tid, updated, log->indexes);
	*tid = updated->t_self;
	heap_freetuple(updated);
}

/* Add an entry to the log. */
void
conflict_log_write(ConflictLog *log, const LogEntry *entry)
{
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {[COL_RELATION] = !OidIsValid(entry->relid),
						   [COL_ORIGINAL] = true,
						   [COL_LOST_COLUMNS] = entry->lost_columns == NULL};
	const List *rows[COLUMNS] = {[COL_KEY] = entry->key,
								 [COL_LOCAL_ROW] = entry->local_row,
								 [COL_SOURCE_OLD] = entry->source_old,
								 [COL_SOURCE_NEW] = entry->source_new,
								 [COL_RESULT_ROW] = entry->result_row};
	HeapTuple tuple;
	ItemPointerData tid;

	values[COL_ID] = Int64GetDatum(nextval_internal(log->sequence, false));
	values[COL_LOGGED_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	values[COL_RELATION] = ObjectIdGetDatum(entry->relid);
	set_text(values, nulls, COL_STREAM, entry->stream);
	set_text(values, nulls, COL_CONFLICT, entry->conflict);
	set_text(values, nulls, COL_RESOLUTION, entry->resolution);
	set_text(values, nulls, COL_POSITION, position_text(entry->position));
	set_text(values, nulls, COL_CHANGE, entry->change);
	set_time(values, nulls, COL_COMMITTED_AT, entry->committed_at);
	set_text(values, nulls, COL_WINNER, entry->winner);
	set_text(values, nulls, COL_LOSER, entry->loser);
	if (entry->lost_columns)
		values[COL_LOST_COLUMNS] = text_array_of(*entry->lost_columns, 1);
	for (int i = COL_KEY; i <= COL_RESULT_ROW; i++)
	{
		nulls[i] = rows[i] == NIL || joined_length(rows[i]) > LARGE_ROW_BYTES;
		values[i] = PointerGetDatum(nulls[i] ? NULL : join_pieces(rows[i]));
	}
	tuple = heap_form_tuple(RelationGetDescr(log->rel), values, nulls);
	CatalogTupleInsertWithInfo(log->rel, tuple, log->indexes);

	tid = tuple->t_self;
	for (int i = COL_KEY; i <= COL_RESULT_ROW; i++)
		if (nulls[i] && rows[i] != NIL)
			add_large_row(log, &tid, i, rows[i]);
}

/* Close the log.  Its lock is kept until the transaction ends. */
void
conflict_log_close(ConflictLog *log)
{
	CatalogCloseIndexes(log->indexes);
	table_close(log->rel, NoLock);
}

/* Log that the current user has set the position of a stream's partition. */
void
conflict_log_note_move(const char *stream, const char *partition, Position from,
					   Position to)
{
	sql_run("INSERT INTO replapply.conflict (logged_at, stream, conflict, resolution, position, change)"
			" VALUES (clock_timestamp(), $1, 'position', 'set', $4,"
			" json_build_object('partition', nullif($2, ''), 'from', $3, 'to', $4, 'by', $5))",
			stream, partition, position_text(from), position_text(to),
			GetUserNameFromId(GetUserId(), false));
}

/* Delete the entries of the current user's streams from before a time. */
uint64
conflict_log_purge(const char *before)
{
	return sql_run("DELETE FROM replapply.conflict WHERE logged_at < $1::timestamptz"
				   " AND stream IN (SELECT name FROM replapply.streams WHERE pg_has_role($2::oid, owner::oid, 'USAGE'))",
				   before, oid_text(GetUserId()))
		.nrows;
}
