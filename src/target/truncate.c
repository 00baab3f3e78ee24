/*
 * truncate.c
 *		Truncate a group of tables, with their partitions but not their
 *		inheritance children, and never with CASCADE.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/heap.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "target/partition.h"

static bool
has_truncate_trigger(const Workspace *ws, Relation rel)
{
	for (int i = 0; rel->trigdesc && i < rel->trigdesc->numtriggers; i++)
		if (TRIGGER_FOR_TRUNCATE(rel->trigdesc->triggers[i].tgtype) &&
			trigger_fires(ws, &rel->trigdesc->triggers[i]))
			return true;
	return false;
}

/* The server fires all the triggers as one user, so they need one owner. */
static void
enter_trigger_owner(Workspace *ws, List *rels)
{
	Relation chosen = NULL;
	ListCell *cell;

	foreach (cell, rels)
	{
		Relation rel = lfirst(cell);

		if (!has_truncate_trigger(ws, rel))
			continue;
		if (chosen && chosen->rd_rel->relowner != rel->rd_rel->relowner)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot truncate \"%s\" and \"%s\" together",
						   RelationGetRelationName(chosen),
						   RelationGetRelationName(rel)),
					errdetail(
						"They have different owners, and both have TRUNCATE triggers."));
		chosen = rel;
	}
	if (chosen)
		owner_enter(ws, chosen->rd_rel->relowner, RelationGetNamespace(chosen));
	else
		owner_enter(ws, ws->caller,
					RelationGetNamespace((Relation) linitial(rels)));
	owner_prepare_triggers(ws);
}

static void
check_references(List *relids)
{
	List *referencing = heap_truncate_find_FKs(relids);

	if (referencing != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"cannot truncate a table referenced in a foreign key constraint"),
				errdetail("Table \"%s\" references a truncated table, and the source did not truncate it.",
						  get_rel_name(linitial_oid(referencing))),
				errhint(
					"Drop the foreign key, or set on_truncate => 'skip' on the table that it references."));
}

/* The workspace must be closed, and privileges checked. */
void
truncate_tables(Workspace *ws, List *named, bool restart_identity)
{
	List *relids = NIL;
	List *logged = NIL;
	List *rels = NIL;
	ListCell *cell;

	foreach (cell, named)
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			relids =
				list_concat_unique_oid(relids,
									   find_all_inheritors(lfirst_oid(cell),
														   AccessExclusiveLock,
														   NULL));
		else
			relids = list_append_unique_oid(relids, lfirst_oid(cell));
	}
	foreach (cell, relids)
	{
		Relation rel = table_open(lfirst_oid(cell), AccessExclusiveLock);

		check_writable(rel);
		CheckTableNotInUse(rel, "TRUNCATE");
		if (needs_sql(rel))
		{
			workspace_enter(ws);
			sql_delete_all(ws, rel);
			workspace_leave(ws);
			table_close(rel, NoLock);
			relids = foreach_delete_current(relids, cell);
			continue;
		}
		rels = lappend(rels, rel);
		if (RelationIsLogicallyLogged(rel))
			logged = lappend_oid(logged, lfirst_oid(cell));
	}
	if (rels == NIL)
		return;

	check_references(relids);
	CommandCounterIncrement();
	enter_trigger_owner(ws, rels);
	compat_truncate(rels, relids, logged, restart_identity);
	owner_leave(ws);
	foreach (cell, rels)
		table_close(lfirst(cell), NoLock);
	CommandCounterIncrement();
}
