/*
 * setup.c
 *		Turn a table into a multiwriter table, and back.
 *
 * All of it is DDL in the caller's name, since altering a table may run its
 * owner's code.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "catalog/membership.h"
#include "catalog/sql.h"
#include "multiwriter/multiwriter.h"

/* Triggers fire by name, and ours must see the row as it will be stored. */
static const struct
{
	const char *name;
	int16 timing;
	int16 events;
} own_triggers[OWN_TRIGGERS] = {
	[OWN_STAMP] = {"~repl_version", TRIGGER_TYPE_BEFORE,
				   TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE |
					   TRIGGER_TYPE_DELETE},
	[OWN_KEY] = {"~repl_version_key", TRIGGER_TYPE_AFTER,
				 TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE},
	[OWN_TRUNCATE] = {"~repl_version_truncate", TRIGGER_TYPE_BEFORE,
					  TRIGGER_TYPE_TRUNCATE},
};

static void
alter_table(Oid relid, const char *action)
{
	sql_run_as_caller(
		psprintf("ALTER TABLE %s %s", qualified_name(relid), action));
}

static List *
string_nodes(const List *strings)
{
	List *nodes = NIL;

	foreach_ptr (char, string, strings)
		nodes = lappend(nodes, makeString(string));
	return nodes;
}

/*
 * Create or replace one of our triggers.  This is not done in SQL, since the
 * caller may lack the right to name our schema.
 */
static void
create_trigger(Oid relid, OwnTrigger which, List *arguments, List *columns)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);

	statement->replace = true;
	statement->trigname = pstrdup(own_triggers[which].name);
	statement->row = which != OWN_TRUNCATE;
	statement->timing = own_triggers[which].timing;
	statement->events = own_triggers[which].events;
	statement->args = string_nodes(arguments);
	statement->columns = string_nodes(columns);
	(void) CreateTriggerFiringOn(statement, NULL, relid, InvalidOid, InvalidOid,
								 InvalidOid,
								 atooid(sql_run("SELECT $1::regproc::oid",
												PRIVATE_SCHEMA ".keep_version")
											.rows[0][0]),
								 InvalidOid, NULL, false, false,
								 TRIGGER_FIRES_ALWAYS);
	CommandCounterIncrement();
}

static void
drop_trigger(Oid relid, OwnTrigger which)
{
	Relation rel = relation_open(relid, AccessExclusiveLock);
	const Trigger *trigger = own_trigger(rel, which);
	ObjectAddress address = {TriggerRelationId,
							 trigger ? trigger->tgoid : InvalidOid};

	relation_close(rel, NoLock);
	if (trigger)
		performDeletion(&address, DROP_RESTRICT, 0);
	CommandCounterIncrement();
}

static List *
append_name(List *names, const char *name)
{
	return lappend(names, pstrdup(name));
}

/* Lock a table exclusively, and list the arguments of one of our triggers. */
List *
own_trigger_arguments(Oid relid, OwnTrigger which)
{
	Relation rel = relation_open(relid, AccessExclusiveLock);
	List *arguments = own_trigger_strings(rel, which);

	relation_close(rel, NoLock);
	return arguments;
}

/* Give one of our triggers other arguments, if the table has it. */
void
own_trigger_set_arguments(Oid relid, OwnTrigger which, List *arguments)
{
	Relation rel = relation_open(relid, AccessExclusiveLock);
	const Trigger *trigger = own_trigger(rel, which);
	List *columns = NIL;

	/* A lookup in the catalog could free the trigger. */
	for (int i = 0; trigger && i < trigger->tgnattr; i++)
		columns =
			append_name(columns, pstrdup(NameStr(
									 *attnumAttName(rel, trigger->tgattr[i]))));
	relation_close(rel, NoLock);
	if (trigger)
		create_trigger(relid, which, arguments, columns);
}

/*
 * Describe the table as it was before enabling, as OWN_TRUNCATE's arguments
 * do.
 */
static List *
former_state(Oid relid)
{
	List *state = own_trigger_arguments(relid, OWN_TRUNCATE);
	Relation rel;
	char *index;

	if (list_length(state) >= WAS_NULLABLE)
		return state;
	rel = relation_open(relid, NoLock);
	index = get_rel_name(RelationGetReplicaIndex(rel));
	state = append_name(NIL, psprintf("%c", rel->rd_rel->relreplident));
	relation_close(rel, NoLock);
	return append_name(state, index ? index : "");
}

static void
refuse(Oid relid, int sqlstate, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(sqlstate),
			errmsg("\"%s\" cannot be a multiwriter table", get_rel_name(relid)),
			errdetail_internal("%s", detail), hint ? errhint("%s", hint) : 0);
}

static void
refuse_to_mend(Oid relid, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("multiwriter table \"%s\" cannot be mended",
				   get_rel_name(relid)),
			errdetail_internal("%s", detail),
			errhint(
				"Undo that, or disable multiwriter at every site and enable it afresh."));
}

