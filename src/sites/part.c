/*
 * part.c
 *		Take a site out of the membership.
 *
 * A site passes on only its own changes.  So before its streams go, either it
 * stops writing and every member catches up with it, or, if it is lost, the
 * survivors give each other what only some of them had got.
 */
#include "postgres.h"

#include "sites/sites.h"

static List *
active_members(const List *members)
{
	List *active = NIL;

	foreach_ptr (Member, member, members)
		if (member->state != MEMBER_JOINING)
			active = lappend(active, member);
	return active;
}

/*
 * Give up a join.  The site has written nothing as a member, but the rows that
 * it brought may have reached only some.  One that is rejoining may hold
 * changes that it made as a member, and that none has got.
 */
static void
withdraw(Roster *roster, Member *leaver)
{
	if (roster_replaced_by(roster, leaver) != NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("site \"%s\" has not finished rejoining", leaver->site),
				errhint(
					"Call repl_rejoin() there first, or pass force => true."));
	roster_set_state(roster, leaver, MEMBER_WITHDRAWN);
}

/* A member that is yet to load would never get what only the leaver has. */
static void
require_all_following(const Roster *roster)
{
	List *sound = roster_sound(roster);

	foreach_ptr (const Member, member, roster_live(roster))
	{
		if (member->state < MEMBER_DRAINED && !list_member_ptr(sound, member))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("site \"%s\" has been restored or rewound",
						   member->site),
					errhint(
						"Call repl_rejoin() there first, or part that site by force."));
		if (member->state == MEMBER_JOINING)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("site \"%s\" has not finished joining", member->site),
					errhint("Repeat its call first, or part that site."));
	}
}

/* Have the members get the last changes of one that is parting. */
static void
drain(Roster *roster, Member *leaver)
{
	List *members = roster_sound(roster);

	/* A refusal should come while the site still takes writes. */
	require_all_following(roster);
	if (leaver->state == MEMBER_ACTIVE)
		await_all_changes(roster, members);
	roster_set_state(roster, leaver, MEMBER_PARTING);
	await_writers(leaver);
	await_all_changes(roster, members);
	roster_set_state(roster, leaver, MEMBER_DRAINED);
}

/* A site that answers is not lost, so try to keep its last changes. */
static void
salvage(const Member *leaver, const List *active)
{
	const Member *heir = active != NIL ? linitial(active) : NULL;
	const char *failure = NULL;

	if (leaver->contact->is_rewound || linked_sites(leaver) == NIL)
		return;
	await_writers(leaver);
	if (heir == NULL || !link_read(heir, leaver).is_current)
		failure = "It or the others have yet to join or rejoin.";
	else if (!link_try_load(heir, leaver))
		failure = link_error(&heir->contact->connection->link);
	if (failure)
		ereport(WARNING,
				errmsg("site \"%s\" answers, but its last changes could not be loaded",
					   leaver->site),
				errdetail_internal("%s", failure));
}

/* Remove all that a site has of the membership, but its rows and its log. */
static void
clear_out(const Member *leaver)
{
	List *sites = linked_sites(leaver);

	foreach_ptr (const char, site, sites)
		link_cut(leaver, site);
	foreach_ptr (const char, site, sites)
		link_drop(leaver, site);
	member_run(leaver,
			   "SET LOCAL client_min_messages = error; DROP PUBLICATION IF EXISTS " MEMBERS_PUBLICATION);
}

/* Remove members that are done with, and their streams, slots and origins. */
static void
remove_members(Roster *roster, const List *leavers)
{
	List *remaining = list_difference_ptr(roster_live(roster), leavers);
	List *survivors = roster_sound(roster);
	List *active = active_members(survivors);
	bool needs_levelling = false;

	foreach_ptr (const Member, leaver, leavers)
	{
		needs_levelling |= leaver->state != MEMBER_DRAINED;
		if (leaver->contact && leaver->state == MEMBER_LOST)
			salvage(leaver, active);
		if (leaver->contact)
			clear_out(leaver);
		foreach_ptr (const Member, member, remaining)
			link_cut(member, leaver->site);
	}
	if (needs_levelling)
		links_level(survivors);

	foreach_ptr (const Member, to, active)
		foreach_ptr (const Member, from, active)
			if (to != from)
				await_stream(roster, to, from);
	await_slots(active);
	foreach_ptr (Member, leaver, leavers)
	{
		MemberState end =
			leaver->state == MEMBER_LOST ? MEMBER_EXPELLED : MEMBER_PARTED;

		foreach_ptr (const Member, member, remaining)
			link_drop(member, leaver->site);

		/* So a later join of that site is not taken for a rejoin. */
		foreach_ptr (Member, former, roster_replaced_by(roster, leaver))
			former->state = end;
		roster_set_state(roster, leaver, end);
	}
}

static bool
has_been_parted(const Roster *roster, const char *site)
{
	foreach_ptr (const Member, member, roster->members)
		if (strcmp(member->site, site) == 0 ||
			strcmp(member->identity, site) == 0)
			return true;
	return false;
}

/* Undo a join that no other site has heard of. */
static void
abandon_join(const Roster *roster)
{
	Member own = {.contact = roster->here};

	clear_out(&own);
	member_run(&own, "SELECT replapply.forget_members()");
}

/* Part a site, and with it any other whose parting was interrupted at its end. */
void
sites_part(const char *site, bool force)
{
	Roster *roster = roster_of_own((Roster){.doubtful = force ? site : NULL,
											.deadline = DT_NOEND,
											.locks = true},
								   NULL, NULL);
	const Member *own = member_named(roster->members, roster->here->identity);
	Member *leaver = roster_find_site(roster, site);
	List *leavers = NIL;

	if (leaver == NULL && own == NULL && strcmp(site, roster->own_site) == 0)
	{
		abandon_join(roster);
		return;
	}
	if (leaver == NULL && !has_been_parted(roster, site))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("site \"%s\" is not a member", site),
				errhint("See repl_sites."));
	if (leaver && strcmp(leaver->site, roster->own_site) != 0 &&
		(own == NULL || own->state >= MEMBER_REPLACED))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this database is not a member"),
				errhint("Make this call at one that is."));

	/* Stored at once, so that of two lost sites neither keeps the other from
	 * being parted. */
	if (leaver && force)
		roster_set_state(roster, leaver, MEMBER_LOST);
	roster_require_contacts(roster);
	if (leaver == NULL)
	{
		ereport(NOTICE, errmsg("site \"%s\" has been parted already", site));
		roster_store(roster);
	}
	else if (leaver->state == MEMBER_JOINING)
		withdraw(roster, leaver);
	else if (leaver->state < MEMBER_DRAINED)
		drain(roster, leaver);

	foreach_ptr (Member, member, roster_live(roster))
		if (member->state >= MEMBER_DRAINED)
			leavers = lappend(leavers, member);
	if (leavers != NIL)
		remove_members(roster, leavers);
}
