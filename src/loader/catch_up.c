/*
 * catch_up.c
 *		Apply a loaded table's parked changes, and hand it back to its stream.
 *
 * Most of them are applied while the stream goes on parking more. It stands
 * still only for the last few, which commit together with the table's boundary
 * and the end of its parking.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "catalog/history_periods.h"
#include "catalog/position.h"
#include "catalog/source_tables.h"
#include "loader/loader.h"

/* The stream waits for at most about this many changes of each table. */
#define LAST_CHANGES 1000

/* A transaction of ours ends with the source transaction that passes this. */
#define CHANGES_PER_TASK 20000

typedef struct Replay
{
	const char *stream;
	const StoredLoad *load;
	int64 limit;
	Session *session; /* NULL until a change is to be applied */
	int64 taken;
	ParkedChange last; /* that was fed, but for its record */
} Replay;

/*
 * A large transaction's first changes have its BEGIN's position, and the others
 * its COMMIT's.  All have its time.
 */
static bool
is_same_transaction(const ParkedChange *a, const ParkedChange *b)
{
	return a->position == b->position ||
		   (a->committed_at != 0 && a->committed_at == b->committed_at);
}

static void
feed_commit(const Replay *replay)
{
	Change *commit =
		MemoryContextAlloc(replay->session->window->context, sizeof(Change));

	*commit = (Change){CHANGE_COMMIT,
					   .position = position_of_number(POSITION_LSN,
													  replay->last.position)};
	session_feed_queued(replay->session, commit);
}

static void
feed_change(Replay *replay, const ParkedChange *parked)
{
	MemoryContext previous =
		MemoryContextSwitchTo(replay->session->window->context);
	Change *change = change_deserialize(span_of(span_cstring(parked->record)));

	MemoryContextSwitchTo(previous);
	change->relid = parked->target;
	change->position = position_of_number(POSITION_LSN, parked->position);
	change->committed_at = parked->committed_at;
	change->xid = parked->xid;
	change->number = change->record = replay->taken;
	session_feed_queued(replay->session, change);
	replay->last = *parked;
}

static bool
take_change(void *arg, const ParkedChange *parked)
{
	Replay *replay = arg;
	bool begins =
		replay->session == NULL || !is_same_transaction(parked, &replay->last);

	if (begins && replay->taken >= replay->limit)
		return false;
	replay->taken++;

	if (get_rel_relkind(parked->target) == '\0')
		return true; /* its partition has been dropped */

	/* The snapshot has it already. */
	if (parked->position <= replay->load->boundary)
	{
		history_period_interrupt(root_table(parked->target),
								 parked->committed_at);
		return true;
	}
	if (replay->session == NULL)
		replay->session = session_begin(
			&(SessionRequest){replay->stream,
							  .mode = {PURPOSE_APPLY,
									   .catches_up = replay->load->relid},
							  .follows = true});
	else if (begins)
		feed_commit(replay);
	feed_change(replay, parked);
	return true;
}

/*
 * Apply a table's parked changes, in whole transactions, until limit is passed.
 */
static void
apply_parked(Job *job, const StoredLoad *load, int64 limit)
{
	Replay replay = {job->stream, load, limit};

	job->relid = load->relid;
	parked_take(job->stream, load->relid, take_change, &replay);
	if (replay.session == NULL)
		return;
	feed_commit(&replay);
	(void) session_finish(replay.session);
	MemoryContextDelete(replay.session->context);
}

/* Bring a table that is far behind closer.  Returns false if none is. */
bool
catch_up_one(Job *job)
{
	const StoredLoad *load = table_load_claim_behind(job->stream, LAST_CHANGES);

	if (load)
		apply_parked(job, load, CHANGES_PER_TASK);
	return load != NULL;
}

/*
 * Hand back all the tables that have nearly caught up, together, since storing
 * a boundary makes the stream read its options again.  Returns false if none has.
 */
bool
end_loads(Job *job)
{
	List *loads = table_loads_claim_ending(job->stream, LAST_CHANGES);
	List *loaded = NIL;
	List *refused = NIL;
	XLogRecPtr boundary = InvalidXLogRecPtr;

	if (loads == NIL)
		return false;
	hold_stream_still(job->stream);
	foreach_ptr (const StoredLoad, load, loads)
	{
		if (load->step == STEP_RELEASE)
			refused = lappend_oid(refused, load->relid);
		else if (loaded == NIL || load->boundary == boundary)
		{
			loaded = lappend_oid(loaded, load->relid);
			boundary = load->boundary;
		}
		else
			continue;
		apply_parked(job, load, PG_INT64_MAX);
	}

	table_loads_set_step(job->stream, refused, STEP_REFUSED, InvalidXLogRecPtr);

	/* A table that was parked only for DDL has no boundary. */
	if (boundary != InvalidXLogRecPtr)
	{
		table_boundaries_set(job->stream, loaded, boundary);
		source_tables_note_loaded(job->stream, loaded);
	}
	table_loads_delete(job->stream, loaded, false);
	return true;
}
