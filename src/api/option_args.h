/*
 * option_args.h
 *		Options as the arguments of functions.
 */
#ifndef REPLAPPLY_API_OPTION_ARGS_H
#define REPLAPPLY_API_OPTION_ARGS_H

#include "api/args.h"

/* A change to a stored set of options. */
typedef struct OptionEdit
{
	Options given;
	bool resets[OPTION_COUNT];
	char *added;   /* a JSON object */
	char *removed; /* an array of names */
} OptionEdit;

extern OptionEdit option_edit_from_arguments(FunctionCallInfo fcinfo, int scope);
extern OptionEdit option_edit_from_names(FunctionCallInfo fcinfo, int n,
										 int scope);

#endif
