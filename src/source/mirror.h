/*
 * mirror.h
 *		Bring a stream's targets to the definitions that a reading shows, or
 *		propose the DDL that would.
 *
 * Targets are altered at once, even if the stream is behind; placing.c fits the
 * rows in flight to them.  Only what those rows could violate waits for the stream.
 */
#ifndef REPLAPPLY_SOURCE_MIRROR_H
#define REPLAPPLY_SOURCE_MIRROR_H

#include "schema/schema.h"
#include "source/follow.h"
#include "source/reading.h"

typedef struct Mirror
{
	const char *stream;
	const Reading *reading;
	Follower *follower; /* NULL if nothing is to be run */
	MemoryContext context;
	bool adopts_any; /* a new source table may take any namesake as its target */
	IdMap current;	 /* the reading's Definitions */
	IdMap followed;	 /* the stored ones */
	IdMap claims;	 /* the same, by their targets */
	List *followed_oids;
} Mirror;

/* One object that there is something to do about. */
typedef struct Subject
{
	Mirror *mirror;
	Oid oid;
	const Definition *after; /* NULL if the source has dropped it */
	bool is_enum;
	int rank; /* the lowest is seen to first */
	Force force;
	bool is_unmirrored; /* the partitions here leave no room for it */

	/* What the last attempt has come to. */
	DdlPlan *plan;
	bool lacks_rights; /* so that no force would help */
	bool needs_load;
	Oid target; /* if it has succeeded */
} Subject;

/* Is a change that has nothing left to run done, rather than made moot by the source? */
static inline bool
subject_is_as_logged(const Definition *before, const Definition *after)
{
	return after == NULL ?
			   OidIsValid(before->target) || before->kind == DEFINITION_ENUM :
			   strcmp(before->fingerprint, after->fingerprint) == 0;
}

/* counterparts.c */
extern Mirror mirror_begin(const Stream *stream, const Reading *reading,
						   Follower *follower);
extern void mirror_store(Mirror *mirror, Oid oid, const Definition *definition);
extern List *mirror_exchange_namesakes(Mirror *mirror);
extern List *mirror_subjects(Mirror *mirror);
extern DdlPlan *subject_plan(Subject *subject);
extern void subject_check_claim(const Subject *subject);
extern Oid mirror_holder_of(const Mirror *mirror, const Definition *definition);
extern bool has_own_partitions(const Mirror *mirror, Oid relid);

/* mirror.c */
extern void mirror_apply(Follower *follower, Reading *reading);
extern void mirror_transaction_begin(Mirror *mirror);

/* proposals.c */
extern bool mirror_propose(const Stream *stream, const Reading *reading);
extern bool subject_is_let_go(Subject *subject);
extern Definition *subject_outcome(const Subject *subject,
								   const Definition *definition);
extern void subject_log(const Subject *subject, SchemaOutcome outcome,
						const List *statements, const List *words,
						const ErrorData *objection);

/* tightening.c */
extern bool mirror_finish(Follower *follower, const Reading *reading);

#endif
