/*
 * conflict.h
 *		Decide: (change, local row, rules) to a decision. Never writes.
 */
#ifndef REPLAPPLY_CONFLICT_CONFLICT_H
#define REPLAPPLY_CONFLICT_CONFLICT_H

#include "catalog/stream.h"
#include "target/target.h"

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
	bool forced; /* by the call, past until too */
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
	int nsettled;
	Settled settled[2]; /* a key update can meet two conflicts */
} Decision;

/* rules.c */
extern void rules_build(Rules *rules, Target *target, const Stream *stream,
						CallCollisions call);
extern Target *rules_open_table(Workspace *ws, Oid relid, const Options *options,
								const Stream *stream, Rules *rules);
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

#endif
