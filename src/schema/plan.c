/*
 * plan.c
 *		Add statements to a plan, and note which items they bring about.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "apply/route.h"
#include "schema/planner.h"
#include "target/target.h"

/* Start a plan that has nothing to do. */
Planner
planner_begin(const Alteration *alteration)
{
	const Definition *before = alteration->before;
	const Definition *after = alteration->after;
	DdlPlan *plan = palloc_copy((DdlPlan){*alteration});

	plan->reached = after ? *after : *before;
	plan->reached.items = NIL;
	plan->reached.target = plan->reached.numbered_target = alteration->target;
	plan->unmoved = plan->reached;
	return (Planner){plan, alteration->stream, before, after,
					 alteration->target};
}

/* Note the name that later statements must use. */
void
planner_set_place(Planner *planner, TableName place)
{
	planner->place = place;
	planner->name = quote_qualified_identifier(place.schema, place.name);
}

/* What the target has before the plan.  Reading it takes a lock, so put that off. */
const Definition *
planner_local(Planner *planner)
{
	if (planner->local == NULL && OidIsValid(planner->target))
		planner->local = describe_local(planner->target);
	return planner->local;
}

/* Add a statement.  words, unless NULL, tells a user what the source has done. */
void
plan_statement(Planner *planner, int how, const char *words, const char *sql)
{
	DdlPlan *plan = planner->plan;
	bool is_later = (how & RUN_LATER) && !planner->is_hurried;
	List **statements = is_later ? &plan->later : &plan->now;
	List **all_words = is_later ? &plan->later_words : &plan->now_words;

	*statements =
		lappend(*statements, palloc_copy((Statement){sql, how & RUN_CHECKED,
													 how & RUN_AS_CALLER}));
	if (words && (planner->before || plan->now_words == NIL))
		*all_words = lappend(*all_words, unconstify(char *, words));
}

/* Create a schema, unless it exists. */
void
plan_schema(Planner *planner, const char *schema)
{
	if (OidIsValid(get_namespace_oid(schema, true)))
		return;
	if (OidIsValid(get_role_oid(schema, true)))
		planner->plan->named_like_role = schema;
	plan_add(planner, RUN_NOW, NULL, "CREATE SCHEMA IF NOT EXISTS %s",
			 quote_identifier(schema));
	plan_owner(planner, "SCHEMA", quote_identifier(schema),
			   stream_table_owner(planner->stream));
}

/* Rename a TABLE or a TYPE, or move it to another schema, or both. */
void
plan_move(Planner *planner, const char *what, TableName place)
{
	if (strcmp(planner->place.name, place.name) != 0)
	{
		plan_add(planner, RUN_NOW,
				 name_is_kept(place.name) ?
					 NULL :
					 psprintf("renamed to \"%s\"", place.name),
				 "ALTER %s %s RENAME TO %s", what, planner->name,
				 quote_identifier(place.name));
		planner_set_place(planner,
						  (TableName){planner->place.schema, place.name});
	}
	if (strcmp(planner->place.schema, place.schema) != 0)
	{
		plan_schema(planner, place.schema);
		plan_add(planner, RUN_NOW,
				 psprintf("moved to schema \"%s\"", place.schema),
				 "ALTER %s %s SET SCHEMA %s", what, planner->name,
				 quote_identifier(place.schema));
		planner_set_place(planner, place);
	}
}

/* Give what the plan creates to a role, if any, in case another runs the plan. */
void
plan_owner(Planner *planner, const char *what, const char *name, Oid owner)
{
	if (OidIsValid(owner))
		plan_add(planner, RUN_NOW, NULL, "ALTER %s %s OWNER TO %s", what, name,
				 quote_identifier(GetUserNameFromId(owner, false)));
}

/* Note how far the plan has got. */
PlanMark
plan_mark(const Planner *planner)
{
	return (PlanMark){list_length(planner->plan->now),
					  list_length(planner->plan->later)};
}

/*
 * Note that the statements since a mark take an item from before to after.
 * Either may be NULL.
 */
void
plan_settle(Planner *planner, PlanMark mark, const DdlItem *before,
			const DdlItem *after)
{
	DdlPlan *plan = planner->plan;
	PlanMark end = plan_mark(planner);
	const DdlItem *unmoved =
		end.now > mark.now || end.later > mark.later ? before : after;

	if (after)
	{
		DdlItem *reached = palloc_copy(*after);

		reached->is_pending = end.later > mark.later;
		plan->reached.items = lappend(plan->reached.items, reached);
	}
	if (unmoved)
		plan->unmoved.items =
			lappend(plan->unmoved.items, palloc_copy(*unmoved));
}

/* Note the target that a plan has left, and the numbers of its columns. */
void
plan_number_columns(DdlPlan *plan, Oid target)
{
	List *names = column_names_by_number(target);

	plan->reached.target = plan->reached.numbered_target = target;
	foreach_ptr (DdlItem, item, plan->reached.items)
		if (item->kind == ITEM_COLUMN && item->target_number == 0)
			item->target_number = match_name(item->name, names) + 1;
}

/* The name here of a source's table or type, leaving the option "source" aside. */
TableName
place_of(const Stream *stream, TableName name)
{
	return (TableName){route_schema(stream, name.schema), name.name};
}

/* Make a name that is out of the way.  The id keeps it unique. */
const char *
kept_name(const char *name, Oid id)
{
	return makeObjectName(KEPT_PREFIX, name, oid_text(id));
}

/* Is what the source drops to be renamed here, rather than dropped? */
bool
keeps_dropped(const Stream *stream)
{
	return option_choice(&stream->options, OPT_ON_DROP) == CHOICE_KEEP;
}

/* Write Statements as a script; NULL if there are none. */
char *
statements_text(const List *statements)
{
	StringInfoData text;

	initStringInfo(&text);
	foreach_ptr (const Statement, statement, statements)
		appendStringInfo(&text, "%s%s;", text.len > 0 ? "\n" : "",
						 statement->sql);
	return statements != NIL ? text.data : NULL;
}

/* Join the words of a plan. */
char *
words_text(const List *words)
{
	return words != NIL ? quote_list(words, pstrdup) : "altered";
}
