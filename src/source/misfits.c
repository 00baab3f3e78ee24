/*
 * misfits.c
 *		What becomes of a change that fails, if DDL may be the cause.
 *
 * No message tells of a dropped constraint or a new label, and a row may break
 * a constraint that the source got later.  So a stream that applies DDL first
 * has the source inspected.  If the change fails again, and the table has had
 * DDL that the stream has yet to pass, the table is loaded.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/lsyscache.h"

#include "apply/route.h"
#include "catalog/definitions.h"
#include "catalog/failed.h"
#include "source/reading.h"
#include "source/watch.h"
#include "source/worker.h"
#include "subtransaction.h"

/* Has something happened to a table that its changes in flight may not reflect? */
static bool
is_unsettled(const Watch *watch, const Placement *placement, Oid target)
{
	const char *stream = watch->stream->name;
	const Reading *reading = watch->follower->inspection.reading;
	Oid oid = placement->table->oid;
	const ObservedTable *seen =
		reading ? id_map_get(&reading->by_oid, oid) : NULL;
	const RecordedTable *old = source_table_find(stream, placement->name, oid);

	return old == NULL || old->verdict == VERDICT_STALE ||
		   (seen && source_doubt(old, seen, InvalidTransactionId).reason) ||
		   definitions_changed_since(stream,
									 definitions_top_target(stream, target),
									 watch->follower->applied);
}

static Oid
target_of(const Watch *watch, const Placement *placement)
{
	const Reading *reading = watch->follower->inspection.reading;
	const ObservedTable *seen =
		reading ? id_map_get(&reading->by_oid, placement->table->oid) : NULL;

	if (placement->is_gone)
		return placement->target;
	return seen ? seen->shape.target :
				  route_by_record(watch->stream, placement->name).target;
}

static bool
is_kept(const Placement *placement)
{
	return placement->is_gone && !placement->is_left_out &&
		   name_is_kept(get_rel_name(placement->target));
}

/* May DDL be why a table's changes fail, and is no load seeing to them yet? */
static bool
is_suspect(const Watch *watch, const Placement *placement)
{
	Oid target = target_of(watch, placement);

	return is_kept(placement) ||
		   (OidIsValid(target) &&
			loads_around(watch->stream->name, target) == NIL &&
			(placement->is_gone || is_unsettled(watch, placement, target)));
}

/* Put a suspect table's changes out of the stream's way. */
static void
set_aside(const Watch *watch, const Placement *placement)
{
	const char *stream = watch->stream->name;
	const Reading *reading = watch->follower->inspection.reading;
	Definition table = {placement->name, placement->table->oid};
	SchemaChange change = {&table,
						   target_of(watch, placement),
						   reading ? reading->ended : watch->follower->applied,
						   "a change in flight did not fit the altered table",
						   NULL,
						   SCHEMA_LOADED};

	if (is_kept(placement))
	{
		stream_lock(stream, STREAM_LOCK_RECORD, 0, ExclusiveLock);
		source_tables_delete(stream, list_make1_oid(table.oid));
		return;
	}
	load_impose(stream, change.target, STEP_PLAN, NULL);
	schema_change_note_load(stream, &change);
}

/* Returns whether any of the Placements was suspect. */
static bool
set_suspects_aside(const Watch *watch, const List *placements,
				   const Change *failed)
{
	bool has_found = false;

	hold_stream_still(watch->stream->name);
	foreach_ptr (const Placement, placement, placements)
	{
		if ((failed && failed->table.data != placement->name.name) ||
			!is_suspect(watch, placement))
			continue;
		set_aside(watch, placement);
		has_found = true;
	}
	return has_found;
}

/*
 * Give up a batch that has queued changes, if DDL may be the cause.  A load of
 * one table would leave the rest of their transactions in the queue.
 */
void
misfit_check_queued(Watch *watch, XLogRecPtr received)
{
	MemoryContext previous;

	if (!stream_applies_ddl(watch->stream))
		return;
	if (received > watch->follower->inspection.covers)
		watch_give_up(watch, InvalidXLogRecPtr);
	previous = MemoryContextSwitchTo(watch->context);
	foreach_ptr (Placement, placement, watch->all_placements)
		if (is_suspect(watch, placement) &&
			failed_list_superseded(watch->stream->name,
								   target_of(watch, placement), true) != NIL)
			watch->misfits = lappend(watch->misfits, placement);
	MemoryContextSwitchTo(previous);
	if (watch->misfits != NIL)
		watch_give_up(watch, InvalidXLogRecPtr);
}

/* See to a batch that has been given up, once it is rolled back. */
void
misfit_see_to_given_up(const Watch *watch)
{
	inspection_hasten(watch->follower);
	if (watch->misfits != NIL)
		(void) set_suspects_aside(watch, watch->misfits, NULL);
}

/*
 * See to the failure of the stream's next transaction.  failed is the change,
 * if that is known.  Returns true if the transaction is worth reading again.
 */
bool
misfit_is_seen_to(Watch *watch, const Change *failed, const ErrorData *error)
{
	Follower *follower = watch->follower;

	if (watch->stream == NULL || !stream_applies_ddl(watch->stream) ||
		error_is_transient(error))
		return false;
	if (follower->inspection.covers < watch->first_position)
	{
		inspection_urge(follower, watch->first_position);
		return true;
	}
	return set_suspects_aside(watch, watch->all_placements, failed);
}

/* Add to the hint of a change's error what is proposed for its table. */
void
misfit_add_proposal(const Stream *stream, const Change *failed, ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);
	TableName name;
	const char *statements;

	if (failed == NULL ||
		(category != ERRCODE_DATA_EXCEPTION &&
		 category != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION &&
		 category != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION))
		return;
	name =
		(TableName){span_cstring(failed->schema), span_cstring(failed->table)};
	statements =
		schema_change_hint(stream->name,
						   quote_qualified_identifier(name.schema, name.name),
						   route_by_record(stream, name).target);
	if (statements)
		error->hint = hint_with_proposal(error->hint, statements);
}
