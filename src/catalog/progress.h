/*
 * progress.h
 *		Live figures that a backend shows to the others.
 */
#ifndef REPLAPPLY_CATALOG_PROGRESS_H
#define REPLAPPLY_CATALOG_PROGRESS_H

typedef enum ProgressSlot
{
	PROGRESS_KIND,		 /* a ProgressKind */
	PROGRESS_SOURCE_END, /* the source's WAL, as last seen */
	PROGRESS_APPLIED_TO,
	PROGRESS_SHOWN_AT,	   /* when those two were last brought up to date */
	PROGRESS_BEHIND_SINCE, /* 0 when caught up */
	PROGRESS_SETTLED_AT,   /* when the last inspection began that left no DDL */
	PROGRESS_RELATION,
	PROGRESS_WRITES,
	PROGRESS_PHASE,
	PROGRESS_ROWS_READ,
	PROGRESS_ROWS_WRITTEN,
	PROGRESS_SLOTS
} ProgressSlot;

/* Unlikely numbers, since the server's own commands use the same memory. */
typedef enum ProgressKind
{
	PROGRESS_NONE,
	PROGRESS_FOLLOWING = 0x7265706c,
	PROGRESS_REFRESHING
} ProgressKind;

extern void progress_set(ProgressSlot slot, int64 value);
extern bool progress_read(int pid, ProgressKind kind, int64 *values);

#endif
