/*
 * table_load.c
 *		The tables that are to be loaded, and the step that each has come to.
 *
 * These are the rows of replapply.table_load. A job claims work by locking a
 * row, so whatever ends its transaction frees that work for another job.
 */
#include "postgres.h"

#include "catalog/position.h"
#include "catalog/store.h"
#include "catalog/table_load.h"

/* clang-format off */
#define SELECT_SQL \
	"SELECT relation::oid, step, boundary, failures," \
	" coalesce((extract(epoch FROM retry_at - '2000-01-01 00:00+00') * 1000000)::bigint, 0)," \
	" error[1], error[2], error[3], error[4], statements FROM replapply.table_load l WHERE stream = $1"

#define OF_THIS_LOAD_SQL "(stream, relation) = (l.stream, l.relation)"

/* Are more than $2 changes parked for the table? */
#define IS_BEHIND_SQL \
	"EXISTS (SELECT FROM (SELECT FROM replapply.parked WHERE " OF_THIS_LOAD_SQL \
	" ORDER BY id OFFSET $2::int LIMIT 1) later)"

/* Can the table take its next step, with the snapshot whose boundary is $2? */
#define IS_READY_SQL \
	" AND retry_at IS NULL AND CASE step WHEN 'tighten' THEN true" \
	" WHEN 'index' THEN NOT EXISTS (SELECT FROM replapply.deferred_index WHERE " OF_THIS_LOAD_SQL " OFFSET 0)" \
	" WHEN 'copy' THEN boundary = $2::pg_lsn AND NOT EXISTS" \
	"  (SELECT FROM replapply.load_range WHERE " OF_THIS_LOAD_SQL " AND boundary IS NULL OFFSET 0)" \
	" ELSE step IN ('plan', 'repair') AND boundary = $2::pg_lsn END"

#define LISTED_SQL "stream = $1 AND relation = ANY ($2::oid[]::regclass[])"
/* clang-format on */

static const char *const step_names[] =
	{[STEP_WAITING] = "waiting",   [STEP_REFUSED] = "refused",
	 [STEP_PLAN] = "plan",		   [STEP_COPY] = "copy",
	 [STEP_REPAIR] = "repair",	   [STEP_INDEX] = "index",
	 [STEP_CATCH_UP] = "catch_up", [STEP_RELEASE] = "release",
	 [STEP_TIGHTEN] = "tighten",   [STEP_BLOCKED] = "blocked"};

static LoadStep
step_named(const char *name)
{
	for (LoadStep step = 0; step < lengthof(step_names); step++)
		if (strcmp(name, step_names[step]) == 0)
			return step;
	elog(ERROR, "unrecognized step \"%s\" of a load", name);
}

static ErrorData *
read_error(char **parts)
{
	const char *state = parts[0];
	ErrorData *error;

	if (state == NULL)
		return NULL;
	error = palloc(sizeof(ErrorData));
	*error =
		(ErrorData){.sqlerrcode = MAKE_SQLSTATE(state[0], state[1], state[2],
												state[3], state[4]),
					.message = parts[1],
					.detail = parts[2],
					.hint = parts[3]};
	return error;
}

static List *
read_loads(SqlResult result)
{
	List *loads = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];
		StoredLoad *load = palloc(sizeof(StoredLoad));

		*load = (StoredLoad){atooid(row[0]),
							 step_named(row[1]),
							 lsn_from_text(row[2]),
							 read_error(row + 5),
							 pg_strtoint32(row[3]),
							 pg_strtoint64(row[4]),
							 row[9]};
		loads = lappend(loads, load);
	}
	return loads;
}

static StoredLoad *
read_load(SqlResult result)
{
	return result.nrows > 0 ? linitial(read_loads(result)) : NULL;
}

