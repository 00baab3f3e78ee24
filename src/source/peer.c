/*
 * peer.c
 *		What a source that is itself a site knows of a table, beyond its rows.
 *
 * The stream's role there may not name our private schema, so this reads the
 * public view and the catalogs.
 */
#include "postgres.h"

#include "access/relation.h"
#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"

#include "catalog/site.h"
#include "catalog/source.h"
#include "multiwriter/multiwriter.h"
#include "source/published.h"

/* clang-format off */

/* One row for each key column.  The other columns are the same in every row. */
#define SETUP_SQL \
	"SELECT root::oid, has_table_privilege(root, 'SELECT') AND NOT row_security_active(root)," \
	" attname" \
	" FROM coalesce(pg_partition_root(%1$s), %1$s::regclass) root" \
	" JOIN pg_trigger t ON tgrelid = root JOIN pg_proc p ON p.oid = tgfoid" \
	" JOIN pg_attribute ON attrelid = root AND attnum = ANY (tgattr)" \
	" WHERE pronamespace = to_regnamespace('replapply') AND attname <> '" VERSION_COLUMN "'"

/* The arguments of the row of pg_trigger that is in scope. */
#define ARGUMENTS_SQL \
	"ARRAY(SELECT convert_from(decode(m[1], 'hex'), getdatabaseencoding())" \
	" FROM regexp_matches(encode(tgargs, 'hex'), '((?:[1-9a-f].|0[1-9a-f])*)00', 'g') m)"

#define IS_OURS_SQL \
	"(SELECT pronamespace FROM pg_proc WHERE oid = tgfoid) = to_regnamespace('replapply')"

#define RULES_SQL \
	"SELECT unnest(" ARGUMENTS_SQL ") FROM pg_trigger WHERE tgrelid = %s AND tgtype & 3 = 3 AND " IS_OURS_SQL

/* For describe_published(): each column, and its label if it has an alias. */
#define LABELS_SQL \
	"SELECT attname, (SELECT args[i + 1] FROM generate_series(1, cardinality(args), 2) i WHERE args[i] = attname)" \
	" FROM (SELECT " ARGUMENTS_SQL " args FROM pg_trigger" \
	"  WHERE tgrelid = described.oid AND tgattr <> '' AND " IS_OURS_SQL ") t, pg_attribute" \
	" WHERE attrelid = described.oid AND attnum > 0 AND NOT attisdropped"

/* The labels of the enum that a column holds, within any domains and arrays. */
#define ENUM_LABELS_SQL \
	"WITH RECURSIVE held (oid) AS (SELECT atttypid FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attname = %s" \
	" UNION SELECT greatest(typbasetype, typelem) FROM held JOIN pg_type USING (oid))" \
	" SELECT enumlabel FROM pg_enum JOIN held ON enumtypid = held.oid ORDER BY enumsortorder"

#define HORIZON_SQL \
	"SELECT version FROM %1$s.repl_tombstones, %1$s.repl_show_version(version)" \
	" WHERE relation = %2$s::oid AND key IS NULL ORDER BY written_at DESC NULLS LAST LIMIT 1"

#define QUEUED_SQL \
	"SELECT id FROM %1$s.repl_failed WHERE coalesce(pg_partition_root(relation), relation)" \
	" = coalesce(pg_partition_root(%2$u), %2$u) LIMIT 1"

/* clang-format on */

enum
{
	COL_ROOT,
	COL_READABLE,
	COL_KEY,
	COLUMNS
};

static PublishedTable *
describe_tombstones(const char *schema, const SqlResult *setup)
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
					 schema, setup->rows[0][COL_ROOT]);
	table->subquery = query.data;
	return table;
}

/* Return the extension's schema at the source, quoted; NULL if it lacks one. */
static char *
schema_at_source(Connection *connection)
{
	return connection_value(
		connection,
		"SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'replapply'");
}

/* Two sites with one name could make equal versions of different rows. */
static char *
check_site(Connection *connection, const char *schema)
{
	char *site = connection_value(connection, "SELECT %s.repl_site()", schema);

	if (site && span_equal(span_of(site), site_require()))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("this site and the source of stream \"%s\" are both named \"%s\"",
					   connection->stream, site),
				errhint(
					"Give the newer or restored one a new name with repl_set_site(), and then refresh each site from the other."));
	return site;
}

/* A row that leaves a filter would come as a delete, and never return. */
static void
check_published_whole(const PublishedTable *table)
{
	if (table->row_filter || !table->has_all_kinds)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("source publishes only some changes of multiwriter table %s",
					   quote_qualified_identifier(table->schema, table->name)),
				errhint(
					"Publish its inserts, updates and deletes, with no row filter, and then refresh the table here."));
}

/* Sites that know a column by different labels would each keep their own edits. */
static void
check_labels(Connection *connection, const List *tables)
{
	foreach_ptr (const DescribedTable, described,
				 describe_published(connection, tables, LABELS_SQL, 2))
	{
		Oid relid = described->table->target;
		Relation rel = relation_open(relid, AccessShareLock);

		foreach_ptr (SqlValue, row, described->rows)
		{
			const char *here = column_label_name(rel, row[0]);
			const char *there = row[1] ? row[1] : row[0];

			if (get_attnum(relid, row[0]) != InvalidAttrNumber &&
				!names_match_loosely(here, there))
				ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("sites disagree on the first name of column \"%s\" of multiwriter table %s",
							   row[0], qualified_name(relid)),
						errdetail("Versions know it as \"%s\" here, and as \"%s\" at the source.",
								  here, there),
						errhint(
							"Rename columns alike at every site. At a new site, enable the table with the column's first name, and then rename it."));
		}
		relation_close(rel, AccessShareLock);
	}
}

