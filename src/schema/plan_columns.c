/*
 * plan_columns.c
 *		Plan for columns that are added, dropped, renamed or given another type.
 *
 * Columns are told apart by their numbers, on both sides.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "schema/planner.h"
#include "target/target.h"

/* What a column's signature says. */
typedef struct ColumnType
{
	Oid type;
	int32 typmod;
} ColumnType;

static ColumnType
type_of(const DdlItem *column)
{
	char *rest;
	Oid type = (Oid) strtoul(column->signature, &rest, 10);

	return (ColumnType){type, (int32) strtol(rest, NULL, 10)};
}

/* Does every value of the old type stay as it is in the new one? */
static bool
is_widened(const ColumnPair *column)
{
	ColumnType old = type_of(column->before);
	ColumnType new = type_of(column->after);

	if ((old.type == VARCHAROID || old.type == TEXTOID) &&
		(new.type == VARCHAROID || new.type == TEXTOID))
		old.type = new.type;
	if (old.type != new.type)
		return false;
	if (new.typmod == old.typmod)
		return true;
	if (new.type == BPCHAROID || new.type == BITOID || new.type == INTERVALOID)
		return false;

	/* A numeric's scale is in the lower half. */
	return new.typmod < 0 || (old.typmod >= 0 && new.typmod > old.typmod &&
							  (new.type != NUMERICOID ||
							   (uint16) new.typmod == (uint16) old.typmod));
}

static bool
is_taken(const Planner *planner, int number)
{
	foreach_ptr (const ColumnPair, column, planner->columns)
		if (column->number == number)
			return true;
	return false;
}

static int
free_number(const Planner *planner, const List *names, const DdlItem *item)
{
	int number = item ? match_name(item->name, names) + 1 : 0;

	return is_taken(planner, number) ? 0 : number;
}

static ColumnPair *
add_pair(Planner *planner, const DdlItem *before, const DdlItem *after)
{
	ColumnPair *column = palloc_copy((ColumnPair){before, after});

	planner->columns = lappend(planner->columns, column);
	return column;
}

/* Find the column here by the number that it is known to have had. */
static bool
find_by_number(const Planner *planner, const List *names, ColumnPair *column)
{
	int number = column->before ? column->before->target_number : 0;

	if (number == 0 || number > list_length(names))
		return false;
	if (list_nth(names, number - 1) && !name_is_kept(list_nth(names, number - 1)))
		column->number = number;
	return column->number > 0 || column->after == NULL;
}

static void
note_what_changes(Planner *planner, const Options *options, ColumnPair *column)
{
	const DdlItem *local;

	column->is_left_out =
		options_leave_out(options,
						  (column->before ? column->before : column->after)->name);
	if (column->is_left_out || column->after == NULL || planner->is_partition)
		return;
	column->is_added = column->before == NULL && column->number == 0;
	if (column->before == NULL && column->number > 0 &&
		item_find(planner->after, ITEM_GENERATED, column->after->id) == NULL)
		planner->plan->adopted =
			lappend(planner->plan->adopted, pstrdup(column->local_name));
	if (column->before == NULL || column->number == 0 ||
		strcmp(column->before->signature, column->after->signature) == 0)
		return;
	local = item_find(planner_local(planner), ITEM_COLUMN, column->number);
	column->is_retyped = strcmp(local->text, column->after->text) != 0;
}

/* Pair the source's columns, old and new, with those here. */
void
columns_pair(Planner *planner)
{
	List *names = column_names_by_number(planner->target);
	List *unfound = NIL;
	Options options;

	foreach_ptr (const DdlItem, item,
				 planner->before ? planner->before->items : NIL)
		if (item->kind == ITEM_COLUMN)
			(void) add_pair(planner, item,
							item_find(planner->after, ITEM_COLUMN, item->id));
	foreach_ptr (const DdlItem, item, planner->after->items)
		if (item->kind == ITEM_COLUMN &&
			item_find(planner->before, ITEM_COLUMN, item->id) == NULL)
			(void) add_pair(planner, NULL, item);

	foreach_ptr (ColumnPair, column, planner->columns)
		if (!find_by_number(planner, names, column))
			unfound = lappend(unfound, column);
	foreach_ptr (ColumnPair, column, unfound)
		column->number = free_number(planner, names, column->before);
	foreach_ptr (ColumnPair, column, unfound)
		if (column->number == 0)
			column->number = free_number(planner, names, column->after);

	stream_table_options(planner->stream, planner->target, &options);
	foreach_ptr (ColumnPair, column, planner->columns)
	{
		if (column->number > 0)
			column->local_name = list_nth(names, column->number - 1);
		note_what_changes(planner, &options, column);
	}
}

