/*
 * keys.c
 *		Give this member's sequences numbers that no other member will draw.
 *
 * A plain sequence comes to step by 16, from the member's number.  One that is
 * clear of the others' already, by residue or by range, keeps its share.
 * Either way it then starts beyond all that any member has used.
 *
 * The members are asked before a table is locked, or two that enable it at
 * once would wait for each other.
 */
#include "postgres.h"

#include "access/relation.h"
#include "common/int.h"
#include "utils/lsyscache.h"

#include "sites/keys.h"

/* The most residues that are tried. */
#define MAX_PERIOD 100000

/* Another member's sequence for the same column. */
typedef struct Rival
{
	const Member *member;
	Progression *progression;
} Rival;

/* One of our sequences, and what the other members have. */
typedef struct SurveyedSequence
{
	Oid relid;
	const Progression *ours;
	List *rivals;
	Mark used; /* the furthest number of our range */
} SurveyedSequence;

struct KeySurvey
{
	int number;
	bool tells_others;
	List *sequences;
};

static bool
is_beyond(const Progression *progression, int64 a, int64 b)
{
	return progression->increment > 0 ? a > b : a < b;
}

static void
note_used(SurveyedSequence *surveyed, int64 number)
{
	if (is_in_range(surveyed->ours, number) &&
		(!surveyed->used.is_set ||
		 is_beyond(surveyed->ours, number, surveyed->used.value)))
		surveyed->used = (Mark){true, number};
}

static void
survey_member(SurveyedSequence *surveyed, const Member *member, int number)
{
	const Progression *ours = surveyed->ours;
	const char *furthest =
		member_value(member,
					 "SELECT replapply.furthest_key(to_regclass(%s), %s, '%lld', '%lld')",
					 quote_literal_cstr(qualified_name(surveyed->relid)),
					 quote_literal_cstr(ours->column),
					 (long long) range_first(ours),
					 (long long) range_last(ours));

	if (furthest)
		note_used(surveyed, pg_strtoint64(furthest));
	foreach_ptr (Progression, theirs,
				 progressions_at(member->contact->connection, surveyed->relid))
	{
		if (strcmp(theirs->column, ours->column) != 0)
			continue;
		if (theirs->is_called)
			note_used(surveyed, theirs->last);

		/* One that is yet to be enabled will make way, unless it has the better right. */
		if (theirs->is_multiwriter ||
			(!theirs->is_plain && member->number < number))
			surveyed->rivals =
				lappend(surveyed->rivals, palloc_copy((Rival){member, theirs}));
	}
}

/*
 * Ask the other members about the sequences of some tables.  With tells_others,
 * keys_share() will also move theirs past the keys that are here.
 */
KeySurvey *
keys_survey(const Peers *peers, const List *relids, bool tells_others)
{
	KeySurvey *survey =
		palloc_copy((KeySurvey){peers->own->number, tells_others});

	foreach_oid (relid, relids)
		foreach_ptr (const Progression, ours, progressions_here(relid))
		{
			SurveyedSequence *surveyed =
				palloc_copy((SurveyedSequence){relid, ours});

			foreach_ptr (const Member, member, peers->others)
				survey_member(surveyed, member, survey->number);
			survey->sequences = lappend(survey->sequences, surveyed);
		}
	return survey;
}

static const Rival *
first_overlap(const SurveyedSequence *surveyed, const Progression *ours)
{
	foreach_ptr (const Rival, rival, surveyed->rivals)
		if (progressions_overlap(ours, rival->progression))
			return rival;
	return NULL;
}

/*
 * The first member could not tell whether a limit of its sequence was a share. If
 * ours has the same, it was not.  A longer step only leaves out some of its numbers.
 */
static void
thin_out_twins(const SurveyedSequence *surveyed)
{
	foreach_ptr (const Rival, rival, surveyed->rivals)
	{
		Progression *theirs = rival->progression;

		if (llabs(theirs->increment) != 1 ||
			theirs->minimum != surveyed->ours->minimum ||
			theirs->maximum != surveyed->ours->maximum)
			continue;
		theirs->increment *= MAX_MEMBERS;
		theirs->last = pg_strtoint64(
			member_value(rival->member,
						 "ALTER SEQUENCE %1$s INCREMENT %2$lld; SELECT last_value FROM %1$s",
						 theirs->sequence, (long long) theirs->increment));
	}
}

/* The step that the members who share our range have in common. */
static int64
common_period(const SurveyedSequence *surveyed)
{
	const Progression *ours = surveyed->ours;
	int64 period = 1;

	foreach_ptr (const Rival, rival, surveyed->rivals)
		if (rival->progression->minimum <= ours->maximum &&
			ours->minimum <= rival->progression->maximum)
			period = DatumGetInt64(
				DirectFunctionCall2(int8lcm, Int64GetDatum(period),
									Int64GetDatum(
										rival->progression->increment)));
	return period > 1 ? period : MAX_MEMBERS;
}

