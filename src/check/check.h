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
	ReturnSetInfo *result;	/* of repl_check() */
	Connection *connection; /* NULL unless the source can be asked */
	bool sends_old_rows;	/* a publication has updates or deletes */
	List *source_tables;	/* DescribedTables, with a row for each column */
} Checker;

/* Report what will stop the stream, or what may stop it or make it diverge. */
#define found_error(checker, relid, hint, ...) \
	add_finding(checker, relid, "error", psprintf(__VA_ARGS__), hint)
#define found_warning(checker, relid, hint, ...) \
	add_finding(checker, relid, "warning", psprintf(__VA_ARGS__), hint)

static inline void
add_finding(Checker *checker, Oid relid, const char *severity,
			const char *problem, const char *hint)
{
	Datum values[4] = {ObjectIdGetDatum(relid)};
	bool nulls[4] = {!OidIsValid(relid)};

	set_text(values, nulls, 1, severity);
	set_text(values, nulls, 2, problem);
	set_text(values, nulls, 3, hint);
	tuplestore_putvalues(checker->result->setResult, checker->result->setDesc,
						 values, nulls);
}

/* check.c */
extern void check_stream(const Stream *stream, int64 max_slot_wal,
						 ReturnSetInfo *result);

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
