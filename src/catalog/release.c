/*
 * release.c
 *		Whether the extension's SQL objects are those of this library.
 *
 * They differ from the installation of a new library until ALTER EXTENSION
 * UPDATE. Meanwhile nothing may use a stream, since its tables have an older
 * layout. Local writes to multiwriter tables, DDL and the views go on, so what
 * they read must work with every release's tables.
 */
#include "postgres.h"

#include "catalog/release.h"
#include "catalog/store.h"

const char *const library_version = LIBRARY_VERSION;

void
release_require_current(void)
{
	if (strcmp(store_version(), library_version) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("extension \"replapply\" is at version %s, but its library is version %s",
					   store_version(), library_version),
				errhint(
					"Run ALTER EXTENSION replapply UPDATE. If that has been done, reconnect, or restart the server if it preloads the library."));
}
