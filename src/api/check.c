/*
 * check.c
 *		repl_check().
 */
#include "postgres.h"

#include "funcapi.h"

#include "api/args.h"
#include "check/check.h"

PG_FUNCTION_INFO_V1(repl_check);

typedef struct Findings
{
	MemoryContext context;
	List *rows;
} Findings;

/* Kept in memory, since a tuplestore's file would go with a subtransaction. */
static void
add_finding(Checker *checker, Oid relid, const char *severity,
			const char *problem, const char *hint)
{
	Findings *findings = checker->report_to;
	MemoryContext previous = MemoryContextSwitchTo(findings->context);
	Datum *values = palloc(4 * sizeof(Datum));

	values[0] = ObjectIdGetDatum(relid);
	values[1] = CStringGetTextDatum(severity);
	values[2] = CStringGetTextDatum(problem);
	values[3] = hint ? CStringGetTextDatum(hint) : (Datum) 0;
	findings->rows = lappend(findings->rows, values);
	MemoryContextSwitchTo(previous);
}

Datum
repl_check(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Findings findings = {CurrentMemoryContext};
	Checker checker = {stream_get(stream_argument(fcinfo, 0)),
					   .report = add_finding, .report_to = &findings};
	ListCell *cell;

	stream_require_owner(checker.stream);
	require_argument(fcinfo, 1, "max_slot_wal");
	checker.max_slot_wal =
		DatumGetInt64(DirectFunctionCall1(pg_size_bytes, PG_GETARG_DATUM(1)));
	InitMaterializedSRF(fcinfo, 0);
	check_stream(&checker);

	foreach (cell, findings.rows)
	{
		Datum *values = lfirst(cell);
		bool nulls[] = {values[0] == (Datum) 0, false, false,
						values[3] == (Datum) 0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
