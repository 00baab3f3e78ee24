/*
 * options.h
 *		The options of streams and tables.
 */
#ifndef REPLAPPLY_CATALOG_OPTIONS_H
#define REPLAPPLY_CATALOG_OPTIONS_H

#include "utils/jsonb.h"

#include "change.h"

/* clang-format off */

/*
 * Every word that an option takes, and the resolutions that are logged: the
 * Choice, and the word.
 */
#define CHOICE_LIST(ITEM) \
	ITEM(CHOICE_ERROR, "error") \
	ITEM(CHOICE_OVERWRITE, "overwrite") \
	ITEM(CHOICE_SKIP, "skip") \
	ITEM(CHOICE_NEWEST, "newest") \
	ITEM(CHOICE_OLDEST, "oldest") \
	ITEM(CHOICE_MERGE, "merge") \
	ITEM(CHOICE_INSERT, "insert") \
	ITEM(CHOICE_INSERT_PARTIAL, "insert_partial") \
	ITEM(CHOICE_DELETE, "delete") \
	ITEM(CHOICE_DELTA, "delta") \
	ITEM(CHOICE_TRIGGER, "trigger") \
	ITEM(CHOICE_ERROR_IF_KEYLESS, "error_if_keyless") \
	ITEM(CHOICE_APPLY, "apply") \
	ITEM(CHOICE_IGNORE, "ignore") \
	ITEM(CHOICE_ROWS, "rows") \
	ITEM(CHOICE_COUNTS, "counts") \
	ITEM(CHOICE_REPLICA, "replica") \
	ITEM(CHOICE_ALL, "all") \
	ITEM(CHOICE_STOP, "stop") \
	ITEM(CHOICE_QUEUE, "queue") \
	ITEM(CHOICE_TRANSACTION, "transaction") \
	ITEM(CHOICE_CHANGE, "change") \
	ITEM(CHOICE_PRECISE, "precise") \
	ITEM(CHOICE_STRING, "string") \
	ITEM(CHOICE_DOUBLE, "double") \
	ITEM(CHOICE_MS, "ms") \
	ITEM(CHOICE_US, "us") \
	ITEM(CHOICE_NS, "ns") \
	ITEM(CHOICE_MILLISECONDS, "milliseconds") \
	ITEM(CHOICE_MICROSECONDS, "microseconds") \
	ITEM(CHOICE_NANOSECONDS, "nanoseconds") \
	ITEM(CHOICE_MANUAL, "manual") \
	ITEM(CHOICE_AUTO, "auto") \
	ITEM(CHOICE_KEEP, "keep") \
	ITEM(CHOICE_NATIVE, "native") \
	ITEM(CHOICE_WAL2JSON, "wal2json") \
	ITEM(CHOICE_DEBEZIUM, "debezium") \
	ITEM(CHOICE_PGOUTPUT, "pgoutput") \
	ITEM(CHOICE_TEST_DECODING, "test_decoding") \
	ITEM(CHOICE_GOLDENGATE, "goldengate")

/*
 * Every option: its OptionId, and then the members of its OptionSpec.
 *
 * This is also the order of the functions' arguments and the views' columns,
 * so a new option goes last.  The first six also name the kinds of conflict.
 */
