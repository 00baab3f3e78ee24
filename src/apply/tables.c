/*
 * tables.c
 *		Which target a change is for, and the session's open tables.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "apply/session.h"
#include "catalog/store.h"

/* Where changes to one source table go. */
typedef struct Route
{
	Span schema;
	Span name;
	Table *table;		/* NULL if they are filtered */
	struct Route *next; /* with the same hash */
} Route;

void
tables_enter(Session *session)
{
	bool fresh = session->ws.context == NULL;

	workspace_enter(&session->ws);
	if (fresh)
	{
		session->tables_by_name = session->tables_by_oid =
			(IdMap){session->ws.context};
		session->last_route = NULL;
		session->counted_tables = NIL;
		session->log = NULL;
	}
}

/* Counts join the current subtransaction here, and so share its fate. */
void
tables_leave(Session *session)
{
	ListCell *cell;

	foreach (cell, session->counted_tables)
	{
		Table *table = lfirst(cell);

		counters_add(session->stream->name, table->target->relid,
					 &table->counters);
		table->counters = (Counters){0};
		table->counted = false;
	}
	list_free(session->counted_tables);
	session->counted_tables = NIL;
	if (session->log)
		conflict_log_close(session->log);
	session->log = NULL;
	workspace_leave(&session->ws);
}

void
tables_close(Session *session)
{
	workspace_close(&session->ws);
}

/* Do work in a subtransaction; see workspace_try(). */
ErrorData *
tables_try(Session *session, void (*work)(void *arg), void *arg)
{
	Tally tally = session->tally;
	ErrorData *error;

	tables_enter(session);
	tables_leave(session);
	error = workspace_try(&session->ws, work, arg);
	if (error)
	{
		session->tally = tally;
		session->current = NULL;
		session->checking_deferred = false;
	}
	return error;
}

void
table_count(Session *session, Table *table, Counter counter)
{
	if (unlikely(!table->counted))
	{
		MemoryContext previous = MemoryContextSwitchTo(session->ws.context);

		session->counted_tables = lappend(session->counted_tables, table);
		table->counted = true;
		MemoryContextSwitchTo(previous);
	}
	table->counters.count[counter]++;
}

static Table *
open_table(Session *session, Oid relid)
{
	Table *table = id_map_get(&session->tables_by_oid, relid);
	MemoryContext previous;

	if (table || is_own_table(relid))
		return table;

	previous = MemoryContextSwitchTo(session->ws.context);
	table = palloc0(sizeof(Table));
	stream_table_options(session->stream, relid, &table->options);
	table->target = target_open(&session->ws, relid, &table->options);
	target_check_access(table->target);
	rules_build(&table->rules, table->target, session->stream,
				session->collisions);
	id_map_put(&session->tables_by_oid, relid, table);
	MemoryContextSwitchTo(previous);
	return table;
}

/* A "source" with no schema stands for one in public or the table's own. */
static bool
is_source_of(const TableOptions *table, const char *schema, const char *name,
			 bool loosely)
{
	List *parts = option_names(&table->options, OPT_SOURCE);
	const char *wanted = list_length(parts) == 2 ?
							 linitial(parts) :
							 get_namespace_name(get_rel_namespace(table->relid));

	if (wanted == NULL || !(loosely ? names_match_loosely(name, llast(parts)) :
									  strcmp(name, llast(parts)) == 0))
		return false;
	if (schema == NULL ||
		(list_length(parts) == 1 && strcmp(schema, "public") == 0))
		return true;
	return loosely ? names_match_loosely(schema, wanted) :
					 strcmp(schema, wanted) == 0;
}

static Oid
find_by_source(const Stream *stream, const char *schema, const char *name,
			   bool loosely)
{
	Oid relid = InvalidOid;
	ListCell *cell;

	foreach (cell, stream->renamed)
	{
		const TableOptions *table = lfirst(cell);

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

/* The target of a source table, or InvalidOid. */
static Oid
find_target(const Stream *stream, const char *schema, const char *name)
{
	const OptionValue *map = stream->options.value[OPT_SCHEMA_MAP];
	int mapped = map && schema ? match_name(schema, map->names) : -1;
	const char *local_schema =
		mapped < 0 ? schema : list_nth(map->values, mapped);
	Oid relid = find_by_source(stream, schema, name, false);
	Options options;

	if (!OidIsValid(relid))
		relid = find_by_source(stream, schema, name, true);
	if (OidIsValid(relid))
		return relid;

	/* A table that has a source of its own takes nothing from its namesake. */
	relid = lookup_table(local_schema, name);
	stream_table_options(stream, relid, &options);
	if (option_choice(&stream->options, OPT_UNKNOWN_TABLES) == CHOICE_SKIP)
		return options.value[OPT_SOURCE] ? InvalidOid : relid;
	if (options.value[OPT_SOURCE])
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("source table %s has no target",
					   quote_qualified_identifier(schema, name)),
				errdetail("The table of that name takes its changes from %s.",
						  option_text(&options, OPT_SOURCE)),
				errhint(
					"Name it as the source of a table, or set unknown_tables => 'skip' on the stream."));
	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("table %s does not exist",
					   quote_qualified_identifier(local_schema, name)),
				errhint(
					"Create it, name it as the source of another table with repl_set_table(), or set unknown_tables => 'skip' on the stream."));
	return relid;
}

/* For a source that is this very database: each write would come round again. */
static void
check_not_source(const Stream *stream, Oid relid, const char *schema,
				 const char *name)
{
	if (relid == lookup_table(schema, name))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" cannot write its own source table %s",
					   stream->name, quote_qualified_identifier(schema, name)),
				errhint(
					"Point conninfo at another database, or send the changes to another table with schema_map or source."));
}

static Route *
make_route(Session *session, const Change *change)
{
	MemoryContext previous = MemoryContextSwitchTo(session->ws.context);
	Route *route = palloc0(sizeof(Route));
	Oid relid = InvalidOid;

	route->schema = (Span){span_cstring(change->schema), change->schema.len};
	route->name = (Span){span_cstring(change->table), change->table.len};
	MemoryContextSwitchTo(previous);

	/* A name with no schema is looked up in the caller's search path. */
	if (route->schema.data == NULL)
		owner_leave(&session->ws);
	if (!span_is(route->schema, PRIVATE_SCHEMA))
		relid =
			find_target(session->stream, route->schema.data, route->name.data);
	if (OidIsValid(relid) && session->reads_this_database)
		check_not_source(session->stream, relid, route->schema.data,
						 route->name.data);
	if (OidIsValid(relid))
		route->table = open_table(session, relid);
	return route;
}

static inline bool
is_route_of(const Route *route, const Change *change)
{
	return span_equal(route->name, change->table) &&
		   span_equal(route->schema, change->schema);
}

/* NULL if the change is filtered out. */
Table *
table_for_change(Session *session, const Change *change)
{
	Route *route = session->last_route;
	Route *first;
	uint64 hash;

	if (OidIsValid(change->relid))
		return open_table(session, change->relid);
	if (route && is_route_of(route, change))
		return route->table;

	hash = hash_bytes((const unsigned char *) change->table.data,
					  change->table.len);
	if (change->schema.data)
		hash =
			hash << 32 | hash_bytes((const unsigned char *) change->schema.data,
									change->schema.len);
	first = id_map_get(&session->tables_by_name, hash);
	for (route = first; route && !is_route_of(route, change);)
		route = route->next;
	if (route == NULL)
	{
		route = make_route(session, change);
		route->next = first;
		id_map_put(&session->tables_by_name, hash, route);
	}
	session->last_route = route;
	return route->table;
}
