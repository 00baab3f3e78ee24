/*
 * record.c
 *		Bring a stream's record of its source's tables up to date.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/timestamp.h"

#include "apply/route.h"
#include "catalog/bookmark.h"
#include "catalog/source.h"
#include "catalog/table_load.h"
#include "source/mirror.h"
#include "source/record.h"

/* How long a call gives a running stream to catch up with its reading. */
#define CATCH_UP_MS 2000
#define CATCH_UP_NAP_MS 10

static bool
may_write(void)
{
	return !XactReadOnly && !RecoveryInProgress();
}

/* Warn of an inspection that has failed. */
void
record_warn_of_failure(const char *stream, const ErrorData *error)
{
	ereport(WARNING, errcode(error->sqlerrcode),
			errmsg("could not inspect the source's tables for stream \"%s\": %s",
				   stream, error->message),
			error->detail ? errdetail_internal("%s", error->detail) : 0);
}

/* Like reading_take(), but a failure is a warning. */
Reading *
record_read(Connection *connection, const Stream *stream, Depth depth,
			XLogRecPtr boundary)
{
	ErrorData *error;
	Reading *reading = reading_take(connection, stream, depth, boundary, &error);

	if (reading == NULL)
		record_warn_of_failure(stream->name, error);
	return reading;
}

static bool
lock_record(const char *stream, bool waits)
{
	if (!may_write())
		return false;
	if (!waits)
		return stream_try_lock(stream, STREAM_LOCK_RECORD, ExclusiveLock);
	stream_lock(stream, STREAM_LOCK_RECORD, 0, ExclusiveLock);
	return true;
}

/* Until the follower has altered the targets, every doubt would look worse than it is. */
static bool
awaits_follower(const Stream *stream, const Reading *reading)
{
	return stream_applies_ddl(stream) && reading->has_news &&
		   !reading->is_followed && record_header_read(stream->name).exists;
}

/* A stream that applies DDL proposes only once, as it takes its first targets. */
static bool
propose(const Stream *stream, Reading *reading)
{
	if (reading->is_followed || stream_find(stream->name) == NULL ||
		!mirror_propose(stream, reading))
		return false;
	if (stream_applies_ddl(stream))
		reading_reroute(stream, reading);
	return true;
}

/*
 * Judge a reading, given that the stream has applied all up to a position, and
 * store the result if that is possible.
 */
Judgement
record_judge(const Stream *stream, Reading *reading, XLogRecPtr position,
			 bool waits_for_lock)
{
	const char *name = stream->name;
	bool is_locked =
		!awaits_follower(stream, reading) && lock_record(name, waits_for_lock);
	bool proposes = is_locked && propose(stream, reading);
	Judgement judgement = judge_reading(stream, reading, position);
	bool writes = judgement.changed != NIL || judgement.removed != NIL ||
				  judgement.changes_header || judgement.ends_sightings;

	judgement.is_stored = !writes;
	if (!is_locked)
		return judgement;
	if (!writes || stream_find(name) == NULL)
	{
		if (!proposes)
			stream_unlock(name, STREAM_LOCK_RECORD, ExclusiveLock);
		return judgement;
	}
	source_tables_delete(name, judgement.removed);
	source_tables_write(name, judgement.changed);
	record_header_write(name, reading->scopes, reading->ended);
	if (judgement.ends_sightings)
		sightings_delete(name, reading->ended, judgement.unseen_xids);
	judgement.is_stored = true;
	return judgement;
}

/* Can a worker move the stream's position while this transaction lasts? */
static bool
is_advancing(const char *stream)
{
	AttachmentState state = attachment_read(stream);

	return state.started && state.last_error == NULL &&
		   stream_lock_holder(stream, STREAM_LOCK_WORKER) != 0 &&
		   !stream_lock_is_ours(stream, STREAM_LOCK_WORKER) &&
		   !stream_lock_is_ours(stream, STREAM_LOCK_EDIT) &&
		   !stream_lock_is_ours(stream, STREAM_LOCK_USE);
}

/*
 * Like record_judge(), at the stream's stored position.  If a verdict depends
 * on it, a running stream first gets a moment to catch up.
 */
Judgement
record_judge_soon(const Stream *stream, Reading *reading, bool waits_for_lock)
{
	const char *name = stream->name;
	XLogRecPtr position = bookmark_position(name, "").low;

	if (position < reading->ended && is_advancing(name) &&
		judge_reading(stream, reading, position).is_incomplete)
	{
		TimestampTz deadline =
			TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CATCH_UP_MS);

		stream_lock(name, STREAM_LOCK_WAITERS, 0, ShareLock);
		while (position < reading->ended && GetCurrentTimestamp() < deadline)
		{
			nap(CATCH_UP_NAP_MS);
			position = bookmark_position(name, "").low;
		}
		stream_unlock(name, STREAM_LOCK_WAITERS, ShareLock);
	}
	return record_judge(stream, reading, position, waits_for_lock);
}

/*
 * Read the source's catalog, and judge what can be judged at the stream's
 * position.  If that changes the record, it stays locked until the transaction
 * ends.
 */
