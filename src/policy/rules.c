/*
 * rules.c
 *		Bind a table's options to its columns, and check that they make
 *		sense.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/site.h"
#include "policy/policy.h"

/* How handle_collisions resolves each conflict. */
static const Choice collision_resolutions[CONFLICT_COUNT] = {
	[OPT_INSERT_EXISTS] = CHOICE_OVERWRITE,
	[OPT_UPDATE_DIFFERS] = CHOICE_OVERWRITE,
	[OPT_UPDATE_MISSING] = CHOICE_INSERT,
	[OPT_UPDATE_EXISTS] = CHOICE_OVERWRITE,
	[OPT_DELETE_DIFFERS] = CHOICE_DELETE,
	[OPT_DELETE_MISSING] = CHOICE_SKIP,
};

/*
 * How a conflict is resolved.  Its own option, if set, beats collision
 * handling.
 */
Choice
resolution_for(const Options *options, Conflict conflict, bool collisions)
{
	if (collisions && options->value[conflict] == NULL)
		return collision_resolutions[conflict];
	return option_choice(options, conflict);
}

/* Is collision handling on at this time?  collisions_until may still end it. */
bool
collisions_on_now(const Options *options)
{
	if (options->value[OPT_COLLISIONS_FOR])
		return GetCurrentTimestamp() <
			   options->value[OPT_COLLISIONS_FOR]->number;
	return options->value[OPT_COLLISIONS_UNTIL] ||
		   option_bool(options, OPT_HANDLE_COLLISIONS);
}

/* SQL for a hint, which sets an option for this table on this stream. */
char *
set_table_call(const Target *target, const Stream *stream, OptionId option,
			   const char *value)
{
	return psprintf("SELECT repl_set_table(%s, stream => %s, %s => '%s');",
					quote_literal_cstr(target_name(target)),
					quote_literal_cstr(stream->name), option_specs[option].name,
					value);
}

static void
refuse_column(const Column *column, OptionId option, int sqlstate,
			  const char *why)
{
	ereport(ERROR, errcode(sqlstate),
			errmsg("column \"%s\" cannot be used in %s", column->name,
				   option_specs[option].name),
			errdetail_internal("%s", why));
}

static int
replicated_column(const Target *target, OptionId option, const char *name)
{
	int column = target_option_column(target, option, name);

	if (!target->columns[column].replicated)
		refuse_column(&target->columns[column], option,
					  ERRCODE_INVALID_PARAMETER_VALUE,
					  "It is generated, local or ignored.");
	return column;
}

static void
bind_deltas(Rules *rules, const Target *target)
{
	foreach_ptr (char, name, option_names(rules->options, OPT_DELTA_COLUMNS))
	{
		int index = replicated_column(target, OPT_DELTA_COLUMNS, name);
		const Column *column = &target->columns[index];

		if (!delta_supports(column->base_type))
			refuse_column(column, OPT_DELTA_COLUMNS, ERRCODE_DATATYPE_MISMATCH,
						  psprintf("It is of type %s, not an integer type, numeric, money, interval or a floating-point type.",
								   format_type_be(column->attr->atttypid)));
		if (column->is_key)
			refuse_column(column, OPT_DELTA_COLUMNS,
						  ERRCODE_INVALID_PARAMETER_VALUE,
						  "It is part of the key.");
		if (index == rules->version)
			refuse_column(column, OPT_DELTA_COLUMNS,
						  ERRCODE_INVALID_PARAMETER_VALUE,
						  "It is the version_column.");
		rules->is_delta[index] = rules->has_deltas = true;
	}
}

static void
bind_version(Rules *rules, Target *target)
{
	List *names = option_names(rules->options, OPT_VERSION_COLUMN);
	Column *column;

	rules->version = -1;
	if (names == NIL)
		return;
	rules->version =
		replicated_column(target, OPT_VERSION_COLUMN, linitial(names));
	column = &target->columns[rules->version];
	if (!OidIsValid(column_type(column)->cmp_proc))
		refuse_column(column, OPT_VERSION_COLUMN, ERRCODE_DATATYPE_MISMATCH,
					  psprintf("Its type, %s, has no ordering.",
							   format_type_be(column->attr->atttypid)));
}

static void
refuse_divergence(const Target *target, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("multiwriter table %s would not converge",
				   target_name(target)),
			errdetail_internal("%s", detail),
			errhint("Undo that, or disable multiwriter at every site."));
}

