/*
 * plan_properties.c
 *		Plan for a column's default, sequence, expression and NOT NULL.
 *
 * What a column has lost goes before its type changes, and what it has gained
 * comes afterwards.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "utils/lsyscache.h"

#include "schema/planner.h"

static const ItemKind property_kinds[] = {ITEM_GENERATED, ITEM_DEFAULT,
										  ITEM_NOT_NULL, ITEM_IDENTITY};

/* One kind of item of one column.  Each member may be NULL. */
typedef struct Property
{
	const DdlItem *before;
	const DdlItem *after;
	const DdlItem *local; /* looked up only if is_due */
	bool is_due;		  /* the plan must see to it */
} Property;

static bool
is_serial(const DdlItem *item)
{
	return item && item->kind == ITEM_DEFAULT && item->name[0] != '\0';
}

/* An expression reads differently when a column in it has been renamed. */
static bool
are_alike(const DdlItem *a, const DdlItem *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	if (a->kind == ITEM_GENERATED)
		return strcmp(a->signature, b->signature) == 0 ||
			   strcmp(a->text, b->text) == 0;
	return strcmp(a->text, b->text) == 0 &&
		   strcmp(a->signature, b->signature) == 0;
}

static Property
property_of(Planner *planner, const ColumnPair *column, ItemKind kind)
{
	Property property = {0};

	if (column->before)
		property.before = item_find(planner->before, kind, column->before->id);
	if (column->after)
		property.after = item_find(planner->after, kind, column->after->id);
	property.is_due =
		column->after == NULL || !are_alike(property.before, property.after) ||
		(property.before && (property.before->is_pending || column->is_retyped));
	if (property.is_due && column->number > 0)
		property.local = item_find(planner_local(planner), kind, column->number);
	return property;
}

/* Must the column lose what it has here, for good or while its type changes? */
static bool
must_go(const Planner *planner, const ColumnPair *column, Property property)
{
	if (property.local == NULL)
		return false;
	if (property.after == NULL)
		return true;
	if (!column->is_retyped)
		return false;
	if (property.local->kind == ITEM_DEFAULT)
		return !is_serial(property.local) || !is_serial(property.after);
	return property.local->kind != ITEM_GENERATED &&
		   planner->plan->of.force != FORCE_NONE;
}

static void
drop_property(Planner *planner, const ColumnPair *column, ItemKind kind,
			  const char *what)
{
	Property property = property_of(planner, column, kind);

	if (must_go(planner, column, property))
		plan_alter(planner, RUN_NOW,
				   column->after && property.after == NULL ?
					   psprintf("%s of column \"%s\" dropped", what,
								column->after->name) :
					   NULL,
				   "ALTER COLUMN %s DROP %s",
				   quote_identifier(column->local_name), what);
}

/* Plan for what a column that is here has lost; everything, if it is dropped. */
void
plan_loosened_properties(Planner *planner, const ColumnPair *column)
{
	drop_property(planner, column, ITEM_GENERATED, "EXPRESSION");
	drop_property(planner, column, ITEM_IDENTITY, "IDENTITY");
	drop_property(planner, column, ITEM_DEFAULT, "DEFAULT");
	drop_property(planner, column, ITEM_NOT_NULL, "NOT NULL");
}

static char *
in_schema(const Planner *planner, const char *name)
{
	return quote_qualified_identifier(planner->place.schema, name);
}

static void
add_serial(Planner *planner, const char *column, const char *words,
		   const DdlItem *item)
{
	Oid schema = get_namespace_oid(planner->place.schema, true);
	const char *sequence =
		in_schema(planner, OidIsValid(get_relname_relid(item->name, schema)) ?
							   ChooseRelationName(item->name, NULL, "seq",
												  schema, false) :
							   item->name);

	plan_add(planner, RUN_NOW, words, "CREATE SEQUENCE %s %s", sequence,
			 item->text);
	plan_alter(planner, RUN_NOW, NULL, "ALTER COLUMN %s SET DEFAULT nextval(%s)",
			   column, quote_literal_cstr(sequence));
	if (OidIsValid(planner->target))
		plan_owner(planner, "SEQUENCE", sequence,
				   table_owner_of(planner->target));
	plan_add(planner, RUN_NOW, NULL, "ALTER SEQUENCE %s OWNED BY %s.%s",
			 sequence, planner->name, column);
}

static void
set_default(Planner *planner, const char *column, const char *words,
			Property property)
{
	if (!is_serial(property.after))
		plan_alter(planner, RUN_CHECKED, words, "ALTER COLUMN %s SET DEFAULT %s",
				   column, property.after->text);
	else if (is_serial(property.local))
		plan_add(planner, RUN_NOW, words, "ALTER SEQUENCE %s %s",
				 in_schema(planner, property.local->name), property.after->text);
	else
		add_serial(planner, column, words, property.after);
}

