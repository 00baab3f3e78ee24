/*
 * truncate.c
 *		Truncate a group of tables, with their partitions but not their
 *		inheritance children, and never with CASCADE.
 *
 * The server's ExecuteTruncateGuts() won't do.  It wants every referring table
 * in the group, even one that is empty or that a refresh has loaded since, and
 * it fires all triggers as one user.  The steps here are the same as its own.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/heapam_xlog.h"
#include "access/table.h"
#include "access/xloginsert.h"
#include "catalog/catalog.h"
#include "catalog/heap.h"
#include "catalog/index.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_constraint.h"
#include "commands/sequence.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "storage/methods.h"

typedef struct Member
{
	Oid relid;
	const Change *change;
	Relation rel;
	bool is_referenced; /* by a foreign key of another table */
	bool by_delete;
} Member;

typedef struct TableGroup
{
	Workspace *ws;
	List *members;
	IdMap by_oid;
	IdMap referrers; /* those outside the group that have been checked */
	bool leaves_referrer_out;
} TableGroup;

/* Lock a table and all of its partitions, and return them. */
static List *
lock_tree(Oid relid, LOCKMODE mode)
{
	LockRelationOid(relid, mode);
	return table_and_partitions(relid, mode);
}

/*
 * Add a table and its partitions to the group, except a partition that a
 * refresh has loaded past this change, and the tables above such a partition.
 */
static void
add_tree(TableGroup *group, const Truncation *root)
{
	foreach_oid (relid, lock_tree(root->relid, AccessExclusiveLock))
	{
		Member *member;

		if (id_map_get(&group->by_oid, relid) ||
			table_is_loaded_ahead(group->ws, relid))
			continue;
		member = palloc_copy((Member){relid, root->change});
		group->members = lappend(group->members, member);
		id_map_put(&group->by_oid, relid, member);
	}
}

/* Open the members, and empty at once those that keep their rows elsewhere. */
static void
open_members(TableGroup *group)
{
	Workspace *ws = group->ws;
	ListCell *cell;

	foreach (cell, group->members)
	{
		Member *member = lfirst(cell);

		member->rel = table_open(member->relid, NoLock);
		check_writable(member->rel);
		CheckTableNotInUse(member->rel, "TRUNCATE");
		InvokeObjectTruncateHook(member->relid);
		if (!needs_sql(member->rel))
			continue;
		workspace_enter(ws);
		ws->firing_for = member->change;
		nested_writes_begin(ws);
		sql_delete_all(ws, member->rel);
		nested_writes_end(ws);
		ws->firing_for = NULL;
		workspace_close(ws);
		table_close(member->rel, NoLock);
		group->members = foreach_delete_current(group->members, cell);
	}
}

/* Returns whether the table has rows, and deletes them if asked to. */
static bool
scan_rows(Relation rel, bool delete)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	bool any = false;

	PushActiveSnapshot(snapshot); /* for TOAST */
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		any = true;
		if (!delete)
			break;
		simple_table_tuple_delete(rel, &slot->tts_tid, snapshot);
	}
	PopActiveSnapshot();
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	return any;
}

/*
 * Does a table or any partition of it have rows, by the latest snapshot?  One
 * that keeps its rows elsewhere is taken to have some.
 */
bool
table_has_rows(Oid relid)
{
	foreach_oid (member, table_and_partitions(relid, NoLock))
	{
		Relation rel = try_relation_open(member, AccessShareLock);
		bool any = rel && rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE &&
				   (RELATION_IS_OTHER_TEMP(rel) || needs_sql(rel) ||
					scan_rows(rel, false));

		if (rel)
			relation_close(rel, AccessShareLock);
		if (any)
			return true;
	}
	return false;
}

/*
 * A referring table may stay out of the group if it is empty, or if its rows
 * refer to those that the stream has yet to bring.
 */
