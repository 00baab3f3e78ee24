/*
 * inspection.c
 *		When a follower inspects its source's tables.
 *
 * It judges each reading at once, and again when it has caught up with it, if
 * the first judgement was incomplete.  An inspection that fails does not stop
 * the stream, unless that applies DDL and would go on blindly.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/progress.h"
#include "source/mirror.h"
#include "source/record.h"
#include "source/worker.h"
#include "subtransaction.h"

/*
 * An inspection that is brought forward still waits a second, and this many
 * times as long as the last one took.
 */
#define MIN_REST_MS 1000
#define REST_FACTOR 20

/* DDL at the source can spoil a reading. */
#define READING_TRIES 3

typedef struct Attempt
{
	Follower *follower;
	Connection *connection; /* NULL to open one */
} Attempt;

/* What has come of judging a reading. */
typedef struct Verdicts
{
	Follower *follower;
	bool ends_reading; /* it will be of no more use */
	bool is_complete;
} Verdicts;

static void
drop_reading(Inspection *inspection)
{
	if (inspection->context)
		MemoryContextDelete(inspection->context);
	inspection->context = NULL;
	inspection->reading = NULL;
}

/* Take in the stream's options that bear on inspections. */
void
inspection_configure(Follower *follower, const Stream *stream)
{
	follower->inspection.interval_ms =
		option_integer(&stream->options, OPT_INSPECT_INTERVAL);
	follower->inspection.serves_waiters = stream_loads_stale_tables(stream);
	follower->inspection.applies_ddl = stream_applies_ddl(stream);
}

/* Have the next inspection made as soon as the last one allows. */
void
inspection_hasten(Follower *follower)
{
	follower->inspection.is_wanted = true;
}

/* Have the source inspected before the transaction at a position is read again. */
void
inspection_urge(Follower *follower, XLogRecPtr position)
{
	follower->inspection.is_urgent = true;
	follower->inspection.urged_for = position;
}

/* Is a caller of repl_wait() relying on this follower to find stale tables? */
static bool
is_awaited(const Follower *follower)
{
	return follower->inspection.serves_waiters &&
		   stream_is_locked(follower->stream, STREAM_LOCK_WAITERS);
}

static void
read_source(void *arg)
{
	const Attempt *attempt = arg;
	Follower *follower = attempt->follower;
	const Stream *stream = stream_get(follower->stream);
	MemoryContext previous = MemoryContextSwitchTo(follower->inspection.context);
	Connection *connection =
		attempt->connection ? attempt->connection : connection_open(stream);
	ErrorData *error;

	for (int i = 0; i < READING_TRIES && follower->inspection.reading == NULL;
		 i++)
	{
		follower->inspection.reading =
			reading_take(connection, stream,
						 follower->once || is_awaited(follower) ? DEPTH_EMPTY :
																  DEPTH_CHANGED,
						 InvalidXLogRecPtr, &error);
		if (error && (i + 1 == READING_TRIES ||
					  error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE))
			ReThrowError(error);
	}
	follower->is_synchronous_standby = source_may_wait_for_us(connection);
	if (attempt->connection == NULL)
		connection_close(connection);
	MemoryContextSwitchTo(previous);
}

/* Log the loads that a judgement leads to. */
static void
note_loads(const Follower *follower, const Judgement *judgement)
{
	foreach_ptr (const RecordedTable, table, judgement->changed)
		if (table->verdict == VERDICT_STALE &&
			table->presence == PRESENCE_PUBLISHED &&
			OidIsValid(table->target) && !table->is_excluded)
			schema_change_note_load(follower->stream,
									&(SchemaChange){&(Definition){table->name,
																  table->oid},
													table->target,
													follower->inspection
														.reading->ended,
													table->reason, NULL,
													SCHEMA_LOADED});
}

static void
judge(void *arg)
{
	Verdicts *verdicts = arg;
	Follower *follower = verdicts->follower;
	Inspection *inspection = &follower->inspection;
	const Stream *stream = stream_get(follower->stream);
	bool is_caught_up = follower->applied >= inspection->reading->ended;
	Judgement judgement =
		record_judge(stream, inspection->reading, follower->applied, false);

	if (inspection->applies_ddl && judgement.is_stored)
		note_loads(follower, &judgement);

	/*
	 * A pull may yet meet sightings, and has no later inspection to end them.
	 * Changes in flight may have to be placed by the reading.
	 */
	verdicts->ends_reading =
		is_caught_up || !(judgement.is_incomplete || !judgement.is_stored ||
						  follower->once || stream_places_values(stream));
	verdicts->is_complete = !judgement.is_incomplete && judgement.is_stored &&
							judgement.unseen_xids == NIL;
}

