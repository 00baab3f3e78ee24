/*
 * waiting.c
 *		Wait for the members' writers, streams, queues and slots.
 */
#include "postgres.h"

#include "multiwriter/multiwriter.h"
#include "sites/sites.h"
#include "source/published.h"

/* With no deadline, a stream's error counts once it has lasted this long. */
#define ERROR_PATIENCE_MS 10000

/* A clash may end with a change that was still on its way. */
#define QUEUE_ROUNDS 3

/* A member gets this long after the deadline to say why it is late. */
#define ANSWER_GRACE_US (3 * USECS_PER_SEC)

#define SLOT_TRIES 500
#define SLOT_NAP_MS 20

/* Wait for the transactions that began to write before a member stopped taking writes. */
void
await_writers(const Member *at)
{
	foreach_ptr (const char, table, table_names(at))
		member_run(at, "BEGIN; LOCK %s IN SHARE MODE; COMMIT", table);
}

static void
report_behind(const Member *to, const Member *from, const char *error, int code)
{
	ereport(ERROR, errcode(code),
			code == ERRCODE_QUERY_CANCELED ?
				errmsg("timed out waiting for site \"%s\" to catch up with site \"%s\"",
					   to->site, from->site) :
				errmsg("site \"%s\" cannot catch up with site \"%s\"", to->site,
					   from->site),
			error ? errdetail("Its stream's last error was %s", error) : 0,
			errhint("See repl_sites there."));
}

/* Wait until one member has applied or queued all that another has committed. */
void
await_stream(const Roster *roster, const Member *to, const Member *from)
{
	MemberLink link = link_read(to, from);
	bool has_deadline = roster->deadline != DT_NOEND;

	if (!link.is_current || !link.is_loaded)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("site \"%s\" does not follow site \"%s\"", to->site,
					   from->site),
				errhint(
					"Call repl_join() again, at the one that is joining or else at either."));
	for (int64 patience_ms = ERROR_PATIENCE_MS;; patience_ms *= 2)
	{
		int64 timeout_ms =
			has_deadline ?
				TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
												roster->deadline -
													ANSWER_GRACE_US) :
				patience_ms;
		int code =
			connection_exec_for_code(to->contact->connection,
									 psprintf("CALL %s.repl_wait(%s, '%lld ms')",
											  to->contact->schema, link.stream,
											  (long long) timeout_ms));
		const char *error;

		if (code == 0)
			return;
		if (code != ERRCODE_QUERY_CANCELED)
			connection_report_failure(to->contact->connection);
		error =
			member_value(to,
						 "SELECT last_error FROM %s.repl_stat_streams WHERE stream = %s",
						 to->contact->schema, link.stream);
		if (has_deadline || error)
			report_behind(to, from, error,
						  has_deadline ?
							  code :
							  ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE);
	}
}

/* Retry a member's queue from another, and return the error of what stays; or NULL. */
static char *
queued_error(const Member *to, const Member *from)
{
	const char *stream = link_read(to, from).stream;
	const char *sql =
		psprintf("SELECT coalesce(message, '') FROM %s.repl_failed WHERE stream = %s ORDER BY message IS NULL, id LIMIT 1",
				 to->contact->schema, stream);
	int code;

	if (member_value(to, "%s", sql) == NULL)
		return NULL;
	code =
		connection_exec_for_code(to->contact->connection,
								 psprintf("SELECT count(*) FROM %s.repl_retry(%s)",
										  to->contact->schema, stream));
	if (code != 0 && ERRCODE_TO_CATEGORY(code) != ERRCODE_TRANSACTION_ROLLBACK)
		connection_report_failure(to->contact->connection);
	return member_value(to, "%s", sql);
}

/* Returns whether no change is queued; with raises, that is an error. */
static bool
queues_are_empty(const List *members, bool raises)
{
	bool are_empty = true;

	foreach_ptr (const Member, to, members)
		foreach_ptr (const Member, from, members)
		{
			const char *error = to != from ? queued_error(to, from) : NULL;

			are_empty &= error == NULL;
			if (error && raises)
				ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("site \"%s\" has queued changes of site \"%s\"",
							   to->site, from->site),
						errdetail("The first has the error: %s", error),
						errhint(
							"See repl_failed there. If two rows clash, correct one at the site that has it."));
		}
	return are_empty;
}

static void
require_published(const Member *member)
{
	const char *table =
		member_value(member, "SELECT relation FROM replapply.unpublished()");

	if (table)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("site \"%s\" does not publish multiwriter table %s",
					   member->site, table),
				errhint("Call repl_enable_multiwriter() again there."));
}

/* Raise an error if streams that have caught up would still leave the members unequal. */
static void
require_same_tables(const Roster *roster, const List *members)
{
	List *relids = multiwriter_tables();

	foreach_ptr (const Member, one, members)
	{
		require_published(one);
		foreach_oid (relid, one->contact != roster->here ? relids : NIL)
			peer_check_order(one->contact->connection, relid,
							 qualified_name(relid));
		foreach_ptr (const Member, other, members)
			if (one != other)
				tables_require_shared(one, other);
	}
}

/* Wait until each of these members has applied all that the others have committed. */
void
await_all_changes(const Roster *roster, const List *members)
{
	require_same_tables(roster, members);
	for (int round = 1;; round++)
	{
		foreach_ptr (const Member, to, members)
			foreach_ptr (const Member, from, members)
				if (to != from)
					await_stream(roster, to, from);
		if (queues_are_empty(members, round == QUEUE_ROUNDS))
			return;
	}
}

/*
 * Give the members' slots at each site a moment to pass all that it has applied, so
 * that an origin can be dropped.  A slot moves at once for those who wait for it.
 */
void
await_slots(const List *members)
{
	foreach_ptr (const Member, from, members)
	{
		const char *applied = quote_literal_cstr(member_value(
			from,
			"SELECT coalesce(max(local_lsn), '0/0') FROM pg_replication_origin_status"));

		for (int tries = 0; tries < SLOT_TRIES; tries++)
		{
			if (!member_value(from,
							  "SELECT 1 FROM replapply.links() JOIN pg_replication_slots ON slot_name = slot WHERE active AND confirmed_flush_lsn < %s",
							  applied))
				break;
			nap(SLOT_NAP_MS);
		}
	}
}

/* Wait until every member has all that any has committed, or raise an error. */
void
sites_wait_all(TimestampTz deadline)
{
	Roster *roster =
		roster_of_own((Roster){.deadline = deadline == DT_NOEND ?
											   deadline :
											   deadline + ANSWER_GRACE_US},
					  NULL, NULL);
	List *members = roster_sound(roster);
	const Member *own = member_named(roster->members, roster->here->identity);

	if (own == NULL || own->state >= MEMBER_LOST)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this database is not a member"),
				errhint("Call repl_join()."));
	roster_require_contacts(roster);
	foreach_ptr (const Member, member, roster_live(roster))
	{
		if (member->state >= MEMBER_DRAINED)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("site \"%s\" is being parted", member->site),
					errhint(
						"If repl_part() has been interrupted, call it again."));
		if (!list_member_ptr(members, member))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("site \"%s\" has been restored or rewound",
						   member->site),
					errhint("Call repl_rejoin() there."));
	}
	await_all_changes(roster, members);
}
