/*
 * options.c
 *		Declare each option, and read options from their stored form.
 *
 * The arguments of repl_create_stream(), repl_alter_stream() and
 * repl_set_table(), the columns of repl_streams and repl_tables, and the hints
 * of errors all follow from option_specs.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "catalog/options.h"
#include "catalog/position.h"

#define SCOPE_BOTH (SCOPE_STREAM | SCOPE_TABLE)

/* clang-format off */
const OptionSpec option_specs[OPTION_COUNT] = {
	[OPT_INSERT_EXISTS] = {"insert_exists", SCOPE_BOTH, OPTION_CHOICE,
		{CHOICE_ERROR, CHOICE_OVERWRITE, CHOICE_SKIP, CHOICE_NEWEST,
		 CHOICE_OLDEST}},
	[OPT_UPDATE_DIFFERS] = {"update_differs", SCOPE_BOTH, OPTION_CHOICE,
		{CHOICE_ERROR, CHOICE_OVERWRITE, CHOICE_SKIP, CHOICE_MERGE,
		 CHOICE_NEWEST, CHOICE_OLDEST}},
	[OPT_UPDATE_MISSING] = {"update_missing", SCOPE_BOTH, OPTION_CHOICE,
		{CHOICE_ERROR, CHOICE_INSERT, CHOICE_INSERT_PARTIAL, CHOICE_SKIP}},
	[OPT_UPDATE_EXISTS] = {"update_exists", SCOPE_BOTH, OPTION_CHOICE,
		{CHOICE_ERROR, CHOICE_OVERWRITE, CHOICE_SKIP}},
	[OPT_DELETE_DIFFERS] = {"delete_differs", SCOPE_BOTH, OPTION_CHOICE,
		{CHOICE_ERROR, CHOICE_DELETE, CHOICE_SKIP}},
	[OPT_DELETE_MISSING] = {"delete_missing", SCOPE_BOTH, OPTION_CHOICE,
		{CHOICE_ERROR, CHOICE_SKIP}},
	[OPT_HANDLE_COLLISIONS] = {"handle_collisions", SCOPE_BOTH, OPTION_BOOL},
	[OPT_COLLISIONS_UNTIL] = {"collisions_until", SCOPE_BOTH, OPTION_POSITION},
	[OPT_COLLISIONS_FOR] = {"collisions_for", SCOPE_BOTH, OPTION_DEADLINE},
	[OPT_NOOP_UPDATE] = {"noop_update", SCOPE_BOTH, OPTION_CHOICE,
		{CHOICE_ERROR_IF_KEYLESS, CHOICE_ERROR, CHOICE_SKIP, CHOICE_APPLY}},
	[OPT_UNKNOWN_COLUMNS] = {"unknown_columns", SCOPE_BOTH, OPTION_CHOICE,
		{CHOICE_ERROR, CHOICE_IGNORE}},
	[OPT_ON_TRUNCATE] = {"on_truncate", SCOPE_BOTH, OPTION_CHOICE,
		{CHOICE_APPLY, CHOICE_SKIP, CHOICE_ERROR}},
	[OPT_LOG_CONFLICTS] = {"log_conflicts", SCOPE_BOTH, OPTION_CHOICE,
		{CHOICE_ROWS, CHOICE_COUNTS}},
	[OPT_SOURCE] = {"source", SCOPE_TABLE, OPTION_TABLE_NAME},
	[OPT_KEY_COLUMNS] = {"key_columns", SCOPE_TABLE, OPTION_COLUMNS},
	[OPT_COMPARE_COLUMNS] = {"compare_columns", SCOPE_TABLE, OPTION_COLUMNS},
	[OPT_DELTA_COLUMNS] = {"delta_columns", SCOPE_TABLE, OPTION_COLUMNS},
	[OPT_VERSION_COLUMN] = {"version_column", SCOPE_TABLE, OPTION_COLUMN},
	[OPT_IGNORE_COLUMNS] = {"ignore_columns", SCOPE_TABLE, OPTION_NAMES},
	[OPT_LOCAL_COLUMNS] = {"local_columns", SCOPE_TABLE, OPTION_COLUMNS},
	[OPT_FORMAT] = {"format", SCOPE_STREAM, OPTION_CHOICE,
		{CHOICE_AUTO, CHOICE_NATIVE, CHOICE_WAL2JSON, CHOICE_PGOUTPUT,
		 CHOICE_DEBEZIUM, CHOICE_TEST_DECODING, CHOICE_GOLDENGATE}},
	[OPT_SCHEMA_MAP] = {"schema_map", SCOPE_STREAM, OPTION_MAP},
	[OPT_UNKNOWN_TABLES] = {"unknown_tables", SCOPE_STREAM, OPTION_CHOICE,
		{CHOICE_ERROR, CHOICE_SKIP}},
	[OPT_FIRE_TRIGGERS] = {"fire_triggers", SCOPE_STREAM, OPTION_CHOICE,
		{CHOICE_REPLICA, CHOICE_ALL}},
	[OPT_CONNINFO] = {"conninfo", SCOPE_STREAM, OPTION_TEXT},
	[OPT_PUBLICATION] = {"publication", SCOPE_STREAM, OPTION_TEXT},
	[OPT_SLOT] = {"slot", SCOPE_STREAM, OPTION_TEXT},
	[OPT_TWO_WAY] = {"two_way", SCOPE_STREAM, OPTION_BOOL},
	[OPT_FILTERED_AT_SOURCE] = {"filtered_at_source", SCOPE_STREAM,
		OPTION_BOOL},
	[OPT_COLUMN_MAP] = {"column_map", SCOPE_TABLE, OPTION_MAP},
	[OPT_FILTER] = {"filter", SCOPE_TABLE, OPTION_TEXT},
	[OPT_ON_ERROR] = {"on_error", SCOPE_STREAM, OPTION_CHOICE,
		{CHOICE_STOP, CHOICE_QUEUE}},
	[OPT_QUEUE_UNIT] = {"queue_unit", SCOPE_STREAM, OPTION_CHOICE,
		{CHOICE_TRANSACTION, CHOICE_CHANGE}},
	[OPT_MAX_FAILED] = {"max_failed", SCOPE_STREAM, OPTION_INTEGER,
		.default_number = 10000},
	[OPT_FULL_IMAGES] = {"full_images", SCOPE_BOTH, OPTION_BOOL},
	[OPT_DECIMAL_MODE] = {"decimal_mode", SCOPE_BOTH, OPTION_CHOICE,
		{CHOICE_PRECISE, CHOICE_STRING, CHOICE_DOUBLE}, .has_no_default = true},
	[OPT_TIME_UNIT] = {"time_unit", SCOPE_BOTH, OPTION_CHOICE,
		{CHOICE_MS, CHOICE_US, CHOICE_NS, CHOICE_MILLISECONDS,
		 CHOICE_MICROSECONDS, CHOICE_NANOSECONDS}, .has_no_default = true},
	[OPT_ACCEPT_REDELIVERY] = {"accept_redelivery", SCOPE_BOTH, OPTION_BOOL},
};
/* clang-format on */