void
record_inspect(const Stream *stream)
{
	Connection *connection;
	Reading *reading;

	scratch_begin("replapply inspection");
	connection = connection_open(stream);
	reading = record_read(connection, stream, DEPTH_EMPTY, InvalidXLogRecPtr);
	connection_close(connection);
	if (reading)
		(void) record_judge_soon(stream, reading, true);
	scratch_end();
}

static const RecordedTable *
find_recorded(const char *stream, const RecordedTable *shape)
{
	foreach_ptr (const RecordedTable, table,
				 source_tables_named(stream, shape->name))
		if (table->oid == shape->oid)
			return table;
	return palloc0(sizeof(RecordedTable));
}

/*
 * What has happened to a table since the snapshot will show again at the next
 * inspection, except for the sightings, which have gone into its record.
 */
static RecordedTable *
proved_table(const SourceSnapshot *snapshot, const RecordedTable *shape,
			 const RecordedTable *old, Proof proof)
{
	RecordedTable *table = palloc_copy(*shape);
	bool is_doubted_since = old->doubted_at > snapshot->boundary;

	table->columns = columns_settle(snapshot->stream, shape);
	table->read_at = table->proved_at = snapshot->boundary;
	table->target_had_rows = true;
	table->has_older_rows = proof != PROOF_LOAD_BEGUN ||
							!OidIsValid(old->oid) || old->has_older_rows;
	table->verdict = is_doubted_since ? VERDICT_STALE : VERDICT_FOLLOWING;
	if (is_doubted_since)
		table->reason = "something happened to it while it was being read";
	if (old->numbered_target == table->target)
		table->target_width = old->target_width;
	table->truncated_by = old->truncated_by;
	table->doubted_at = old->doubted_at;
	table->loaded_at =
		proof == PROOF_LOADED ? GetCurrentTimestamp() : old->loaded_at;
	table->verified_at =
		proof == PROOF_COMPARED ? GetCurrentTimestamp() : old->verified_at;
	return table;
}

/*
 * Record these PublishedTables as the snapshot has them, and as following.  Any
 * load that was waiting or refused for their targets is forgotten.  They must
 * be all that feed those targets.  In a read-only transaction this does
 * nothing.
 */
void
record_verified(const SourceSnapshot *snapshot, const List *sources, Proof proof)
{
	const char *stream = snapshot->stream->name;
	List *observed;
	List *tables = NIL;
	List *oids = NIL;
	List *targets = NIL;

	if (sources == NIL || !may_write())
		return;
	scratch_begin("replapply proof");
	observed = shapes_read(snapshot->connection, snapshot->stream, sources);
	(void) lock_record(stream, true);
	foreach_ptr (const ObservedTable, seen, observed)
	{
		const RecordedTable *old = find_recorded(stream, &seen->shape);

		oids = lappend_oid(oids, seen->shape.oid);
		targets = lappend_oid(targets, seen->shape.target);
		if (old->proved_at <= snapshot->boundary)
			tables = lappend(tables,
							 proved_table(snapshot, &seen->shape, old, proof));
	}
	source_tables_write(stream, tables);
	source_tables_replace(stream, targets, oids, snapshot->boundary);
	table_loads_delete(stream, targets, true);
	scratch_end();
}

/* Would the same source rows become other rows here, under the later options? */
bool
options_map_otherwise(const Options *before, const Options *after)
{
	static const OptionId mapping[] = {OPT_SCHEMA_MAP,	   OPT_SOURCE,
									   OPT_IGNORE_COLUMNS, OPT_LOCAL_COLUMNS,
									   OPT_COLUMN_MAP,	   OPT_FILTER,
									   OPT_DELETED_COLUMN};

	for (int i = 0; i < (int) lengthof(mapping); i++)
	{
		OptionId id = mapping[i];
		const OptionValue *a = before->value[id];
		const OptionValue *b = after->value[id];

		if (a && b ? !same_value(a->text, b->text) ||
						 !same_strings(a->names, b->names) ||
						 !same_strings(a->values, b->values) :
					 a != b)
			return true;
	}
	return false;
}

/* Show a change of exclude_tables or unknown_tables with no inspection. */
void
record_exclusions(const Stream *stream)
{
	List *changed = NIL;

	if (!record_header_read(stream->name).exists)
		return;
	(void) lock_record(stream->name, true);
	foreach_ptr (RecordedTable, table, source_tables_read(stream->name))
	{
		Routing routing =
			route_with_ancestors(stream, table->name, table->ancestors);
		bool is_excluded = table->presence == PRESENCE_PUBLISHED ?
							   route_leaves_out(stream, routing) :
							   routing.is_excluded;

		if (table->is_excluded == is_excluded)
			continue;
		table->is_excluded = is_excluded;

		/* Its skipped changes may not have been judged yet. */
		if (!is_excluded && OidIsValid(routing.target) &&
			table->presence == PRESENCE_PUBLISHED)
		{
			table->target = routing.target;
			table->verdict = VERDICT_STALE;
			table->reason = "it was left out for a time";
		}
		changed = lappend(changed, table);
	}
	source_tables_write(stream->name, changed);
}