/* List the labels that the other site has too, as text. */
static char *
common_labels(const List *labels, const List *others)
{
	List *common = NIL;

	foreach_ptr (char, label, labels)
		foreach_ptr (const char, other, others)
			if (strcmp(label, other) == 0)
				common = lappend(common, label);
	return quote_list(common, quote_literal_cstr);
}

static const char *
site_of(const Connection *connection)
{
	return connection->stream ? "the source" : connection->link.peer;
}

static void
check_enum(Connection *connection, Oid relid, const char *there,
		   const char *column)
{
	List *ours =
		sql_first_texts(sql_run(psprintf(ENUM_LABELS_SQL, "$1", "$2::name"),
								qualified_name(relid), column));
	List *theirs =
		ours == NIL ?
			NIL :
			sql_first_texts(connection_query(connection, 1, ENUM_LABELS_SQL,
											 quote_literal_cstr(there),
											 quote_literal_cstr(column)));

	if (strcmp(common_labels(ours, theirs), common_labels(theirs, ours)) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("sites disagree on the order of the enum in column \"%s\" of table %s",
					   column, qualified_name(relid)),
				errdetail("It is %s here, and %s at %s.",
						  common_labels(ours, theirs),
						  common_labels(theirs, ours), site_of(connection)),
				errhint(
					"Give the type the same order at every site, and then compare the table."));
}

/* Text compares by its bytes in the database's encoding. */
static void
check_encoding(Connection *connection, Oid relid, const char *column)
{
	const char *theirs =
		PQparameterStatus(connection->link.conn, "server_encoding");

	if (type_is_collatable(get_atttype(relid, get_attnum(relid, column))) &&
		strcmp(theirs, GetDatabaseEncodingName()) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("sites disagree on the order of the text in column \"%s\" of table %s",
					   column, qualified_name(relid)),
				errdetail("The encoding is %s here, and %s at %s.",
						  GetDatabaseEncodingName(), theirs, site_of(connection)),
				errhint(
					"Use one encoding at every site, or no merge rule for the column."));
}

/*
 * Refuse another site whose enums or text would merge by value to other
 * results. "there" is its name for a multiwriter table, quoted.
 */
void
peer_check_order(Connection *connection, Oid relid, const char *there)
{
	foreach_ptr (const NamedRule, named, merge_rules_of_table(relid))
		foreach_ptr (const char, column,
					 merges_by_value(named->rule) ? named->columns : NIL)
		{
			check_enum(connection, relid, there, column);
			check_encoding(connection, relid, column);
		}
}

/*
 * Before following, refuse the faults of a multiwriter source that no change
 * would reveal: a table that is only partly published, or our own site name.
 * Note the source's name, for the log.
 */
void
peer_check_link(Connection *connection, const Stream *stream)
{
	List *tables = NIL;
	char *schema;

	if (site_name() == NULL)
		return;
	foreach_ptr (PublishedTable, table,
				 published_tables(connection, stream, false))
	{
		if (!OidIsValid(multiwriter_root(table->target)))
			continue;
		check_published_whole(table);
		peer_check_order(connection, table->target,
						 quote_qualified_identifier(table->schema, table->name));
		tables = lappend(tables, table);
	}
	check_labels(connection, tables);
	if (tables != NIL && (schema = schema_at_source(connection)) != NULL)
		source_set_site(stream->name, check_site(connection, schema));
}

/*
 * Read how the source has set up a multiwriter table.  It is an error if the
 * table is not one there, or if its tombstones cannot be read.
 */
Peer
peer_inspect(Connection *connection, const PublishedTable *table)
{
	char *name = quote_qualified_identifier(table->schema, table->name);
	char *schema = schema_at_source(connection);
	SqlResult setup = connection_query(connection, COLUMNS, SETUP_SQL,
									   quote_literal_cstr(name));
	Peer peer;

	if (schema == NULL || setup.nrows == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("source table %s is not a multiwriter table", name),
				errhint("Call repl_enable_multiwriter() at every site."));
	if (setup.rows[0][COL_READABLE][0] != 't')
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("stream \"%s\" may not read the tombstones of source table %s",
					   connection->stream, name),
				errhint(
					"Let its role there read the whole table, with all partitions."));
	check_published_whole(table);
	peer_check_order(connection, table->target, name);
	check_labels(connection, list_make1(unconstify(PublishedTable *, table)));

	peer.site = check_site(connection, schema);
	peer.horizon = connection_value(connection, HORIZON_SQL, schema,
									setup.rows[0][COL_ROOT]);
	peer.rules = merge_rules_read(sql_first_texts(
		connection_query(connection, 1, RULES_SQL, setup.rows[0][COL_ROOT])));
	peer.tombstones = describe_tombstones(schema, &setup);
	return peer;
}

/* Return the schema and the name of each of the source's multiwriter tables. */
SqlResult
peer_multiwriter_tables(Connection *connection)
{
	return connection_fetch(connection,
							"SELECT nspname, relname FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid JOIN pg_namespace n ON n.oid = relnamespace"
							" WHERE tgattr <> '' AND NOT relispartition AND " IS_OURS_SQL,
							2);
}

/* Does the source's own failure queue hold a change to the table? */
bool
peer_has_queued(Connection *connection, const PublishedTable *table)
{
	char *schema = schema_at_source(connection);

	return schema &&
		   connection_value(connection, QUEUED_SQL, schema, table->oid);
}
