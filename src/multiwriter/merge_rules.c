/*
 * merge_rules.c
 *		How the columns of a multiwriter table merge, by their names.
 *
 * The rules are stored as a trigger's arguments.  The delta columns come first.
 * Each other rule is an empty string, the rule's name, and its columns.
 */
#include "postgres.h"

#include "catalog/sql.h"
#include "multiwriter/merge_rules.h"
#include "target/target.h"

/*
 * A mark stands where a delta has its sum.  It is a zero that no number prints
 * as, so format 1 can hold it, and a site with another rule notices.
 */
static const struct
{
	const char *name;
	const char *mark;
} rules_known[MERGE_RULES] = {
	[MERGE_LATEST] = {"update"},  [MERGE_GROUP] = {"group"},
	[MERGE_DELTA] = {"delta"},	  [MERGE_MAX] = {"max", "00"},
	[MERGE_MIN] = {"min", "000"}, [MERGE_UNION] = {"union", "0000"},
};

/* The word for a rule, as users and triggers' arguments have it. */
const char *
merge_rule_name(MergeRule rule)
{
	return rules_known[rule].name;
}

/* The rule that a word names, in any case; MERGE_RULES if there is none. */
MergeRule
merge_rule_named(const char *name)
{
	MergeRule rule = 0;

	while (rule < MERGE_RULES && pg_strcasecmp(name, rules_known[rule].name) != 0)
		rule++;
	return rule;
}

/* The sum that a version's entry has under a rule that merges by value. */
Span
merge_rule_mark(MergeRule rule)
{
	Assert(merges_by_value(rule));
	return span_of(rules_known[rule].mark);
}

/* The rule that an entry with this sum, or with none, was written under. */
MergeRule
merge_rule_of_sum(Span sum)
{
	if (sum.data == NULL)
		return MERGE_LATEST;
	for (MergeRule rule = MERGE_MAX;
		 sum.len > 1 && sum.data[0] == '0' && rule < MERGE_RULES; rule++)
		if (span_equal(sum, merge_rule_mark(rule)))
			return rule;
	return MERGE_DELTA;
}

/* Append a NamedRule to a list, unless it has no column. */
List *
merge_rules_add(List *rules, MergeRule rule, List *columns)
{
	return columns != NIL ?
			   lappend(rules, palloc_copy((NamedRule){rule, columns})) :
			   rules;
}

/* Turn a trigger's arguments, as strings, into NamedRules. */
List *
merge_rules_read(const List *arguments)
{
	MergeRule rule = MERGE_DELTA;
	List *columns = NIL;
	List *rules = NIL;

	for (int i = 0; i < list_length(arguments); i++)
	{
		char *argument = list_nth(arguments, i);

		if (argument[0] != '\0')
		{
			columns = lappend(columns, argument);
			continue;
		}
		rules = merge_rules_add(rules, rule, columns);
		columns = NIL;
		rule = ++i < list_length(arguments) ?
				   merge_rule_named(list_nth(arguments, i)) :
				   MERGE_RULES;
		if (rule == MERGE_RULES)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("multiwriter table has an unknown merge rule"),
					errhint(
						"Install the release of replapply that the other sites have."));
	}
	return merge_rules_add(rules, rule, columns);
}

/* Undo merge_rules_read(). */
List *
merge_rules_write(const List *rules)
{
	List *deltas = NIL;
	List *others = NIL;

	foreach_ptr (const NamedRule, named, rules)
	{
		if (named->rule == MERGE_DELTA)
			deltas = list_concat(deltas, named->columns);
		else
			others = list_concat(lappend(lappend(others, ""),
										 pstrdup(merge_rule_name(named->rule))),
								 named->columns);
	}
	return list_concat(deltas, others);
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/* Say what a column is under these rules, alike at every site; NULL if it has none. */
char *
merge_rules_describe(const List *rules, const char *column)
{
	foreach_ptr (const NamedRule, named, rules)
	{
		List *group;

		if (match_name(column, named->columns) < 0)
			continue;
		if (named->rule == MERGE_DELTA)
			return "a delta column";
		if (named->rule != MERGE_GROUP)
			return psprintf("merged by %s", merge_rule_name(named->rule));
		group = list_copy(named->columns);
		list_sort(group, compare_names);
		return psprintf("in the group (%s)", quote_list(group, pstrdup));
	}
	return NULL;
}

static bool
has_rules_of(const List *rules, const List *others)
{
	foreach_ptr (const NamedRule, named, others)
		foreach_ptr (const char, column, named->columns)
		{
			const char *rule = merge_rules_describe(rules, column);

			if (rule == NULL ||
				strcmp(rule, merge_rules_describe(others, column)) != 0)
				return false;
		}
	return true;
}

/* Do two lists of NamedRules give each column the same rule? */
bool
merge_rules_equal(const List *a, const List *b)
{
	return has_rules_of(a, b) && has_rules_of(b, a);
}
