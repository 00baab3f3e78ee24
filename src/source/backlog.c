/*
 * backlog.c
 *		The changes that a site has made, and that a follower of it lacks.
 *
 * Nothing says which of a site's slots serves which follower, so we read a
 * copy of the one that is furthest behind. It holds what any of them lacked
 * when it was made, and all that has been committed since.
 */
#include "postgres.h"

#include "replication/slot.h"

#include "catalog/origin.h"
#include "format/plugin.h"
#include "source/backlog.h"
#include "source/inspect.h"

/* How long a running follower gets to confirm what it has applied. */
#define CONFIRM_TRIES 40
#define CONFIRM_NAP_MS 50

/* clang-format off */
#define SLOTS_SQL \
	"SELECT slot_name, bool_or(active AND confirmed_flush_lsn < '%X/%X') OVER () FROM pg_replication_slots" \
	" WHERE database = current_database() AND plugin = '" PLUGIN_NAME "' AND NOT temporary" \
	"  AND wal_status <> 'lost' AND confirmed_flush_lsn IS NOT NULL ORDER BY confirmed_flush_lsn"

/* A transaction whose origin is one of ours is an echo, and does not count. */
#define CHANGED_TABLE_SQL \
	"WITH tables AS (SELECT name, relid::oid FROM unnest(ARRAY[%s]::text[]) name, LATERAL (SELECT name::regclass" \
	"  UNION SELECT relid FROM pg_partition_tree(name::regclass)" \
	"  UNION SELECT relid FROM pg_partition_ancestors(name::regclass)) family (relid))" \
	" SELECT min(name) FROM (SELECT string_agg(DISTINCT quote_ident(pubname), ',') AS publications" \
	"  FROM pg_publication, pg_get_publication_tables(pubname::text)" \
	"  WHERE relid IN (SELECT relid FROM tables) HAVING count(*) > 0) p" \
	" CROSS JOIN pg_logical_slot_peek_binary_changes(%s, NULL, NULL, " PLUGIN_SQL_OPTIONS "publications)" \
	" LEFT JOIN tables ON " PLUGIN_SQL_IS_ROW_OF("relid") \
	" GROUP BY xid::text HAVING min(name) IS NOT NULL" \
	"  AND NOT bool_or(" PLUGIN_SQL_IS_ORIGIN(ORIGIN_PREFIX) ") LIMIT 1"
/* clang-format on */

static SqlResult
ask(const Backlog *backlog, const char *sql, int ncolumns)
{
	if (backlog->connection)
		return connection_fetch(backlog->connection, sql, ncolumns);
	return sql_run_array(sql, 0, NULL);
}

/* An error that is caught would leave the copy to hold WAL for the session. */
static void
drop_local_copy(void *arg)
{
	Backlog *backlog = arg;
	const char *name = backlog->copy;
	ReplicationSlot *slot = name ? SearchNamedReplicationSlot(name, true) : NULL;

	backlog->copy = NULL;
	if (slot == NULL)
		return;
	if (slot == MyReplicationSlot)
		ReplicationSlotRelease();
	ReplicationSlotDrop(name, true);
}

/* Keep the backlog of the site at the connection, or with NULL of this one. */
Backlog *
backlog_keep(Connection *connection)
{
	Backlog *backlog = palloc0(sizeof(Backlog));
	XLogRecPtr now;
	SqlResult slots;

	backlog->connection = connection;
	now = connection ? source_flushed(connection) : GetFlushRecPtr(NULL);
	for (int tries = 0;; tries++)
	{
		slots = ask(backlog, psprintf(SLOTS_SQL, LSN_FORMAT_ARGS(now)), 2);
		if (slots.nrows == 0)
			return backlog;
		if (slots.rows[0][1][0] != 't' || tries == CONFIRM_TRIES)
			break;
		nap(CONFIRM_NAP_MS);
	}

	backlog->followers = (int) slots.nrows;
	backlog->slot = slots.rows[0][0];
	backlog->copy = random_slot_name("backlog");
	if (connection == NULL)
	{
		if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
			ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
					errmsg(
						"cannot look for changes that other sites lack in a transaction that has written"),
					errhint("Make this call the first in its transaction."));
		backlog->on_reset = (MemoryContextCallback){drop_local_copy, backlog};
		MemoryContextRegisterResetCallback(CurrentMemoryContext,
										   &backlog->on_reset);
	}
	(void) ask(backlog,
			   psprintf("SELECT pg_copy_logical_replication_slot(%s, %s, true)",
						quote_literal_cstr(backlog->slot),
						quote_literal_cstr(backlog->copy)),
			   1);
	return backlog;
}

/*
 * Return one of the qualified names whose table the backlog changes, or NULL.
 */
char *
backlog_changed_table(const Backlog *backlog, const List *names)
{
	if (backlog->copy == NULL || names == NIL)
		return NULL;

	/* Only flushed WAL is decoded, and an asynchronous commit may not be yet. */
	if (backlog->connection == NULL)
		XLogFlush(lsn_from_text(
			ask(backlog,
				"SELECT pg_logical_emit_message(false, 'replapply', '')", 1)
				.rows[0][0]));
	return sql_first_value(
		ask(backlog,
			psprintf(CHANGED_TABLE_SQL, quote_list(names, quote_literal_cstr),
					 quote_literal_cstr(backlog->copy)),
			1));
}

/* Drop a backlog's copy of the slot, and close its connection. */
void
backlog_release(Backlog *backlog)
{
	if (backlog->connection == NULL)
	{
		drop_local_copy(backlog);
		return;
	}
	if (backlog->copy)
		connection_run(backlog->connection, "DROP_REPLICATION_SLOT %s",
					   backlog->copy);
	backlog->copy = NULL;
	connection_close(backlog->connection);
}
