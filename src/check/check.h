/*
 * check.h
 *		Find set-ups that will fail or diverge.
 */
#ifndef REPLAPPLY_CHECK_CHECK_H
#define REPLAPPLY_CHECK_CHECK_H

#include "policy/policy.h"
#include "source/describe.h"

typedef struct Checker
{
	const Stream *stream;
	int64 max_slot_wal;
	Connection *connection; /* NULL unless the source can be asked */
	bool sends_old_rows;	/* a publication has updates or deletes */
	List *source_tables;	/* DescribedTables, with a row for each column */
	void (*report)(struct Checker *checker, Oid relid, const char *severity,
				   const char *problem, const char *hint);
	void *report_to;
} Checker;

/* It will stop the stream, or it may. */
#define found_error(checker, relid, hint, ...) \
	(checker)->report(checker, relid, "error", psprintf(__VA_ARGS__), hint)
#define found_warning(checker, relid, hint, ...) \
	(checker)->report(checker, relid, "warning", psprintf(__VA_ARGS__), hint)

/* check.c */
extern void check_stream(Checker *checker);

/* multiwriter_check.c */
extern void check_multiwriter(Checker *checker, Target *target,
							  const Rules *rules);
extern void check_peer(Checker *checker, const PublishedTable *table,
					   const Rules *rules);

/* source_check.c */
extern void check_source(void *arg); /* a Checker */
extern void check_source_table(Checker *checker, const DescribedTable *source,
							   Target *target, const Rules *rules);

#endif
