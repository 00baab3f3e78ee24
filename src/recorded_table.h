/*
 * recorded_table.h
 *		What a stream's record holds of one of its source's tables.
 *
 * OIDs, transaction IDs and LSNs are the source's, except where a member is
 * named for the target.
 */
#ifndef REPLAPPLY_RECORDED_TABLE_H
#define REPLAPPLY_RECORDED_TABLE_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"

#include "common.h"

typedef struct TableName
{
	const char *schema;
	const char *name;
} TableName;

static inline bool
table_names_equal(TableName a, TableName b)
{
	return strcmp(a.name, b.name) == 0 && strcmp(a.schema, b.schema) == 0;
}

/* What is known of a target's rows, whatever a load is doing to it. */
typedef enum Verdict
{
	VERDICT_FOLLOWING = 0x01,
	VERDICT_UNVERIFIED = 0x02,
	VERDICT_STALE = 0x04
} Verdict;

#define VERDICTS_ALL (VERDICT_FOLLOWING | VERDICT_UNVERIFIED | VERDICT_STALE)

typedef enum Presence
{
	PRESENCE_PUBLISHED,
	PRESENCE_GONE,
	PRESENCE_REPLACED /* gone, but other tables answer for its target */
} Presence;

/* Values of target_number for a column whose values go to no column here. */
#define COLUMN_LACKING 0
#define COLUMN_LEFT_OUT (-1) /* by an option of the table */
#define COLUMN_AWAITED (-2)	 /* it is new, and none of its values is lost yet  */

typedef struct RecordedColumn
{
	const char *name; /* of a dropped one: the last that was seen, or empty */
	bool is_dropped;
	bool is_sent;
	Oid type;
	const char *type_marks; /* words; see source/shape.c */
	int target_number;

	/* Not stored: what the rows that are older than the column hold, or NULL. */
	const char *missing_value;
} RecordedColumn;

/* A published table, or a partition that is published through it. */
typedef struct RecordedPart
{
	Oid oid;
	Oid file; /* InvalidOid if it is partitioned */
	bool is_unlogged;
	TransactionId attached_by; /* the xmin of its row in pg_inherits */
	const char *column_xmins;  /* words, in the order of the columns */

	/* Not stored. */
	TransactionId created_by;
	bool was_born_attached; /* it was created as a partition */
	const char *file_xmins; /* words: of the catalog rows that a rewrite replaces */
	bool has_no_pages;		/* false unless that has been asked */
} RecordedPart;

typedef struct RecordedTable
{
	TableName name;
	Oid oid;
	List *ancestors; /* TableNames, the nearest first */

	/* What the source's catalog showed. */
	bool has_all_kinds; /* inserts, updates and deletes are published */
	bool has_truncate;
	const char *row_filter;
	List *marks;		/* of what makes it published; see source/shape.c */
	List *columns;		/* RecordedColumns, by number */
	List *parts;		/* RecordedParts, the table itself first */
	XLogRecPtr read_at; /* of the reading that last changed any of this row */

	Oid target;
	Oid numbered_target; /* differs after a restore, which renumbers columns */
	int target_width; /* how many columns it had had when it was first recorded */
	bool target_had_rows;
	bool is_excluded;

	Presence presence;
	Verdict verdict;
	const char *reason;	 /* why it is stale */
	bool has_older_rows; /* than any change that the stream has brought */
	TransactionId truncated_by; /* the last TRUNCATE that was decoded */
	XLogRecPtr proved_at;		/* it was known to be equal there */
	XLogRecPtr doubted_at;		/* of the last change that made it stale */
	TimestampTz loaded_at;
	TimestampTz verified_at;
} RecordedTable;

typedef enum SightingKind
{
	SIGHTED_TABLE,	  /* described, otherwise than the record has it */
	SIGHTED_LEAF,	  /* it has had a change in an unrecorded partition */
	SIGHTED_TRUNCATE, /* whether or not that was applied */
	SIGHTED_PARTIAL_TRUNCATE, /* of only part of its target, and so not applied */
	SIGHTED_SKIP,	 /* its changes had no target; only its name is known */
	SIGHTED_UNPLACED /* its changes had columns that could not be told apart */
} SightingKind;

/* Something in the decoded changes that the next inspection must know of. */
typedef struct Sighting
{
	SightingKind kind;
	TableName name;
	Oid oid;
	TransactionId xid;
	XLogRecPtr position;
	Oid leaf; /* for SIGHTED_LEAF */

	/* For SIGHTED_TABLE. */
	List *columns;	 /* their names; NIL if they have been placed */
	List *ancestors; /* TableNames, if it could not be routed without them */
	Oid target;
	bool target_had_rows;
} Sighting;

#endif
