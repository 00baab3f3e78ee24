/*
 * trigger.c
 *		Ask conflict triggers, and let their functions see the conflict.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "policy/policy.h"

/* SQL functions called by a trigger have no other way to reach the call. */
static ConflictCall *conflict_call;

/* The innermost call of conflict triggers that is in progress, or NULL. */
const ConflictCall *
current_conflict_call(void)
{
	return conflict_call;
}

/* Have the current conflict settled as if no trigger had fired. */
void
conflict_call_use_default(void)
{
	Assert(conflict_call != NULL);
	conflict_call->use_default = true;
}

/* How many triggers are running, one inside the other. */
int
trigger_depth(void)
{
	return DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH));
}

/*
 * Fire the conflict triggers.  row is proposed to them, and becomes what they
 * return.
 */
TriggerAnswer
ask_triggers(const RowChange *c, Conflict conflict, ChangeKind kind,
			 const Found *local, Row *row)
{
	ConflictCall *outer = conflict_call;
	ConflictCall this;
	volatile TriggerAnswer answer;

	if (local && !found_has_triggers(local))
		return TRIGGER_NOT_FIRED;

	this = (ConflictCall){c, conflict, trigger_depth()};
	conflict_call = &this;
	PG_TRY();
	{
		answer = target_ask_triggers(c->target, kind, local, row);
	}
	PG_FINALLY();
	{
		conflict_call = outer;
	}
	PG_END_TRY();
	return this.use_default ? TRIGGER_NOT_FIRED : answer;
}
