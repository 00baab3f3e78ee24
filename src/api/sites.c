/*
 * sites.c
 *		Join, part, rejoin and wait; and what those call at each member.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "funcapi.h"

#include "api/args.h"
#include "catalog/extension.h"
#include "catalog/text_array.h"
#include "sites/keys.h"
#include "sites/sites.h"
#include "source/published.h"

PG_FUNCTION_INFO_V1(repl_join);
PG_FUNCTION_INFO_V1(repl_part);
PG_FUNCTION_INFO_V1(repl_rejoin);
PG_FUNCTION_INFO_V1(repl_wait_all);
PG_FUNCTION_INFO_V1(replapply_multiwriter_columns);
PG_FUNCTION_INFO_V1(replapply_enable_like);
PG_FUNCTION_INFO_V1(replapply_vet_tables);
PG_FUNCTION_INFO_V1(replapply_table_sequences);
PG_FUNCTION_INFO_V1(replapply_furthest_key);
PG_FUNCTION_INFO_V1(replapply_pass_key);
PG_FUNCTION_INFO_V1(replapply_share_keys);

static void
require_superuser(const char *name)
{
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to call %s", name));
}

/* The role pg_read_all_data may name our private functions too. */
static Peers
peers_for(const char *name)
{
	require_superuser(name);
	return roster_peers();
}

/*
 * The work is done over connections, which SPI_finish() closes.  They would
 * wait for whatever a transaction of the caller's had locked.
 */
static void
begin_call(FunctionCallInfo fcinfo, const char *name)
{
	extension_require_current();
	require_superuser(name);
	begin_procedure(fcinfo, name);
	SPI_commit();
}

static char *
site_argument(FunctionCallInfo fcinfo)
{
	return site_normal_name(
		TextDatumGetCString(required_argument(fcinfo, 0, "site")));
}

/* Make this database a member. */
Datum
repl_join(PG_FUNCTION_ARGS)
{
	const char *site = site_argument(fcinfo);
	const char *conninfo =
		TextDatumGetCString(required_argument(fcinfo, 1, "conninfo"));
	const char *via = text_argument(fcinfo, 2);

	begin_call(fcinfo, "repl_join()");
	sites_join(site, conninfo, via);
	SPI_finish();
	PG_RETURN_VOID();
}

/* Take a site out of this one's membership. */
Datum
repl_part(PG_FUNCTION_ARGS)
{
	const char *site = site_argument(fcinfo);
	bool force = DatumGetBool(required_argument(fcinfo, 1, "force"));

	begin_call(fcinfo, "repl_part()");
	sites_part(site, force);
	SPI_finish();
	PG_RETURN_VOID();
}

/* Give a restored member a new identity, and level it with the others. */
Datum
repl_rejoin(PG_FUNCTION_ARGS)
{
	const char *conninfo = text_argument(fcinfo, 0);
	const char *via = text_argument(fcinfo, 1);

	begin_call(fcinfo, "repl_rejoin()");
	sites_rejoin(conninfo, via);
	SPI_finish();
	PG_RETURN_VOID();
}

/* Wait until every member has all that any has committed. */
Datum
repl_wait_all(PG_FUNCTION_ARGS)
{
	TimestampTz deadline = deadline_argument(fcinfo, 0, GetCurrentTimestamp());

	begin_call(fcinfo, "repl_wait_all()");
	sites_wait_all(deadline);
	SPI_finish();
	PG_RETURN_VOID();
}

/* Describe the columns of one of this site's multiwriter tables, or of all. */
Datum
replapply_multiwriter_columns(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	tables_describe(PG_ARGISNULL(0) ? multiwriter_tables() :
									  list_make1_oid(PG_GETARG_OID(0)),
					(ReturnSetInfo *) fcinfo->resultinfo);
	return (Datum) 0;
}

/* Enable a table with the rules and the labels that it has at another site. */
Datum
replapply_enable_like(PG_FUNCTION_ARGS)
{
	Oid relid = owned_table_argument(fcinfo, AccessExclusiveLock);

	enable_multiwriter(relid,
					   merge_rules_read(text_array_items(PG_GETARG_DATUM(1))));
	own_trigger_set_arguments(relid, OWN_KEY,
							  text_array_items(PG_GETARG_DATUM(2)));
	PG_RETURN_VOID();
}

/* Refuse to join with tables that would not merge soundly with a member's. */
Datum
replapply_vet_tables(PG_FUNCTION_ARGS)
{
	const Member *model = member_named(peers_for("vet_tables()").others,
									   text_argument(fcinfo, 0));

	if (model == NULL)
		elog(ERROR, "member \"%s\" has gone", text_argument(fcinfo, 0));
	foreach_oid (relid, multiwriter_tables())
	{
		peer_check_order(model->contact->connection, relid,
						 qualified_name(relid));
		rows_require_known(relid, model);
		rows_require_own_keys(relid, model, text_argument(fcinfo, 1));
	}
	PG_RETURN_VOID();
}

/* Describe the sequences that feed a table's columns. */
Datum
replapply_table_sequences(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	progressions_describe(PG_GETARG_OID(0),
						  (ReturnSetInfo *) fcinfo->resultinfo);
	return (Datum) 0;
}

/* Return the furthest number of a range that a column has had, or NULL. */
Datum
replapply_furthest_key(PG_FUNCTION_ARGS)
{
	Mark furthest = furthest_key(PG_GETARG_OID(0), text_argument(fcinfo, 1),
								 PG_GETARG_INT64(2), PG_GETARG_INT64(3));

	fcinfo->isnull = !furthest.is_set;
	PG_RETURN_INT64(furthest.value);
}

/* Move a sequence past a key that another site has. */
Datum
replapply_pass_key(PG_FUNCTION_ARGS)
{
	pass_key(PG_GETARG_OID(0), PG_GETARG_INT64(1), PG_GETARG_INT64(2));
	PG_RETURN_VOID();
}

/* Give this member its share of the keys of all multiwriter tables. */
Datum
replapply_share_keys(PG_FUNCTION_ARGS)
{
	Peers peers = peers_for("share_keys()");

	keys_share(keys_survey(&peers, multiwriter_tables(), PG_GETARG_BOOL(0)));
	PG_RETURN_VOID();
}
