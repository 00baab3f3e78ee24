/*
 * describe.c
 *		The queries that define tables and enums, at the source and here alike.
 *
 * Fingerprints come from the catalog's rows, as the snapshot shows them, and
 * lock nothing.  Items are printed by functions that lock their table, and that
 * see the latest catalog.  Neither query calls any user's code.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "parser/scanner.h"
#include "utils/varlena.h"

#include "schema/planner.h"

/* OFFSET 0 keeps each subquery a lookup, whatever the statistics say. */
/* clang-format off */

#define ENUM_MARKS_SQL(type) \
	"concat(" type ".xmin, (SELECT string_agg(xmin::text, ' ' ORDER BY oid) FROM pg_enum WHERE enumtypid = " type ".oid))"

#define OWNED_SEQUENCES_SQL \
	"pg_depend d JOIN pg_sequence s ON seqrelid = objid WHERE classid = 'pg_class'::regclass" \
	" AND refclassid = 'pg_class'::regclass AND refobjid = id AND deptype IN ('a', 'i')"

/* TRUNCATE, GRANT and VACUUM replace a table's pg_class row, so its xmin is left out. */
#define FINGERPRINTS_SQL \
	"SELECT id, (SELECT nspname FROM pg_namespace n WHERE n.oid = namespace), name, kind, parent," \
	" hashtextextended(concat_ws('/', (SELECT nspname FROM pg_namespace n WHERE n.oid = namespace), name, marks), 0), enums" \
	" FROM unnest('%s'::oid[]) id, LATERAL (" \
	" SELECT relnamespace, relname, relkind, coalesce(inhparent, 0), concat_ws('/', relreplident, link.xmin, a.marks, e.marks," \
	"  (SELECT string_agg(concat(oid, ':', xmin), ' ' ORDER BY oid) FROM pg_constraint WHERE conrelid = id)," \
	"  (SELECT string_agg(concat(indexrelid, indisvalid, indisreplident," \
	"    (SELECT concat(relname, relispartition) FROM pg_class WHERE oid = indexrelid)), ' ' ORDER BY indexrelid)" \
	"   FROM pg_index WHERE indrelid = id)," \
	"  (SELECT string_agg(oid::text, ' ' ORDER BY oid) FROM pg_publication_rel WHERE prrelid = id)," \
	"  CASE WHEN has_sequences THEN (SELECT string_agg(s.xmin::text, ' ' ORDER BY seqrelid) FROM " OWNED_SEQUENCES_SQL ") END)," \
	"  e.enums" \
	" FROM pg_class c LEFT JOIN LATERAL (SELECT inhparent, xmin FROM pg_inherits" \
	"   WHERE relispartition AND inhrelid = id OFFSET 0) link ON true," \
	"  LATERAL (SELECT string_agg(xmin::text, ' ' ORDER BY attnum) marks, bool_or(atthasdef OR attidentity <> '') has_sequences," \
	"    array_agg(atttypid) FILTER (WHERE atttypid >= 16384) AS types FROM pg_attribute WHERE attrelid = id AND attnum > 0) a," \
	"  LATERAL (SELECT string_agg(" ENUM_MARKS_SQL("t") ", ' ' ORDER BY t.oid) marks, string_agg(t.oid::text, ',') enums" \
	"   FROM unnest(types) used, LATERAL (SELECT oid, xmin FROM pg_type WHERE typtype = 'e'" \
	"    AND oid = (SELECT CASE typtype WHEN 'e' THEN oid ELSE typelem END FROM pg_type WHERE oid = used) OFFSET 0) t) e" \
	" WHERE c.oid = id AND relkind IN ('r', 'p')" \
	" UNION ALL SELECT typnamespace, typname, typtype, 0, " ENUM_MARKS_SQL("t") ", NULL" \
	" FROM pg_type t WHERE oid = id AND typtype = 'e' OFFSET 0) object (namespace, name, kind, parent, marks, enums)"