static void
bind_versioning(Rules *rules, const Target *target)
{
	static const OptionId reshaping[] = {OPT_FILTER, OPT_COLUMN_MAP};
	const Versioning *versioning = rules->versioning =
		versioning_build(target->open->rel);

	for (int i = 0; i < (int) lengthof(reshaping); i++)
		if (rules->options->value[reshaping[i]])
			refuse_divergence(target,
							  psprintf("With %s set, the sites hold different rows.",
									   option_specs[reshaping[i]].name));
	for (int i = 0; i < target->ncolumns; i++)
	{
		const Column *column = &target->columns[i];

		if (column->is_key != versioning->table->columns[i].is_key ||
			target->key_deferrable)
			refuse_divergence(target,
							  "Its key, or key_columns, is not the key that its tombstones are kept by.");
		if (!column->replicated &&
			(i == versioning->version || versioning->rules[i] != MERGE_LATEST))
			refuse_divergence(target,
							  psprintf("Column \"%s\" is local or ignored.",
									   column->name));
		if (rules->is_delta[i] && versioning->rules[i] != MERGE_DELTA)
			refuse_divergence(target,
							  psprintf("Column \"%s\" is in the delta_columns of repl_set_table(), but not in those of repl_enable_multiwriter().",
									   column->name));
	}
}

/* Refuse a stream whose writes to a multiwriter table would not converge. */
void
rules_check_convergence(const Rules *rules, Target *target)
{
	(void) site_require();
	if (option_choice(rules->options, OPT_FIRE_TRIGGERS) == CHOICE_ALL)
		refuse_divergence(target,
						  psprintf("Stream \"%s\" has fire_triggers => 'all', and what a trigger or a cascade writes during apply reaches no other site.",
								   rules->stream->name));
	if (target_uses_sql(target))
		refuse_divergence(target, "It would have to be written through SQL.");
}

/*
 * Name the option that makes a table keep what its source deletes; NULL if none
 * does.
 */
const char *
keeping_option(const Options *options)
{
	if (options->value[OPT_HISTORY_TABLE])
		return option_specs[OPT_HISTORY_TABLE].name;
	return options->value[OPT_DELETED_COLUMN] ?
			   option_specs[OPT_DELETED_COLUMN].name :
			   NULL;
}

/* Refuse a keeping_option() for a table that other sites write too. */
void
refuse_keeping(Oid relid, const char *option, const char *two_way_stream)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			two_way_stream ?
				errmsg("table %s cannot have a %s, and be written by two-way stream \"%s\"",
					   qualified_name(relid), option, two_way_stream) :
				errmsg("table %s cannot have a %s, and be a multiwriter table",
					   qualified_name(relid), option),
			errdetail("The option would not see this site's own writes."),
			errhint("Set it on a copy that a one-way stream writes."));
}

static void
check_keeping(const Rules *rules, Target *target)
{
	const char *option = keeping_option(rules->options);

	if (option == NULL)
		return;
	if (rules->versioning)
		refuse_keeping(target->relid, option, NULL);
	if (target_uses_sql(target))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s cannot have a %s", target_name(target), option),
				errdetail(
					"It keeps rows in a view, a foreign table or another extension."));
}

/* Bind the table's options to its columns, in the current memory context. */
void
rules_build(Rules *rules, Target *target, const Stream *stream,
			CallCollisions call)
{
	const Options *options = target->options;

	*rules = (Rules){stream, options};
	rules->is_delta = palloc0(target->ncolumns);
	rules->is_compared = palloc(target->ncolumns);
	bind_version(rules, target);
	bind_deltas(rules, target);
	if (rel_is_multiwriter(target->open->rel))
		bind_versioning(rules, target);
	check_keeping(rules, target);

	memset(rules->is_compared, options->value[OPT_COMPARE_COLUMNS] == NULL,
		   target->ncolumns);
	foreach_ptr (char, name, option_names(options, OPT_COMPARE_COLUMNS))
		rules->is_compared[replicated_column(target, OPT_COMPARE_COLUMNS, name)] =
			true;

	rules->collisions = call == COLLISIONS_AS_SET ? collisions_on_now(options) :
													call == COLLISIONS_ON;
	if (rules->collisions && options->value[OPT_COLLISIONS_UNTIL])
		rules->until = &options->value[OPT_COLLISIONS_UNTIL]->position;
	rules->forced = call == COLLISIONS_ON;
}

/* Open a table as a call would, so that all that it would refuse is raised. */
Target *
rules_open_table(Workspace *ws, Oid relid, const Options *options,
				 const Stream *stream, Rules *rules)
{
	Target *target = target_open(ws, relid, options);

	rules_build(rules, target, stream, COLLISIONS_AS_SET);
	target_enter(target);
	mapping_prepare(target);
	if (target->deleted_column)
		deleted_column_check_indexes(target);
	owner_leave(&ws->scope);
	return target;
}
