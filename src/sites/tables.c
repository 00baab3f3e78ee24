/*
 * tables.c
 *		See that the members have the same multiwriter tables.
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/lsyscache.h"

#include "catalog/text_array.h"
#include "multiwriter/multiwriter.h"
#include "sites/sites.h"

/* clang-format off */

/* For a WITH clause: one member's columns, and another's from columns_json(). */
#define BOTH_SIDES_SQL \
	"ours AS (SELECT * FROM replapply.multiwriter_columns(%s))," \
	" theirs AS (SELECT * FROM json_to_recordset(%s) t (relation text, name text, shape text, description text, rule text))"

/* The first table, or else column, that the two describe differently. */
#define DIFFERENCE_SQL \
	"WITH " BOTH_SIDES_SQL \
	" SELECT relation, CASE WHEN relation IN (SELECT relation FROM ours) AND relation IN (SELECT relation FROM theirs) THEN name END," \
	" ours.description, theirs.description FROM ours FULL JOIN theirs USING (relation, name)" \
	" WHERE ours.description IS DISTINCT FROM theirs.description ORDER BY 1, 2 LIMIT 1"

/* clang-format on */

/* The columns of replapply.multiwriter_columns(). */
enum
{
	COL_TABLE,
	COL_NAME,
	COL_SHAPE,
	COL_DESCRIPTION,
	COL_RULE,
	COL_RULES,
	COL_LABELS,
	COLUMNS
};

/* What the sites must agree on for a column, even in the middle of a rename. */
static char *
describe_shape(const Column *column)
{
	return psprintf("of type %s%s%s",
					format_type_extended(column->attr->atttypid,
										 column->attr->atttypmod,
										 FORMAT_TYPE_TYPEMOD_GIVEN),
					column->is_key ? ", in the key" : "",
					column->attr->attgenerated ? ", generated" : "");
}

/* All that the sites must agree on for a column, in words. */
static char *
describe_column(const Versioning *versioning, const Column *column)
{
	const char *rule =
		merge_rules_describe(versioning->named_rules, column->name);
	const char *label = column_label_name(versioning->rel, column->name);

	return psprintf("%s%s%s%s%s", describe_shape(column), rule ? ", " : "",
					rule ? rule : "",
					strcmp(label, column->name) != 0 ? ", first named " : "",
					strcmp(label, column->name) != 0 ? label : "");
}

/* Is the column one that sites may differ in, by the options of any stream? */
static bool
is_own_affair(const List *streams, Oid relid, const char *column)
{
	foreach_ptr (const char, name, streams)
	{
		Options options;

		stream_table_options(stream_get(name), relid, &options);
		if (options_leave_out(&options, column))
			return true;
	}
	return false;
}

static void
describe_table(ReturnSetInfo *result, const List *streams, Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	const Versioning *versioning = versioning_build(rel);
	Datum values[COLUMNS] =
		{[COL_RULES] = text_array_of(own_trigger_strings(rel, OWN_STAMP), 1),
		 [COL_LABELS] = text_array_of(own_trigger_strings(rel, OWN_KEY), 1)};
	bool nulls[COLUMNS] = {0};

	set_text(values, nulls, COL_TABLE, qualified_name(relid));
	for (int i = 0; i < versioning->table->ncolumns; i++)
	{
		const Column *column = &versioning->table->columns[i];

		if (column->name == NULL || is_own_affair(streams, relid, column->name))
			continue;
		set_text(values, nulls, COL_NAME, column->name);
		set_text(values, nulls, COL_SHAPE, describe_shape(column));
		set_text(values, nulls, COL_DESCRIPTION,
				 describe_column(versioning, column));
		set_text(values, nulls, COL_RULE, merge_rule_name(versioning->rules[i]));
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	relation_close(rel, AccessShareLock);
}

/* Return the rows of replapply.multiwriter_columns(). */
void
tables_describe(const List *relids, ReturnSetInfo *result)
{
	List *streams = stream_names();

	foreach_oid (relid, relids)
	{
		scratch_begin("replapply table description");
		describe_table(result, streams, relid);
		scratch_end();
	}
}

/* List a member's multiwriter tables, by their quoted and qualified names. */
List *
table_names(const Member *at)
{
	return sql_first_texts(
		member_query(at, 1, "SELECT replapply.multiwriter_names()"));
}

static void
report_difference(const Member *other, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("multiwriter tables differ between this site and site \"%s\"",
				   other->site),
			errdetail_internal("%s", detail),
			errhint("Make them alike, and call again."));
}

/* Enable each of a member's multiwriter tables that is not enabled here yet. */
void
tables_enable_like(const Member *own, const Member *model)
{
	SqlResult tables =
		member_query(model, 3,
					 "SELECT DISTINCT relation, rules, labels FROM replapply.multiwriter_columns() WHERE relation <> ALL (ARRAY[%s]::text[]) ORDER BY 1",
					 quote_list(table_names(own), quote_literal_cstr));

	for (uint64 i = 0; i < tables.nrows; i++)
	{
		char **row = tables.rows[i];

		if (!member_value(own, "SELECT to_regclass(%s)",
						  quote_literal_cstr(row[0])))
			report_difference(model,
							  psprintf("Table %s does not exist here.", row[0]));
		member_run(own, "SELECT replapply.enable_like(%s, %s, %s)",
				   quote_literal_cstr(row[0]), quote_literal_cstr(row[1]),
				   quote_literal_cstr(row[2]));
	}
}

