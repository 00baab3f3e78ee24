/*
 * plan_constraints.c
 *		Plan for keys, checks, indexes and the replica identity.
 *
 * At the source these are told apart by their OIDs, or by their text once they
 * have been rebuilt.  Here they are found by name, so the target's own stay.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/lsyscache.h"

#include "schema/planner.h"

/* A constraint or an index that the source has, and what it was before. */
typedef struct Match
{
	const DdlItem *after;
	const DdlItem *before; /* NULL if it is new */
	bool needs_rebuilding; /* even if it is here under its name */
	bool is_here;
} Match;

typedef bool (*Likeness)(const DdlItem *a, const DdlItem *b);

static bool
is_constraint_or_index(const DdlItem *item)
{
	return item->kind == ITEM_CONSTRAINT || item->kind == ITEM_INDEX;
}

static bool
is_primary_key(const DdlItem *item)
{
	return item->kind == ITEM_CONSTRAINT && item->signature[0] == 'p';
}

static bool
is_same_object(const DdlItem *a, const DdlItem *b)
{
	return a->kind == b->kind && a->id == b->id &&
		   strcmp(a->signature, b->signature) == 0;
}

static bool
reads_alike(const DdlItem *a, const DdlItem *b)
{
	return a->kind == b->kind && strcmp(a->text, b->text) == 0 &&
		   strcmp(a->signature, b->signature) == 0;
}

static bool
is_namesake(const DdlItem *a, const DdlItem *b)
{
	return reads_alike(a, b) && strcmp(a->name, b->name) == 0;
}

static bool
is_added(const ColumnPair *column)
{
	return column->is_added;
}

static bool
is_retyped(const ColumnPair *column)
{
	return column->is_retyped;
}

static bool
is_absent(const ColumnPair *column)
{
	return column->is_left_out || (column->number == 0 && column->before);
}

/* Match the source's items with its old ones, and list the old ones that are left. */
static List *
match_items(Planner *planner)
{
	static const Likeness likenesses[] = {is_same_object, is_namesake,
										  reads_alike};
	List *unmatched = NIL;

	foreach_ptr (DdlItem, item, planner->before ? planner->before->items : NIL)
		if (is_constraint_or_index(item))
			unmatched = lappend(unmatched, item);
	foreach_ptr (const DdlItem, item, planner->after->items)
	{
		Match match = {item};

		if (!is_constraint_or_index(item))
			continue;
		match.needs_rebuilding = depends_on_column(planner, item, is_added) ||
								 (planner->plan->of.force != FORCE_NONE &&
								  depends_on_column(planner, item, is_retyped));
		planner->matches = lappend(planner->matches, palloc_copy(match));
	}

	for (int i = 0; i < (int) lengthof(likenesses); i++)
	{
		foreach_ptr (Match, match, planner->matches)
		{
			if (match->before || match->needs_rebuilding)
				continue;
			foreach_ptr (const DdlItem, item, unmatched)
				if (match->before == NULL && likenesses[i](item, match->after))
					match->before = item;
			unmatched = list_delete_ptr(unmatched,
										unconstify(DdlItem *, match->before));
		}
	}
	return unmatched;
}

/* The target's item that stands for one of the source's, or NULL. */
static const DdlItem *
local_item(Planner *planner, const DdlItem *item)
{
	const Definition *local = planner_local(planner);

	foreach_ptr (const DdlItem, other,
				 local && is_primary_key(item) ? local->items : NIL)
		if (is_primary_key(other))
			return other;
	return item_named(local, item->kind, item->name);
}

static const char *
noun_for(const DdlItem *item)
{
	return item->kind == ITEM_INDEX ? "index" : "constraint";
}

/* Has the target's item already been replaced by what the source has now? */
static bool
is_wanted(const Planner *planner, const DdlItem *local)
{
	foreach_ptr (const Match, match, planner->matches)
		if (match->before == NULL && !match->needs_rebuilding &&
			(is_primary_key(local) ? reads_alike(local, match->after) :
									 is_namesake(local, match->after)))
			return true;
	return false;
}