/* Ask for tables to be loaded.  One that has failed is tried again at once. */
void
table_loads_request(const char *stream, const List *relids)
{
	sql_run("UPDATE replapply.table_load SET error = NULL, failures = 0, retry_at = NULL,"
			" step = CASE WHEN step = 'refused' THEN 'waiting' WHEN step IN ('catch_up', 'release') THEN 'plan' ELSE step END"
			" WHERE " LISTED_SQL
			" AND (retry_at IS NOT NULL OR step = 'refused')",
			stream, oids_text(relids));

	/* ON CONFLICT alone would wait for a job that has written the row. */
	sql_run("INSERT INTO replapply.table_load (stream, relation, step, failures) SELECT $1, relation, 'waiting', 0"
			" FROM (SELECT unnest($2::oid[]) EXCEPT SELECT relation FROM replapply.table_load WHERE stream = $1) new (relation)"
			" ON CONFLICT DO NOTHING",
			stream, oids_text(relids));
}

/* List a stream's StoredLoads. */
List *
table_loads_read(const char *stream)
{
	/* Each batch of a stream asks, and mostly there are none. */
	if (!store_has_stream("table_load", stream))
		return NIL;
	return read_loads(sql_run(SELECT_SQL " ORDER BY relation", stream));
}

/* Move tables on to a step.  An invalid boundary means that they have none. */
void
table_loads_set_step(const char *stream, const List *relids, LoadStep step,
					 XLogRecPtr boundary)
{
	sql_run("UPDATE replapply.table_load SET step = $3, boundary = nullif($4::pg_lsn, '0/0') WHERE " LISTED_SQL,
			stream, oids_text(relids), step_names[step], lsn_text(boundary));
}

/* Have tables whose load was refused, and that are now up to date, just catch up. */
void
table_loads_lift_refusal(const char *stream, const List *relids)
{
	sql_run("UPDATE replapply.table_load SET step = 'catch_up', error = NULL, failures = 0, retry_at = NULL"
			" WHERE " LISTED_SQL " AND step = 'release'",
			stream, oids_text(relids));
}

/* Let tables be tried again.  Each shows its error until it is done. */
void
table_loads_resume(const char *stream, const List *relids)
{
	sql_run("UPDATE replapply.table_load SET retry_at = NULL WHERE " LISTED_SQL,
			stream, oids_text(relids));
}

/* Have every parked table read from a new snapshot, whatever it had reached. */
void
table_loads_restart(const char *stream)
{
	sql_run("UPDATE replapply.table_load SET step = 'plan', boundary = NULL WHERE stream = $1 AND step NOT IN ('waiting', 'refused', 'blocked')",
			stream);
	sql_run("UPDATE replapply.load_range SET boundary = '0/0' WHERE stream = $1 AND boundary IS NOT NULL",
			stream);
	sql_run("DELETE FROM replapply.parked WHERE stream = $1", stream);
}

/* Store how many rows the source thinks that it has. */
void
table_load_set_estimate(const char *stream, Oid relid, int64 rows)
{
	sql_run("UPDATE replapply.table_load SET rows_total = $3::bigint WHERE stream = $1 AND relation = $2::oid",
			stream, oid_text(relid), int64_text(rows));
}

/* Store a table's error, and when to try again; 0 for a refusal. */
void
table_load_fail(const char *stream, Oid relid, const ErrorData *error,
				TimestampTz retry_at)
{
	sql_run("UPDATE replapply.table_load SET error = ARRAY[$3, $4, $5, $6], failures = failures + 1,"
			" retry_at = '2000-01-01 00:00+00'::timestamptz + nullif($7::bigint, 0) * interval '1 microsecond'"
			" WHERE stream = $1 AND relation = $2::oid",
			stream, oid_text(relid), unpack_sql_state(error->sqlerrcode),
			error->message, error->detail, error->hint, int64_text(retry_at));
}

/*
 * Claim a table that is to be planned or repaired from this snapshot, or whose
 * ranges or indexes are all done.  NULL if there is none.
 */
StoredLoad *
table_load_claim(const char *stream, XLogRecPtr boundary)
{
	const StoredLoad *locked = read_load(
		sql_run(SELECT_SQL IS_READY_SQL " LIMIT 1 FOR UPDATE SKIP LOCKED",
				stream, lsn_text(boundary)));

	/*
	 * The lock may have got a newer version of the row, whose ranges and
	 * indexes that statement could not see.  So ask again.
	 */
	if (locked == NULL)
		return NULL;
	return read_load(sql_run(SELECT_SQL IS_READY_SQL " AND relation = $3::oid",
							 stream, lsn_text(boundary),
							 oid_text(locked->relid)));
}

