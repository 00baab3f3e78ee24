/*
 * partition_guard.c
 *		Keep DDL from moving rows into or out of a multiwriter table.
 *
 * No change would tell the other sites of them. An empty partition may come
 * and go.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "multiwriter/multiwriter.h"

static Oid
find_table(const RangeVar *name)
{
	return RangeVarGetRelid(name, NoLock, true);
}

static void
require_empty(Oid partition, Oid root, const char *action, const char *hint)
{
	LockRelationOid(partition, AccessExclusiveLock);
	foreach_oid (relid,
				 find_all_inheritors(partition, AccessExclusiveLock, NULL))
		if (get_rel_relkind(relid) == RELKIND_RELATION && table_has_rows(relid))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot %s partition \"%s\" of multiwriter table \"%s\" while it holds rows",
						   action, get_rel_name(partition), get_rel_name(root)),
					errdetail("The other sites would not hear of it."),
					errhint("%s", hint));
}

static void
after_attach(Oid partition, Oid root)
{
	if (OidIsValid(root))
	{
		require_empty(partition, root, "attach",
					  "Attach it empty, and insert the rows then.");
		multiwriter_adopt(partition);
	}
	else if (OidIsValid(multiwriter_root(partition)))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot attach multiwriter table \"%s\" as a partition",
					   get_rel_name(partition)),
				errhint(
					"Disable multiwriter on it, and enable it on the whole partitioned table."));
}

static void
refuse_heir(const RangeVar *parent)
{
	if (OidIsValid(multiwriter_root(find_table(parent))))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot inherit from multiwriter table \"%s\"",
					   parent->relname),
				errdetail("No key would span the tables."));
}

static void
guard_alter(const AlterTableStmt *statement, bool has_run)
{
	const AlterTableCmd *command =
		statement->cmds ? linitial(statement->cmds) : NULL;
	const PartitionCmd *partition;
	Oid root;

	foreach_ptr (const AlterTableCmd, each, statement->cmds)
		if (has_run && each->subtype == AT_AddInherit)
			refuse_heir((RangeVar *) each->def);
	if (command == NULL || command->def == NULL ||
		!IsA(command->def, PartitionCmd))
		return;
	partition = (const PartitionCmd *) command->def;
	if (!has_run && !partition->concurrent)
		return;
	root = multiwriter_root(find_table(statement->relation));

	if (command->subtype == AT_AttachPartition)
		after_attach(find_table(partition->name), root);
	else if (OidIsValid(root) && !has_run)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot detach a partition of multiwriter table \"%s\" concurrently",
					   get_rel_name(root)),
				errdetail("It could gain rows after being found empty."));
	else if (OidIsValid(root))
	{
		require_empty(find_table(partition->name), root, "detach",
					  "Delete the rows first.");
		multiwriter_release(find_table(partition->name));
	}
}

static void
after_create(const CreateStmt *statement)
{
	if (statement->partbound == NULL)
	{
		foreach_ptr (RangeVar, parent, statement->inhRelations)
			refuse_heir(parent);
	}
	else if (OidIsValid(multiwriter_root(find_table(statement->relation))))
		multiwriter_adopt(find_table(statement->relation));
}

/*
 * Refuse to drop a partition that holds rows.  A table that the user does not
 * own is left unlocked, since the DROP itself will refuse it.
 */
static void
before_drop(const DropStmt *statement)
{
	List *dropped = NIL;

	foreach_ptr (List, name, statement->objects)
		dropped =
			lappend_oid(dropped, find_table(makeRangeVarFromNameList(name)));
	foreach_oid (relid, dropped)
	{
		Oid root = get_rel_relispartition(relid) &&
						   compat_owns_table(relid, GetUserId()) ?
					   multiwriter_root(relid) :
					   InvalidOid;

		if (!OidIsValid(root) || list_member_oid(dropped, root))
			continue;

		/* Writers lock from the top down. */
		LockRelationOid(root, AccessExclusiveLock);
		require_empty(relid, root, "drop", "Delete the rows first.");
	}
}

/*
 * Refuse DDL that would move rows into or out of a multiwriter table, and set
 * up a new partition.  This is called before each statement, and again with
 * has_run after it.
 */
void
guard_partitions(Node *statement, bool has_run)
{
	if (IsA(statement, AlterTableStmt))
		guard_alter((AlterTableStmt *) statement, has_run);
	else if (IsA(statement, DropStmt) && !has_run)
		before_drop((DropStmt *) statement);
	else if (has_run && (IsA(statement, CreateStmt) ||
						 IsA(statement, CreateForeignTableStmt)))
		after_create((CreateStmt *) statement);
}
