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
	Oid target;			/* InvalidOid if it is passed over */
	char *subquery;		/* to read instead, with its alias */
} PublishedTable;

/* published.c */
extern List *published_tables(Connection *connection, const Stream *stream,
							  bool need_targets);
extern void published_check_columns(const Stream *stream,
									const PublishedTable *table);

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

typedef struct Peer
{
	char *site;	   /* NULL if it has no name */
	char *horizon; /* a version; NULL if nothing has been purged */
	List *delta_columns;
	PublishedTable *tombstones; /* a key's columns, and a version */
} Peer;

/* peer.c */
extern void peer_check_link(Connection *connection, const Stream *stream);
extern Peer peer_inspect(Connection *connection, const PublishedTable *table);
extern bool peer_has_queued(Connection *connection, const PublishedTable *table);

#endif
