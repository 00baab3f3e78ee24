/*
 * failed.c
 *		The rows of the failure queue.
 *
 * A record is stored as the text that was written for it, since jsonb would
 * change some values.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "catalog/counters.h"
#include "catalog/failed.h"
#include "catalog/position.h"
#include "catalog/store.h"

#define LISTED_COLUMNS \
	"stream, id, unit, coalesce(relation::oid, 0), sender::oid"

/* What a refresh of table $2 supersedes.  $3 says that it reads the source. */
#define SUPERSEDED_SQL \
	"stream = $1 AND relation = ANY (" PARTITION_TREE_SQL \
	") AND ($3::boolean OR replapply.as_jsonb(change) @> '{\"load\": true}')"

enum
{
	COL_STREAM,
	COL_UNIT,
	COL_ID,
	COL_RELATION,
	COL_KEY,
	COL_CHANGE,
	COL_ORIGINAL,
	COL_SENDER,
	COL_POSITION,
	COL_SQLSTATE,
	COL_MESSAGE,
	COL_DETAIL,
	COL_HINT,
	COL_BLOCKED_BY,
	COL_ATTEMPTS,
	COL_FAILED_AT,
	COL_SOURCE_NAMES, /* not NULL for a change that was queued with a table */
	COL_TRANSACTION,
	COL_COMMITTED_AT,
	COLUMNS
};

/* Draw the id for a change that is about to be queued. */
int64
failed_next_id(void)
{
	return nextval_internal(store_relid("failed_id_seq"), false);
}

/* Add a change to the queue. */
void
failed_insert(const FailedChange *failed)
{
	const ErrorData *error = failed->error;
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};

	set_text(values, nulls, COL_STREAM, failed->stream);
	set_text(values, nulls, COL_KEY, failed->key);
	set_text(values, nulls, COL_CHANGE, failed->record);
	set_text(values, nulls, COL_ORIGINAL, NULL);
	set_text(values, nulls, COL_POSITION, position_text(failed->position));
	set_text(values, nulls, COL_SQLSTATE,
			 error ? unpack_sql_state(error->sqlerrcode) : NULL);
	set_text(values, nulls, COL_MESSAGE, error ? error->message : NULL);
	set_text(values, nulls, COL_DETAIL, error ? error->detail : NULL);
	set_text(values, nulls, COL_HINT, error ? error->hint : NULL);
	set_text(values, nulls, COL_SOURCE_NAMES,
			 OidIsValid(failed->relid) ? "{}" : NULL);
	set_text(values, nulls, COL_TRANSACTION, failed->transaction);
	set_time(values, nulls, COL_COMMITTED_AT, failed->committed_at);
	values[COL_UNIT] = Int64GetDatum(failed->unit);
	values[COL_ID] = Int64GetDatum(failed->id);
	values[COL_RELATION] = ObjectIdGetDatum(failed->relid);
	nulls[COL_RELATION] = !OidIsValid(failed->relid);
	values[COL_SENDER] = ObjectIdGetDatum(failed->sender);
	values[COL_BLOCKED_BY] = Int64GetDatum(failed->blocked_by);
	nulls[COL_BLOCKED_BY] = failed->blocked_by == 0;
	values[COL_ATTEMPTS] = Int32GetDatum(error != NULL);
	values[COL_FAILED_AT] = TimestampTzGetDatum(GetCurrentTimestamp());

	store_insert("failed", values, nulls);
}

/* Remove a change from the queue.  Returns false if it was not there. */
bool
failed_delete(int64 id)
{
	return sql_any("DELETE FROM replapply.failed WHERE id = $1::bigint",
				   int64_text(id));
}

/* Count a stream's queued changes. */
int64
failed_count(const char *stream)
{
	Datum key = CStringGetTextDatum(stream);
	int64 count;
	StoreScan scan;

	store_scan_begin(&scan, "failed", AccessShareLock, 1, &key);
	count = store_scan_count(&scan);
	store_scan_end(&scan);
	return count;
}

