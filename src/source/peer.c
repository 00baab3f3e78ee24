/*
 * peer.c
 *		What a source knows of a multiwriter table, beyond its rows.
 *
 * The stream's role there may not name our private schema, so this reads the
 * public view and the catalogs.
 */
#include "postgres.h"

#include "utils/varlena.h"

#include "catalog/site.h"
#include "multiwriter/multiwriter.h"
#include "source/peer.h"

/* clang-format off */

/* For each key column, in rows that are alike otherwise. */
#define SETUP_SQL \
	"SELECT e.extnamespace::regnamespace, root::oid," \
	" has_table_privilege(root, 'SELECT') AND NOT row_security_active(root), attname," \
	" (SELECT coalesce(string_agg(quote_ident(attname), ','), '') FROM pg_trigger s JOIN pg_attribute ON attrelid = s.tgrelid" \
	"  WHERE s.tgrelid = root AND s.tgfoid = t.tgfoid AND s.tgtype & 3 = 3" \
	"  AND position(nul || convert_to(attname, getdatabaseencoding()) || nul" \
	"   IN nul || s.tgargs) > 0)" \
	" FROM coalesce(pg_partition_root(%1$s), %1$s::regclass) root" \
	" JOIN pg_trigger t ON tgrelid = root JOIN pg_proc p ON p.oid = tgfoid" \
	" JOIN pg_attribute ON attrelid = root AND attnum = ANY (tgattr)," \
	" pg_extension e, decode('00', 'hex') nul" \
	" WHERE pronamespace = to_regnamespace('replapply') AND extname = 'replapply'"

#define SITE_SQL \
	"SELECT %1$s.repl_site(), (SELECT version FROM %1$s.repl_tombstones," \
	" %1$s.repl_show_version(version) WHERE relation = %2$s::oid AND key IS NULL" \
	" ORDER BY written_at DESC NULLS LAST LIMIT 1)"

/* clang-format on */

enum
{
	COL_SCHEMA,
	COL_ROOT,
	COL_READABLE,
	COL_KEY,
	COL_DELTAS,
	COLUMNS
};

static PublishedTable *
describe_tombstones(const StoreResult *setup)
{
	PublishedTable *table = palloc0(sizeof(PublishedTable));
	StringInfoData query;

	initStringInfo(&query);
	appendStringInfoString(&query, "(SELECT ");
	for (uint64 i = 0; i < setup->nrows; i++)
	{
		char *column = setup->rows[i][COL_KEY];

		table->columns = lappend(table->columns, column);
		appendStringInfo(&query, "key ->> %s AS %s, ",
						 quote_literal_cstr(column), quote_identifier(column));
	}
	table->columns = lappend(table->columns, VERSION_COLUMN);
	appendStringInfo(&query,
					 "version AS " VERSION_COLUMN
					 " FROM %s.repl_tombstones WHERE relation = %s::oid AND key IS NOT NULL) tombstones",
					 setup->rows[0][COL_SCHEMA], setup->rows[0][COL_ROOT]);
	table->subquery = query.data;
	return table;
}

/* A source that cannot be a peer is an error. */
Peer
peer_inspect(Connection *connection, const PublishedTable *table)
{
	char *name = quote_qualified_identifier(table->schema, table->name);
	StoreResult setup =
		connection_query(connection,
						 psprintf(SETUP_SQL, quote_literal_cstr(name)), COLUMNS);
	List *deltas;
	char **site;

	if (setup.nrows == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("source table %s is not a multiwriter table", name),
				errhint("Call repl_enable_multiwriter() at every site."));
	if (setup.rows[0][COL_READABLE][0] != 't')
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("stream \"%s\" may not read the tombstones of source table %s",
					   connection->stream, name),
				errhint(
					"Let its role there read the whole table, with all partitions."));

	site = connection_query(connection,
							psprintf(SITE_SQL, setup.rows[0][COL_SCHEMA],
									 setup.rows[0][COL_ROOT]),
							2)
			   .rows[0];
	if (site[0] && span_equal(span_of(site[0]), site_require()))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("this site and the source of stream \"%s\" are both named \"%s\"",
					   connection->stream, site[0]),
				errhint("Give one of them a new name with repl_set_site()."));
	(void) SplitIdentifierString(setup.rows[0][COL_DELTAS], ',', &deltas);
	return (Peer){site[0], site[1], deltas, describe_tombstones(&setup)};
}
