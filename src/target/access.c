/*
 * access.c
 *		Tell whether a relation can be written, and whether that takes SQL.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_namespace.h"
#include "executor/spi.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "compat.h"
#include "target/target.h"

#define CITUS_CATALOG "pg_dist_partition"

/* Is it one of the extension's own tables? */
bool
is_own_table(Oid relid)
{
	return get_rel_namespace(relid) == extension_private_schema();
}

/* Is it one of the extension's internal functions? */
bool
is_own_function(Oid function)
{
	return function >= FirstGenbkiObjectId &&
		   get_func_namespace(function) == extension_private_schema();
}

/*
 * Does another extension's catalog list the table, by logicalrelid or by
 * schema_name and table_name?  It is read without SQL, so that a view with the
 * catalog's name cannot run code.
 */
static bool
listed_in(const char *schema, const char *catalog, Relation rel)
{
	Oid relid = get_relname_relid(catalog, get_namespace_oid(schema, true));
	Relation listing;
	SysScanDesc scan;
	HeapTuple tuple;
	bool listed = false;

	if (!OidIsValid(relid) || get_rel_relkind(relid) != RELKIND_RELATION)
		return false;
	listing = table_open(relid, AccessShareLock);
	scan = systable_beginscan(listing, InvalidOid, false, GetActiveSnapshot(),
							  0, NULL);
	while (!listed && HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		const char *names[] = {"logicalrelid", "schema_name", "table_name"};
		char *values[lengthof(names)];

		for (int i = 0; i < (int) lengthof(names); i++)
		{
			int attnum = SPI_fnumber(listing->rd_att, names[i]);

			values[i] =
				attnum > 0 ? SPI_getvalue(tuple, listing->rd_att, attnum) : NULL;
		}
		if (values[0])
			listed = strcmp(values[0],
							type_print(REGCLASSOID,
									   ObjectIdGetDatum(rel->rd_id))) == 0;
		else if (values[1] && values[2])
			listed = strcmp(values[2], RelationGetRelationName(rel)) == 0 &&
					 strcmp(values[1],
							get_namespace_name(RelationGetNamespace(rel))) == 0;
	}
	systable_endscan(scan);
	table_close(listing, AccessShareLock);
	return listed;
}

/*
 * Name the extension that keeps the table's rows elsewhere; NULL if none does.
 */
const char *
storage_manager(Relation rel)
{
	if (listed_in("pg_catalog", CITUS_CATALOG, rel))
		return "Citus";
	return listed_in("_timescaledb_catalog", "hypertable", rel) ? "TimescaleDB" :
																  NULL;
}

/* Would a write through the executor miss the place where the rows are? */
bool
needs_sql(Relation rel)
{
	return rel->rd_rel->relkind == RELKIND_VIEW ||
		   rel->rd_rel->relkind == RELKIND_FOREIGN_TABLE ||
		   storage_manager(rel) != NULL;
}

/* May this transaction have written rows that another server commits? */
bool
transaction_writes_remotely(void)
{
	Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	bool is_remote =
		OidIsValid(get_relname_relid(CITUS_CATALOG, PG_CATALOG_NAMESPACE));
	HeapTuple tuple;

	while (!is_remote && HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		LOCKTAG tag;

		SET_LOCKTAG_RELATION(tag, MyDatabaseId,
							 ((Form_pg_foreign_table) GETSTRUCT(tuple))->ftrelid);
		is_remote = LockHeldByMe(&tag, RowExclusiveLock SINCE_17(false)) ||
					LockHeldByMe(&tag, AccessExclusiveLock SINCE_17(false));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return is_remote;
}

/* Refuse what a write would damage, or what cannot be written. */
void
check_writable(Relation rel)
{
	const char *name = RelationGetRelationName(rel);
	char kind = rel->rd_rel->relkind;

	if (IsSystemRelation(rel) || IsCatalogNamespace(RelationGetNamespace(rel)) ||
		RelationGetRelid(rel) < FirstNormalObjectId ||
		RelationGetNamespace(rel) == extension_private_schema())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied: \"%s\" is a system catalog", name));
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE &&
		kind != RELKIND_FOREIGN_TABLE && kind != RELKIND_VIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot apply changes to relation \"%s\"", name),
				errdetail_relkind_not_supported(kind));
	if (RELATION_IS_OTHER_TEMP(rel))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot access temporary tables of other sessions"));
}

/* Is the node a call of the public function of ours that has this name? */
bool
calls_own_function(const Node *node, const char *name)
{
	Oid function =
		IsA(node, FuncExpr) ? ((const FuncExpr *) node)->funcid : InvalidOid;

	return OidIsValid(function) &&
		   get_func_namespace(function) == extension_schema() &&
		   strcmp(get_func_name(function), name) == 0;
}