/* Does an item of the new definition depend on a column that passes a test? */
bool
depends_on_column(const Planner *planner, const DdlItem *item,
				  bool (*test)(const ColumnPair *column))
{
	foreach_ptr (const ColumnPair, column, planner->columns)
		if (column->after &&
			bms_is_member((int) column->after->id, item->columns) &&
			test(column))
			return true;
	return false;
}

static char *
declaration_of(const Planner *planner, const DdlItem *column)
{
	const DdlItem *generated =
		item_find(planner->after, ITEM_GENERATED, column->id);

	return psprintf("%s %s%s", quote_identifier(column->name), column->text,
					generated ? psprintf(" GENERATED ALWAYS AS (%s) %s",
										 generated->text, generated->name) :
								"");
}

/* Declare the columns of a new table, as CREATE TABLE lists them. */
char *
columns_declaration(Planner *planner)
{
	List *declarations = NIL;

	foreach_ptr (const ColumnPair, column, planner->columns)
		if (column->is_added)
			declarations =
				lappend(declarations, declaration_of(planner, column->after));
	return quote_list(declarations, pstrdup);
}

static void
rename_column(Planner *planner, ColumnPair *column, const char *words,
			  const char *name)
{
	plan_alter(planner, RUN_NOW, words, "RENAME COLUMN %s TO %s",
			   quote_identifier(column->local_name), quote_identifier(name));
	column->local_name = name;
	planner->plan->reshapes = true;
}

static void
drop_column(Planner *planner, ColumnPair *column)
{
	const char *words = psprintf("column \"%s\" dropped", column->before->name);

	planner->plan->reshapes = true;
	if (keeps_dropped(planner->stream))
	{
		plan_loosened_properties(planner, column);
		rename_column(planner, column, words,
					  kept_name(column->local_name, column->number));
	}
	else
		plan_alter(planner, RUN_NOW, words, "DROP COLUMN %s",
				   quote_identifier(column->local_name));
	column->local_name = NULL;
}

/* Generated columns go first, since they may depend on others that go. */
static void
plan_dropped_columns(Planner *planner, bool generated)
{
	foreach_ptr (ColumnPair, column, planner->columns)
	{
		PlanMark mark = plan_mark(planner);

		if (column->after ||
			generated != (item_find(planner->before, ITEM_GENERATED,
									column->before->id) != NULL))
			continue;
		if (column->number > 0 && !column->is_left_out)
			drop_column(planner, column);
		plan_settle(planner, mark, column->before, NULL);
	}
}

static bool
is_renamed(const ColumnPair *column)
{
	return column->before && column->after && column->number > 0 &&
		   strcmp(column->before->name, column->after->name) != 0 &&
		   strcmp(column->local_name, column->after->name) != 0;
}

/* Rename columns.  One whose name another is to get first steps aside. */
static void
plan_renamed_columns(Planner *planner, List *renamed)
{
	foreach_ptr (ColumnPair, column, renamed)
		foreach_ptr (const ColumnPair, other, renamed)
			if (strcmp(column->local_name, other->after->name) == 0)
				rename_column(planner, column, NULL,
							  kept_name(column->local_name, column->number));
	foreach_ptr (ColumnPair, column, renamed)
		rename_column(planner, column,
					  psprintf("column \"%s\" renamed to \"%s\"",
							   column->before->name, column->after->name),
					  column->after->name);
}

/*
 * The rows that are here get the value that the source's older rows have.  A
 * NOT NULL that comes with that value needs no scan.
 */
