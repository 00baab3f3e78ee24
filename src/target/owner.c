/*
 * owner.c
 *		Run a table's code as the table's owner.
 *
 * Triggers, defaults, constraints and index expressions are the owner's code,
 * and must not gain the caller's rights. An error needs no clean-up here:
 * aborting restores the user and the settings.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "compat.h"
#include "target/owner.h"

/* Start outside any owner's scope, acting for the current user. */
void
owner_scope_init(OwnerScope *scope)
{
	*scope = (OwnerScope){.caller = GetUserId()};
	GetUserIdAndSecContext(&scope->user, &scope->user_security);
}

/*
 * Run as a table's owner, with fixed settings and with its schema in the search
 * path, until owner_leave() or the next owner_enter().  If the caller may not
 * act as the owner, the code runs as the caller, as it would in SQL.
 */
void
owner_enter(OwnerScope *scope, Oid owner, Oid schema)
{
	if (likely(scope->guc_level != 0 && scope->owner == owner &&
			   scope->schema == schema))
		return;
	owner_leave(scope);

	SetUserIdAndSecContext(compat_can_set_role(scope->caller, owner) ?
							   owner :
							   scope->caller,
						   scope->user_security | SECURITY_LOCAL_USERID_CHANGE |
							   SECURITY_RESTRICTED_OPERATION);
	scope->guc_level = NewGUCNestLevel();
	scope->owner = owner;
	scope->schema = schema;
	scope->caller_zone = session_timezone;
	pin_settings_with_path(
		psprintf("pg_catalog, %s, %s, pg_temp",
				 quote_identifier(get_namespace_name(extension_schema())),
				 quote_identifier(get_namespace_name(schema))));
}

/* Restore the user and the settings, if an owner's scope has been entered. */
void
owner_leave(OwnerScope *scope)
{
	if (scope->guc_level == 0)
		return;
	AtEOXact_GUC(false, scope->guc_level);
	SetUserIdAndSecContext(scope->user, scope->user_security);
	scope->guc_level = 0;
}

/*
 * Act for another role from now on.  A change of role leaves the owner's scope.
 */
void
owner_set_caller(OwnerScope *scope, Oid caller)
{
	if (caller != scope->caller)
		owner_leave(scope);
	scope->caller = caller;
}

/* Go back to the owner that a copy of the scope had entered, if any. */
void
owner_restore(OwnerScope *scope, const OwnerScope *saved)
{
	if (saved->guc_level != 0)
		owner_enter(scope, saved->owner, saved->schema);
}

/* Note that aborting a subtransaction has restored the user and settings. */
void
owner_scope_aborted(OwnerScope *scope)
{
	scope->guc_level = 0;
	scope->caller = scope->user;
}
