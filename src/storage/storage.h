/*
 * storage.h
 *		Open a target table, and find and lock its rows.  Knows no policy.
 *
 * The functions that write rows are in write.h.
 */
#ifndef REPLAPPLY_STORAGE_STORAGE_H
#define REPLAPPLY_STORAGE_STORAGE_H

#include "partitioning/partdefs.h"

#include "storage/workspace.h"
#include "target/target.h"

/* The handle of a Target while a workspace has it open. */
typedef struct OpenTarget
{
	/* These never change. */
	Workspace *ws;
	Relation rel;

	/* The rest is filled in when first needed. */
	AclMode granted;		 /* on the whole table, as far as checked */
	struct ColumnCode *code; /* for each column; see defaults.c */
	struct Partition *root;
	PartitionDirectory partitions;
	List *leaves; /* all of them, as Partitions */
	IdMap leaves_by_oid;
	bool sql_known;
	bool uses_sql; /* for some leaf */
	struct SharedScan *shared_scan;
	uint64 shared_scan_epoch; /* of the write buffer, which it ends with */
} OpenTarget;

/* A local row, copied. */
typedef struct Found
{
	struct Partition *partition;
	ItemPointerData tid; /* invalid if SQL found it */
	CommandId command;	 /* that wrote it, if this transaction did */
	Row row;
} Found;

/* How sure target_find() must be before it says that there is no row. */
typedef enum FindMode
{
	FIND_BEFORE_INSERT, /* the insert will fail if it has missed a row */
	FIND_UNEXPECTED,	/* it may miss a row that is being updated */
	FIND_EXPECTED,		/* it misses none */
	FIND_SOFT_DELETED	/* the others pass over such rows; this one takes any */
} FindMode;

typedef struct TargetLayout
{
	List *leaves; /* OIDs */
	bool key_is_indexed;
	bool has_other_unique;
	bool has_deferrable; /* constraints or triggers */
	bool is_plain_heap;	 /* with no trigger that fires */
} TargetLayout;

/* A local row that, unlike a Found, outlasts the closing of its table. */
typedef struct ScannedRow
{
	Oid leaf;
	ItemPointerData tid;
	Row row;
} ScannedRow;

typedef enum TriggerAnswer
{
	TRIGGER_NOT_FIRED,
	TRIGGER_RETURNED_ROW,
	TRIGGER_RETURNED_NULL
} TriggerAnswer;

#define ANY_COLUMN (-1)

/* workspace.c */
extern Target *target_open(Workspace *ws, Oid relid, const Options *options);

/* privileges.c */
extern void target_check_access(const Target *target);
extern bool target_may(Target *target, AclMode mode);
extern void target_waive(Target *target, AclMode mode);
extern void target_require(Target *target, AclMode mode, int column);

/* defaults.c */
extern Datum target_evaluate(Target *target, ExprState *state, bool is_volatile,
							 ParamListInfo params, bool *isnull);
extern void row_fill_defaults(Target *target, Row *row, bool key_only);
extern void row_check_domains(Target *target, const Row *row, const Row *before);

/* find.c */
extern Found *target_find(Target *target, const Row *sought, FindMode mode);
extern bool found_lock(const Found *found);
extern bool found_has_triggers(const Found *found);
extern bool found_same(const Found *a, const Found *b);
extern Oid found_leaf(const Found *found);

/* buffer.c */
extern bool target_can_insert_unprobed(Target *target, const Row *row);

/* prefetch.c */
extern List *prefetch_add(List *prefetches, Target *target, Row sought, Row new);
extern void prefetch_finish(const List *prefetches);

/* shared_scan.c */
extern bool shared_scan_needs_rows(const Target *target);
extern void shared_scan_add_row(Target *target, const Row *row);

/* leaves.c */
extern TargetLayout target_layout(Target *target);
extern bool target_uses_sql(Target *target);
extern Found *target_fetch(Target *target, Oid leaf, ItemPointerData tid);
extern int target_read_on(Target *target, Oid leaf, Snapshot snapshot,
						  ItemPointer last, ScannedRow *rows, int limit);
extern void target_lock_out_writers(Target *target);
extern void target_visit_rows(Target *target,
							  void (*visit)(void *arg, Found *found), void *arg);

/* truncate.c */
extern bool table_has_rows(Oid relid);

/* write.c; this one writes nothing itself */
extern TriggerAnswer target_ask_triggers(Target *target, ChangeKind kind,
										 const Found *found, Row *row);

/* Act as the table's owner, before anything that may run the owner's code. */
static inline void
target_enter(const Target *target)
{
	owner_enter_table(&target->open->ws->scope, target->open->rel);
}

/* Name the column that errors are about from now on; NULL for none. */
static inline void
target_set_error_column(const Target *target, const char *name)
{
	target->open->ws->reading_column = name;
}

#endif
