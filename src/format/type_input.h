/*
 * type_input.h
 *		Call a type's own functions on a value that the source sent.
 */
#ifndef REPLAPPLY_FORMAT_TYPE_INPUT_H
#define REPLAPPLY_FORMAT_TYPE_INPUT_H

#include "fmgr.h"

#include "change.h"

extern Datum type_input_call(FmgrInfo *function, Datum arg1, Datum arg2,
							 Datum arg3);
extern Datum field_receive(const Field *field, int32 typmod);

#endif
