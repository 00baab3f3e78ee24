/*
 * route.h
 *		Which table a source table's changes go to.
 */
#ifndef REPLAPPLY_APPLY_ROUTE_H
#define REPLAPPLY_APPLY_ROUTE_H

#include "catalog/stream.h"

extern Oid route_to_target(const Stream *stream, const char *schema,
						   const char *name, bool missing_ok);
extern void route_check_not_source(const Stream *stream, Oid relid,
								   const char *schema, const char *name);

#endif
