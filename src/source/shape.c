/*
 * shape.c
 *		Ask a source's catalog for all that the record holds of its tables.
 *
 * These queries lock no table, and see the catalog as the transaction's
 * snapshot does.
 *
 * A mark is a word that names one version of a catalog row.  Whatever is done
 * to the row replaces its mark, even if it is undone again:
 *
 *		p<oid>:<xmin>		a publication
 *		r<oid>				a table's entry in it
 *		n<oid>				a schema's entry in it
 *		s<table>:<xmin>		a table's place in its schema
 *		i<table>:<xmin>		a partition's place in its parent
 *		e<oid>:<xmin>		an enum's label
 *		c<oid>:<types>		a composite type's attributes
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"

#include "apply/route.h"
#include "catalog/extension.h"
#include "source/reading.h"
#include "target/target.h"

/* OFFSET 0 keeps each subquery a lookup, whatever the statistics say. */
/* clang-format off */

#define COLUMNS_SQL \
	"SELECT relid, a.* FROM unnest('%s'::oid[]) relid, LATERAL (" \
	" SELECT attname, attisdropped, atttypid, attnum FROM pg_attribute" \
	" WHERE attrelid = relid AND attnum > 0 OFFSET 0) a ORDER BY attnum"

/*
 * Whatever gives a table a new file also replaces the pg_class rows of its
 * indexes and its TOAST table.  Those outlast a GRANT on the table.
 */
#define PARTS_SQL \
	"WITH RECURSIVE tree (top, relid, attached_by) AS (" \
	"  SELECT relid, relid, '0'::xid FROM unnest('%s'::oid[]) relid" \
	"  UNION ALL SELECT top, child.* FROM tree, LATERAL (" \
	"   SELECT inhrelid, xmin FROM pg_inherits WHERE inhparent = relid" \
	"    AND (SELECT relispartition FROM pg_class WHERE oid = inhrelid) OFFSET 0) child)" \
	" SELECT top, relid, relfilenode, relpersistence = 'u', attached_by, a.*," \
	"  relid <> top AND " BORN_ATTACHED_SQL("relid") "," \
	"  CASE WHEN relfilenode NOT IN (0, relid) THEN concat_ws(' ', c.xmin," \
	"   (SELECT xmin FROM pg_class WHERE oid = c.reltoastrelid)," \
	"   (SELECT string_agg((SELECT xmin::text FROM pg_class WHERE oid = indexrelid), ' ')" \
	"    FROM pg_index WHERE indrelid = relid)) ELSE '' END" \
	" FROM tree, LATERAL (SELECT xmin, relfilenode, relpersistence, reltoastrelid" \
	"   FROM pg_class WHERE oid = relid OFFSET 0) c," \
	"  LATERAL (SELECT coalesce(string_agg(xmin::text, ' ' ORDER BY attnum) FILTER (WHERE attnum > 0), '')," \
	"    min(xmin::text) FILTER (WHERE attnum = -1)," \
	"    array_agg(ARRAY[attname::text, array_to_string(attmissingval, '')]) FILTER (WHERE atthasmissing)" \
	"   FROM pg_attribute WHERE attrelid = relid AND attnum >= -1) a" \
	" ORDER BY relid <> top, relid"

/* The marks of the enums and composite types that a type is made of. */
#define TYPE_MARKS_SQL \
	"WITH RECURSIVE used (top, typid) AS (SELECT typid, typid FROM unnest('%s'::oid[]) typid" \
	"  UNION SELECT top, inside FROM used, LATERAL (" \
	"   SELECT unnest(ARRAY[typbasetype, typelem]" \
	"    || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)" \
	"    || ARRAY(SELECT rngsubtype FROM pg_range WHERE %s = typid))" \
	"   FROM pg_type WHERE oid = typid OFFSET 0) step (inside) WHERE inside >= %u)" \
	" SELECT top, string_agg(mark, ' ' ORDER BY mark COLLATE \"C\") FROM used, LATERAL (" \
	"  SELECT concat('e', oid, ':', xmin) FROM pg_enum WHERE enumtypid = typid" \
	"  UNION ALL SELECT concat('c', typid, ':', string_agg(atttypid::text, ',' ORDER BY attnum))" \
	"  FROM pg_attribute WHERE attnum > 0 AND attrelid = (SELECT typrelid FROM pg_type WHERE oid = typid)" \
	"  HAVING count(*) > 0 OFFSET 0) marks (mark) GROUP BY top"

#define PUBLICATIONS_SQL \
	"WITH p AS MATERIALIZED (SELECT oid, concat('p', oid, ':', xmin) AS mark, puballtables, pubtruncate" \
	" FROM pg_publication WHERE pubname = ANY (%s))"

