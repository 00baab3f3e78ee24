/*
 * join.c
 *		Make this database a member, for the first time or after a restore.
 *
 * One transaction here takes the identity, prepares the tables and stops local
 * writes.  Then every other member follows this site, and this site follows and
 * loads from each, since each may have changes that the others lack yet.  If this
 * site has brought changes, the others load from it last.  After a restore that
 * also levels them with each other, as the lost changes may have reached only some;
 * if this site has had to queue any, they load from each other instead.
 */
#include "postgres.h"

#include "sites/sites.h"
#include "source/worker.h"

/* What a site's tables must be like for it to enter. */
typedef enum Demand
{
	DEMAND_NOTHING,
	DEMAND_KNOWN_ROWS,
	DEMAND_EMPTY
} Demand;

/* The other members that this site is to be linked with. */
static List *
others_of(const Roster *roster, const Member *own)
{
	return list_delete_ptr(roster_sound(roster), unconstify(Member *, own));
}

/* The first of site, site.2, site.3 and so on that no version can have yet. */
static const char *
unused_identity(const Roster *roster, const char *site, bool is_restored)
{
	List *former =
		sql_first_texts(connection_query(roster->here->connection, 1,
										 "SELECT replapply.former_names()"));

	for (int n = is_restored ? 2 : 1;; n++)
	{
		const char *suffix = n > 1 ? psprintf(".%d", n) : "";
		const char *name =
			psprintf("%.*s%s", MAX_SITE_BYTES - (int) strlen(suffix), site,
					 suffix);
		bool is_used = member_named(roster->members, name) != NULL;

		foreach_ptr (const char, former_name, former)
			is_used |= strcmp(former_name, name) == 0;
		if (!is_used)
			return name;
	}
}

/* A site that was parted goes on drawing its number's keys, so that is reused last. */
static int
unused_number(const Roster *roster, const Member *former)
{
	Bitmapset *taken = NULL;
	Bitmapset *used = NULL;

	foreach_ptr (const Member, member, roster->members)
	{
		used = bms_add_member(used, member->number);
		if (!member_has_ended(member->state))
			taken = bms_add_member(taken, member->number);
	}
	if (former && !bms_is_member(former->number, taken))
		return former->number;
	for (int number = 1; number <= MAX_MEMBERS; number++)
		if (!bms_is_member(number,
						   bms_num_members(used) < MAX_MEMBERS ? used : taken))
			return number;
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("a membership cannot have more than %d sites", MAX_MEMBERS));
	pg_unreachable();
}

static void
require_alike(const Member *own, const List *others)
{
	foreach_ptr (const Member, other, others)
		tables_require_alike(own, other);
}

/* What a site has purged while apart says nothing of the members' rows that it lacks. */
static void
forget_horizons(const Member *own)
{
	const char *table = member_value(own, "SELECT replapply.forget_horizons()");

	if (table)
		ereport(NOTICE,
				errmsg("tombstones of table %s have been purged here", table),
				errdetail(
					"Any row that was deleted only here, and whose tombstone is gone, comes back from the members."));
}

/* Take an identity and prepare the tables, or raise an error and change nothing. */
static Member *
enter(Roster *roster, Member entry, Demand demand)
{
	List *others = roster_sound(roster);
	Member *own = palloc_copy(entry);
	const Member *model = NULL;
	const char *former_name = quote_literal_cstr(site_name() ? site_name() : "");

	/* An active member has all rows that have no version. */
	foreach_ptr (const Member, other, others)
		if (model == NULL ||
			(model->state != MEMBER_ACTIVE && other->state == MEMBER_ACTIVE))
			model = other;

	own->state = MEMBER_JOINING;
	own->contact = roster->here;
	roster->members = lappend(roster->members, own);
	member_run(own, "BEGIN; SELECT replapply.take_identity('%s', %s)",
			   roster->id, quote_literal_cstr(own->identity));
	roster->here->identity = own->identity;
	roster->here->is_rewound = false;
	roster_store_at(roster, roster->here);
	if (model)
		tables_enable_like(own, model);
	require_alike(own, others);
	if (demand == DEMAND_EMPTY)
		tables_require_empty(own);
	if (demand == DEMAND_KNOWN_ROWS && model)
	{
		member_run(own, "SELECT replapply.vet_tables(%s, %s)",
				   quote_literal_cstr(model->identity), former_name);
		forget_horizons(own);
	}
	member_run(own,
			   "SELECT replapply.publish_tables(); SELECT replapply.share_keys(true); COMMIT");
	return own;
}

