/*
 * apply.c
 *		repl_apply(), its wrappers, and repl_explain().
 */
#include "postgres.h"

#include "access/detoast.h"
#include "funcapi.h"
#include "utils/lsyscache.h"
#include "utils/pg_lsn.h"

#include "api/args.h"
#include "catalog/position.h"
#include "catalog/sql.h"
#include "compat.h"
#include "session/session.h"
#include "subtransaction.h"

PG_FUNCTION_INFO_V1(repl_apply);
PG_FUNCTION_INFO_V1(repl_explain);
PG_FUNCTION_INFO_V1(repl_insert);
PG_FUNCTION_INFO_V1(repl_update);
PG_FUNCTION_INFO_V1(repl_delete);

enum
{
	ARG_CHANGES,
	ARG_STREAM,
	ARG_FORMAT,
	ARG_HANDLE_COLLISIONS,
	ARG_PARTITION,
	ARG_OFFSETS,
	ARG_LSNS,
	ARG_AFTER
};

#define RESULT_COUNTS (OUTCOME_FAILED + 1)
#define MAX_CHANGES_MB 512

/* Refuse an argument that is too large, without detoasting it. */
static void
check_size(Datum changes)
{
	Size size = toast_raw_datum_size(changes) - VARHDRSZ;

	if (size > (Size) MAX_CHANGES_MB * 1024 * 1024)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("argument \"changes\" is larger than %d MB",
					   MAX_CHANGES_MB),
				errdetail("It has %zu bytes.", size),
				errhint("Pass fewer messages in each call."));
}

static Span
varlena_span(Datum value)
{
	struct varlena *detoasted = PG_DETOAST_DATUM_PACKED(value);

	return (Span){VARDATA_ANY(detoasted), VARSIZE_ANY_EXHDR(detoasted)};
}

static Span
jsonb_span(Datum value)
{
	Jsonb *jsonb = DatumGetJsonbP(value);

	return span_of(JsonbToCString(NULL, &jsonb->root, VARSIZE(jsonb)));
}

static CallCollisions
collisions_argument(FunctionCallInfo fcinfo, int n)
{
	if (PG_ARGISNULL(n))
		return COLLISIONS_AS_SET;
	return PG_GETARG_BOOL(n) ? COLLISIONS_ON : COLLISIONS_OFF;
}

/* An array with one element for each message; NULL if it was not given. */
static Datum *
per_message_argument(FunctionCallInfo fcinfo, int n, const char *name,
					 int nmessages)
{
	Datum *values;
	bool *nulls;
	int count;

	if (PG_ARGISNULL(n))
		return NULL;
	count = array_argument(fcinfo, n, &values, &nulls);
	if (count != nmessages)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" must have one element for each message", name),
				errdetail("It has %d, and \"changes\" has %d.", count, nmessages),
				errhint("Pass the messages as text[] or bytea[]."));
	if (memchr(nulls, true, count))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("\"%s\" must not contain nulls", name));
	return values;
}

static void
check_offsets_argument(FunctionCallInfo fcinfo, const char *partition)
{
	if (PG_ARGISNULL(ARG_OFFSETS))
		return;
	if (!PG_ARGISNULL(ARG_LSNS))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"offsets\" and \"lsns\" cannot be used together"),
				errhint(
					"Pass offsets for the messages of a queue, and lsns for those of a slot."));
	if (partition == NULL || partition[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"offsets\" requires \"partition\""),
				errdetail("Each partition of a topic counts its own offsets."),
				errhint(
					"Name the topic and its partition, as in partition => 'orders/0'."));
}

static void
feed_messages(Session *session, FunctionCallInfo fcinfo)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, ARG_CHANGES);
	Datum *messages = &fcinfo->args[ARG_CHANGES].value;
	bool *nulls = &fcinfo->args[ARG_CHANGES].isnull;
	int count = 1;
	Datum *offsets;
	Datum *lsns;

	if (!PG_ARGISNULL(ARG_CHANGES))
		check_size(PG_GETARG_DATUM(ARG_CHANGES));
	if (type == TEXTARRAYOID || type == BYTEAARRAYOID)
		count = array_argument(fcinfo, ARG_CHANGES, &messages, &nulls);
	offsets = per_message_argument(fcinfo, ARG_OFFSETS, "offsets", count);
	lsns = per_message_argument(fcinfo, ARG_LSNS, "lsns", count);

	for (int i = 0; i < count; i++)
	{
		Span message = {0};
		Position label = {POSITION_NONE};

		if (!nulls[i])
			message = type == JSONBOID ? jsonb_span(messages[i]) :
										 varlena_span(messages[i]);
		if (offsets && DatumGetInt64(offsets[i]) < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("offset %lld is negative",
						   (long long) DatumGetInt64(offsets[i])));
		if (offsets)
			label =
				position_of_number(POSITION_OFFSET, DatumGetInt64(offsets[i]));
		if (lsns)
			label = position_of_number(POSITION_LSN, DatumGetLSN(lsns[i]));
		session_feed(session, message,
					 type == BYTEAOID || type == BYTEAARRAYOID, label);
	}
}

