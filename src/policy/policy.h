/*
 * policy.h
 *		Policy: from a change and the local row to a decision. Never writes.
 */
#ifndef REPLAPPLY_POLICY_POLICY_H
#define REPLAPPLY_POLICY_POLICY_H

#include "bind/bind.h"
#include "catalog/stream.h"
#include "multiwriter/multiwriter.h"
#include "outcome.h"

/* What a call says of collision handling; it beats every option. */
typedef enum CallCollisions
{
	COLLISIONS_AS_SET,
	COLLISIONS_OFF,
	COLLISIONS_ON
} CallCollisions;

/* One table's options on one stream, bound to its columns. */
typedef struct Rules
{
	const Stream *stream;
	const Options *options;
	bool *is_delta;
	bool *is_compared;
	bool has_deltas;
	int version;	 /* a column, or -1 */
	bool collisions; /* up to until, if that is set */
	const Position *until;
	bool forced;			/* the call turns them on, even past until */
	Versioning *versioning; /* NULL unless it is a multiwriter table */
} Rules;

/* A change in its table's terms, and the local rows that it meets. */
typedef struct RowChange
{
	Target *target;
	const Rules *rules;
	const Change *change;
	Row old;
	Row new;
	Row incoming;	   /* new, completed from old */
	const Row *sought; /* what the local row is found by */
	bool moves;		   /* the change gives the row another key */
	bool noop;
	bool collisions; /* collision handling is on for this change */
	bool assigns_deltas;
	bool leaves_tombstone; /* for the old row, on a multiwriter table */
	Stamp old_generation;
	bool was_deleted; /* that generation had a tombstone already */

	/* A row of a load comes with its local row, so none is searched for. */
	bool is_paired;
	bool merges;	  /* it is decided by its version */
	bool rules_agree; /* its source is known to have our merge rules */

	Found *local;
	Found *taken; /* another row that has the new key */
} RowChange;

typedef struct Settled
{
	Conflict conflict;
	Choice resolution;
	const Found *local;
	const Merge *merge; /* if two multiwriter rows of one generation met */
} Settled;

typedef struct Decision
{
	bool writes;
	ChangeKind kind;
	const Found *found;		/* the row to update or delete, or to leave */
	const Found *displaced; /* a row to delete first */
	Row row;
	bool takes_key; /* for which a concurrent delete may be writing a tombstone */
	Outcome outcome; /* OUTCOME_APPLIED may yet become resolved or filtered */
	int nsettled;
	Settled settled[2]; /* a key update can meet two conflicts */
} Decision;

typedef struct Policy Policy;

/* How changes are decided: by a table's rules, by row versions, or as a load. */
struct Policy
{
	/*
	 * Bind and check the change, before any local row is searched for.  Returns
	 * OUTCOME_UNDECIDED, or the outcome of a change that needs no decision.
	 */
	Outcome (*prepare)(const Policy *policy, RowChange *c);

	/*
	 * Called again if another transaction changes the local rows before the
	 * write.
	 */
	Decision (*decide)(const Policy *policy, const RowChange *c);

	/* Only a load has these.  It is told of each row that goes to the queue. */
	void (*queued)(const Policy *policy, const Change *change);
	void *state;
	Size change_size; /* of the struct that each of its changes begins */
};

extern const Policy rules_policy;		/* decide.c */
extern const Policy multiwriter_policy; /* converge.c */

/* rules.c */
extern void rules_build(Rules *rules, Target *target, const Stream *stream,
						CallCollisions call);
extern Target *rules_open_table(Workspace *ws, Oid relid, const Options *options,
								const Stream *stream, Rules *rules);
extern void rules_check_convergence(const Rules *rules, Target *target);
extern const char *keeping_option(const Options *options);
extern void refuse_keeping(Oid relid, const char *option,
						   const char *two_way_stream) pg_attribute_cold;
extern bool collisions_on_now(const Options *options);
extern Choice resolution_for(const Options *options, Conflict conflict,
							 bool collisions);
extern char *set_table_call(const Target *target, const Stream *stream,
							OptionId option, const char *value);

/* filter.c */
extern const Change *filter_change(Target *target, const Change *change);

/* row_change.c */
extern bool row_change_bind(RowChange *c);
extern void row_change_identify(RowChange *c);
extern void row_change_check_old_values(const RowChange *c);
extern bool row_change_skips_noop(const RowChange *c);
extern bool row_change_inserts_missing(const RowChange *c);
extern bool row_change_changed_here(const RowChange *c, int column);
extern bool row_change_column_differs(const RowChange *c, int column);

/* converge.c */
extern void converge_check(RowChange *c);
extern void converge_check_written(const RowChange *c, const Row *decided,
								   const Row *written, bool is_suppressed);

/* load.c */
extern void load_note_same_rules(RowChange *c);
extern void load_offer_row(RowChange *c, Row source);
extern void load_pair_row(RowChange *c, Row source, Found *local, bool merges);
extern void load_pair_extra(RowChange *c, Found *local, bool writes);
extern void load_pair_tombstone(RowChange *c, bool is_locked);
extern Decision load_decide(const RowChange *c, bool is_repeat);

/* version.c */
extern bool incoming_wins(const RowChange *c, Conflict conflict, Choice rule);

/* delta.c */
extern bool delta_supports(Oid base_type);
extern bool delta_sum(const Column *column, Datum local, Datum old, Datum new,
					  Datum *sum);

/* report.c */
extern void report_conflict(const RowChange *c, Conflict conflict,
							const Found *local, const char *reason,
							const char *hint) pg_attribute_cold;

/* losses.c */
/* What a conflict has cost.  The sites are known only for a multiwriter table. */
typedef struct Losses
{
	List *columns; /* names */
	Span winner;
	Span loser;
} Losses;

extern Losses losses_of(const RowChange *c, const Settled *settled,
						const Row *result, Span sender);

/* trigger.c */
/* A call of a table's conflict triggers. */
typedef struct ConflictCall
{
	const RowChange *c;
	Conflict conflict;
	int depth; /* of triggers, when it began */
	bool use_default;
} ConflictCall;

extern TriggerAnswer ask_triggers(const RowChange *c, Conflict conflict,
								  ChangeKind kind, const Found *local, Row *row);
extern const ConflictCall *current_conflict_call(void);
extern void conflict_call_use_default(void);
extern int trigger_depth(void);

/* Note that the change's tombstone was there before it came. */
static inline void
row_change_note_deleted(RowChange *c, bool was_deleted)
{
	c->was_deleted = was_deleted;
}

/* Give the change the local rows that were found for it. */
static inline void
row_change_meet(RowChange *c, Found *local, Found *taken)
{
	c->local = local;
	c->taken = taken;
}

static inline void
settle(Decision *d, Conflict conflict, Choice resolution, const Found *local)
{
	Assert(d->nsettled < (int) lengthof(d->settled));
	d->settled[d->nsettled++] = (Settled){conflict, resolution, local};
}

static inline void
plan_write(Decision *d, ChangeKind kind, const Found *found, Row row)
{
	d->writes = true;
	d->kind = kind;
	d->found = found;
	d->row = row;
}

static inline void
plan_nothing(Decision *d, const Found *found)
{
	d->writes = false;
	d->found = found;
}

#endif
