/*
 * sites.h
 *		Join, part and rejoin: run the steps of each at all members.
 *
 * No transaction spans the sites.  Instead each step leaves a record where it
 * is done, or can be done twice, so that a repeat of the call finishes it.
 */
#ifndef REPLAPPLY_SITES_SITES_H
#define REPLAPPLY_SITES_SITES_H

#include "nodes/execnodes.h"

#include "sites/roster.h"

/* join.c */
extern void sites_join(const char *site, const char *conninfo, const char *via);
extern void sites_rejoin(const char *conninfo, const char *via);

/* part.c */
extern void sites_part(const char *site, bool force);

/* What a member has stored of its stream from another. */
typedef struct MemberLink
{
	const char *stream; /* quoted as a literal; NULL if there is none */
	bool is_current;	/* it was attached between their present identities */
	bool is_loaded;
	const char *conninfo;
} MemberLink;

/* links.c */
extern MemberLink link_read(const Member *to, const Member *from);
extern void link_establish(const Member *to, const Member *from,
						   bool needs_load);
extern bool link_try_load(const Member *to, const Member *from);
extern void link_load(const Member *to, const Member *from);
extern void links_level(const List *members);
extern bool links_have_queued(const Member *at);
extern void link_start(const Member *to, const Member *from);
extern void link_cut(const Member *at, const char *site);
extern void link_drop(const Member *at, const char *site);
extern List *linked_sites(const Member *at);

/* waiting.c */
extern void await_writers(const Member *at);
extern void await_stream(const Roster *roster, const Member *to,
						 const Member *from);
extern void await_all_changes(const Roster *roster, const List *members);
extern void await_slots(const List *members);
extern void sites_wait_all(TimestampTz deadline);

/* tables.c */
extern void tables_describe(const List *relids, ReturnSetInfo *result);
extern void tables_enable_like(const Member *own, const Member *model);
extern void tables_require_alike(const Member *own, const Member *other);
extern void table_require_alike(Oid relid, const Member *other);
extern void tables_require_shared(const Member *one, const Member *other);
extern bool tables_warn_of_disabled(const Member *own, const Member *other);
extern void tables_require_empty(const Member *own);
extern bool tables_have_versions(const Member *at);
extern List *table_names(const Member *at);

#endif
