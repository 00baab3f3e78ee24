/*
 * stoppage.h
 *		The source transaction that a followed stream cannot get past.
 */
#ifndef REPLAPPLY_CATALOG_STOPPAGE_H
#define REPLAPPLY_CATALOG_STOPPAGE_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

/* Its changes are known by labels; see source/skipping.c. */
typedef struct Stoppage
{
	XLogRecPtr position; /* of its commit record; invalid if there is none */
	const char *failed; /* the label of the change that fails; NULL if not known */
	const char *description; /* of that change */
	List *skipped;			 /* the labels of those that are to be given up */
	bool skips_all;
} Stoppage;

extern Stoppage stoppage_read(const char *stream);
extern void stoppage_store(const char *stream, const Stoppage *stoppage);
extern void stoppage_skip(const char *stream, bool whole_transaction);
extern void stoppage_delete(const char *stream);

#endif
