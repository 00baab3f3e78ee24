/*
 * site.c
 *		The name of this database among the sites that write a table.
 *
 * A site counts its changes under its name. A copy of the database would count
 * from an earlier state, so the name is void there, and cannot be taken again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"

#include "catalog/extension.h"
#include "catalog/site.h"
#include "catalog/store.h"

enum
{
	COL_NAME,
	COL_DATABASE
};

/* Return this site's name, or NULL.  The next call may overwrite the string. */
const char *
site_name(void)
{
	static char name[MAX_SITE_BYTES + 1];
	static uint64 read_at;
	uint64 invalidations = invalidation_count();

	if (unlikely(invalidations != read_at))
	{
		StoreScan scan;

		name[0] = '\0';
		store_scan_begin(&scan, "site", AccessShareLock, 0, NULL);
		while (store_scan_next(&scan))
		{
			if (DatumGetObjectId(scan.values[COL_DATABASE]) == MyDatabaseId)
				text_to_cstring_buffer(DatumGetTextPP(scan.values[COL_NAME]),
									   name, sizeof(name));
		}
		store_scan_end(&scan);
		read_at = invalidations;
	}
	return name[0] ? name : NULL;
}

/* Return a copy of this site's name, or raise an error if it has none. */
Span
site_require(void)
{
	const char *name = site_name();

	if (unlikely(name == NULL))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this database has no site name"),
				errdetail(
					"Multiwriter tables need one. A restored or copied database does not keep its original's."),
				errhint(
					"Call repl_set_site() with a name that no site has had."));
	return span_of(pstrdup(name));
}

/* Return a site's name in lower case, or raise an error if it is not valid. */
char *
site_normal_name(const char *given)
{
	char *name = pstrdup(given);
	int len = 0;

	while (is_site_character(
		name[len] = (char) pg_ascii_tolower((unsigned char) name[len])))
		len++;
	if (len == 0 || len > MAX_SITE_BYTES || name[len] != '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid site name \"%s\"", given),
				errdetail("A site's name has 1 to %d ASCII letters, digits, underscores, hyphens and dots.",
						  MAX_SITE_BYTES));
	return name;
}

/* Give this database a site name that it has never had, or its current one. */
void
site_set(const char *given)
{
	char *name = site_normal_name(given);
	const char *current;

	LockRelationOid(store_relid("site"), ShareRowExclusiveLock);
	current = site_name();
	if (current && strcmp(current, name) == 0)
		return;
	if (sql_any("SELECT FROM replapply.site WHERE name = $1", name))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("site name \"%s\" has been used before", name),
				errdetail(
					"This database had it, or the one that it was restored or copied from. Other sites may know later changes under it."),
				errhint("Choose a name that no site has had."));
	if ((current = site_name()) != NULL)
		ereport(NOTICE, errmsg("site \"%s\" is now \"%s\"", current, name));
	sql_run("WITH former AS (UPDATE replapply.site SET database = 0) INSERT INTO replapply.site VALUES ($1, $2::oid)",
			name, oid_text(MyDatabaseId));
}
