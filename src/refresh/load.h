/*
 * load.h
 *		One snapshot of a stream's source, and the tables that are read from it.
 */
#ifndef REPLAPPLY_REFRESH_LOAD_H
#define REPLAPPLY_REFRESH_LOAD_H

#include "refresh/reconcile.h"

/* A target table, and what it is read from. */
typedef struct TableLoad
{
	Oid relid;
	int number;	   /* its index in the order of reading */
	List *sources; /* PublishedTables that feed it, or its partitions */
	bool needs_in_flight;
	bool is_parked;	 /* as in Load.parked */
	bool has_queued; /* as in Load.queued */

	/* Delta columns, as String nodes, that another stream may have added to. */
	List *foreign_sums;
	const char *foreign_stream;
} TableLoad;

typedef struct Load
{
	const RefreshRequest *request;
	SourceSnapshot *snapshot;
	Position applied; /* where the stream stands */
	Snapshot local;	  /* a reader's: the local rows at that position */
	List *tables;	  /* TableLoads, in order */
	IdMap tables_by_oid;
	struct DeltaGuard *deltas; /* NULL for a reader */
	Spool *in_flight;		   /* NULL if no table needs it */

	/* OIDs of the tables whose changes were held back at that position. */
	List *parked;
	List *queued; /* only for one of all tables */
} Load;

/* from_source.c */
extern Load *load_open(const RefreshRequest *request);
extern Load *load_begin(const RefreshRequest *request);
extern void load_prepare(Load *load);
extern OutcomeCounts load_table(Load *load, const TableLoad *table);
extern Load *load_attach(const RefreshRequest *request,
						 SourceSnapshot *snapshot, const List *relids);
extern OutcomeCounts load_append(Load *load, const TableLoad *table,
								 List *parts, bool may_meet);
extern void load_end(Load *load);

/* load_tables.c */
extern void load_list_tables(Load *load, const List *relids);
extern void report_no_source_table(const char *stream,
								   Oid relid) pg_attribute_cold;
extern Oid outermost_target(const IdMap *targets, Oid relid);
extern List *loads_fed_by(const Load *load, Oid target);

/* in_flight.c */
extern Spool *in_flight_read(const Load *load, bool with_echoes);
extern bool in_flight_comes_next(Spool *in_flight, const TableLoad *table);
extern void in_flight_discard(Spool *in_flight, const TableLoad *table);

/* held.c */
extern List *tables_with_parked(const char *stream);
extern List *tables_with_queued(const Stream *stream);
extern void require_no_load(const char *stream, Oid relid, bool is_from_source);
extern void note_held_changes(const Load *load);

/* deltas.c */
extern struct DeltaGuard *deltas_watch(const Stream *stream, Oid relid);
extern void deltas_check(const struct DeltaGuard *guard,
						 const SourceSnapshot *snapshot, const List *loads);

#endif
