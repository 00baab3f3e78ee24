/*
 * published.h
 *		The tables that a stream's publications hold, and what the source can
 *		tell of them.
 */
#ifndef REPLAPPLY_SOURCE_PUBLISHED_H
#define REPLAPPLY_SOURCE_PUBLISHED_H

#include "source/inspect.h"

typedef struct PublishedTable
{
	Oid oid; /* at the source */
	char *schema;
	char *name;
	bool partitioned;
	List *columns;
	bool lists_differ;	/* its publications disagree on those */
	bool has_generated; /* among those */
	char *row_filter;	/* NULL for every row */
	bool has_all_kinds; /* inserts, updates and deletes */
	bool has_truncate;
	Oid target;		/* InvalidOid if it is passed over */
	char *subquery; /* to read instead, with its alias */
} PublishedTable;

/* published.c */
extern List *published_tables(Connection *connection, const Stream *stream,
							  bool need_targets);
extern PublishedTable *published_where(const PublishedTable *table,
									   const char *condition);
extern char *published_oids(const List *tables);
extern void published_check_columns(const Stream *stream,
									const PublishedTable *table);

/* A table that holds rows of a published one; it may be that table itself. */
typedef struct SourceLeaf
{
	Oid oid;
	char *schema;
	char *name;
	int64 pages;
	int64 rows;		 /* an estimate */
	bool has_ranges; /* we may read it by ranges of pages */
} SourceLeaf;

/* page_range.c */
extern List *published_leaves(Connection *connection,
							  const PublishedTable *table);
extern PublishedTable *published_pages(Connection *connection,
									   const PublishedTable *table, Oid leaf_oid,
									   int64 first_page, int64 end_page);

typedef struct DescribedTable
{
	const PublishedTable *table;
	List *rows; /* each an array of strings */
} DescribedTable;

/*
 * For the FROM clause of a query for describe_published(): the table and all
 * its partitions, as part.relid.  pg_partition_tree() would lock each of them.
 */
/* clang-format off */
#define DESCRIBED_PARTS_SQL \
	"LATERAL (WITH RECURSIVE tree (relid, relkind) AS (" \
	"  SELECT described.oid, described.relkind" \
	"  UNION ALL SELECT child.* FROM tree, LATERAL (" \
	"   SELECT inhrelid, (SELECT relkind FROM pg_class WHERE oid = inhrelid)" \
	"   FROM pg_inherits WHERE inhparent = tree.relid OFFSET 0) child" \
	"  WHERE tree.relkind = 'p')" \
	" SELECT relid FROM tree) part"
/* clang-format on */

/* describe.c */
extern List *describe_published(Connection *connection, const List *published,
								const char *sql, int ncolumns);
extern void describe_targets(Connection *connection, const Stream *stream,
							 const List *published, bool need_targets);

typedef struct Peer
{
	char *site;					/* NULL if it has no name */
	char *horizon;				/* a version; NULL if nothing has been purged */
	List *rules;				/* NamedRules */
	PublishedTable *tombstones; /* a key's columns, and a version */
} Peer;

/* peer.c */
extern void peer_check_link(Connection *connection, const Stream *stream);
extern void peer_check_order(Connection *connection, Oid relid,
							 const char *there);
extern Peer peer_inspect(Connection *connection, const PublishedTable *table);
extern SqlResult peer_multiwriter_tables(Connection *connection);
extern bool peer_has_queued(Connection *connection, const PublishedTable *table);

#endif
