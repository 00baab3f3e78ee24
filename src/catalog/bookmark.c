/*
 * bookmark.c
 *		How far a partition of a stream has come.
 *
 * A bookmark is a row of replapply.bookmark that commits with the data. Its
 * lock is held until the transaction ends, so a second caller on the same
 * partition waits, and then sees what the first one applied.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/bookmark.h"
#include "catalog/pending.h"
#include "catalog/position.h"
#include "catalog/store.h"
#include "catalog/stream.h"

enum
{
	COL_STREAM,
	COL_PARTITION,
	COL_KIND,
	COL_POSITION,
	COL_COMMITTED_AT,
	COL_APPLIED_AT,
	COL_PARTIAL,
	COL_PARTIAL_DONE,
	COL_IN_TRANSACTION,
	COL_CURRENT,
	COL_CURRENT_COMMITTED_AT,
	COL_CURRENT_SEEN,
	COL_CURRENT_IS_ECHO,
	COL_HAS_RECHECKS,
	COL_FAILED_UNIT,
	COL_LAST_RELATION,
	COL_HELD_TRUNCATES,
	COL_LAST_DELETE,
	COL_LAST_OTHER,
	COL_NEWEST_COMMIT_AT,
	COL_COMMIT_LSN,
	COL_PARTIAL_DIGEST,
	COL_CURRENT_DIGEST,
	COL_DELETED_VALUES,
	COL_CURRENT_XID,
	COLUMNS
};

typedef struct Entry
{
	Bookmark now; /* must be first */
	Bookmark stored;
	const char *partition;
	bool loaded;
	bool in_use;
} Entry;

static void flush_entry(const char *stream, uint64 id, void *arg);

static const PendingKind bookmarks = {sizeof(Entry), flush_entry};

static bool
seek(StoreScan *scan, const char *stream, const char *partition,
	 LOCKMODE lockmode)
{
	Datum keys[] = {CStringGetTextDatum(stream), CStringGetTextDatum(partition)};

	store_scan_begin(scan, "bookmark", lockmode, lengthof(keys), keys);
	return store_scan_next_busy(scan);
}

static Position
read_position(const Datum *values, const bool *nulls, int column,
			  PositionKind kind)
{
	if (nulls[column])
		return (Position){POSITION_NONE};
	return position_parse(span_of(TextDatumGetCString(values[column])), kind);
}

static void
read_row(const StoreScan *scan, Bookmark *bookmark)
{
	const Datum *values = scan->values;
	const bool *nulls = scan->nulls;
	PositionKind kind;

	kind = position_kind_named(TextDatumGetCString(values[COL_KIND]));
	bookmark->position = read_position(values, nulls, COL_POSITION, kind);
	bookmark->partial = read_position(values, nulls, COL_PARTIAL, kind);
	bookmark->current = read_position(values, nulls, COL_CURRENT, kind);

	bookmark->committed_at = store_scan_time(scan, COL_COMMITTED_AT);
	bookmark->applied_at = store_scan_time(scan, COL_APPLIED_AT);
	bookmark->current_committed_at =
		store_scan_time(scan, COL_CURRENT_COMMITTED_AT);
	bookmark->newest_commit_at = store_scan_time(scan, COL_NEWEST_COMMIT_AT);
	bookmark->commit_lsn =
		nulls[COL_COMMIT_LSN] ? 0 : DatumGetLSN(values[COL_COMMIT_LSN]);
	bookmark->partial_digest = DatumGetUInt32(values[COL_PARTIAL_DIGEST]);
	bookmark->current_digest = DatumGetUInt32(values[COL_CURRENT_DIGEST]);
	bookmark->current_xid = DatumGetTransactionId(values[COL_CURRENT_XID]);
	bookmark->partial_done = DatumGetInt64(values[COL_PARTIAL_DONE]);
	bookmark->in_transaction = DatumGetBool(values[COL_IN_TRANSACTION]);
	bookmark->current_seen = DatumGetInt64(values[COL_CURRENT_SEEN]);
	bookmark->current_is_echo = DatumGetBool(values[COL_CURRENT_IS_ECHO]);
	bookmark->has_rechecks = DatumGetBool(values[COL_HAS_RECHECKS]);
	bookmark->failed_unit = DatumGetInt64(values[COL_FAILED_UNIT]);
	bookmark->last_relation = DatumGetObjectId(values[COL_LAST_RELATION]);
	bookmark->last_delete = DatumGetUInt32(values[COL_LAST_DELETE]);
	bookmark->last_other = DatumGetUInt32(values[COL_LAST_OTHER]);
	if (!nulls[COL_HELD_TRUNCATES])
		bookmark->held_truncates =
			MemoryContextStrdup(TopTransactionContext,
								TextDatumGetCString(values[COL_HELD_TRUNCATES]));
	bookmark_keep_deleted_values(bookmark,
								 store_scan_text(scan, COL_DELETED_VALUES));
}