static void
check_referrer(TableGroup *group, Oid referrer)
{
	if (id_map_get(&group->by_oid, referrer) ||
		id_map_get(&group->referrers, referrer))
		return;
	foreach_oid (relid, lock_tree(referrer, AccessShareLock))
	{
		Relation rel;

		id_map_put(&group->referrers, relid, group);
		if (get_rel_relkind(relid) != RELKIND_RELATION ||
			id_map_get(&group->by_oid, relid))
			continue;
		group->leaves_referrer_out = true;
		rel = table_open(relid, NoLock);
		if (!table_is_loaded_ahead(group->ws, relid) &&
			(RELATION_IS_OTHER_TEMP(rel) || needs_sql(rel) ||
			 scan_rows(rel, false)))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg(
						"cannot truncate a table referenced in a foreign key constraint"),
					errdetail("Table \"%s\" references a truncated table, has rows, and is not truncated with it.",
							  RelationGetRelationName(rel)),
					errhint(
						"Drop the foreign key. If no stream writes that table, you can empty it instead."));
		table_close(rel, NoLock);
	}
}

/*
 * Check the tables that refer to the members. pg_constraint has no index on the
 * referenced table, so all of it is scanned.
 */
static void
check_references(TableGroup *group)
{
	Relation catalog;
	SysScanDesc scan;
	HeapTuple tuple;
	bool may_have_keys = false;

	foreach_ptr (Member, member, group->members)
		may_have_keys |= member->rel->rd_rel->relhastriggers;
	if (!may_have_keys)
		return;

	catalog = table_open(ConstraintRelationId, AccessShareLock);
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_constraint key = (Form_pg_constraint) GETSTRUCT(tuple);
		Member *member = id_map_get(&group->by_oid, key->confrelid);

		if (key->contype != CONSTRAINT_FOREIGN || member == NULL ||
			key->conrelid == key->confrelid)
			continue;
		member->is_referenced = true;
		check_referrer(group, key->conrelid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/* Lock the sequences to restart.  As in SQL, the caller must own them. */
static List *
lock_sequences(const TableGroup *group)
{
	List *sequences = NIL;

	foreach_ptr (Member, member, group->members)
		sequences = list_concat(sequences, getOwnedSequences(member->relid));
	foreach_oid (relid, sequences)
	{
		LockRelationOid(relid, AccessExclusiveLock);
		if (!compat_owns_table(relid, group->ws->scope.caller))
			aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_SEQUENCE,
						   get_rel_name(relid));
	}
	return sequences;
}

/* Fire the BEFORE or the AFTER triggers of each table, as its owner. */
static void
fire_triggers(const TableGroup *group,
			  void (*fire)(EState *estate, ResultRelInfo *info))
{
	Workspace *ws = group->ws;

	foreach_ptr (Member, member, group->members)
	{
		Relation rel = member->rel;
		ResultRelInfo info;
		EState *estate;

		if (rel->trigdesc == NULL ||
			!(rel->trigdesc->trig_truncate_before_statement ||
			  rel->trigdesc->trig_truncate_after_statement))
			continue;
		owner_enter_table(&ws->scope, rel);
		use_replica_role(ws);
		estate = CreateExecutorState();
		InitResultRelInfo(&info, rel, 0, NULL, 0);
		estate->es_opened_result_relations = list_make1(&info);

		ws->firing_for = member->change;
		AfterTriggerBeginQuery();
		nested_writes_begin(ws);
		fire(estate, &info);
		AfterTriggerEndQuery(estate);
		nested_writes_end(ws);
		ws->firing_for = NULL;

		FreeExecutorState(estate);
		owner_leave(&ws->scope);
		CommandCounterIncrement();
	}
}

/* Would this server's subscribers be told of deletes as well as of TRUNCATE? */
static bool
publishes_deletes(Relation rel)
{
	PublicationDesc published;

	RelationBuildPublicationDesc(rel, &published);
	return published.pubactions.pubtruncate && published.pubactions.pubdelete &&
		   (OidIsValid(RelationGetReplicaIndex(rel)) ||
			rel->rd_rel->relreplident == REPLICA_IDENTITY_FULL);
}

static void
replace_storage(Relation rel)
{
	SubTransactionId subxact = GetCurrentSubTransactionId();

	/* A rollback would throw these files away in any case. */
	if (rel->rd_createSubid == subxact || compat_storage_subxact(rel) == subxact)
		heap_truncate_one_rel(rel);
	else
	{
		CheckTableForSerializableConflictIn(rel);
		compat_set_new_storage(rel);
		if (OidIsValid(rel->rd_rel->reltoastrelid))
		{
			Relation toast =
				table_open(rel->rd_rel->reltoastrelid, AccessExclusiveLock);

			compat_set_new_storage(toast);
			table_close(toast, NoLock);
		}
		compat_reindex(RelationGetRelid(rel), REINDEX_REL_PROCESS_TOAST,
					   &(ReindexParams){0});
	}
	pgstat_count_truncate(rel);
}

static void
empty_member(const TableGroup *group, Member *member)
{
	Relation rel = member->rel;

	/* A subscriber would refuse a TRUNCATE that leaves a referrer out. */
	member->by_delete = group->leaves_referrer_out && member->is_referenced &&
						RelationIsLogicallyLogged(rel) && publishes_deletes(rel);
	if (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		return;

	/* Rebuilding an index evaluates the constant parts of its expressions. */
	owner_enter_table(&group->ws->scope, rel);
	if (member->by_delete)
		(void) scan_rows(rel, true);
	else
		replace_storage(rel);
	owner_leave(&group->ws->scope);
}

/* Write the WAL record that logical decoding reports as one TRUNCATE. */
static void
log_truncate(const TableGroup *group, bool restart_identity)
{
	Oid *relids = palloc(list_length(group->members) * sizeof(Oid));
	xl_heap_truncate record = {.dbId = MyDatabaseId,
							   .flags = restart_identity ?
											XLH_TRUNCATE_RESTART_SEQS :
											0};

	foreach_ptr (const Member, member, group->members)
		if (RelationIsLogicallyLogged(member->rel) && !member->by_delete)
			relids[record.nrelids++] = member->relid;
	if (record.nrelids == 0)
		return;
	XLogBeginInsert();
	XLogRegisterData((char *) &record, SizeOfHeapTruncate);
	XLogRegisterData((char *) relids, record.nrelids * sizeof(Oid));
	XLogSetRecordFlags(XLOG_INCLUDE_ORIGIN);
	(void) XLogInsert(RM_HEAP_ID, XLOG_HEAP_TRUNCATE);
}

/*
 * Make a list of Truncations as one statement would.  The workspace must be
 * closed, and the privileges checked.
 */
void
truncate_tables(Workspace *ws, List *named, bool restart_identity)
{
	TableGroup group = {ws, .by_oid = {CurrentMemoryContext},
						.referrers = {CurrentMemoryContext}};
	List *sequences;

	Assert(ws->context == NULL);
	foreach_ptr (const Truncation, truncation, named)
		add_tree(&group, truncation);
	workspace_enter(ws);
	deferred_run_before_truncate(ws, &group.by_oid);
	workspace_close(ws);

	open_members(&group);
	CommandCounterIncrement();
	check_references(&group);
	sequences = restart_identity ? lock_sequences(&group) : NIL;

	fire_triggers(&group, ExecBSTruncateTriggers);
	foreach_ptr (Member, member, group.members)
	{
		workspace_step(ws);
		empty_member(&group, member);
	}
	foreach_oid (sequence, sequences)
		ResetSequence(sequence);
	log_truncate(&group, restart_identity);
	CommandCounterIncrement();
	fire_triggers(&group, ExecASTruncateTriggers);

	foreach_ptr (Member, member, group.members)
		table_close(member->rel, NoLock);
}