/* Choose a step and a residue that no other member has, our number's if it is free. */
static Progression
choose_share(const SurveyedSequence *surveyed, int number)
{
	Progression share = *surveyed->ours;
	const Rival *rival = first_overlap(surveyed, &share);
	int64 period;
	int64 first;

	if (!share.is_plain && rival == NULL)
		return share;
	thin_out_twins(surveyed);
	period = common_period(surveyed);
	share.increment = share.increment > 0 ? period : -period;

	/* Members that choose at once then choose differently. */
	first = rival == NULL || period == MAX_MEMBERS ?
				number :
				rival->progression->last % period * (share.increment / period) +
					number - rival->member->number;
	for (int64 residue = first; residue < first + Min(period, MAX_PERIOD);
		 residue++)
	{
		share.last = share.increment > 0 ? residue : -residue;
		if (first_overlap(surveyed, &share) == NULL)
			return share;
	}
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("sequence %s would draw the same keys as that of site \"%s\"",
				   share.sequence, first_overlap(surveyed, &share)->member->site),
			errdetail(
				"The members' sequences were shared out by hand, and leave no numbers in its range."),
			errhint(
				"Give it a range of its own with MINVALUE and MAXVALUE, or raise the INCREMENT of all of them."));
	pg_unreachable();
}

/* The first number of a share that is not before a given one. */
static int64
first_from(const Progression *share, int64 number, bool is_used)
{
	int64 step = llabs(share->increment);
	int64 gap = (share->last % step - number % step) % step;
	int64 first;

	gap = share->increment > 0 ? (gap + step) % step : (gap - step) % step;
	if (pg_add_s64_overflow(number, gap == 0 && is_used ? share->increment : gap,
							&first) ||
		!is_in_range(share, first))
		ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
				errmsg("sequence %s has no number left beyond %lld",
					   share->sequence, (long long) number));
	return first;
}

static void
warn_of_share(const SurveyedSequence *surveyed, const Progression *share)
{
	const Progression *old = surveyed->ours;
	Oid type = getBaseType(
		get_atttype(surveyed->relid, get_attnum(surveyed->relid, old->column)));

	if (llabs(old->increment) > 1 && llabs(old->increment) != MAX_MEMBERS)
		ereport(WARNING,
				errmsg("sequence %s now draws numbers between those of the other sites",
					   old->sequence),
				errdetail(
					"An application that itself uses the numbers between its steps would collide with them."));
	else if (share->increment != old->increment &&
			 (type == INT2OID || type == INT4OID))
		ereport(WARNING,
				errmsg("key column \"%s\" of table %s is narrower than bigint, and now runs out %lld times sooner",
					   old->column, qualified_name(surveyed->relid),
					   (long long) llabs(share->increment)),
				errhint(
					"Make the column and its sequence bigint while that is cheap. For that, disable the table at every member."));
}

/* Move the others' sequences past the keys that this site brings. */
static void
tell_others(const SurveyedSequence *surveyed, int64 key)
{
	foreach_ptr (const Rival, rival, surveyed->rivals)
	{
		const Progression *theirs = rival->progression;

		if (is_in_range(theirs, key) && !is_beyond(theirs, theirs->last, key))
			member_run(rival->member,
					   "SELECT replapply.pass_key(%s, '%lld', '%lld')",
					   quote_literal_cstr(theirs->sequence),
					   (long long) theirs->increment, (long long) key);
	}
}

/* Lock our sequence, and read it again: it may also feed a table that came before. */
static void
renew_ours(SurveyedSequence *surveyed)
{
	if (surveyed->ours->cycles)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("sequence %s cycles, and would come to the numbers of other sites",
					   surveyed->ours->sequence),
				errhint("ALTER SEQUENCE %s NO CYCLE;", surveyed->ours->sequence));
	sql_run_as_caller(
		psprintf("ALTER SEQUENCE %s NO CYCLE", surveyed->ours->sequence));
	foreach_ptr (const Progression, ours, progressions_here(surveyed->relid))
		if (strcmp(ours->sequence, surveyed->ours->sequence) == 0 &&
			strcmp(ours->column, surveyed->ours->column) == 0)
			surveyed->ours = ours;
}

static void
share_sequence(const KeySurvey *survey, SurveyedSequence *surveyed)
{
	const Progression *ours;
	Progression share;
	Mark here;
	int64 next;

	renew_ours(surveyed);
	ours = surveyed->ours;
	share = choose_share(surveyed, survey->number);
	here = furthest_key(surveyed->relid, ours->column, range_first(ours),
						range_last(ours));
	if (here.is_set)
		note_used(surveyed, here.value);
	next = surveyed->used.is_set &&
				   !is_beyond(ours, ours->last, surveyed->used.value) ?
			   first_from(&share, surveyed->used.value, true) :
			   first_from(&share, ours->last, ours->is_called);

	if (share.increment != ours->increment || share.last != ours->last)
	{
		sql_run_as_caller(psprintf("ALTER SEQUENCE %s INCREMENT %lld START %lld",
								   ours->sequence, (long long) share.increment,
								   (long long) next));
		warn_of_share(surveyed, &share);
	}
	sql_run_as_caller(psprintf("ALTER SEQUENCE %s RESTART %lld", ours->sequence,
							   (long long) next));
	if (here.is_set && survey->tells_others)
		tell_others(surveyed, here.value);
}

/* Alter the surveyed sequences that feed a key.  Their tables are enabled by now. */
void
keys_share(KeySurvey *survey)
{
	foreach_ptr (SurveyedSequence, surveyed, survey->sequences)
	{
		Relation rel = relation_open(surveyed->relid, AccessShareLock);
		bool is_key = feeds_key(versioning_build(rel), surveyed->ours);

		relation_close(rel, AccessShareLock);
		if (is_key)
			share_sequence(survey, surveyed);
	}
}