/* Plan for the constraints and indexes that the source has dropped. */
void
plan_dropped_constraints(Planner *planner)
{
	foreach_ptr (const DdlItem, item, match_items(planner))
	{
		PlanMark mark = plan_mark(planner);
		const DdlItem *local = local_item(planner, item);
		const char *words =
			psprintf("%s \"%s\" dropped", noun_for(item), item->name);

		/* Changes in flight may name their rows by nothing else. */
		planner->plan->needs_load |= item->is_key;
		if (local && !is_wanted(planner, local))
		{
			if (item->kind == ITEM_INDEX)
				plan_add(planner, RUN_NOW, words, "DROP INDEX %s",
						 quote_qualified_identifier(planner->place.schema,
													local->name));
			else
				plan_alter(planner, RUN_NOW, words, "DROP CONSTRAINT %s",
						   quote_identifier(local->name));
			planner->dropped =
				lappend(planner->dropped, unconstify(DdlItem *, local));
		}
		plan_settle(planner, mark, item, NULL);
	}
}

/* Like local_item(), but not one that the plan drops. */
static const DdlItem *
lasting_item(Planner *planner, const DdlItem *item)
{
	const DdlItem *local = local_item(planner, item);

	return list_member_ptr(planner->dropped, local) ? NULL : local;
}

static bool
name_is_taken(Planner *planner, const DdlItem *item)
{
	const DdlItem *holder =
		item_named(planner_local(planner), item->kind, item->name);

	if (holder)
		return !list_member_ptr(planner->dropped, holder);
	return item->signature[0] != 'c' &&
		   OidIsValid(get_relname_relid(item->name,
										get_namespace_oid(planner->place.schema,
														  true)));
}

/*
 * Rename an item, and return it as it will be.  If its name is still another's,
 * it steps aside, which frees its own, and a later plan finishes the rename.
 */
static const DdlItem *
rename_item(Planner *planner, const DdlItem *local, const DdlItem *after)
{
	DdlItem *renamed = palloc_copy(*after);
	const char *words = psprintf("%s \"%s\" renamed to \"%s\"", noun_for(after),
								 local->name, after->name);

	if (name_is_taken(planner, after))
	{
		renamed->name = name_is_kept(local->name) ?
							local->name :
							kept_name(local->name, local->id);
		planner->plan->is_unfinished |= !name_is_kept(local->name);
	}
	if (strcmp(renamed->name, local->name) == 0)
		return renamed;
	if (after->kind == ITEM_INDEX)
		plan_add(planner, RUN_NOW, words, "ALTER INDEX %s RENAME TO %s",
				 quote_qualified_identifier(planner->place.schema, local->name),
				 quote_identifier(renamed->name));
	else
		plan_alter(planner, RUN_NOW, words, "RENAME CONSTRAINT %s TO %s",
				   quote_identifier(local->name),
				   quote_identifier(renamed->name));
	planner->renamed = lappend(planner->renamed, unconstify(DdlItem *, local));
	return renamed;
}

/* Is an item here of another sort, or on other columns?  Texts vary by version. */
static bool
is_unrelated(const Planner *planner, const DdlItem *local, const DdlItem *item)
{
	if (is_primary_key(item) || depends_on_column(planner, item, is_absent))
		return false;
	foreach_ptr (const ColumnPair, column, planner->columns)
		if (column->after &&
			bms_is_member((int) column->after->id, item->columns) !=
				bms_is_member(column->number, local->columns))
			return true;
	return local->signature[0] != item->signature[0];
}

/*
 * Find what the target has for a new item: one of its name, or one that reads
 * alike and stands for nothing else, as after a partition is detached.
 */
static const DdlItem *
find_adoptable(Planner *planner, const DdlItem *item)
{
	const DdlItem *local = lasting_item(planner, item);

	if (local && !list_member_ptr(planner->renamed, local))
		return is_unrelated(planner, local, item) ? NULL : local;
	foreach_ptr (const DdlItem, other,
				 planner->local ? planner->local->items : NIL)
		if (reads_alike(other, item) &&
			!list_member_ptr(planner->dropped, other) &&
			!list_member_ptr(planner->renamed, other) &&
			item_named(planner->after, other->kind, other->name) == NULL)
			return other;
	return NULL;
}

/* Could the rows that the target keeps as deleted break a new item's uniqueness? */
static bool
clashes_with_deleted_rows(const Planner *planner, const DdlItem *item)
{
	Options options;

	if (item->is_key || !OidIsValid(planner->target))
		return false;
	stream_table_options(planner->stream, planner->target, &options);
	return options.value[OPT_DELETED_COLUMN] &&
		   (item->kind == ITEM_INDEX ? item->signature[0] != '\0' :
									   strchr("ux", item->signature[0]) != NULL);
}

