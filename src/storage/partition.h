/*
 * partition.h
 *		The tree of a target's partitions. A plain table is a tree of one.
 */
#ifndef REPLAPPLY_STORAGE_PARTITION_H
#define REPLAPPLY_STORAGE_PARTITION_H

#include "access/attmap.h"
#include "access/genam.h"
#include "partitioning/partdesc.h"
#include "utils/snapshot.h"

#include "storage/leaf.h"

/* How one leaf is searched. */
typedef struct Finder
{
	Relation index; /* NULL for a sequential scan */
	int nkeys;
	ScanKey keys;
	int *columns;	 /* the target's, for each scan key */
	bool covers_key; /* the index is unique, on exactly the key */
	bool is_key;	 /* and it finds and refuses only equal keys */
	IndexScanDesc scan;
	SnapshotData dirty;
} Finder;

typedef struct Partition
{
	Target *target;
	Relation rel;
	AttrMap *map;		/* our columns to the target's; NULL if the same */
	bool routed_by_key; /* a key can be in no other partition */
	bool needs_check;	/* routing alone does not prove that a row fits */

	/* A partitioned table has children, opened when first needed. */
	PartitionDesc desc;
	struct Partition **children;
	List *key_expressions;
	TupleTableSlot *key_slot; /* what they read, in the target's layout */
	Bitmapset *key_columns;	  /* the target's, that routing reads */

	/* Any other has a leaf. */
	Leaf *leaf;
	Finder *finder;
} Partition;

/* partition.c */
extern Partition *partition_root(Target *target);
extern Partition *partition_child(Partition *parent, int index);
extern int partition_choose_child(Partition *parent, const Row *row);
extern Partition *partition_route(Target *target, const Row *row);
extern void partition_close(Partition *partition);
extern void partition_store_row(const Partition *partition, const Row *row,
								TupleTableSlot *slot);
extern Row partition_read_tuple(const Partition *partition, HeapTuple tuple);
extern Row partition_view_row(const Partition *partition, TupleTableSlot *slot);

/* shared_scan.c */
extern void shared_scan_note_write(Leaf *leaf, TupleTableSlot *slot);
extern bool shared_scan_next_candidate(Partition *partition, const Row *sought,
									   Snapshot snapshot);

/* finder.c */
extern Finder *finder_of(Partition *partition);
extern bool finder_set_keys(Finder *finder, const Row *sought, bool *any_null);
extern bool index_guards_key(Partition *partition, const Row *row);
extern Oid finder_arbiter(Partition *partition);

/* The target's column for one of the partition's; -1 for a dropped one. */
static inline int
partition_column(const Partition *partition, int column)
{
	return partition->map ? partition->map->attnums[column] - 1 : column;
}

#endif