/* Claim a table that is catching up, and has more than nparked changes to go. */
StoredLoad *
table_load_claim_behind(const char *stream, int nparked)
{
	return read_load(
		sql_run(SELECT_SQL
				" AND retry_at IS NULL AND step IN ('catch_up', 'release') AND " IS_BEHIND_SQL
				" LIMIT 1 FOR UPDATE SKIP LOCKED",
				stream, int64_text(nparked)));
}

/* Claim all the other tables that are catching up. */
List *
table_loads_claim_ending(const char *stream, int nparked)
{
	return read_loads(
		sql_run(SELECT_SQL
				" AND retry_at IS NULL AND step IN ('catch_up', 'release') AND NOT " IS_BEHIND_SQL
				" FOR UPDATE SKIP LOCKED",
				stream, int64_text(nparked)));
}

/* Can any table get further without a later snapshot than this one? */
bool
table_loads_have_work(const char *stream, XLogRecPtr boundary)
{
	return sql_any("SELECT FROM replapply.table_load WHERE stream = $1 AND retry_at IS NULL"
				   " AND (boundary = $2::pg_lsn OR step IN ('index', 'tighten', 'catch_up', 'release')) LIMIT 1",
				   stream, lsn_text(boundary));
}

/*
 * Put a table at a step, in place of any loads of it and of its partitions. What
 * those have parked or deferred becomes its own.  No job may be at work on them.
 */
void
table_load_impose(const char *stream, Oid relid, LoadStep step)
{
	sql_run("WITH merged AS (DELETE FROM replapply.table_load WHERE stream = $1 AND relation <> $2::oid"
			"  AND relation::oid = ANY (" PARTITION_TREE_SQL
			") RETURNING relation),"
			" parked AS (UPDATE replapply.parked SET relation = $2::oid WHERE stream = $1 AND relation IN (TABLE merged)),"
			" indexes AS (UPDATE replapply.deferred_index SET relation = $2::oid WHERE stream = $1 AND relation IN (TABLE merged)),"
			" ranges AS (DELETE FROM replapply.load_range WHERE stream = $1 AND relation::oid = ANY (" PARTITION_TREE_SQL
			"))"
			" INSERT INTO replapply.table_load (stream, relation, step, failures) VALUES ($1, $2::oid, $3, 0)"
			" ON CONFLICT (stream, relation) DO UPDATE SET (step, boundary, error, failures, retry_at, statements)"
			"  = ($3, NULL, NULL, 0, NULL, NULL)",
			stream, oid_text(relid), step_names[step]);
}

/* Have statements run on a parked table.  With NULL, it only catches up. */
void
table_load_tighten(const char *stream, Oid relid, const char *statements)
{
	table_load_impose(stream, relid, statements ? STEP_TIGHTEN : STEP_CATCH_UP);
	sql_run("UPDATE replapply.table_load SET statements = $3 WHERE stream = $1 AND relation = $2::oid",
			stream, oid_text(relid), statements);
}

/* Have every blocked table loaded, except for some. */
void
table_loads_unblock(const char *stream, const List *except)
{
	sql_run("UPDATE replapply.table_load SET step = 'plan', error = NULL, failures = 0"
			" WHERE stream = $1 AND step = 'blocked' AND relation::oid <> ALL ($2::oid[])",
			stream, oids_text(except));
}

/* Give up the load of a table that is no longer a target, with its parked changes. */
void
table_load_forget(const char *stream, Oid relid)
{
	table_loads_delete(stream, list_make1_oid(relid), false);
	sql_run("DELETE FROM replapply.parked WHERE stream = $1 AND relation = $2::oid",
			stream, oid_text(relid));
}

/* Forget the loads of tables; with only_idle, just those that are not parked. */
void
table_loads_delete(const char *stream, const List *relids, bool only_idle)
{
	sql_run("WITH ended AS (DELETE FROM replapply.table_load WHERE " LISTED_SQL
			" AND (step IN ('waiting', 'refused') OR NOT $3::boolean) RETURNING relation)"
			" DELETE FROM replapply.load_range WHERE stream = $1 AND relation IN (TABLE ended)",
			stream, oids_text(relids), only_idle ? "true" : "false");
}