static void
set_identity(Planner *planner, const char *column, const char *words,
			 Property property)
{
	if (property.local == NULL)
	{
		plan_alter(planner, RUN_LATER, words,
				   "ALTER COLUMN %s ADD GENERATED %s AS IDENTITY (%s)", column,
				   property.after->signature, property.after->text);
		return;
	}
	plan_alter(planner, RUN_NOW, words, "ALTER COLUMN %s SET GENERATED %s",
			   column, property.after->signature);
	plan_add(planner, RUN_NOW, NULL, "ALTER SEQUENCE %s %s",
			 in_schema(planner, property.local->name), property.after->text);
}

static bool
is_in_key(const Planner *planner, const DdlItem *column)
{
	foreach_ptr (const DdlItem, item, planner->after->items)
		if (item->is_key && bms_is_member((int) column->id, item->columns))
			return true;
	return false;
}

static bool
is_added_with_value(const Planner *planner, const ColumnPair *column)
{
	return column->is_added && OidIsValid(planner->target) &&
		   column->after->missing_value;
}

static void
set_property(Planner *planner, const ColumnPair *column, Property property)
{
	const char *name = quote_identifier(column->local_name);
	const char *words =
		column->is_added || column->is_retyped ?
			NULL :
			psprintf("column \"%s\" altered", column->after->name);

	switch (property.after->kind)
	{
		case ITEM_DEFAULT:
			set_default(planner, name, words, property);
			break;
		case ITEM_IDENTITY:
			set_identity(planner, name, words, property);
			break;
		case ITEM_NOT_NULL:
			if (!is_added_with_value(planner, column))
				plan_alter(planner,
						   is_in_key(planner, column->after) ? RUN_NOW :
															   RUN_LATER,
						   psprintf("column \"%s\" made NOT NULL",
									column->after->name),
						   "ALTER COLUMN %s SET NOT NULL", name);
			break;
		default:
			if (!column->is_added)
				plan_alter(planner, RUN_CHECKED, words,
						   "ALTER COLUMN %s SET EXPRESSION AS (%s)", name,
						   property.after->text);
			break;
	}
}

/* Plan for what a column has gained.  Its earlier statements began at the mark. */
void
plan_properties(Planner *planner, const ColumnPair *column, PlanMark mark)
{
	bool is_followed = column->local_name && !column->is_left_out;

	if (is_added_with_value(planner, column) &&
		item_find(planner->after, ITEM_DEFAULT, column->after->id) == NULL)
		plan_alter(planner, RUN_NOW, NULL, "ALTER COLUMN %s DROP DEFAULT",
				   quote_identifier(column->local_name));
	for (int i = 0; i < (int) lengthof(property_kinds); i++)
	{
		Property property = property_of(planner, column, property_kinds[i]);

		mark.later = plan_mark(planner).later;
		if (must_go(planner, column, property))
			property.local = NULL;
		if (is_followed && property.is_due && property.after &&
			!are_alike(property.local, property.after))
			set_property(planner, column, property);
		plan_settle(planner, mark, property.before, property.after);
	}
}

/* A table that the source has attached may lack a default that one created here gets. */
static void
drop_inherited_default(Planner *planner, const DdlItem *column)
{
	const Definition *parent = planner->plan->of.parent;
	const DdlItem *above = item_named(parent, ITEM_COLUMN, column->name);

	if (above && item_find(parent, ITEM_DEFAULT, above->id) &&
		item_find(planner->after, ITEM_DEFAULT, column->id) == NULL)
		plan_alter(planner, RUN_NOW, NULL, "ALTER COLUMN %s DROP DEFAULT",
				   quote_identifier(column->name));
}

/* A partition's properties are taken as pending, to be checked if it is detached. */
void
plan_inherited_properties(Planner *planner, const ColumnPair *column)
{
	DdlPlan *plan = planner->plan;

	if (!OidIsValid(planner->target))
		drop_inherited_default(planner, column->after);
	for (int i = 0; i < (int) lengthof(property_kinds); i++)
	{
		const DdlItem *item =
			item_find(planner->after, property_kinds[i], column->after->id);
		DdlItem *pending;

		if (item == NULL)
			item = item_find(planner->before, property_kinds[i],
							 column->after->id);
		if (item == NULL)
			continue;
		pending = palloc_copy(*item);
		pending->is_pending = true;
		plan->reached.items = lappend(plan->reached.items, pending);
		plan->unmoved.items = lappend(plan->unmoved.items, pending);
	}
}
