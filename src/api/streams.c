/*
 * streams.c
 *		Create, alter and drop streams; grant their use; move their
 *		positions.
 */
#include "postgres.h"

#include "api/args.h"
#include "apply/route.h"
#include "catalog/extension.h"
#include "catalog/origin.h"
#include "catalog/stoppage.h"
#include "compat.h"
#include "loader/loader.h"
#include "session/session.h"
#include "source/attach.h"
#include "source/record.h"
#include "source/worker.h"

PG_FUNCTION_INFO_V1(repl_create_stream);
PG_FUNCTION_INFO_V1(repl_alter_stream);
PG_FUNCTION_INFO_V1(repl_reset_stream);
PG_FUNCTION_INFO_V1(repl_drop_stream);
PG_FUNCTION_INFO_V1(repl_grant);
PG_FUNCTION_INFO_V1(repl_revoke);
PG_FUNCTION_INFO_V1(repl_set_position);

/* The owner that the call names, or else the current one. */
static Oid
owner_argument(FunctionCallInfo fcinfo, Oid current)
{
	int n = argument_named(fcinfo, "owner");

	if (PG_ARGISNULL(n) || PG_GETARG_OID(n) == current)
		return current;
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to change the owner of a stream"));
	(void) GetUserNameFromId(PG_GETARG_OID(n), false); /* it must exist */
	return PG_GETARG_OID(n);
}

/* Bring the record of the source's tables in line with a stored edit. */
static void
note_edit_in_record(const Stream *before, const OptionEdit *edit)
{
	const Stream *after = stream_get(before->name);

	if (options_map_otherwise(&before->options, &after->options))
		source_tables_unverify(after->name, InvalidOid);
	if (edit->given.value[OPT_EXCLUDE_TABLES] ||
		edit->resets[OPT_EXCLUDE_TABLES] ||
		edit->given.value[OPT_UNKNOWN_TABLES] ||
		edit->resets[OPT_UNKNOWN_TABLES])
		record_exclusions(after);
	if (stream_applies_ddl(before) && !stream_applies_ddl(after))
		table_loads_unblock(after->name, NIL);
}

/* Refuse options under which DDL would not be safe to apply. */
static void
check_schema_options(const Stream *edited, const Options *given)
{
	bool applies =
		option_choice(&edited->options, OPT_SCHEMA_CHANGES) == CHOICE_APPLY;
	Oid role = stream_table_owner(edited);

	if ((given->value[OPT_TABLE_OWNER] ||
		 option_choice(given, OPT_SCHEMA_CHANGES) == CHOICE_APPLY) &&
		!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg(
					"must be superuser to set table_owner, or schema_changes to 'apply'"));
	if (given->value[OPT_TABLE_OWNER] && superuser_arg(role))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("table_owner must not be a superuser"),
				errdetail(
					"Whoever owns a table at the source chooses the DDL that this role runs."));
	if (!applies)
		return;
	if (!edited->options.value[OPT_TABLE_OWNER])
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("schema_changes => 'apply' needs a table_owner"),
				errhint(
					"Name a role that is no superuser, and that may create tables here."));
	if (option_bool(&edited->options, OPT_TWO_WAY))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a two-way stream cannot have schema_changes => 'apply'"),
				errhint(
					"Run the statements in repl_schema_changes at each site."));
	if (option_choice(given, OPT_SCHEMA_CHANGES) == CHOICE_APPLY &&
		!edited->options.value[OPT_CONNINFO])
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("schema_changes => 'apply' needs a source to inspect"),
				errhint("Set conninfo and publication too."));
	if (OidIsValid(role) && !compat_can_set_role(edited->owner, role))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg(
					"the stream's owner must be able to act as its table_owner"),
				errhint("GRANT %s TO %s;",
						quote_identifier(GetUserNameFromId(role, false)),
						quote_identifier(
							GetUserNameFromId(edited->owner, false))));
}

/* Refuse a two-way stream that is known to write a table with a keeping_option(). */
static void
check_two_way(const Stream *stream)
{
	for (int i = 0; i < stream->ntables; i++)
	{
		const TableOptions *table = &stream->tables[i];
		const char *option = keeping_option(&table->options);
		const char *writer = option ? two_way_writer(table->relid) : NULL;

		if (writer)
			refuse_keeping(table->relid, option, writer);
	}
}

/* Store an edit, and attach the stream if the edit bears on its source. */
static void
store_and_attach(const Stream *stream, Oid owner, const OptionEdit *edit)
{
	const Options *given = &edit->given;
	bool attaches = given->value[OPT_CONNINFO] ||
					given->value[OPT_PUBLICATION] || given->value[OPT_SLOT];
	Stream edited = {stream->name, owner, .options = stream->options};
	PreparedSource prepared;

	if ((given->value[OPT_CONNINFO] || given->value[OPT_SLOT]) && !superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to set conninfo or slot"));
	if (attaches && !given->value[OPT_CONNINFO])
		source_require_attached(stream);

	exclusions_check(given);
	options_override(&edited.options, given);
	check_schema_options(&edited, given);
	if (attaches)
		prepared = source_prepare(&edited);
	stream_store(stream->name, owner, edit->removed, edit->added);
	note_edit_in_record(stream, edit);
	if (attaches)
		source_attach(stream->name, &prepared);
	if (option_bool(&edited.options, OPT_TWO_WAY))
		check_two_way(stream_get(stream->name));
}

/* Create a stream, and attach it if it is given a source. */
Datum
repl_create_stream(PG_FUNCTION_ARGS)
{
	char *name = stream_argument(fcinfo, 0);
	OptionEdit edit;

	extension_require_current();
	PreventCommandIfReadOnly("repl_create_stream()");
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to create a stream"));
	edit = option_edit_from_arguments(fcinfo, SCOPE_STREAM);
	stream_lock(name, STREAM_LOCK_EDIT, 0, ExclusiveLock);
	if (stream_find(name))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("stream \"%s\" already exists", name),
				errhint("Change its options with repl_alter_stream()."));
	store_and_attach(&(Stream){name}, owner_argument(fcinfo, GetUserId()),
					 &edit);
	PG_RETURN_VOID();
}

