/*
 * report.c
 *		The error for a conflict that nobody settled.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "policy/policy.h"

#define ERRCODE_ROW_DIFFERS MAKE_SQLSTATE('2', '3', 'R', '0', '1')
#define MAX_SHOWN_BYTES 1000

static const struct
{
	int sqlstate;
	const char *meaning; /* of the key */
} conflicts[CONFLICT_COUNT] = {
	[OPT_INSERT_EXISTS] = {ERRCODE_UNIQUE_VIOLATION, "is taken"},
	[OPT_UPDATE_DIFFERS] =
		{ERRCODE_ROW_DIFFERS,
		 "has a local row that is not the source's before image"},
	[OPT_UPDATE_MISSING] = {ERRCODE_NO_DATA_FOUND, "has no local row"},
	[OPT_UPDATE_EXISTS] = {ERRCODE_UNIQUE_VIOLATION, "is taken"},
	[OPT_DELETE_DIFFERS] =
		{ERRCODE_ROW_DIFFERS,
		 "has a local row that is not the source's before image"},
	[OPT_DELETE_MISSING] = {ERRCODE_NO_DATA_FOUND, "has no local row"},
};

static char *
clipped(char *json)
{
	int len = (int) strlen(json);

	return len <= MAX_SHOWN_BYTES ?
			   json :
			   psprintf("%.*s...", pg_mbcliplen(json, len, MAX_SHOWN_BYTES),
						json);
}

static void
append_row(StringInfo detail, const char *label, char *json)
{
	if (json)
		appendStringInfo(detail, "\n%s: %s", label, clipped(json));
}

static void
append_differences(StringInfo detail, const RowChange *c)
{
	const char *separator = "\nColumns that differ: ";

	for (int i = 0; i < c->target->ncolumns; i++)
	{
		if (!row_change_column_differs(c, i))
			continue;
		appendStringInfo(detail, "%s%s", separator,
						 quote_identifier(c->target->columns[i].name));
		separator = ", ";
	}
}

/* Each site meets the conflict, so a rule must make them all choose one row. */
static const char *
two_way_hint(Conflict conflict)
{
	switch (conflict)
	{
		case OPT_UPDATE_DIFFERS:
			return "To keep the sites equal, set delta_columns, or a version_column and update_differs => 'newest', at every site; or make it a multiwriter table.";
		case OPT_INSERT_EXISTS:
			return "To keep the sites equal, set a version_column and insert_exists => 'newest' at every site; or make it a multiwriter table.";
		default:
			return "No rule keeps the sites equal in this conflict; a multiwriter table does. See where they differ with repl_compare(), and repair one of them with repl_refresh().";
	}
}

/* A rule for missing rows would hide that the table lacks others too. */
static const char *
missing_row_hint(const RowChange *c, Conflict conflict)
{
	const Stream *stream = c->rules->stream;

	if (option_text(&stream->options, OPT_CONNINFO) == NULL)
		return psprintf("If the table was never loaded or has lost rows, load it with repl_refresh(). Set %s only if it is meant to lack rows.",
						conflict_name(conflict));
	return psprintf("If the table was never loaded or has lost rows: SELECT * FROM repl_refresh(%s, stream => %s);",
					quote_literal_cstr(target_name(c->target)),
					quote_literal_cstr(stream->name));
}

/* A remedy that leaves the table equal to its source. */
static const char *
remedy_hint(const RowChange *c, Conflict conflict)
{
	if (option_bool(c->rules->options, OPT_TWO_WAY))
		return two_way_hint(conflict);
	if (conflict == OPT_UPDATE_MISSING || conflict == OPT_DELETE_MISSING)
		return missing_row_hint(c, conflict);
	if (table_is_shared(c->target->relid, c->rules->stream->name))
		return "Other streams write this table too, so the local row may hold another source's data. Keep the sources' keys apart with column_map. If they share rows, set delta_columns, or a version_column and 'newest'.";
	return psprintf("To take the source's side: %s",
					set_table_call(c->target, c->rules->stream, conflict,
								   choice_name(
									   option_specs[conflict].choices[1])));
}

/*
 * Raise a conflict as an error.  reason and hint are for a resolution that
 * failed.
 */
void
report_conflict(const RowChange *c, Conflict conflict, const Found *local,
				const char *reason, const char *hint)
{
	Target *target = c->target;
	StringInfoData detail;

	if (c->change->report)
	{
		c->change->report->conflict = conflict_name(conflict);
		c->change->report->resolution = choice_name(CHOICE_ERROR);
	}
	initStringInfo(&detail);
	if (reason)
		appendStringInfo(&detail, "%s\n", reason);
	appendStringInfo(&detail, "Key %s %s.",
					 clipped(row_json(target,
									  conflict == OPT_UPDATE_EXISTS ?
										  &c->incoming :
										  c->sought,
									  ROW_KEY)),
					 reason && local ? "has a local row" :
									   conflicts[conflict].meaning);
	if (local && target_may(target, ACL_SELECT))
	{
		if (conflicts[conflict].sqlstate == ERRCODE_ROW_DIFFERS &&
			c->rules->versioning == NULL)
			append_differences(&detail, c);
		append_row(&detail, "Local row",
				   row_json(target, &local->row, ROW_WHOLE));
	}
	append_row(&detail, "Source old", row_json(target, &c->old, ROW_SENT));
	append_row(&detail, "Source new", row_json(target, &c->new, ROW_SENT));

	if (hint == NULL)
		hint = remedy_hint(c, conflict);
	ereport(ERROR, errcode(conflicts[conflict].sqlstate),
			errmsg("conflict %s on table %s", conflict_name(conflict),
				   target_name(target)),
			errdetail_internal("%s", detail.data), errhint("%s", hint),
			errtable(target->open->rel));
}
