/*
 * options.c
 *		Read options from their stored form.
 *
 * The arguments of repl_create_stream(), repl_alter_stream() and
 * repl_set_table(), the columns of repl_streams and repl_tables, and the hints
 * of errors all follow from OPTION_LIST in options.h.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "catalog/options.h"
#include "catalog/position.h"

#define SCOPE_BOTH (SCOPE_STREAM | SCOPE_TABLE)

#define SPEC_OF(id, ...) [id] = {__VA_ARGS__},
const OptionSpec option_specs[OPTION_COUNT] = {OPTION_LIST(SPEC_OF)};

#define NAME_OF(choice, name) [choice] = (name),
static const char *const choice_names[CHOICE_COUNT] = {CHOICE_LIST(NAME_OF)};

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
		case OPTION_INTERVAL:
			value->number =
				stored->type == jbvNumeric ?
					DatumGetInt64(DirectFunctionCall1(numeric_int8,
													  NumericGetDatum(
														  stored->val.numeric))) :
					-1;
			if (value->number < spec->minimum)
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						spec->minimum > 0 ?
							errmsg("option \"%s\" must be greater than zero",
								   spec->name) :
							errmsg("option \"%s\" must not be negative",
								   spec->name));
			break;
		case OPTION_TEXT:
		case OPTION_ROLE:
		case OPTION_RELATION:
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
