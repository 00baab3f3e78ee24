/*
 * reconcile.h
 *		Set a table against a source's rows, to repair it or to report on
 *		it.
 */
#ifndef REPLAPPLY_REFRESH_RECONCILE_H
#define REPLAPPLY_REFRESH_RECONCILE_H

#include "access/relscan.h"
#include "utils/snapshot.h"

#include "refresh/spool.h"
#include "session/session.h"
#include "source/snapshot.h"

typedef enum Phase
{
	PHASE_SNAPSHOT,
	PHASE_LOCKING,
	PHASE_SUMMING,
	PHASE_READING,
	PHASE_SORTING,
	PHASE_MATCHING,
	PHASE_DELETING,
	PHASE_WRITING
} Phase;

typedef enum Difference
{
	DIFFERENCE_MISSING,
	DIFFERENCE_EXTRA,
	DIFFERENCE_DIFFERS,
	DIFFERENCE_IN_FLIGHT
} Difference;

/* The hashes of the rows that a change is about. */
typedef struct ChangedKeys
{
	int64 old;
	int64 new;
	bool has_old;
	bool has_new;
	bool removes;	 /* the row with the old key */
	bool writes;	 /* the row with the new key */
	bool is_unknown; /* an image does not say which row it is */
} ChangedKeys;

/* A change in the failure queue that a refresh may supersede. */
typedef struct QueuedChange
{
	FailedChange listed;
	ChangedKeys keys;
	bool is_covered; /* a local source has given its key */
} QueuedChange;

/* What is known of the rows that the stream has yet to change. */
typedef struct Marks
{
	int64 sequence;		/* of the last mark that was made */
	bool covers_all;	/* any row may be among them */
	List *truncated;	/* OIDs of the tables that it would empty */
	int64 truncated_at; /* the last mark before that */

	/* The marks that pairing has last come to. */
	bool has_hash;
	int64 hash;
	int64 removals; /* how many such rows the stream would remove */
} Marks;

/* Where a refresh or a comparison reads its rows. */
typedef struct RowSource
{
	/* Values are text, in the current memory context.  Names outlast it. */
	bool (*next)(struct RowSource *source, Image *row);
	const TableName *table; /* that the last row is from, if any; it lasts */
} RowSource;

typedef struct Reconcile Reconcile;

typedef int64 (*RowHash)(Reconcile *r, Target *target, const Row *row);

/*
 * A stage takes pairs from a producer, and a step prepares each for its
 * decision.
 */
typedef bool (*Producer)(Reconcile *r, Pair *pair);
typedef Outcome (*Step)(Reconcile *r, Pair *pair, RowChange *c);

/* What a user asks of a refresh or a comparison. */
typedef struct RefreshRequest
{
	const char *stream;
	Oid relid;			  /* InvalidOid for all the stream's tables */
	const char *order_by; /* from order_by_clause() */
	bool writes;
	bool delete_extra;
	bool allow_empty;
	bool allow_both_empty;
	bool force;

	/* Only a loader has these.  The function may raise an error of its own. */
	bool in_background;
	bool between_members; /* so a row with no version is as good as any */
	bool admits_writers;  /* the table is merged without being locked */
	void (*on_empty_source)(void *arg);

	/* Only a comparison has this. */
	void (*report)(void *arg, Difference difference, Target *target,
				   const Row *local, const Row *source);
	void *callback_arg;
} RefreshRequest;

/* One for each table, so padding is harmless. NOLINTNEXTLINE(*Padding) */
struct Reconcile
{
	/* Constant, once reconcile_run() has begun. */
	RefreshRequest request;
	Oid relid;
	Policy policy;
	Session *session;
	RowSource *source;
	RowSource *tombstones;	   /* of a multiwriter source, unless comparing */
	TimestampTz horizon;	   /* of those */
	bool source_has_our_rules; /* for merging */
	const struct TableLoad *load; /* NULL unless the stream's source is read */
	SourceSnapshot *remote;		  /* likewise */
	Snapshot snapshot; /* of the local rows; NULL for one taken now */
	Spool *in_flight;  /* the load's changes, if the table needs them */

	/* How it is done. */
	Span name; /* of the table, for a row that is queued */
	MemoryContext context;
	TargetLayout layout;
	const char *deleted_column; /* its name, or NULL */
	Oid deleted_type;
	bool keyless;
	bool keeps_extra; /* with no tombstones to say which rows are gone */
	bool has_marks;
	bool was_empty;
	bool by_hash;	/* rows are paired by sorting, not through an index */
	bool postpones; /* writes wait until the extra rows have gone */
	CommandId first_command;
	Phase phase;
	Step step;
	int64 rows_read;
	bool has_rows;	/* that pass the filter */
	bool *compared; /* the columns that the source has */

	/* equal_buckets.c: the pairs that the later stages do not see */
	int64 equal_rows;
	bool all_equal;

	/* local_scan.c */
	int next_leaf;
	Relation leaf;
	TableScanDesc scan;
	TupleTableSlot *slot;
	AttrNumber deleted_attnum; /* in that leaf, if it has a deleted_column */
	IdMap seen;

