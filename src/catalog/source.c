/*
 * source.c
 *		What is stored of the PostgreSQL source that a stream's position is from.
 *
 * A row of replapply.source is dumped with the position, and outlasts the
 * stream's attachment.
 */
#include "postgres.h"

#include "catalog/position.h"
#include "catalog/source.h"
#include "catalog/sql.h"

/*
 * Read what is stored of a stream's source.  A refresh commits a timeline and
 * its boundaries together, so one statement must read both.
 */
StoredSource
source_read(const char *stream)
{
	SqlResult stored =
		sql_run("SELECT system_id, publications, owned_slot, timeline, was_standby, divergence[1], divergence[2],"
				" greatest((SELECT max(loaded_until) FROM replapply.table_options WHERE stream = $1),"
				"  (SELECT max(boundary) FROM replapply.table_load WHERE stream = $1))"
				" FROM replapply.source WHERE stream = $1",
				stream);
	char **row = stored.nrows > 0 ? stored.rows[0] : NULL;

	if (row == NULL)
		return (StoredSource){0};

	return (
		StoredSource){row[0],			row[1], row[2], row[3],
					  row[4][0] == 't', row[5], row[6], lsn_from_text(row[7])};
}

/* List the slots that were made for the attached streams. */
List *
source_owned_slots(void)
{
	return sql_first_texts(
		sql_run_array("SELECT owned_slot FROM replapply.source JOIN replapply.attached USING (stream) WHERE owned_slot <> '' ORDER BY stream",
					  0, NULL));
}

/* Name a stream other than "except" that uses a source's slot; NULL if none. */
char *
source_slot_user(const char *system_id, const char *slot, const char *except)
{
	return sql_first_value(
		sql_run("SELECT name FROM replapply.stream JOIN replapply.source ON stream = name WHERE name <> $1 AND system_id = $2 AND options ? 'conninfo' AND options ->> 'slot' = $3",
				except, system_id, slot));
}

/* Record the source that a stream is being attached to. */
void
source_store(const char *stream, const char *system_id,
			 const char *publications, const char *owned_slot)
{
	sql_run("INSERT INTO replapply.source VALUES ($1, $2, $3, $4) ON CONFLICT (stream) DO UPDATE SET system_id = $2, publications = $3, owned_slot = $4",
			stream, system_id, publications, owned_slot);
}

/* Record the source's timeline.  Nothing is written if that is unchanged. */
void
source_set_timeline(const char *stream, const char *timeline, bool is_standby)
{
	sql_run("UPDATE replapply.source SET timeline = $2, was_standby = $3::boolean WHERE stream = $1 AND (timeline, was_standby) IS DISTINCT FROM ($2, $3::boolean)",
			stream, timeline, is_standby ? "true" : "false");
}

/* Record a divergence.  Returns false if there is one already, which stays. */
bool
source_set_divergence(const char *stream, const char *message,
					  const char *detail)
{
	return sql_any("UPDATE replapply.source SET divergence = ARRAY[$2, $3] WHERE stream = $1 AND divergence IS NULL",
				   stream, message, detail);
}

/* Forget the timeline and any divergence, when a user has set the position. */
void
source_forget_history(const char *stream)
{
	sql_run("UPDATE replapply.source SET timeline = NULL, divergence = NULL WHERE stream = $1",
			stream);
}

/* The source's name among the sites, as last seen; NULL if that is not known. */
char *
source_site(const char *stream)
{
	return sql_first_value(
		sql_run("SELECT site FROM replapply.source WHERE stream = $1", stream));
}

/* Record the source's name among the sites.  Nothing is written if that is
 * unchanged. */
void
source_set_site(const char *stream, const char *site)
{
	sql_run("UPDATE replapply.source SET site = $2 WHERE stream = $1 AND site IS DISTINCT FROM $2",
			stream, site);
}
