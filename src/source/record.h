/*
 * record.h
 *		Keep a stream's record of its source's tables, and judge them by it.
 */
#ifndef REPLAPPLY_SOURCE_RECORD_H
#define REPLAPPLY_SOURCE_RECORD_H

#include "source/reading.h"
#include "source/snapshot.h"

/* Why targets are known to equal a snapshot. */
typedef enum Proof
{
	PROOF_COMPARED,	 /* sets verified_at */
	PROOF_LOADED,	 /* sets loaded_at */
	PROOF_LOAD_BEGUN /* they will, once their rows in table_load have gone */
} Proof;

extern void record_warn_of_failure(const char *stream, const ErrorData *error);
extern Reading *record_read(Connection *connection, const Stream *stream,
							Depth depth, XLogRecPtr boundary);
extern Judgement record_judge(const Stream *stream, Reading *reading,
							  XLogRecPtr position, bool waits_for_lock);
extern Judgement record_judge_soon(const Stream *stream, Reading *reading,
								   bool waits_for_lock);
extern void record_inspect(const Stream *stream);
extern void record_verified(const SourceSnapshot *snapshot, const List *sources,
							Proof proof);
extern bool options_map_otherwise(const Options *before, const Options *after);
extern void record_exclusions(const Stream *stream);

/* findings.c */
extern List *record_findings(const char *stream, const Judgement *judgement);
extern char *finding_problem(const TableFinding *finding);
extern char *finding_hint(const char *stream, const TableFinding *finding);
extern void record_warn_of(const char *stream, const Judgement *judgement);
extern void record_warn(const char *stream);

#endif
