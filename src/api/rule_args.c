/*
 * rule_args.c
 *		The arguments of repl_enable_multiwriter() that say how columns merge.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/args.h"
#include "catalog/sql.h"
#include "multiwriter/merge_rules.h"

enum
{
	ARG_DELTA_COLUMNS = 1,
	ARG_MERGE,
	ARG_COLUMN_GROUPS
};

static List *
add_deltas(List *rules, FunctionCallInfo fcinfo)
{
	List *names = NIL;
	Datum *values;
	bool *nulls;
	int count = array_argument(fcinfo, ARG_DELTA_COLUMNS, &values, &nulls);

	for (int i = 0; i < count; i++)
	{
		if (nulls[i])
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("delta_columns must not contain nulls"));
		names = lappend(names, TextDatumGetCString(values[i]));
	}
	return merge_rules_add(rules, MERGE_DELTA, names);
}

/* Return a jsonb argument as text, if it passes a jsonpath test. */
static char *
shaped_argument(FunctionCallInfo fcinfo, int n, const char *name,
				const char *test, const char *example)
{
	char *json =
		DatumGetCString(DirectFunctionCall1(jsonb_out, PG_GETARG_DATUM(n)));

	if (!sql_any("SELECT WHERE $1::jsonb @@ $2::jsonpath", json, test))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for %s: %s", name, json),
				errhint("Write it like %s.", example));
	return json;
}

static List *
add_by_value(List *rules, FunctionCallInfo fcinfo)
{
	SqlResult given =
		sql_run("SELECT key, value #>> '{}' FROM jsonb_each($1::jsonb)",
				shaped_argument(fcinfo, ARG_MERGE, "merge",
								"strict $.type() == \"object\" && !exists($.* ? (@.type() != \"string\"))",
								"{\"status\": \"max\", \"tags\": \"union\"}"));

	for (uint64 i = 0; i < given.nrows; i++)
	{
		MergeRule rule = merge_rule_named(given.rows[i][1]);

		if (rule == MERGE_RULES || !merges_by_value(rule))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid merge rule \"%s\" for column \"%s\"",
						   given.rows[i][1], given.rows[i][0]),
					errhint("Valid rules are \"max\", \"min\" and \"union\"."));
		rules = merge_rules_add(rules, rule, list_make1(given.rows[i][0]));
	}
	return rules;
}

static List *
add_groups(List *rules, FunctionCallInfo fcinfo)
{
	List *groups = sql_first_texts(
		sql_run("SELECT jsonb_array_elements($1::jsonb)",
				shaped_argument(fcinfo, ARG_COLUMN_GROUPS, "column_groups",
								"strict $.type() == \"array\" && !exists($[*] ? (@.type() != \"array\" || exists(@[*] ? (@.type() != \"string\"))))",
								"[[\"street\", \"city\"]]")));

	foreach_ptr (const char, group, groups)
		rules =
			merge_rules_add(rules, MERGE_GROUP,
							sql_first_texts(
								sql_run("SELECT jsonb_array_elements_text($1::jsonb)",
										group)));
	return rules;
}

/* Until the extension is updated, the function has only the first. */
static bool
is_given(FunctionCallInfo fcinfo, int n)
{
	return n < PG_NARGS() && !PG_ARGISNULL(n);
}

/* List the NamedRules of a call.  An argument that is left out keeps its current ones. */
List *
rules_from_arguments(FunctionCallInfo fcinfo, const List *current)
{
	List *rules = NIL;

	foreach_ptr (NamedRule, named, current)
		if (!is_given(fcinfo, named->rule == MERGE_DELTA ? ARG_DELTA_COLUMNS :
							  named->rule == MERGE_GROUP ? ARG_COLUMN_GROUPS :
														   ARG_MERGE))
			rules = lappend(rules, named);
	if (is_given(fcinfo, ARG_DELTA_COLUMNS))
		rules = add_deltas(rules, fcinfo);
	if (is_given(fcinfo, ARG_MERGE))
		rules = add_by_value(rules, fcinfo);
	if (is_given(fcinfo, ARG_COLUMN_GROUPS))
		rules = add_groups(rules, fcinfo);
	return rules;
}
