/*
 * route.c
 *		Which table a source table's changes go to.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "apply/route.h"
#include "catalog/extension.h"
#include "target/target.h"

#define SKIP_HINT \
	"Only if its changes are not wanted here, set unknown_tables => 'skip' on the stream."

/* A "source" with no schema stands for one in public or the table's own. */
static bool
is_source_of(const TableOptions *table, const char *schema, const char *name,
			 bool loosely)
{
	List *parts = option_names(&table->options, OPT_SOURCE);
	const char *source_schema;

	if (!(loosely ? names_match_loosely(name, llast(parts)) :
					strcmp(name, llast(parts)) == 0))
		return false;
	source_schema = list_length(parts) == 2 ?
						linitial(parts) :
						get_namespace_name(get_rel_namespace(table->relid));
	if (source_schema == NULL)
		return false;
	if (schema == NULL ||
		(list_length(parts) == 1 && strcmp(schema, "public") == 0))
		return true;
	return loosely ? names_match_loosely(schema, source_schema) :
					 strcmp(schema, source_schema) == 0;
}

static Oid
find_by_source(const Stream *stream, const char *schema, const char *name,
			   bool loosely)
{
	Oid relid = InvalidOid;

	foreach_ptr (const TableOptions, table, stream->renamed)
	{
		if (!is_source_of(table, schema, name, loosely))
			continue;
		if (OidIsValid(relid))
			ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_ALIAS),
					errmsg("source table %s has more than one target on stream \"%s\"",
						   quote_qualified_identifier(schema, name),
						   stream->name),
					errdetail("Both \"%s\" and \"%s\" name it as their source.",
							  get_rel_name(relid), get_rel_name(table->relid)));
		relid = table->relid;
	}
	return relid;
}

/* Find a source table's target; InvalidOid if its changes are skipped. */
Oid
route_to_target(const Stream *stream, const char *schema, const char *name,
				bool missing_ok)
{
	const OptionValue *map = stream->options.value[OPT_SCHEMA_MAP];
	int mapped = map && schema ? match_name(schema, map->names) : -1;
	const char *local_schema =
		mapped < 0 ? schema : list_nth(map->values, mapped);
	Oid relid;
	Options options;

	if (schema && strcmp(schema, PRIVATE_SCHEMA) == 0)
		return InvalidOid;
	relid = find_by_source(stream, schema, name, false);
	if (!OidIsValid(relid))
		relid = find_by_source(stream, schema, name, true);
	if (OidIsValid(relid))
		return relid;

	/* A table whose source is set takes no changes by its own name. */
	relid = lookup_table(local_schema, name);
	stream_table_options(stream, relid, &options);
	if (OidIsValid(relid) && options.value[OPT_SOURCE] == NULL)
		return relid;
	if (missing_ok ||
		option_choice(&stream->options, OPT_UNKNOWN_TABLES) != CHOICE_ERROR)
		return InvalidOid;
	if (option_text(&options, OPT_SOURCE))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("source table %s has no target",
					   quote_qualified_identifier(schema, name)),
				errdetail("The table of that name takes its changes from %s.",
						  option_text(&options, OPT_SOURCE)),
				errhint(
					"Name it as the source of a table with repl_set_table(). " SKIP_HINT));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("table %s does not exist",
				   quote_qualified_identifier(local_schema, name)),
			errhint(
				"If it was renamed, rename it here too, or name it as the source of its table with repl_set_table(). Otherwise create it, and load any rows that it already has with repl_refresh(). " SKIP_HINT));
}

/*
 * Refuse a target that is its own source, in a stream that reads this database.
 * Each write would come back as a change.
 */
void
route_check_not_source(const Stream *stream, Oid relid, const char *schema,
					   const char *name)
{
	if (relid == lookup_table(schema, name))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" cannot write its own source table %s",
					   stream->name, quote_qualified_identifier(schema, name)),
				errhint(
					"Point conninfo at another database, or send the changes to another table with schema_map or source."));
}
