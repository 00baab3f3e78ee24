/*
 * history.c
 *		repl_as_of(), and the event triggers that keep histories in step with DDL.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/event_trigger.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "api/args.h"
#include "apply/history.h"
#include "catalog/sql.h"
#include "schema/history_table.h"

PG_FUNCTION_INFO_V1(repl_as_of);
PG_FUNCTION_INFO_V1(replapply_follow_history);
PG_FUNCTION_INFO_V1(replapply_retire_history_column);

#define ROWS_PER_FETCH 100

/* clang-format off */
#define AS_OF_SQL \
	"SELECT %1$s FROM (SELECT DISTINCT ON (%2$s) * FROM %3$s" \
	" WHERE repl_order OPERATOR(pg_catalog.>=) $1 AND repl_order OPERATOR(pg_catalog.<) $2" \
	"  AND coalesce(repl_committed_at, repl_applied_at) OPERATOR(pg_catalog.<=) $3" \
	" ORDER BY %2$s, repl_order DESC) latest" \
	" WHERE repl_op OPERATOR(pg_catalog.<>) ALL ('{delete,truncate}')"
/* clang-format on */

static void
report_no_history(Oid relid, TimestampTz time, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("history of table %s does not cover %s",
				   qualified_name(relid), timestamptz_to_str(time)),
			errdetail_internal("%s", detail));
}

static bool
have_same_key(const HistoryPeriod *a, const HistoryPeriod *b)
{
	return strcmp(quote_list(a->key, quote_literal_cstr),
				  quote_list(b->key, quote_literal_cstr)) == 0;
}

/*
 * Find the period that a time is in, and the order at which its rows end.  A
 * change that committed in it may have been applied in a later one, which
 * therefore counts too while the key stays the same.
 */
static const HistoryPeriod *
period_at(Oid relid, TimestampTz time, int64 *end_order)
{
	/* A period is of use only to a snapshot that sees its first rows. */
	List *periods = history_periods(relid, IsolationUsesXactSnapshot() ?
											   GetActiveSnapshot() :
											   NULL);
	const HistoryPeriod *found = NULL;
	const HistoryPeriod *next = NULL;

	if (periods == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s keeps no history", qualified_name(relid)),
				get_rel_relispartition(relid) ?
					errhint(
						"A partition's history is that of its partitioned table.") :
					errhint("Begin one with repl_keep_history()."));
	*end_order = PG_INT64_MAX;
	foreach_ptr (const HistoryPeriod, period, periods)
	{
		if (period->began_at > time && next == NULL)
			next = period;
		if (period->began_at <= time)
			found = period;
		else if (found && period->table == found->table &&
				 !have_same_key(period, found))
			*end_order = Min(*end_order, period->first_order);
	}
	if (found == NULL)
		report_no_history(relid, time,
						  psprintf("It began at %s.",
								   timestamptz_to_str(
									   ((HistoryPeriod *) linitial(periods))
										   ->began_at)));
	else if (found->ended_at != 0 && found->ended_at <= time && next &&
			 next->first_order == found->first_order)
		report_no_history(relid, time,
						  psprintf("A load stood in for the changes from %s until %s.",
								   pstrdup(timestamptz_to_str(found->ended_at)),
								   pstrdup(timestamptz_to_str(next->began_at))));
	else if (found->ended_at != 0 && found->ended_at <= time)
		report_no_history(relid, time,
						  psprintf("It was ended at %s.",
								   timestamptz_to_str(found->ended_at)));
	return found;
}

/* A select list with an item for each attribute of the table, dropped or not. */
static char *
select_list(Oid relid, Oid table)
{
	Relation rel = table_open(relid, AccessShareLock);
	const Target *target = target_describe_columns(rel);
	StringInfoData list;

	table_close(rel, NoLock);
	initStringInfo(&list);
	for (int i = 0; i < target->ncolumns; i++)
	{
		const Column *column = &target->columns[i];

		if (column->visible)
			(void) history_column_for(table, column->name, column->base_type);
		appendStringInfo(&list, "%s%s", i > 0 ? ", " : "",
						 column->visible ? quote_identifier(column->name) :
										   "NULL");
	}
	return list.data;
}

static char *
quoted_name(const char *name)
{
	return pstrdup(quote_identifier(name));
}

static void
return_rows(ReturnSetInfo *result, Portal cursor)
{
	Datum *values = palloc(cursor->tupDesc->natts * sizeof(Datum));
	bool *nulls = palloc(cursor->tupDesc->natts);

	do
	{
		SPI_cursor_fetch(cursor, true, ROWS_PER_FETCH);
		for (uint64 i = 0; i < SPI_processed; i++)
		{
			heap_deform_tuple(SPI_tuptable->vals[i], SPI_tuptable->tupdesc,
							  values, nulls);
			tuplestore_putvalues(result->setResult, result->setDesc, values,
								 nulls);
		}
		SPI_freetuptable(SPI_tuptable);
	} while (SPI_processed > 0);
}

/* Return a table's rows as they were at a time, read with the caller's rights. */
Datum
repl_as_of(PG_FUNCTION_ARGS)
{
	Oid relid = get_typ_typrelid(get_fn_expr_argtype(fcinfo->flinfo, 0));
	Datum time = required_argument(fcinfo, 1, "at");
	const HistoryPeriod *period;
	int64 end_order;
	char *sql;
	Portal cursor;

	if (!OidIsValid(relid) || get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("first argument must be of a table's row type"),
				errhint("Write NULL::t for a table t."));
	LockRelationOid(relid, AccessShareLock);
	period = period_at(relid, DatumGetTimestampTz(time), &end_order);
	LockRelationOid(period->table, AccessShareLock);
	sql = psprintf(AS_OF_SQL, select_list(relid, period->table),
				   quote_list(period->key, quoted_name),
				   qualified_name(period->table));

	InitMaterializedSRF(fcinfo, 0);
	SPI_connect();
	cursor =
		SPI_cursor_open_with_args(NULL, sql, 3,
								  (Oid[]){INT8OID, INT8OID, TIMESTAMPTZOID},
								  (Datum[]){Int64GetDatum(period->first_order),
											Int64GetDatum(end_order), time},
								  NULL, false, CURSOR_OPT_NO_SCROLL);
	return_rows((ReturnSetInfo *) fcinfo->resultinfo, cursor);
	SPI_cursor_close(cursor);
	SPI_finish();
	return (Datum) 0;
}

/* Keep histories in step with DDL.  This is an event trigger. */
Datum
replapply_follow_history(PG_FUNCTION_ARGS)
{
	const EventTriggerData *event = (EventTriggerData *) fcinfo->context;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		PG_RETURN_NULL();
	if (strcmp(event->event, "ddl_command_end") == 0)
		history_after_ddl(event->parsetree);
	else
		history_before_ddl(event->parsetree);
	PG_RETURN_NULL();
}

/* Keep a dropped column's values in a history table.  An event trigger calls it. */
Datum
replapply_retire_history_column(PG_FUNCTION_ARGS)
{
	history_table_retire(PG_GETARG_OID(0), text_argument(fcinfo, 1));
	PG_RETURN_VOID();
}
