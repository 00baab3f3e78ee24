/*
 * inspect.h
 *		Ask a source about itself, and check that it is the one to follow.
 */
#ifndef REPLAPPLY_SOURCE_INSPECT_H
#define REPLAPPLY_SOURCE_INSPECT_H

#include "source/connection.h"

typedef struct Timeline
{
	char *name; /* its number and start, since two promotions can choose one number */
	XLogRecPtr end; /* PG_UINT64_MAX for the current one */
} Timeline;

typedef struct SlotInfo
{
	bool exists;
	bool active;
	XLogRecPtr confirmed;
} SlotInfo;

/* A stream's slot and position, and its source as it was just after. */
typedef struct SourceInfo
{
	Connection *connection;
	SlotInfo slot;
	Position position;
	char *system_id;
	List *timelines; /* all that led to the current one, which is last */
	char *timeline;	 /* the name of that one */
	bool is_standby;
	char *publications; /* their OIDs */
	XLogRecPtr flushed;
	int free_slots;
	bool same_server; /* as ours */
	bool same_database;
} SourceInfo;

/* A server's start time, for is_this_server(), and the OID of the database. */
/* clang-format off */
#define WHEREABOUTS_SQL \
	"(extract(epoch FROM pg_postmaster_start_time() - '2000-01-01 00:00+00') * 1000000)::bigint," \
	" (SELECT oid FROM pg_database WHERE datname = current_database())"
/* clang-format on */

/* inspect.c */
extern bool is_this_server(const char *system_id, const char *started_at);
extern SourceInfo source_inspect(Connection *connection, const Stream *stream,
								 SlotInfo slot);
extern SlotInfo slot_inspect(Connection *connection, const char *slot);
extern SlotInfo slot_await_idle(Connection *connection, const char *slot);
extern void slot_confirm(Connection *connection, const char *slot,
						 XLogRecPtr position);
extern void source_check_publications(const Stream *stream,
									  const SourceInfo *source);
extern bool source_may_wait_for_us(Connection *connection);
extern XLogRecPtr source_flushed(Connection *connection);
extern XLogRecPtr source_committed(Connection *connection);
extern List *stream_publications(const Stream *stream);
extern char *publications_array(const Stream *stream);
extern XLogRecPtr create_temporary_slot(Connection *connection,
										const SourceInfo *source,
										const char *name, bool use_snapshot);
extern char *random_slot_name(const char *stream);

/* How a source's WAL has been found to part from what was applied. */
typedef struct Divergence
{
	const char *message; /* NULL if it has not */
	const char *detail;
	XLogRecPtr shared_until; /* no later position is known to be in both */
} Divergence;

/* history.c */
extern void source_check_continuity(const Stream *stream,
									const SourceInfo *source);
extern Divergence history_find_divergence(const Stream *stream,
										  const SourceInfo *source);
extern void history_store_divergence(const char *stream,
									 const Divergence *divergence);
extern void history_store_timeline(const char *stream, const SourceInfo *source);
extern void history_require_no_divergence(const char *stream);
extern void history_check_new_position(const Stream *stream, Position position);
extern void report_divergence(const char *stream, const Divergence *divergence);
extern void slot_check_continuity(const Stream *stream,
								  const SourceInfo *source);

#endif
