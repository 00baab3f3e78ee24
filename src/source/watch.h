/*
 * watch.h
 *		Watch the messages of a batch for what the record must know.
 */
#ifndef REPLAPPLY_SOURCE_WATCH_H
#define REPLAPPLY_SOURCE_WATCH_H

#include "catalog/source_tables.h"
#include "format/plugin.h"
#include "id_map.h"
#include "recorded_table.h"
#include "source/follow.h"

/* Where the changes go that follow one description of a table. */
typedef struct Placement
{
	const PluginTable *table;
	TableName name; /* the latest that it is known to have */
	Oid target;		/* InvalidOid if that name leads there */
	bool is_gone;	/* it has been dropped since, or is no longer published */
	bool is_left_out;
	bool is_placed; /* otherwise its columns go by their names */
	List *names;   /* for each of them, where its values go; NULL for nowhere */
	List *lacking; /* Fields to add to each insert */
} Placement;

typedef struct Watch
{
	const Stream *stream;
	Follower *follower;
	PluginTransaction transaction; /* the current one */
	XLogRecPtr first_position;	   /* of the first */
	bool has_sighted;
	bool has_parked;		  /* it has begun the load of a table */
	bool has_given_up;		  /* for a new reading of the source's catalog */
	TransactionId unseen_xid; /* it has been sent, but does not show there */

	/* These last as long as the batch. */
	MemoryContext context;
	IdMap recorded;			/* the RecordedTables that it has looked up */
	Connection *connection; /* for questions, once there has been one */
	IdMap placements;		/* by the OIDs of their tables */
	List *all_placements;
	List *misfits; /* those of them whose changes are not to be queued */
	const Placement *row_placement; /* for the message that is being decoded */
	List *truncated;				/* likewise: a Placement for each table */

	/* These last until the next change. */
	MemoryContext scratch;
	List *described; /* PluginTables */
} Watch;

/* Can the source be asked?  This opens the watch's connection, or returns NULL. */
static inline Connection *
watch_connection(Watch *watch)
{
	MemoryContext previous = MemoryContextSwitchTo(watch->context);
	char *error;

	if (watch->connection == NULL)
		watch->connection = connection_try_open(watch->stream, DT_NOEND, &error);
	MemoryContextSwitchTo(previous);
	return watch->connection;
}

static inline void
watch_add_sighting(Watch *watch, Sighting sighting)
{
	sighting.xid = watch->transaction.xid;
	sighting.position = watch->transaction.position;
	sighting_add(watch->stream->name, &sighting);
	watch->has_sighted = true;
}

/* End the batch by an error, to be read again after an inspection. */
static inline void
watch_give_up(Watch *watch, XLogRecPtr position)
{
	inspection_urge(watch->follower, position);
	watch->has_given_up = true;
	elog(ERROR, "source must be inspected");
}

/* watch.c */
extern Watch watch_begin(const Stream *stream, Follower *follower);
extern bool watch_place(Watch *watch, Change *change);
extern Span watch_message(Watch *watch, Span message);
extern void watch_end(Watch *watch, const List *skipped);

/* placing.c */
extern Placement *placement_make(Watch *watch, const PluginTable *table);
extern void placement_check_leaf(Watch *watch, const PluginTable *root,
								 Oid leaf);
extern bool placement_apply(const Placement *placement, Change *change);

/* misfits.c */
extern void misfit_check_queued(Watch *watch, XLogRecPtr received);
extern void misfit_see_to_given_up(const Watch *watch);
extern bool misfit_is_seen_to(Watch *watch, const Change *failed,
							  const ErrorData *error);
extern void misfit_add_proposal(const Stream *stream, const Change *failed,
								ErrorData *error);

#endif
