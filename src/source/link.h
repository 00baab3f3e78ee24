/*
 * link.h
 *		A libpq connection whose waits can be cancelled, and have an end.
 */
#ifndef REPLAPPLY_SOURCE_LINK_H
#define REPLAPPLY_SOURCE_LINK_H

#include "datatype/timestamp.h"
#include "libpq-fe.h"

/* libpq's memory is released with the context that the link was opened in. */
typedef struct Link
{
	PGconn *conn;
	PGresult *result;	  /* the last one */
	char *copy_data;	  /* likewise */
	TimestampTz deadline; /* of the caller's whole call, or DT_NOEND */
	const char *peer;	  /* for messages; NULL for a stream's source */
	int patience_ms;	  /* for connecting and the like; 0 for the usual */
	struct WaitEventSet *events; /* NULL until link_wait() needs it */
	MemoryContextCallback on_reset;
} Link;

extern void check_conninfo(const char *conninfo);
extern char *link_open(Link *link, const char *conninfo, const char *name,
					   bool replication);
extern void link_close(Link *link);
extern char *link_error(const Link *link);
extern bool link_wait(Link *link, long milliseconds);
extern bool link_take_result(Link *link);
extern char *link_run_briefly(Link *link, const char *sql);
extern void nap(long milliseconds);

#endif
