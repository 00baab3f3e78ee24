/*
 * plan_table.c
 *		Plan for a table as a whole: its creation, name, parent and removal.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"

#include "schema/planner.h"
#include "target/target.h"

/* clang-format off */

#define FOREIGN_KEYS_SQL \
	"SELECT conrelid::regclass, conname FROM pg_constraint" \
	" WHERE contype = 'f' AND conparentid = 0 AND $1::oid IN (conrelid, confrelid) ORDER BY oid"

/* A table's indexes and sequences, whose names are in its schema. */
#define DEPENDANTS_SQL \
	"SELECT oid, relname, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'INDEX' END FROM pg_class WHERE oid IN (" \
	" SELECT indexrelid FROM pg_index WHERE indrelid = $1::oid UNION ALL SELECT objid FROM pg_depend" \
	" WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = $1::oid" \
	"  AND refobjsubid > 0 AND deptype IN ('a', 'i')) ORDER BY oid"

/* clang-format on */

static TableName
local_name_of(Oid relid)
{
	return (TableName){get_namespace_name(get_rel_namespace(relid)),
					   get_rel_name(relid)};
}

static void
detach(Planner *planner, const char *words)
{
	plan_add(planner, RUN_NOW, words, "ALTER TABLE %s DETACH PARTITION %s",
			 qualified_name(get_partition_parent(planner->target, true)),
			 planner->name);
}

/* Drop the target, or keep it with none of its names and foreign keys. */
static void
plan_removal(Planner *planner, const char *words)
{
	const char *target = oid_text(planner->target);
	SqlResult keys = sql_run(FOREIGN_KEYS_SQL, target);
	SqlResult dependants = sql_run(DEPENDANTS_SQL, target);

	for (uint64 i = 0; i < keys.nrows; i++)
		plan_add(planner, RUN_NOW, NULL, "ALTER TABLE %s DROP CONSTRAINT %s",
				 keys.rows[i][0], quote_identifier(keys.rows[i][1]));
	planner->plan->now_words = lappend(planner->plan->now_words, pstrdup(words));
	planner->plan->reshapes = true;
	if (!keeps_dropped(planner->stream))
	{
		plan_add(planner, RUN_NOW, NULL, "DROP TABLE %s", planner->name);
		return;
	}
	plan_kept_options(planner);
	if (get_rel_relispartition(planner->target))
		detach(planner, NULL);
	for (uint64 i = 0; i < dependants.nrows; i++)
	{
		char **row = dependants.rows[i];

		plan_add(planner, RUN_NOW, NULL, "ALTER %s %s RENAME TO %s", row[2],
				 quote_qualified_identifier(planner->place.schema, row[1]),
				 quote_identifier(kept_name(row[1], atooid(row[0]))));
	}
	plan_move(planner, "TABLE",
			  (TableName){planner->place.schema,
						  kept_name(planner->place.name, planner->target)});
}

static const char *
parent_name(const Planner *planner)
{
	const Definition *parent = planner->plan->of.parent;
	TableName place = OidIsValid(parent->target) ?
						  local_name_of(parent->target) :
						  place_of(planner->stream, parent->name);

	return quote_qualified_identifier(place.schema, place.name);
}

static const char *
text_of(const Definition *definition, ItemKind kind)
{
	const DdlItem *item = item_find(definition, kind, 0);

	return item ? item->text : "";
}

/* Are two definitions of a partition for the same values? */
bool
bounds_are_equal(const Definition *a, const Definition *b)
{
	return strcmp(text_of(a, ITEM_BOUND), text_of(b, ITEM_BOUND)) == 0;
}

static void
empty_table(Planner *planner, Oid relid)
{
	DdlPlan *plan = planner->plan;
	bool has_partitions = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE;
	const char *sql = psprintf("TRUNCATE %s%s", has_partitions ? "" : "ONLY ",
							   qualified_name(relid));

	plan->now = lcons(palloc_copy((Statement){sql}), plan->now);
	plan->emptied = lappend_oid(plan->emptied, relid);
	plan->needs_load = true;
}

/* Rows that belong in a new partition may still be in the default one. */
static void
make_room(Planner *planner)
{
	Oid parent = planner->plan->of.parent->target;
	Oid sibling =
		OidIsValid(parent) ? get_default_partition_oid(parent) : InvalidOid;

	if (planner->plan->of.force == FORCE_EMPTYING && OidIsValid(sibling) &&
		sibling != planner->plan->of.target)
		empty_table(planner, sibling);
}

static void
plan_contents(Planner *planner)
{
	plan_dropped_constraints(planner);
	plan_columns(planner);
	plan_added_constraints(planner);
	plan_settle(planner, plan_mark(planner), NULL,
				item_find(planner->after, ITEM_PARTITION_KEY, 0));
	plan_settle(planner,
				planner->is_moving ? (PlanMark){-1, plan_mark(planner).later} :
									 plan_mark(planner),
				item_find(planner->before, ITEM_BOUND, 0),
				item_find(planner->after, ITEM_BOUND, 0));
}