/* Take the small columns of the scan's row. */
static void
read_row(const StoreScan *scan, FailedChange *failed)
{
	failed->id = DatumGetInt64(scan->values[COL_ID]);
	failed->unit = DatumGetInt64(scan->values[COL_UNIT]);
	failed->relid = scan->nulls[COL_RELATION] ?
						InvalidOid :
						DatumGetObjectId(scan->values[COL_RELATION]);
	failed->sender = DatumGetObjectId(scan->values[COL_SENDER]);
}

/* List the changes of one stream or, if that is NULL, those to some tables. */
static List *
list_changes(const char *stream, const List *relids)
{
	Datum key = stream ? CStringGetTextDatum(stream) : (Datum) 0;
	List *listed = NIL;
	StoreScan scan;

	store_scan_begin(&scan, "failed", AccessShareLock, stream ? 1 : 0, &key);
	while (store_scan_next(&scan))
	{
		FailedChange failed = {stream};

		read_row(&scan, &failed);
		if (stream == NULL && !list_member_oid(relids, failed.relid))
			continue;
		if (stream == NULL)
			failed.stream = store_scan_text(&scan, COL_STREAM);
		listed = lappend(listed, memcpy(palloc(sizeof(failed)), &failed,
										sizeof(failed)));
	}
	store_scan_end(&scan);
	return listed;
}

/* List a stream's queue in source order, with each unit's changes together. */
List *
failed_read_all(const char *stream)
{
	return list_changes(stream, NIL);
}

/* List what any stream has queued for a locked table or its descendants. */
List *
failed_list_for_table(Oid relid)
{
	return list_changes(NULL, find_all_inheritors(relid, NoLock, NULL));
}

/* Read the whole of a listed change.  Returns false if it has left the queue. */
bool
failed_read(FailedChange *failed)
{
	Datum keys[] = {CStringGetTextDatum(failed->stream),
					Int64GetDatum(failed->unit), Int64GetDatum(failed->id)};
	StoreScan scan;
	bool found;

	store_scan_begin(&scan, "failed", AccessShareLock, lengthof(keys), keys);
	found = store_scan_next(&scan);
	if (found)
	{
		const char *position = store_scan_text(&scan, COL_POSITION);

		read_row(&scan, failed);
		failed->key = store_scan_text(&scan, COL_KEY);
		failed->record = store_scan_text(&scan, COL_CHANGE);
		failed->source_names = store_scan_text(&scan, COL_SOURCE_NAMES);
		failed->transaction = store_scan_text(&scan, COL_TRANSACTION);
		failed->committed_at = store_scan_time(&scan, COL_COMMITTED_AT);
		failed->had_table = !scan.nulls[COL_RELATION] || failed->key ||
							failed->source_names || !scan.nulls[COL_ORIGINAL];
		if (position)
			failed->position =
				position_parse(span_of(position), POSITION_NUMBER);
	}
	store_scan_end(&scan);
	return found;
}

/* Tie a change that has no table to one, unless another call is doing so. */
void
failed_set_table(int64 id, Oid relid, const char *key)
{
	sql_run("UPDATE replapply.failed SET relation = $2::oid, key = $3::json WHERE id IN"
			" (SELECT id FROM replapply.failed WHERE id = $1::bigint AND relation IS NULL FOR UPDATE SKIP LOCKED)",
			int64_text(id), oid_text(relid), key);
}

/* Store a change's record, key and source names again. */
void
failed_rewrite(int64 id, const char *record, const char *key,
			   const char *source_names)
{
	sql_run("UPDATE replapply.failed SET change = $2::json, key = $3::json, source_names = $4::json WHERE id = $1::bigint",
			int64_text(id), record, key, source_names);
}

/* Warn of the queued changes that go with a stream, if there are any. */
void
failed_warn_of_drop(const char *stream)
{
	int64 count = failed_count(stream);

	if (count > 0)
		ereport(WARNING,
				errmsg_plural("%lld queued change is dropped with stream \"%s\"",
							  "%lld queued changes are dropped with stream \"%s\"",
							  count, (long long) count, stream),
				errdetail("The tables here lack what was queued."),
				errhint(
					"Roll back to keep the queue, or repair the tables with repl_refresh()."));
}

