/*
 * sequence_move.c
 *		Move one sequence past its columns' values and its source's numbers.
 *
 * A sequence moves by whole increments and within its limits, so sites that
 * share out the numbers by residue or by range each keep their share.
 */
#include "postgres.h"

#include "catalog/pg_sequence.h"
#include "commands/sequence.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/sql.h"
#include "compat.h"
#include "refresh/sequences.h"
#include "target/target.h"

/*
 * The most numbers that are drawn, to spare the application a wait for a lock.
 */
#define MAX_NUMBERS_DRAWN 1000000

typedef struct SequenceMove
{
	const LocalSequence *sequence;
	bool two_way;
	FormData_pg_sequence settings;
	bool ascending;
	uint64 step; /* the increment, without its sign */

	/* The sequence's state, as last read. */
	int64 last_value;
	bool is_called;

	int64 range_end; /* the numbers beyond it are not this site's */
	Mark in_source;	 /* the furthest of our range that the source has passed */
	Mark in_columns; /* the furthest of our range that a column holds */
} SequenceMove;

/* Does a come after b, in the direction of the sequence? */
static bool
is_beyond(const SequenceMove *move, int64 a, int64 b)
{
	return move->ascending ? a > b : a < b;
}

static void
extend_mark(const SequenceMove *move, Mark *mark, int64 value)
{
	if (!mark->is_set || is_beyond(move, value, mark->value))
		*mark = (Mark){true, value};
}

static int64
range_start(const SequenceMove *move)
{
	return move->ascending ? move->settings.seqmin : move->settings.seqmax;
}

static int64
number_before(const SequenceMove *move, int64 value)
{
	Assert(is_beyond(move, value, range_start(move)));
	return move->ascending ? value - 1 : value + 1;
}

static uint64
distance(int64 a, int64 b)
{
	return (uint64) Max(a, b) - (uint64) Min(a, b);
}

static void
read_state(SequenceMove *move)
{
	move->last_value =
		sequence_query(psprintf("SELECT last_value, is_called FROM %s",
								qualified_name(move->sequence->relid)),
					   &move->is_called)
			.value;
}

static void
read_settings(SequenceMove *move)
{
	HeapTuple tuple =
		SearchSysCache1(SEQRELID, ObjectIdGetDatum(move->sequence->relid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for sequence %u",
			 move->sequence->relid);
	move->settings = *(Form_pg_sequence) GETSTRUCT(tuple);
	ReleaseSysCache(tuple);
	move->ascending = move->settings.seqincrement > 0;
	move->step = move->ascending ? (uint64) move->settings.seqincrement :
								   -(uint64) move->settings.seqincrement;
	move->range_end =
		move->ascending ? move->settings.seqmax : move->settings.seqmin;
}

/*
 * Does a number lie in the part of our range that the sequence is yet to reach?
 */
static bool
lies_ahead(const SequenceMove *move, int64 value)
{
	return is_beyond(move, value, move->last_value) &&
		   !is_beyond(move, value, move->range_end);
}

/* Do the two take turns, as with odd and even numbers? */
static bool
is_interleaved(const SequenceMove *move, const SourceSequence *source)
{
	int64 period = DatumGetInt64(
		DirectFunctionCall2(int8gcd, Int64GetDatum(source->increment),
							Int64GetDatum(move->settings.seqincrement)));

	return distance(source->start, move->last_value) % (uint64) period != 0;
}

/* End our range where the source's begins, though no limit of ours says so. */
static void
exclude_source_range(SequenceMove *move, const SourceSequence *source)
{
	if (source->is_mapped)
		return;
	if ((source->increment > 0) != move->ascending)
	{
		if (lies_ahead(move, source->last_value))
			move->range_end = number_before(move, source->last_value);
	}
	else if (move->two_way && lies_ahead(move, source->start) &&
			 !is_interleaved(move, source))
	{
		move->range_end = number_before(move, source->start);
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("sequence %s will run into the numbers of the other site",
					   qualified_name(move->sequence->relid)),
				errdetail("The other site's sequence starts at %lld, so this one stays short of that.",
						  (long long) source->start),
				errhint(
					"Give each site's sequence its own range, with MINVALUE and MAXVALUE."));
	}
}

/* Note how much of our range the source has drawn, or skipped by a RESTART. */
static void
pass_source(SequenceMove *move, const SourceSequence *source)
{
	if (!source->is_mapped && (source->increment > 0) != move->ascending)
		return;
	if (!is_beyond(move, source->last_value, move->range_end))
	{
		if (source->is_called &&
			!is_beyond(move, range_start(move), source->last_value))
			extend_mark(move, &move->in_source, source->last_value);
		else if (is_beyond(move, source->last_value, range_start(move)))
			extend_mark(move, &move->in_source,
						number_before(move, source->last_value));
	}
	else if (!move->two_way && !source->is_mapped &&
			 !is_beyond(move, source->start, move->range_end))
	{
		/* It began within our range, or before it, and has run through it. */
		ereport(WARNING, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
				errmsg("source has passed the limit of sequence %s",
					   qualified_name(move->sequence->relid)),
				errdetail("The source is at %lld, and the sequence goes from %lld to its limit, %lld.",
						  (long long) source->last_value,
						  (long long) move->last_value,
						  (long long) move->range_end),
				errhint(
					"Widen the limit with ALTER SEQUENCE, and call repl_sync_sequences() again."));
		extend_mark(move, &move->in_source, move->range_end);
	}
}

