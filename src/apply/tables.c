/*
 * tables.c
 *		Find and open the table that a change goes to.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "storage/sinval.h"
#include "utils/builtins.h"

#include "apply/route.h"
#include "apply/history.h"
#include "catalog/position.h"

/* Where changes to one source table go. */
typedef struct Route
{
	Span schema;
	Span name;
	Table *table;		/* NULL if they are filtered */
	struct Route *next; /* with the same hash */
} Route;

/* Add one to a counter of the table, for repl_stat_tables. */
void
table_count(Applier *applier, Table *table, Counter counter)
{
	if (unlikely(!table->counted))
	{
		applier->counted_tables =
			lappend_in(applier->ws.context, applier->counted_tables, table);
		table->counted = true;
	}
	counters_increment(&table->counters, counter);
}

/*
 * Does a table that we have locked keep a history?  That may have begun while
 * we waited for the lock, after the call had read its options.
 */
static bool
keeps_history(const Applier *applier, const Table *table)
{
	const Stream *latest = stream_find(applier->stream->name);
	Options options;

	if (latest == applier->stream || latest == NULL)
		return table->options.value[OPT_HISTORY_TABLE] != NULL;
	stream_table_options(latest, table->target->relid, &options);
	return options.value[OPT_HISTORY_TABLE] != NULL;
}

static void
prepare_for_writing(const Applier *applier, Table *table)
{
	const char *keeping = keeping_option(&table->options);

	if (table->rules.versioning)
		rules_check_convergence(&table->rules, table->target);
	if (keeping && option_bool(&table->options, OPT_TWO_WAY))
		refuse_keeping(table->target->relid, keeping, applier->stream->name);
	if (keeps_history(applier, table))
		table->history = history_open(table->target);
}

static Table *
open_table(Applier *applier, Oid relid)
{
	Table *table = id_map_get(&applier->tables_by_oid, relid);
	MemoryContext previous;

	if (table || is_own_table(relid))
		return table;

	previous = MemoryContextSwitchTo(applier->ws.context);
	table = palloc0(sizeof(Table));
	stream_table_options(applier->stream, relid, &table->options);
	table->target = target_open(&applier->ws, relid, &table->options);
	target_check_access(table->target);
	rules_build(&table->rules, table->target, applier->stream,
				applier->mode.collisions);
	table->policy =
		table->rules.versioning ? &multiwriter_policy : &rules_policy;
	if (applier->writes)
		prepare_for_writing(applier, table);
	id_map_put(&applier->tables_by_oid, relid, table);
	MemoryContextSwitchTo(previous);
	return table;
}

/*
 * Route a name and lock its table.  While we wait, the name may pass to
 * another.
 */
static Oid
lock_target(const Stream *stream, const char *schema, const char *name,
			bool missing_ok)
{
	Oid locked = InvalidOid;

	for (;;)
	{
		uint64 invalidations = SharedInvalidMessageCounter;
		Oid relid = route_to_target(stream, schema, name, missing_ok);

		if (relid == locked || !OidIsValid(relid))
			return relid;
		LockRelationOid(relid, RowExclusiveLock);
		if (invalidations == SharedInvalidMessageCounter)
			return relid;
		locked = relid;
	}
}

static void
note_skipped(Applier *applier, const Change *change)
{
	MemoryContext previous = MemoryContextSwitchTo(applier->context);
	TableName name = {span_cstring(change->schema), span_cstring(change->table)};

	applier->skipped = lappend(applier->skipped, palloc_copy(name));
	MemoryContextSwitchTo(previous);
}

static Route *
make_route(Applier *applier, const Change *change)
{
	MemoryContext previous = MemoryContextSwitchTo(applier->ws.context);
	Route *route = palloc0(sizeof(Route));
	Oid relid;

	route->schema = (Span){span_cstring(change->schema), change->schema.len};
	route->name = (Span){span_cstring(change->table), change->table.len};
	MemoryContextSwitchTo(previous);

	/* A name with no schema is looked up in the caller's search path. */
	if (route->schema.data == NULL)
		owner_leave(&applier->ws.scope);
	relid = lock_target(applier->stream, route->schema.data, route->name.data,
						false);
	if (OidIsValid(relid) && applier->mode.reads_this_database)
		route_check_not_source(applier->stream, relid, route->schema.data,
							   route->name.data);
	if (OidIsValid(relid))
		route->table = open_table(applier, relid);
	else if (applier->mode.is_watched)
		note_skipped(applier, change);
	return route;
}

/* Reopen tables with another role's rights. */
static void
switch_caller(Applier *applier, Oid role)
{
	applier_leave(applier);
	workspace_close(&applier->ws);
	owner_set_caller(&applier->ws.scope, role);
	applier_enter(applier);
}

static inline bool
is_route_of(const Route *route, const Change *change)
{
	return span_equal(route->name, change->table) &&
		   span_equal(route->schema, change->schema);
}

/*
 * Open the change's table, with its sender's rights.  NULL if the stream skips
 * it.
 */
Table *
table_find(Applier *applier, const Change *change)
{
	Oid caller =
		OidIsValid(change->sender) ? change->sender : applier->ws.scope.user;
	Route *route = applier->last_route;
	Route *first;
	uint64 hash;

	/* What is open was checked for one role. */
	if (unlikely(caller != applier->ws.scope.caller))
	{
		switch_caller(applier, caller);
		route = NULL;
	}
	if (OidIsValid(change->relid))
		return open_table(applier, change->relid);
	if (route && is_route_of(route, change))
		return route->table;

	hash = table_name_hash(change);
	first = id_map_get(&applier->tables_by_name, hash);
	for (route = first; route && !is_route_of(route, change);)
		route = route->next;
	if (route == NULL)
	{
		route = make_route(applier, change);
		route->next = first;
		id_map_put(&applier->tables_by_name, hash, route);
	}
	applier->last_route = route;
	return route->table;
}

/* The change's table, without opening it; InvalidOid if it has none. */
Oid
table_route(Applier *applier, const Change *change)
{
	Oid relid = change->relid;

	owner_leave(&applier->ws.scope); /* for the caller's search path */
	if (!OidIsValid(relid))
		relid = lock_target(applier->stream, span_cstring(change->schema),
							span_cstring(change->table), true);
	return OidIsValid(relid) && !is_own_table(relid) ? relid : InvalidOid;
}

/*
 * The table to apply a change to.  NULL if the stream skips that table, or if a
 * load of it has covered the change, which is then counted here.
 */
Table *
table_for_change(Applier *applier, const Change *change)
{
	Table *table;

	if (change->report)
		*change->report = (Report){.relid = change->report->relid};
	if (OidIsValid(change->sender))
		applier_check_rights(applier, change->sender);
	table = table_find(applier, change);
	if (table == NULL && (change->flags & CHANGE_NEEDS_TABLE))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("queued change to %s has no table",
					   quote_qualified_identifier(span_cstring(change->schema),
												  span_cstring(change->table))),
				errdetail(
					"unknown_tables does not skip a change whose table was dropped after it was queued, nor one that was edited."),
				errhint(
					"Create the table again, or name the right one with repl_edit_failed()."));
	if (table && change->report)
		change->report->relid = table->target->relid;
	if (table == NULL)
		applier_count(applier, change, OUTCOME_FILTERED);
	else if (position_is_covered(change->position, table->options.loaded_until))
	{
		if (table->history)
			history_period_interrupt(root_table(table->target->relid),
									 change->committed_at);
		applier_count(applier, change, OUTCOME_DUPLICATE);
		return NULL;
	}
	return table;
}
