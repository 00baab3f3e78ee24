/*
 * loader.h
 *		Load tables in the background, while their stream goes on.
 */
#ifndef REPLAPPLY_LOADER_LOADER_H
#define REPLAPPLY_LOADER_LOADER_H

#include "catalog/table_load.h"
#include "refresh/load.h"
#include "schema/schema.h"
#include "source/worker.h"

/* One process's part in a round of loading. */
typedef struct Job
{
	/* Constant. */
	char stream[NAMEDATALEN];
	char snapshot[48];	 /* the name that it was exported as; empty for none */
	XLogRecPtr boundary; /* of that snapshot */

	MemoryContext context; /* holds load, with its connection */
	Load *load;			   /* NULL until a task needs the source */
	RefreshRequest request;
	bool is_helper;		  /* it is not the loader itself */
	TimestampTz ended_at; /* when it last looked for loads to end */
	bool is_done;

	/* Of the current task. */
	Oid relid;		 /* the table that an error is about, if any */
	bool is_refused; /* the error is a refusal, not a failure */
	bool is_connecting;
	bool is_idle; /* it has found nothing to claim */
} Job;

/* request.c */
extern List *loadable_tables(const char *stream, const List *relids);
extern void request_stale_tables(const Stream *stream);

/* task.c */
extern ErrorData *task_try(Job *job, void (*work)(Job *job));
extern void task_fail(Job *job, const List *relids, const ErrorData *error);
extern TableLoad *task_table_load(Job *job);
extern void task_set_step(const Job *job, LoadStep step);

/* job.c */
extern void job_run(Job *job);
extern void jobs_launch(const Job *job, int count);

/* refusal.c */
extern RefreshRequest load_request(Job *job, bool is_parked, bool started_empty);
extern bool keeps_rows_elsewhere(Oid relid);
extern void check_rows_are_here(Job *job);
extern void check_is_enabled(Job *job, const TableLoad *table);
extern void check_rows_may_go(Job *job, const TableLoad *table);

/* copy.c */
extern void plan_table(Job *job);
extern void copy_range(Job *job, const LoadRange *range);
extern void end_copy(Job *job);
extern void repair_table(Job *job);

/* catch_up.c */
extern bool catch_up_one(Job *job);
extern bool end_loads(Job *job);

#endif
