/*
 * membership.c
 *		This site's place among the sites that have joined each other.
 *
 * Local writes use this before the extension is updated, when its tables may be
 * missing.  sites/ changes the rows, through the functions of install/57_sites.sql.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/rel.h"
#include "utils/uuid.h"

#include "catalog/extension.h"
#include "catalog/membership.h"
#include "catalog/store.h"

enum
{
	MEMBERSHIP_ID,
	MEMBERSHIP_IDENTITY,
	MEMBERSHIP_IS_REWOUND
};

#define MEMBER_COL_STATE 4
#define LINK_COL_STREAM 1

static const char *const state_names[MEMBER_STATES] = {
	"",			 "joining",	 "active", "parting", "drained",
	"withdrawn", "replaced", "lost",   "parted",  "expelled",
};

/* The word that a state is stored as. */
const char *
member_state_name(MemberState state)
{
	return state_names[state];
}

/* Undo member_state_name(). */
MemberState
member_state_named(const char *name)
{
	for (MemberState state = MEMBER_JOINING; state < MEMBER_STATES; state++)
		if (strcmp(name, state_names[state]) == 0)
			return state;
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("member has the unknown state \"%s\"", name),
			errhint(
				"Install the release of replapply that the other sites have."));
	pg_unreachable();
}

static void
read_own_rows(Standing *membership, char *id, Size id_size)
{
	StoreScan scan;
	Datum identity;

	store_scan_begin(&scan, "membership", AccessShareLock, 0, NULL);
	if (store_scan_next(&scan))
	{
		strlcpy(id,
				DatumGetCString(
					DirectFunctionCall1(uuid_out, scan.values[MEMBERSHIP_ID])),
				id_size);
		membership->id = id;
		strlcpy(membership->identity,
				store_scan_text(&scan, MEMBERSHIP_IDENTITY),
				sizeof(membership->identity));
		membership->is_rewound =
			DatumGetBool(scan.values[MEMBERSHIP_IS_REWOUND]);
	}
	store_scan_end(&scan);

	identity = CStringGetTextDatum(membership->identity);
	store_scan_begin(&scan, "member", AccessShareLock, 1, &identity);
	if (store_scan_next(&scan))
		membership->state =
			member_state_named(store_scan_text(&scan, MEMBER_COL_STATE));
	store_scan_end(&scan);
}

/* Return this site's membership.  The next call may overwrite its id. */
Standing
membership_read(void)
{
	static char id[UUID_LEN * 2 + sizeof("----")];
	static Standing membership;
	static uint64 read_at;
	uint64 invalidations = invalidation_count();

	if (unlikely(invalidations != read_at))
	{
		membership = (Standing){0};
		if (OidIsValid(store_relid("membership")))
			read_own_rows(&membership, id, sizeof(id));
		if (membership.id && site_name() == NULL)
			membership.is_rewound = true;
		read_at = invalidations;
	}
	return membership;
}

static void
refuse_write(Relation rel, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot write multiwriter table \"%s\" at this site now",
				   RelationGetRelationName(rel)),
			errdetail_internal("%s", detail), errhint("%s", hint));
}

/* An application may still be pointed at the site.  Warn once in each transaction. */
static void
warn_of_parting(Relation rel)
{
	static TransactionId warned;

	if (warned == GetTopTransactionId())
		return;
	warned = GetTopTransactionId();
	ereport(WARNING,
			errmsg("this site has been parted, so writes to multiwriter table \"%s\" reach no other site",
				   RelationGetRelationName(rel)),
			errhint(
				"Call repl_join() to join again, or repl_set_site() with a new name to stay apart."));
}

/* Refuse a local write that might not reach the other members, or count twice. */
void
membership_check_write(Relation rel)
{
	Standing membership = membership_read();

	if (likely(membership.id == NULL))
		return;
	if (membership.state == MEMBER_PARTED)
	{
		warn_of_parting(rel);
		return;
	}
	if (membership.state >= MEMBER_LOST)
		refuse_write(rel, "The site has been parted by force.",
					 "To bring it back, call repl_join() in a database whose tables are empty.");
	if (membership.is_rewound)
		refuse_write(rel,
					 "The site has been restored, rewound or parted, so the other sites know of changes that it lacks.",
					 "Call repl_rejoin().");
	if (membership.state == MEMBER_JOINING)
		refuse_write(rel, "The site is joining the others.",
					 "If repl_join() or repl_rejoin() has been interrupted, call it again.");
	if (membership.state != MEMBER_ACTIVE)
		refuse_write(rel, "The site is parting from the others.",
					 "If repl_part() has been interrupted, call it again.");
}

