/*
 * conflict_trigger.c
 *		The functions that a trigger calls to learn of the change and its conflict.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "catalog/position.h"
#include "catalog/sql.h"
#include "session/session.h"

PG_FUNCTION_INFO_V1(repl_change);
PG_FUNCTION_INFO_V1(repl_in_conflict);
PG_FUNCTION_INFO_V1(repl_use_default);
PG_FUNCTION_INFO_V1(repl_source_old);
PG_FUNCTION_INFO_V1(repl_source_new);
PG_FUNCTION_INFO_V1(repl_conflict);

/* Describe the change that is being applied.  Outside apply, return NULL. */
Datum
repl_change(PG_FUNCTION_ARGS)
{
	const Applier *applier = session_innermost();
	const Change *change = applier ? applier_current(applier) : NULL;
	Datum values[CHANGE_FACTS];
	bool nulls[CHANGE_FACTS];

	if (change == NULL)
		PG_RETURN_NULL();
	change_facts(applier->stream, change, values, nulls);
	return result_tuple(fcinfo, values, nulls);
}

static Conflict
conflict_named(const char *name)
{
	for (Conflict conflict = 0; conflict < CONFLICT_COUNT; conflict++)
		if (pg_strcasecmp(name, conflict_name(conflict)) == 0)
			return conflict;
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized conflict \"%s\"", name),
			errhint(
				"Valid values are: insert_exists, update_differs, update_missing, update_exists, delete_differs, delete_missing."));
}

/*
 * Is a trigger being asked about a conflict, or about one of the named kind?
 *
 * That is so in the WHEN clause that we are evaluating, and in the body of the
 * trigger that it lets fire.  The body's own writes have WHEN clauses too,
 * which run at the body's depth and must get false.  They are told apart by
 * their location, since a stored expression has none.
 */
Datum
repl_in_conflict(PG_FUNCTION_ARGS)
{
	const ConflictCall *conflict_call = current_conflict_call();
	const FuncExpr *call = (FuncExpr *) fcinfo->flinfo->fn_expr;
	bool in_statement = call && IsA(call, FuncExpr) && call->location >= 0;
	bool active =
		conflict_call && trigger_depth() == conflict_call->depth + in_statement;
	Conflict named;

	/* A misspelt name must not make the application's own writes fail. */
	if (PG_ARGISNULL(0) || (!active && !in_statement))
		PG_RETURN_BOOL(active);
	named = conflict_named(text_argument(fcinfo, 0));
	PG_RETURN_BOOL(active && conflict_call->conflict == named);
}

static const ConflictCall *
require_conflict_call(const char *function)
{
	if (current_conflict_call() == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s() can only be called in a conflict trigger", function),
				errhint(
					"A conflict trigger is a BEFORE ROW trigger whose WHEN clause calls repl_in_conflict()."));
	return current_conflict_call();
}

/* Leave the current conflict to the table's options. */
Datum
repl_use_default(PG_FUNCTION_ARGS)
{
	(void) require_conflict_call("repl_use_default");
	conflict_call_use_default();
	PG_RETURN_VOID();
}

/*
 * An image as a row of the argument's type.  A partition may order its columns
 * differently.
 */
static Datum
image_as_argument_type(FunctionCallInfo fcinfo, const Target *target,
					   const Row *image)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	TupleDesc desc;
	Datum *values;
	bool *nulls;

	if (get_typtype(type) != TYPTYPE_COMPOSITE)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg(
					"argument must be a row of the table, such as NEW or OLD"));
	if (image->cells == NULL)
		PG_RETURN_NULL();

	desc = lookup_rowtype_tupdesc_copy(type, -1);
	values = palloc0(desc->natts * sizeof(Datum));
	nulls = palloc(desc->natts * sizeof(bool));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);
		int column = attr->attisdropped ?
						 -1 :
						 target_find_column(target, NameStr(attr->attname));

		nulls[i] =
			column < 0 || !row_sent(image, column) || image->nulls[column];
		if (nulls[i])
			continue;
		if (attr->atttypid != target->columns[column].attr->atttypid)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("column \"%s\" of type %s has another type than in table %s",
						   NameStr(attr->attname), format_type_be(type),
						   target_name(target)));
		values[i] = image->values[column];
	}
	return HeapTupleGetDatum(heap_form_tuple(desc, values, nulls));
}

/* Return the change's before image, as a row of the argument's type. */
Datum
repl_source_old(PG_FUNCTION_ARGS)
{
	const RowChange *c = require_conflict_call("repl_source_old")->c;

	return image_as_argument_type(fcinfo, c->target, &c->old);
}

/*
 * Return the change's new row, as a row of the argument's type.  A withheld
 * column is unchanged, so its value comes from the before image.
 */
Datum
repl_source_new(PG_FUNCTION_ARGS)
{
	const RowChange *c = require_conflict_call("repl_source_new")->c;

	return image_as_argument_type(fcinfo, c->target, &c->incoming);
}

/* Return the current conflict's kind, stream, position and commit time. */
Datum
repl_conflict(PG_FUNCTION_ARGS)
{
	const ConflictCall *conflict_call = require_conflict_call("repl_conflict");
	const Change *change = conflict_call->c->change;
	Datum values[4];
	bool nulls[4];

	set_text(values, nulls, 0, conflict_name(conflict_call->conflict));
	set_text(values, nulls, 1, conflict_call->c->rules->stream->name);
	set_text(values, nulls, 2, position_text(change->position));
	set_time(values, nulls, 3, change->committed_at);
	return result_tuple(fcinfo, values, nulls);
}
