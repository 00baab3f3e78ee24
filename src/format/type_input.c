/*
 * type_input.c
 *		Call a type's own functions on a value that the source sent.
 *
 * Some report a bad value as an internal error or a protocol violation, which
 * would stop the stream instead of going to the failure queue.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/lsyscache.h"

#include "format/type_input.h"

static void
blame_value(void *sqlstate)
{
	if (geterrcode() == ERRCODE_INTERNAL_ERROR ||
		geterrcode() == ERRCODE_PROTOCOL_VIOLATION)
		errcode(*(const int *) sqlstate);
}

/*
 * Call a type's input function, or a function that calls one, so that a bad
 * value is always reported as a data error.
 */
Datum
type_input_call(FmgrInfo *function, Datum arg1, Datum arg2, Datum arg3)
{
	int sqlstate = ERRCODE_INVALID_TEXT_REPRESENTATION;
	ErrorContextCallback blame = {error_context_stack, blame_value, &sqlstate};
	Datum value;

	error_context_stack = &blame;
	value = FunctionCall3(function, arg1, arg2, arg3);
	error_context_stack = blame.previous;
	return value;
}

/*
 * Read a binary value with the receive function of the type that it was sent
 * as.
 */
Datum
field_receive(const Field *field, int32 typmod)
{
	int sqlstate = ERRCODE_INVALID_BINARY_REPRESENTATION;
	ErrorContextCallback blame = {error_context_stack, blame_value, &sqlstate};
	StringInfoData buffer;
	Oid function;
	Oid param;
	Datum value;

	Assert(field->kind == VALUE_BINARY);
	initStringInfo(&buffer);
	appendBinaryStringInfo(&buffer, field->value.data, field->value.len);
	getTypeBinaryInputInfo(field->type, &function, &param);
	error_context_stack = &blame;
	value = OidReceiveFunctionCall(function, &buffer, param, typmod);
	error_context_stack = blame.previous;
	if (buffer.cursor != buffer.len)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("incorrect binary data format"));
	return value;
}
