/*
 * target.h
 *		Find, lock and write the rows of a target table. Knows no policy.
 */
#ifndef REPLAPPLY_TARGET_TARGET_H
#define REPLAPPLY_TARGET_TARGET_H

#include "access/genam.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/tuptable.h"
#include "nodes/execnodes.h"
#include "nodes/parsenodes.h"
#include "partitioning/partdefs.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "catalog/options.h"
#include "format/dialect.h"
#include "format/hints.h"
#include "target/workspace.h"

/* What the text of a type's values may hold. */
#define HOLDS_DATES 0x01
#define HOLDS_INTERVALS 0x02
#define HOLDS_FIELDS 0x04 /* of a composite type, so any text at all */

typedef struct Column
{
	Form_pg_attribute attr;
	const char *name;
	Oid base_type; /* with domains stripped */
	int32 base_typmod;
	bool visible;	 /* not dropped, not virtual */
	bool replicated; /* the stream writes and compares it */
	bool is_key;
	bool is_mapped;
	bool is_constant; /* mapped to one value */
	bool is_stamp;	  /* mapped to now() or the like: written, never compared */
	struct Expression *mapping;

	/* Looked up when first needed. */
	FmgrInfo input;
	Oid input_param;
	int holds; /* HOLDS_ flags */
	FmgrInfo from_json;
	TupleDesc from_json_desc;
	FmgrInfo to_json;
	TypeCacheEntry *type;
	bool default_known;
	bool default_is_volatile;
	ExprState *default_value;
	bool domain_known;
	bool domain_is_volatile;
	void *domain_cache;
} Column;

/* What a row says of a column. */
typedef enum Cell
{
	CELL_UNSENT,
	CELL_TOASTED, /* withheld as unchanged TOAST */
	CELL_FOREIGN, /* none of the source's business */
	CELL_DEFAULT, /* holds the target's default */
	CELL_SENT
} Cell;

/* Indexed by the target's attribute number - 1.  No row has no cells. */
typedef struct Row
{
	Datum *values;
	bool *nulls;
	uint8 *cells;

	/* Under CHANGE_EXACT, the source's text of the values that were cut. */
	const char **uncut;
} Row;

/* Where the n-th field of the last image went; the next is usually alike. */
typedef struct NameMemo
{
	Span name;
	int column;
} NameMemo;

typedef struct Target
{
	Workspace *ws;
	Relation rel;
	Oid relid;
	const Options *options;
	int ncolumns;
	Column *columns;
	bool has_domains;
	bool mapping_prepared;
	struct Expression *filter;

	/* With no key, the whole row is compared. */
	int nkey;
	int *key;
	bool key_deferrable;
	bool sql_known;
	bool uses_sql; /* for some leaf */

	struct Partition *root;
	List *leaves; /* all of them, if they have been asked for */
	IdMap leaves_by_oid;
	PartitionDirectory partitions;
	ExprContext *expressions;
	TupleTableSlot *slot;
	List *name_memos[2]; /* for old and new images */
	struct WantedRows *wanted;
	uint64 wanted_in_run; /* of shortcuts; it is gone after that */
	AclMode granted;	  /* on the whole table, as far as checked */
} Target;

/* A local row, copied. */
typedef struct Found
{
	struct Partition *partition;
	ItemPointerData tid; /* invalid if SQL found it */
	CommandId command;	 /* that wrote it, if this transaction did */
	Row row;
} Found;

typedef struct TargetLayout
{
	List *leaves; /* OIDs */
	bool key_is_indexed;
	bool has_other_unique;
	bool has_deferrable; /* constraints or triggers */
	bool is_plain_heap;	 /* with no trigger that fires */
} TargetLayout;

/* Unlike a Found, it outlasts the closing of its table. */
typedef struct PlacedRow
{
	Oid leaf;
	ItemPointerData tid;
	Row row;
} PlacedRow;

typedef enum WriteResult
{
	WRITE_DONE,
	WRITE_SUPPRESSED, /* by a trigger */
	WRITE_RETRY		  /* another transaction was faster; nothing was written */
} WriteResult;

typedef enum TriggerAnswer
{
	TRIGGER_NOT_FIRED,
	TRIGGER_RETURNED_ROW,
	TRIGGER_RETURNED_NULL
} TriggerAnswer;

/* target.c */
extern Target *target_open(Workspace *ws, Oid relid, const Options *options);
extern void target_close(Target *target);
extern void target_enter(const Target *target);
extern void target_describe_columns(Target *target);
extern char *qualified_name(Oid relid);
extern char *target_name(const Target *target);
extern int target_find_column(const Target *target, const char *name);
extern int target_option_column(const Target *target, OptionId option,
								const char *name);
extern ExprContext *target_expressions(Target *target, const Row *row);

/* lookup.c */
extern bool names_match_loosely(const char *a, const char *b);
extern int match_name(const char *name, const List *candidates);
extern Oid lookup_table(const char *schema, const char *name);

/* access.c */
extern bool is_own_table(Oid relid);
extern bool is_own_function(Oid function);
extern const char *storage_manager(Relation rel);
extern bool needs_sql(Relation rel);
extern void check_writable(Relation rel);
extern void target_check_access(const Target *target);
extern bool target_may(Target *target, AclMode mode);
extern void target_require(Target *target, AclMode mode, int column);

#define ANY_COLUMN (-1)

/* row.c */
extern Row row_create(const Target *target);
extern Row row_copy(const Target *target, const Row *row);
extern Row row_overlay(const Target *target, const Row *base, const Row *top);
extern bool row_same_image(const Target *target, int column, const Row *a,
						   const Row *b);
