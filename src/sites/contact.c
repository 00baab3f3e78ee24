/*
 * contact.c
 *		Connect to a database that is, or is to be, a member.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "sites/roster.h"
#include "source/inspect.h"

#define DOUBTFUL_PATIENCE_MS 3000

/* Long enough for the sessions of an interrupted call to end. */
#define LOCK_PATIENCE "5s"

/* An advisory lock; its key is "replapp" in ASCII. */
#define LOCK_SQL "SELECT pg_advisory_lock(x'7265706c617070'::bigint)"

/* clang-format off */
#define INTRODUCTION_SQL \
	"SELECT (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'replapply')," \
	" current_setting('is_superuser')::boolean," \
	" EXISTS (SELECT FROM pg_proc WHERE proname = 'standing' AND pronamespace = to_regnamespace('replapply'))," \
	" current_setting('wal_level') = 'logical', NOT pg_is_in_recovery()"
/* clang-format on */

/* What is wrong if a column of INTRODUCTION_SQL is false or NULL. */
static const char *const shortcomings[] = {
	"The database lacks the extension replapply.",
	"The role in the connection string is no superuser.",
	"The database needs ALTER EXTENSION replapply UPDATE.",
	"The server needs wal_level = logical.",
	"The server is a standby.",
};

/* Turn the rows of replapply.members() into Members. */
List *
members_of_result(SqlResult result)
{
	List *members = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];

		members =
			lappend(members,
					palloc_copy((Member){row[0], row[1], pg_strtoint32(row[2]),
										 row[3], member_state_named(row[4])}));
	}
	return members;
}

/* Find the Member that has an identity; NULL if there is none. */
Member *
member_named(const List *members, const char *identity)
{
	foreach_ptr (Member, member, identity ? members : NIL)
		if (strcmp(member->identity, identity) == 0)
			return member;
	return NULL;
}

static void
read_membership(Contact *contact)
{
	char **row = connection_query(contact->connection, 3,
								  "SELECT * FROM replapply.standing()")
					 .rows[0];

	contact->membership = row[0];
	contact->identity = row[1];
	contact->is_rewound = row[2] && row[2][0] == 't';
	contact->members =
		members_of_result(connection_query(contact->connection, 5,
										   "SELECT * FROM replapply.members()"));
}

/* Connect to a database that could be a member, or return NULL and set *failure. */
Contact *
contact_try(const Roster *roster, const char *peer, const char *conninfo,
			bool is_doubtful, const char **failure)
{
	char *error;
	Connection *connection =
		connection_try_open_site(peer, conninfo, roster->deadline,
								 is_doubtful ? DOUBTFUL_PATIENCE_MS : 0, &error);
	Contact *contact;
	char **row;

	*failure = error;
	if (connection == NULL)
		return NULL;
	row = connection_fetch(connection, INTRODUCTION_SQL, lengthof(shortcomings))
			  .rows[0];
	for (int i = 0; i < (int) lengthof(shortcomings); i++)
	{
		if (row[i] && (i == 0 || row[i][0] == 't'))
			continue;
		*failure = shortcomings[i];
		connection_close(connection);
		return NULL;
	}

	contact = palloc_copy((Contact){connection, row[0]});
	row = connection_fetch(connection,
						   "SELECT system_identifier, " WHEREABOUTS_SQL
						   " FROM pg_control_system()",
						   3)
			  .rows[0];
	contact->system_id = row[0];
	contact->is_here =
		is_this_server(row[0], row[1]) && atooid(row[2]) == MyDatabaseId;
	read_membership(contact);
	return contact;
}

/*
 * Connect to this very database, as the other members will.  Each step of a
 * change of membership then commits by itself here, as it does there.
 */
Contact *
contact_here(const char *conninfo)
{
	const char *failure;
	Contact *contact;

	check_conninfo(conninfo);
	contact = contact_try(&(Roster){.deadline = DT_NOEND}, "this site",
						  conninfo, false, &failure);
	if (contact == NULL || !contact->is_here)
		ereport(ERROR,
				errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not reach this site through its own conninfo"),
				errdetail_internal("%s", contact ?
											 "It leads to another database." :
											 failure),
				errhint(
					"It must lead here as a superuser, from this server as from the others. A site that was restored elsewhere passes its new one to repl_rejoin()."));
	return contact;
}

/* Keep other changes of membership out until the connection closes, and read anew. */
void
contact_lock(Contact *contact)
{
	int code =
		connection_exec_for_code(contact->connection,
								 "SET LOCAL lock_timeout = '" LOCK_PATIENCE
								 "';" LOCK_SQL);

	if (code == ERRCODE_LOCK_NOT_AVAILABLE)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("another change of membership is under way at %s",
					   contact->connection->link.peer),
				errhint("Call again when it has ended."));
	if (code != 0)
		connection_report_failure(contact->connection);
	read_membership(contact);
}
