/*
 * queue.c
 *		repl_retry(), repl_edit_failed(), repl_discard(), and what tells the
 *		queue of a renamed column.
 */
#include "postgres.h"

#include "funcapi.h"
#include "tcop/deparse_utility.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "api/args.h"
#include "apply/route.h"
#include "catalog/source_tables.h"
#include "catalog/sql.h"
#include "session/session.h"

PG_FUNCTION_INFO_V1(repl_retry);
PG_FUNCTION_INFO_V1(repl_edit_failed);
PG_FUNCTION_INFO_V1(repl_discard);
PG_FUNCTION_INFO_V1(replapply_follow_rename);

/* Select the changes that argument n lists, with the rest of their units. */
static List *
select_units(FunctionCallInfo fcinfo, int n, List *all)
{
	IdMap by_id = {CurrentMemoryContext};
	IdMap units = {CurrentMemoryContext};
	List *selected = NIL;
	Datum *ids;
	bool *nulls;

	if (PG_ARGISNULL(n))
		return all;
	foreach_ptr (FailedChange, failed, all)
		id_map_put(&by_id, failed->id, failed);
	for (int i = array_argument(fcinfo, n, &ids, &nulls) - 1; i >= 0; i--)
	{
		FailedChange *failed =
			nulls[i] ? NULL : id_map_get(&by_id, DatumGetInt64(ids[i]));

		if (failed)
			id_map_put(&units, failed->unit, failed);
		else if (!nulls[i])
			failed_report_unknown(DatumGetInt64(ids[i]));
	}
	foreach_ptr (FailedChange, change, all)
		if (id_map_get(&units, change->unit))
			selected = lappend(selected, change);
	return selected;
}

/* As replapply.may_read() decides for the views. */
static bool
may_on_every_row(Oid relid, AclMode modes)
{
	return OidIsValid(relid) &&
		   pg_class_aclmask(relid, GetUserId(), modes, ACLMASK_ALL) == modes &&
		   check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}

