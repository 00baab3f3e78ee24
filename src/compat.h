/*
 * compat.h
 *		Every difference between PostgreSQL 15, 16, 17 and 18.
 */
#ifndef REPLAPPLY_COMPAT_H
#define REPLAPPLY_COMPAT_H

#include "access/genam.h"
#include "access/tableam.h"
#include "catalog/pg_class.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "common/jsonapi.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "utils/acl.h"
#include "utils/rel.h"

#if PG_VERSION_NUM < 150000
#error "replapply needs PostgreSQL 15 or later"
#endif

/* What PostgreSQL 16 changed.  SINCE_16() adds arguments to a call. */
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define SINCE_16(...) , __VA_ARGS__
typedef TU_UpdateIndexes IndexesToUpdate;
#define compat_owns_table(relid, role) \
	object_ownercheck(RelationRelationId, relid, role)
#define compat_schema_aclcheck(schema, role, mode) \
	object_aclcheck(NamespaceRelationId, schema, role, mode)
#define compat_can_set_role(member, role) member_can_set_role(member, role)
#define compat_set_new_storage(rel) \
	RelationSetNewRelfilenumber(rel, (rel)->rd_rel->relpersistence)
#define compat_storage_subxact(rel) ((rel)->rd_newRelfilelocatorSubid)
#define compat_storage_of(rel) ((rel)->rd_locator)
#define compat_backend_status(index) pgstat_get_local_beentry_by_index(index)
#define compat_indexed_columns(rel) \
	bms_join(RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_HOT_BLOCKING), \
			 RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_SUMMARIZED))
#else
#define SINCE_16(...)
typedef bool IndexesToUpdate;
#define compat_owns_table(relid, role) pg_class_ownercheck(relid, role)
#define compat_schema_aclcheck(schema, role, mode) \
	pg_namespace_aclcheck(schema, role, mode)
#define compat_can_set_role(member, role) is_member_of_role(member, role)
#define compat_set_new_storage(rel) \
	RelationSetNewRelfilenode(rel, (rel)->rd_rel->relpersistence)
#define compat_storage_subxact(rel) ((rel)->rd_newRelfilenodeSubid)
#define compat_storage_of(rel) ((rel)->rd_node)
#define compat_backend_status(index) pgstat_fetch_stat_local_beentry(index)
#define compat_indexed_columns(rel) \
	RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_ALL)
#endif

/* What PostgreSQL 17 changed.  SINCE_17() adds arguments to a call. */
#if PG_VERSION_NUM >= 170000
#define SINCE_17(...) , __VA_ARGS__
#define compat_json_lexer(data, len, unescape) \
	makeJsonLexContextCstringLen(NULL, data, len, GetDatabaseEncoding(), \
								 unescape)
#define compat_reindex(relid, flags, params) \
	reindex_relation(NULL, relid, flags, params)
#define compat_lasting_event_set(count) CreateWaitEventSet(NULL, count)
#define compat_end_index_inserts(index, info) index_insert_cleanup(index, info)
#define compat_sets_expression(command) ((command)->subtype == AT_SetExpression)
#else
#define SINCE_17(...)
#define compat_json_lexer(data, len, unescape) \
	makeJsonLexContextCstringLen(unconstify(char *, data), len, \
								 GetDatabaseEncoding(), unescape)
#define INTERVAL_NOT_FINITE(interval) false
#define compat_reindex(relid, flags, params) \
	reindex_relation(relid, flags, params)
#define compat_lasting_event_set(count) \
	CreateWaitEventSet(TopMemoryContext, count)
#define compat_end_index_inserts(index, info) ((void) 0)
#define compat_sets_expression(command) false
#endif

/* What PostgreSQL 18 changed.  SINCE_18() adds arguments to a call. */
#if PG_VERSION_NUM >= 180000
#define SINCE_18(...) , __VA_ARGS__
#define COMPAT_MAX_ORIGINS "max_active_replication_origins"

/* A column that is NOT NULL NOT VALID may still hold NULLs. */
#define compat_has_no_nulls(desc, i) \
	(TupleDescCompactAttr(desc, i)->attnullability == ATTNULLABLE_VALID)
#else
#define SINCE_18(...)
#define ATTRIBUTE_GENERATED_VIRTUAL 'v'
#define COMPAT_MAX_ORIGINS "max_replication_slots"
#define compat_has_no_nulls(desc, i) (TupleDescAttr(desc, i)->attnotnull)
#endif

#define compat_index_beginscan(rel, index, snapshot, nkeys) \
	index_beginscan(rel, index, snapshot SINCE_18(NULL), nkeys, 0)
#define compat_before_update_triggers(estate, epq, info, tid, old, slot) \
	ExecBRUpdateTriggers(estate, epq, info, tid, old, slot SINCE_16(NULL), \
						 NULL SINCE_18(false))
#define compat_before_delete_triggers(estate, epq, info, tid, old) \
	ExecBRDeleteTriggers(estate, epq, info, tid, old, \
						 NULL SINCE_16(NULL, NULL) SINCE_18(false))

/*
 * Make rel the only entry of an executor's range table, and return the address
 * of its set of updated columns.
 */
static inline Bitmapset **
compat_init_range_table(EState *estate, Relation rel, Bitmapset *columns)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

#if PG_VERSION_NUM >= 160000
	List *permissions = NIL;
	RTEPermissionInfo *holder;
#else
	RangeTblEntry *holder = rte;
#endif

	rte->rtekind = RTE_RELATION;
	rte->relid = RelationGetRelid(rel);
	rte->relkind = rel->rd_rel->relkind;
	rte->rellockmode = RowExclusiveLock;
#if PG_VERSION_NUM >= 160000
	holder = addRTEPermissionInfo(&permissions, rte);
#endif
	holder->updatedCols = columns;
	ExecInitRangeTable(estate, list_make1(rte) SINCE_16(permissions)
								   SINCE_18(bms_make_singleton(1)));
	return &holder->updatedCols;
}

#endif