static void
write_row(const char *stream, const char *partition, const Bookmark *bookmark)
{
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};
	StoreScan scan;

	set_text(values, nulls, COL_STREAM, stream);
	set_text(values, nulls, COL_PARTITION, partition);
	set_text(values, nulls, COL_KIND,
			 position_kind_name(bookmark->position.kind ?
									bookmark->position.kind :
									bookmark->partial.kind));
	set_text(values, nulls, COL_POSITION, position_text(bookmark->position));
	set_text(values, nulls, COL_PARTIAL, position_text(bookmark->partial));
	set_text(values, nulls, COL_CURRENT, position_text(bookmark->current));
	set_text(values, nulls, COL_HELD_TRUNCATES, bookmark->held_truncates);
	set_text(values, nulls, COL_DELETED_VALUES, bookmark->deleted_values);
	set_time(values, nulls, COL_COMMITTED_AT, bookmark->committed_at);
	set_time(values, nulls, COL_APPLIED_AT, bookmark->applied_at);
	set_time(values, nulls, COL_CURRENT_COMMITTED_AT,
			 bookmark->current_committed_at);
	set_time(values, nulls, COL_NEWEST_COMMIT_AT, bookmark->newest_commit_at);
	values[COL_COMMIT_LSN] = LSNGetDatum(bookmark->commit_lsn);
	values[COL_PARTIAL_DIGEST] = Int32GetDatum((int32) bookmark->partial_digest);
	values[COL_CURRENT_DIGEST] = Int32GetDatum((int32) bookmark->current_digest);
	values[COL_CURRENT_XID] = TransactionIdGetDatum(bookmark->current_xid);
	values[COL_PARTIAL_DONE] = Int64GetDatum(bookmark->partial_done);
	values[COL_IN_TRANSACTION] = BoolGetDatum(bookmark->in_transaction);
	values[COL_CURRENT_SEEN] = Int64GetDatum(bookmark->current_seen);
	values[COL_CURRENT_IS_ECHO] = BoolGetDatum(bookmark->current_is_echo);
	values[COL_HAS_RECHECKS] = BoolGetDatum(bookmark->has_rechecks);
	values[COL_FAILED_UNIT] = Int64GetDatum(bookmark->failed_unit);
	values[COL_LAST_RELATION] = ObjectIdGetDatum(bookmark->last_relation);
	values[COL_LAST_DELETE] = Int32GetDatum((int32) bookmark->last_delete);
	values[COL_LAST_OTHER] = Int32GetDatum((int32) bookmark->last_other);

	(void) seek(&scan, stream, partition, RowExclusiveLock);
	store_scan_write(&scan, values, nulls);
	store_scan_end(&scan);
}

static void
flush_entry(const char *stream, uint64 id, void *arg)
{
	Entry *entry = arg;

	/* A call in progress has admitted more than it has applied. */
	if (!entry->loaded || entry->in_use)
		return;

	/* Different padding costs a needless write at worst. NOLINTNEXTLINE */
	if (memcmp(&entry->now, &entry->stored, sizeof(Bookmark)) != 0)
		write_row(stream, entry->partition, &entry->now);

	/* SQL may edit the row next, so read it again when it is needed. */
	entry->loaded = false;
}

/* A snapshot that misses the last call would miss that call's rows too. */
static void
check_snapshot(const StoreScan *scan)
{
	TransactionId writer = HeapTupleHeaderGetXmin(scan->tuple->t_data);

	if (IsolationUsesXactSnapshot() &&
		!TransactionIdIsCurrentTransactionId(writer) &&
		XidInMVCCSnapshot(writer, GetTransactionSnapshot()))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent update"),
				errdetail(
					"Another transaction has moved the stream's position."));
}

/* Lock a bookmark and return it for changing, until bookmark_release(). */
Bookmark *
bookmark_acquire(const char *stream, const char *partition)
{
	uint64 id = partition_id(partition);
	Entry *entry = pending_modify(&bookmarks, stream, id);

	if (entry->in_use)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("position of stream \"%s\" is in use by a call in progress",
					   stream),
				errhint(
					"In a trigger, use another stream or partition, or records with no position."));

	if (!entry->loaded)
	{
		StoreScan scan;

		stream_lock(stream, STREAM_LOCK_POSITION, id, ExclusiveLock);
		memset(&entry->now, 0, sizeof(Bookmark));
		if (seek(&scan, stream, partition, RowExclusiveLock))
		{
			check_snapshot(&scan);
			read_row(&scan, &entry->now);
		}
		store_scan_end(&scan);
		memcpy(&entry->stored, &entry->now, sizeof(Bookmark));
		if (entry->partition == NULL)
			entry->partition =
				MemoryContextStrdup(TopTransactionContext, partition);
		entry->loaded = true;
	}
	entry->in_use = true;
	return &entry->now;
}

/* End the changing of a bookmark.  It is stored when the transaction commits. */
void
bookmark_release(Bookmark *bookmark)
{
	if (bookmark->has_moved)
		bookmark->applied_at = GetCurrentTimestamp();
	bookmark->has_moved = false;
	((Entry *) bookmark)->in_use = false;
}

/* Read a copy of a bookmark, without waiting for a call that is moving it. */
Bookmark
bookmark_peek(const char *stream, const char *partition)
{
	const Entry *entry =
		pending_peek(&bookmarks, stream, partition_id(partition));
	Bookmark bookmark = {0};
	StoreScan scan;

	if (entry && entry->loaded)
		return entry->now;
	if (seek(&scan, stream, partition, AccessShareLock))
		read_row(&scan, &bookmark);
	store_scan_end(&scan);
	return bookmark;
}

/* List, as text, the position of each of a stream's partitions that has one. */
List *
bookmark_positions(const char *stream)
{
	return sql_first_texts(
		sql_run("SELECT position FROM replapply.bookmarks() WHERE stream = $1 AND position IS NOT NULL",
				stream));
}