/* Remove the links that a restored or copied database has with sites that have gone. */
static void
drop_old_links(const Roster *roster, const Member *own)
{
	foreach_ptr (const char, site, linked_sites(own))
	{
		const Member *member = roster_find_site(roster, site);

		if (member && member != own)
			continue;
		link_cut(own, site);
		link_drop(own, site);
	}

	/* A restore into a new database leaves the origins of the one that was dropped. */
	member_run(own,
			   "SELECT pg_replication_origin_drop(roname) FROM pg_replication_origin"
			   " WHERE substring(roname FROM '^replapply_([0-9]+)_[0-9a-f]{8}_[0-9a-f]{16}$') NOT IN (SELECT oid::text FROM pg_database)");
}

static void
load_if_needed(const Member *to, const Member *from)
{
	if (!link_read(to, from).is_loaded)
		link_load(to, from);
	link_start(to, from);
}

static void
warn_of_strangers(const Member *own)
{
	const char *stream =
		member_value(own, "SELECT stream FROM replapply.loose_streams()");

	if (stream)
		ereport(NOTICE,
				errmsg("two-way stream \"%s\" comes from a site that is not a member yet",
					   stream),
				errdetail(
					"Until that site joins too, its keys may collide with the members'."));
	if (!library_is_preloaded)
		ereport(NOTICE,
				errmsg(
					"this site's streams will not start again by themselves after a server restart"),
				errhint("Add replapply to shared_preload_libraries."));
}

/* Do all that follows enter(), or what is left of it. */
static void
finish_joining(Roster *roster, Member *own)
{
	List *others = others_of(roster, own);
	bool brings_changes;

	roster_store(roster);
	if (own->state == MEMBER_JOINING)
		await_writers(own);
	member_run(own, "SELECT replapply.publish_tables()");
	brings_changes = own->state != MEMBER_JOINING || tables_have_versions(own);
	foreach_ptr (const Member, other, others)
		link_establish(other, own, brings_changes);
	drop_old_links(roster, own);
	foreach_ptr (const Member, other, others)
		link_establish(own, other, true);
	foreach_ptr (const Member, other, others)
		load_if_needed(own, other);
	if (own->state == MEMBER_JOINING &&
		roster_replaced_by(roster, own) != NIL && links_have_queued(own))
		links_level(others);
	foreach_ptr (const Member, other, others)
		load_if_needed(other, own);

	/* Only now have the keys of this number's last owner stopped arriving. */
	member_run(own, "SELECT replapply.share_keys(false)");
	roster_set_state(roster, own, MEMBER_ACTIVE);
	warn_of_strangers(own);
}

/* Until the survivors are level, loading from them proves nothing of the lost site. */
static void
require_no_part(const Roster *roster)
{
	foreach_ptr (const Member, member, roster_live(roster))
		if (member->state == MEMBER_LOST)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("site \"%s\" is being parted by force", member->site),
					errhint("Finish that first, at another member: CALL repl_part(%s, force => true);",
							quote_literal_cstr(member->site)));
}

/* The member that this database is by its own account, unless it is a copy; or NULL. */
static const Member *
claimed_member(const Contact *here)
{
	const Member *own = member_named(here->members, here->identity);

	return own && !here->is_rewound && own->state < MEMBER_REPLACED ? own : NULL;
}

static Roster *
gather_for_join(const char *site, const char *conninfo, const char *via)
{
	Roster *roster = palloc_copy((Roster){.own_site = site,
										  .here = contact_here(conninfo),
										  .deadline = DT_NOEND,
										  .locks = true});
	const Contact *here = roster->here;
	const Member *stored = member_named(here->members, here->identity);
	const Member *claimed = claimed_member(here);

	if (via)
		roster_seed_from(roster, via);
	else if (stored && !member_has_ended(stored->state))
	{
		roster->id = here->membership;
		roster_seed(roster, here->members);
	}
	if (claimed && claimed->state != MEMBER_JOINING &&
		(strcmp(claimed->site, site) != 0 ||
		 strcmp(roster->id, here->membership) != 0))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this database is already the member \"%s\"%s",
					   claimed->site,
					   strcmp(claimed->site, site) == 0 ?
						   " of another membership" :
						   ""),
				errhint("To leave that first: CALL repl_part(%s);",
						quote_literal_cstr(claimed->site)));
	roster_gather(roster);
	if (roster->id == NULL)
		roster->id =
			connection_value(here->connection, "SELECT gen_random_uuid()");
	return roster;
}

