/*
 * applier.h
 *		Apply: take admitted changes through their policy to their tables.
 *
 * It does not know where the changes come from, nor what becomes of one that
 * fails.
 */
#ifndef REPLAPPLY_APPLY_APPLIER_H
#define REPLAPPLY_APPLY_APPLIER_H

#include "admit/window.h"
#include "catalog/conflict_log.h"
#include "catalog/counters.h"
#include "policy/policy.h"

typedef enum Purpose
{
	PURPOSE_APPLY,
	PURPOSE_RETRY,	 /* the changes come from the failure queue */
	PURPOSE_EXPLAIN, /* the caller reports on them, and undoes them */
	PURPOSE_READ	 /* they are decided, but nothing is written */
} Purpose;

/* How one call applies its changes. */
typedef struct ApplyMode
{
	Purpose purpose;
	CallCollisions collisions;
	const Policy *load; /* a refresh's, in place of each table's own */
	bool reads_this_database;
	bool is_watched;	/* source/watch.c sees the changes first */
	bool in_background; /* it is a loader's, whose table's changes are parked */
	Oid catches_up;		/* the table whose parked changes these are, if any */

	/* Called now and then during a long run of writes, unless NULL. */
	void (*keep_alive)(void *arg);
	void *keep_alive_arg;
} ApplyMode;

/* An open table. */
typedef struct Table
{
	Target *target;
	Options options;
	Rules rules;
	const Policy *policy;
	struct History *history; /* NULL if none is kept, or nothing is written */
	Counters counters;
	bool counted; /* it is in the applier's counted_tables */
} Table;

typedef struct Applier
{
	/* Constant. */
	const Stream *stream;
	ApplyMode mode;
	bool writes;
	bool keeps_failures;	 /* an error is returned, for the queue */
	bool keeps_transactions; /* a unit is a transaction, not one change */
	MemoryContext context;

	/* What a failed attempt takes back; see applier_try(). */
	struct Progress
	{
		OutcomeCounts counts;
		Position applied_through; /* the last COMMIT that was reached */
		const Change *deleted_by; /* see applier_take_deleted_values() */
		char *deleted_values;
	} progress;
	List *undo;
	int undo_floor; /* where the innermost attempt's entries start, or -1 */

	List *skipped; /* if is_watched, the TableNames that have had no target */

	IdMap blockers;			 /* the queued changes, by the root of each table */
	IdMap boundaries;		 /* of the last refreshes, by table */
	IdMap kept_changes;		 /* see applier_keep_change() */
	const char *source_site; /* see conflicts.c; NULL until it is needed */
	IdMap loading; /* the tables that are being loaded; read when first needed */

	/* What is open; it lives in the workspace, and goes with it. */
	Workspace ws;
	IdMap tables_by_name;
	IdMap tables_by_oid;
	struct Route *last_route;
	List *counted_tables;
	ConflictLog *log;

	/* What is being worked on. */
	const Change *current;
	bool checking_deferred;
	Position ending; /* of the transaction whose deferred checks run */
} Applier;

/* Consecutive changes to apply. */
typedef struct Run
{
	Change **changes;
	int count;
	bool unbuffered; /* buffering has just failed, so don't try it again */

	/* With keeps_failures, deferred checks run at the end, unless: */
	bool goes_on;		/* the last transaction continues after these changes */
	bool leaves_checks; /* it stops at a blocker, and the caller will run them */
} Run;

typedef struct RunResult
{
	int done;	   /* how many changes it got past */
	int64 blocker; /* the queued change that the next unit must wait behind */
	bool buffering_failed;

	/* Only with keeps_failures.  The whole run has been undone. */
	ErrorData *error;
	bool failed_deferred;
	const Change *culprit; /* NULL if a deferred check failed */
	int64 culprit_number;
} RunResult;

/* A change's table and key, as far as they can be read. */
typedef struct RowAddress
{
	Oid relid;
	char *key; /* JSON */
} RowAddress;

