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
#include "target/workspace.h"

/* A caller that may not act as the owner runs the code itself, as in SQL. */
void
owner_enter(Workspace *ws, Oid owner, Oid schema)
{
	if (likely(ws->guc_level != 0 && ws->scope_owner == owner &&
			   ws->scope_schema == schema))
		return;
	owner_leave(ws);

	SetUserIdAndSecContext(compat_can_set_role(ws->caller, owner) ? owner :
																	ws->caller,
						   ws->user_security | SECURITY_LOCAL_USERID_CHANGE |
							   SECURITY_RESTRICTED_OPERATION);
	ws->guc_level = NewGUCNestLevel();
	ws->scope_owner = owner;
	ws->scope_schema = schema;
	ws->caller_zone = session_timezone;
	pin_settings_with_path(
		psprintf("pg_catalog, %s, %s, pg_temp",
				 quote_identifier(get_namespace_name(extension_schema())),
				 quote_identifier(get_namespace_name(schema))));
}

void
owner_leave(Workspace *ws)
{
	if (ws->guc_level == 0)
		return;
	AtEOXact_GUC(false, ws->guc_level);
	SetUserIdAndSecContext(ws->user, ws->user_security);
	ws->guc_level = 0;
}

void
owner_set_caller(Workspace *ws, Oid caller)
{
	if (caller != ws->caller)
		owner_leave(ws);
	ws->caller = caller;
}

/*
 * We choose which triggers fire ourselves, but the writes that they make must
 * see the replica role.  Setting it resets every cached plan, so wait till now.
 */
void
owner_prepare_triggers(Workspace *ws)
{
	Assert(ws->guc_level != 0);
	if (!ws->fire_all &&
		SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA)
		pin_setting("session_replication_role", "replica");
}