/* Do a step of an inspection.  If it fails, the inspection is given up. */
static void
try_step(Follower *follower, void (*step)(void *arg), void *arg, bool is_needed)
{
	ErrorData *error = try_in_subtransaction(step, arg);

	if (error == NULL)
		return;
	drop_reading(&follower->inspection);
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED || is_needed)
		ReThrowError(error);
	record_warn_of_failure(follower->stream, error);
}

/*
 * Take a new reading, over the given connection or else over one of its own.
 * Call this in a transaction.
 */
void
inspection_read(Follower *follower, Connection *connection)
{
	Inspection *inspection = &follower->inspection;

	drop_reading(inspection);
	inspection->begun_at = GetCurrentTimestamp();

	/* A pull keeps its reading when it connects again. */
	inspection->context =
		context_create(MemoryContextGetParent(follower->context),
					   "replapply inspection");
	try_step(follower, read_source, &(Attempt){follower, connection},
			 connection && inspection->applies_ddl);
	inspection->is_wanted = inspection->is_urgent = false;
	inspection->read_at = GetCurrentTimestamp();
	inspection->rest_ms =
		Max(MIN_REST_MS,
			REST_FACTOR * TimestampDifferenceMilliseconds(inspection->begun_at,
														  inspection->read_at));
}

static void
end_reading(Follower *follower, bool is_complete)
{
	Inspection *inspection = &follower->inspection;

	inspection->is_settled = is_complete;
	if (inspection->applies_ddl && inspection->reading->has_news)
		inspection->is_settled =
			is_complete && mirror_finish(follower, inspection->reading);
	if (inspection->is_settled)
		progress_set(PROGRESS_SETTLED_AT, inspection->begun_at);
	else
		inspection_hasten(follower);
	drop_reading(inspection);
}

/*
 * Follow and judge the reading, if there is one.  Call this in a transaction,
 * which it commits.
 */
void
inspection_judge(Follower *follower)
{
	Inspection *inspection = &follower->inspection;
	Verdicts verdicts = {follower};
	const Stream *stream;

	if (inspection->reading && inspection->applies_ddl &&
		!inspection->reading->is_followed)
	{
		if (inspection->reading->has_news)
			mirror_apply(follower, inspection->reading);
		inspection->reading->is_followed = true;
		inspection->covers = inspection->reading->began;
	}
	if (inspection->reading)
		try_step(follower, judge, &verdicts, inspection->applies_ddl);
	follower->commit(follower);
	if (verdicts.ends_reading)
		end_reading(follower, verdicts.is_complete);
	if (follower->once)
		return;
	follower->begin(follower);
	stream = stream_get(follower->stream);
	loader_start_if_needed(stream);

	/* A load cannot end while its table lacks DDL that the source has had. */
	if (inspection->applies_ddl && stream_has_loads(stream))
		inspection_hasten(follower);
	follower->commit(follower);
}

/* Has enough time passed for an inspection that is brought forward? */
bool
inspection_has_rested(const Follower *follower)
{
	const Inspection *inspection = &follower->inspection;

	return GetCurrentTimestamp() - inspection->read_at >=
		   inspection->rest_ms * 1000;
}

/* Do whatever is due.  Call this between batches, outside a transaction. */
void
inspection_attend(Follower *follower)
{
	Inspection *inspection = &follower->inspection;
	bool is_due;

	/* A stream that stays behind must not have each reading replaced. */
	if (inspection->reading)
		is_due = follower->applied >= inspection->reading->ended;
	else
		is_due = !follower->once &&
				 ((GetCurrentTimestamp() - inspection->read_at) / 1000 >=
					  inspection->interval_ms ||
				  (inspection_has_rested(follower) &&
				   (inspection->is_wanted || is_awaited(follower))));
	if (!is_due)
		return;
	follower->begin(follower);
	if (inspection->reading == NULL)
		inspection_read(follower, NULL);
	inspection_judge(follower);
}
