/*
 * options.h
 *		The options of streams and tables.
 */
#ifndef REPLAPPLY_CATALOG_OPTIONS_H
#define REPLAPPLY_CATALOG_OPTIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "change.h"

/* Every word that an option takes, and the resolutions that are logged. */
typedef enum Choice
{
	CHOICE_NONE,
	CHOICE_ERROR,
	CHOICE_OVERWRITE,
	CHOICE_SKIP,
	CHOICE_NEWEST,
	CHOICE_OLDEST,
	CHOICE_MERGE,
	CHOICE_INSERT,
	CHOICE_INSERT_PARTIAL,
	CHOICE_DELETE,
	CHOICE_DELTA,
	CHOICE_TRIGGER,
	CHOICE_ERROR_IF_KEYLESS,
	CHOICE_APPLY,
	CHOICE_IGNORE,
	CHOICE_ROWS,
	CHOICE_COUNTS,
	CHOICE_REPLICA,
	CHOICE_ALL,
	CHOICE_STOP,
	CHOICE_QUEUE,
	CHOICE_TRANSACTION,
	CHOICE_CHANGE,
	CHOICE_PRECISE,
	CHOICE_STRING,
	CHOICE_DOUBLE,
	CHOICE_MS,
	CHOICE_US,
	CHOICE_NS,
	CHOICE_MILLISECONDS,
	CHOICE_MICROSECONDS,
	CHOICE_NANOSECONDS,
	CHOICE_AUTO,
	CHOICE_NATIVE,
	CHOICE_WAL2JSON,
	CHOICE_DEBEZIUM,
	CHOICE_PGOUTPUT,
	CHOICE_TEST_DECODING,
	CHOICE_GOLDENGATE,
	CHOICE_COUNT
} Choice;

/*
 * This is also the order of the functions' arguments and the views' columns,
 * so a new option goes last.  The first six also name the kinds of conflict.
 */
typedef enum OptionId
{
	OPT_INSERT_EXISTS,
	OPT_UPDATE_DIFFERS,
	OPT_UPDATE_MISSING,
	OPT_UPDATE_EXISTS,
	OPT_DELETE_DIFFERS,
	OPT_DELETE_MISSING,
	OPT_HANDLE_COLLISIONS,
	OPT_COLLISIONS_UNTIL,
	OPT_COLLISIONS_FOR,
	OPT_NOOP_UPDATE,
	OPT_UNKNOWN_COLUMNS,
	OPT_ON_TRUNCATE,
	OPT_LOG_CONFLICTS,
	OPT_SOURCE,
	OPT_KEY_COLUMNS,
	OPT_COMPARE_COLUMNS,
	OPT_DELTA_COLUMNS,
	OPT_VERSION_COLUMN,
	OPT_IGNORE_COLUMNS,
	OPT_LOCAL_COLUMNS,
	OPT_FORMAT,
	OPT_SCHEMA_MAP,
	OPT_UNKNOWN_TABLES,
	OPT_FIRE_TRIGGERS,
	OPT_CONNINFO,
	OPT_PUBLICATION,
	OPT_SLOT,
	OPT_TWO_WAY,
	OPT_FILTERED_AT_SOURCE,
	OPT_COLUMN_MAP,
	OPT_FILTER,
	OPT_ON_ERROR,
	OPT_QUEUE_UNIT,
	OPT_MAX_FAILED,
	OPT_FULL_IMAGES,
	OPT_DECIMAL_MODE,
	OPT_TIME_UNIT,
	OPT_ACCEPT_REDELIVERY,
	OPTION_COUNT
} OptionId;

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
	int default_number;
	bool has_no_default; /* not even the first choice */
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
	return options->value[id] && options->value[id]->number;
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
