/*
 * defining.c
 *		Read the definitions of a source's tables and enums.
 *
 * Every reading has the fingerprints of them all, and the items only of those
 * that the stream has something to do about.
 */
#include "postgres.h"

#include "apply/route.h"
#include "schema/schema.h"
#include "source/reading.h"
#include "target/target.h"

/* clang-format off */
#define NAMESAKES_SQL \
	"SELECT former, (SELECT oid FROM pg_class WHERE relname = name::name AND relkind IN ('r', 'p')" \
	"  AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema::name))" \
	" FROM unnest('%s'::oid[], ARRAY[%s], ARRAY[%s]) listed (former, schema, name)"
/* clang-format on */

typedef struct Definer
{
	Connection *connection;
	const Stream *stream;
	Reading *reading;
	List *followed; /* the stored Definitions */
	IdMap followed_by_oid;
	IdMap by_oid; /* those of the reading */
} Definer;

/* Map Definitions by their OIDs. */
IdMap
definitions_by_oid(const List *definitions)
{
	IdMap map = {CurrentMemoryContext};

	foreach_ptr (Definition, definition, definitions)
		id_map_put(&map, definition->oid, definition);
	return map;
}

static List *
read_fingerprints(Connection *connection, List *oids)
{
	if (oids == NIL)
		return NIL;
	list_sort(oids, list_oid_cmp);
	list_deduplicate_oid(oids);
	return definitions_of_rows(connection_fetch(connection,
												fingerprints_sql(oids),
												FINGERPRINT_COLUMNS));
}

/* List a published table, its partitions and its ancestors. */
List *
reading_family(const ObservedTable *seen)
{
	List *oids = NIL;

	foreach_ptr (const RecordedPart, part, seen->shape.parts)
		oids = lappend_oid(oids, part->oid);
	foreach_ptr (const Ancestor, ancestor, seen->shape.ancestors)
		oids = lappend_oid(oids, ancestor->oid);
	return oids;
}

static bool
is_wanted(const Definer *definer, const RecordedTable *shape)
{
	return !shape->is_excluded ||
		   (!route_with_ancestors(definer->stream, shape->name, shape->ancestors)
				 .is_excluded &&
			(id_map_get(&definer->followed_by_oid, shape->oid) ||
			 OidIsValid(route_by_name(definer->stream, shape->name))));
}

/* Add the objects that exist.  One that is kept there counts as dropped. */
static void
add_objects(Definer *definer, List *oids, bool is_published)
{
	foreach_ptr (Definition, definition,
				 read_fingerprints(definer->connection, oids))
	{
		if (name_is_kept(definition->name.name) ||
			id_map_get(&definer->by_oid, definition->oid))
			continue;
		definition->is_published =
			is_published || definition->kind == DEFINITION_ENUM;
		definer->reading->definitions =
			lappend(definer->reading->definitions, definition);
		id_map_put(&definer->by_oid, definition->oid, definition);
	}
}

static void
list_objects(Definer *definer)
{
	List *tables = NIL;
	List *others = NIL;

	foreach_ptr (const ObservedTable, seen, definer->reading->tables)
		if (is_wanted(definer, &seen->shape))
			tables = list_concat(tables, reading_family(seen));
	add_objects(definer, tables, true);
	foreach_ptr (const Definition, table, definer->reading->definitions)
		others = list_concat(others, table->enums);
	foreach_ptr (const Definition, old, definer->followed)
		if (id_map_get(&definer->by_oid, old->oid) == NULL)
			others = lappend_oid(others, old->oid);
	add_objects(definer, others, false);
}

/* Find the tables whose names have passed to tables that are not published. */
static void
find_shadowed(Definer *definer)
{
	List *oids = NIL;
	List *schemas = NIL;
	List *names = NIL;
	SqlResult result;

	foreach_ptr (const Definition, old, definer->followed)
	{
		const Definition *now = id_map_get(&definer->by_oid, old->oid);

		if (!OidIsValid(old->target) ||
			(now && table_names_equal(now->name, old->name)))
			continue;
		oids = lappend_oid(oids, old->oid);
		schemas = lappend(schemas, pstrdup(old->name.schema));
		names = lappend(names, pstrdup(old->name.name));
	}
	if (oids == NIL)
		return;
	result =
		connection_query(definer->connection, 2, NAMESAKES_SQL, oids_text(oids),
						 quote_list(schemas, quote_literal_cstr),
						 quote_list(names, quote_literal_cstr));
	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];
		const Definition *heir =
			row[1] ? id_map_get(&definer->by_oid, atooid(row[1])) : NULL;

		if (row[1] && !(heir && heir->is_published))
			definer->reading->shadowed =
				lappend_oid(definer->reading->shadowed, atooid(row[0]));
	}
}

static bool
needs_items(const Definer *definer, const Definition *now)
{
	const Definition *old = id_map_get(&definer->followed_by_oid, now->oid);

	if (!now->is_published)
		return !definition_is_dormant(old);
	return old == NULL || old->is_open || old->is_blocked ||
		   strcmp(old->fingerprint, now->fingerprint) != 0 ||
		   (now->kind == DEFINITION_ENUM ?
				!OidIsValid(enum_target(definer->stream, old->name)) :
				route_by_name(definer->stream, old->name) != old->target);
}

