/*
 * column_ddl.c
 *		Keep a multiwriter table's set-up in step with DDL on its columns.
 *
 * Versions name each column by a label, and are not rewritten.  So a renamed column
 * keeps the label of its first name, as an alias in the arguments of OWN_KEY.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "utils/lsyscache.h"

#include "catalog/sql.h"
#include "multiwriter/multiwriter.h"

/* What DDL has done to a table's columns. */
typedef struct ColumnChange
{
	Oid relid;
	const char *from; /* NULL unless one was renamed */
	const char *to;
} ColumnChange;

/* The name that a column has now, or NULL if it has been dropped. */
static const char *
present_name(const ColumnChange *change, const char *name)
{
	if (change->from && strcmp(name, change->from) == 0)
		return change->to;
	return get_attnum(change->relid, name) != InvalidAttrNumber ? name : NULL;
}

static List *
present_names(const ColumnChange *change, const List *names, int first)
{
	List *present = list_truncate(list_copy(names), first);

	for (int i = first; i < list_length(names); i++)
	{
		const char *name = present_name(change, list_nth(names, i));

		if (name)
			present = lappend(present, pstrdup(name));
	}
	return present;
}

/* Is the name in every second place of the aliases, from first on? */
static bool
is_listed(const List *aliases, int first, const char *name)
{
	for (int i = first; i < list_length(aliases); i += 2)
		if (strcmp(list_nth(aliases, i), name) == 0)
			return true;
	return false;
}

static List *
add_alias(List *aliases, const char *column, const char *label)
{
	if (strcmp(column, label) == 0)
		return aliases;
	return lappend(lappend(aliases, pstrdup(column)), pstrdup(label));
}

static List *
present_aliases(const ColumnChange *change, const List *old)
{
	List *aliases = NIL;

	for (int i = 0; i + 1 < list_length(old); i += 2)
		if (present_name(change, list_nth(old, i)))
			aliases = add_alias(aliases, present_name(change, list_nth(old, i)),
								list_nth(old, i + 1));
	if (change->from && !is_listed(old, 0, change->from))
		aliases = add_alias(aliases, change->to, change->from);

	/* A new column may have a name that is another's label. */
	foreach_ptr (const char, name, column_names_by_number(change->relid))
	{
		const char *label = name;

		if (name == NULL || is_listed(aliases, 0, name))
			continue;
		while (is_listed(aliases, 1, label))
			label = psprintf("%s+", label);
		aliases = add_alias(aliases, name, label);
	}
	return aliases;
}

static List *
present_rules(const ColumnChange *change, const List *old)
{
	List *rules = NIL;

	foreach_ptr (const NamedRule, named, merge_rules_read(old))
		rules = merge_rules_add(rules, named->rule,
								present_names(change, named->columns, 0));
	return merge_rules_write(rules);
}

static void
update_arguments(const ColumnChange *change, OwnTrigger which)
{
	List *old = own_trigger_arguments(change->relid, which);
	List *new = which == OWN_KEY   ? present_aliases(change, old) :
				which == OWN_STAMP ? present_rules(change, old) :
									 present_names(change, old, WAS_NULLABLE);

	if (strcmp(quote_list(old, quote_literal_cstr),
			   quote_list(new, quote_literal_cstr)) != 0)
		own_trigger_set_arguments(change->relid, which, new);
}

static bool
adds_or_drops_columns(const AlterTableStmt *statement)
{
	foreach_ptr (const AlterTableCmd, command, statement->cmds)
		if (command->subtype == AT_AddColumn ||
			command->subtype == AT_DropColumn)
			return true;
	return false;
}

/* Follow a statement that has just run, if it has altered a multiwriter table's columns. */
void
follow_column_ddl(Node *statement)
{
	ColumnChange change = {0};
	const RangeVar *table = NULL;

	if (IsA(statement, RenameStmt) &&
		((RenameStmt *) statement)->renameType == OBJECT_COLUMN)
	{
		table = ((RenameStmt *) statement)->relation;
		change.from = ((RenameStmt *) statement)->subname;
		change.to = ((RenameStmt *) statement)->newname;
	}
	else if (IsA(statement, AlterTableStmt) &&
			 adds_or_drops_columns((AlterTableStmt *) statement))
		table = ((AlterTableStmt *) statement)->relation;
	change.relid = table ? RangeVarGetRelid(table, NoLock, true) : InvalidOid;
	if (!OidIsValid(change.relid) ||
		multiwriter_root(change.relid) != change.relid ||
		get_attnum(change.relid, VERSION_COLUMN) == InvalidAttrNumber ||
		(change.to && strcmp(change.to, VERSION_COLUMN) == 0))
		return;
	for (OwnTrigger which = 0; which < OWN_TRIGGERS; which++)
		update_arguments(&change, which);
}