/* Turn rows that have the LISTED_COLUMNS into a list of FailedChanges. */
static List *
list_result(SqlResult result)
{
	List *listed = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];
		FailedChange *failed = palloc_copy(
			(FailedChange){row[0], pg_strtoint64(row[1]), pg_strtoint64(row[2]),
						   atooid(row[3]), atooid(row[4])});

		listed = lappend(listed, failed);
	}
	return listed;
}

/* Raise the error that no queued change has an id. */
void
failed_report_unknown(int64 id)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("failed change %lld does not exist", (long long) id),
			errhint("See repl_failed."));
}

/* Find a change by its id, without its large members; NULL if there is none. */
FailedChange *
failed_find(int64 id)
{
	List *found =
		list_result(sql_run("SELECT " LISTED_COLUMNS
							" FROM replapply.failed WHERE id = $1::bigint",
							int64_text(id)));

	return found ? linitial(found) : NULL;
}

/*
 * Name a stream other than "except" that has queued a change to the table or
 * its partitions; NULL if there is none.
 */
char *
failed_other_stream(const char *except, Oid relid)
{
	return sql_first_value(
		sql_run("SELECT stream FROM replapply.failed WHERE stream <> $1 AND relation = ANY (" PARTITION_TREE_SQL
				") LIMIT 1",
				except, oid_text(relid)));
}

/* Tie a change to another table, such as the partition that it belongs in. */
void
failed_move(int64 id, Oid relid)
{
	sql_run("UPDATE replapply.failed SET relation = $2::oid WHERE id = $1::bigint",
			int64_text(id), oid_text(relid));
}

/*
 * Record why a retry has left a change in the queue: its own error, or else the
 * change that blocks it.  A valid relid becomes its table.
 */
void
failed_record_retry(int64 id, const ErrorData *error, int64 blocked_by,
					Oid relid)
{
	sql_run("UPDATE replapply.failed SET sqlstate = $2, message = $3, detail = $4, hint = $5, blocked_by = nullif($6::bigint, 0),"
			" attempts = attempts + ($2 IS NOT NULL)::int, relation = coalesce(nullif($7::oid, 0), relation) WHERE id = $1::bigint",
			int64_text(id), error ? unpack_sql_state(error->sqlerrcode) : NULL,
			error ? error->message : NULL, error ? error->detail : NULL,
			error ? error->hint : NULL, int64_text(blocked_by), oid_text(relid));
}

/*
 * Replace a change's record with one that the current user has written, who
 * becomes its sender.  The stored key stays only if the new record has the same
 * table and key.  Returns false if the change was not in the queue.
 */
bool
failed_edit(int64 id, const char *record, Oid relid)
{
	return sql_any("UPDATE replapply.failed SET original = coalesce(original, change), change = $2::json, sender = $3::oid,"
				   " key = CASE WHEN relation = $4::oid AND (SELECT bool_and(value = coalesce($2::jsonb -> 'old', $2::jsonb -> 'new') -> k) FROM jsonb_each(replapply.as_jsonb(key)) e (k, value)) THEN key END,"
				   " relation = nullif($4::oid, 0) WHERE id = $1::bigint",
				   int64_text(id), record, oid_text(GetUserId()),
				   oid_text(relid));
}

/* Move a change to the conflict log.  Returns false if it was not queued. */
bool
failed_discard(int64 id)
{
	const char *stream = sql_first_value(
		sql_run("WITH f AS (DELETE FROM replapply.failed WHERE id = $1::bigint RETURNING *)"
				" INSERT INTO replapply.conflict (logged_at, stream, relation, conflict, resolution, key, source_old, source_new, position, change, original, committed_at)"
				" SELECT clock_timestamp(), stream, relation, 'failed', 'discard', key, change -> 'old', change -> 'new', position, change, original, committed_at FROM f RETURNING stream",
				int64_text(id)));

	if (stream)
		counters_add_to_stream(stream, COUNT_DISCARDED, 1);
	return stream != NULL;
}

