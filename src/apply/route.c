/*
 * route.c
 *		Which table a source table's changes go to.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "apply/route.h"
#include "catalog/definitions.h"
#include "catalog/extension.h"
#include "catalog/source_tables.h"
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

/* The schema here that stands for one of the source's. */
const char *
route_schema(const Stream *stream, const char *schema)
{
	const OptionValue *map = stream->options.value[OPT_SCHEMA_MAP];
	int mapped = map && schema ? match_name(schema, map->names) : -1;

	return mapped < 0 ? schema : list_nth(map->values, mapped);
}

/* Find the table that a source table's own name leads to, or InvalidOid. */
Oid
route_by_name(const Stream *stream, TableName table)
{
	Oid relid = find_by_source(stream, table.schema, table.name, false);
	Options options;

	if (!OidIsValid(relid))
		relid = find_by_source(stream, table.schema, table.name, true);
	if (OidIsValid(relid))
		return relid;

	/* A table whose source is set takes no changes by its own name. */
	relid = lookup_table(route_schema(stream, table.schema), table.name);
	stream_table_options(stream, relid, &options);
	return options.value[OPT_SOURCE] ? InvalidOid : relid;
}

/*
 * A stream that applies DDL takes only the tables that it has been given, since
 * whoever may name a table at the source would otherwise reach any table here.
 */
static Oid
find_by_name(const Stream *stream, TableName table)
{
	Oid relid = route_by_name(stream, table);

	if (OidIsValid(relid) && stream_applies_ddl(stream) && table.schema &&
		!definition_has_target(stream->name, table, relid))
		return InvalidOid;
	return relid;
}

/*
 * Route a source table, given the TableNames of its ancestors there, the
 * nearest first.  This extension's tables at the source, and those that it
 * keeps there, are always excluded.
 */
Routing
route_with_ancestors(const Stream *stream, TableName table,
					 const List *ancestors)
{
	Routing routing = {0};

	routing.is_excluded =
		(table.schema && strcmp(table.schema, PRIVATE_SCHEMA) == 0) ||
		name_is_kept(table.name) || table_is_excluded(stream, table);
	foreach_ptr (const TableName, ancestor, ancestors)
		routing.is_excluded |= table_is_excluded(stream, *ancestor);
	if (routing.is_excluded)
		return routing;

	routing.target = find_by_name(stream, table);
	for (int i = 0; i < list_length(ancestors) && !OidIsValid(routing.target);
		 i++)
	{
		routing.target =
			find_by_name(stream, *(TableName *) list_nth(ancestors, i));
		routing.is_inherited = OidIsValid(routing.target);
	}
	return routing;
}

static bool
may_change_with_ancestors(const Stream *stream, Routing routing)
{
	return !routing.is_excluded &&
		   (!OidIsValid(routing.target) ||
			option_names(&stream->options, OPT_EXCLUDE_TABLES) != NIL);
}

/* Could a source table's routing depend on its ancestors? */
bool
route_needs_ancestors(const Stream *stream, TableName table)
{
	return may_change_with_ancestors(stream,
									 route_with_ancestors(stream, table, NIL));
}

/* The ancestors of the last table that is known to have had this name. */
static List *
recorded_ancestors(const char *stream, TableName table)
{
	const Sighting *last = NULL;
	List *ancestors = NIL;

	foreach_ptr (const Sighting, sighting,
				 sightings_named(stream, SIGHTED_TABLE, table))
		if (sighting->ancestors != NIL)
			last = sighting;
	if (last)
		return last->ancestors;
	foreach_ptr (const RecordedTable, recorded,
				 source_tables_named(stream, table))
		if (ancestors == NIL || recorded->presence == PRESENCE_PUBLISHED)
			ancestors = recorded->ancestors;
	return ancestors;
}

/* Route a source table, with the ancestors that the stream's record gives it. */
Routing
route_by_record(const Stream *stream, TableName table)
{
	Routing routing = route_with_ancestors(stream, table, NIL);
	List *ancestors = NIL;

	if (stream->options.value[OPT_CONNINFO] && table.schema &&
		may_change_with_ancestors(stream, routing))
		ancestors = recorded_ancestors(stream->name, table);
	return ancestors ? route_with_ancestors(stream, table, ancestors) : routing;
}

/* Raise an error if a source table has no target, and is not left out. */
void
route_require_target(const Stream *stream, TableName table, Routing routing)
{
	const char *schema = route_schema(stream, table.schema);
	Options options;

	if (OidIsValid(routing.target) || route_leaves_out(stream, routing))
		return;
	stream_table_options(stream, lookup_table(schema, table.name), &options);
	if (option_text(&options, OPT_SOURCE))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("source table %s has no target",
					   quote_qualified_identifier(table.schema, table.name)),
				errdetail("The table of that name takes its changes from %s.",
						  option_text(&options, OPT_SOURCE)),
				errhint(
					"Name it as the source of a table with repl_set_table(). " SKIP_HINT));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("table %s does not exist",
				   quote_qualified_identifier(schema, table.name)),
			errhint(
				"If it was renamed, rename it here too, or name it as the source of its table with repl_set_table(). Otherwise create it, and load any rows that it already has with repl_refresh(). " SKIP_HINT));
}

/* Find a source table's target; InvalidOid if its changes are skipped. */
Oid
route_to_target(const Stream *stream, const char *schema, const char *name,
				bool missing_ok)
{
	TableName table = {schema, name};
	Routing routing = route_by_record(stream, table);

	if (!missing_ok)
		route_require_target(stream, table, routing);
	return routing.target;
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
