/*
 * module.c
 *		Load the library, and the functions that its own tables and views
 *		call.
 */
#include "postgres.h"

#include "commands/event_trigger.h"
#include "utils/guc.h"

#include "catalog/extension.h"
#include "catalog/origin.h"
#include "catalog/pending.h"
#include "loader/loader.h"
#include "session/session.h"
#include "source/attach.h"
#include "source/worker.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

PG_FUNCTION_INFO_V1(replapply_library_version);
PG_FUNCTION_INFO_V1(replapply_flush);
PG_FUNCTION_INFO_V1(replapply_before_drop);
PG_FUNCTION_INFO_V1(replapply_options_changed);

/* Define the settings, and register the callbacks and the launcher. */
void
_PG_init(void)
{
	DefineCustomBoolVariable("replapply.shortcuts",
							 "Lets replapply write in bulk where nothing can tell.",
							 NULL, &shortcuts_enabled, true, PGC_USERSET, 0,
							 NULL, NULL, NULL);
	DefineCustomBoolVariable("replapply.always_use_sql",
							 "Writes ordinary tables as it does views and foreign tables, for testing.",
							 NULL, &always_use_sql, false, PGC_SUSET,
							 GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	DefineCustomIntVariable("replapply.clock_offset",
							"Shifts the clock that stamps multiwriter rows, for testing.",
							NULL, &clock_offset_ms, 0, INT_MIN, INT_MAX,
							PGC_SUSET, GUC_NOT_IN_SAMPLE | GUC_UNIT_MS, NULL,
							NULL, NULL);
	MarkGUCPrefixReserved("replapply");
	extension_init();
	origin_init();
	pending_init();
	library_is_preloaded = process_shared_preload_libraries_in_progress;
	if (library_is_preloaded)
		launcher_register();
}

/* Return the version of the library that this process has loaded. */
Datum
replapply_library_version(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(library_version));
}

/*
 * Store this transaction's positions and counters, so that SQL can read them.
 */
Datum
replapply_flush(PG_FUNCTION_ARGS)
{
	pending_flush();
	PG_RETURN_VOID();
}

/*
 * Invalidate every backend's caches.  This is a trigger on the cached tables.
 */
Datum
replapply_options_changed(PG_FUNCTION_ARGS)
{
	extension_invalidate();
	return PointerGetDatum(NULL);
}

/* Wait for each stream's users, as dropping it would, so as not to deadlock. */
static void
prepare_for_drop(void)
{
	session_require_none(NULL, "drop the extension");
	foreach_ptr (const char, stream, stream_names())
	{
		stream_lock(stream, STREAM_LOCK_EDIT, 0, ExclusiveLock);
		loads_pause(stream);
		worker_pause(stream);
		stream_lock(stream, STREAM_LOCK_USE, 0, ExclusiveLock);
		failed_warn_of_drop(stream);
		if (extension_is_current())
		{
			parked_warn_of_loss(stream);
			indexes_warn_of_loss(stream);
		}
	}

	/* Or it would end up in the tables of the next CREATE EXTENSION. */
	pending_flush();
	source_warn_of_all_slots();
}

/* Prepare the streams if DROP EXTENSION names us.  This is an event trigger. */
Datum
replapply_before_drop(PG_FUNCTION_ARGS)
{
	const DropStmt *drop;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo) || !superuser())
		PG_RETURN_NULL();
	drop = castNode(DropStmt, ((EventTriggerData *) fcinfo->context)->parsetree);
	if (list_member(drop->objects, makeString("replapply")))
		prepare_for_drop();
	PG_RETURN_NULL();
}
