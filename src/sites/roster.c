/*
 * roster.c
 *		Find all members, and agree on their states.
 *
 * An interrupted call may have told only some members of a step.  So every
 * call asks each member that it hears of, and takes the highest state of each.
 * Members are locked in the order of their names, so that one of two calls
 * wins.
 */
#include "postgres.h"

#include "sites/roster.h"

static bool
is_of_site(const Member *member, const char *site)
{
	return site && strcmp(member->site, site) == 0;
}

/* A site's own word on its conninfo is the latest. */
static void
merge_member(Roster *roster, const Member *told, bool is_own_word)
{
	Member *known = member_named(roster->members, told->identity);

	if (known == NULL)
	{
		roster->members = lappend(roster->members, palloc_copy(*told));
		return;
	}
	known->state = Max(known->state, told->state);
	if (is_own_word)
		known->conninfo = told->conninfo;
}

static void
merge_contact(Roster *roster, const Contact *contact)
{
	foreach_ptr (const Member, told, contact->members)
		merge_member(roster, told,
					 !contact->is_rewound &&
						 strcmp(told->identity, contact->identity) == 0);
}

/* Start from the members that this site knows of, other than itself. */
void
roster_seed(Roster *roster, const List *members)
{
	foreach_ptr (const Member, told, members)
		if (!is_of_site(told, roster->own_site))
			merge_member(roster, told, false);
}

/* Start from the members that another knows of. */
void
roster_seed_from(Roster *roster, const char *via)
{
	const char *failure;
	Contact *contact;
	const Member *member;

	check_conninfo(via);
	contact = contact_try(roster, "the site at via", via, false, &failure);
	if (contact == NULL)
		ereport(ERROR,
				errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not reach the site at via"),
				errdetail_internal("%s", failure));
	member = member_named(contact->members, contact->identity);
	if (member == NULL || member_has_ended(member->state))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("database at via is not a member"),
				errhint("The first site calls repl_join() with no via."));
	if (roster->id && strcmp(roster->id, contact->membership) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("site \"%s\" at via belongs to another membership",
					   member->site));
	roster->id = contact->membership;
	merge_contact(roster, contact);
	connection_close(contact->connection);
}

/* Of the members that are yet to be asked, find the one whose site sorts first. */
static Member *
next_to_ask(const Roster *roster)
{
	Member *next = NULL;

	foreach_ptr (Member, member, roster_live(roster))
		if (member->contact == NULL && !is_of_site(member, roster->own_site) &&
			(member->asked_at == NULL ||
			 strcmp(member->asked_at, member->conninfo) != 0) &&
			(next == NULL || strcmp(member->site, next->site) < 0))
			next = member;
	return next;
}

static bool
is_contact_of(const Roster *roster, const Contact *contact, const char *site)
{
	const Member *member = member_named(contact->members, contact->identity);

	return member && strcmp(contact->membership, roster->id) == 0 &&
		   is_of_site(member, site);
}

static void
ask_member(Roster *roster, Member *member)
{
	Contact *contact;

	foreach_ptr (const Member, earlier, roster->members)
		if (earlier->contact && is_of_site(earlier, member->site))
			member->contact = earlier->contact;
	if (member->contact)
		return;

	member->asked_at = member->conninfo;
	contact = contact_try(roster, psprintf("site \"%s\"", member->site),
						  member->conninfo,
						  member->state == MEMBER_LOST ||
							  is_of_site(member, roster->doubtful),
						  &member->failure);
	if (contact == NULL)
		return;
	if (!is_contact_of(roster, contact, member->site))
	{
		member->failure =
			"Its conninfo leads to a database that is not that member.";
		connection_close(contact->connection);
		return;
	}
	if (roster->locks)
		contact_lock(contact);
	member->contact = contact;
	merge_contact(roster, contact);
}

/*
 * Is this site's own account to be believed?  A join that nobody else has heard
 * of is void: another site may have taken the name or the number since.
 */
static bool
believes_here(const Roster *roster)
{
	const Contact *here = roster->here;
	const Member *own = member_named(here->members, here->identity);

	if (own == NULL || roster->id == NULL ||
		strcmp(here->membership, roster->id) != 0)
		return false;
	return own->state != MEMBER_JOINING || roster_live(roster) == NIL ||
		   member_named(roster->members, own->identity);
}

static void
ask_members(Roster *roster, const char *before)
{
	Member *member;

	while ((member = next_to_ask(roster)) != NULL &&
		   (before == NULL || strcmp(member->site, before) < 0))
		ask_member(roster, member);
}

/* Connect to every member that can be reached, and merge what they know. */
void
roster_gather(Roster *roster)
{
	ask_members(roster, roster->own_site);
	if (roster->here && roster->locks)
		contact_lock(roster->here);
	ask_members(roster, NULL);
	if (roster->here == NULL || !believes_here(roster))
		return;
	merge_contact(roster, roster->here);
	ask_members(roster, NULL);
	foreach_ptr (Member, member, roster->members)
		if (is_of_site(member, roster->own_site))
			member->contact = roster->here;
}

