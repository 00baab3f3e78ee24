/*
 * conflict.h
 *		Decide: (change, local row, rules) to a decision. Never writes.
 */
#ifndef REPLAPPLY_CONFLICT_CONFLICT_H
#define REPLAPPLY_CONFLICT_CONFLICT_H

#include "catalog/stream.h"
#include "multiwriter/multiwriter.h"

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
	bool collisions; /* but see until */
	const Position *until;
	bool forced;			/* by the call, past until too */
	Versioning *versioning; /* NULL unless it is a multiwriter table */
} Rules;

/* A change, and what it met. */
typedef struct Case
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
	Stamp old_generation; /* on a multiwriter table */
	Found *local;
	Found *taken; /* another row that has the new key */
} Case;

typedef struct Settled
{
	Conflict conflict;
	Choice resolution;
	const Found *local;
} Settled;

typedef struct Decision
{
	bool writes;
	ChangeKind kind;
	const Found *found;		/* the row to update or delete, or to leave */
	const Found *displaced; /* a row to delete first */
	Row row;
	bool takes_key; /* that a tombstone may be claiming meanwhile */
	bool is_known;	/* the versions show that it has been here before */
	int nsettled;
	Settled settled[2]; /* a key update can meet two conflicts */
} Decision;

/* rules.c */
extern void rules_build(Rules *rules, Target *target, const Stream *stream,
						CallCollisions call);
extern Target *rules_open_table(Workspace *ws, Oid relid, const Options *options,
								const Stream *stream, Rules *rules);
extern void rules_check_convergence(const Rules *rules, Target *target);
extern bool collisions_on_now(const Options *options);
extern Choice resolution_for(const Options *options, Conflict conflict,
							 bool collisions);

/* case.c */
extern void case_prepare(Case *c, Target *target, const Rules *rules,
						 const Change *change);
extern bool case_skips_noop(const Case *c);
extern bool case_inserts_missing(const Case *c);
extern bool case_changed_here(const Case *c, int column);
extern bool case_column_differs(const Case *c, int column);

/* decide.c */
extern void decide(Case *c, Decision *decision);

/* converge.c */
extern void converge_complete_old(Case *c);
extern void converge_prepare(Case *c);
extern void converge(const Case *c, Decision *d);

/* version.c */
extern bool incoming_wins(const Case *c, Conflict conflict, const Found *local,
						  Choice rule);

/* delta.c */
extern bool delta_supports(Oid base_type);
extern bool delta_sum(const Column *column, Datum local, Datum old, Datum new,
					  Datum *sum);

/* report.c */
extern void report_conflict(const Case *c, Conflict conflict,
							const Found *local, const char *reason,
							const char *hint) pg_attribute_cold;
extern char *set_table_call(const Target *target, const Stream *stream,
							OptionId option, const char *value);

/* trigger.c */
typedef struct Asking
{
	const Case *c;
	Conflict conflict;
	int depth; /* of triggers, when it began */
	bool use_default;
} Asking;

extern TriggerAnswer ask_triggers(const Case *c, Conflict conflict,
								  ChangeKind kind, const Found *local, Row *row);
extern Asking *current_asking(void);
extern int trigger_depth(void);

/* Does the change leave a tombstone, if the table keeps them? */
static inline bool
case_ends_generation(const Case *c)
{
	return c->change->kind == CHANGE_DELETE || c->moves;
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
