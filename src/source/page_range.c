/*
 * page_range.c
 *		Read a published table in ranges of its leaves' pages.
 *
 * Under one snapshot a row stays on its page, so the ranges can be read by
 * several connections, in any order.
 */
#include "postgres.h"

#include "storage/block.h"

#include "source/published.h"

/*
 * The leaves as the snapshot has them.  Their sizes are today's, but no page
 * with a row that the snapshot sees can have been cut off since.
 */
/* clang-format off */
#define LEAVES_SQL \
	"SELECT c.oid, nspname, relname," \
	" coalesce(pg_relation_size(c.oid), 0) / current_setting('block_size')::int, greatest(reltuples, 0)::bigint," \
	" c.relkind = 'r' AND NOT relrowsecurity AND has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')" \
	"  AND relam = (SELECT oid FROM pg_am WHERE amname = 'heap') AND current_setting('server_version_num')::int >= 140000" \
	" FROM (SELECT oid, relkind FROM pg_class WHERE oid = %u) described, " DESCRIBED_PARTS_SQL "," \
	" LATERAL (SELECT * FROM pg_class WHERE oid = part.relid AND relkind <> 'p' OFFSET 0) c," \
	" LATERAL (SELECT * FROM pg_namespace WHERE oid = relnamespace OFFSET 0) n" \
	" WHERE c.oid = coalesce(nullif(%u, 0)::oid, c.oid)"
/* clang-format on */

static List *
read_leaves(Connection *connection, const PublishedTable *table, Oid only)
{
	SqlResult result =
		connection_query(connection, 6, LEAVES_SQL, table->oid, only);
	List *leaves = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];
		SourceLeaf *leaf = palloc(sizeof(SourceLeaf));

		*leaf = (SourceLeaf){atooid(row[0]),
							 row[1],
							 row[2],
							 pg_strtoint64(row[3]),
							 pg_strtoint64(row[4]),
							 row[5] && row[5][0] == 't'};
		leaves = lappend(leaves, leaf);
	}
	return leaves;
}

/* List the SourceLeaves that hold a published table's rows. */
List *
published_leaves(Connection *connection, const PublishedTable *table)
{
	return read_leaves(connection, table, InvalidOid);
}

/*
 * Describe the rows in some pages of a leaf, as a table to be read.  An
 * end_page of 0 reads to the end.  NULL if the table no longer has that leaf.
 */
PublishedTable *
published_pages(Connection *connection, const PublishedTable *table,
				Oid leaf_oid, int64 first_page, int64 end_page)
{
	List *leaves = read_leaves(connection, table, leaf_oid);
	const SourceLeaf *leaf;
	PublishedTable *pages;

	if (leaves == NIL)
		return NULL;
	leaf = linitial(leaves);
	pages = palloc(sizeof(PublishedTable));
	*pages = *table;
	pages->oid = leaf->oid;
	pages->schema = leaf->schema;
	pages->name = leaf->name;
	pages->partitioned = false;
	if (first_page > 0 || end_page > 0)
		pages->row_filter =
			psprintf("ctid >= '(" INT64_FORMAT ",0)' AND ctid < '(" INT64_FORMAT
					 ",0)' AND (%s)",
					 first_page,
					 end_page > 0 ? end_page : (int64) InvalidBlockNumber,
					 table->row_filter ? table->row_filter : "true");
	return pages;
}
