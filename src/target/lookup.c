/*
 * lookup.c
 *		Match the source's names to ours: exactly, else by a unique match
 *		that ignores case.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_namespace.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "target/target.h"

static char *
fold(const char *name)
{
	return str_tolower(name, strlen(name), DEFAULT_COLLATION_OID);
}

bool
names_match_loosely(const char *a, const char *b)
{
	/* Most names differ in an ASCII character, and need not be folded. */
	for (int i = 0; (a[i] || b[i]) && !IS_HIGHBIT_SET(a[i] | b[i]); i++)
		if (pg_ascii_tolower(a[i]) != pg_ascii_tolower(b[i]))
			return false;
	return strcmp(fold(a), fold(b)) == 0;
}

/* The place of name among the candidates, which may hold NULLs; or -1. */
int
match_name(const char *name, const List *candidates)
{
	int match = -1;
	ListCell *cell;

	foreach (cell, candidates)
		if (lfirst(cell) && strcmp(name, lfirst(cell)) == 0)
			return foreach_current_index(cell);

	foreach (cell, candidates)
	{
		if (lfirst(cell) == NULL || !names_match_loosely(name, lfirst(cell)))
			continue;
		if (match >= 0)
			ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
					errmsg("name \"%s\" is ambiguous", name),
					errdetail("It matches both \"%s\" and \"%s\" when case is ignored.",
							  (char *) list_nth(candidates, match),
							  (char *) lfirst(cell)));
		match = foreach_current_index(cell);
	}
	return match;
}

/* Search pg_namespace, or the part of pg_class that is in a schema. */
static Oid
search_catalog(Oid catalog, Oid schema, const char *name)
{
	Relation rel = table_open(catalog, AccessShareLock);
	SysScanDesc scan = systable_beginscan(rel, InvalidOid, false, NULL, 0, NULL);
	List *names = NIL;
	List *oids = NIL;
	HeapTuple tuple;
	int match;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);
		Form_pg_namespace namespace = (Form_pg_namespace) GETSTRUCT(tuple);

		if (catalog == NamespaceRelationId)
		{
			names = lappend(names, pstrdup(NameStr(namespace->nspname)));
			oids = lappend_oid(oids, namespace->oid);
		}
		else if (class->relnamespace == schema && class->relkind != RELKIND_INDEX)
		{
			names = lappend(names, pstrdup(NameStr(class->relname)));
			oids = lappend_oid(oids, class->oid);
		}
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);

	match = match_name(name, names);
	return match < 0 ? InvalidOid : list_nth_oid(oids, match);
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
		oid = search_catalog(NamespaceRelationId, InvalidOid, schema);
	return OidIsValid(oid) ? list_make1_oid(oid) : NIL;
}

/* With no schema, use the search path.  InvalidOid if there is no match. */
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
		relid =
			search_catalog(RelationRelationId, list_nth_oid(schemas, i), name);
	return relid;
}
