/*
 * args.h
 *		Read the arguments of SQL-callable functions.
 */
#ifndef REPLAPPLY_API_ARGS_H
#define REPLAPPLY_API_ARGS_H

#include "fmgr.h"
#include "storage/lockdefs.h"
#include "utils/array.h"

#include "catalog/stream.h"

extern void require_argument(FunctionCallInfo fcinfo, int n, const char *name);
extern int argument_named(FunctionCallInfo fcinfo, const char *name);
extern char *text_argument(FunctionCallInfo fcinfo, int n);
extern char *stream_argument(FunctionCallInfo fcinfo, int n);
extern int array_elements(ArrayType *array, Datum **values, bool **nulls);
extern Oid owned_table_argument(FunctionCallInfo fcinfo, LOCKMODE lockmode);
extern const Stream *edit_stream(const char *name);
extern void begin_procedure(FunctionCallInfo fcinfo, const char *name);
extern void set_jsonb(Datum *values, bool *nulls, int column, const char *json);
extern Datum result_tuple(FunctionCallInfo fcinfo, Datum *values, bool *nulls);

#endif