/* The roster's entry for the identity that this database has, or had; or NULL. */
static Member *
own_entry(const Roster *roster)
{
	const Contact *here = roster->here;

	return here->membership && strcmp(here->membership, roster->id) == 0 ?
			   member_named(roster->members, here->identity) :
			   NULL;
}

/* Join the membership that via belongs to, or with no via found one. */
void
sites_join(const char *site, const char *conninfo, const char *via)
{
	Roster *roster = gather_for_join(site, conninfo, via);
	Member *former = own_entry(roster);
	Member *own = roster_find_site(roster, site);

	require_no_part(roster);
	if (own && (own != former || roster->here->is_rewound))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("site \"%s\" is already a member", own->site),
				former && strcmp(former->site, own->site) == 0 ?
					errhint(
						"If this database is that site, restored, call repl_rejoin().") :
					errhint("Choose another name. Only if that site is lost for good, at a member: CALL repl_part(%s, force => true);",
							quote_literal_cstr(own->site)));
	if (own && own->state > MEMBER_ACTIVE)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("site \"%s\" is being parted", site),
				errhint("Finish that first: CALL repl_part(%s);",
						quote_literal_cstr(site)));
	if (own == NULL && former && !member_has_ended(former->state) &&
		!roster->here->is_rewound)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this database is already joining as \"%s\"",
					   former->site));
	roster_require_contacts(roster);

	if (own)
	{
		own->conninfo = conninfo;
		require_alike(own, others_of(roster, own));
	}
	else
		own = enter(roster,
					(Member){unused_identity(roster, site, false), site,
							 unused_number(roster, former), conninfo},
					former && former->state == MEMBER_EXPELLED ?
						DEMAND_EMPTY :
						DEMAND_KNOWN_ROWS);
	finish_joining(roster, own);
}

/*
 * A table that was disabled or dropped has lost its versions and tombstones, so no
 * load can bring its last changes.  The slots that are about to go still have them.
 */
static void
send_last_changes(const Roster *roster, const Member *own)
{
	List *others = others_of(roster, own);

	if (others == NIL || !tables_warn_of_disabled(own, linitial(others)) ||
		!list_member_ptr(roster_sound(roster), own))
		return;
	foreach_ptr (const Member, other, others)
	{
		MemberLink link = link_read(other, own);

		if (!link.is_current || !link.is_loaded)
			continue;
		link_start(other, own);

		/* It would warn that the table is no longer published. */
		member_run(other, "SET client_min_messages = error");
		await_stream(roster, other, own);
		member_run(other, "SET client_min_messages = warning");
	}
}

/* Take a restored site's place among the members again. */
void
sites_rejoin(const char *conninfo, const char *via)
{
	Roster *roster = roster_of_own((Roster){.deadline = DT_NOEND, .locks = true},
								   conninfo, via);
	const Member *former = own_entry(roster);
	Member *own = roster_find_site(roster, roster->own_site);

	if (own == NULL || own->state > MEMBER_ACTIVE ||
		(former && former->state >= MEMBER_LOST))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("site \"%s\" has been parted, or is being parted",
					   roster->own_site),
				errhint(
					"When repl_part() has finished, call repl_join(). A site that was parted by force comes back empty."));
	require_no_part(roster);
	roster_require_contacts(roster);

	conninfo = roster->here->connection->conninfo;
	if (own == former && own->state == MEMBER_JOINING &&
		!roster->here->is_rewound)
	{
		own->conninfo = conninfo;
		require_alike(own, others_of(roster, own));
	}
	else
	{
		own->contact = roster->here;
		send_last_changes(roster, own);
		own->state = MEMBER_REPLACED;
		own = enter(roster,
					(Member){unused_identity(roster, own->site, true),
							 own->site, own->number, conninfo},
					DEMAND_NOTHING);
	}
	finish_joining(roster, own);
}
