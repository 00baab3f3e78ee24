/*
 * extension.c
 *		The extension as it is installed in this database.
 *
 * Each backend caches this, the streams and the site's name.  A relcache
 * invalidation of replapply.stream tells it that any of them may have changed.
 *
 * From the installation of a new library until ALTER EXTENSION UPDATE, our
 * tables have an older layout, and nothing may use a stream.  Local writes to
 * multiwriter tables, DDL and the views go on, so the code that they run must
 * work with every release's tables.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/extension.h"

const char *const library_version = LIBRARY_VERSION;

static uint64 invalidations = 1;
static Oid watched_relid;

static struct
{
	uint64 read_at; /* the count of invalidations then */
	Oid owner;
	Oid schema;
	Oid private_schema;
	NameData version;
} extension;

static void
on_invalidation(Datum arg, Oid relid)
{
	if (!OidIsValid(relid) || relid == watched_relid)
		invalidations++;
}

/* Start listening for invalidations.  Called when the library is loaded. */
void
extension_init(void)
{
	CacheRegisterRelcacheCallback(on_invalidation, (Datum) 0);
}

/* Has our stream table been found, and not been invalidated since? */
static bool
is_known(void)
{
	return extension.read_at == invalidations && OidIsValid(watched_relid);
}

static void
refresh_extension(void)
{
	uint64 reading = invalidations;
	Relation rel;
	HeapTuple tuple;
	bool isnull;

	if (extension.read_at == reading)
		return;
	extension.private_schema = get_namespace_oid(PRIVATE_SCHEMA, true);
	watched_relid = get_relname_relid("stream", extension.private_schema);

	rel = table_open(ExtensionRelationId, AccessShareLock);
	tuple = get_catalog_object_by_oid(rel, Anum_pg_extension_oid,
									  get_extension_oid("replapply", false));
	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("extension \"replapply\" does not exist"));
	extension.owner = ((Form_pg_extension) GETSTRUCT(tuple))->extowner;
	extension.schema = ((Form_pg_extension) GETSTRUCT(tuple))->extnamespace;
	namestrcpy(&extension.version,
			   TextDatumGetCString(
				   heap_getattr(tuple, Anum_pg_extension_extversion,
								RelationGetDescr(rel), &isnull)));
	extension.read_at = reading;
	heap_freetuple(tuple);
	table_close(rel, AccessShareLock);
}

/* Return a number that changes whenever cached streams may be out of date. */
uint64
invalidation_count(void)
{
	refresh_extension();
	return invalidations;
}

/*
 * Like invalidation_count(), but usable outside a transaction.  It counts the
 * invalidations that the last transaction took in.
 */
uint64
invalidation_count_seen(void)
{
	return invalidations;
}

/* Return the role that owns the extension. */
Oid
extension_owner(void)
{
	refresh_extension();
	return extension.owner;
}

/* Return the schema of the repl_* functions. */
Oid
extension_schema(void)
{
	refresh_extension();
	return extension.schema;
}

/* Return the schema of our tables; InvalidOid once the extension is gone. */
Oid
extension_private_schema(void)
{
	return is_known() ? extension.private_schema :
						get_namespace_oid(PRIVATE_SCHEMA, true);
}

/* Do our tables have the layout that this library expects? */
bool
extension_is_current(void)
{
	refresh_extension();
	return strcmp(NameStr(extension.version), library_version) == 0;
}

/* Raise an error unless the SQL objects have the library's version. */
void
extension_require_current(void)
{
	if (!extension_is_current())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("extension \"replapply\" is at version %s, but its library is version %s",
					   NameStr(extension.version), library_version),
				errhint(
					"Run ALTER EXTENSION replapply UPDATE. If that has been done, reconnect, or restart the server if it preloads the library."));
}

/* Are our tables there?  A worker or a transaction can outlive the extension. */
bool
extension_exists(void)
{
	return is_known() ||
		   OidIsValid(get_relname_relid("stream", extension_private_schema()));
}

/* Make every backend read again what it has cached of our tables. */
void
extension_invalidate(void)
{
	CacheInvalidateRelcacheByRelid(
		get_relname_relid("stream", extension_private_schema()));
}
