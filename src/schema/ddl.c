/*
 * ddl.c
 *		Run DDL as the owner of what it alters, if that role may be lent.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "multiwriter/multiwriter.h"
#include "schema/schema.h"

/* While DDL waits for a lock, all who come after it wait too. */
#define LOCK_TIMEOUT "1s"

static void
pin_syntax(void)
{
	pin_setting("search_path", "pg_catalog, pg_temp");
	pin_setting("standard_conforming_strings", "on");
	pin_setting("quote_all_identifiers", "off");
	pin_setting("transform_null_equals", "off");
}

/*
 * Fix the settings that plans are made, vetted and run with.  Returns the level
 * to pass to AtEOXact_GUC().
 */
int
ddl_begin(void)
{
	int level = NewGUCNestLevel();

	pin_value_settings();
	pin_syntax();
	pin_setting("lock_timeout", LOCK_TIMEOUT);
	pin_setting("client_min_messages", "warning");
	return level;
}

/* The role that owns what a stream creates; InvalidOid if there is none. */
Oid
stream_table_owner(const Stream *stream)
{
	const char *name = option_text(&stream->options, OPT_TABLE_OWNER);

	return name ? get_role_oid(name, true) : InvalidOid;
}

/* The owner of a table. */
Oid
table_owner_of(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	return tuple ? ((Form_pg_class) GETSTRUCT(tuple))->relowner : InvalidOid;
}

static bool
is_for_enum(const DdlPlan *plan)
{
	return plan->reached.kind == DEFINITION_ENUM;
}

static Oid
plan_owner_role(const DdlPlan *plan)
{
	HeapTuple type;

	if (!OidIsValid(plan->of.target))
		return stream_table_owner(plan->of.stream);
	if (!is_for_enum(plan))
		return table_owner_of(plan->of.target);
	type = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(plan->of.target));
	return type ? ((Form_pg_type) GETSTRUCT(type))->typowner : InvalidOid;
}

/* May statements that the source has shaped run as this role? */
static bool
may_lend(Oid role)
{
	return !superuser_arg(role) && compat_can_set_role(GetUserId(), role);
}

static void
refuse_owner(const Stream *stream, const char *what, const char *name, Oid owner)
{
	const char *heir = option_text(&stream->options, OPT_TABLE_OWNER);

	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("%s belongs to role \"%s\", whose rights the source must not get",
				   name, GetUserNameFromId(owner, false)),
			heir ? errhint("Hand it over with: ALTER %s %s OWNER TO %s;", what,
						   name, quote_identifier(heir)) :
				   0);
}

static void
require_table_owner(const Stream *stream)
{
	Oid role = stream_table_owner(stream);

	if (!OidIsValid(role) || !may_lend(role))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" can no longer be the table_owner of stream \"%s\"",
					   option_text(&stream->options, OPT_TABLE_OWNER),
					   stream->name),
				errdetail(
					"It must exist, be no superuser, and have the stream's owner as a member."));
}

/* Raise an error unless we may run a plan's statements. */
void
plan_check_rights(const DdlPlan *plan)
{
	const Stream *stream = plan->of.stream;
	Oid target = plan->of.target;
	Oid owner = plan_owner_role(plan);
	const char *name;

	require_table_owner(stream);
	if (!OidIsValid(target))
		return;
	name = is_for_enum(plan) ? format_type_be(target) : qualified_name(target);
	if (is_for_enum(plan) ? owner != stream_table_owner(stream) :
							!may_lend(owner))
		refuse_owner(stream, is_for_enum(plan) ? "TYPE" : "TABLE", name, owner);
	if (!is_for_enum(plan) && (table_is_shared(target, stream->name) ||
							   OidIsValid(multiwriter_root(target))))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s has more writers than this stream, and they may not have the change yet",
					   name));
}

static void
run_as(Oid role, Oid schema, const char *command, bool has_fixed_path)
{
	OwnerScope scope;

	owner_scope_init(&scope);
	owner_enter(&scope, role, schema);
	if (has_fixed_path)
		pin_syntax();
	pin_setting("default_tablespace", "");
	sql_run_as_caller(command);
	owner_leave(&scope);
}

/* Run what a plan has for now.  It has passed plan_check_rights() and plan_vet(). */
void
plan_run(const DdlPlan *plan)
{
	Oid owner = plan_owner_role(plan);

	foreach_ptr (const Statement, statement, plan->now)
		run_as(statement->is_callers ? GetUserId() : owner,
			   PG_CATALOG_NAMESPACE, statement->sql, true);
}

/* Run what a plan has left for later, on a table or on its partitions. */
void
run_later_statements(const Stream *stream, Oid relid, const char *statements)
{
	Oid owner = table_owner_of(relid);

	if (!may_lend(owner))
		refuse_owner(stream, "TABLE", qualified_name(relid), owner);
	run_as(owner, PG_CATALOG_NAMESPACE, statements, true);
}

/* Run a command as the owner of a table, whose index expressions it may run. */
void
run_as_table_owner(Oid relid, LOCKMODE mode, const char *command)
{
	LockRelationOid(relid, mode);
	run_as(table_owner_of(relid), get_rel_namespace(relid), command, false);
}