/*
 * Changes cannot be applied without their key, so that does not wait.  Nor does
 * an item that must fail for its name, or the target's own would pass for it.
 */
static void
add_item(Planner *planner, const DdlItem *item)
{
	const DdlItem *holder = lasting_item(planner, item);
	bool must_fail = holder && !list_member_ptr(planner->renamed, holder);
	bool may_clash = clashes_with_deleted_rows(planner, item);
	int how = RUN_CHECKED | (item->is_key || must_fail ? RUN_NOW : RUN_LATER);
	const char *words = psprintf("%s \"%s\" added", noun_for(item), item->name);

	if (item->kind == ITEM_INDEX)
		plan_add(planner, how, words, "CREATE %sINDEX %s ON %s %s",
				 may_clash ? "" : item->signature, quote_identifier(item->name),
				 planner->name, item->text);
	else if (!may_clash)
		plan_alter(planner, how, words, "ADD CONSTRAINT %s %s",
				   quote_identifier(item->name), item->text);
	planner->risks_rows |= item->is_key;
}

static void
plan_matched_item(Planner *planner, Match *match)
{
	PlanMark mark = plan_mark(planner);
	const DdlItem *after = match->after;
	const DdlItem *local = NULL;

	if (strcmp(match->before->name, after->name) != 0 ||
		match->before->is_pending)
	{
		local = lasting_item(planner, match->before);
		if (local == NULL && match->before->is_pending)
			return;
	}
	if (local && strcmp(local->name, after->name) != 0)
		after = rename_item(planner, local, after);
	match->is_here = true;
	match->after = after;
	plan_settle(planner, mark, match->before, after);
}

static void
plan_new_item(Planner *planner, Match *match)
{
	PlanMark mark = plan_mark(planner);
	const DdlItem *after = match->after;
	const DdlItem *local = find_adoptable(planner, after);

	if (local && strcmp(local->name, after->name) != 0 && planner->was_partition)
		after = rename_item(planner, local, after);
	else if (local == NULL && !depends_on_column(planner, after, is_absent))
		add_item(planner, after);
	match->after = after;
	plan_settle(planner, mark, match->before, after);
}

static void
plan_replica_identity(Planner *planner)
{
	PlanMark mark = plan_mark(planner);
	const DdlItem *before = item_find(planner->before, ITEM_REPLICA_IDENTITY, 0);
	const DdlItem *after = item_find(planner->after, ITEM_REPLICA_IDENTITY, 0);
	bool has_changed =
		before && after ? !reads_alike(before, after) : before != after;
	bool lacks_index = false;
	const char *index = NULL;
	const DdlItem *local;

	foreach_ptr (const Match, match,
				 after && after->name[0] ? planner->matches : NIL)
	{
		if (!match->after->is_key || (index && is_primary_key(match->after)))
			continue;
		index = match->after->name;
		lacks_index = !match->is_here;
	}
	if (has_changed && planner->before)
		planner->plan->needs_load |=
			(before && before->signature[0]) || (after && after->signature[0]);
	if ((has_changed || lacks_index) &&
		!(after && after->name[0] &&
		  depends_on_column(planner, after, is_absent)))
	{
		local = item_find(planner_local(planner), ITEM_REPLICA_IDENTITY, 0);
		if (local && after ? strcmp(local->text, after->text) != 0 ||
								 (index && (strcmp(local->name, index) != 0 ||
											planner->dropped != NIL)) :
							 local != after)
			plan_alter(planner, RUN_NOW, "replica identity changed",
					   "REPLICA IDENTITY %s%s%s",
					   after ? after->text : "DEFAULT", index ? " " : "",
					   index ? quote_identifier(index) : "");
	}
	plan_settle(planner, mark, before, after);
}

/* Plan for the constraints and indexes that the source has renamed or added. */
void
plan_added_constraints(Planner *planner)
{
	foreach_ptr (Match, match, planner->matches)
		if (match->before)
			plan_matched_item(planner, match);
	foreach_ptr (Match, match, planner->matches)
		if (!match->is_here)
			plan_new_item(planner, match);
	plan_replica_identity(planner);
}
