/*
 * describe.h
 *		Ask a source's catalogs about all published tables at once.
 */
#ifndef REPLAPPLY_SOURCE_DESCRIBE_H
#define REPLAPPLY_SOURCE_DESCRIBE_H

#include "source/published.h"

typedef struct DescribedTable
{
	const PublishedTable *table;
	List *rows; /* each an array of strings */
} DescribedTable;

/*
 * For the FROM clause of such a query: the table and all its partitions, as
 * part.relid.  pg_partition_tree() would lock each of them.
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

extern List *describe_published(Connection *connection, const List *published,
								const char *sql, int ncolumns);

#endif