/*
 * List, in source order, the changes to a table and its partitions that a
 * refresh may supersede.  Those are all of them if it reads the stream's
 * source, and otherwise only the rows that earlier refreshes have queued.
 */
List *
failed_list_superseded(const char *stream, Oid relid, bool from_source)
{
	return list_result(sql_run("SELECT " LISTED_COLUMNS
							   " FROM replapply.failed WHERE " SUPERSEDED_SQL
							   " ORDER BY unit, id",
							   stream, oid_text(relid),
							   from_source ? "true" : "false"));
}

/* When the first of a table's queued changes committed; 0 if that is not known. */
TimestampTz
failed_first_commit(const char *stream, Oid relid)
{
	return pg_strtoint64(sql_first_value(
		sql_run("SELECT coalesce((extract(epoch FROM min(committed_at) - '2000-01-01 00:00+00') * 1000000)::bigint, 0)"
				" FROM replapply.failed WHERE " SUPERSEDED_SQL,
				stream, oid_text(relid), "true")));
}

/* Delete what failed_list_superseded() would list, and return the count. */
uint64
failed_delete_superseded(const char *stream, Oid relid, bool from_source)
{
	return sql_run("DELETE FROM replapply.failed WHERE " SUPERSEDED_SQL, stream,
				   oid_text(relid), from_source ? "true" : "false")
		.nrows;
}

static char *
id_array(const List *changes)
{
	StringInfoData ids;

	initStringInfo(&ids);
	foreach_ptr (FailedChange, failed, changes)
		appendStringInfo(&ids, "%s" INT64_FORMAT, ids.len > 0 ? "," : "",
						 failed->id);
	return psprintf("{%s}", ids.data);
}

/* Delete a list of FailedChanges, and return how many were in the queue. */
uint64
failed_delete_list(const List *changes)
{
	return sql_run("DELETE FROM replapply.failed WHERE id = ANY ($1::bigint[])",
				   id_array(changes))
		.nrows;
}

/*
 * Delete each of the FailedChanges whose very record has been queued again for
 * the table or its partitions, and return the count.
 */
uint64
failed_delete_requeued(const char *stream, Oid relid, const List *changes)
{
	return sql_run("DELETE FROM replapply.failed WHERE id = ANY ($3::bigint[]) AND change::text IN"
				   " (SELECT change::text FROM replapply.failed WHERE stream = $1 AND relation = ANY (" PARTITION_TREE_SQL
				   ") AND id <> ALL ($3::bigint[]))",
				   stream, oid_text(relid), id_array(changes))
		.nrows;
}

/* Take the positions off FailedChanges, so that no boundary covers them. */
void
failed_clear_positions(const List *changes)
{
	sql_run("UPDATE replapply.failed SET position = NULL WHERE id = ANY ($1::bigint[])",
			id_array(changes));
}

/*
 * Delete each change to a multiwriter row that a later queued one has the key of,
 * and so holds all of.  One that ends a generation stays, for its tombstone.
 */
void
failed_delete_replaced(const char *stream)
{
	sql_run("DELETE FROM replapply.failed f USING (SELECT id, max(id) OVER (PARTITION BY relation, key::text) latest"
			"  FROM replapply.failed WHERE stream = $1 AND key IS NOT NULL"
			"  AND coalesce(pg_partition_root(relation), relation) IN (SELECT relation FROM replapply.multiwriter)) l"
			" WHERE f.id = l.id AND l.id < latest AND (SELECT c ->> 'op' = 'insert' OR c ->> 'op' = 'update' AND"
			"  split_part(coalesce(c #>> '{old,repl_version}', '1 -'), ' ', 2) = split_part(c #>> '{new,repl_version}', ' ', 2)"
			"  FROM replapply.as_jsonb(change) c)",
			stream);
}
