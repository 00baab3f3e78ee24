/*
 * module.c
 *		Load the library, and the functions that its own tables and views
 *		call.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "fmgr.h"
#include "utils/inval.h"

#include "catalog/pending.h"
#include "catalog/store.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

PG_FUNCTION_INFO_V1(replapply_flush);
PG_FUNCTION_INFO_V1(replapply_options_changed);

void
_PG_init(void)
{
	store_init();
	pending_init();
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