#define COLUMN_ITEMS_SQL \
	"SELECT kind, attnum::oid, name, text, signature, columns, false, attnum::real FROM pg_attribute" \
	" LEFT JOIN LATERAL (SELECT oid, adbin, pg_get_expr(adbin, id) AS expression FROM pg_attrdef" \
	"  WHERE adrelid = id AND adnum = attnum OFFSET 0) given ON true" \
	" LEFT JOIN LATERAL (SELECT (SELECT relname::text FROM pg_class WHERE oid = seqrelid) AS sequence, seqtypid," \
	"   concat('INCREMENT ', seqincrement, ' MINVALUE ', seqmin, ' MAXVALUE ', seqmax, ' START ', seqstart," \
	"    ' CACHE ', seqcache, CASE WHEN NOT seqcycle THEN ' NO' END, ' CYCLE') AS options" \
	"  FROM " OWNED_SEQUENCES_SQL " AND refobjsubid = attnum AND (atthasdef OR attidentity <> '')" \
	"   AND (deptype = 'i' OR expression = concat('nextval(', quote_literal(seqrelid::regclass), '::regclass)')) LIMIT 1) own ON true," \
	" LATERAL (VALUES ('c', true, attname::text, concat(format_type(atttypid, atttypmod)," \
	"   (SELECT concat(' COLLATE ', collnamespace::regnamespace, '.', quote_ident(collname)) FROM pg_collation" \
	"    WHERE oid = attcollation AND oid <> (SELECT typcollation FROM pg_type WHERE oid = atttypid)))," \
	"   concat_ws(' ', atttypid, atttypmod, attcollation), NULL)," \
	"  ('g', attgenerated <> '', CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END, expression, given.oid::text," \
	"   (SELECT string_agg(m[1], ',') FROM regexp_matches(adbin::text, ':varattno ([0-9]+)', 'g') m))," \
	"  ('d', atthasdef AND attgenerated = '', coalesce(sequence, '')," \
	"   coalesce('AS ' || format_type(seqtypid, NULL) || ' ' || options, expression), '', NULL)," \
	"  ('n', attnotnull AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = id AND contype = 'n'" \
	"    AND NOT convalidated AND attnum = ANY (conkey)), '', '', '', NULL)," \
	"  ('a', attidentity <> '' AND sequence IS NOT NULL, sequence, options," \
	"   CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, NULL)) item (kind, is_there, name, text, signature, columns)" \
	" WHERE attrelid = id AND attnum > 0 AND NOT attisdropped AND is_there"

/* A check that is not valid would keep a load from copying the rows that break it. */
#define CONSTRAINT_ITEMS_SQL \
	"SELECT 'k', oid, conname::text, pg_get_constraintdef(oid), concat(contype, condeferrable, condeferred)," \
	" array_to_string(conkey, ','), contype = 'p' OR EXISTS (SELECT FROM pg_index WHERE indexrelid = conindid AND indisreplident), NULL" \
	" FROM pg_constraint WHERE conrelid = id AND contype IN ('p', 'u', 'c', 'x') AND convalidated AND conparentid = 0" \
	"  AND (coninhcount = 0 OR NOT (SELECT relispartition FROM pg_class WHERE oid = id))"

#define INDEX_ITEMS_SQL \
	"SELECT 'i', indexrelid, relname::text, substr(pg_get_indexdef(indexrelid), 1 + length(concat('CREATE ', uniqueness, 'INDEX '," \
	"   quote_ident(relname), ' ON ', CASE relkind WHEN 'I' THEN 'ONLY ' END, id::regclass, ' '))), uniqueness," \
	" (SELECT string_agg(refobjsubid::text, ',') FROM pg_depend WHERE classid = 'pg_class'::regclass" \
	"  AND objid = indexrelid AND refobjid = id), indisreplident, NULL" \
	" FROM pg_index, LATERAL (SELECT relname, relkind, CASE WHEN indisunique THEN 'UNIQUE ' ELSE '' END uniqueness" \
	"  FROM pg_class WHERE oid = indexrelid AND NOT relispartition OFFSET 0) c" \
	" WHERE indrelid = id AND indisvalid AND NOT EXISTS (SELECT FROM pg_constraint" \
	"  WHERE conrelid = id AND conindid = indexrelid AND contype IN ('p', 'u', 'x'))"

#define TABLE_ITEMS_SQL \
	"SELECT kind, 0, name, text, signature, columns, false, NULL FROM pg_class" \
	" LEFT JOIN LATERAL (SELECT (SELECT relname::text FROM pg_class WHERE oid = indexrelid AND NOT relispartition) AS index," \
	"   array_to_string(indkey, ',') AS key FROM pg_index WHERE indrelid = id AND indisreplident) chosen ON true," \
	" LATERAL (VALUES ('r', coalesce(index, ''), CASE WHEN relreplident = 'f' THEN 'FULL' WHEN index IS NOT NULL THEN 'USING INDEX'" \
	"    WHEN relreplident = 'n' OR relreplident = 'i' AND key IS NULL THEN 'NOTHING' END, coalesce(key, ''), key)," \
	"  ('p', '', CASE relkind WHEN 'p' THEN pg_get_partkeydef(id) END, '', NULL)," \
	"  ('b', '', pg_get_expr(relpartbound, id), '', NULL)) item (kind, name, text, signature, columns)" \
	" WHERE oid = id AND text IS NOT NULL"

