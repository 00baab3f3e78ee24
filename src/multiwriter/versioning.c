/*
 * versioning.c
 *		Learn from a table's triggers how it keeps versions.
 *
 * The set-up lives in the triggers, so it is dumped, cloned to partitions and
 * dropped with them, and a table without triggers is known to have none.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/partition.h"
#include "catalog/pg_trigger.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"

#include "multiwriter/multiwriter.h"

/* Return one of our triggers on a table, or NULL if it lacks that one. */
const Trigger *
own_trigger(Relation rel, OwnTrigger which)
{
	for (int i = 0; rel->trigdesc && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];
		OwnTrigger role = !TRIGGER_FOR_ROW(trigger->tgtype)	  ? OWN_TRUNCATE :
						  TRIGGER_FOR_BEFORE(trigger->tgtype) ? OWN_STAMP :
																OWN_KEY;

		/* is_own_function() may rebuild rel->trigdesc, so index it again. */
		if (role == which && is_own_function(trigger->tgfoid))
			return &rel->trigdesc->triggers[i];
	}
	return NULL;
}

/* List the arguments of one of our triggers; NIL if the table lacks it. */
List *
own_trigger_strings(Relation rel, OwnTrigger which)
{
	const Trigger *trigger = own_trigger(rel, which);
	List *arguments = NIL;

	for (int i = 0; trigger && i < trigger->tgnargs; i++)
		arguments = lappend(arguments, pstrdup(trigger->tgargs[i]));
	return arguments;
}

/* List a multiwriter table's NamedRules. */
List *
merge_rules_of_table(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	List *rules = merge_rules_read(own_trigger_strings(rel, OWN_STAMP));

	relation_close(rel, AccessShareLock);
	return rules;
}

/* Has multiwriter been enabled on the table? */
bool
rel_is_multiwriter(Relation rel)
{
	return own_trigger(rel, OWN_STAMP) || own_trigger(rel, OWN_KEY);
}

static Oid
root_of(Relation rel)
{
	List *ancestors = rel->rd_rel->relispartition ?
						  get_partition_ancestors(RelationGetRelid(rel)) :
						  NIL;

	return ancestors ? llast_oid(ancestors) : RelationGetRelid(rel);
}

/*
 * Return the multiwriter table that this is or is a partition of, or
 * InvalidOid.
 */
Oid
multiwriter_root(Oid relid)
{
	Relation rel =
		OidIsValid(relid) ? try_relation_open(relid, AccessShareLock) : NULL;
	Oid root = rel && rel_is_multiwriter(rel) ? root_of(rel) : InvalidOid;

	if (rel)
		relation_close(rel, AccessShareLock);
	return root;
}

static void
report_damage(const Versioning *versioning, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("multiwriter table %s cannot keep its versions",
				   target_name(versioning->table)),
			errdetail_internal("%s", detail),
			errhint(
				"Undo that, or call repl_enable_multiwriter() again. If the table was written meanwhile, check it with repl_compare()."));
}

static const Trigger *
require_trigger(const Versioning *versioning, OwnTrigger which)
{
	const Trigger *trigger = own_trigger(versioning->rel, which);

	if (trigger == NULL || (which == OWN_KEY && trigger->tgnattr < 2))
		report_damage(versioning, "One of its triggers has been dropped.");
	return trigger;
}

static int
require_column(const Versioning *versioning, const char *name)
{
	int attnum = attnameAttNum(versioning->rel, name, false);

	if (attnum == InvalidAttrNumber)
		report_damage(versioning,
					  psprintf("Column \"%s\" has been renamed or dropped.",
							   name));
	return attnum - 1;
}

/* The argument of repl_enable_multiwriter() that sets a rule. */
const char *
merge_rule_argument(MergeRule rule)
{
	return rule == MERGE_DELTA ? "delta_columns" :
		   rule == MERGE_GROUP ? "column_groups" :
								 "merge";
}

static void
check_delta_type(const Column *column)
{
	bool is_float =
		column->base_type == FLOAT4OID || column->base_type == FLOAT8OID;

	if (!amount_supports(column->base_type))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" cannot be used in delta_columns",
					   column->name),
				is_float ?
					errdetail(
						"Sums of floating-point numbers depend on their order, so the sites would differ.") :
					errdetail("It is of type %s, not an integer type, numeric, money or interval.",
							  format_type_be(column->attr->atttypid)),
				is_float ? errhint("Use numeric.") : 0);
}

/* Raise an error if the column cannot have the rule. */
void
check_ruled_column(const Column *column, MergeRule rule)
{
	const char *detail = column->is_key				? "It is part of the key." :
						 column->attr->attgenerated ? "It is generated." :
						 strcmp(column->name, VERSION_COLUMN) == 0 ?
													  "It holds the version." :
													  NULL;

	if (rule == MERGE_DELTA)
		check_delta_type(column);
	if (merges_by_value(rule))
		by_value_check_type(column, rule);
	if (detail)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("column \"%s\" cannot be used in %s", column->name,
					   merge_rule_argument(rule)),
				errdetail_internal("%s", detail));
}

