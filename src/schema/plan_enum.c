/*
 * plan_enum.c
 *		Plan for an enum that a published table uses.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "schema/planner.h"

#define IS_USED_SQL \
	"SELECT FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND deptype = 'n'" \
	" AND refobjid IN ($1::oid, (SELECT typarray FROM pg_type WHERE oid = $1::oid)) LIMIT 1"

/* The type here that has a source enum's name, or InvalidOid. */
Oid
enum_target(const Stream *stream, TableName name)
{
	TableName place = place_of(stream, name);
	Oid type =
		GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid,
						CStringGetDatum(place.name),
						ObjectIdGetDatum(get_namespace_oid(place.schema, true)));

	return type_is_enum(type) ? type : InvalidOid;
}

static void
create_enum(Planner *planner)
{
	List *labels = NIL;

	foreach_ptr (const DdlItem, label, planner->after->items)
		labels = lappend(labels, pstrdup(label->name));
	planner->before = NULL;
	planner_set_place(planner, place_of(planner->stream, planner->after->name));
	plan_schema(planner, planner->place.schema);
	plan_add(planner, RUN_NOW, "enum created", "CREATE TYPE %s AS ENUM (%s)",
			 planner->name, quote_list(labels, quote_literal_cstr));
	plan_owner(planner, "TYPE", planner->name,
			   stream_table_owner(planner->stream));
	planner->plan->reached.items = planner->after->items;
}

/*
 * Columns here still have the type, and another may be about to get its name.
 * So it steps aside, and a later plan drops it.
 */
static void
remove_enum(Planner *planner)
{
	DdlPlan *plan = planner->plan;

	plan->unmoved = *planner->before;
	if (!name_is_kept(planner->place.name))
	{
		plan->reached.name.name =
			kept_name(planner->place.name, planner->target);
		plan->now_words = list_make1("enum dropped");
		plan_move(planner, "TYPE",
				  (TableName){planner->place.schema, plan->reached.name.name});
		plan->is_unfinished = !keeps_dropped(planner->stream);
	}
	else if (!sql_any(IS_USED_SQL, oid_text(planner->target)))
		plan_add(planner, RUN_NOW, "enum dropped", "DROP TYPE %s",
				 planner->name);
}

static void
rename_label(Planner *planner, DdlItem *local, const char *words,
			 const char *name)
{
	plan_add(planner, RUN_NOW, words, "ALTER TYPE %s RENAME VALUE %s TO %s",
			 planner->name, quote_literal_cstr(local->name),
			 quote_literal_cstr(name));
	local->name = name;
}

/*
 * Are the labels that the source had here under their new names?  If they have
 * exchanged those, only their order shows it.
 */
static bool
has_new_labels(const Planner *planner, const Definition *local)
{
	int next = 0;

	foreach_ptr (const DdlItem, label, planner->after->items)
	{
		const DdlItem *here = item_named(local, ITEM_LABEL, label->name);

		if (item_find(planner->before, ITEM_LABEL, label->id) == NULL)
			continue;
		while (next < list_length(local->items) &&
			   list_nth(local->items, next) != here)
			next++;
	}
	return next < list_length(local->items);
}

/* Rename labels, also in local.  One whose name another is to get steps aside. */
static void
rename_labels(Planner *planner, const Definition *local)
{
	List *labels = NIL;
	List *wanted = NIL;

	foreach_ptr (const DdlItem, label, planner->after->items)
	{
		const DdlItem *old = item_find(planner->before, ITEM_LABEL, label->id);
		const DdlItem *here =
			old ? item_named(local, ITEM_LABEL, old->name) : NULL;

		/* If both names are here, and the new one was nobody's, it has been done. */
		if (here == NULL || strcmp(old->name, label->name) == 0 ||
			(item_named(local, ITEM_LABEL, label->name) &&
			 !item_named(planner->before, ITEM_LABEL, label->name)))
			continue;
		labels = lappend(labels, unconstify(DdlItem *, here));
		wanted = lappend(wanted, pstrdup(label->name));
	}
	foreach_ptr (DdlItem, here, labels)
		foreach_ptr (const char, name, wanted)
			if (strcmp(here->name, name) == 0)
				rename_label(planner, here, NULL, kept_name(name, here->id));
	foreach_ptr (DdlItem, here, labels)
	{
		const char *name = list_nth(wanted, foreach_current_index(here));

		rename_label(planner, here, psprintf("a label renamed to '%s'", name),
					 name);
	}
}

static void
add_labels(Planner *planner, const Definition *local)
{
	const char *position =
		local->items == NIL ?
			"" :
			psprintf(" BEFORE %s",
					 quote_literal_cstr(
						 ((DdlItem *) linitial(local->items))->name));

	foreach_ptr (const DdlItem, label, planner->after->items)
	{
		if (item_named(local, ITEM_LABEL, label->name) == NULL)
			plan_add(planner, RUN_NOW, psprintf("label '%s' added", label->name),
					 "ALTER TYPE %s ADD VALUE %s%s", planner->name,
					 quote_literal_cstr(label->name), position);
		position = psprintf(" AFTER %s", quote_literal_cstr(label->name));
	}
}

static void
alter_enum(Planner *planner)
{
	DdlPlan *plan = planner->plan;
	const Definition *local = planner_local(planner);

	plan_move(planner, "TYPE", place_of(planner->stream, planner->after->name));
	if (plan->now != NIL)
		plan->unmoved.name = planner->before->name;
	if (!has_new_labels(planner, local))
		rename_labels(planner, local);
	add_labels(planner, local);
	plan->reached.items = planner->after->items;
	plan->unmoved.items =
		(plan->now != NIL ? planner->before : planner->after)->items;
}

/* Plan for all that has happened to an enum.  The target is a type. */
DdlPlan *
plan_enum_change(const Alteration *alteration)
{
	Planner planner = planner_begin(alteration);
	const Definition *named = planner.before;

	planner.plan->reached.target = planner.plan->unmoved.target = InvalidOid;
	if (!OidIsValid(planner.target))
	{
		create_enum(&planner);
		return planner.plan;
	}
	if (enum_target(planner.stream, named->name) != planner.target)
		named = planner.after;
	planner_set_place(&planner, place_of(planner.stream, named->name));
	if (planner.after)
		alter_enum(&planner);
	else
		remove_enum(&planner);
	return planner.plan;
}
