/*
 * check.h
 *		Find set-ups that will fail or diverge.
 */
#ifndef REPLAPPLY_CHECK_CHECK_H
#define REPLAPPLY_CHECK_CHECK_H

#include "policy/policy.h"
#include "source/published.h"

typedef struct Checker
{
	const Stream *stream;
	int64 max_slot_wal;
	MemoryContext context;
	List *findings;
	Connection *connection; /* NULL unless the source can be asked */
	bool is_continuous;		/* it is the source that the position belongs to */
	bool sends_oids;		/* a column may refer to large objects */
	bool sends_old_rows;	/* a publication has updates or deletes */
	List *source_tables;	/* DescribedTables, with a row for each column */
} Checker;

/* Report what will stop the stream, or what may stop it or make it diverge. */
#define found_error(checker, relid, hint, ...) \
	add_finding(checker, relid, "error", psprintf(__VA_ARGS__), hint)
#define found_warning(checker, relid, hint, ...) \
	add_finding(checker, relid, "warning", psprintf(__VA_ARGS__), hint)

/* A row of repl_check(). */
typedef struct Finding
{
	Oid relid;
	const char *severity;
	const char *problem;
	const char *hint;
} Finding;

static inline void
add_finding(Checker *checker, Oid relid, const char *severity,
			const char *problem, const char *hint)
{
	MemoryContext previous = MemoryContextSwitchTo(checker->context);
	Finding finding = {relid, severity, pstrdup(problem),
					   hint ? pstrdup(hint) : NULL};

	checker->findings = lappend(checker->findings, palloc_copy(finding));
	MemoryContextSwitchTo(previous);
}

/* check.c */
extern void check_stream(const Stream *stream, int64 max_slot_wal,
						 ReturnSetInfo *result);

/* multiwriter_check.c */
extern void check_multiwriter(Checker *checker, Target *target,
							  const Rules *rules);
extern void check_multiwriter_is_published(void *arg); /* a Checker */
extern void check_peer(Checker *checker, const PublishedTable *table,
					   const Rules *rules);

/* record_check.c */
extern void check_record(void *arg); /* a Checker */
extern void check_unsent(void *arg); /* likewise */
extern void check_target_is_logged(Checker *checker, Oid relid);

/* source_check.c */
extern void check_source(void *arg); /* a Checker */
extern void check_source_table(Checker *checker, const DescribedTable *source,
							   Target *target, const Rules *rules);

#endif
