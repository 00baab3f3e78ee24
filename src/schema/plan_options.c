/*
 * plan_options.c
 *		Plan for a table's options to follow the renaming of it and its columns.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "schema/planner.h"
#include "target/target.h"

/* One set of options that is being rewritten. */
typedef struct Rewrite
{
	const Planner *planner;
	bool has_changed;
} Rewrite;

static const char *
new_name(Rewrite *rewrite, const char *name)
{
	foreach_ptr (const ColumnPair, column, rewrite->planner->columns)
	{
		if (column->before && column->after &&
			strcmp(column->before->name, column->after->name) != 0 &&
			names_match_loosely(name, column->before->name))
		{
			rewrite->has_changed = true;
			return column->after->name;
		}
	}
	return name;
}

static bool
collect_mentions(Node *node, void *arg)
{
	List **mentions = arg;

	if (node && IsA(node, ColumnRef) &&
		IsA(linitial(((ColumnRef *) node)->fields), String))
		*mentions = lappend(*mentions, node);
	return node && raw_expression_tree_walker(node, collect_mentions, arg);
}

static int
compare_locations(const ListCell *a, const ListCell *b)
{
	return lfirst_node(ColumnRef, a)->location -
		   lfirst_node(ColumnRef, b)->location;
}

/* List the ColumnRefs of an expression, in the order of its text. */
static List *
mentions_in(const char *text)
{
	RawStmt *parsed =
		linitial_node(RawStmt, raw_parser(text, RAW_PARSE_PLPGSQL_EXPR));
	List *mentions = NIL;

	(void) collect_mentions(parsed->stmt, &mentions);
	list_sort(mentions, compare_locations);
	return mentions;
}

/* Does a table's column_map or filter read this source column? */
bool
options_read_column(const Options *options, const char *name)
{
	const OptionValue *map = options->value[OPT_COLUMN_MAP];
	const char *filter = option_text(options, OPT_FILTER);
	List *mentions = filter ? mentions_in(filter) : NIL;

	foreach_ptr (const char, expression, map ? map->values : NIL)
		mentions = list_concat(mentions, mentions_in(expression));
	foreach_ptr (const ColumnRef, mention, mentions)
		if (names_match_loosely(strVal(linitial(mention->fields)), name))
			return true;
	return false;
}

static const char *
new_expression(Rewrite *rewrite, const char *text)
{
	StringInfoData result;
	size_t copied = 0;

	initStringInfo(&result);
	foreach_ptr (const ColumnRef, mention, mentions_in(text))
	{
		const char *old = strVal(linitial(mention->fields));
		const char *new = new_name(rewrite, old);
		size_t length = strlen(old);

		if (new == old)
			continue;

		/* In quotes, a name is longer by those, and by each that it holds. */
		if (text[mention->location] == '"')
			length = quote_identifier(old) == old ?
						 length + 2 :
						 strlen(quote_identifier(old));
		appendStringInfo(&result, "%.*s%s", (int) (mention->location - copied),
						 text + copied, quote_identifier(new));
		copied = mention->location + length;
	}
	appendStringInfoString(&result, text + copied);
	return result.data;
}

static char *
new_map(Rewrite *rewrite, const OptionValue *map)
{
	StringInfoData json;

	initStringInfo(&json);
	foreach_ptr (const char, name, map->names)
	{
		appendStringInfoString(&json, json.len > 0 ? ", " : "");
		escape_json(&json, new_name(rewrite, name));
		appendStringInfoString(&json, ": ");
		escape_json(&json,
					new_expression(rewrite,
								   list_nth(map->values,
											foreach_current_index(name))));
	}
	return psprintf("{%s}", json.data);
}

/* An option's new value as SQL.  It counts only if has_changed is then set. */
static char *
new_value(Rewrite *rewrite, OptionId id, const OptionValue *value)
{
	const Planner *planner = rewrite->planner;
	TableName source = planner->after->name;
	List *names = NIL;

	switch (option_specs[id].type)
	{
		case OPTION_COLUMN:
			return quote_literal_cstr(new_name(rewrite, linitial(value->names)));
		case OPTION_COLUMNS:
		case OPTION_NAMES:
			foreach_ptr (const char, name, value->names)
				names = lappend(names, pstrdup(new_name(rewrite, name)));
			return psprintf("ARRAY[%s]", quote_list(names, quote_literal_cstr));
		case OPTION_MAP:
			return quote_literal_cstr(new_map(rewrite, value));
		case OPTION_TEXT:
			return quote_literal_cstr(new_expression(rewrite, value->text));
		case OPTION_TABLE_NAME:
			rewrite->has_changed =
				!table_names_equal(planner->before->name, source);
			return quote_literal_cstr(
				quote_qualified_identifier(source.schema, source.name));
		default:
			return NULL;
	}
}

/* Plan a call that edits the target's options for a stream, or for every stream. */
static void
plan_edit(Planner *planner, const char *words, const char *function,
		  const char *stream, const char *arguments)
{
	plan_add(planner, RUN_AS_CALLER, words, "SELECT %s.%s(%s, %s%s)",
			 quote_identifier(get_namespace_name(extension_schema())), function,
			 quote_literal_cstr(planner->name),
			 stream[0] ? quote_literal_cstr(stream) : "NULL", arguments);
}

static void
plan_new_names(Planner *planner, const char *stream, const Options *options)
{
	StringInfoData arguments;

	initStringInfo(&arguments);
	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		Rewrite rewrite = {planner};
		const char *value = options->value[id] ?
								new_value(&rewrite, id, options->value[id]) :
								NULL;

		if (rewrite.has_changed)
			appendStringInfo(&arguments, ", %s => %s", option_specs[id].name,
							 value);
	}
	if (arguments.len > 0)
		plan_edit(planner, "options follow the new names", "repl_set_table",
				  stream, arguments.data);
}

static void
plan_no_source(Planner *planner, const char *stream, const Options *options)
{
	if (options->value[OPT_SOURCE])
		plan_edit(planner, NULL, "repl_reset_table", stream, ", '{source}'");
}

/* Plan for each set of options that is on the target itself. */
static void
plan_stored_options(Planner *planner,
					void (*plan)(Planner *planner, const char *stream,
								 const Options *options))
{
	const char *streams[] = {EVERY_STREAM, planner->stream->name};

	for (int i = 0; i < (int) lengthof(streams); i++)
		foreach_ptr (const TableOptions, table, table_options_read(streams[i]))
			if (table->relid == planner->target)
				plan(planner, streams[i], &table->options);
}

static bool
has_new_names(const Planner *planner)
{
	foreach_ptr (const ColumnPair, column, planner->columns)
		if (column->before && column->after &&
			strcmp(column->before->name, column->after->name) != 0)
			return true;
	return !table_names_equal(planner->before->name, planner->after->name);
}

/* Plan for the target's options to follow renames.  Returns whether any changes. */
bool
plan_options(Planner *planner)
{
	PlanMark mark = plan_mark(planner);

	if (planner->before && has_new_names(planner))
		plan_stored_options(planner, plan_new_names);
	return plan_mark(planner).now > mark.now;
}

/* A target that is kept must not take the next table of its source's name. */
void
plan_kept_options(Planner *planner)
{
	plan_stored_options(planner, plan_no_source);
}