/* How the publications take in each table, leaving its ancestors aside. */
#define ENTRIES_SQL \
	PUBLICATIONS_SQL \
	" SELECT relid, p.mark, entry.* FROM unnest('%s'::oid[]) relid, p, LATERAL (" \
	"  SELECT NULL, NULL, false, false WHERE puballtables" \
	"  UNION ALL SELECT 'r' || oid, NULL, false, pubtruncate FROM pg_publication_rel" \
	"  WHERE NOT puballtables AND prrelid = relid AND prpubid = p.oid %s OFFSET 0) entry" \
	" ORDER BY p.oid, 3"

#define SCHEMA_ENTRIES_SQL \
	" UNION ALL SELECT 'n' || n.oid, concat('s', relid, ':', d.xmin)," \
	"  (SELECT xmin = d.xmin AND cmin = d.cmin FROM pg_attribute WHERE attrelid = relid AND attnum = -1), false" \
	" FROM pg_publication_namespace n LEFT JOIN LATERAL (SELECT xmin, cmin FROM pg_depend" \
	"   WHERE classid = 'pg_class'::regclass AND objid = relid AND objsubid = 0" \
	"    AND refclassid = 'pg_namespace'::regclass OFFSET 0) d ON true" \
	" WHERE NOT puballtables AND pnpubid = p.oid" \
	"  AND pnnspid = (SELECT relnamespace FROM pg_class WHERE oid = relid)"

#define SCOPES_SQL \
	PUBLICATIONS_SQL \
	" SELECT mark FROM p UNION ALL SELECT 'r' || oid FROM pg_publication_rel" \
	" WHERE prpubid IN (SELECT oid FROM p) AND (SELECT relkind FROM pg_class WHERE oid = prrelid) = 'p'" \
	" %s ORDER BY 1"

#define SCHEMA_SCOPES_SQL \
	"UNION ALL SELECT 'n' || oid FROM pg_publication_namespace WHERE pnpubid IN (SELECT oid FROM p)"

#define UNLOGGED_SQL \
	"SELECT oid, (SELECT nspname FROM pg_namespace n WHERE n.oid = relnamespace), relname" \
	" FROM pg_class WHERE relpersistence = 'u' AND relkind = 'r' ORDER BY 2, 3"

/* clang-format on */

enum
{
	PART_TOP,
	PART_OID,
	PART_FILE,
	PART_IS_UNLOGGED,
	PART_ATTACHED_BY,
	PART_COLUMN_XMINS,
	PART_CREATED_BY,
	PART_MISSING_VALUES,
	PART_WAS_BORN_ATTACHED,
	PART_FILE_XMINS,
	PART_COLUMNS
};

enum
{
	ENTRY_TABLE,
	ENTRY_PUBLICATION,
	ENTRY_MARK, /* NULL under FOR ALL TABLES */
	ENTRY_SCHEMA_MARK,
	ENTRY_SCHEMA_IS_INBORN,
	ENTRY_LISTS_WITH_TRUNCATE,
	ENTRY_COLUMNS
};

/* The tables that are being described. */
typedef struct Shapes
{
	Connection *connection;
	const Stream *stream;
	List *tables; /* ObservedTables */
	List *oids;
	IdMap by_oid;
} Shapes;

static bool
is_true(const char *value)
{
	return value && value[0] == 't';
}

static bool
publishes_schemas(const Connection *connection)
{
	return PQserverVersion(connection->link.conn) >= 150000;
}

static ObservedTable *
add_table(Shapes *shapes, Oid oid, TableName name)
{
	ObservedTable *table = palloc0(sizeof(ObservedTable));

	table->shape = (RecordedTable){name, oid};
	shapes->tables = lappend(shapes->tables, table);
	shapes->oids = lappend_oid(shapes->oids, oid);
	id_map_put(&shapes->by_oid, oid, table);
	return table;
}

static void
read_columns(Shapes *shapes, const IdMap *published)
{
	SqlResult result = connection_query(shapes->connection, 4, COLUMNS_SQL,
										oids_text(shapes->oids));

	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];
		ObservedTable *table = id_map_get(&shapes->by_oid, atooid(row[0]));
		const PublishedTable *source = id_map_get(published, atooid(row[0]));
		RecordedColumn column = {
			.name = is_true(row[2]) ? "" : row[1],
			.is_dropped = is_true(row[2]),
			.is_sent = has_string(source->columns, row[1]),
			.type = atooid(row[3]),
			.type_marks = "",
		};

		table->shape.columns =
			lappend(table->shape.columns, palloc_copy(column));
	}
}