/* The columns of repl_change(), in order. */
typedef enum ChangeFact
{
	FACT_OP,
	FACT_STREAM,
	FACT_SOURCE,
	FACT_POSITION,
	FACT_TRANSACTION,
	FACT_COMMITTED_AT,
	CHANGE_FACTS
} ChangeFact;

/* applier.c */
extern Applier *applier_create(const Stream *stream, const ApplyMode *mode);
extern void applier_check_rights(const Applier *applier, Oid role);
extern void applier_enter(Applier *applier);
extern void applier_leave(Applier *applier);
extern void applier_count(Applier *applier, const Change *change,
						  Outcome outcome);
extern void applier_expect_commit(Applier *applier, const Change *commit);
extern void applier_pass_commit(Applier *applier, const Change *commit);

/* current.c */
extern void applier_set_current(Applier *applier, const Change *change);
extern const Change *applier_current(const Applier *applier);
extern const Change *applier_keep_change(void *arg);
extern void change_facts(const Stream *stream, const Change *change,
						 Datum *values, bool *nulls);

/* conflicts.c */
extern void log_conflict(Applier *applier, const RowChange *c,
						 const Settled *settled, const Row *result);
extern Oid log_given_up(Applier *applier, Change *change);

/* attempt.c */
extern ErrorData *applier_try(Applier *applier, void (*work)(void *arg),
							  void *arg);
extern ErrorData *applier_try_reading(Applier *applier, void (*work)(void *arg),
									  void *arg);
extern void attempt_set(Applier *applier, int64 *variable, int64 value);
extern void attempt_keep_variables(Applier *applier);
extern void attempt_abandon(void) pg_attribute_cold;
extern bool error_is_environmental(const ErrorData *error);
extern void rethrow_unless_unreadable(ErrorData *error);

/* run.c */
extern RunResult apply_run(Applier *applier, Run run);
extern RunResult apply_one_check(Applier *applier, int64 index);
extern bool applier_finish(Applier *applier, const char *partition,
						   bool goes_on);
extern int unit_length(const Applier *applier, Change **changes, int count);

/* grouping.c */
extern bool apply_by_table(Applier *applier, const Run *run);

/* prefetch.c */
extern void prefetch_changes(Applier *applier, Run run);

/* row.c */
extern bool apply_row_change(Applier *applier, Change **changes, int count,
							 bool may_race);
extern char *applier_take_deleted_values(Applier *applier, const Change *change);

/* tombstone_batch.c */
extern bool write_tombstone(Applier *applier, const RowChange *c);
extern bool insert_unchecked(Applier *applier, const RowChange *c, Decision *d);

/* truncation.c */
extern void apply_truncates(Applier *applier, Change **changes, int count);

/* tables.c */
extern Table *table_find(Applier *applier, const Change *change);
extern Oid table_route(Applier *applier, const Change *change);
extern Table *table_for_change(Applier *applier, const Change *change);
extern void table_count(Applier *applier, Table *table, Counter counter);

/* blockers.c */
extern void blockers_add(Applier *applier, Change **changes, int count,
						 RowAddress *found);
extern RowAddress address_of(Applier *applier, Change *change);
extern int64 blocker_of(Applier *applier, const Change *change);

/* boundaries.c */
extern void applier_note_parking(Applier *applier);
extern bool any_table_being_loaded(Applier *applier);
extern Oid table_being_loaded(Applier *applier, Oid relid);
extern void report_being_loaded(const char *stream, Oid relid) pg_attribute_cold;
extern bool boundaries_cover(void *arg, Oid relid);

/* Hash the name that a change gives its table. */
static inline uint64
table_name_hash(const Change *change)
{
	uint64 hash = span_hash(change->table);

	return change->schema.data ? hash << 32 | span_hash(change->schema) : hash;
}

#endif
