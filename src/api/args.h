/*
 * args.h
 *		Read the arguments of SQL-callable functions.
 */
#ifndef REPLAPPLY_API_ARGS_H
#define REPLAPPLY_API_ARGS_H

#include "fmgr.h"

#include "catalog/stream.h"

/* args.c */
extern Datum required_argument(FunctionCallInfo fcinfo, int n, const char *name);
extern int argument_named(FunctionCallInfo fcinfo, const char *name);
extern char *text_argument(FunctionCallInfo fcinfo, int n);
extern TimestampTz deadline_argument(FunctionCallInfo fcinfo, int n,
									 TimestampTz began);
extern char *stream_argument(FunctionCallInfo fcinfo, int n);
extern int array_argument(FunctionCallInfo fcinfo, int n, Datum **values,
						  bool **nulls);
extern Oid owned_table_argument(FunctionCallInfo fcinfo, LOCKMODE lockmode);
extern const Stream *owned_stream_argument(FunctionCallInfo fcinfo);
extern const Stream *edit_stream(FunctionCallInfo fcinfo);
extern void set_jsonb(Datum *values, bool *nulls, int column, const char *json);
extern Datum result_tuple(FunctionCallInfo fcinfo, Datum *values, bool *nulls);
extern void begin_procedure(FunctionCallInfo fcinfo, const char *name);

/* load.c */
extern bool stream_has_worker(const char *name);
extern void require_nothing_blocked(const char *stream);

/* multiwriter.c */
extern void enable_multiwriter(Oid relid, const List *rules);

/* rule_args.c */
extern List *rules_from_arguments(FunctionCallInfo fcinfo, const List *current);

/* A change to a stored set of options. */
typedef struct OptionEdit
{
	Options given;
	bool resets[OPTION_COUNT];
	char *added;   /* a JSON object */
	char *removed; /* an array of names */
} OptionEdit;

/* option_args.c */
extern OptionEdit option_edit_from_arguments(FunctionCallInfo fcinfo, int scope);
extern OptionEdit option_edit_from_names(FunctionCallInfo fcinfo, int n,
										 int scope);

#endif