extern bool row_same_value(Target *target, int column, const Row *a,
						   const Row *b);
extern bool row_same_key(Target *target, const Row *a, const Row *b);
extern bool row_same_sent(const Target *target, const Row *sent,
						  const Row *other);
extern uint64 row_hash_images(const Target *target, const Row *row,
							  const bool *columns);
extern uint64 row_hash_key(Target *target, const Row *row);
extern bool row_has_key(const Target *target, const Row *row);
extern void row_fill_defaults(Target *target, Row *row, bool key_only);
extern void row_check_domains(Target *target, const Row *row, const Row *before);
extern TypeCacheEntry *column_type(Column *column);

/* alike.c */
extern bool values_print_alike(const Column *column, Datum a, Datum b);
extern uint64 value_hash(const Column *column, Datum value, uint64 seed);
extern uint64 value_hash_as_key(Column *column, Datum value, uint64 seed);

/* Do values of this base type print alike only if their bytes are the same? */
static inline bool
bytes_tell_value(Oid type, bool byval)
{
	if (byval)
		return type != FLOAT4OID && type != FLOAT8OID;
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID ||
		   type == BYTEAOID || type == UUIDOID || type == JSONOID ||
		   type == INTERVALOID || type == TIMETZOID || type == INETOID;
}

/* Can = tell apart values that print alike, as a & (b & c) and a & b & c? */
static inline bool
equality_sees_unprinted(Oid type)
{
	return type == TSQUERYOID || type == TSQUERYARRAYOID;
}

static inline uint64
hash_null(uint64 seed)
{
	return hash_bytes_uint32_extended(0, ~seed);
}

/* narrowing.c */
extern void row_note_cut(const Target *target, Row *row, int index,
						 const Field *field);

/* row_json.c */
typedef enum RowPart
{
	ROW_WHOLE,
	ROW_SENT,
	ROW_KEY
} RowPart;

typedef struct RowShown
{
	const Row *row;
	RowPart part;
	List *pieces; /* strings that make up its JSON; NIL for no row */
} RowShown;

extern void rows_json(Target *target, RowShown *rows, int count);
extern char *row_json(Target *target, const Row *row, RowPart part);

/* mapping.c */
typedef enum Membership
{
	NOT_MEMBER,
	MEMBER,
	MEMBERSHIP_UNTOLD, /* the image has none of the filter's columns */
	MEMBERSHIP_PARTLY_TOLD
} Membership;

extern void mapping_prepare(Target *target);
extern bool mapping_reads(Target *target, const char *name);
extern void mapping_fill(Target *target, const Change *change, bool is_new,
						 Row *row);
extern bool mapping_is_unchanged(const Column *column, const Change *change);
extern bool mapping_owns_row(Target *target, const Row *local);
extern Membership filter_test(Target *target, const Change *change, bool is_new,
							  const Row *local);

/* bind.c */
#define DROPPED_FIELD (-1)
#define UNKNOWN_FIELD (-2)

#define UNKNOWN_COLUMN_HINT \
	"If the source has renamed a column, rename it here too. If the column is new, add it, and give the existing rows their values with repl_refresh(). To do without a new column, name it in ignore_columns."

extern int bind_find_column(Target *target, const char *name);
extern void bind_change(Target *target, const Change *change, Row *old,
						Row *new);

/* value.c */
extern Datum value_read(Target *target, Column *column, const Field *field,
						const Dialect *dialect);
extern Datum read_local_time(Oid type, int32 typmod, const char *text);

/* padding.c */
extern Change *change_drop_padding(Target *target, Change *change);

/* find.c */
extern Found *target_find(Target *target, const Row *sought, bool expected);
extern bool found_lock(const Found *found);
extern bool found_has_triggers(const Found *found);
extern bool found_same(const Found *a, const Found *b);

/* wanted.c */
extern bool target_needs_wanted_rows(const Target *target);
extern void target_want_row(Target *target, const Row *row);

/* leaves.c */
extern TargetLayout target_layout(Target *target);
extern bool target_uses_sql(Target *target);
extern Found *target_fetch(Target *target, Oid leaf, ItemPointerData tid);
extern int target_read_on(Target *target, Oid leaf, Snapshot snapshot,
						  ItemPointer last, PlacedRow *rows, int limit);
extern Oid found_leaf(const Found *found);

/* write.c */
extern bool target_can_insert_unprobed(Target *target, const Row *row);
extern WriteResult target_insert(Target *target, Row *row, const Row *probed);
extern WriteResult target_update(Target *target, const Found *found, Row *row);
extern WriteResult target_overwrite(Target *target, const Found *found,
									Row *row);
extern WriteResult target_delete(Target *target, const Found *found);
extern WriteResult require_written(const Target *target, WriteResult result);
extern TriggerAnswer target_ask_triggers(Target *target, ChangeKind kind,
										 const Found *found, Row *row);

static inline bool
row_sent(const Row *row, int column)
{
	return row->cells && row->cells[column] == CELL_SENT;
}

static inline bool
row_is_cut(const Row *row, int column)
{
	return unlikely(row->uncut != NULL) && row->uncut[column] != NULL;
}

/* Does the row have a value there that another row should have too? */
static inline bool
row_comparable(const Target *target, const Row *row, int column)
{
	return row_sent(row, column) && !target->columns[column].is_stamp;
}

static inline void
row_take(Row *to, int column, const Row *from)
{
	to->values[column] = from->values[column];
	to->nulls[column] = from->nulls[column];
	to->cells[column] = from->cells[column];
}

#endif
