/*
 * queue.c
 *		repl_retry(), repl_edit_failed() and repl_discard().
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "api/args.h"
#include "apply/queue.h"
#include "apply/route.h"
#include "catalog/store.h"

PG_FUNCTION_INFO_V1(repl_retry);
PG_FUNCTION_INFO_V1(repl_edit_failed);
PG_FUNCTION_INFO_V1(repl_discard);

static char *
id_text(int64 id)
{
	return psprintf(INT64_FORMAT, id);
}

static void
report_no_such_change(int64 id)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("failed change %lld does not exist", (long long) id),
			errhint("See repl_failed."));
}

/* Argument n lists ids; each brings its whole transaction along. */
static List *
select_units(FunctionCallInfo fcinfo, int n, List *all)
{
	IdMap by_id = {CurrentMemoryContext};
	IdMap units = {CurrentMemoryContext};
	List *selected = NIL;
	ListCell *cell;
	Datum *ids;
	bool *nulls;

	if (PG_ARGISNULL(n))
		return all;
	foreach (cell, all)
		id_map_put(&by_id, ((FailedChange *) lfirst(cell))->id, lfirst(cell));
	for (int i = array_elements(PG_GETARG_ARRAYTYPE_P(n), &ids, &nulls) - 1;
		 i >= 0; i--)
	{
		FailedChange *failed =
			nulls[i] ? NULL : id_map_get(&by_id, DatumGetInt64(ids[i]));

		if (failed)
			id_map_put(&units, failed->unit, failed);
		else if (!nulls[i])
			report_no_such_change(DatumGetInt64(ids[i]));
	}
	foreach (cell, all)
		if (id_map_get(&units, ((FailedChange *) lfirst(cell))->unit))
			selected = lappend(selected, lfirst(cell));
	return selected;
}

static void
fill_window(Session *session, const List *selected)
{
	for (int i = 0; i < list_length(selected); i++)
	{
		const FailedChange *failed = list_nth(selected, i);
		bool first =
			i == 0 ||
			((FailedChange *) list_nth(selected, i - 1))->unit != failed->unit;
		bool last =
			i == list_length(selected) - 1 ||
			((FailedChange *) list_nth(selected, i + 1))->unit != failed->unit;
		Change *change = queue_decode(failed);

		change->number = change->record = i + 1;
		change->report = palloc0(sizeof(Report));
		change->report->relid = failed->relid;
		if (first && last && change->kind != CHANGE_TRUNCATE)
			change->flags |= CHANGE_STANDALONE;
		window_add(session, change);
		if (last && !(change->flags & CHANGE_STANDALONE))
			window_add(session,
					   memcpy(palloc(sizeof(Change)), &(Change){CHANGE_COMMIT},
							  sizeof(Change)));
	}
}

