/*
 * inspection.c
 *		When a follower inspects its source's tables.
 *
 * It judges each reading at once, and again when it has caught up with it, if
 * the first judgement was incomplete.  An inspection that fails never stops
 * the stream.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "source/follow.h"
#include "source/record.h"
#include "source/worker.h"
#include "subtransaction.h"

/*
 * An inspection that is brought forward still waits a second, and this many
 * times as long as the last one took.
 */
#define MIN_REST_MS 1000
#define REST_FACTOR 20

typedef struct Attempt
{
	Follower *follower;
	Connection *connection; /* NULL to open one */
} Attempt;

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
	follower->inspection.serves_waiters =
		option_choice(&stream->options, OPT_LOAD_TABLES) == CHOICE_AUTO;
}

/* Have the next inspection made as soon as the last one allows. */
void
inspection_hasten(Follower *follower)
{
	follower->inspection.is_wanted = true;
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

	follower->inspection.reading =
		record_read(connection, stream,
					follower->once || is_awaited(follower) ? DEPTH_EMPTY :
															 DEPTH_CHANGED,
					InvalidXLogRecPtr);
	if (attempt->connection == NULL)
		connection_close(connection);
	MemoryContextSwitchTo(previous);
}

static void
judge(void *arg)
{
	Follower *follower = arg;
	Inspection *inspection = &follower->inspection;
	const Stream *stream = stream_get(follower->stream);
	bool is_caught_up = follower->applied >= inspection->reading->ended;
	Judgement judgement =
		record_judge(stream, inspection->reading, follower->applied, false);

	/* A pull may yet meet sightings, and has no later inspection to end them. */
	if (!is_caught_up &&
		(judgement.is_incomplete || !judgement.is_stored || follower->once))
		return;
	if (judgement.is_incomplete || !judgement.is_stored ||
		judgement.unseen_xids != NIL)
		inspection_hasten(follower);
	drop_reading(inspection);
}

/* Do a step of an inspection.  If it fails, the inspection is given up. */
static void
try_step(Follower *follower, void (*step)(void *arg), void *arg)
{
	ErrorData *error = try_in_subtransaction(step, arg);

	if (error == NULL)
		return;
	drop_reading(&follower->inspection);
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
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
	TimestampTz began = GetCurrentTimestamp();

	drop_reading(inspection);

	/* A pull keeps its reading when it connects again. */
	inspection->context =
		context_create(MemoryContextGetParent(follower->context),
					   "replapply inspection");
	try_step(follower, read_source, &(Attempt){follower, connection});
	inspection->is_wanted = false;
	inspection->read_at = GetCurrentTimestamp();
	inspection->rest_ms =
		Max(MIN_REST_MS,
			REST_FACTOR *
				TimestampDifferenceMilliseconds(began, inspection->read_at));
}

/*
 * Judge the reading, if there is one.  Call this in a transaction, which it
 * commits.
 */
void
inspection_judge(Follower *follower)
{
	if (follower->inspection.reading)
		try_step(follower, judge, follower);
	follower->commit(follower);
	if (follower->once)
		return;
	follower->begin(follower);
	loader_start_if_needed(stream_get(follower->stream));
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
