/*
 * tables.c
 *		The session's open tables, and their counts.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "storage/lmgr.h"
#include "storage/sinval.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "apply/route.h"
#include "apply/session.h"
#include "catalog/position.h"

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
	Tally counted = session->tally;
	ErrorData *error;

	tables_enter(session);
	tables_leave(session);
	error = workspace_try(&session->ws, work, arg);
	if (error)
	{
		session->tally = counted;
		session->current = NULL;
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
	if (table->rules.versioning && session->writes)
		rules_check_convergence(&table->rules, table->target);
	id_map_put(&session->tables_by_oid, relid, table);
	MemoryContextSwitchTo(previous);
	return table;
}

/* While we wait for the lock, the name may pass to another table. */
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

static Route *
make_route(Session *session, const Change *change)
{
	MemoryContext previous = MemoryContextSwitchTo(session->ws.context);
	Route *route = palloc0(sizeof(Route));
	Oid relid;

	route->schema = (Span){span_cstring(change->schema), change->schema.len};
	route->name = (Span){span_cstring(change->table), change->table.len};
	MemoryContextSwitchTo(previous);

	/* A name with no schema is looked up in the caller's search path. */
	if (route->schema.data == NULL)
		owner_leave(&session->ws);
	relid = lock_target(session->stream, route->schema.data, route->name.data,
						false);
	if (OidIsValid(relid) && session->reads_this_database)
		route_check_not_source(session->stream, relid, route->schema.data,
							   route->name.data);
	if (OidIsValid(relid))
		route->table = open_table(session, relid);
	return route;
}

/* This keeps the row context, which the caller is using. */
static void
switch_caller(Session *session, Oid role)
{
	MemoryContext row_context = session->ws.row_context;

	shortcuts_end(&session->ws);
	tables_leave(session);
	MemoryContextSetParent(row_context, session->context);
	tables_close(session);
	owner_set_caller(&session->ws, role);
	tables_enter(session);
	MemoryContextDelete(session->ws.row_context);
	MemoryContextSetParent(session->ws.row_context = row_context,
						   session->ws.context);
}

static inline bool
is_route_of(const Route *route, const Change *change)
{
	return span_equal(route->name, change->table) &&
		   span_equal(route->schema, change->schema);
}

/* NULL if the stream passes the table over. */
Table *
table_find(Session *session, const Change *change)
{
	Oid caller = OidIsValid(change->sender) ? change->sender : session->ws.user;
	Route *route = session->last_route;
	Route *first;
	uint64 hash;

	/* What is open was checked for one role. */
	if (unlikely(caller != session->ws.caller))
	{
		switch_caller(session, caller);
		route = NULL;
	}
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

/* The change's table, without opening it; InvalidOid if it has none. */
Oid
table_route(Session *session, const Change *change)
{
	Oid relid = change->relid;

	owner_leave(&session->ws); /* for the caller's search path */
	if (!OidIsValid(relid))
		relid = lock_target(session->stream, span_cstring(change->schema),
							span_cstring(change->table), true);
	return OidIsValid(relid) && !is_own_table(relid) ? relid : InvalidOid;
}

static void
report_table_gone(const Change *change)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("queued change to %s has no table",
				   quote_qualified_identifier(span_cstring(change->schema),
											  span_cstring(change->table))),
			errdetail(
				"unknown_tables does not skip a change whose table was dropped after it was queued, nor one that was edited."),
			errhint(
				"Create the table again, or name the right one with repl_edit_failed()."));
}

/* NULL if the change is not to be applied, in which case it is counted here. */
Table *
table_for_change(Session *session, const Change *change)
{
	Table *table;
	const OptionValue *loaded;

	if (OidIsValid(change->sender))
		session_check_rights(session, change->sender);
	if (change->report)
		*change->report = (Report){.relid = change->report->relid};
	table = table_find(session, change);
	if (table == NULL && (change->flags & CHANGE_NEEDS_TABLE))
		report_table_gone(change);
	loaded = table ? table->options.value[OPT_LOADED_UNTIL] : NULL;
	if (table && change->report)
		change->report->relid = table->target->relid;
	if (table == NULL)
		tally(session, change, OUTCOME_FILTERED);
	else if (loaded && position_comparable(change->position, loaded->position) &&
			 position_compare(change->position, loaded->position) <= 0)
	{
		tally(session, change, OUTCOME_DUPLICATE);
		return NULL;
	}
	return table;
}