static Datum
finish(Session *session, FunctionCallInfo fcinfo)
{
	SessionResult result = session_finish(session);
	Datum values[RESULT_COUNTS + 1];
	bool nulls[RESULT_COUNTS + 1] = {0};

	set_text(values, nulls, RESULT_COUNTS, position_text(result.position));
	for (int i = 0; i < RESULT_COUNTS; i++)
		values[i] = Int64GetDatum(result.counts.of[i]);
	MemoryContextDelete(session->context);
	return result_tuple(fcinfo, values, nulls);
}

static Session *
begin_and_feed(FunctionCallInfo fcinfo, Purpose purpose)
{
	const char *format = text_argument(fcinfo, ARG_FORMAT);
	SessionRequest request =
		{stream_argument(fcinfo, ARG_STREAM),
		 text_argument(fcinfo, ARG_PARTITION),
		 {purpose, collisions_argument(fcinfo, ARG_HANDLE_COLLISIONS)},
		 format ? option_parse_choice(OPT_FORMAT, format) : CHOICE_NONE};
	Session *session;

	check_offsets_argument(fcinfo, request.partition);
	session = session_begin(&request);
	if (!PG_ARGISNULL(ARG_AFTER))
		admit_only_after(session->admission,
						 position_parse(span_of(text_argument(fcinfo, ARG_AFTER)),
										POSITION_NUMBER));

	/* A null message with an offset is a tombstone, and moves the position. */
	if (!PG_ARGISNULL(ARG_CHANGES) || !PG_ARGISNULL(ARG_OFFSETS))
		feed_messages(session, fcinfo);
	return session;
}

/* Apply change records, and return the counts and the position. */
Datum
repl_apply(PG_FUNCTION_ARGS)
{
	return finish(begin_and_feed(fcinfo, PURPOSE_APPLY), fcinfo);
}

typedef struct Explanation
{
	FunctionCallInfo fcinfo;
	const List *changes;
} Explanation;

static void
apply_for_explaining(void *arg)
{
	Explanation *explanation = arg;
	Session *session = begin_and_feed(explanation->fcinfo, PURPOSE_EXPLAIN);

	(void) session_finish(session);
	explanation->changes = session->admission->reported;
}

static void
return_explanation(ReturnSetInfo *result, const Change *change)
{
	const Report *report = change->report;
	bool passed_over =
		report->outcome >= OUTCOME_NOOP && report->outcome <= OUTCOME_FILTERED;
	Datum values[7] = {Int64GetDatum(change->number),
					   ObjectIdGetDatum(report->relid)};
	bool nulls[7] = {false, !OidIsValid(report->relid)};

	set_text(values, nulls, 2, change_kind_name(change->kind));
	set_text(values, nulls, 3, report->conflict);
	set_text(values, nulls, 4,
			 passed_over ? outcome_name(report->outcome) : report->resolution);
	set_jsonb(values, nulls, 5, report->error ? NULL : report->result_row);
	set_text(values, nulls, 6, report_message(report));
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/*
 * Report what repl_apply() would do with each change, by doing it and rolling
 * back.
 */
Datum
repl_explain(PG_FUNCTION_ARGS)
{
	Explanation explanation = {fcinfo};

	InitMaterializedSRF(fcinfo, 0);
	run_and_roll_back(apply_for_explaining, &explanation);
	foreach_ptr (const Change, change, explanation.changes)
	{
		CHECK_FOR_INTERRUPTS();
		return_explanation((ReturnSetInfo *) fcinfo->resultinfo, change);
	}
	return (Datum) 0;
}

static Image
image_argument(FunctionCallInfo fcinfo, int n, const char *name, bool required)
{
	Image image = {0};

	if (!PG_ARGISNULL(n))
		image = image_from_json(jsonb_span(PG_GETARG_DATUM(n)),
								psprintf("argument \"%s\"", name));
	if (required && image.fields == NULL)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", name));
	return image;
}

/* The arguments are the target, its rows, the stream and handle_collisions. */
static Datum
apply_one(FunctionCallInfo fcinfo, ChangeKind kind)
{
	int last_row = kind == CHANGE_UPDATE ? 2 : 1;
	Session *session = session_begin(
		&(SessionRequest){stream_argument(fcinfo, last_row + 1),
						  .mode = {PURPOSE_APPLY,
								   collisions_argument(fcinfo, last_row + 2)}});
	Change change = {kind};
	const char *name;

	change.relid = DatumGetObjectId(required_argument(fcinfo, 0, "target"));
	name = get_rel_name(change.relid);
	change.table = span_of(name ? name : oid_text(change.relid));
	if (kind != CHANGE_INSERT)
		change.old = image_argument(fcinfo, 1, "old_row", kind == CHANGE_DELETE);
	if (kind != CHANGE_DELETE)
		change.new = image_argument(fcinfo, last_row, "new_row", true);

	session_feed_change(session, &change);
	return finish(session, fcinfo);
}

/* Apply one insert, given as JSON. */
Datum
repl_insert(PG_FUNCTION_ARGS)
{
	return apply_one(fcinfo, CHANGE_INSERT);
}

/* Apply one update, given as JSON. */
Datum
repl_update(PG_FUNCTION_ARGS)
{
	return apply_one(fcinfo, CHANGE_UPDATE);
}

/* Apply one delete, given as JSON. */
Datum
repl_delete(PG_FUNCTION_ARGS)
{
	return apply_one(fcinfo, CHANGE_DELETE);
}
