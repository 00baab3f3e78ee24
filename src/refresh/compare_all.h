/*
 * compare_all.h
 *		Compare all of a stream's tables with one snapshot of its source.
 */
#ifndef REPLAPPLY_REFRESH_COMPARE_ALL_H
#define REPLAPPLY_REFRESH_COMPARE_ALL_H

/* How one table compares.  The counts mean nothing if there is an error. */
typedef struct TableComparison
{
	Oid relid; /* InvalidOid for a source table that has no target */
	int64 source_rows;
	int64 local_rows;
	int64 differing;
	int64 in_flight;
	const ErrorData *error;
} TableComparison;

typedef void (*ComparisonReport)(void *arg, const TableComparison *comparison);

extern void compare_all(const char *stream, ComparisonReport report, void *arg);

#endif