/* table is a literal, or empty for all. */
static char *
columns_json(const Member *member, const char *table)
{
	return quote_literal_cstr(
		member_value(member,
					 "SELECT coalesce(json_agg(c), '[]') FROM (SELECT relation, name, shape, description, rule FROM replapply.multiwriter_columns(%s)) c",
					 table));
}

static void
require_no_difference(const Member *other, SqlResult differing)
{
	char **row = differing.nrows > 0 ? differing.rows[0] : NULL;

	if (row && row[1] == NULL)
		report_difference(other,
						  psprintf("Table %s is a multiwriter table only %s.",
								   row[0], row[2] ? "here" : "there"));
	else if (row)
		report_difference(other,
						  psprintf("Column \"%s\" of table %s is %s here, and %s there.",
								   row[1], row[0], row[2] ? row[2] : "missing",
								   row[3] ? row[3] : "missing"));
}

/* Raise an error unless two members have the same multiwriter tables. */
void
tables_require_alike(const Member *own, const Member *other)
{
	require_no_difference(other, member_query(own, 4, DIFFERENCE_SQL, "",
											  columns_json(other, "")));
}

/* Likewise for one table, which both have, as this transaction sees it. */
void
table_require_alike(Oid relid, const Member *other)
{
	const char *table = quote_literal_cstr(qualified_name(relid));

	require_no_difference(other,
						  sql_run_array(psprintf(DIFFERENCE_SQL, table,
												 columns_json(other, table)),
										0, NULL));
}

static bool
has_rows_of(const Member *at, const char *table)
{
	return member_value(at, "SELECT 1 FROM %s LIMIT 1", table) != NULL;
}

/*
 * Raise an error if a member has rows in a multiwriter table that another has
 * not enabled, or if the two store or merge a column differently.  They may
 * differ in the columns that they have, as in the middle of a schema change.
 */
void
tables_require_shared(const Member *one, const Member *other)
{
	SqlResult differing =
		member_query(one, 4,
					 "WITH " BOTH_SIDES_SQL
					 " SELECT relation, NULL, NULL, NULL FROM (SELECT relation FROM ours EXCEPT SELECT relation FROM theirs) t"
					 " UNION ALL SELECT relation, name, ours.description, theirs.description FROM ours JOIN theirs USING (relation, name)"
					 " WHERE (ours.shape, ours.rule) <> (theirs.shape, theirs.rule)",
					 "", columns_json(other, ""));

	for (uint64 i = 0; i < differing.nrows; i++)
	{
		char **row = differing.rows[i];

		if (row[1])
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("sites \"%s\" and \"%s\" disagree on column \"%s\" of table %s",
						   one->site, other->site, row[1], row[0]),
					errdetail("It is %s at the first, and %s at the second.",
							  row[2], row[3]),
					errhint(
						"Make them alike. If the table has been written meanwhile, check it with repl_compare()."));
		if (has_rows_of(one, row[0]))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("site \"%s\" lacks the multiwriter table %s of site \"%s\"",
						   other->site, row[0], one->site),
					errhint(
						"Call repl_enable_multiwriter() with the same arguments at every site, or disable the table at all."));
	}
}

/* Warn of the tables that a rejoin enables again.  Returns whether there are any. */
bool
tables_warn_of_disabled(const Member *own, const Member *other)
{
	SqlResult tables =
		member_query(own, 1,
					 "SELECT name FROM (SELECT unnest(ARRAY[%s]::text[]) EXCEPT SELECT replapply.multiwriter_names()) t (name)"
					 " WHERE to_regclass(name) IS NOT NULL ORDER BY 1",
					 quote_list(table_names(other), quote_literal_cstr));

	foreach_ptr (const char, table, sql_first_texts(tables))
		if (has_rows_of(own, table))
			ereport(WARNING,
					errmsg("table %s is not a multiwriter table here, and gets the members' rows",
						   table),
					errdetail(
						"Rows that were deleted here come back. Those that are overwritten or removed are logged in repl_conflicts."));
	return tables.nrows > 0;
}

/* Name a multiwriter table that has a tombstone, or a row like that; or NULL. */
static const char *
table_with(const Member *at, const char *condition)
{
	const char *found =
		member_value(at, "SELECT relation FROM %s.repl_tombstones LIMIT 1",
					 at->contact->schema);

	foreach_ptr (const char, table, found ? NIL : table_names(at))
		if (member_value(at, "SELECT 1 FROM %s WHERE %s LIMIT 1", table,
						 condition))
			return table;
	return found;
}

/* Refuse what is left from before a site was parted by force. */
void
tables_require_empty(const Member *own)
{
	const char *table = table_with(own, "true");

	if (table)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this site was parted by force, and table %s is not empty",
					   table),
				errdetail(
					"It may have changes that the others gave up, and whose keys they have used again."),
				errhint(
					"Save what you need. Then call repl_disable_multiwriter() for each table and truncate it, or join from a new database."));
}

/* Does a site have anything that was written since its tables were enabled? */
bool
tables_have_versions(const Member *at)
{
	return table_with(at, VERSION_COLUMN " IS NOT NULL") != NULL;
}