static void
check_storage(Oid relid)
{
	Relation rel = relation_open(relid, AccessExclusiveLock);
	char kind = rel->rd_rel->relkind;

	check_writable(rel);
	if (needs_sql(rel))
		refuse(relid, ERRCODE_WRONG_OBJECT_TYPE,
			   "It keeps rows in a view, a foreign table or another extension.",
			   NULL);
	if (kind == RELKIND_RELATION && !RelationIsPermanent(rel))
		refuse(relid, ERRCODE_WRONG_OBJECT_TYPE,
			   "It is unlogged or temporary, so its changes would reach no other site.",
			   NULL);
	if (kind == RELKIND_RELATION && !rel->rd_rel->relispartition &&
		(has_superclass(relid) || find_inheritance_children(relid, NoLock)))
		refuse(relid, ERRCODE_WRONG_OBJECT_TYPE,
			   "It takes part in inheritance, where no key spans the tables.",
			   NULL);
	relation_close(rel, NoLock);
}

/*
 * Give a table and each of its partitions a full replica identity and our
 * TRUNCATE trigger.  A partition inherits neither.
 */
void
multiwriter_adopt(Oid relid)
{
	foreach_oid (part, find_all_inheritors(relid, AccessExclusiveLock, NULL))
	{
		check_storage(part);
		create_trigger(part, OWN_TRUNCATE, former_state(part), NIL);
		alter_table(part, "REPLICA IDENTITY FULL");
	}
}

static void
restore(Oid relid, const List *state)
{
	char identity = *(char *) list_nth(state, WAS_IDENTITY);
	const char *index = list_nth(state, WAS_IDENTITY_INDEX);
	ListCell *cell;

	if (identity == REPLICA_IDENTITY_INDEX &&
		OidIsValid(get_relname_relid(index, get_rel_namespace(relid))))
		alter_table(relid, psprintf("REPLICA IDENTITY USING INDEX %s",
									quote_identifier(index)));
	else if (identity != REPLICA_IDENTITY_FULL)
		alter_table(relid, identity == REPLICA_IDENTITY_NOTHING ?
							   "REPLICA IDENTITY NOTHING" :
							   "REPLICA IDENTITY DEFAULT");
	for_each_from (cell, state, WAS_NULLABLE)
		if (get_attnum(relid, lfirst(cell)) != InvalidAttrNumber)
			alter_table(relid, psprintf("ALTER %s DROP NOT NULL",
										quote_identifier(lfirst(cell))));
}

/* Undo multiwriter_adopt(). */
void
multiwriter_release(Oid relid)
{
	foreach_oid (member, find_all_inheritors(relid, AccessExclusiveLock, NULL))
	{
		List *state = former_state(member);

		drop_trigger(member, OWN_TRUNCATE);
		restore(member, state);
	}
}

static void
require_root(Oid relid)
{
	if (get_rel_relispartition(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is a partition", get_rel_name(relid)),
				errhint(
					"Multiwriter is enabled and disabled on the whole partitioned table."));
}

/* What enabling needs to know of the columns, by name. */
typedef struct Columns
{
	List *key; /* as OWN_KEY lists it */
	List *rules;
	Bitmapset *ruled;
	List *nullable; /* of the delta columns */
} Columns;

static void
check_key(const Target *target)
{
	if (target->nkey == 0)
		refuse(target->relid, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
			   "It has no key by which the sites could agree on a row.",
			   "Add a primary key, or a unique index on columns that are NOT NULL.");
	if (target->key_deferrable)
		refuse(target->relid, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
			   "Its key is deferrable, so two rows can hold it at once.", NULL);
	for (int i = 0; i < target->nkey; i++)
	{
		const Column *column = &target->columns[target->key[i]];

		if (column->attr->attgenerated)
			refuse(target->relid, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
				   psprintf("Key column \"%s\" is generated, so no trigger can read it.",
							column->name),
				   NULL);
	}
}

/*
 * List the key's columns.  If the table has been enabled before, they keep the
 * order that they had then, which is that of the values in its tombstones.
 */
static void
name_key(Columns *named, const Target *target)
{
	const Trigger *trigger = own_trigger(target->open->rel, OWN_KEY);
	bool is_same = trigger ? trigger->tgnattr == target->nkey + 1 : true;

	for (int i = 0; is_same && i < target->nkey; i++)
	{
		const Column *column =
			&target->columns[trigger ? trigger->tgattr[i] - 1 : target->key[i]];

		is_same = column->is_key;
		named->key = append_name(named->key, column->name);
	}
	named->key = append_name(named->key, VERSION_COLUMN);
	if (!is_same || (trigger == NULL && tombstones_exist(target->relid)))
		refuse_to_mend(target->relid,
					   "The key that its tombstones are kept by has been changed or lost.");
}

static void
name_rule(Columns *named, const Target *target, const NamedRule *given)
{
	Bitmapset *columns = NULL;
	List *names = NIL;

	foreach_ptr (const char, name, given->columns)
	{
		int index = target_find_column(target, name);
		const Column *column;

		if (index < 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" named in %s does not exist in table %s",
						   name, merge_rule_argument(given->rule),
						   target_name(target)));
		column = &target->columns[index];
		check_ruled_column(column, given->rule);
		if (bms_is_member(index, named->ruled))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("column \"%s\" cannot have more than one rule or group",
						   column->name),
					errhint(
						"An argument that is left out keeps its value. To clear it, pass an empty one."));
		if (bms_is_member(index, columns))
			continue;
		columns = bms_add_member(columns, index);
		names = append_name(names, column->name);
		if (given->rule == MERGE_DELTA && !column->attr->attnotnull)
			named->nullable = append_name(named->nullable, column->name);
	}
	named->ruled = bms_union(named->ruled, columns);
	named->rules = merge_rules_add(named->rules, given->rule, names);
}

