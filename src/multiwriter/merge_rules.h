/*
 * merge_rules.h
 *		How the columns of a multiwriter table merge, by their names.
 */
#ifndef REPLAPPLY_MULTIWRITER_MERGE_RULES_H
#define REPLAPPLY_MULTIWRITER_MERGE_RULES_H

#include "change.h"

/* From MERGE_DELTA on, a version counts each site's writes instead of stamping them. */
typedef enum MergeRule
{
	MERGE_LATEST, /* the later write wins */
	MERGE_GROUP,  /* likewise, for several columns at once */
	MERGE_DELTA,
	MERGE_MAX,
	MERGE_MIN,
	MERGE_UNION,
	MERGE_RULES
} MergeRule;

/* The columns that have one rule; for MERGE_GROUP, those of one group. */
typedef struct NamedRule
{
	MergeRule rule;
	List *columns; /* strings */
} NamedRule;

extern const char *merge_rule_name(MergeRule rule);
extern MergeRule merge_rule_named(const char *name);
extern Span merge_rule_mark(MergeRule rule);
extern MergeRule merge_rule_of_sum(Span sum);
extern List *merge_rules_add(List *rules, MergeRule rule, List *columns);
extern List *merge_rules_read(const List *arguments);
extern List *merge_rules_write(const List *rules);
extern bool merge_rules_equal(const List *a, const List *b);
extern char *merge_rules_describe(const List *rules, const char *column);

static inline bool
merges_by_value(MergeRule rule)
{
	return rule >= MERGE_MAX;
}

#endif