	struct Lookahead *lookahead; /* NULL unless the source is being read */

	/* pairing.c */
	Spool *source_rows;
	Spool *local_rows;
	bool has_last_source;
	int64 last_source; /* a hash */
	Marks marks;

	/* queued.c; the maps go by hash */
	List *queued;			  /* QueuedChanges, if their keys matter */
	TimestampTz queued_since; /* the first one's commit */
	IdMap queued_by_key;	  /* Lists of those */
	IdMap uncovered_keys;	  /* that only queued changes have written */
	IdMap failed_keys;	  /* the last reading that this refresh has queued */
	bool has_unknown_key; /* among those rows */
	bool last_reading_wins;
	List *replaced; /* the queued readings that a later one has replaced */

	/* repair.c: the first sum that must not be overwritten */
	const char *foreign_sum;
	const char *foreign_sum_key;

	Spool *postponed;
};

/* reconcile.c */
extern Reconcile *reconcile_begin(const RefreshRequest *request, Oid relid);
extern OutcomeCounts reconcile_run(Reconcile *r);
extern OutcomeCounts reconcile_append(Reconcile *r, bool may_meet);
extern void report_rows_elsewhere(int elevel, const char *verb, Oid relid);
extern void refresh_check_rights(const RefreshRequest *request, Oid relid);
extern OutcomeCounts reconcile_with_query(const RefreshRequest *request,
										  const char *query);

/* stage.c */
extern void lock_table(Oid relid, LOCKMODE mode);
extern void show_phase(Oid relid, bool writes, Phase phase);
extern Outcome prepare_pair(const Policy *policy, RowChange *c);
extern void run_stage(Reconcile *r, Phase phase, Producer next, Step step,
					  Spool *output);
extern bool next_source_row(Reconcile *r, Pair *pair);
extern void read_source(Reconcile *r, Step step, Spool *output);

/* local_rows.c and remote_rows.c */
extern char *order_by_clause(const char *order_by);
extern RowSource *rows_of_query(const char *query, const char *order_by);
extern RowSource *rows_of_snapshot(SourceSnapshot *snapshot, List *tables,
								   const char *order_by);

/* equal_buckets.c */
extern void skip_equal_buckets(Reconcile *r);

/* local_scan.c */
extern bool next_unseen_row(Reconcile *r, Pair *pair);
extern void end_local_scan(Reconcile *r);
extern bool mark_seen(Reconcile *r, Oid leaf, ItemPointerData tid);

/* lookahead.c */
extern void lookahead_begin(Reconcile *r);
extern bool lookahead_claim_twin(Reconcile *r, Pair *pair, Target *target,
								 const Row *row);

/* pairing.c */
extern void sort_for_pairing(Reconcile *r);
extern bool next_pair(Reconcile *r, Pair *pair);

/* repair.c */
extern Outcome bind_source_row(Reconcile *r, Pair *pair, Target *target,
							   Row *row);
extern Outcome match_pair(Reconcile *r, Pair *pair, RowChange *c);
extern Outcome append_row(Reconcile *r, Pair *pair, RowChange *c);
extern Decision decide_pair(const Policy *policy, const RowChange *c);

/* tombstones.c */
extern bool is_extra_for_good(const Reconcile *r, const RowChange *c,
							  const Row *local);
extern void copy_tombstones(Reconcile *r);
extern void copy_horizon(Reconcile *r);

/* in_flight.c */
extern bool has_in_flight(const Reconcile *r);
extern Change *next_in_flight(Reconcile *r);

/* changed_keys.c */
extern void note_compared_columns(Reconcile *r, const Target *target,
								  const Row *row);
extern int64 pairing_hash(Reconcile *r, Target *target, const Row *row);
extern ChangedKeys changed_keys(Reconcile *r, const Change *change,
								RowHash hash, bool filters);

/* marks.c */
extern void spool_marks(Reconcile *r);
extern void take_marks(Reconcile *r, bool in_source);
extern bool is_marked(const Reconcile *r, const Pair *pair);
extern bool claim_removal(Reconcile *r, const Pair *extra);

/* queued.c */
extern void queued_gather(const Reconcile *r);
extern void queued_begin(Reconcile *r);
extern Change *queued_read(const QueuedChange *queued);
extern void note_row_read(Reconcile *r, Pair *pair, Target *target,
						  const Row *row);
extern bool key_has_failed(const Reconcile *r, int64 hash);
extern void note_row_queued(const Policy *policy, const Change *change);
extern int64 queued_end(Reconcile *r);

/* queued_above.c */
extern void adopt_queued_rows(const Reconcile *r);

/* The lock on a table that is written. */
static inline LOCKMODE
refresh_lock_mode(const RefreshRequest *request)
{
	return request->admits_writers ? RowExclusiveLock : ShareRowExclusiveLock;
}

/* The stage's pair that a change is the start of. */
static inline Pair *
pair_of(const RowChange *c)
{
	return (Pair *) unconstify(Change *, c->change);
}

static inline const int64 *
counts_so_far(const Reconcile *r)
{
	return r->session->applier->progress.counts.of;
}

#endif
