/*
 * refusal.c
 *		Refuse a load that cannot work, or could remove rows that are wanted.
 *
 * Nobody is there to ask, so the table stays stale and goes on getting its
 * changes.  Its reason says what to do.
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/snapmgr.h"

#include "catalog/membership.h"
#include "catalog/source_tables.h"
#include "loader/loader.h"

static void
refuse(Job *job, const char *why, const char *arguments)
{
	char *name = qualified_name(job->relid);

	job->is_refused = true;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("loading table %s could remove rows that are wanted here",
				   name),
			errdetail_internal("%s", why),
			errhint("Only if every row that the source lacks is to be deleted: SELECT * FROM repl_refresh(%s, stream => %s%s);",
					quote_literal_cstr(name), quote_literal_cstr(job->stream),
					arguments));
}

static void
refuse_empty_source(void *arg)
{
	refuse(arg, "Its source is empty.", ", allow_empty => true");
}

/*
 * How the task's table is refreshed.  One that started empty has nothing to
 * lose.  Under DDL, a load may stand in for the very changes that emptied the source.
 */
RefreshRequest
load_request(Job *job, bool is_parked, bool started_empty)
{
	const Stream *stream = stream_get(job->stream);
	bool between_members =
		stream->links_members && OidIsValid(multiwriter_root(job->relid));

	return (RefreshRequest){job->stream,
							job->relid,
							"",
							.writes = true,
							.delete_extra = true,
							.allow_empty = started_empty || between_members ||
										   stream_applies_ddl(stream),
							.allow_both_empty = true,
							.in_background = is_parked,
							.between_members = between_members,
							.admits_writers =
								between_members &&
								membership_read().state != MEMBER_JOINING,
							.on_empty_source = refuse_empty_source,
							.callback_arg = job};
}

static void
refuse_deltas(Job *job)
{
	char *name = qualified_name(job->relid);

	job->is_refused = true;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("loading table %s would undo what has been added to its delta columns here",
				   name),
			errhint("Only if the source's values are to replace the sums: SELECT * FROM repl_refresh(%s, stream => %s);",
					quote_literal_cstr(name), quote_literal_cstr(job->stream)));
}

/* Refuse to load a table that has rows, if its stream is meant to keep any of them. */
void
check_rows_may_go(Job *job, const TableLoad *table)
{
	Options options;

	if (OidIsValid(multiwriter_root(job->relid)))
		return;
	if (table_is_shared(job->relid, job->stream))
		refuse(job, "A two-way stream or several streams write it.",
			   ", force => true");
	foreach_ptr (const PublishedTable, source, table->sources)
	{
		stream_table_options(stream_get(job->stream), source->target, &options);
		if (!source->has_all_kinds || !source->has_truncate)
			refuse(job,
				   "Its publication leaves out some actions, as for an archive.",
				   "");
		if (option_choice(&options, OPT_ON_TRUNCATE) == CHOICE_SKIP)
			refuse(job, "Its on_truncate is 'skip'.", "");
		if (option_names(&options, OPT_DELTA_COLUMNS) != NIL &&
			source_tables_were_in_use(job->stream, job->relid))
			refuse_deltas(job);
	}
}

/* Refuse a member's multiwriter table that is yet to be enabled here. */
void
check_is_enabled(Job *job, const TableLoad *table)
{
	if (!stream_get(job->stream)->links_members ||
		OidIsValid(multiwriter_root(job->relid)))
		return;
	foreach_ptr (const PublishedTable, source, table->sources)
	{
		if (match_name(VERSION_COLUMN, source->columns) < 0)
			continue;
		job->is_refused = true;
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s is a multiwriter table at the source, but not here",
					   qualified_name(job->relid)),
				errhint("Call repl_enable_multiwriter() here."));
	}
}

/* Is the table, or any of its partitions, written through SQL? */
bool
keeps_rows_elsewhere(Oid relid)
{
	bool any = false;

	PushActiveSnapshot(GetTransactionSnapshot());
	foreach_oid (member, table_and_partitions(relid, NoLock))
	{
		Relation rel = try_relation_open(member, AccessShareLock);

		any |= rel && needs_sql(rel);
		if (rel)
			relation_close(rel, AccessShareLock);
	}
	PopActiveSnapshot();
	return any;
}

/* Refuse a table that no load can read. */
void
check_rows_are_here(Job *job)
{
	if (!keeps_rows_elsewhere(job->relid))
		return;
	job->is_refused = true;
	report_rows_elsewhere(ERROR, "load", job->relid);
}
