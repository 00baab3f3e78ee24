/*
 * roster.h
 *		The members of a membership, and a connection to each.
 */
#ifndef REPLAPPLY_SITES_ROSTER_H
#define REPLAPPLY_SITES_ROSTER_H

#include "catalog/membership.h"
#include "source/connection.h"

#define MAX_MEMBERS 16

/* A database that has answered, and what it says of itself. */
typedef struct Contact
{
	Connection *connection;
	const char *schema; /* of the extension, quoted */
	const char *system_id;
	bool is_here;
	const char *membership; /* its id; NULL if it has none */
	const char *identity;
	bool is_rewound;
	List *members; /* as it has stored them */
} Contact;

/*
 * One identity of a site.  The identity is the name in its row versions; a site
 * takes a new one whenever it joins, and keeps its own name.
 */
typedef struct Member
{
	const char *identity;
	const char *site;
	int number;
	const char *conninfo;
	MemberState state;

	Contact *contact;	  /* NULL unless its site has answered */
	const char *asked_at; /* the conninfo that was last tried */
	const char *failure;  /* of that try */
} Member;

typedef struct Roster
{
	/* Given by the caller. */
	const char *id;
	const char *own_site;
	Contact *here;		  /* NULL if the caller has no use for one */
	const char *doubtful; /* a site that may be lost, and gets little time */
	TimestampTz deadline;
	bool locks; /* keep out other changes of membership, at every member */

	List *members;
} Roster;

/* What a function that runs at one member needs of the rest. */
typedef struct Peers
{
	const Member *own;
	List *others; /* Members, each with a contact */
} Peers;

/* contact.c */
extern Contact *contact_try(const Roster *roster, const char *peer,
							const char *conninfo, bool is_doubtful,
							const char **failure);
extern Contact *contact_here(const char *conninfo);
extern void contact_lock(Contact *contact);
extern List *members_of_result(SqlResult result);
extern Member *member_named(const List *members, const char *identity);

/* roster.c */
extern void roster_seed(Roster *roster, const List *members);
extern void roster_seed_from(Roster *roster, const char *via);
extern void roster_gather(Roster *roster);
extern Roster *roster_of_own(Roster given, const char *conninfo,
							 const char *via);
extern Peers roster_peers(void);
extern Member *roster_find_site(const Roster *roster, const char *site);
extern List *roster_live(const Roster *roster);
extern List *roster_sound(const Roster *roster);
extern List *roster_replaced_by(const Roster *roster, const Member *member);
extern void roster_require_contacts(const Roster *roster);
extern void roster_store_at(const Roster *roster, const Contact *contact);
extern void roster_store(const Roster *roster);
extern void roster_set_state(Roster *roster, Member *member, MemberState state);

/* Run SQL at a member's site, as printf() does; see connection.h. */
#define member_run(member, ...) \
	connection_run((member)->contact->connection, __VA_ARGS__)
#define member_query(member, ...) \
	connection_query((member)->contact->connection, __VA_ARGS__)
#define member_value(member, ...) \
	connection_value((member)->contact->connection, __VA_ARGS__)

#endif