/*
 * Get ready for this database to take a name by hand.  A member may not, but a
 * copy of one then becomes a site of its own.
 */
void
membership_check_rename(const char *name)
{
	Standing membership = membership_read();

	if (membership.id == NULL ||
		(site_name() && pg_strcasecmp(name, site_name()) == 0))
		return;
	if (!membership.is_rewound && membership.state < MEMBER_REPLACED)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot rename a site that is a member"),
				errhint(
					"After a restore, call repl_rejoin(). To leave the other sites, call repl_part()."));
	if (membership.state < MEMBER_REPLACED)
		ereport(NOTICE, errmsg("this database is no longer a member"),
				errdetail(
					"The other sites have not been told. To take its place among them, roll back and call repl_rejoin()."));
	(void) sql_run_array("WITH links AS (DELETE FROM replapply.member_link) SELECT replapply.forget_members()",
						 0, NULL);
}

/* Refuse local writes from now on, unless the site has taken another identity. */
void
membership_set_rewound(const char *identity)
{
	sql_run("UPDATE replapply.membership SET is_rewound = true WHERE identity = $1 AND NOT is_rewound",
			identity);
}

/* Does the stream come from another member? */
bool
membership_has_stream(const char *stream)
{
	StoreScan scan;
	bool found = false;

	if (!OidIsValid(store_relid("member_link")))
		return false;
	store_scan_begin(&scan, "member_link", AccessShareLock, 0, NULL);
	while (!found && store_scan_next(&scan))
		found = !scan.nulls[LINK_COL_STREAM] &&
				strcmp(store_scan_text(&scan, LINK_COL_STREAM), stream) == 0;
	store_scan_end(&scan);
	return found;
}

/* List the slots here that other members' streams read. */
List *
membership_served_slots(void)
{
	if (!OidIsValid(store_relid("member_link")))
		return NIL;
	return sql_first_texts(
		sql_run_array("SELECT slot FROM replapply.member_link JOIN pg_replication_slots ON slot_name = slot WHERE database = current_database() ORDER BY 1",
					  0, NULL));
}

/* Read a link's ends.  They are NULL if it is yet to be renewed. */
LinkEnds
membership_link_ends(const char *stream)
{
	SqlResult ends =
		sql_run("SELECT identities[1], identities[2] FROM replapply.member_link WHERE stream = $1",
				stream);

	return ends.nrows > 0 ? (LinkEnds){ends.rows[0][0], ends.rows[0][1]} :
							(LinkEnds){0};
}

/*
 * Have a table that has just been enabled reach the other members.  Load it from
 * those that publish it already, since an earlier load may have been refused.
 */
void
membership_publish(Oid relid)
{
	(void) sql_run_array("SELECT replapply.publish_tables()", 0, NULL);
	sql_run("UPDATE replapply.table_load SET step = 'waiting', error = NULL, failures = 0, retry_at = NULL"
			" WHERE relation = $1::oid AND step IN ('refused', 'waiting') AND stream IN (SELECT stream FROM replapply.member_link)",
			oid_text(relid));
}

/* Is the table in the members' own publication? */
bool
membership_has_table(Oid relid)
{
	return sql_any("SELECT FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid WHERE pubname = $1::name AND prrelid = $2::oid",
				   MEMBERS_PUBLICATION, oid_text(relid));
}

/* Take a table out of that publication, if it is in there. */
void
membership_unpublish(Oid relid)
{
	if (membership_has_table(relid))
		(void) sql_run_array(psprintf("ALTER PUBLICATION " MEMBERS_PUBLICATION
									  " DROP TABLE %s",
									  sql_first_value(
										  sql_run("SELECT $1::oid::regclass",
												  oid_text(relid)))),
							 0, NULL);
}