static Columns
name_columns(Oid relid, const List *rules)
{
	Columns named = {0};
	Options options = {0};
	Workspace ws;
	Target *target;

	workspace_init(&ws, (WorkspaceArgs){0});
	workspace_enter(&ws);
	target = target_open(&ws, relid, &options);
	check_key(target);
	name_key(&named, target);
	foreach_ptr (const NamedRule, rule, rules)
		name_rule(&named, target, rule);
	workspace_close(&ws);
	return named;
}

/*
 * Check a version column that the table already has, as it does if it was
 * copied from another site.  The query parses every version in it.
 */
static void
adopt_version_column(Oid relid, AttrNumber column)
{
	if (get_atttype(relid, column) != TEXTOID || get_attgenerated(relid, column))
		refuse(relid, ERRCODE_DUPLICATE_COLUMN,
			   "It has a column \"" VERSION_COLUMN "\" of its own.",
			   "Rename the column.");
	sql_run_as_caller(
		psprintf("SELECT pg_catalog.count(*) FROM %s t, %s.repl_show_version(t." VERSION_COLUMN
				 ") WHERE t." VERSION_COLUMN " IS NOT NULL",
				 qualified_name(relid),
				 quote_identifier(get_namespace_name(extension_schema()))));
}

static void
provide_version_column(Oid relid)
{
	AttrNumber existing = get_attnum(relid, VERSION_COLUMN);
	bool mends = OidIsValid(multiwriter_root(relid));

	/*
	 * With a new, empty version column, the other sites would take this site's
	 * writes for writes to rows that have since been replaced, and drop them.
	 */
	if (existing == InvalidAttrNumber && mends)
		refuse_to_mend(relid, "Column \"" VERSION_COLUMN
							  "\" has been renamed or dropped.");
	if (existing == InvalidAttrNumber)
	{
		alter_table(relid, "ADD " VERSION_COLUMN " pg_catalog.text");
		ereport(NOTICE,
				errmsg("column \"%s\" was added to table \"%s\"",
					   VERSION_COLUMN, get_rel_name(relid)),
				errdetail(
					"SELECT * and a COPY with no column list will see it."));
	}
	else if (!mends)
		adopt_version_column(relid, existing);
}

/*
 * Make a table a multiwriter table, or mend the set-up of one that already is.
 * rules is a list of NamedRules.
 */
void
multiwriter_enable(Oid relid, const List *rules)
{
	Columns named;

	require_root(relid);
	(void) site_require();
	check_storage(relid);

	/* First, since a replica identity's index would pass for the key. */
	multiwriter_adopt(relid);
	named = name_columns(relid, rules);

	provide_version_column(relid);
	foreach_ptr (const char, name, named.nullable)
	{
		alter_table(relid,
					psprintf("ALTER %s SET NOT NULL", quote_identifier(name)));
		ereport(NOTICE, errmsg("delta column \"%s\" was made NOT NULL", name));
	}
	create_trigger(relid, OWN_TRUNCATE,
				   list_concat(former_state(relid), named.nullable), NIL);
	create_trigger(relid, OWN_STAMP, merge_rules_write(named.rules), NIL);
	create_trigger(relid, OWN_KEY, own_trigger_arguments(relid, OWN_KEY),
				   named.key);
	foreach_oid (member, find_all_inheritors(relid, NoLock, NULL))
	{
		Relation rel = relation_open(member, NoLock);

		versioning_check_writes(versioning_build(rel));
		relation_close(rel, NoLock);
	}
}

/* Make a multiwriter table an ordinary one, without versions or tombstones. */
void
multiwriter_disable(Oid relid)
{
	require_root(relid);
	if (multiwriter_root(relid) != relid)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("\"%s\" is not a multiwriter table", get_rel_name(relid)));
	drop_trigger(relid, OWN_STAMP);
	drop_trigger(relid, OWN_KEY);
	multiwriter_release(relid);
	if (get_attnum(relid, VERSION_COLUMN) != InvalidAttrNumber)
		alter_table(relid, "DROP " VERSION_COLUMN);
	tombstones_delete(relid);
	ereport(NOTICE,
			errmsg("versions and tombstones of table \"%s\" were dropped",
				   get_rel_name(relid)),
			membership_read().id ?
				errhint(
					"Disable it at every member, while none writes it or is behind. Otherwise what is written to it here is lost when repl_rejoin() enables it again.") :
				errhint(
					"If other sites keep theirs, this one must join them anew before it writes the table again."));
}
