/*
 * owner.h
 *		The role and the settings that a table's code runs with.
 */
#ifndef REPLAPPLY_TARGET_OWNER_H
#define REPLAPPLY_TARGET_OWNER_H

#include "pgtime.h"
#include "utils/rel.h"

/* Whom a call acts for, and as which table owner it is running. */
typedef struct OwnerScope
{
	/* These never change. */
	Oid user; /* who is running the call */
	int user_security;

	Oid caller; /* whose rights count: the user, except in a retry */

	/* The rest is valid only if guc_level is not 0. */
	int guc_level;
	Oid owner;
	Oid schema;			/* that was added to the search path */
	pg_tz *caller_zone; /* the TimeZone outside the scope */
} OwnerScope;

/* owner.c */
extern void owner_scope_init(OwnerScope *scope);
extern void owner_enter(OwnerScope *scope, Oid owner, Oid schema);
extern void owner_leave(OwnerScope *scope);
extern void owner_restore(OwnerScope *scope, const OwnerScope *saved);
extern void owner_set_caller(OwnerScope *scope, Oid caller);
extern void owner_scope_aborted(OwnerScope *scope);

/* settings.c */
extern void pin_setting(const char *name, const char *value);
extern void pin_text_styles(void);
extern void pin_settings_with_path(const char *search_path);
extern void pin_value_settings(void);

/* Run as a table's owner, with the table's schema in the search path. */
#define owner_enter_table(scope, rel) \
	owner_enter(scope, (rel)->rd_rel->relowner, RelationGetNamespace(rel))

#endif