static const char *const choice_names[CHOICE_COUNT] = {
	[CHOICE_ERROR] = "error",
	[CHOICE_OVERWRITE] = "overwrite",
	[CHOICE_SKIP] = "skip",
	[CHOICE_NEWEST] = "newest",
	[CHOICE_OLDEST] = "oldest",
	[CHOICE_MERGE] = "merge",
	[CHOICE_INSERT] = "insert",
	[CHOICE_INSERT_PARTIAL] = "insert_partial",
	[CHOICE_DELETE] = "delete",
	[CHOICE_DELTA] = "delta",
	[CHOICE_TRIGGER] = "trigger",
	[CHOICE_ERROR_IF_KEYLESS] = "error_if_keyless",
	[CHOICE_APPLY] = "apply",
	[CHOICE_IGNORE] = "ignore",
	[CHOICE_ROWS] = "rows",
	[CHOICE_COUNTS] = "counts",
	[CHOICE_REPLICA] = "replica",
	[CHOICE_ALL] = "all",
	[CHOICE_STOP] = "stop",
	[CHOICE_QUEUE] = "queue",
	[CHOICE_TRANSACTION] = "transaction",
	[CHOICE_CHANGE] = "change",
	[CHOICE_PRECISE] = "precise",
	[CHOICE_STRING] = "string",
	[CHOICE_DOUBLE] = "double",
	[CHOICE_MS] = "ms",
	[CHOICE_US] = "us",
	[CHOICE_NS] = "ns",
	[CHOICE_MILLISECONDS] = "milliseconds",
	[CHOICE_MICROSECONDS] = "microseconds",
	[CHOICE_NANOSECONDS] = "nanoseconds",
	[CHOICE_AUTO] = "auto",
	[CHOICE_NATIVE] = "native",
	[CHOICE_WAL2JSON] = "wal2json",
	[CHOICE_DEBEZIUM] = "debezium",
	[CHOICE_PGOUTPUT] = "pgoutput",
	[CHOICE_TEST_DECODING] = "test_decoding",
	[CHOICE_GOLDENGATE] = "goldengate",
};

/* Return the word for a choice. */
const char *
choice_name(Choice choice)
{
	return choice_names[choice];
}

static void
append_item(StringInfo list, const char *item)
{
	appendStringInfo(list, "%s%s", list->len > 0 ? ", " : "", item);
}

/* Find the option with that name in a scope, or raise an error. */
OptionId
option_named(const char *name, int scope)
{
	StringInfoData valid;

	for (OptionId id = 0; id < OPTION_COUNT; id++)
		if ((option_specs[id].scope & scope) &&
			pg_strcasecmp(name, option_specs[id].name) == 0)
			return id;

	initStringInfo(&valid);
	for (OptionId id = 0; id < OPTION_COUNT; id++)
		if (option_specs[id].scope & scope)
			append_item(&valid, option_specs[id].name);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized %s option \"%s\"",
				   scope == SCOPE_TABLE ? "table" : "stream", name),
			errhint("Valid options are: %s.", valid.data));
}