static void
return_result(ReturnSetInfo *result, const FailedChange *failed,
			  const Report *report)
{
	const char *message = report_message(report);
	Datum values[3] = {Int64GetDatum(failed->id)};
	bool nulls[3] = {0};

	/* A message may quote the row. */
	if (report->error && !has_privs_of_role(GetUserId(), failed->sender) &&
		!may_on_every_row(report->relid, ACL_SELECT))
		message = "<insufficient privilege>";
	set_text(values, nulls, 1,
			 report->blocked_by ? "blocked" : outcome_name(report->outcome));
	set_text(values, nulls, 2, message);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* Apply queued changes again, and return what became of each. */
Datum
repl_retry(PG_FUNCTION_ARGS)
{
	const char *stream = stream_argument(fcinfo, 0);
	List *all;
	List *selected;
	const Report *reports;

	InitMaterializedSRF(fcinfo, 0);
	stream_require_use(stream_get(stream));
	PreventCommandIfReadOnly("repl_retry()");
	session_require_none(stream, "retry failed changes");

	all = retry_begin(stream);
	selected = select_units(fcinfo, 1, all);
	reports = retry_run(stream, all, selected);
	foreach_ptr (const FailedChange, failed, selected)
		return_result((ReturnSetInfo *) fcinfo->resultinfo, failed,
					  &reports[foreach_current_index(failed)]);
	return (Datum) 0;
}

/*
 * Check that the caller may edit or discard a change, and return its stream,
 * locked against a retry.  With by_reader, the right to read and delete every
 * row of its table is enough.
 */
static const Stream *
claim_change(int64 id, bool by_reader)
{
	const FailedChange *failed = failed_find(id);
	const Stream *stream;

	if (failed == NULL)
		failed_report_unknown(id);
	stream = stream_get(failed->stream);
	stream_require_use(stream);
	if (!has_privs_of_role(GetUserId(), failed->sender) &&
		!(by_reader && may_on_every_row(failed->relid, ACL_SELECT | ACL_DELETE)))
		stream_require_owner(stream);
	PreventCommandIfReadOnly("a change to the failure queue");
	session_require_none(stream->name, "edit or discard a failed change");
	stream_lock(stream->name, STREAM_LOCK_USE, 0, RowExclusiveLock);
	return stream;
}

/*
 * An edit that still names the change's table keeps it, whatever it is called
 * now.
 */
static Oid
table_after_edit(const Stream *stream, int64 id, const Change *edited)
{
	FailedChange *failed = failed_find(id);

	if (failed && failed_read(failed) && get_rel_name(failed->relid))
	{
		const Change *stored = change_deserialize(span_of(failed->record));

		if (span_equal(edited->table, stored->table) &&
			(edited->schema.data == NULL ||
			 span_equal(edited->schema, stored->schema)))
			return failed->relid;
	}
	return route_to_target(stream, span_cstring(edited->schema),
						   span_cstring(edited->table), true);
}

/*
 * Note that a queued change will not be applied as it came, so that its table
 * is no longer known to be equal.  If it has no table yet, that may be any.
 */
static void
unverify_table_of(int64 id, IdMap *done)
{
	FailedChange *failed = failed_find(id);
	uint64 key;

	if (failed == NULL)
		return;
	key = (uint64) span_hash(span_of(failed->stream)) << 32 | failed->relid;
	if (id_map_get(done, key))
		return;
	id_map_put(done, key, failed);
	source_tables_unverify(failed->stream, failed->relid);
}

/* Replace a queued change's record.  The editor becomes its sender. */
Datum
repl_edit_failed(PG_FUNCTION_ARGS)
{
	int64 id = DatumGetInt64(required_argument(fcinfo, 0, "id"));
	Jsonb *change = DatumGetJsonbP(required_argument(fcinfo, 1, "change"));
	const Stream *stream = claim_change(id, true);
	char *record = JsonbToCString(NULL, &change->root, 0);
	Oid relid =
		table_after_edit(stream, id, change_deserialize(span_of(record)));

	unverify_table_of(id, &(IdMap){CurrentMemoryContext});
	if (!failed_edit(id, record, relid))
		failed_report_unknown(id);
	if (OidIsValid(multiwriter_root(relid)))
		ereport(WARNING,
				errmsg("the edit reaches no other site of multiwriter table %s",
					   qualified_name(relid)),
				errdetail(
					"The sites would hold different rows under one version."),
				errhint(
					"Correct the row at the site that wrote it, and then refresh the table here."));
	PG_RETURN_VOID();
}

/* Move queued changes to the conflict log, unapplied.  Returns how many. */
Datum
repl_discard(PG_FUNCTION_ARGS)
{
	IdMap unverified = {CurrentMemoryContext};
	int64 discarded = 0;
	Datum *ids;
	bool *nulls;
	int count = array_argument(fcinfo, 0, &ids, &nulls);

	for (int i = 0; i < count; i++)
		if (!nulls[i])
			(void) claim_change(DatumGetInt64(ids[i]), false);
	for (int i = 0; i < count; i++)
	{
		if (nulls[i])
			continue;
		unverify_table_of(DatumGetInt64(ids[i]), &unverified);
		discarded += failed_discard(DatumGetInt64(ids[i]));
	}
	PG_RETURN_INT64(discarded);
}

/*
 * Rename a column in queued changes too.  An event trigger calls it for each
 * command.
 */
Datum
replapply_follow_rename(PG_FUNCTION_ARGS)
{
	const CollectedCommand *command = (CollectedCommand *) PG_GETARG_POINTER(0);
	const RenameStmt *stmt = (RenameStmt *) command->parsetree;
	Oid relid;
	SqlResult typed;

	if (command->type != SCT_Simple || !IsA(stmt, RenameStmt) ||
		(stmt->renameType != OBJECT_COLUMN &&
		 stmt->renameType != OBJECT_ATTRIBUTE))
		PG_RETURN_VOID();
	relid = command->d.simple.address.objectId;
	follow_column_rename(relid, stmt->subname, stmt->newname);
	if (get_rel_relkind(relid) != RELKIND_COMPOSITE_TYPE)
		PG_RETURN_VOID();

	/* A type's attribute is a column of each table that was created OF it. */
	typed = sql_run("SELECT oid FROM pg_class WHERE reloftype = $1::oid",
					oid_text(get_rel_type_id(relid)));
	for (uint64 i = 0; i < typed.nrows; i++)
		follow_column_rename(atooid(typed.rows[i][0]), stmt->subname,
							 stmt->newname);
	PG_RETURN_VOID();
}
