/*
 * reconcile.h
 *		Set a table against a source's rows, to repair it or to report on
 *		it.
 */
#ifndef REPLAPPLY_REFRESH_RECONCILE_H
#define REPLAPPLY_REFRESH_RECONCILE_H

#include "access/relscan.h"
#include "utils/snapshot.h"

#include "apply/session.h"
#include "refresh/rows.h"
#include "refresh/spool.h"

typedef enum Phase
{
	PHASE_SNAPSHOT,
	PHASE_LOCKING,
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

typedef struct Reconcile Reconcile;

/* A stage takes pairs from a producer, in blocks, and steps through them. */
typedef bool (*Producer)(Reconcile *r, Pair *pair);
typedef void (*Step)(Reconcile *r, Pair *pair, Table *table);

struct Reconcile
{
	/* What is asked. */
	Session *session;
	Oid relid;
	RowSource *source;
	bool writes;
	bool delete_extra;
	bool allow_empty;
	bool allow_both_empty;
	bool force;
	RowSource *tombstones; /* of a multiwriter source, unless comparing */
	TimestampTz horizon;   /* of those */
	bool is_exact;		   /* the rows are the stream's source at one moment */
	Snapshot snapshot;	   /* of the local rows; NULL for one taken now */
	struct InFlight *in_flight; /* NULL unless a stream is catching up */
	void (*report)(Reconcile *r, Difference difference, Target *target,
				   const Row *local, const Row *source);
	void *report_to;

	/* How it is done. */
	Span name; /* of the table, for a row that is queued */
	MemoryContext context;
	TargetLayout layout;
	bool keyless;
	bool was_empty;
	bool by_hash;	/* rows are paired by sorting, not through an index */
	bool postpones; /* writes wait until the extra rows have gone */
	CommandId first_command;
	Step step;
	int64 rows_read;
	bool has_rows;	/* that pass the filter */
	bool *compared; /* the columns that the source has */

	/* local_scan.c */
	int next_leaf;
	Relation leaf;
	TableScanDesc scan;
	TupleTableSlot *slot;
	IdMap seen;

	struct Nearby *nearby; /* NULL unless the source is being read */

	/* pairing.c */
	Spool *source_rows;
	Spool *local_rows;
	bool all_in_flight;
	bool has_last_source;
	bool has_last_in_flight;
	int64 last_source; /* hashes */
	int64 last_in_flight;

	Spool *postponed;
};

/* reconcile.c */
extern void reconcile(Reconcile *r);
extern void run_stage(Reconcile *r, Phase phase, Producer next, Step step,
					  Spool *output);
extern void show_phase(Oid relid, bool writes, Phase phase);
extern void read_source(Reconcile *r, Step step, Spool *output);

/* local_scan.c */
extern bool next_unseen_row(Reconcile *r, Pair *pair);
extern void end_local_scan(Reconcile *r);
extern bool mark_seen(Reconcile *r, Oid leaf, ItemPointerData tid);

/* nearby.c */
extern void nearby_begin(Reconcile *r);
extern bool nearby_claim_twin(Reconcile *r, Pair *pair, Target *target,
							  const Row *row);

/* pairing.c */
extern void sort_for_pairing(Reconcile *r);
extern bool next_pair(Reconcile *r, Pair *pair);
extern int64 pairing_hash(Reconcile *r, Target *target, const Row *row);

/* repair.c */
extern bool bind_source_row(Reconcile *r, Pair *pair, Table *table, Row *row);
extern void repair_row(Reconcile *r, Pair *pair, Table *table);
extern void delete_local(Target *target, const Found *found);
extern void inspect_row(Reconcile *r, Pair *pair, Table *table);

/* merging.c */
typedef struct Merged
{
	Case c;
	Decision decision;
} Merged;

extern bool merge_source_row(Pair *pair, Table *table, Found *local, Row *row,
							 Merged *merged);
extern void record_loser(Reconcile *r, Table *table, const Merged *merged);
extern bool is_extra_for_good(const Reconcile *r, Table *table,
							  const Row *local);
extern void bury_extra(Table *table, const Row *local);
extern void copy_tombstones(Reconcile *r);
extern void copy_horizon(Reconcile *r);

/* in_flight.c */
extern struct InFlight *in_flight_create(SourceSnapshot *snapshot, List *tables,
										 Position applied);
extern void spool_in_flight(Reconcile *r);

/* from_source.c */
extern SourceSnapshot *pause_and_connect(const char *name, Oid relid,
										 bool writes);
extern List *sources_among(const SourceSnapshot *snapshot,
						   const List *published, Oid relid);
extern void open_tombstones(Reconcile *r, SourceSnapshot *snapshot,
							const List *tables);
extern void store_boundary(const SourceSnapshot *snapshot, Oid relid);

#endif
