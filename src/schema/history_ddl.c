/*
 * history_ddl.c
 *		Tell what a statement means for the histories of the tables that it alters.
 *
 * DDL can also change rows: by a rewrite, or by a partition that comes or goes. No
 * stream brings those changes, so they are added here.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "apply/history.h"
#include "catalog/sql.h"
#include "compat.h"
#include "schema/history_table.h"

/* clang-format off */
#define TABLES_SQL \
	"SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace" \
	" WHERE (relispartition OR relkind = 'p') AND relkind IN ('r', 'p', 'f') AND "
#define TABLES_OF_SCHEMA_SQL \
	TABLES_SQL "nspname = $1 AND pg_has_role($2::oid, nspowner, 'USAGE')"
#define TABLES_OF_ROLE_SQL \
	TABLES_SQL "$1::oid IN (relowner, nspowner) AND pg_has_role($2::oid, $1::oid, 'USAGE')"
/* clang-format on */

static Oid
find_table(const RangeVar *name)
{
	return name ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
}

/* The tables whose columns are altered with those of a table or a type. */
static List *
altered_tables(const RangeVar *name)
{
	Oid relid = find_table(name);

	if (!OidIsValid(relid))
		return NIL;
	if (get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE)
		return sql_first_oids(
			sql_run("SELECT oid FROM pg_class WHERE reloftype = $1::oid",
					oid_text(get_rel_type_id(relid))));
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE || !name->inh)
		return list_make1_oid(relid);
	return find_all_inheritors(relid, NoLock, NULL);
}

/* Has this subtransaction given the table, or a partition, new storage? */
static bool
is_rewritten(Oid relid)
{
	bool is_new = false;

	foreach_oid (member, find_all_inheritors(relid, NoLock, NULL))
	{
		Relation rel = table_open(member, AccessShareLock);

		is_new |= compat_storage_subxact(rel) == GetCurrentSubTransactionId();
		table_close(rel, NoLock);
	}
	return is_new;
}

/*
 * If it rewrites its table, may a command leave values that the history lacks?
 * A plain cast is made there too, but not to a length or a precision.
 */
static bool
may_compute_values(const AlterTableCmd *command)
{
	const ColumnDef *column = (const ColumnDef *) command->def;
	int32 typmod;
	Oid type;

	if (command->subtype != AT_AlterColumnType)
		return command->subtype == AT_AddColumn ||
			   compat_sets_expression(command);
	typenameTypeIdAndMod(NULL, column->typeName, &type, &typmod);
	return column->raw_default || typmod >= 0 || getBaseType(type) != type;
}

static void
follow_alteration(const HistoryPeriod *period, const AlterTableStmt *statement)
{
	bool computes = false;

	history_table_fit(period->relid, period->table, statement);
	foreach_ptr (const AlterTableCmd, command, statement->cmds)
		computes |= may_compute_values(command);
	if (computes && is_rewritten(period->relid))
		history_begin(period->relid, period->table);
}

static void
follow_partition(Oid parent, Oid partition, ChangeKind kind)
{
	if (history_current_period(root_table(parent)))
		history_add_partition(root_table(parent), partition, kind);
}

/* A partition's changes go by the options of its root. */
static void
check_attached(Oid partition)
{
	Options options;

	shared_table_options(partition, &options);
	if (keeping_option(&options))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s has a %s, so it cannot become a partition",
					   qualified_name(partition), keeping_option(&options)),
				errhint(
					"Reset the option, and set it on the partitioned table."));
}

static void
follow_partitioning(const AlterTableStmt *statement,
					const AlterTableCmd *command)
{
	Oid parent = find_table(statement->relation);
	Oid partition = find_table(castNode(PartitionCmd, command->def)->name);

	if (get_rel_relkind(parent) != RELKIND_PARTITIONED_TABLE)
		return;
	if (command->subtype == AT_AttachPartition)
		check_attached(partition);
	follow_partition(parent, partition,
					 command->subtype == AT_AttachPartition ? CHANGE_INSERT :
															  CHANGE_DELETE);
}

