/*
 * backlog.h
 *		The changes that a site has made, and that a follower of it lacks.
 */
#ifndef REPLAPPLY_SOURCE_BACKLOG_H
#define REPLAPPLY_SOURCE_BACKLOG_H

#include "source/connection.h"

typedef struct Backlog
{
	Connection *connection; /* NULL for this database */
	int followers;			/* how many slots the site has */
	char *slot;				/* the one that is furthest behind */
	char *copy;				/* of that slot; NULL once it is dropped */
	MemoryContextCallback on_reset;
} Backlog;

extern Backlog *backlog_keep(Connection *connection);
extern char *backlog_changed_table(const Backlog *backlog, const List *names);
extern void backlog_release(Backlog *backlog);

#endif
