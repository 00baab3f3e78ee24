/*
 * multiwriter.h
 *		Tables that several sites write: their versions, tombstones and merge.
 */
#ifndef REPLAPPLY_MULTIWRITER_MULTIWRITER_H
#define REPLAPPLY_MULTIWRITER_MULTIWRITER_H

#include "commands/trigger.h"

#include "catalog/tombstones.h"
#include "multiwriter/merge_rules.h"
#include "multiwriter/row_version.h"
#include "storage/storage.h"

#define VERSION_COLUMN "repl_version"

/* Our triggers on a table.  They are also where its set-up is stored. */
typedef enum OwnTrigger
{
	OWN_STAMP,	  /* its arguments are the rules; see merge_rules.c */
	OWN_KEY,	  /* its columns are the key and, to protect it, the version;
				   * its arguments are pairs of a column and its label, where they
				   * differ	  */
	OWN_TRUNCATE, /* its arguments say what disabling restores */
	OWN_TRIGGERS
} OwnTrigger;

/* The arguments of OWN_TRUNCATE. */
enum
{
	WAS_IDENTITY,		/* as in pg_class.relreplident */
	WAS_IDENTITY_INDEX, /* or empty */
	WAS_NULLABLE		/* any number of columns */
};

typedef struct Label
{
	Span text;
	int column;
} Label;

/* How one table or partition keeps versions. */
typedef struct Versioning
{
	Relation rel;  /* valid only while the versioning is in use */
	Target *table; /* with no options, and the key that the triggers name */
	Oid root;	   /* which the tombstones belong to */
	int version;   /* the column */
	List *named_rules;
	MergeRule *rules; /* for each column */
	List *groups;	  /* a Bitmapset of columns for each */
	Label *labels;	  /* sorted; of the columns that get stamps or sums */
	int nlabels;
} Versioning;

/* versioning.c */
extern const Trigger *own_trigger(Relation rel, OwnTrigger which);
extern List *own_trigger_strings(Relation rel, OwnTrigger which);
extern List *merge_rules_of_table(Oid relid);
extern bool rel_is_multiwriter(Relation rel);
extern Oid multiwriter_root(Oid relid);
extern Versioning *versioning_build(Relation rel);
extern void versioning_check_writes(const Versioning *versioning);
extern Versioning *versioning_for_writes(Relation rel, CacheLoan *loan);
extern const char *column_label_name(Relation rel, const char *column);
extern int versioning_find_column(const Versioning *versioning, Span label);
extern void check_ruled_column(const Column *column, MergeRule rule);
extern const char *merge_rule_argument(MergeRule rule);

static inline RowVersion
version_of_row(const Versioning *versioning, const Row *row)
{
	return row_version_read(row->values[versioning->version],
							row->nulls[versioning->version]);
}

/* amount.c */
typedef struct Amount
{
	const Column *column;
	Datum parts[3]; /* numerics; an interval needs all three */
} Amount;

extern bool amount_supports(Oid base_type);
extern Amount amount_of_value(const Column *column, Datum value, bool isnull);
extern Amount amount_of_sum(const Column *column, Span sum);
extern Amount amount_moved(Amount amount, Amount from, Amount to);
extern bool amount_equal(Amount a, Amount b);
extern Datum amount_as_value(Amount amount);
extern Span amount_sum_moved(const Column *column, Span sum, NullableDatum from,
							 NullableDatum to);

/* by_value.c */
extern void by_value_check_type(const Column *column, MergeRule rule);
extern void by_value_merge(const Versioning *versioning, int index, Row *row,
						   const Row *other);
extern void by_value_write(const Versioning *versioning, int index,
						   const Row *old, Row *new);

/* stamping.c */
extern int clock_offset_ms;
extern HeapTuple stamp_local_write(const TriggerData *trigger);

/* tombstone.c */
extern int64 tombstone_hash(Target *shape, const Row *row);
extern bool tombstone_write(Versioning *versioning, const Row *row,
							Stamp generation);
extern bool tombstone_write_unprobed(Versioning *versioning, const Row *row,
									 Stamp generation, TombstoneScan *kept);
extern bool tombstone_covers(Versioning *versioning, const Row *row,
							 Stamp generation);
extern TimestampTz tombstone_ceiling(Versioning *versioning, const Row *row);
extern void tombstone_check_race(Versioning *versioning, const Row *row);
extern TimestampTz tombstone_horizon(const Versioning *versioning);
extern void tombstones_rehash(void);

/* merge.c */
typedef struct Merge
{
	/* What is given: two rows of one generation. */
	Target *target;
	const Versioning *versioning;
	const bool *is_compared;
	const Row *local;
	const Row *old; /* the incoming row's before image, if any */
	const Row *incoming;
	bool rules_agree; /* so an entry of another rule is from before they changed */

	/* What merge_rows() fills in. */
	bool trusts_incoming; /* where the rows differ and no version says why */
	Row row;
	bool gains;			/* the row is not the local one */
	bool keeps_columns; /* that the incoming row has not heard of */
	bool keeps_deltas;
	bool local_loses;
	bool incoming_loses;
	Bitmapset *lost; /* the columns in which either has lost an edit */
	Span winner; /* the sites that made the two edits of the first of those */
	Span loser;
	int drifted; /* a column that differs for no reason, or -1 */
} Merge;

extern bool has_met_own_changes;
extern void merge_rows(Merge *merge, bool trusts_incoming,
					   const RowVersion *local, const RowVersion *incoming);
extern void check_made_elsewhere(const Target *target,
								 const RowVersion *version);

/* setup.c */
extern List *own_trigger_arguments(Oid relid, OwnTrigger which);
extern void own_trigger_set_arguments(Oid relid, OwnTrigger which,
									  List *arguments);
extern void multiwriter_enable(Oid relid, const List *rules);
extern void multiwriter_disable(Oid relid);
extern void multiwriter_adopt(Oid relid);
extern void multiwriter_release(Oid relid);

/* column_ddl.c */
extern void follow_column_ddl(Node *statement);

/* partition_guard.c */
extern void guard_partitions(Node *statement, bool has_run);

#endif
