/*
 * findings.c
 *		Tell users of the tables that are stale, missing or gone.
 */
#include "postgres.h"

#include "source/record.h"

/* A call warns of this many tables, and then counts the rest. */
#define MAX_WARNINGS 10

/* The state that makes a finding of a table, or NULL. */
static const char *
state_to_report(const RecordedTable *table)
{
	if (table->is_excluded || table->presence == PRESENCE_REPLACED)
		return NULL;
	if (table->presence == PRESENCE_GONE)
		return "gone";
	if (!OidIsValid(table->target))
		return "missing";
	return table->verdict == VERDICT_STALE ? "stale" : NULL;
}

/*
 * List a stream's TableFindings.  Given a judgement that could not be stored,
 * they are what they would be if it had been.
 */
List *
record_findings(const char *stream, const Judgement *judgement)
{
	List *stored = source_tables_findings(stream);
	IdMap judged = {CurrentMemoryContext};
	List *findings = NIL;

	if (judgement == NULL || judgement->is_stored)
		return stored;
	foreach_ptr (RecordedTable, table, judgement->changed)
	{
		TableFinding finding = {table->oid,
								quote_qualified_identifier(table->name.schema,
														   table->name.name),
								table->target, state_to_report(table),
								table->reason};

		id_map_put(&judged, table->oid, table);
		if (finding.state)
			findings = lappend(findings, palloc_copy(finding));
	}
	foreach_ptr (TableFinding, finding, stored)
		if (id_map_get(&judged, finding->oid) == NULL &&
			!list_member_oid(judgement->removed, finding->oid))
			findings = lappend(findings, finding);
	return findings;
}

/* Put a finding in words. */
char *
finding_problem(const TableFinding *finding)
{
	if (strcmp(finding->state, "missing") == 0)
		return psprintf("published table %s is missing here", finding->source);
	if (strcmp(finding->state, "blocked") == 0)
		return psprintf("a schema change of source table %s is blocked: %s",
						finding->source, finding->reason);
	if (strcmp(finding->state, "gone") == 0)
		return psprintf("source table %s is no longer published",
						finding->source);
	return psprintf(strcmp(finding->state, "stale") == 0 ?
						"the copy of source table %s is stale: %s" :
						"the load of source table %s has failed: %s",
					finding->source,
					finding->reason ? finding->reason : "it may differ");
}

/* Say what ends a finding. */
char *
finding_hint(const char *stream, const TableFinding *finding)
{
	if (strcmp(finding->state, "missing") == 0)
		return "If it was renamed, rename it here too, or name it as a table's source. If it is new, create it and load it with repl_refresh(). If it is not wanted, take it out of the publication, or add it to exclude_tables.";
	if (strcmp(finding->state, "gone") == 0)
		return "Its target gets no more changes. Publish the table again and load it, or drop the target, or keep that by adding the table to exclude_tables.";
	if (strcmp(finding->state, "blocked") == 0)
		return "Correct the cause, or review the statements in repl_schema_changes and run them. The stream then goes on by itself.";
	if (strcmp(finding->state, "stale") != 0)
		return "Correct the cause. The load is tried again by itself.";
	return psprintf("Load it with CALL repl_load(%1$s), or see whether it is equal with SELECT * FROM repl_compare_all(%1$s).",
					quote_literal_cstr(stream));
}

/* Warn of what record_findings() lists. */
void
record_warn_of(const char *stream, const Judgement *judgement)
{
	List *findings = record_findings(stream, judgement);
	int count = list_length(findings);

	for (int i = 0; i < Min(count, MAX_WARNINGS); i++)
		ereport(WARNING, errmsg("%s", finding_problem(list_nth(findings, i))),
				errhint("%s", finding_hint(stream, list_nth(findings, i))));
	if (count > MAX_WARNINGS)
		ereport(WARNING,
				errmsg("stream \"%s\" has %d tables in all that are stale, missing or gone",
					   stream, count),
				errhint("See repl_stream_tables."));
}

/* Warn of the tables that are stale, missing or gone. */
void
record_warn(const char *stream)
{
	record_warn_of(stream, NULL);
}
