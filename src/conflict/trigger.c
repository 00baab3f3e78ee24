/*
 * trigger.c
 *		Ask conflict triggers, and let their functions see the conflict.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "conflict/conflict.h"

/* SQL functions called by a trigger have no other way to reach the call. */
static Asking *asking;

Asking *
current_asking(void)
{
	return asking;
}

int
trigger_depth(void)
{
	return DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH));
}

/* row is the proposed row, and becomes the one that the triggers return. */
TriggerAnswer
ask_triggers(const Case *c, Conflict conflict, ChangeKind kind,
			 const Found *local, Row *row)
{
	Asking *outer = asking;
	Asking this;
	volatile TriggerAnswer answer;

	if (local && !found_has_triggers(local))
		return TRIGGER_NOT_FIRED;

	this = (Asking){c, conflict, trigger_depth()};
	asking = &this;
	PG_TRY();
	{
		answer = target_ask_triggers(c->target, kind, local, row);
	}
	PG_FINALLY();
	{
		asking = outer;
	}
	PG_END_TRY();
	return this.use_default ? TRIGGER_NOT_FIRED : answer;
}
