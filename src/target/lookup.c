/*
 * lookup.c
 *		Match the source's names to ours: exactly, else by a unique match
 *		that ignores case.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "utils/formatting.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "id_map.h"
#include "target/target.h"

/* The objects whose schema and folded name have one hash. */
typedef struct Namesakes
{
	List *names;
	List *oids;
} Namesakes;

/*
 * A catalog's names by their folded form, which no index has.  Without it,
 * each table that is named in another case, or unknown, would cost a scan.
 */
typedef struct FoldedNames
{
	Oid catalog;
	int syscache; /* whose invalidations tell that it has changed */
	uint64 changes;
	uint64 changes_when_read;
	IdMap by_hash;
} FoldedNames;

static FoldedNames schema_names = {NamespaceRelationId, NAMESPACEOID, 1};
static FoldedNames relation_names = {RelationRelationId, RELOID, 1};

static char *
fold(const char *name)
{
	return str_tolower(name, strlen(name), DEFAULT_COLLATION_OID);
}

/* Are two names equal when case is ignored? */
bool
names_match_loosely(const char *a, const char *b)
{
	/* Most names differ in an ASCII character, and need not be folded. */
	for (int i = 0; (a[i] || b[i]) && !IS_HIGHBIT_SET(a[i] | b[i]); i++)
		if (pg_ascii_tolower(a[i]) != pg_ascii_tolower(b[i]))
			return false;
	return strcmp(fold(a), fold(b)) == 0;
}

/*
 * Return the index of the candidate that matches a name, or -1.  An exact match
 * wins; two that differ only in case are an error.  The list may hold NULLs.
 */
int
match_name(const char *name, const List *candidates)
{
	int match = -1;

	foreach_ptr (const char, candidate, candidates)
		if (candidate && strcmp(name, candidate) == 0)
			return foreach_current_index(candidate);

	foreach_ptr (const char, candidate, candidates)
	{
		if (candidate == NULL || !names_match_loosely(name, candidate))
			continue;
		if (match >= 0)
			ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
					errmsg("name \"%s\" is ambiguous", name),
					errdetail("It matches both \"%s\" and \"%s\" when case is ignored.",
							  (char *) list_nth(candidates, match), candidate));
		match = foreach_current_index(candidate);
	}
	return match;
}

/* Names in different schemas never share a hash. */
static uint64
hash_folded(Oid schema, const char *name)
{
	char *folded = fold(name);
	uint32 hash = hash_bytes((const unsigned char *) folded, strlen(folded));

	pfree(folded);
	return (uint64) schema << 32 | hash;
}

static void
add_name(FoldedNames *known, Oid schema, const char *name, Oid oid)
{
	MemoryContext previous = MemoryContextSwitchTo(known->by_hash.context);
	uint64 hash = hash_folded(schema, name);
	Namesakes *namesakes = id_map_get(&known->by_hash, hash);

	if (namesakes == NULL)
	{
		namesakes = palloc0(sizeof(Namesakes));
		id_map_put(&known->by_hash, hash, namesakes);
	}
	namesakes->names = lappend(namesakes->names, pstrdup(name));
	namesakes->oids = lappend_oid(namesakes->oids, oid);
	MemoryContextSwitchTo(previous);
}

static void
count_change(Datum arg, int syscache, uint32 hash)
{
	((FoldedNames *) DatumGetPointer(arg))->changes++;
}

static void
read_names(FoldedNames *known, Relation catalog)
{
	uint64 changes = known->changes;
	SysScanDesc scan;
	HeapTuple tuple;

	if (known->by_hash.context == NULL)
	{
		known->by_hash.context =
			context_create(CacheMemoryContext, "replapply folded names");
		CacheRegisterSyscacheCallback(known->syscache, count_change,
									  PointerGetDatum(known));
	}
	MemoryContextReset(known->by_hash.context);
	known->by_hash.hash = NULL;

	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);
		Form_pg_namespace namespace = (Form_pg_namespace) GETSTRUCT(tuple);

		if (known->catalog == NamespaceRelationId)
			add_name(known, InvalidOid, NameStr(namespace->nspname),
					 namespace->oid);
		else if (class->relkind != RELKIND_INDEX)
			add_name(known, class->relnamespace, NameStr(class->relname),
					 class->oid);
	}
	systable_endscan(scan);
	known->changes_when_read = changes;
}

/* Search pg_namespace, or the part of pg_class that is in a schema. */
static Oid
search_catalog(FoldedNames *known, Oid schema, const char *name)
{
	/* Taking the lock also takes in other sessions' DDL. */
	Relation catalog = table_open(known->catalog, AccessShareLock);
	const Namesakes *namesakes;
	int match;

	if (known->changes_when_read != known->changes)
		read_names(known, catalog);
	table_close(catalog, AccessShareLock);

	namesakes = id_map_get(&known->by_hash, hash_folded(schema, name));
	match = namesakes ? match_name(name, namesakes->names) : -1;
	return match < 0 ? InvalidOid : list_nth_oid(namesakes->oids, match);
}

static List *
schemas_to_search(const char *schema)
{
	Oid oid;

	if (schema == NULL)
		return fetch_search_path(true);
	if (strlen(schema) >= NAMEDATALEN)
		return NIL;
	oid = LookupNamespaceNoError(schema);
	if (!OidIsValid(oid))
		oid = search_catalog(&schema_names, InvalidOid, schema);
	return OidIsValid(oid) ? list_make1_oid(oid) : NIL;
}

/*
 * Find a table by name, in the search path if no schema is given.  Returns
 * InvalidOid if there is no match.  It takes no lock on the table.
 */
Oid
lookup_table(const char *schema, const char *name)
{
	List *schemas = schemas_to_search(schema);
	Oid relid = InvalidOid;

	if (strlen(name) >= NAMEDATALEN)
		return InvalidOid;
	for (int i = 0; i < list_length(schemas) && !OidIsValid(relid); i++)
		relid = get_relname_relid(name, list_nth_oid(schemas, i));
	for (int i = 0; i < list_length(schemas) && !OidIsValid(relid); i++)
		relid = search_catalog(&relation_names, list_nth_oid(schemas, i), name);
	return relid;
}

/* List a table's column names, with NULL for a dropped one.  This takes no lock. */
List *
column_names_by_number(Oid relid)
{
	List *names = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(
		tuple = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relid),
								Int16GetDatum(list_length(names) + 1))))
	{
		Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(tuple);

		names = lappend(names, column->attisdropped ?
								   NULL :
								   pstrdup(NameStr(column->attname)));
		ReleaseSysCache(tuple);
	}
	return names;
}

/*
 * The top of the table's partition tree, which may be the table itself.  A
 * source may name a partition in one change, and its root in another.
 */
Oid
root_table(Oid relid)
{
	return get_rel_relispartition(relid) ?
			   llast_oid(get_partition_ancestors(relid)) :
			   relid;
}

/* List a table and all its partitions, locking only the partitions. */
List *
table_and_partitions(Oid relid, LOCKMODE mode)
{
	return get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ?
			   find_all_inheritors(relid, mode, NULL) :
			   list_make1_oid(relid);
}