#define ITEMS_SQL \
	"SELECT id, kind, number, name, text, signature, columns, is_key FROM unnest('%s'::oid[]) id, LATERAL (" \
	COLUMN_ITEMS_SQL " UNION ALL " CONSTRAINT_ITEMS_SQL " UNION ALL " INDEX_ITEMS_SQL " UNION ALL " TABLE_ITEMS_SQL \
	" UNION ALL SELECT 'l', oid, enumlabel::text, '', '', NULL, false, enumsortorder FROM pg_enum WHERE enumtypid = id" \
	" OFFSET 0) item (kind, number, name, text, signature, columns, is_key, place) ORDER BY place, number"

/* clang-format on */

static List *
numbers_in(const char *text)
{
	List *words = NIL;
	List *numbers = NIL;

	if (text)
		(void) SplitIdentifierString(pstrdup(text), ',', &words);
	foreach_ptr (const char, word, words)
		numbers = lappend_oid(numbers, atooid(word));
	return numbers;
}

/* Make the query for the fingerprints of those of these objects that exist. */
char *
fingerprints_sql(const List *oids)
{
	return psprintf(FINGERPRINTS_SQL, oids_text(oids));
}

/* List the Definitions, with no items, that fingerprints_sql() has returned. */
List *
definitions_of_rows(SqlResult result)
{
	List *definitions = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];
		Definition definition = {
			.oid = atooid(row[0]),
			.name = {row[1], row[2]},
			.kind = (DefinitionKind) row[3][0],
			.parent = atooid(row[4]),
			.fingerprint = row[5],
			.enums = numbers_in(row[6]),
		};

		definitions = lappend(definitions, palloc_copy(definition));
	}
	return definitions;
}

/* Make the query for these objects' items.  Each row begins with its object. */
char *
items_sql(const List *oids)
{
	return psprintf(ITEMS_SQL, oids_text(oids));
}

/* Rewrite SQL, so that each name in a schema that is mapped is in the new one. */
static const char *
map_schemas(const OptionValue *map, const char *sql)
{
	core_yy_extra_type extra;
	core_yyscan_t scanner =
		scanner_init(sql, &extra, &ScanKeywords, ScanKeywordTokens);
	core_YYSTYPE value;
	StringInfoData result;
	int copied = 0;
	int last = 0;
	int location;
	int token;

	initStringInfo(&result);
	for (; (token = core_yylex(&value, &location, scanner)) != 0;
		 last = location)
	{
		foreach_ptr (const char, schema, token == '.' ? map->names : NIL)
		{
			if (!span_equal((Span){sql + last, location - last},
							span_of(quote_identifier(schema))))
				continue;
			appendStringInfo(&result, "%.*s%s", last - copied, sql + copied,
							 quote_identifier(
								 list_nth(map->values,
										  foreach_current_index(schema))));
			copied = location;
		}
	}
	scanner_finish(scanner);
	appendStringInfoString(&result, sql + copied);
	return result.data;
}

/*
 * Add the item in a row of items_sql().  Given a stream, its text is put in the
 * target's terms.
 */
void
definition_add_item(Definition *definition, const Stream *stream, char **row)
{
	const OptionValue *map =
		stream ? stream->options.value[OPT_SCHEMA_MAP] : NULL;
	DdlItem item = {
		.kind = (ItemKind) row[1][0],
		.id = atooid(row[2]),
		.name = row[3],
		.text = row[4] ? row[4] : "", /* dropped since the snapshot */
		.signature = row[5],
		.is_key = row[7][0] == 't',
	};

	foreach_oid (number, numbers_in(row[6]))
		if (number > 0 && number <= MaxHeapAttributeNumber)
			item.columns = bms_add_member(item.columns, (int) number);
	if (map)
		item.text = map_schemas(map, item.text);
	definition->items = lappend(definition->items, palloc_copy(item));
}

/* Remove columns from a definition, with all that depends on them. */
void
definition_omit_columns(Definition *definition, Bitmapset *numbers)
{
	List *kept = NIL;

	foreach_ptr (const DdlItem, item, definition->items)
		if (item->kind == ITEM_GENERATED && bms_overlap(item->columns, numbers))
			numbers = bms_add_member(numbers, (int) item->id);
	foreach_ptr (DdlItem, item, definition->items)
		if (!bms_overlap(item->columns, numbers) &&
			!(item_is_of_column(item) && bms_is_member((int) item->id, numbers)))
			kept = lappend(kept, item);
	definition->items = kept;
}

/* Read the items of a table or an enum in this database. */
const Definition *
describe_local(Oid oid)
{
	Definition *definition = palloc0(sizeof(Definition));
	SqlResult result = sql_run_array(items_sql(list_make1_oid(oid)), 0, NULL);

	for (uint64 i = 0; i < result.nrows; i++)
		definition_add_item(definition, NULL, result.rows[i]);
	return definition;
}