/* Find the choice that a word means for an option, or raise an error. */
Choice
option_parse_choice(OptionId id, const char *word)
{
	const Choice *choices = option_specs[id].choices;
	StringInfoData valid;

	for (const Choice *choice = choices; *choice != CHOICE_NONE; choice++)
		if (pg_strcasecmp(word, choice_name(*choice)) == 0)
			return *choice;

	initStringInfo(&valid);
	for (const Choice *choice = choices; *choice != CHOICE_NONE; choice++)
		append_item(&valid, choice_name(*choice));
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"",
				   option_specs[id].name, word),
			errhint("Valid values are: %s.", valid.data));
}

/* Split a table's name into its one or two parts, as SQL would. */
List *
parse_table_name(const char *name)
{
	List *parts;

	if (!SplitIdentifierString(pstrdup(name), '.', &parts) || parts == NIL ||
		list_length(parts) > 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid table name \"%s\"", name),
				errhint(
					"Write table or schema.table, with double quotes where SQL needs them."));
	return parts;
}

static char *
string_of(const OptionSpec *spec, const JsonbValue *value)
{
	if (value->type != jbvString)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" takes only strings", spec->name));
	return pnstrdup(value->val.string.val, value->val.string.len);
}

static void
parse_container(const OptionSpec *spec, OptionValue *value)
{
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue item;

	if (value->stored->type != jbvBinary ||
		JsonContainerIsObject(value->stored->val.binary.data) !=
			(spec->type == OPTION_MAP))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" must be %s", spec->name,
					   spec->type == OPTION_MAP ? "a JSON object" : "an array"));

	iterator = JsonbIteratorInit(value->stored->val.binary.data);
	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY || token == WJB_ELEM)
			value->names = lappend(value->names, string_of(spec, &item));
		else if (token == WJB_VALUE)
			value->values = lappend(value->values, string_of(spec, &item));
	}
}

static OptionValue *
parse_value(OptionId id, JsonbValue *stored)
{
	const OptionSpec *spec = &option_specs[id];
	OptionValue *value = palloc0(sizeof(OptionValue));

	value->stored = stored;
	switch (spec->type)
	{
		case OPTION_BOOL:
			value->number = stored->type == jbvBool && stored->val.boolean;
			break;
		case OPTION_CHOICE:
			value->number = option_parse_choice(id, string_of(spec, stored));
			break;
		case OPTION_INTEGER:
			value->number =
				stored->type == jbvNumeric ?
					DatumGetInt64(DirectFunctionCall1(numeric_int8,
													  NumericGetDatum(
														  stored->val.numeric))) :
					-1;
			if (value->number < 0)
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("option \"%s\" must not be negative", spec->name));
			break;
		case OPTION_TEXT:
			value->text = string_of(spec, stored);
			break;
		case OPTION_POSITION:
			value->position = position_parse(span_of(string_of(spec, stored)),
											 POSITION_NUMBER);
			break;
		case OPTION_DEADLINE:
			value->number = DatumGetTimestampTz(
				DirectFunctionCall3(timestamptz_in,
									CStringGetDatum(string_of(spec, stored)),
									InvalidOid, Int32GetDatum(-1)));
			break;
		case OPTION_TABLE_NAME:
			value->text = string_of(spec, stored);
			value->names = parse_table_name(value->text);
			break;
		case OPTION_COLUMN:
			value->names = list_make1(string_of(spec, stored));
			break;
		case OPTION_COLUMNS:
		case OPTION_NAMES:
		case OPTION_MAP:
			parse_container(spec, value);
			break;
	}
	return value;
}

/* Read options from their stored form.  The result points into stored. */
void
options_parse(Jsonb *stored, Options *options)
{
	*options = (Options){0};
	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		const char *name = option_specs[id].name;
		JsonbValue *value = getKeyJsonValueFromContainer(&stored->root, name,
														 strlen(name), NULL);

		options->value[id] = value ? parse_value(id, value) : NULL;
	}
}

/*
 * Is this one of the three options that turn collision handling on and off?
 * They are set and inherited together.
 */
bool
option_bounds_collisions(OptionId id)
{
	return id == OPT_HANDLE_COLLISIONS || id == OPT_COLLISIONS_UNTIL ||
		   id == OPT_COLLISIONS_FOR;
}

/* Replace each member of *options that is set in *nearer. */
void
options_override(Options *options, const Options *nearer)
{
	bool bounds = nearer->value[OPT_HANDLE_COLLISIONS] ||
				  nearer->value[OPT_COLLISIONS_UNTIL] ||
				  nearer->value[OPT_COLLISIONS_FOR];

	for (OptionId id = 0; id < OPTION_COUNT; id++)
		if (nearer->value[id] || (bounds && option_bounds_collisions(id)))
			options->value[id] = nearer->value[id];
	if (nearer->value[OPT_IGNORE_COLUMNS])
		options->ignored_here = nearer->ignored_here;
	if (nearer->loaded_until.kind != POSITION_NONE)
		options->loaded_until = nearer->loaded_until;
}
