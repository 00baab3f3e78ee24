/*
 * definitions.c
 *		Read and write the rows of replapply.definition.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/pg_lsn.h"

#include "catalog/definitions.h"
#include "catalog/position.h"
#include "catalog/source_tables.h"
#include "catalog/store.h"

enum
{
	COL_STREAM,
	COL_SCHEMA,
	COL_NAME,
	COL_OID,
	COL_KIND,
	COL_PARENT,
	COL_FINGERPRINT,
	COL_ITEMS,
	COL_TARGET,
	COL_NUMBERED_TARGET,
	COL_CHANGED_AT,
	COL_IS_OPEN,
	COL_IS_BLOCKED,
	COLUMNS
};

/* The array of items has these in each row. */
enum
{
	PART_KIND, /* its letter, and then K for a key and P if it is pending */
	PART_ID,
	PART_NAME,
	PART_TEXT,
	PART_SIGNATURE,
	PART_TARGET_NUMBER,
	PARTS
};

static Datum
items_array(const List *items)
{
	List *strings = NIL;

	foreach_ptr (const DdlItem, item, items)
	{
		const char *parts[PARTS] = {psprintf("%c%s%s", item->kind,
											 item->is_key ? "K" : "",
											 item->is_pending ? "P" : ""),
									oid_text(item->id),
									item->name,
									item->text,
									item->signature,
									int64_text(item->target_number)};

		for (int i = 0; i < PARTS; i++)
			strings = lappend(strings, unconstify(char *, parts[i]));
	}
	return text_array_of(strings, PARTS);
}

static List *
items_of_array(Datum array)
{
	List *strings = text_array_items(array);
	List *items = NIL;

	for (int i = 0; i + PARTS <= list_length(strings); i += PARTS)
	{
		const char *kind = list_nth(strings, i + PART_KIND);
		DdlItem item = {
			.kind = (ItemKind) kind[0],
			.id = atooid(list_nth(strings, i + PART_ID)),
			.name = list_nth(strings, i + PART_NAME),
			.text = list_nth(strings, i + PART_TEXT),
			.signature = list_nth(strings, i + PART_SIGNATURE),
			.is_key = strchr(kind, 'K') != NULL,
			.is_pending = strchr(kind, 'P') != NULL,
			.target_number =
				pg_strtoint32(list_nth(strings, i + PART_TARGET_NUMBER)),
		};

		items = lappend(items, palloc_copy(item));
	}
	return items;
}

/* List a stream's Definitions. */
List *
definitions_read(const char *stream)
{
	Datum key = CStringGetTextDatum(stream);
	List *definitions = NIL;
	StoreScan scan;

	store_scan_begin(&scan, "definition", AccessShareLock, 1, &key);
	while (store_scan_next(&scan))
	{
		const Datum *values = scan.values;
		Definition definition = {
			.name = {store_scan_text(&scan, COL_SCHEMA),
					 store_scan_text(&scan, COL_NAME)},
			.oid = DatumGetObjectId(values[COL_OID]),
			.kind = (DefinitionKind) DatumGetChar(values[COL_KIND]),
			.parent = DatumGetObjectId(values[COL_PARENT]),
			.fingerprint = store_scan_text(&scan, COL_FINGERPRINT),
			.items = items_of_array(values[COL_ITEMS]),
			.target = DatumGetObjectId(values[COL_TARGET]),
			.numbered_target = DatumGetObjectId(values[COL_NUMBERED_TARGET]),
			.changed_at = DatumGetLSN(values[COL_CHANGED_AT]),
			.is_open = DatumGetBool(values[COL_IS_OPEN]),
			.is_blocked = DatumGetBool(values[COL_IS_BLOCKED]),
		};

		definitions = lappend(definitions, palloc_copy(definition));
	}
	store_scan_end(&scan);
	return definitions;
}

/* Has a source table of this name been given this target? */
bool
definition_has_target(const char *stream, TableName name, Oid relid)
{
	Datum keys[] = {CStringGetTextDatum(stream),
					CStringGetTextDatum(name.schema),
					CStringGetTextDatum(name.name)};
	bool found = false;
	StoreScan scan;

	store_scan_begin(&scan, "definition", AccessShareLock, lengthof(keys), keys);
	while (!found && store_scan_next(&scan))
		found = DatumGetObjectId(scan.values[COL_TARGET]) == relid;
	store_scan_end(&scan);
	return found;
}

/* Is a source table blocked?  If so, this gives its target, or InvalidOid. */
bool
definition_is_blocked(const char *stream, Oid oid, Oid *target)
{
	const char *found = sql_first_value(
		sql_run("SELECT relation::oid FROM replapply.definition WHERE stream = $1 AND source_oid = $2::oid AND is_blocked",
				stream, oid_text(oid)));

	*target = found ? atooid(found) : InvalidOid;
	return found != NULL;
}

/* Store a Definition whose OID has none. */
void
definition_insert(const char *stream, const Definition *definition)
{
	Datum values[COLUMNS] = {
		[COL_STREAM] = CStringGetTextDatum(stream),
		[COL_SCHEMA] = CStringGetTextDatum(definition->name.schema),
		[COL_NAME] = CStringGetTextDatum(definition->name.name),
		[COL_OID] = ObjectIdGetDatum(definition->oid),
		[COL_KIND] = CharGetDatum((char) definition->kind),
		[COL_PARENT] = ObjectIdGetDatum(definition->parent),
		[COL_FINGERPRINT] = CStringGetTextDatum(definition->fingerprint),
		[COL_ITEMS] = items_array(definition->items),
		[COL_TARGET] = ObjectIdGetDatum(definition->target),
		[COL_NUMBERED_TARGET] = ObjectIdGetDatum(definition->numbered_target),
		[COL_CHANGED_AT] = LSNGetDatum(definition->changed_at),
		[COL_IS_OPEN] = BoolGetDatum(definition->is_open),
		[COL_IS_BLOCKED] = BoolGetDatum(definition->is_blocked),
	};
	bool nulls[COLUMNS] = {0};

	store_insert("definition", values, nulls);
}

/* Remove a Definition that has been read or stored. */
void
definition_delete(const char *stream, const Definition *definition)
{
	sql_run("DELETE FROM replapply.definition WHERE stream = $1 AND schema_name = $2 AND object_name = $3 AND source_oid = $4::oid",
			stream, definition->name.schema, definition->name.name,
			oid_text(definition->oid));
}

/* The topmost target that a table is a partition of, or else that table. */
Oid
definitions_top_target(const char *stream, Oid relid)
{
	const char *top = NULL;

	if (get_rel_relispartition(relid))
		top = sql_first_value(
			sql_run("SELECT relid::oid FROM pg_partition_ancestors($2::oid) WITH ORDINALITY above (relid, height)"
					" WHERE EXISTS (SELECT FROM replapply.definition WHERE stream = $1 AND relation = relid)"
					" ORDER BY height DESC LIMIT 1",
					stream, oid_text(relid)));
	return top ? atooid(top) : relid;
}

/* Has a reading past the position shown DDL on a target, or on its partitions? */
bool
definitions_changed_since(const char *stream, Oid relid, XLogRecPtr position)
{
	return sql_any("SELECT FROM replapply.definition WHERE stream = $1 AND changed_at > $3::pg_lsn"
				   " AND relation::oid = ANY (" PARTITION_TREE_SQL ") LIMIT 1",
				   stream, oid_text(relid), lsn_text(position));
}
