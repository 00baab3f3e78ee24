/*
 * membership.h
 *		This site's place among the sites that have joined each other.
 */
#ifndef REPLAPPLY_CATALOG_MEMBERSHIP_H
#define REPLAPPLY_CATALOG_MEMBERSHIP_H

#include "utils/relcache.h"

#include "catalog/site.h"

#define MEMBERS_PUBLICATION "replapply_sites"

/* A state only rises, so the highest that any member has stored is the true one. */
typedef enum MemberState
{
	MEMBER_NONE,
	MEMBER_JOINING,
	MEMBER_ACTIVE,
	MEMBER_PARTING,	  /* it writes no more */
	MEMBER_DRAINED,	  /* and every member has its last change */
	MEMBER_WITHDRAWN, /* it is being parted, and never became active */
	MEMBER_REPLACED,  /* its site has rejoined under another identity */
	MEMBER_LOST,	  /* it is being parted by force */
	MEMBER_PARTED,
	MEMBER_EXPELLED, /* it has been parted by force */
	MEMBER_STATES
} MemberState;

typedef struct Standing
{
	const char *id; /* the same at all members; NULL if this site never was one */
	char identity[MAX_SITE_BYTES + 1]; /* the site name that it joined under */
	MemberState state;
	bool is_rewound;
} Standing;

/* The identities that a link's stream was attached between. */
typedef struct LinkEnds
{
	const char *ours;
	const char *theirs;
} LinkEnds;

extern const char *member_state_name(MemberState state);
extern MemberState member_state_named(const char *name);
extern Standing membership_read(void);
extern void membership_check_write(Relation rel);
extern void membership_check_rename(const char *name);
extern void membership_set_rewound(const char *identity);
extern bool membership_has_stream(const char *stream);
extern List *membership_served_slots(void);
extern LinkEnds membership_link_ends(const char *stream);
extern void membership_publish(Oid relid);
extern bool membership_has_table(Oid relid);
extern void membership_unpublish(Oid relid);

static inline bool
member_has_ended(MemberState state)
{
	return state == MEMBER_REPLACED || state >= MEMBER_PARTED;
}

#endif
