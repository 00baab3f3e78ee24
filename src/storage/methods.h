/*
 * methods.h
 *		The two ways to reach a leaf's rows: in its heap, or through SQL.
 */
#ifndef REPLAPPLY_STORAGE_METHODS_H
#define REPLAPPLY_STORAGE_METHODS_H

#include "storage/partition.h"
#include "storage/write.h"

/* One search of a target, which may visit many leaves. */
typedef struct Search
{
	/* These never change. */
	Target *target;
	const Row *sought;
	FindMode mode;
	Snapshot snapshot; /* NULL to see the latest of everything */

	Found *found;
	int nfound;
	bool done;
	TransactionId wait_for; /* is changing a row that matches */
} Search;

/* One write to one leaf. */
typedef struct Write
{
	ChangeKind kind;
	Partition *partition;
	const Found *found; /* unless inserting */
	Row *row;			/* unless deleting; updated to what was written */
	const Row *probed;	/* inserting: its key was not there just now */
	bool needless;		/* updating: the row is already as it should be */
	bool moving;		/* deleting: the row goes to another partition */
} Write;

typedef struct LeafMethods
{
	/* Pass the leaf's matching rows to search_accept(). */
	void (*search)(Search *search, Partition *partition);

	/* See found_lock().  NULL if a search locks the rows that it finds. */
	bool (*lock)(const Found *found);

	/* Refuse a kind of write before any trigger fires.  May be NULL. */
	void (*check_kind)(Leaf *leaf, ChangeKind kind);

	/* The leaf has been entered, and a new row is in its write slot. */
	WriteResult (*write)(const Write *write);
} LeafMethods;

/* heap_write.c */
extern const LeafMethods heap_leaf_methods;
extern bool fire_before_triggers(const Write *write);

/* heap_find.c */
extern void search_heap(Search *search, Partition *partition);
extern void report_concurrent_update(void) pg_attribute_cold;
extern bool lock_heap_row(const Found *found);
extern Found *found_copy(Partition *partition, TupleTableSlot *slot);

/* sql_writer.c */
extern const LeafMethods sql_leaf_methods;
extern void sql_delete_all(Workspace *ws, Relation rel);

/* found.c */
extern Found *found_create(Partition *partition, ItemPointerData tid,
						   CommandId command, Row row);
extern void search_accept(Search *search, Found *found, bool only);

/* buffer.c */
extern void write_barrier(Workspace *ws);
extern void leaf_enter(Leaf *leaf);
extern bool write_buffer_search(Search *search, Partition *partition);
extern HeapTuple write_buffer_tuple(const Leaf *leaf,
									const ItemPointerData *tid);
extern bool changes_indexed_column(const Found *found, const Row *row);
extern void write_buffer_insert(Leaf *leaf);
extern bool write_buffer_update(const Found *found, const Row *row);
extern void write_buffer_bypass(const Found *found);

/* How a leaf's rows are found and written. */
static inline const LeafMethods *
leaf_methods(const Leaf *leaf)
{
	return leaf->by_sql ? &sql_leaf_methods : &heap_leaf_methods;
}

#endif