/* A new table is made whole.  If rows in flight don't fit it, it is loaded. */
static void
plan_creation(Planner *planner)
{
	const Definition *after = planner->after;
	const char *key = text_of(after, ITEM_PARTITION_KEY);

	planner->before = planner->local = NULL;
	planner->target = InvalidOid;
	planner->is_hurried = true;
	planner->is_partition = planner->plan->of.parent != NULL;
	planner_set_place(planner, place_of(planner->stream, after->name));
	columns_pair(planner);
	plan_schema(planner, planner->place.schema);
	plan_add(planner, RUN_CHECKED,
			 planner->is_partition ? "partition created" : "table created",
			 "CREATE TABLE %s %s%s%s", planner->name,
			 planner->is_partition ?
				 psprintf("PARTITION OF %s %s", parent_name(planner),
						  text_of(after, ITEM_BOUND)) :
				 psprintf("(%s)", columns_declaration(planner)),
			 key[0] ? " PARTITION BY " : "", key);
	plan_contents(planner);
	plan_owner(planner, "TABLE", planner->name,
			   stream_table_owner(planner->stream));
	if (planner->is_partition)
		make_room(planner);
}

/* Has the source taken the table from its parent, or given it other bounds? */
static bool
has_left_parent(Planner *planner)
{
	const Definition *before = planner->before;
	const Definition *parent = planner->plan->of.parent;

	if (!OidIsValid(before->parent) || !get_rel_relispartition(planner->target) ||
		(before->parent == planner->after->parent &&
		 bounds_are_equal(before, planner->after)))
		return false;
	return parent == NULL ||
		   parent->target != get_partition_parent(planner->target, true) ||
		   !bounds_are_equal(planner_local(planner), planner->after);
}

/*
 * Detach a partition, and leave all else to another plan.  Only then does the
 * table show what it had from its parent.
 */
static void
plan_departure(Planner *planner)
{
	DdlPlan *plan = planner->plan;

	detach(planner, "partition detached");
	plan->unmoved = plan->reached = *planner->before;
	plan->reached.parent = InvalidOid;
	plan->reshapes = true;
	plan->is_partial = planner->after->is_published;
	plan->had_before = planner_local(planner);
}

/* After plan_departure() has run, take what the table had inherited as the source's. */
void
plan_note_inheritance(DdlPlan *plan)
{
	plan->reached.items = list_copy(plan->reached.items);
	foreach_ptr (DdlItem, item, describe_local(plan->of.target)->items)
	{
		if ((item->kind != ITEM_CONSTRAINT && item->kind != ITEM_INDEX) ||
			item_find(plan->had_before, item->kind, item->id))
			continue;
		item->id = InvalidOid;
		plan->reached.items = lappend(plan->reached.items, item);
	}
}

static void
plan_rename(Planner *planner)
{
	TableName old = planner->before->name;
	TableName new = planner->after->name;
	Options options;

	/* The option follows instead. */
	stream_table_options(planner->stream, planner->target, &options);
	if (options.value[OPT_SOURCE] == NULL && !table_names_equal(old, new))
		plan_move(planner, "TABLE", place_of(planner->stream, new));
}

static void
plan_alteration(Planner *planner, bool joins)
{
	DdlPlan *plan = planner->plan;
	bool is_moved;

	if (!planner->after->is_published)
	{
		/* All else waits until it is published again. */
		plan->unmoved = plan->reached = *planner->before;
		return;
	}
	plan_rename(planner);
	is_moved = plan->now != NIL;

	/* To be attached, it must have all that its parent has. */
	planner->is_hurried = joins;
	planner->is_moving = joins;
	planner->was_partition = OidIsValid(planner->before->parent) &&
							 !OidIsValid(planner->after->parent);
	planner->is_partition = get_rel_relispartition(planner->target);
	columns_pair(planner);
	plan_contents(planner);
	is_moved |= plan_options(planner);
	if (joins)
	{
		plan_add(planner, RUN_CHECKED, "partition attached",
				 "ALTER TABLE %s ATTACH PARTITION %s %s", parent_name(planner),
				 planner->name, text_of(planner->after, ITEM_BOUND));
		plan->reshapes = true;
	}
	if (plan->of.force == FORCE_EMPTYING && planner->risks_rows)
		empty_table(planner, planner->target);
	if (is_moved || joins)
	{
		plan->unmoved.name = planner->before->name;
		plan->unmoved.parent = planner->before->parent;
	}
}

/* Plan for all that has happened to a table. */
DdlPlan *
plan_table_change(const Alteration *alteration)
{
	Planner planner = planner_begin(alteration);
	bool joins;

	if (!OidIsValid(planner.target))
	{
		plan_creation(&planner);
		return planner.plan;
	}
	planner_set_place(&planner, local_name_of(planner.target));
	if (planner.after == NULL)
	{
		plan_removal(&planner, OidIsValid(planner.before->parent) ?
								   "partition dropped" :
								   "table dropped");
		planner.plan->unmoved = *planner.before;
		return planner.plan;
	}

	joins = alteration->parent && !get_rel_relispartition(planner.target);
	if (has_left_parent(&planner))
		plan_departure(&planner);
	else if (joins && alteration->force == FORCE_EMPTYING)
	{
		plan_removal(&planner, "partition attached, and made anew here");
		plan_creation(&planner);
		planner.plan->needs_load = true;
	}
	else
		plan_alteration(&planner, joins);
	return planner.plan;
}