/* An ended history follows too, since repl_as_of() finds its columns by name. */
static void
follow_renaming(Oid relid, const RenameStmt *rename)
{
	List *tables = NIL;

	foreach_ptr (const HistoryPeriod, period, history_periods(relid, NULL))
		tables = list_append_unique_oid(tables, period->table);
	foreach_oid (table, tables)
		history_table_rename(table, rename->subname, rename->newname);
}

/* Follow a statement that has just run. */
void
history_after_ddl(Node *statement)
{
	const AlterTableStmt *alter =
		IsA(statement, AlterTableStmt) ? (AlterTableStmt *) statement : NULL;
	const RenameStmt *rename =
		IsA(statement, RenameStmt) ? (RenameStmt *) statement : NULL;
	const AlterTableCmd *first =
		alter && alter->cmds ? linitial(alter->cmds) : NULL;

	if (first && first->def && IsA(first->def, PartitionCmd))
	{
		follow_partitioning(alter, first);
		return;
	}
	if (alter == NULL &&
		(rename == NULL || (rename->renameType != OBJECT_COLUMN &&
							rename->renameType != OBJECT_ATTRIBUTE)))
		return;
	foreach_oid (relid,
				 altered_tables(alter ? alter->relation : rename->relation))
	{
		const HistoryPeriod *period = history_current_period(relid);

		if (rename)
			follow_renaming(relid, rename);
		else if (period)
			follow_alteration(period, alter);
	}
}

/* Old values make way for a column that is about to be added under their name. */
static void
free_column_name(const RangeVar *table, const char *name)
{
	foreach_oid (relid, altered_tables(table))
	{
		const HistoryPeriod *period = history_current_period(relid);

		if (period == NULL || !compat_owns_table(relid, GetUserId()))
			continue;
		LockRelationOid(relid, AccessExclusiveLock);
		if (get_attnum(relid, name) == InvalidAttrNumber)
			history_table_retire(period->table, name);
	}
}

/*
 * List the tables that a statement is about to drop.  What the user may not
 * drop is left out, since the statement will fail.
 */
static List *
tables_to_drop(Node *statement)
{
	const DropStmt *drop =
		IsA(statement, DropStmt) ? (DropStmt *) statement : NULL;
	List *tables = NIL;

	if (IsA(statement, DropOwnedStmt))
		foreach_ptr (const RoleSpec, role, ((DropOwnedStmt *) statement)->roles)
			tables =
				list_concat_unique_oid(tables,
									   sql_first_oids(
										   sql_run(TABLES_OF_ROLE_SQL,
												   oid_text(
													   get_rolespec_oid(role,
																		true)),
												   oid_text(GetUserId()))));
	else if (drop && drop->removeType == OBJECT_SCHEMA)
		foreach_ptr (String, name, drop->objects)
			tables = list_concat_unique_oid(tables,
											sql_first_oids(
												sql_run(TABLES_OF_SCHEMA_SQL,
														strVal(name),
														oid_text(GetUserId()))));
	else if (drop)
		foreach_ptr (List, name, drop->objects)
		{
			Oid relid = find_table(makeRangeVarFromNameList(name));

			if (OidIsValid(relid) && compat_owns_table(relid, GetUserId()))
				tables = list_append_unique_oid(tables, relid);
		}
	return tables;
}

/* Add the rows of the partitions that go while their partitioned table stays. */
static void
follow_drops(const List *dropped)
{
	foreach_oid (relid, dropped)
	{
		List *ancestors =
			get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;

		if (ancestors == NIL ||
			history_current_period(llast_oid(ancestors)) == NULL ||
			list_length(list_difference_oid(ancestors, dropped)) <
				list_length(ancestors))
			continue;

		/* Writers lock from the top down. */
		LockRelationOid(linitial_oid(ancestors), AccessExclusiveLock);
		history_add_partition(llast_oid(ancestors), relid, CHANGE_DELETE);
	}
}

/* Do what can't be done once a statement has run. */
void
history_before_ddl(Node *statement)
{
	const AlterTableStmt *alter =
		IsA(statement, AlterTableStmt) ? (AlterTableStmt *) statement : NULL;

	foreach_ptr (const AlterTableCmd, command, alter ? alter->cmds : NIL)
		if (command->subtype == AT_AddColumn)
			free_column_name(alter->relation,
							 castNode(ColumnDef, command->def)->colname);
	follow_drops(tables_to_drop(statement));
}
