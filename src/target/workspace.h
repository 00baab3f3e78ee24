/*
 * workspace.h
 *		The tables that a call has open, and whose code it is running.
 */
#ifndef REPLAPPLY_TARGET_WORKSPACE_H
#define REPLAPPLY_TARGET_WORKSPACE_H

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "utils/resowner.h"

#include "id_map.h"

/*
 * Checks and triggers that wait for the end of the source transaction.  To undo
 * work on the list, set count and done back.
 */
typedef struct DeferredList
{
	int64 count;
	int64 done;

	/* The first items are in memory, and the rest in a temporary file. */
	struct Deferred *items;
	int capacity;
	struct BufFile *file;
	int64 file_at; /* the item that the file is positioned on */
	MemoryContext context;
	ResourceOwner resources;
} DeferredList;

/* How much of a table a refresh has loaded past the current change. */
typedef enum Lead
{
	LEAD_NONE,
	LEAD_PARTIAL, /* some of its partitions */
	LEAD_WHOLE
} Lead;

typedef struct Workspace
{
	Oid user; /* who is running the call */
	int user_security;
	Oid caller;				/* whose rights count; the user, but for a retry */
	bool fire_all;			/* fire_triggers => 'all' */
	bool defers_uniqueness; /* treat every unique index as deferrable */
	MemoryContext parent;
	ResourceOwner caller_resources;
	DeferredList deferred;

	/* What is open.  A failed subtransaction takes all of it along. */
	MemoryContext context;
	MemoryContext row_context; /* reset for each change */
	ResourceOwner resources;
	List *targets;
	List *leaves;
	IdMap leaves_by_oid;
	IdMap prepared_sql;
	bool shortcuts;
	uint64 shortcut_run; /* counts the times that they have begun */
	List *holding;		 /* the leaves that hold writes back */
	MemoryContext held_context;

	/* The owner whose code may run now, if guc_level is not 0. */
	int guc_level;
	Oid scope_owner;
	Oid scope_schema;
	pg_tz *caller_zone; /* the TimeZone outside that scope */

	/* While triggers or SQL may write other tables; see nested.c. */
	ErrorContextCallback nested_frame;
	SubTransactionId nested_subxact;

	/* See table_lead().  NULL where there is no stream. */
	Lead (*lead_of)(void *arg, Oid relid);
	void *lead_arg;

	/* Called now and then during a long run of writes. */
	void (*meanwhile)(void *arg);
	void *meanwhile_arg;
	uint32 steps;

	/* For the context of errors. */
	const char *reading_column;
	int64 change_number;
} Workspace;

/* workspace.c */
extern void workspace_init(Workspace *ws, bool fire_all);
extern void workspace_enter(Workspace *ws);
extern void workspace_leave(Workspace *ws);
extern void workspace_close(Workspace *ws);
extern ErrorData *workspace_try(Workspace *ws, void (*work)(void *arg),
								void *arg);

/* owner.c */
extern void owner_enter(Workspace *ws, Oid owner, Oid schema);
extern void owner_leave(Workspace *ws);
extern void owner_set_caller(Workspace *ws, Oid caller);
extern void owner_prepare_triggers(Workspace *ws);

/* settings.c */
extern void pin_setting(const char *name, const char *value);
extern void pin_text_styles(void);
extern void pin_settings_with_path(const char *search_path);
extern void pin_value_settings(void);

/* deferred.c */
extern void deferred_run(Workspace *ws);
extern void deferred_run_triggers(Workspace *ws);
extern void deferred_run_before_truncate(Workspace *ws, const IdMap *tables);
extern bool deferred_save_rechecks(Workspace *ws, const char *stream,
								   const char *partition);
extern void deferred_load_rechecks(Workspace *ws, const char *stream,
								   const char *partition);

/* nested.c */
extern void nested_writes_begin(Workspace *ws);
extern void nested_writes_end(Workspace *ws);

/* access.c */
extern bool always_use_sql;

/* shortcut.c */
extern bool shortcuts_enabled;
extern void shortcuts_begin(Workspace *ws);
extern void shortcuts_flush(Workspace *ws);
extern void shortcuts_end(Workspace *ws);
extern void shortcuts_note_collision(void);
extern bool shortcuts_expect_collisions(void);

/* truncate.c */
extern void truncate_tables(Workspace *ws, List *named, bool restart_identity);

static inline Lead
table_lead(const Workspace *ws, Oid relid)
{
	return ws->lead_of ? ws->lead_of(ws->lead_arg, relid) : LEAD_NONE;
}

static inline void
workspace_step(Workspace *ws)
{
	CHECK_FOR_INTERRUPTS();
	if (ws->meanwhile && ++ws->steps % 64 == 0)
		ws->meanwhile(ws->meanwhile_arg);
}

#endif
