/*
 * multiwriter.c
 *		The functions and triggers of tables that several sites write.
 */
#include "postgres.h"

#include "access/relation.h"
#include "commands/event_trigger.h"
#include "funcapi.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "catalog/membership.h"
#include "catalog/sql.h"
#include "policy/policy.h"
#include "sites/keys.h"
#include "sites/sites.h"

PG_FUNCTION_INFO_V1(repl_set_site);
PG_FUNCTION_INFO_V1(repl_site);
PG_FUNCTION_INFO_V1(repl_enable_multiwriter);
PG_FUNCTION_INFO_V1(repl_disable_multiwriter);
PG_FUNCTION_INFO_V1(repl_show_version);
PG_FUNCTION_INFO_V1(replapply_keep_version);
PG_FUNCTION_INFO_V1(replapply_guard_partitions);

/* Give this database its name among the sites. */
Datum
repl_set_site(PG_FUNCTION_ARGS)
{
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to name the site"));
	(void) required_argument(fcinfo, 0, "site");
	PreventCommandIfReadOnly("repl_set_site()");
	membership_check_rename(text_argument(fcinfo, 0));
	site_set(text_argument(fcinfo, 0));
	tombstones_rehash();
	PG_RETURN_VOID();
}

/* Return this site's name, or NULL if it has none. */
Datum
repl_site(PG_FUNCTION_ARGS)
{
	const char *name = site_name();

	if (name == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(name));
}

/* Enable a locked table, unless an option of its forbids that. */
void
enable_multiwriter(Oid relid, const List *rules)
{
	foreach_ptr (const char, name, stream_names())
	{
		Options options;

		stream_table_options(stream_find(name), relid, &options);
		if (keeping_option(&options))
			refuse_keeping(relid, keeping_option(&options), NULL);
	}
	multiwriter_enable(relid, rules);
}

static void
warn_of_unshared_keys(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);

	foreach_ptr (const char, sequence, keys_unshared(versioning_build(rel)))
		ereport(WARNING, errmsg(UNSHARED_MESSAGE, sequence),
				errhint(UNSHARED_HINT));
	relation_close(rel, NoLock);
}

static void
enable_from_arguments(FunctionCallInfo fcinfo, Oid relid)
{
	List *current = merge_rules_read(own_trigger_arguments(relid, OWN_STAMP));

	enable_multiwriter(relid, rules_from_arguments(fcinfo, current));
}

/* Enable a member's table, and give it its share of the keys. */
static void
enable_at_member(FunctionCallInfo fcinfo, Oid relid, bool is_new)
{
	Peers peers = roster_peers();
	KeySurvey *survey = keys_survey(&peers, list_make1_oid(relid), true);

	if (!OidIsValid(multiwriter_root(relid)))
		rows_require_none_forgotten(relid, &peers);
	enable_from_arguments(fcinfo, relid);
	foreach_ptr (const Member, member, is_new ? peers.others : NIL)
	{
		if (!member_has_table(member, relid))
			continue;
		table_require_alike(relid, member);
		rows_require_own_keys(relid, member, NULL);
	}
	keys_share(survey);
}

/* Make a table a multiwriter table, or mend the set-up of one. */
Datum
repl_enable_multiwriter(PG_FUNCTION_ARGS)
{
	MemberState state = membership_read().state;
	bool is_member = state != MEMBER_NONE && state <= MEMBER_ACTIVE;
	Oid relid;

	PreventCommandIfReadOnly("repl_enable_multiwriter()");
	relid = owned_table_argument(fcinfo, ShareUpdateExclusiveLock);
	scratch_begin("replapply enabling");
	if (is_member && !membership_has_table(relid))
		enable_at_member(fcinfo, relid, true);
	else if (is_member && progressions_here(relid) != NIL)
		enable_at_member(fcinfo, relid, false);
	else
		enable_from_arguments(fcinfo, relid);
	if (is_member)
		membership_publish(relid);
	else
		warn_of_unshared_keys(relid);
	scratch_end();
	PG_RETURN_VOID();
}

/* Make a multiwriter table an ordinary one again. */
Datum
repl_disable_multiwriter(PG_FUNCTION_ARGS)
{
	Oid relid;

	PreventCommandIfReadOnly("repl_disable_multiwriter()");
	relid = owned_table_argument(fcinfo, AccessExclusiveLock);
	multiwriter_disable(relid);
	membership_unpublish(relid);
	PG_RETURN_VOID();
}

static void
show_entry(ReturnSetInfo *result, const char *kind, const VersionEntry *entry)
{
	enum
	{
		COL_KIND,
		COL_COLUMN,
		COL_SITE,
		COL_WRITTEN_AT,
		COL_CHANGES,
		COL_SUM,
		COLUMNS
	};
	Datum values[COLUMNS] = {[COL_WRITTEN_AT] = TimestampTzGetDatum(entry->rank),
							 [COL_CHANGES] = Int64GetDatum(entry->rank)};
	bool nulls[COLUMNS] = {[COL_WRITTEN_AT] =
							   entry_is_sum(entry) || entry->rank == 0,
						   [COL_CHANGES] = !entry_is_sum(entry)};

	set_text(values, nulls, COL_KIND, kind);
	set_text(values, nulls, COL_COLUMN,
			 entry->label.data ? name_of_label(entry->label) : NULL);
	set_text(values, nulls, COL_SITE, span_cstring(entry->site));
	set_text(values, nulls, COL_SUM,
			 merge_rule_of_sum(entry->sum) == MERGE_DELTA ?
				 span_cstring(entry->sum) :
				 NULL);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* Return a row for each entry of a row's version. */
Datum
repl_show_version(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	RowVersion version = row_version_read(PG_GETARG_DATUM(0), PG_ARGISNULL(0));

	InitMaterializedSRF(fcinfo, 0);
	show_entry(result, "insert",
			   &(VersionEntry){.rank = version.generation.time,
							   .site = version.generation.site});
	for (int i = 0; i < version.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		show_entry(result,
				   merge_rule_name(merge_rule_of_sum(version.entries[i].sum)),
				   &version.entries[i]);
	}
	return (Datum) 0;
}

/*
 * Keep versions and tombstones up to date.  This is a trigger on local writes.
 */
Datum
replapply_keep_version(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("keep_version() must be called as a trigger"));
	return PointerGetDatum(stamp_local_write((TriggerData *) fcinfo->context));
}

/* Check and follow DDL on a multiwriter table.  This is an event trigger. */
Datum
replapply_guard_partitions(PG_FUNCTION_ARGS)
{
	const EventTriggerData *event = (EventTriggerData *) fcinfo->context;
	bool has_run = CALLED_AS_EVENT_TRIGGER(fcinfo) &&
				   strcmp(event->event, "ddl_command_end") == 0;

	if (CALLED_AS_EVENT_TRIGGER(fcinfo))
		guard_partitions(event->parsetree, has_run);
	if (has_run)
		follow_column_ddl(event->parsetree);
	PG_RETURN_NULL();
}
