/*
 * workspace.h
 *		The tables that a call has open, and the work that it has put off.
 */
#ifndef REPLAPPLY_STORAGE_WORKSPACE_H
#define REPLAPPLY_STORAGE_WORKSPACE_H

#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "utils/resowner.h"

#include "change.h"
#include "id_map.h"
#include "target/owner.h"

/* What a workspace is created with.  Any function may be NULL. */
typedef struct WorkspaceArgs
{
	bool fire_all; /* fire_triggers => 'all' */

	/* Has a refresh loaded the table, or a part, past the current change? */
	bool (*is_loaded_ahead)(void *arg, Oid relid);

	/* Return the current change, in a form that lasts for deferred triggers. */
	const Change *(*keep_change)(void *arg);
	void *change_arg; /* for these two */

	/* Called now and then during a long run of writes. */
	void (*on_progress)(void *arg);
	void *progress_arg;
} WorkspaceArgs;

/* Checks and triggers that wait for the end of the source transaction. */
typedef struct DeferredList
{
	/* These never change. */
	MemoryContext context;
	ResourceOwner resources;

	/* The items from done up to count are pending. */
	int64 count;
	int64 done;

	/* The first items are in memory, and the rest in a temporary file. */
	struct Deferred *items;
	int capacity;
	struct BufFile *file;
	int64 file_at; /* the item that the file is positioned on */
} DeferredList;

/* See buffer.c. */
typedef struct WriteBuffer
{
	bool active;	   /* writes may be buffered now */
	bool is_reordered; /* the changes come out of order, so a barrier fails */
	uint64 epoch;	   /* how often it has become active */
	List *leaves;	   /* those that have buffered writes */
	MemoryContext context;
	void (*after_flush)(void *arg); /* called once, if it is set */
	void *after_flush_arg;
} WriteBuffer;

typedef struct Workspace
{
	/* These never change. */
	WorkspaceArgs args;
	MemoryContext parent;
	MemoryContext row_context; /* the caller resets it for each change */

	/* These last as long as the call. */
	OwnerScope scope;
	ResourceOwner caller_resources; /* current outside the workspace */
	DeferredList deferred;
	bool defers_uniqueness; /* treat every unique index as deferrable */
	bool has_run_code;		/* triggers or SQL, which may write any table */
	uint32 steps;
	XLogRecPtr wal_handed_over; /* to the WAL writer */

	/* What is open, unless context is NULL.  A failure takes all of it. */
	MemoryContext context;
	ResourceOwner resources;
	ExprContext *econtext;
	List *targets;
	List *leaves;
	IdMap leaves_by_oid;
	IdMap prepared_sql;
	WriteBuffer buffer;

	/* While triggers or SQL may write other tables; see nested.c. */
	ErrorContextCallback nested_frame;
	SubTransactionId nested_subxact;

	/* The change that a deferred or TRUNCATE trigger is firing for, or NULL. */
	const Change *firing_for;

	/* For the context of errors. */
	const char *reading_column;
	int64 change_number;
} Workspace;

/* workspace.c */
extern void workspace_init(Workspace *ws, WorkspaceArgs args);
extern void workspace_enter(Workspace *ws);
extern void workspace_leave(Workspace *ws);
extern void workspace_close(Workspace *ws);
extern ErrorData *workspace_try(Workspace *ws, void (*work)(void *arg),
								void *arg);
extern void workspace_defer_uniqueness(Workspace *ws, bool defer);

/* pacing.c */
extern void workspace_report_progress(Workspace *ws);

/* deferred.c */
extern void deferred_run(Workspace *ws);
extern void deferred_run_triggers(Workspace *ws);
extern void deferred_run_before_truncate(Workspace *ws, const IdMap *tables);
extern bool deferred_save_rechecks(Workspace *ws, const char *stream,
								   const char *partition);
extern void deferred_load_rechecks(Workspace *ws, const char *stream,
								   const char *partition);

/* deferred_list.c */
extern void deferred_list_set_pending(DeferredList *list, int64 first,
									  int64 end);

/* The settings replapply.always_use_sql and replapply.shortcuts. */
extern bool always_use_sql;
extern bool shortcuts_enabled;

/* Name the change that errors, and checks that are deferred, belong to. */
static inline void
workspace_set_change(Workspace *ws, int64 number)
{
	ws->change_number = number;
}

/* Has a refresh loaded the table, or a part of it, past the current change? */
static inline bool
table_is_loaded_ahead(const Workspace *ws, Oid relid)
{
	return ws->args.is_loaded_ahead &&
		   ws->args.is_loaded_ahead(ws->args.change_arg, relid);
}

/* Check for interrupts and report progress, once for each unit of work. */
static inline void
workspace_step(Workspace *ws)
{
	CHECK_FOR_INTERRUPTS();
	if (++ws->steps % 64 == 0)
		workspace_report_progress(ws);
}

#endif