static void
add_column(Planner *planner, const ColumnPair *column)
{
	const DdlItem *item = column->after;
	const char *words = psprintf("column \"%s\" added", item->name);

	if (item->missing_value == NULL)
		plan_alter(planner, RUN_CHECKED, words, "ADD COLUMN %s",
				   declaration_of(planner, item));
	else
		plan_alter(planner, RUN_NOW, words, "ADD COLUMN %s DEFAULT %s%s",
				   declaration_of(planner, item),
				   quote_literal_cstr(item->missing_value),
				   item_find(planner->after, ITEM_NOT_NULL, item->id) ?
					   " NOT NULL" :
					   "");
	planner->plan->reshapes = true;
}

/* What the source has computed is unknown, so this only has to last until the load. */
static const char *
conversion_of(const Planner *planner, const ColumnPair *column)
{
	bool is_built_in = type_of(column->before).type < FirstGenbkiObjectId &&
					   type_of(column->after).type < FirstGenbkiObjectId;

	if (is_widened(column) ||
		item_find(planner->after, ITEM_GENERATED, column->after->id))
		return "";
	if (planner->plan->of.force != FORCE_NONE)
		return " USING NULL";
	return psprintf(" USING %s%s::%s", quote_identifier(column->local_name),
					is_built_in ? "" : "::text", column->after->text);
}

static void
retype_column(Planner *planner, const ColumnPair *column)
{
	bool loses_values =
		!is_widened(column) || planner->plan->of.force != FORCE_NONE;

	plan_alter(planner, RUN_NOW,
			   psprintf("column \"%s\" changed to %s", column->after->name,
						column->after->text),
			   "ALTER COLUMN %s TYPE %s%s", quote_identifier(column->local_name),
			   column->after->text, conversion_of(planner, column));
	planner->plan->needs_load |= loses_values;
	planner->risks_rows |= loses_values;
}

static void
plan_lasting_column(Planner *planner, ColumnPair *column, bool was_renamed)
{
	PlanMark start = plan_mark(planner);
	PlanMark mark;
	DdlItem *after = palloc_copy(*column->after);

	if (column->number > 0 && !column->is_left_out)
		plan_loosened_properties(planner, column);
	mark = plan_mark(planner);
	if (column->is_added)
		column->local_name = after->name;
	if (column->is_added && OidIsValid(planner->target))
		add_column(planner, column);
	if (column->is_retyped)
		retype_column(planner, column);
	after->target_number = column->number;
	plan_settle(planner, was_renamed ? (PlanMark){-1, mark.later} : mark,
				column->before, after);
	plan_properties(planner, column, start);
}

/*
 * A partition's columns follow its parent's.  What it has not got that way
 * stays undone, for when it may be detached.
 */
static void
settle_inherited_columns(Planner *planner)
{
	DdlPlan *plan = planner->plan;

	foreach_ptr (const ColumnPair, column, planner->columns)
	{
		DdlItem *item =
			palloc_copy(*(column->after ? column->after : column->before));

		item->target_number = column->number;
		if (column->number == 0 && (planner->before || column->after == NULL))
			continue;
		if (column->before && column->after && column->number > 0 &&
			strcmp(column->local_name, item->name) != 0)
			item->name = column->before->name;
		if (column->before)
			item->signature = column->before->signature;
		plan->reached.items = lappend(plan->reached.items, item);
		plan->unmoved.items = lappend(plan->unmoved.items, item);
		if (column->after)
			plan_inherited_properties(planner, column);
	}
}

/* Plan for all that has happened to the columns that have been paired. */
void
plan_columns(Planner *planner)
{
	List *renamed = NIL;

	if (planner->is_partition)
	{
		settle_inherited_columns(planner);
		return;
	}
	plan_dropped_columns(planner, true);
	plan_dropped_columns(planner, false);
	foreach_ptr (ColumnPair, column, planner->columns)
		if (is_renamed(column))
			renamed = lappend(renamed, column);
	plan_renamed_columns(planner, renamed);
	foreach_ptr (ColumnPair, column, planner->columns)
		if (column->after)
			plan_lasting_column(planner, column,
								list_member_ptr(renamed, column));
}