static void
read_rules(Versioning *versioning)
{
	(void) require_trigger(versioning, OWN_STAMP);
	versioning->named_rules =
		merge_rules_read(own_trigger_strings(versioning->rel, OWN_STAMP));
	versioning->rules = palloc0(versioning->table->ncolumns * sizeof(MergeRule));
	foreach_ptr (const NamedRule, named, versioning->named_rules)
	{
		Bitmapset *columns = NULL;

		foreach_ptr (const char, name, named->columns)
		{
			int column = require_column(versioning, name);

			check_ruled_column(&versioning->table->columns[column], named->rule);
			versioning->rules[column] = named->rule;
			columns = bms_add_member(columns, column);
		}
		if (named->rule == MERGE_GROUP)
			versioning->groups = lappend(versioning->groups, columns);
	}
}

static int
compare_labels(const void *a, const void *b)
{
	return span_compare(((const Label *) a)->text, ((const Label *) b)->text);
}

/* The name that versions know a column by; see column_ddl.c. */
const char *
column_label_name(Relation rel, const char *column)
{
	const Trigger *trigger = own_trigger(rel, OWN_KEY);

	for (int i = 0; trigger && i + 1 < trigger->tgnargs; i += 2)
		if (strcmp(trigger->tgargs[i], column) == 0)
			return pstrdup(trigger->tgargs[i + 1]);
	return column;
}

static void
make_labels(Versioning *versioning)
{
	const Target *table = versioning->table;

	versioning->labels = palloc(table->ncolumns * sizeof(Label));
	for (int i = 0; i < table->ncolumns; i++)
		if (table->columns[i].replicated && i != versioning->version)
			versioning->labels[versioning->nlabels++] =
				(Label){label_of_name(column_label_name(versioning->rel,
														table->columns[i].name)),
						i};
	qsort(versioning->labels, versioning->nlabels, sizeof(Label),
		  compare_labels);
}

/* Return the column that has a label, or -1 if there is none. */
int
versioning_find_column(const Versioning *versioning, Span label)
{
	const Label *found =
		bsearch(&(Label){label}, versioning->labels, versioning->nlabels,
				sizeof(Label), compare_labels);

	return found ? found->column : -1;
}

/*
 * Learn how a multiwriter table keeps versions.  The table must stay open while
 * the result is used.
 */
Versioning *
versioning_build(Relation rel)
{
	Versioning *versioning = palloc0(sizeof(Versioning));
	const Trigger *key;

	versioning->rel = rel;
	versioning->root = root_of(rel);
	versioning->table = target_describe_columns(rel);
	versioning->version = require_column(versioning, VERSION_COLUMN);
	if (versioning->table->columns[versioning->version].attr->atttypid != TEXTOID)
		report_damage(versioning,
					  "Column \"" VERSION_COLUMN "\" is not of type text.");
	key = require_trigger(versioning, OWN_KEY);
	target_set_key(versioning->table, key->tgattr, key->tgnattr - 1);
	read_rules(versioning);
	make_labels(versioning);
	return versioning;
}

/* Raise an error if a local write would not reach the other sites intact. */
void
versioning_check_writes(const Versioning *versioning)
{
	Relation rel = versioning->rel;
	const Trigger *ours;

	if (rel->rd_rel->relreplident != REPLICA_IDENTITY_FULL)
		report_damage(versioning, "Its replica identity is no longer FULL.");
	if (rel->rd_rel->relpersistence != RELPERSISTENCE_PERMANENT)
		report_damage(versioning, "It has been made unlogged.");
	(void) require_trigger(versioning, OWN_TRUNCATE);

	ours = require_trigger(versioning, OWN_STAMP);
	for (const Trigger *later = ours + 1;
		 later < rel->trigdesc->triggers + rel->trigdesc->numtriggers; later++)
		if (TRIGGER_FOR_ROW(later->tgtype) && TRIGGER_FOR_BEFORE(later->tgtype) &&
			later->tgenabled != TRIGGER_DISABLED)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("trigger \"%s\" on multiwriter table \"%s\" could change a row after its version is set",
						   later->tgname, RelationGetRelationName(rel)),
					errhint("Triggers fire in the order of their names. Give it a name that sorts before \"%s\".",
							ours->tgname));
}

/*
 * Get a table's versioning for a local write, checked as by
 * versioning_check_writes().  It comes from the table cache, since many
 * statements write only one row; return it with table_cache_put().
 */
Versioning *
versioning_for_writes(Relation rel, CacheLoan *loan)
{
	Versioning *versioning =
		table_cache_take(RelationGetRelid(rel), CACHED_VERSIONING, loan);

	if (unlikely(versioning == NULL))
	{
		MemoryContext previous = MemoryContextSwitchTo(loan->context);

		versioning = versioning_build(rel);
		versioning_check_writes(versioning);
		MemoryContextSwitchTo(previous);
	}
	versioning->rel = rel;
	return versioning;
}
