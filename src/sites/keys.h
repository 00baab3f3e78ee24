/*
 * keys.h
 *		Share out the numbers of the sequences that feed multiwriter tables' keys.
 */
#ifndef REPLAPPLY_SITES_KEYS_H
#define REPLAPPLY_SITES_KEYS_H

#include "multiwriter/multiwriter.h"
#include "refresh/sequences.h"
#include "sites/roster.h"

/* What enabling and repl_check() say of each of keys_unshared(). */
#define UNSHARED_MESSAGE \
	"sequence %s is not interleaved, so two sites can draw the same key, and one row then replaces the other"
#define UNSHARED_HINT \
	"repl_join() interleaves it. For sites that are linked by hand, give each its own INCREMENT and START, or its own range."

/* A sequence that feeds a column, at one site.  It draws last + k * increment. */
typedef struct Progression
{
	const char *column;
	const char *sequence; /* quoted and qualified */
	int64 increment;
	int64 minimum;
	int64 maximum;
	int64 last;
	bool is_called; /* if not, last is its next number */
	bool cycles;
	bool is_plain; /* it would draw every number that its type has room for */
	bool is_multiwriter; /* its table is */
} Progression;

/* progression.c */
extern void progressions_describe(Oid relid, ReturnSetInfo *result);
extern List *progressions_here(Oid relid);
extern List *progressions_at(Connection *connection, Oid relid);
extern bool progressions_overlap(const Progression *a, const Progression *b);
extern Mark furthest_key(Oid relid, const char *column, int64 first, int64 last);
extern void pass_key(Oid sequence, int64 increment, int64 key);
extern void keys_pass_absent(void);
extern List *keys_unshared(const Versioning *versioning);
extern List *keys_colliding(Connection *connection,
							const Versioning *versioning);

/* keys.c */
typedef struct KeySurvey KeySurvey;

extern KeySurvey *keys_survey(const Peers *peers, const List *relids,
							  bool tells_others);
extern void keys_share(KeySurvey *survey);

/* known_rows.c */
extern void rows_require_known(Oid relid, const Member *member);
extern void rows_require_own_keys(Oid relid, const Member *member,
								  const char *own_name);
extern void rows_require_none_forgotten(Oid relid, const Peers *peers);
extern bool member_has_table(const Member *member, Oid relid);

static inline int64
range_first(const Progression *progression)
{
	return progression->increment > 0 ? progression->minimum :
										progression->maximum;
}

static inline int64
range_last(const Progression *progression)
{
	return progression->increment > 0 ? progression->maximum :
										progression->minimum;
}

static inline bool
is_in_range(const Progression *progression, int64 number)
{
	return number >= progression->minimum && number <= progression->maximum;
}

/* Does the sequence feed a column of a multiwriter table's key? */
static inline bool
feeds_key(const Versioning *versioning, const Progression *progression)
{
	int column = target_find_column(versioning->table, progression->column);

	return column >= 0 && versioning->table->columns[column].is_key;
}

#endif