/* How many whole increments lie between the sequence and a number. */
static uint64
steps_to(const SequenceMove *move, int64 value)
{
	return distance(value, move->last_value) / move->step;
}

/* Is the sequence yet to draw this number, or one before it? */
static bool
is_short_of(const SequenceMove *move, int64 value)
{
	return !is_beyond(move, move->last_value, value) &&
		   (!move->is_called || steps_to(move, value) > 0);
}

/* The last of the sequence's own numbers that is not beyond value. */
static int64
round_to_step(const SequenceMove *move, int64 value)
{
	int64 excess = (int64) (distance(value, move->last_value) % move->step);

	Assert(!is_beyond(move, move->last_value, value));
	return move->ascending ? value - excess : value + excess;
}

/*
 * Move the sequence on, so that its next number is beyond value.
 *
 * setval() could undo another session's nextval(), so it needs a lock that
 * keeps those out.  Waiting for that lock would hold up the application, and
 * drawing the numbers needs none.
 */
static void
advance(SequenceMove *move, int64 value)
{
	Oid relid = move->sequence->relid;

	if (pg_class_aclcheck(relid, GetUserId(), ACL_UPDATE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_SEQUENCE, get_rel_name(relid));
	if (!ConditionalLockRelationOid(relid, ShareRowExclusiveLock))
	{
		if (steps_to(move, value) <= MAX_NUMBERS_DRAWN &&
			!move->settings.seqcycle)
		{
			while (is_short_of(move, value))
			{
				CHECK_FOR_INTERRUPTS();
				move->last_value = nextval_internal(relid, true);
				move->is_called = true;
			}
			return;
		}
		LockRelationOid(relid, ShareRowExclusiveLock);
	}
	read_state(move);
	if (is_short_of(move, value))
		(void) DirectFunctionCall2(setval_oid, ObjectIdGetDatum(relid),
								   Int64GetDatum(round_to_step(move, value)));
	UnlockRelationOid(relid, ShareRowExclusiveLock);
}

/*
 * Sessions keep the numbers that they have cached until the sequence is
 * altered.
 */
static void
discard_cached_numbers(const SequenceMove *move)
{
	Oid relid = move->sequence->relid;

	char *command =
		psprintf("ALTER SEQUENCE %s CACHE %lld", qualified_name(relid),
				 (long long) move->settings.seqcache);

	if (compat_owns_table(relid, GetUserId()) &&
		ConditionalLockRelationOid(relid, ShareRowExclusiveLock))
		sql_run_as_caller(command);
	else
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("sessions may have cached used numbers of sequence %s",
					   qualified_name(relid)),
				errhint("To make them discard those, run %s as its owner.",
						command));
}

/* Returns the number that the sequence is now beyond, if any is used. */
static Mark
pass_used_numbers(SequenceMove *move)
{
	Mark used = move->in_source;

	/* In a cycle, the furthest value of a column need not be the latest. */
	bool follows_cycle = move->settings.seqcycle && move->in_source.is_set;

	if (move->in_columns.is_set && !follows_cycle)
		extend_mark(move, &used, move->in_columns.value);

	if (used.is_set && is_short_of(move, used.value))
		advance(move, used.value);
	else if (follows_cycle && move->is_called &&
			 is_beyond(move, move->last_value, used.value) &&
			 move->in_columns.is_set &&
			 is_short_of(move, move->in_columns.value))
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("sequence %s may be a cycle behind its source",
					   qualified_name(move->sequence->relid)),
				errdetail("It is at %lld and the source at %lld, but a column holds %lld.",
						  (long long) move->last_value, (long long) used.value,
						  (long long) move->in_columns.value),
				errhint(
					"If it has drawn no number since it was last moved, restart it with ALTER SEQUENCE, and call repl_sync_sequences() again."));
	return used;
}

/*
 * Move a sequence past the numbers that its columns hold and that its sources
 * have drawn.  Returns its last value, if it has drawn any.
 */
Mark
sequence_move(const LocalSequence *sequence, bool two_way)
{
	SequenceMove move = {sequence, two_way};
	OwnerScope scope;
	bool may_be_cached;

	sequence_enter_owner(&scope, sequence->relid);
	read_settings(&move);
	read_state(&move);
	owner_leave(&scope);

	foreach_ptr (SourceSequence, source, sequence->sources)
		exclude_source_range(&move, source);
	foreach_ptr (SourceSequence, source, sequence->sources)
		pass_source(&move, source);
	move.in_columns = sequence_scan_columns(sequence, move.ascending,
											range_start(&move), move.range_end);

	sequence_enter_owner(&scope, sequence->relid);
	read_state(&move);
	may_be_cached = move.is_called && move.settings.seqcache > 1;
	if (pass_used_numbers(&move).is_set && may_be_cached)
		discard_cached_numbers(&move);
	read_state(&move);
	owner_leave(&scope);

	return (Mark){move.is_called, move.last_value};
}
