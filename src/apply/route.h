/*
 * route.h
 *		Which table a source table's changes go to.
 */
#ifndef REPLAPPLY_APPLY_ROUTE_H
#define REPLAPPLY_APPLY_ROUTE_H

#include "catalog/stream.h"
#include "recorded_table.h"

typedef struct Routing
{
	Oid target;		   /* InvalidOid if it has none, or is excluded */
	bool is_inherited; /* that is the target of one of its ancestors */
	bool is_excluded;  /* by exclude_tables */
} Routing;

/* Are the changes that have this routing dropped, with no error? */
static inline bool
route_leaves_out(const Stream *stream, Routing routing)
{
	return routing.is_excluded ||
		   (!OidIsValid(routing.target) &&
			option_choice(&stream->options, OPT_UNKNOWN_TABLES) != CHOICE_ERROR);
}

/* route.c */
extern Oid route_to_target(const Stream *stream, const char *schema,
						   const char *name, bool missing_ok);
extern const char *route_schema(const Stream *stream, const char *schema);
extern Oid route_by_name(const Stream *stream, TableName table);
extern Routing route_by_record(const Stream *stream, TableName table);
extern bool route_needs_ancestors(const Stream *stream, TableName table);
extern Routing route_with_ancestors(const Stream *stream, TableName table,
									const List *ancestors);
extern void route_require_target(const Stream *stream, TableName table,
								 Routing routing);
extern void route_check_not_source(const Stream *stream, Oid relid,
								   const char *schema, const char *name);

/* exclusion.c */
extern void exclusions_check(const Options *options);
extern bool table_is_excluded(const Stream *stream, TableName table);

#endif