#define OPTION_LIST(ITEM) \
	ITEM(OPT_INSERT_EXISTS, "insert_exists", SCOPE_BOTH, OPTION_CHOICE, \
		{CHOICE_ERROR, CHOICE_OVERWRITE, CHOICE_SKIP, CHOICE_NEWEST, \
		 CHOICE_OLDEST}) \
	ITEM(OPT_UPDATE_DIFFERS, "update_differs", SCOPE_BOTH, OPTION_CHOICE, \
		{CHOICE_ERROR, CHOICE_OVERWRITE, CHOICE_SKIP, CHOICE_MERGE, \
		 CHOICE_NEWEST, CHOICE_OLDEST}) \
	ITEM(OPT_UPDATE_MISSING, "update_missing", SCOPE_BOTH, OPTION_CHOICE, \
		{CHOICE_ERROR, CHOICE_INSERT, CHOICE_INSERT_PARTIAL, CHOICE_SKIP}) \
	ITEM(OPT_UPDATE_EXISTS, "update_exists", SCOPE_BOTH, OPTION_CHOICE, \
		{CHOICE_ERROR, CHOICE_OVERWRITE, CHOICE_SKIP}) \
	ITEM(OPT_DELETE_DIFFERS, "delete_differs", SCOPE_BOTH, OPTION_CHOICE, \
		{CHOICE_ERROR, CHOICE_DELETE, CHOICE_SKIP}) \
	ITEM(OPT_DELETE_MISSING, "delete_missing", SCOPE_BOTH, OPTION_CHOICE, \
		{CHOICE_ERROR, CHOICE_SKIP}) \
	ITEM(OPT_HANDLE_COLLISIONS, "handle_collisions", SCOPE_BOTH, OPTION_BOOL) \
	ITEM(OPT_COLLISIONS_UNTIL, "collisions_until", SCOPE_BOTH, OPTION_POSITION) \
	ITEM(OPT_COLLISIONS_FOR, "collisions_for", SCOPE_BOTH, OPTION_DEADLINE) \
	ITEM(OPT_NOOP_UPDATE, "noop_update", SCOPE_BOTH, OPTION_CHOICE, \
		{CHOICE_ERROR_IF_KEYLESS, CHOICE_ERROR, CHOICE_SKIP, CHOICE_APPLY}) \
	ITEM(OPT_UNKNOWN_COLUMNS, "unknown_columns", SCOPE_BOTH, OPTION_CHOICE, \
		{CHOICE_ERROR, CHOICE_IGNORE}) \
	ITEM(OPT_ON_TRUNCATE, "on_truncate", SCOPE_BOTH, OPTION_CHOICE, \
		{CHOICE_APPLY, CHOICE_SKIP, CHOICE_ERROR}) \
	ITEM(OPT_LOG_CONFLICTS, "log_conflicts", SCOPE_BOTH, OPTION_CHOICE, \
		{CHOICE_ROWS, CHOICE_COUNTS}) \
	ITEM(OPT_SOURCE, "source", SCOPE_TABLE, OPTION_TABLE_NAME) \
	ITEM(OPT_KEY_COLUMNS, "key_columns", SCOPE_TABLE, OPTION_COLUMNS) \
	ITEM(OPT_COMPARE_COLUMNS, "compare_columns", SCOPE_TABLE, OPTION_COLUMNS) \
	ITEM(OPT_DELTA_COLUMNS, "delta_columns", SCOPE_TABLE, OPTION_COLUMNS) \
	ITEM(OPT_VERSION_COLUMN, "version_column", SCOPE_TABLE, OPTION_COLUMN) \
	ITEM(OPT_IGNORE_COLUMNS, "ignore_columns", SCOPE_TABLE, OPTION_NAMES) \
	ITEM(OPT_LOCAL_COLUMNS, "local_columns", SCOPE_TABLE, OPTION_COLUMNS) \
	ITEM(OPT_FORMAT, "format", SCOPE_STREAM, OPTION_CHOICE, \
		{CHOICE_AUTO, CHOICE_NATIVE, CHOICE_WAL2JSON, CHOICE_PGOUTPUT, \
		 CHOICE_DEBEZIUM, CHOICE_TEST_DECODING, CHOICE_GOLDENGATE}) \
	ITEM(OPT_SCHEMA_MAP, "schema_map", SCOPE_STREAM, OPTION_MAP) \
	ITEM(OPT_UNKNOWN_TABLES, "unknown_tables", SCOPE_STREAM, OPTION_CHOICE, \
		{CHOICE_ERROR, CHOICE_SKIP}) \
	ITEM(OPT_FIRE_TRIGGERS, "fire_triggers", SCOPE_STREAM, OPTION_CHOICE, \
		{CHOICE_REPLICA, CHOICE_ALL}) \
	ITEM(OPT_CONNINFO, "conninfo", SCOPE_STREAM, OPTION_TEXT) \
	ITEM(OPT_PUBLICATION, "publication", SCOPE_STREAM, OPTION_TEXT) \
	ITEM(OPT_SLOT, "slot", SCOPE_STREAM, OPTION_TEXT) \
	ITEM(OPT_TWO_WAY, "two_way", SCOPE_STREAM, OPTION_BOOL) \
	ITEM(OPT_FILTERED_AT_SOURCE, "filtered_at_source", SCOPE_STREAM, \
		OPTION_BOOL) \
	ITEM(OPT_COLUMN_MAP, "column_map", SCOPE_TABLE, OPTION_MAP) \
	ITEM(OPT_FILTER, "filter", SCOPE_TABLE, OPTION_TEXT) \
	ITEM(OPT_ON_ERROR, "on_error", SCOPE_STREAM, OPTION_CHOICE, \
		{CHOICE_STOP, CHOICE_QUEUE}) \
	ITEM(OPT_QUEUE_UNIT, "queue_unit", SCOPE_STREAM, OPTION_CHOICE, \
		{CHOICE_TRANSACTION, CHOICE_CHANGE}) \
	ITEM(OPT_MAX_FAILED, "max_failed", SCOPE_STREAM, OPTION_INTEGER, \
		.default_number = 10000) \
	ITEM(OPT_FULL_IMAGES, "full_images", SCOPE_BOTH, OPTION_BOOL) \
	ITEM(OPT_DECIMAL_MODE, "decimal_mode", SCOPE_BOTH, OPTION_CHOICE, \
		{CHOICE_PRECISE, CHOICE_STRING, CHOICE_DOUBLE}, .has_no_default = true) \
	ITEM(OPT_TIME_UNIT, "time_unit", SCOPE_BOTH, OPTION_CHOICE, \
		{CHOICE_MS, CHOICE_US, CHOICE_NS, CHOICE_MILLISECONDS, \
		 CHOICE_MICROSECONDS, CHOICE_NANOSECONDS}, .has_no_default = true) \
	ITEM(OPT_ACCEPT_REDELIVERY, "accept_redelivery", SCOPE_BOTH, OPTION_BOOL) \
	ITEM(OPT_INSPECT_INTERVAL, "inspect_interval", SCOPE_STREAM, \
		OPTION_INTERVAL, .default_number = 30 * 1000, .minimum = 1) \
	ITEM(OPT_EXCLUDE_TABLES, "exclude_tables", SCOPE_STREAM, OPTION_NAMES) \
	ITEM(OPT_LOAD_TABLES, "load_tables", SCOPE_STREAM, OPTION_CHOICE, \
		{CHOICE_MANUAL, CHOICE_AUTO}) \
	ITEM(OPT_LOAD_JOBS, "load_jobs", SCOPE_STREAM, OPTION_INTEGER, \
		.default_number = 2, .minimum = 1) \
	ITEM(OPT_DEFER_INDEXES, "defer_indexes", SCOPE_STREAM, OPTION_BOOL, \
		.default_number = true) \
	ITEM(OPT_SCHEMA_CHANGES, "schema_changes", SCOPE_STREAM, OPTION_CHOICE, \
		{CHOICE_MANUAL, CHOICE_APPLY}) \
	ITEM(OPT_ON_DROP, "on_drop", SCOPE_STREAM, OPTION_CHOICE, \
		{CHOICE_KEEP, CHOICE_APPLY}) \
	ITEM(OPT_TABLE_OWNER, "table_owner", SCOPE_STREAM, OPTION_ROLE) \
	ITEM(OPT_REQUIRE_POSITIONS, "require_positions", SCOPE_STREAM, OPTION_BOOL) \
	ITEM(OPT_DELETED_COLUMN, "deleted_column", SCOPE_TABLE, OPTION_COLUMN) \
	ITEM(OPT_HISTORY_TABLE, "history_table", SCOPE_TABLE, OPTION_RELATION)

