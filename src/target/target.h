/*
 * target.h
 *		The description of a target table, and the rows and values in its terms.
 *
 * Nothing in this folder reads or writes a table's rows.
 */
#ifndef REPLAPPLY_TARGET_TARGET_H
#define REPLAPPLY_TARGET_TARGET_H

#include "catalog/pg_type.h"
#include "utils/typcache.h"

#include "format/dialect.h"
#include "format/hints.h"
#include "row.h"
#include "target/owner.h"

/* What the text of a type's values may hold. */
#define HOLDS_DATES 0x01
#define HOLDS_INTERVALS 0x02
#define HOLDS_FIELDS 0x04 /* of a composite type, so any text at all */

typedef struct Column
{
	/* These never change. */
	Form_pg_attribute attr;
	const char *name; /* NULL if it is dropped */
	Oid base_type;	  /* with domains stripped */
	int32 base_typmod;
	bool visible;	 /* not dropped, not virtual */
	bool replicated; /* the stream writes and compares it */
	bool is_key;
	bool is_mapped;

	/* How to read its text; looked up when first needed. */
	FmgrInfo input;
	Oid input_param;
	int holds; /* HOLDS_ flags */

	/* From here on: set when first needed, and again for each opening. */
	struct Expression *mapping;
	bool is_constant;	/* mapped to one value */
	bool is_uncompared; /* mapped to now() or the like, so only written */
	FmgrInfo from_json;
	TupleDesc from_json_desc;
	FmgrInfo to_json;
	TypeCacheEntry *type;
} Column;

/* The cache has room for one object of each kind for each table. */
typedef enum CachedKind
{
	CACHED_TARGET,
	CACHED_VERSIONING,
	CACHED_KINDS
} CachedKind;

/* An object that has been taken out of the cache, or is being built for it. */
typedef struct CacheLoan
{
	Oid relid;
	CachedKind kind;
	uint64 serial;		   /* of the table's entry at the time */
	MemoryContext context; /* holds all of the object */
} CacheLoan;

/* A table as its options make it look.  See target.c for how it is cached. */
typedef struct Target
{
	/* These never change. */
	Oid relid;
	int ncolumns;
	Column *columns;
	bool has_domains;
	int nkey; /* with no key, the whole row is compared */
	int *key;
	bool key_deferrable;
	const Column *deleted_column; /* NULL unless deletes are soft */
	const char *options_summary;  /* of those that it was built from */

	List *field_memos[2]; /* for old and new images; see fields.c */

	/* From here on: valid only while the table is open. */
	struct OpenTarget *open; /* see storage/storage.h */
	CacheLoan loan;
	MemoryContext open_context; /* lasts until the table is closed */
	const OwnerScope *scope;
	const Options *options;
	bool mapping_prepared;
	struct Expression *filter;
} Target;

/* target.c */
extern Target *target_acquire(Relation rel, const Options *options,
							  const OwnerScope *scope, struct OpenTarget *open);
extern void target_release(Target *target);
extern Target *target_describe_columns(Relation rel);
extern void target_set_key(Target *target, const int16 *attnums, int count);
extern char *qualified_name(Oid relid);
extern char *target_name(const Target *target);
extern int target_find_column(const Target *target, const char *name);
extern int target_option_column(const Target *target, OptionId option,
								const char *name);

/* deleted_column.c */
extern void deleted_column_check_indexes(const Target *target);

/* table_cache.c */
extern void *table_cache_take(Oid relid, CachedKind kind, CacheLoan *loan);
extern void table_cache_put(CacheLoan loan, void *object);

/* fields.c */
#define DROPPED_FIELD (-1)
#define UNKNOWN_FIELD (-2)

/* The column that the n-th field of the last image was mapped to. */
typedef struct FieldMemo
{
	Span name;
	int column;
} FieldMemo;

extern bool options_leave_out(const Options *options, const char *name);
extern int target_map_field(Target *target, const char *name);
extern int target_memoize_field(Target *target, bool is_new, int n, Span name);

/*
 * Like target_map_field(), but fast if the last image had the same n-th field.
 */
static inline int
target_map_nth_field(Target *target, bool is_new, int n, Span name)
{
	const List *memos = target->field_memos[is_new];
	const FieldMemo *memo = n < list_length(memos) ? list_nth(memos, n) : NULL;

	if (likely(memo && span_equal(memo->name, name)))
		return memo->column;
	return target_memoize_field(target, is_new, n, name);
}

/* lookup.c */
extern bool names_match_loosely(const char *a, const char *b);
extern int match_name(const char *name, const List *candidates);
extern List *column_names_by_number(Oid relid);
extern Oid root_table(Oid relid);
extern List *table_and_partitions(Oid relid, LOCKMODE mode);
extern Oid lookup_table(const char *schema, const char *name);

/* access.c */
extern bool is_own_table(Oid relid);
extern bool is_own_function(Oid function);
extern bool calls_own_function(const Node *node, const char *name);
extern const char *storage_manager(Relation rel);
extern bool needs_sql(Relation rel);
extern bool transaction_writes_remotely(void);
extern void check_writable(Relation rel);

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
extern uint64 row_hash_as_key(const Target *target, const Row *row,
							  const int *columns, int count);
extern bool row_has_key(const Target *target, const Row *row);

/* Hash a row's key, so that equal keys hash alike. */
static inline uint64
row_hash_key(Target *target, const Row *row)
{
	return row_hash_as_key(target, row, target->key, target->nkey);
}

/* Does this value of a deleted_column, of that base type, mean "deleted"? */
static inline bool
value_means_deleted(Oid type, Datum value, bool isnull)
{
	return !isnull && (type != BOOLOID || DatumGetBool(value));
}

/* Is the row still there only because its table's deletes are soft? */
static inline bool
row_is_soft_deleted(const Target *target, const Row *row)
{
	const Column *column = target->deleted_column;

	return unlikely(column != NULL) &&
		   value_means_deleted(column->base_type,
							   row->values[column->attr->attnum - 1],
							   row->nulls[column->attr->attnum - 1]);
}

/* Does the row have a value there that another row should have too? */
static inline bool
row_comparable(const Target *target, const Row *row, int column)
{
	return row_sent(row, column) && !target->columns[column].is_uncompared;
}

/* alike.c */
extern TypeCacheEntry *column_type(Column *column);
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

/* value.c */
extern Datum type_read(Oid type, int32 typmod, const char *text);
extern char *type_print(Oid type, Datum value);
extern void prepare_polymorphic_call(FmgrInfo *call, Oid function, Oid argument,
									 Oid result, MemoryContext context);
extern Datum value_read(Target *target, Column *column, const Field *field,
						const Dialect *dialect);
extern Datum read_local_time(Oid type, int32 typmod, const char *text);

#endif