static List *
stored_members(void)
{
	return members_of_result(
		sql_run_array("SELECT * FROM replapply.members()", 0, NULL));
}

static const Member *
require_own(const List *members, const Standing *membership)
{
	const Member *own = member_named(members, membership->identity);

	if (own == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this database is not a member"),
				errhint("Call repl_join()."));
	return own;
}

/* Connect to the other members, without locking them.  This site must be one. */
Peers
roster_peers(void)
{
	Standing membership = membership_read();
	List *stored = stored_members();
	Peers peers = {require_own(stored, &membership)};
	Roster roster = {pstrdup(membership.id), peers.own->site,
					 .deadline = DT_NOEND};

	roster_seed(&roster, stored);
	roster_gather(&roster);
	roster_require_contacts(&roster);
	foreach_ptr (Member, member, roster_live(&roster))
	{
		if (member->contact == NULL)
			continue;

		/* Two transactions that each enable several tables can wait for each other. */
		member_run(member, "SET lock_timeout = '10s'");
		peers.others = lappend(peers.others, member);
	}
	return peers;
}

/*
 * Gather the membership that this site belongs to, or raise an error. conninfo,
 * if given, replaces the site's own, and via names one more member to ask.
 */
Roster *
roster_of_own(Roster given, const char *conninfo, const char *via)
{
	Roster *roster = palloc_copy(given);
	Standing membership = membership_read();
	List *members = stored_members();
	const Member *own = require_own(members, &membership);

	roster->id = pstrdup(membership.id);
	roster->own_site = own->site;
	roster->here = contact_here(conninfo ? conninfo : own->conninfo);
	roster_seed(roster, members);
	if (via)
		roster_seed_from(roster, via);
	roster_gather(roster);
	return roster;
}

/* List the members that have not ended. */
List *
roster_live(const Roster *roster)
{
	List *live = NIL;

	foreach_ptr (Member, member, roster->members)
		if (!member_has_ended(member->state))
			live = lappend(live, member);
	return live;
}

/* Find the live member of a site, by either of its names; NULL if there is none. */
Member *
roster_find_site(const Roster *roster, const char *site)
{
	Member *found = NULL;

	foreach_ptr (Member, member, roster_live(roster))
		if (is_of_site(member, site) ||
			(found == NULL && strcmp(member->identity, site) == 0))
			found = member;
	return found;
}

/*
 * List the members that take part in a change.  One that has been rewound is
 * left out, since its own repl_rejoin() will link it with all, and level them.
 */
List *
roster_sound(const Roster *roster)
{
	List *sound = NIL;

	foreach_ptr (Member, member, roster_live(roster))
		if (member->state < MEMBER_DRAINED && member->contact &&
			!member->contact->is_rewound &&
			strcmp(member->contact->identity, member->identity) == 0)
			sound = lappend(sound, member);
	return sound;
}

/* List the identities that a member's site has given up by rejoining. */
List *
roster_replaced_by(const Roster *roster, const Member *member)
{
	List *replaced = NIL;

	foreach_ptr (Member, former, roster->members)
		if (former->state == MEMBER_REPLACED && is_of_site(former, member->site))
			replaced = lappend(replaced, former);
	return replaced;
}

/* Raise an error if a member that is not known to be lost has not answered. */
void
roster_require_contacts(const Roster *roster)
{
	foreach_ptr (const Member, member, roster_live(roster))
		if (member->failure && member->contact == NULL &&
			member->state != MEMBER_LOST)
			ereport(ERROR,
					errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
					errmsg("could not reach site \"%s\"", member->site),
					errdetail_internal("%s", member->failure),
					errhint("Call again when it is back. Only if it is lost for good: CALL repl_part(%s, force => true);",
							quote_literal_cstr(member->site)));
}

/* Store all members at one site, in one transaction. */
void
roster_store_at(const Roster *roster, const Contact *contact)
{
	StringInfoData sql;

	initStringInfo(&sql);
	foreach_ptr (const Member, member, roster->members)
		appendStringInfo(&sql,
						 "SELECT replapply.store_member(%s, %s, %d, %s, '%s');",
						 quote_literal_cstr(member->identity),
						 quote_literal_cstr(member->site), member->number,
						 quote_literal_cstr(member->conninfo),
						 member_state_name(member->state));
	connection_exec(contact->connection, sql.data);
}

/* Store all members at every live site that has answered, and last at this one. */
void
roster_store(const Roster *roster)
{
	foreach_ptr (const Member, member, roster_live(roster))
		if (member->contact && member->contact != roster->here)
			roster_store_at(roster, member->contact);
	roster_store_at(roster, roster->here);
}

/*
 * Raise a member's state everywhere.  A site hears first of its end, since no
 * repeat would ask it, and last that it may write.
 */
void
roster_set_state(Roster *roster, Member *member, MemberState state)
{
	member->state = Max(member->state, state);
	if (member->contact && state > MEMBER_ACTIVE)
		roster_store_at(roster, member->contact);
	roster_store(roster);
}