static void
read_type_marks(Shapes *shapes)
{
	IdMap marks = {CurrentMemoryContext};
	List *columns = NIL;
	List *types = NIL;
	SqlResult result;

	foreach_ptr (ObservedTable, table, shapes->tables)
	{
		foreach_ptr (RecordedColumn, column, table->shape.columns)
		{
			if (column->type < FirstNormalObjectId)
				continue;
			columns = lappend(columns, column);
			types = lappend_oid(types, column->type);
		}
	}
	if (types == NIL)
		return;
	list_sort(types, list_oid_cmp);
	list_deduplicate_oid(types);
	result = connection_query(shapes->connection, 2, TYPE_MARKS_SQL,
							  oids_text(types),
							  PQserverVersion(shapes->connection->link.conn) >=
									  140000 ?
								  "rngmultitypid = typid OR rngtypid" :
								  "rngtypid",
							  FirstNormalObjectId);
	for (uint64 i = 0; i < result.nrows; i++)
		id_map_put(&marks, atooid(result.rows[i][0]), result.rows[i][1]);
	foreach_ptr (RecordedColumn, column, columns)
		if (id_map_get(&marks, column->type))
			column->type_marks = id_map_get(&marks, column->type);
}

/* Only leaves have missing values.  pairs is an array of names and values. */
static void
note_missing_values(ObservedTable *table, char *pairs)
{
	List *items =
		text_array_items(OidInputFunctionCall(F_ARRAY_IN, pairs, TEXTOID, -1));

	for (int i = 0; i + 1 < list_length(items); i += 2)
		foreach_ptr (RecordedColumn, column, table->shape.columns)
			if (strcmp(column->name, list_nth(items, i)) == 0)
				column->missing_value = list_nth(items, i + 1);
}

static TransactionId
xid_from_text(const char *text)
{
	return text ? strtoul(text, NULL, 10) : InvalidTransactionId;
}

static void
read_parts(Shapes *shapes)
{
	SqlResult result = connection_query(shapes->connection, PART_COLUMNS,
										PARTS_SQL, oids_text(shapes->oids));

	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];
		ObservedTable *table =
			id_map_get(&shapes->by_oid, atooid(row[PART_TOP]));
		RecordedPart part = {
			.oid = atooid(row[PART_OID]),
			.file = atooid(row[PART_FILE]),
			.is_unlogged = is_true(row[PART_IS_UNLOGGED]),
			.attached_by = xid_from_text(row[PART_ATTACHED_BY]),
			.column_xmins = row[PART_COLUMN_XMINS],
			.created_by = xid_from_text(row[PART_CREATED_BY]),
			.was_born_attached = is_true(row[PART_WAS_BORN_ATTACHED]),
			.file_xmins = row[PART_FILE_XMINS],
		};

		table->shape.parts = lappend(table->shape.parts, palloc_copy(part));
		if (row[PART_MISSING_VALUES])
			note_missing_values(table, row[PART_MISSING_VALUES]);
	}
}

/* Map each table to a list of its rows of ENTRIES_SQL. */
static IdMap
read_entries(const Shapes *shapes, const List *oids)
{
	IdMap entries = {CurrentMemoryContext};
	SqlResult result =
		connection_query(shapes->connection, ENTRY_COLUMNS, ENTRIES_SQL,
						 publications_array(shapes->stream), oids_text(oids),
						 publishes_schemas(shapes->connection) ?
							 SCHEMA_ENTRIES_SQL :
							 "");

	for (uint64 i = 0; i < result.nrows; i++)
	{
		Oid oid = atooid(result.rows[i][ENTRY_TABLE]);

		id_map_put(&entries, oid,
				   lappend(id_map_get(&entries, oid), result.rows[i]));
	}
	return entries;
}

static void
add_mark(ObservedTable *table, char *mark, bool is_inborn)
{
	if (mark == NULL || has_string(table->shape.marks, mark))
		return;
	table->shape.marks = lappend(table->shape.marks, mark);
	if (!is_inborn)
		table->later_marks = lappend(table->later_marks, mark);
}

/* Add the marks of an entry for the ancestor that is this many levels up. */
static void
add_entry(ObservedTable *table, char **entry, int height)
{
	if (height > 0 && entry[ENTRY_MARK] == NULL)
		return;
	add_mark(table, entry[ENTRY_PUBLICATION], false);
	add_mark(table, entry[ENTRY_MARK], false);
	add_mark(table, entry[ENTRY_SCHEMA_MARK],
			 is_true(entry[ENTRY_SCHEMA_IS_INBORN]));
	for (int i = 0; i < height; i++)
	{
		const Ancestor *ancestor = list_nth(table->shape.ancestors, i);

		add_mark(table, ancestor->link_mark, ancestor->link_is_inborn);
	}
	table->is_listed |= height == 0 && is_true(entry[ENTRY_LISTS_WITH_TRUNCATE]);
}

