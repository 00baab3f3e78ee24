/*
 * reading.h
 *		One reading of a source's catalog, and how it is judged against the
 *		stream's record.
 */
#ifndef REPLAPPLY_SOURCE_READING_H
#define REPLAPPLY_SOURCE_READING_H

#include "catalog/source_tables.h"
#include "definition.h"
#include "id_map.h"
#include "source/published.h"

/* Whether a table has rows. */
typedef enum Rows
{
	ROWS_PERHAPS, /* it was not asked, or there is no way to tell */
	ROWS_LOCKED,  /* there may be next time */
	ROWS_NONE,
	ROWS_SOME
} Rows;

/* A published table, as a reading shows it. */
typedef struct ObservedTable
{
	RecordedTable shape; /* with its target, but no verdict */
	bool is_inherited;	 /* the target is an ancestor's */
	bool is_listed;		 /* by itself, in a publication that has TRUNCATE */
	List *later_marks;	 /* those that its creation does not account for */

	Rows source_rows;
	Rows target_rows; /* just after the source was read */
} ObservedTable;

/* Which tables a reading asks the source for a row of. */
typedef enum Depth
{
	DEPTH_CHANGED, /* those that something has happened to */
	DEPTH_EMPTY	   /* also all that are empty here */
} Depth;

typedef struct Reading
{
	Depth depth;
	XLogRecPtr began;	   /* the source's WAL had got here before it */
	XLogRecPtr ended;	   /* past every commit that it shows */
	XLogRecPtr supersedes; /* what was recorded up to there is older than it */
	const char *snapshot;  /* as pg_current_snapshot() prints it */
	List *scopes;		   /* see RecordHeader */
	List *tables;		   /* ObservedTables */
	IdMap writes;		   /* see target_write_counts(); from just before it */
	IdMap by_oid;		   /* the tables again */

	List *definitions; /* of those, of their relatives and of their enums */
	List *shadowed; /* OIDs of tables whose names have passed to unpublished ones */
	bool has_news;	  /* some definition has not been followed */
	bool is_followed; /* it has been since, by mirror_apply() */
} Reading;

/* Why a table may differ from its target. */
typedef struct Doubt
{
	const char *reason;	   /* NULL if there is no doubt */
	bool may_be_explained; /* by a TRUNCATE that has yet to be decoded */
} Doubt;

/* What the record is to become, given a reading. */
typedef struct Judgement
{
	List *changed; /* RecordedTables */
	List *removed; /* the OIDs of others */
	bool changes_header;
	bool ends_sightings; /* up to the reading, they have all been judged */
	List *unseen_xids;	 /* except for those of these transactions */
	bool is_incomplete;	 /* for the stream's position, or for a lock */
	bool is_stored;
} Judgement;

/* describe.c */
typedef struct Ancestor
{
	TableName name; /* must be first */
	Oid oid;
	char *link_mark;	 /* of the table below it being its partition */
	bool link_is_inborn; /* that table was created as such */
} Ancestor;

/*
 * Was the table whose OID this is created as a partition?  ATTACH PARTITION
 * replaces the pg_attribute row of each user column, but not that of ctid.
 */
/* clang-format off */
#define BORN_ATTACHED_SQL(relid) \
	"EXISTS (SELECT FROM pg_attribute birth, pg_attribute a" \
	" WHERE birth.attrelid = " relid " AND birth.attnum = -1" \
	"  AND a.attrelid = " relid " AND a.attnum > 0" \
	"  AND a.xmin = birth.xmin AND a.cmin = birth.cmin OFFSET 0)"
/* clang-format on */

extern IdMap describe_ancestors(Connection *connection, const List *oids);

/* shape.c */
extern List *shapes_read(Connection *connection, const Stream *stream,
						 const List *published);
extern void shape_route(const Stream *stream, ObservedTable *table);
extern List *scopes_read(Connection *connection, const Stream *stream);
extern List *unlogged_tables_read(Connection *connection, const Stream *stream);

/* emptiness.c */
extern List *target_lineage(Oid relid);
extern Rows target_rows(Oid relid);
extern void source_rows_read(Connection *connection, const List *observed);

/* defining.c */
extern IdMap definitions_by_oid(const List *definitions);
extern List *reading_family(const ObservedTable *seen);
extern void definitions_take(Connection *connection, const Stream *stream,
							 Reading *reading);
extern void definitions_confirm(Connection *connection, const Reading *reading);
extern List *targets_behind(Connection *connection, const Stream *stream);
extern ErrorData *target_behind_error(const char *stream, Oid relid);

/* reading.c */
extern bool snapshot_shows(const char *snapshot, TransactionId xid);
extern bool reading_shows(const Reading *reading, TransactionId xid,
						  XLogRecPtr position);
extern bool reading_supersedes(const Reading *reading, XLogRecPtr read_at);
extern void reading_reroute(const Stream *stream, Reading *reading);
extern Reading *reading_take(Connection *connection, const Stream *stream,
							 Depth depth, XLogRecPtr boundary,
							 ErrorData **error);

/* doubts.c */
extern bool has_string(const List *strings, const char *string);
extern bool same_value(const char *a, const char *b);
extern bool same_strings(const List *a, const List *b);
extern bool has_words(const char *words, const char *wanted);
extern const RecordedPart *find_part(const RecordedTable *table, Oid oid);
extern Doubt source_doubt(const RecordedTable *old, const ObservedTable *seen,
						  TransactionId truncated_by);

/* column_doubts.c */
extern bool types_hold_alike(Oid a, Oid b);
extern char *local_missing_value(Oid relid, const char *name);
extern bool columns_differ(const RecordedTable *old, const RecordedTable *shape);
extern bool columns_are_ambiguous(const RecordedTable *old,
								  const RecordedTable *shape);
extern List *columns_settle(const Stream *stream, const RecordedTable *shape);
extern const char *columns_judge(const Stream *stream, const RecordedTable *old,
								 RecordedTable *table, bool is_caught_up);
extern bool columns_explain(const RecordedTable *old, const RecordedTable *shape,
							const Sighting *sighting);

/* judge_table.c */
typedef struct Judge
{
	const Stream *stream;
	const Reading *reading;
	bool is_caught_up; /* the stream has applied all that the reading shows */
	RecordHeader header;
	List *recorded;		 /* RecordedTables */
	IdMap by_oid;		 /* the same */
	IdMap by_part;		 /* the same, by the OIDs of their partitions */
	IdMap sightings;	 /* lists of those that the reading shows, by table */
	IdMap all_sightings; /* likewise, with the later ones */
	IdMap writes;		 /* see target_write_counts() */
	IdMap strayed;		 /* for a target, its last Stray */
	IdMap loading;		 /* the targets whose changes are parked */
	bool has_queued;	 /* changes wait in the failure queue */
	bool is_incomplete;
} Judge;

/* Rows that are in a target, but in none of the source tables that feed it. */
typedef struct Stray
{
	const char *reason;
	XLogRecPtr position; /* invalid unless a sighting tells it */
} Stray;

/* Did changes go to a table that was their table's target neither before nor after? */
static inline bool
sighting_strayed(const Sighting *sighting, Oid before, Oid after)
{
	return OidIsValid(sighting->target) && sighting->target != before &&
		   sighting->target != after;
}

extern RecordedTable *judge_table(Judge *judge, const ObservedTable *seen);

/* judge.c */
extern Judgement judge_reading(const Stream *stream, const Reading *reading,
							   XLogRecPtr position);

#endif
