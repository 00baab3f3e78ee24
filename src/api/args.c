/*
 * args.c
 *		Read the arguments of SQL-callable functions.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "compat.h"

/* Return argument n, or raise an error if it is NULL. */
Datum
required_argument(FunctionCallInfo fcinfo, int n, const char *name)
{
	if (PG_ARGISNULL(n))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", name));
	return PG_GETARG_DATUM(n);
}

/*
 * Return the number of the argument with that name, or -1 if the SQL function
 * has none.  An older release's function lacks the later ones.
 */
int
argument_named(FunctionCallInfo fcinfo, const char *name)
{
	HeapTuple function =
		SearchSysCache1(PROCOID, ObjectIdGetDatum(fcinfo->flinfo->fn_oid));
	Oid *types;
	char **names;
	char *modes;
	int n;

	if (!HeapTupleIsValid(function))
		elog(ERROR, "cache lookup failed for function %u",
			 fcinfo->flinfo->fn_oid);
	n = get_func_arg_info(function, &types, &names, &modes) - 1;
	ReleaseSysCache(function);
	Assert(modes == NULL && names != NULL);
	while (n >= 0 && strcmp(names[n], name) != 0)
		n--;
	return n;
}

/* Return a text argument as a string, or NULL for SQL's NULL. */
char *
text_argument(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(n));
}

/* Return when argument n, a timeout, runs out; DT_NOEND if it is NULL. */
TimestampTz
deadline_argument(FunctionCallInfo fcinfo, int n, TimestampTz began)
{
	return PG_ARGISNULL(n) ? DT_NOEND :
							 DatumGetTimestampTz(
								 DirectFunctionCall2(timestamptz_pl_interval,
													 TimestampTzGetDatum(began),
													 PG_GETARG_DATUM(n)));
}

/* Return argument n, which must be a valid name for a stream. */
char *
stream_argument(FunctionCallInfo fcinfo, int n)
{
	char *name = TextDatumGetCString(required_argument(fcinfo, n, "stream"));

	if (name[0] == '\0' || strlen(name) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid stream name \"%s\"", name),
				errdetail("A stream's name has 1 to %d bytes.", NAMEDATALEN - 1));
	return name;
}

/*
 * Take apart argument n, an array of any type, and return the number of its
 * elements.  A NULL array has none.
 */
int
array_argument(FunctionCallInfo fcinfo, int n, Datum **values, bool **nulls)
{
	ArrayType *array;
	int16 length;
	bool by_value;
	char alignment;
	int count;

	if (PG_ARGISNULL(n))
		return 0;
	array = PG_GETARG_ARRAYTYPE_P(n);
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment,
					  values, nulls, &count);
	return count;
}

/*
 * Lock the table that the first argument, "target", names, and return its OID.
 * The current user must own it.
 */
Oid
owned_table_argument(FunctionCallInfo fcinfo, LOCKMODE lockmode)
{
	Oid relid = DatumGetObjectId(required_argument(fcinfo, 0, "target"));

	if (get_rel_name(relid) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	if (!compat_owns_table(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER,
					   get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));
	LockRelationOid(relid, lockmode);
	return relid;
}

/* Return the stream that the first argument names.  The caller must own it. */
const Stream *
owned_stream_argument(FunctionCallInfo fcinfo)
{
	const Stream *stream = stream_get(stream_argument(fcinfo, 0));

	stream_require_owner(stream);
	return stream;
}

/* Like owned_stream_argument(), but also lock the stream against other edits. */
const Stream *
edit_stream(FunctionCallInfo fcinfo)
{
	const char *name = owned_stream_argument(fcinfo)->name;

	PreventCommandIfReadOnly("a change to a stream");
	stream_lock(name, STREAM_LOCK_EDIT, 0, ExclusiveLock);
	return stream_get(name);
}

/* Form the result of a function that returns one row. */
Datum
result_tuple(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	FmgrInfo *call = fcinfo->flinfo;

	if (call->fn_extra == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(call->fn_mcxt);
		TupleDesc desc;

		if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
			elog(ERROR, "return type must be a row type");
		call->fn_extra = BlessTupleDesc(desc);
		MemoryContextSwitchTo(previous);
	}
	return HeapTupleGetDatum(heap_form_tuple(call->fn_extra, values, nulls));
}

/* Set a jsonb column of a result from JSON text, or to NULL. */
void
set_jsonb(Datum *values, bool *nulls, int column, const char *json)
{
	nulls[column] = json == NULL;
	if (json)
		values[column] = DirectFunctionCall1(jsonb_in, CStringGetDatum(json));
}

/* Connect to SPI for a procedure that commits as it goes. */
void
begin_procedure(FunctionCallInfo fcinfo, const char *name)
{
	PreventCommandIfReadOnly(name);
	if (fcinfo->context == NULL || !IsA(fcinfo->context, CallContext) ||
		castNode(CallContext, fcinfo->context)->atomic || IsSubTransaction())
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("%s cannot run inside a transaction block", name),
				errdetail("It commits as it goes."),
				errhint("Send CALL as a statement of its own, in autocommit."));
	SPI_connect_ext(SPI_OPT_NONATOMIC);
}