/* Find the target of a table whose ancestors have been read. */
void
shape_route(const Stream *stream, ObservedTable *table)
{
	RecordedTable *shape = &table->shape;
	Routing routing =
		route_with_ancestors(stream, shape->name, shape->ancestors);

	shape->target = shape->numbered_target = routing.target;
	shape->target_width = list_length(column_names_by_number(routing.target));
	shape->is_excluded = route_leaves_out(stream, routing);
	table->is_inherited = routing.is_inherited;
}

/* Read each table's ancestors and marks, and find its target. */
static void
read_places(Shapes *shapes)
{
	IdMap ancestors = describe_ancestors(shapes->connection, shapes->oids);
	List *oids = list_copy(shapes->oids);
	IdMap entries;

	foreach_ptr (ObservedTable, table, shapes->tables)
	{
		RecordedTable *shape = &table->shape;

		shape->ancestors = id_map_get(&ancestors, shape->oid);
		foreach_ptr (const Ancestor, ancestor, shape->ancestors)
			oids = lappend_oid(oids, ancestor->oid);
		shape_route(shapes->stream, table);
	}
	list_sort(oids, list_oid_cmp);
	list_deduplicate_oid(oids);
	entries = read_entries(shapes, oids);

	foreach_ptr (ObservedTable, table, shapes->tables)
	{
		foreach_ptr (SqlValue, entry, id_map_get(&entries, table->shape.oid))
			add_entry(table, entry, 0);
		foreach_ptr (const Ancestor, ancestor, table->shape.ancestors)
			foreach_ptr (SqlValue, entry, id_map_get(&entries, ancestor->oid))
				add_entry(table, entry, foreach_current_index(ancestor) + 1);
	}
}

/*
 * Return an ObservedTable for each of the PublishedTables, except for those of
 * this extension at the source.  Nothing is asked about their rows.
 */
List *
shapes_read(Connection *connection, const Stream *stream, const List *published)
{
	Shapes shapes = {connection, stream, .by_oid = {CurrentMemoryContext}};
	IdMap sources = {CurrentMemoryContext};
	List *shown = NIL;

	foreach_ptr (PublishedTable, source, published)
	{
		ObservedTable *table;

		if (strcmp(source->schema, PRIVATE_SCHEMA) == 0 ||
			id_map_get(&sources, source->oid))
			continue;
		id_map_put(&sources, source->oid, source);
		table = add_table(&shapes, source->oid,
						  (TableName){source->schema, source->name});
		table->shape.has_all_kinds = source->has_all_kinds;
		table->shape.has_truncate = source->has_truncate;
		table->shape.row_filter = source->row_filter;
	}
	if (shapes.tables == NIL)
		return NIL;
	read_columns(&shapes, &sources);
	read_type_marks(&shapes);
	read_parts(&shapes);
	read_places(&shapes);

	/* The source lists what is published now, which the snapshot may not show. */
	foreach_ptr (ObservedTable, table, shapes.tables)
		if (table->shape.marks != NIL)
			shown = lappend(shown, table);
	return shown;
}

/* List the marks of all that would publish a table as soon as it is created. */
List *
scopes_read(Connection *connection, const Stream *stream)
{
	return sql_first_texts(
		connection_query(connection, 1, SCOPES_SQL, publications_array(stream),
						 publishes_schemas(connection) ? SCHEMA_SCOPES_SQL : ""));
}

/*
 * List, as ObservedTables with only names and targets, the unlogged tables
 * whose changes would come here if they were logged.
 */
List *
unlogged_tables_read(Connection *connection, const Stream *stream)
{
	Shapes shapes = {connection, stream, .by_oid = {CurrentMemoryContext}};
	SqlResult result = connection_fetch(connection, UNLOGGED_SQL, 3);
	List *tables = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
		(void) add_table(&shapes, atooid(result.rows[i][0]),
						 (TableName){result.rows[i][1], result.rows[i][2]});
	if (shapes.tables != NIL)
		read_places(&shapes);
	foreach_ptr (ObservedTable, table, shapes.tables)
		if (table->shape.marks != NIL && OidIsValid(table->shape.target))
			tables = lappend(tables, table);
	return tables;
}
