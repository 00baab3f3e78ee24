/*
 * table_load.h
 *		What is stored of the tables that are being loaded in the background.
 */
#ifndef REPLAPPLY_CATALOG_TABLE_LOAD_H
#define REPLAPPLY_CATALOG_TABLE_LOAD_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

#include "change.h"

/* What a table needs next.  From STEP_PLAN on, its changes are parked. */
typedef enum LoadStep
{
	STEP_WAITING,
	STEP_REFUSED, /* a load would remove rows that may be wanted */
	STEP_PLAN,	  /* to choose between a copy and a repair */
	STEP_COPY,
	STEP_REPAIR,
	STEP_INDEX,
	STEP_CATCH_UP,
	STEP_RELEASE, /* to catch up, and then be refused */
	STEP_TIGHTEN, /* to get new constraints and indexes, and no rows */
	STEP_BLOCKED  /* to wait until a schema change can be followed */
} LoadStep;

typedef struct StoredLoad
{
	Oid relid;
	LoadStep step;
	XLogRecPtr boundary;	/* of the snapshot that it is read from, if any */
	ErrorData *error;		/* its last failure, or its refusal */
	int failures;			/* since it was last asked for */
	TimestampTz retry_at;	/* 0 unless it is waiting to be tried again */
	const char *statements; /* for STEP_TIGHTEN */
} StoredLoad;

/* Pages of a source table, which are copied and committed together. */
typedef struct LoadRange
{
	Oid relid;
	Oid source; /* the published table */
	Oid leaf;	/* InvalidOid to read all of the source */
	int64 first_page;
	int64 end_page; /* 0 for the last range of a leaf */
} LoadRange;

/* How many of a table's ranges have been copied. */
typedef struct CopyProgress
{
	bool has_copied;
	bool has_older; /* some were read from another snapshot */
} CopyProgress;

typedef struct ParkedChange
{
	Oid target;
	XLogRecPtr position;
	TimestampTz committed_at;
	TransactionId xid;
	Span record;
} ParkedChange;

typedef struct DeferredIndex
{
	Oid relid; /* the table that is being loaded */
	Oid leaf;
	const char *name;
	const char *definition; /* from USING on */
} DeferredIndex;

/* table_load.c */
extern void table_loads_request(const char *stream, const List *relids);
extern List *table_loads_read(const char *stream);
extern void table_loads_set_step(const char *stream, const List *relids,
								 LoadStep step, XLogRecPtr boundary);
extern void table_loads_lift_refusal(const char *stream, const List *relids);
extern void table_loads_resume(const char *stream, const List *relids);
extern void table_loads_restart(const char *stream);
extern void table_load_set_estimate(const char *stream, Oid relid, int64 rows);
extern void table_load_fail(const char *stream, Oid relid,
							const ErrorData *error, TimestampTz retry_at);
extern StoredLoad *table_load_claim(const char *stream, XLogRecPtr boundary);
extern StoredLoad *table_load_claim_behind(const char *stream, int nparked);
extern List *table_loads_claim_ending(const char *stream, int nparked);
extern bool table_loads_have_work(const char *stream, XLogRecPtr boundary);
extern void table_load_impose(const char *stream, Oid relid, LoadStep step);
extern void table_load_tighten(const char *stream, Oid relid,
							   const char *statements);
extern void table_loads_unblock(const char *stream, const List *except);
extern void table_load_forget(const char *stream, Oid relid);
extern void table_loads_delete(const char *stream, const List *relids,
							   bool only_idle);

/* load_range.c */
extern void load_range_add(const char *stream, const LoadRange *range);
extern bool load_range_claim(const char *stream, XLogRecPtr boundary,
							 LoadRange *range);
extern void load_range_set_copied(const char *stream, const LoadRange *range,
								  XLogRecPtr boundary, int64 rows);
extern CopyProgress load_ranges_progress(const char *stream, Oid relid,
										 XLogRecPtr boundary);
extern void load_ranges_drop_uncopied(const char *stream, Oid relid);

/* parked.c */
extern void parked_insert(const char *stream, Oid relid,
						  const ParkedChange *parked);
extern void parked_take(const char *stream, Oid relid,
						bool (*take)(void *arg, const ParkedChange *parked),
						void *arg);
extern bool parked_exist_up_to(const char *stream, XLogRecPtr position);
extern bool parked_exist_for(const char *stream, Oid relid);
extern void parked_warn_of_loss(const char *stream);

/* deferred_index.c */
extern List *deferrable_indexes(Oid relid);
extern void deferred_index_add(const char *stream, const DeferredIndex *index);
extern DeferredIndex *deferred_index_take(const char *stream, Oid relid,
										  bool only_if_due);
extern bool deferred_indexes_exist(const char *stream, Oid relid);

static inline bool
load_is_parked(const StoredLoad *load)
{
	return load->step >= STEP_PLAN;
}

/* Is it up to the loader? */
static inline bool
load_has_work(const StoredLoad *load)
{
	return load->step != STEP_REFUSED && load->step != STEP_BLOCKED;
}

/* Has it stopped, for good or until it is tried again? */
static inline bool
load_has_failed(const StoredLoad *load)
{
	return !load_has_work(load) || load->retry_at != 0;
}

#endif