#define LIST_ITEM_ID(id, ...) id,

typedef enum Choice
{
	CHOICE_NONE,
	CHOICE_LIST(LIST_ITEM_ID)
	CHOICE_COUNT
} Choice;

typedef enum OptionId
{
	OPTION_LIST(LIST_ITEM_ID)
	OPTION_COUNT
} OptionId;

/* clang-format on */

typedef OptionId Conflict;

#define CONFLICT_COUNT (OPT_DELETE_MISSING + 1)

typedef enum OptionType
{
	OPTION_BOOL,
	OPTION_CHOICE,
	OPTION_INTEGER,
	OPTION_TEXT,
	OPTION_POSITION,
	OPTION_DEADLINE, /* set as an interval, kept as a time */
	OPTION_INTERVAL, /* kept as milliseconds */
	OPTION_ROLE,	 /* kept by its name, which a dump preserves */
	OPTION_RELATION, /* likewise */
	OPTION_TABLE_NAME,
	OPTION_COLUMN,	/* of the target */
	OPTION_COLUMNS, /* of the target */
	OPTION_NAMES,
	OPTION_MAP
} OptionType;

#define SCOPE_STREAM 0x01
#define SCOPE_TABLE 0x02
#define MAX_CHOICES 8

typedef struct OptionSpec
{
	const char *name;
	int scope;
	OptionType type;
	Choice choices[MAX_CHOICES]; /* the default first */
	int default_number;			 /* of an integer, an interval or a boolean */
	int minimum;				 /* of an integer or an interval */
	bool has_no_default;		 /* not even the first choice */
} OptionSpec;

typedef struct OptionValue
{
	JsonbValue *stored;
	int64 number; /* an integer, a boolean, a Choice or a time */
	char *text;
	Position position;
	List *names;  /* columns, a map's keys, or a name's parts */
	List *values; /* a map's values */
} OptionValue;

/* A set of options, and the state that a partition inherits along with them. */
typedef struct Options
{
	const OptionValue *value[OPTION_COUNT]; /* NULL if it is not set */

	Position loaded_until; /* the boundary of the table's last refresh */
	List *ignored_here;	   /* the ignore_columns that existed when it was set */
} Options;

extern const OptionSpec option_specs[OPTION_COUNT];

extern const char *choice_name(Choice choice);
extern OptionId option_named(const char *name, int scope);
extern Choice option_parse_choice(OptionId id, const char *word);
extern List *parse_table_name(const char *name);
extern void options_parse(Jsonb *stored, Options *options);
extern void options_override(Options *options, const Options *nearer);
extern bool option_bounds_collisions(OptionId id);

static inline Choice
option_choice(const Options *options, OptionId id)
{
	return options->value[id] ? (Choice) options->value[id]->number :
								option_specs[id].choices[0];
}

static inline bool
option_bool(const Options *options, OptionId id)
{
	return options->value[id] ? options->value[id]->number :
								option_specs[id].default_number;
}

static inline int64
option_integer(const Options *options, OptionId id)
{
	return options->value[id] ? options->value[id]->number :
								option_specs[id].default_number;
}

static inline char *
option_text(const Options *options, OptionId id)
{
	return options->value[id] ? options->value[id]->text : NULL;
}

static inline List *
option_names(const Options *options, OptionId id)
{
	return options->value[id] ? options->value[id]->names : NIL;
}

static inline const char *
conflict_name(Conflict conflict)
{
	return option_specs[conflict].name;
}

#endif