static void
read_items(Definer *definer)
{
	List *oids = NIL;
	SqlResult result;

	foreach_ptr (Definition, definition, definer->reading->definitions)
	{
		definition->has_items = needs_items(definer, definition);
		if (definition->has_items)
			oids = lappend_oid(oids, definition->oid);
	}
	if (oids == NIL)
		return;
	definer->reading->has_news = true;
	result =
		connection_fetch(definer->connection, items_sql(oids), ITEM_COLUMNS);
	for (uint64 i = 0; i < result.nrows; i++)
		definition_add_item(id_map_get(&definer->by_oid,
									   atooid(result.rows[i][0])),
							definer->stream, result.rows[i]);
}

/* Add what the table's shape knows: missing values, and what is not published. */
static void
complete_columns(Definition *definition, const RecordedTable *shape,
				 bool is_part)
{
	Bitmapset *omitted = NULL;

	foreach_ptr (const RecordedColumn, column, shape->columns)
	{
		DdlItem *item =
			unconstify(DdlItem *,
					   item_named(definition, ITEM_COLUMN, column->name));

		if (item && column->missing_value)
			item->missing_value = column->missing_value;
		if (item && (name_is_kept(item->name) ||
					 (is_part && !column->is_sent &&
					  !item_find(definition, ITEM_GENERATED, item->id))))
			omitted = bms_add_member(omitted, (int) item->id);
	}
	if (omitted)
		definition_omit_columns(definition, omitted);
}

/*
 * Add the definitions to a reading that has its tables.  The connection is in
 * the transaction that has read those.
 */
void
definitions_take(Connection *connection, const Stream *stream, Reading *reading)
{
	List *followed = definitions_read(stream->name);
	Definer definer = {connection,
					   stream,
					   reading,
					   followed,
					   definitions_by_oid(followed),
					   {CurrentMemoryContext}};

	list_objects(&definer);
	find_shadowed(&definer);
	read_items(&definer);
	foreach_ptr (const Definition, old, followed)
		reading->has_news |= id_map_get(&definer.by_oid, old->oid) == NULL &&
							 !(definition_is_dormant(old) &&
							   list_member_oid(reading->shadowed, old->oid));

	foreach_ptr (const ObservedTable, seen,
				 reading->has_news ? reading->tables : NIL)
	{
		foreach_oid (oid, reading_family(seen))
		{
			Definition *definition = id_map_get(&definer.by_oid, oid);

			if (definition == NULL || !definition->has_items)
				continue;
			complete_columns(definition, &seen->shape,
							 find_part(&seen->shape, oid));
			definition->is_empty = seen->source_rows == ROWS_NONE;
		}
	}
}

/* List those of the Definitions whose fingerprints the connection does not see. */
static List *
outdated_among(Connection *connection, const List *definitions)
{
	List *oids = NIL;
	List *outdated = NIL;
	IdMap current;

	foreach_ptr (const Definition, definition, definitions)
		oids = lappend_oid(oids, definition->oid);
	current = definitions_by_oid(read_fingerprints(connection, oids));
	foreach_ptr (Definition, definition, definitions)
	{
		const Definition *now = id_map_get(&current, definition->oid);

		if (now == NULL ||
			strcmp(now->fingerprint, definition->fingerprint) != 0)
			outdated = lappend(outdated, definition);
	}
	return outdated;
}

/*
 * Items are printed from the latest catalog, so raise an error if DDL has come
 * since the reading's snapshot.  The connection has left that.
 */
void
definitions_confirm(Connection *connection, const Reading *reading)
{
	List *printed = NIL;

	foreach_ptr (Definition, definition, reading->definitions)
		if (definition->has_items)
			printed = lappend(printed, definition);
	foreach_ptr (const Definition, definition,
				 outdated_among(connection, printed))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("%s was altered at the source while it was being inspected",
					   quote_qualified_identifier(definition->name.schema,
												  definition->name.name)));
}

/*
 * List the targets, and the tables above them, that the stream has yet to bring to
 * the definitions in a connection's snapshot.  Those cannot be loaded from it.
 */
List *
targets_behind(Connection *connection, const Stream *stream)
{
	List *followed = NIL;
	List *relids = NIL;

	foreach_ptr (Definition, definition,
				 stream_applies_ddl(stream) ? definitions_read(stream->name) :
											  NIL)
		if (OidIsValid(definition->target) && !definition_is_dormant(definition))
			followed = lappend(followed, definition);
	foreach_ptr (const Definition, definition,
				 outdated_among(connection, followed))
		relids = list_concat(relids, target_lineage(definition->target));
	return relids;
}

/* The error of loading one of targets_behind(). */
ErrorData *
target_behind_error(const char *stream, Oid relid)
{
	ErrorData error = {.elevel = ERROR,
					   .sqlerrcode = ERRCODE_T_R_SERIALIZATION_FAILURE,
					   .hint =
						   "Let it catch up, with repl_wait() or repl_pull()."};

	error.message =
		psprintf("stream \"%s\" has yet to follow a schema change of table %s",
				 stream, qualified_name(relid));
	return palloc_copy(error);
}
