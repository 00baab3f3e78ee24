/*
 * misfits.c
 *		What becomes of a change that fails, where a schema change may be the
 *cause.
 *
 * No message tells of a dropped constraint or a new label, and a row may break
 *a constraint that the source got later.  So a stream that applies DDL first
 *has the source inspected.  If the change fails again, and the table has had
 *DDL that the stream has yet to pass, the table is loaded.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/lsyscache.h"

#include "apply/route.h"
#include "catalog/definitions.h"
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

/* Returns whether a table's changes have been put out of the stream's way. */
static bool
set_aside(const Watch *watch, const Placement *placement, const ErrorData *error)
{
	const char *stream = watch->stream->name;
	const Reading *reading = watch->follower->inspection.reading;
	const ObservedTable *seen =
		reading ? id_map_get(&reading->by_oid, placement->table->oid) : NULL;
	Oid target = seen ? seen->shape.target :
						route_by_record(watch->stream, placement->name).target;

	if (placement->is_gone && !placement->is_left_out &&
		name_is_kept(get_rel_name(placement->target)))
	{
		stream_lock(stream, STREAM_LOCK_RECORD, 0, ExclusiveLock);
		source_tables_delete(stream, list_make1_oid(placement->table->oid));
		return true;
	}
	if (placement->is_gone)
		target = placement->target;
	if (!OidIsValid(target) || loads_around(stream, target) != NIL ||
		!(placement->is_gone || is_unsettled(watch, placement, target)))
		return false;
	load_impose(stream, target, STEP_PLAN, NULL);
	schema_change_note_load(stream,
							&(SchemaChange){&(Definition){placement->name,
														  placement->table->oid},
											target,
											reading ? reading->ended :
													  watch->follower->applied,
											"a change in flight did not fit the altered table",
											NULL, SCHEMA_LOADED,
											unpack_sql_state(error->sqlerrcode)});
	return true;
}

/*
 * See to the failure of the stream's next transaction.  failed is the change,
 * if that is known.  Returns true if the transaction is worth reading again.
 */
bool
misfit_is_seen_to(Watch *watch, const Change *failed, const ErrorData *error)
{
	Follower *follower = watch->follower;
	bool is_seen_to = false;

	if (watch->stream == NULL || !stream_applies_ddl(watch->stream) ||
		error_is_transient(error))
		return false;
	if (follower->inspection.covers < watch->first_position)
	{
		inspection_urge(follower, watch->first_position);
		return true;
	}
	hold_stream_still(follower->stream);
	foreach_ptr (const Placement, placement, watch->all_placements)
		if (failed == NULL || failed->table.data == placement->name.name)
			is_seen_to |= set_aside(watch, placement, error);
	return is_seen_to;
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