static void
store_result(const Change *change)
{
	const Report *report = change->report;
	const ErrorData *error = report->error;

	if (report->outcome != OUTCOME_FAILED)
		store_sql("DELETE FROM replapply.failed WHERE id = $1::bigint",
				  id_text(change->queue_id));
	else
		store_sql("UPDATE replapply.failed SET sqlstate = $2, message = $3, detail = $4, hint = $5, blocked_by = nullif($6::bigint, 0),"
				  " attempts = attempts + ($2 IS NOT NULL)::int, relation = coalesce(nullif($7::oid, 0), relation) WHERE id = $1::bigint",
				  id_text(change->queue_id),
				  error ? unpack_sql_state(error->sqlerrcode) : NULL,
				  error ? error->message : NULL, error ? error->detail : NULL,
				  error ? error->hint : NULL, id_text(report->blocked_by),
				  oid_text(report->relid));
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
return_result(ReturnSetInfo *result, const Change *change)
{
	const Report *report = change->report;
	const char *message = report_message(report);
	Datum values[3] = {Int64GetDatum(change->queue_id)};
	bool nulls[3] = {0};

	/* A message may quote the row. */
	if (report->error && !has_privs_of_role(GetUserId(), change->sender) &&
		!may_on_every_row(report->relid, ACL_SELECT))
		message = "<insufficient privilege>";
	store_set_text(values, nulls, 1,
				   report->blocked_by ? "blocked" :
										outcome_name(report->outcome));
	store_set_text(values, nulls, 2, message);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
repl_retry(PG_FUNCTION_ARGS)
{
	const char *stream = stream_argument(fcinfo, 0);
	Session *session;
	List *all;
	List *selected;

	InitMaterializedSRF(fcinfo, 0);
	stream_require_use(stream_get(stream));
	PreventCommandIfReadOnly("repl_retry()");
	session_require_none(stream, "retry failed changes");

	/* Nobody may queue a change behind one that is about to go. */
	stream_lock(stream, STREAM_LOCK_USE, 0, ExclusiveLock);
	session = session_begin(stream, "", SESSION_RETRIES);
	all = failed_read_all(stream);
	selected = select_units(fcinfo, 1, all);
	queue_open(session, all, selected);
	fill_window(session, selected);
	session_run_window(session);

	for (int i = 0; i < session->window_length; i++)
	{
		if (session->window[i]->kind == CHANGE_COMMIT)
			continue;
		store_result(session->window[i]);
		return_result((ReturnSetInfo *) fcinfo->resultinfo, session->window[i]);
	}
	window_reset(session);
	(void) session_finish(session);
	return (Datum) 0;
}

/* Its stream, locked against a retry, if the caller may touch the change. */
static const Stream *
claim_change(int64 id, bool by_reader)
{
	StoreResult row =
		store_sql("SELECT stream, sender::oid, relation::oid FROM replapply.failed WHERE id = $1::bigint",
				  id_text(id));
	const Stream *stream;
	Oid relid;

	if (row.nrows == 0)
		report_no_such_change(id);
	stream = stream_get(row.rows[0][0]);
	relid = row.rows[0][2] ? atooid(row.rows[0][2]) : InvalidOid;
	stream_require_use(stream);
	if (!has_privs_of_role(GetUserId(), atooid(row.rows[0][1])) &&
		!(by_reader && may_on_every_row(relid, ACL_SELECT | ACL_DELETE)))
		stream_require_owner(stream);
	PreventCommandIfReadOnly("a change to the failure queue");
	session_require_none(stream->name, "edit or discard a failed change");
	stream_lock(stream->name, STREAM_LOCK_USE, 0, RowExclusiveLock);
	return stream;
}

Datum
repl_edit_failed(PG_FUNCTION_ARGS)
{
	const Stream *stream;
	const Change *change;
	char *record;
	Oid relid;

	require_argument(fcinfo, 0, "id");
	require_argument(fcinfo, 1, "change");
	stream = claim_change(PG_GETARG_INT64(0), true);
	record = JsonbToCString(NULL, &PG_GETARG_JSONB_P(1)->root, 0);
	change = native_read_change(span_of(record));
	relid = route_to_target(stream, span_cstring(change->schema),
							span_cstring(change->table), true);

	if (store_sql("UPDATE replapply.failed SET original = coalesce(original, change), change = $2::json, sender = $3::oid,"
				  " key = CASE WHEN relation = $4::oid AND (SELECT bool_and(value = coalesce($2::jsonb -> 'old', $2::jsonb -> 'new') -> k) FROM jsonb_each(replapply.as_jsonb(key)) e (k, value)) THEN key END,"
				  " relation = nullif($4::oid, 0) WHERE id = $1::bigint",
				  id_text(PG_GETARG_INT64(0)), record, oid_text(GetUserId()),
				  oid_text(relid))
			.nrows == 0)
		report_no_such_change(PG_GETARG_INT64(0));
	PG_RETURN_VOID();
}

Datum
repl_discard(PG_FUNCTION_ARGS)
{
	int64 discarded = 0;
	Datum *ids;
	bool *nulls;
	int count = PG_ARGISNULL(0) ?
					0 :
					array_elements(PG_GETARG_ARRAYTYPE_P(0), &ids, &nulls);

	for (int i = 0; i < count; i++)
		if (!nulls[i])
			(void) claim_change(DatumGetInt64(ids[i]), false);
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			discarded +=
				(int64)
					store_sql("WITH f AS (DELETE FROM replapply.failed WHERE id = $1::bigint RETURNING *)"
							  " INSERT INTO replapply.conflict (logged_at, stream, relation, conflict, resolution, key, source_old, source_new, position, change, original)"
							  " SELECT clock_timestamp(), stream, relation, 'failed', 'discard', key, change -> 'old', change -> 'new', position, change, original FROM f",
							  id_text(DatumGetInt64(ids[i])))
						.nrows;
	PG_RETURN_INT64(discarded);
}
