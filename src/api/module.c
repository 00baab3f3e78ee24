/*
 * module.c
 *		Load the library, and the functions that its own tables and views
 *		call.
 */
#include "postgres.h"

#include "commands/event_trigger.h"
#include "commands/trigger.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/inval.h"

#include "session/session.h"
#include "catalog/failed.h"
#include "catalog/origin.h"
#include "catalog/pending.h"
#include "catalog/release.h"
#include "catalog/store.h"
#include "source/attach.h"
#include "source/worker.h"
#include "storage/workspace.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

PG_FUNCTION_INFO_V1(replapply_library_version);
PG_FUNCTION_INFO_V1(replapply_flush);
PG_FUNCTION_INFO_V1(replapply_before_drop);
PG_FUNCTION_INFO_V1(replapply_options_changed);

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
	store_init();
	origin_init();
	pending_init();
	library_is_preloaded = process_shared_preload_libraries_in_progress;
	if (library_is_preloaded)
		launcher_register();
}

Datum
replapply_library_version(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(library_version));
}

Datum
replapply_flush(PG_FUNCTION_ARGS)
{
	pending_flush();
	PG_RETURN_VOID();
}

Datum
replapply_options_changed(PG_FUNCTION_ARGS)
{
	CacheInvalidateRelcacheByRelid(store_relid("stream"));
	return PointerGetDatum(NULL);
}

/* Wait for each stream's users, as dropping it would, so as not to deadlock. */
static void
prepare_for_drop(void)
{
	StoreResult streams =
		store_sql("SELECT name FROM replapply.streams ORDER BY name <> $1, name",
				  DEFAULT_STREAM);

	session_require_none(NULL, "drop the extension");
	for (uint64 i = 0; i < streams.nrows; i++)
	{
		stream_lock(streams.rows[i][0], STREAM_LOCK_EDIT, 0, ExclusiveLock);
		worker_pause(streams.rows[i][0]);
		stream_lock(streams.rows[i][0], STREAM_LOCK_USE, 0, ExclusiveLock);
		failed_warn_of_drop(streams.rows[i][0]);
	}

	/* Or it would end up in the tables of the next CREATE EXTENSION. */
	pending_flush();
	source_warn_of_all_slots();
}

Datum
replapply_before_drop(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo) || !superuser())
		PG_RETURN_NULL();
	foreach (cell, castNode(DropStmt,
							((EventTriggerData *) fcinfo->context)->parsetree)
					   ->objects)
		if (strcmp(strVal(lfirst(cell)), "replapply") == 0)
			prepare_for_drop();
	PG_RETURN_NULL();
}