/* Set a stream's options or owner, and attach it if it is given a source. */
Datum
repl_alter_stream(PG_FUNCTION_ARGS)
{
	const Stream *stream = edit_stream(fcinfo);
	OptionEdit edit = option_edit_from_arguments(fcinfo, SCOPE_STREAM);

	store_and_attach(stream, owner_argument(fcinfo, stream->owner), &edit);
	PG_RETURN_VOID();
}

/* Remove a stream's options.  Removing conninfo detaches it. */
Datum
repl_reset_stream(PG_FUNCTION_ARGS)
{
	const Stream *stream = edit_stream(fcinfo);
	OptionEdit edit = option_edit_from_names(fcinfo, 1, SCOPE_STREAM);

	if (edit.resets[OPT_CONNINFO])
	{
		loads_pause(stream->name);
		worker_pause(stream->name);
		parked_warn_of_loss(stream->name);
		indexes_build_all(stream->name, InvalidOid);
		table_loads_restart(stream->name);
		source_detach(stream, false);

		/* Whoever feeds it from now on may miss changes. */
		source_tables_unverify(stream->name, InvalidOid);
	}
	else if (stream->options.value[OPT_CONNINFO] &&
			 (edit.resets[OPT_PUBLICATION] || edit.resets[OPT_SLOT]))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg(
					"a stream that has a conninfo needs its publication and slot"),
				errhint(
					"Reset conninfo too, or set other values with repl_alter_stream()."));
	stream_store(stream->name, stream->owner, edit.removed, edit.added);
	check_schema_options(stream_get(stream->name), &edit.given);
	note_edit_in_record(stream, &edit);
	PG_RETURN_VOID();
}

/* Drop a stream, with all that is stored for it and any slot made for it. */
Datum
repl_drop_stream(PG_FUNCTION_ARGS)
{
	const Stream *stream = edit_stream(fcinfo);

	if (strcmp(stream->name, DEFAULT_STREAM) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("stream \"%s\" cannot be dropped", DEFAULT_STREAM),
				errhint(
					"Clear its options with repl_reset_stream(), and its position with repl_set_position()."));
	session_require_none(stream->name, "drop a stream");
	loads_pause(stream->name);
	worker_pause(stream->name);
	stream_lock(stream->name, STREAM_LOCK_USE, 0, ExclusiveLock);
	failed_warn_of_drop(stream->name);
	parked_warn_of_loss(stream->name);
	indexes_build_all(stream->name, InvalidOid);
	source_detach(stream, true);
	origin_drop_all(stream->name);
	stream_lock(stream->name, STREAM_LOCK_RECORD, 0, ExclusiveLock);
	stream_delete(stream->name);
	PG_RETURN_VOID();
}

static Datum
set_grant(FunctionCallInfo fcinfo, bool granted)
{
	const Stream *stream = edit_stream(fcinfo);
	Oid role = DatumGetObjectId(required_argument(fcinfo, 1, "role"));

	if (granted)
		(void) GetUserNameFromId(role, false); /* it must exist */
	stream_set_grant(stream, role, granted);
	PG_RETURN_VOID();
}

/* Let a role apply changes on a stream. */
Datum
repl_grant(PG_FUNCTION_ARGS)
{
	return set_grant(fcinfo, true);
}

/* Undo repl_grant(). */
Datum
repl_revoke(PG_FUNCTION_ARGS)
{
	return set_grant(fcinfo, false);
}

/*
 * Set or clear the position of a stream's partition.  Any source transaction
 * that was under way is given up.  The log gets an entry.
 */
Datum
repl_set_position(PG_FUNCTION_ARGS)
{
	const Stream *stream = edit_stream(fcinfo);
	const char *text = text_argument(fcinfo, 1);
	const char *partition = PG_ARGISNULL(2) ? "" : text_argument(fcinfo, 2);
	Position position = text ? position_parse(span_of(text), POSITION_NUMBER) :
							   (Position){POSITION_NONE};
	Bookmark *bookmark;
	Position before;

	if (position.kind == POSITION_LSN && partition[0] == '\0' &&
		attachment_read(stream->name).attached)
		history_check_new_position(stream, position);
	loads_pause(stream->name);
	worker_pause(stream->name);
	stream_lock(stream->name, STREAM_LOCK_USE, 0, RowExclusiveLock);
	bookmark = bookmark_acquire(stream->name, partition);
	if (position_comparable(position, bookmark->position))
		position.kind = bookmark->position.kind;
	before = bookmark->position;
	bookmark_reset(bookmark, position);
	bookmark_release(bookmark);
	conflict_log_note_move(stream->name, partition, before, position);
	if (partition[0] == '\0')
	{
		source_forget_history(stream->name);
		source_tables_forget_positions(stream->name);
		table_loads_restart(stream->name);
		stoppage_delete(stream->name);
	}

	/* The next source may count from anywhere. */
	if (text == NULL && partition[0] == '\0')
		table_boundaries_forget(stream->name, InvalidXLogRecPtr);
	rechecks_delete(stream->name, partition);
	PG_RETURN_VOID();
}
