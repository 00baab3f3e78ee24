/*
 * source_tables.c
 *		Read and write the rows of a stream's record of its source's tables.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "catalog/source_tables.h"
#include "catalog/store.h"

enum
{
	COL_STREAM,
	COL_SCHEMA,
	COL_NAME,
	COL_OID,
	COL_ANCESTORS,
	COL_HAS_ALL_KINDS,
	COL_HAS_TRUNCATE,
	COL_ROW_FILTER,
	COL_MARKS,
	COL_COLUMNS,
	COL_PARTS,
	COL_READ_AT,
	COL_TARGET,
	COL_NUMBERED_TARGET,
	COL_TARGET_WIDTH,
	COL_TARGET_HAD_ROWS,
	COL_IS_EXCLUDED,
	COL_PRESENCE,
	COL_VERDICT,
	COL_REASON,
	COL_HAS_OLDER_ROWS,
	COL_TRUNCATED_BY,
	COL_PROVED_AT,
	COL_DOUBTED_AT,
	COL_LOADED_AT,
	COL_VERIFIED_AT,
	COLUMNS
};

/* The arrays of columns and of parts have this many items in each row. */
#define ITEM_WIDTH 5

typedef struct StoredRow
{
	Datum values[COLUMNS];
	bool nulls[COLUMNS];
} StoredRow;

static const char *const presence_names[] = {"published", "gone", "replaced"};

static const char *
verdict_name(Verdict verdict)
{
	if (verdict == VERDICT_FOLLOWING)
		return "following";
	return verdict == VERDICT_UNVERIFIED ? "unverified" : "stale";
}

static const char *
column_status(const RecordedColumn *column)
{
	if (column->is_dropped)
		return "dropped";
	return column->is_sent ? "sent" : "unsent";
}

static List *
append_item(List *strings, const char *const item[ITEM_WIDTH])
{
	for (int i = 0; i < ITEM_WIDTH; i++)
		strings = lappend(strings, unconstify(char *, item[i]));
	return strings;
}

static Datum
columns_array(const List *columns)
{
	List *strings = NIL;

	foreach_ptr (const RecordedColumn, column, columns)
	{
		const char *item[] = {column->name, column_status(column),
							  oid_text(column->type), column->type_marks,
							  int64_text(column->target_number)};

		strings = append_item(strings, item);
	}
	return text_array_of(strings, ITEM_WIDTH);
}

static List *
columns_of_array(Datum array)
{
	List *strings = text_array_items(array);
	List *columns = NIL;

	for (int i = 0; i + ITEM_WIDTH <= list_length(strings); i += ITEM_WIDTH)
	{
		RecordedColumn column = {
			.name = list_nth(strings, i),
			.is_dropped = strcmp(list_nth(strings, i + 1), "dropped") == 0,
			.is_sent = strcmp(list_nth(strings, i + 1), "sent") == 0,
			.type = atooid(list_nth(strings, i + 2)),
			.type_marks = list_nth(strings, i + 3),
			.target_number = pg_strtoint32(list_nth(strings, i + 4)),
		};

		columns = lappend(columns, palloc_copy(column));
	}
	return columns;
}

static Datum
parts_array(const List *parts)
{
	List *strings = NIL;

	foreach_ptr (const RecordedPart, part, parts)
	{
		const char *item[] = {oid_text(part->oid), oid_text(part->file),
							  part->is_unlogged ? "unlogged" : "logged",
							  int64_text(part->attached_by), part->column_xmins};

		strings = append_item(strings, item);
	}
	return text_array_of(strings, ITEM_WIDTH);
}

static List *
parts_of_array(Datum array)
{
	List *strings = text_array_items(array);
	List *parts = NIL;

	for (int i = 0; i + ITEM_WIDTH <= list_length(strings); i += ITEM_WIDTH)
	{
		RecordedPart part = {
			.oid = atooid(list_nth(strings, i)),
			.file = atooid(list_nth(strings, i + 1)),
			.is_unlogged = strcmp(list_nth(strings, i + 2), "unlogged") == 0,
			.attached_by = strtoul(list_nth(strings, i + 3), NULL, 10),
			.column_xmins = list_nth(strings, i + 4),
		};

		parts = lappend(parts, palloc_copy(part));
	}
	return parts;
}

static StoredRow
form_row(const char *stream, const RecordedTable *table)
{
	StoredRow row = {
		.values[COL_STREAM] = CStringGetTextDatum(stream),
		.values[COL_SCHEMA] = CStringGetTextDatum(table->name.schema),
		.values[COL_NAME] = CStringGetTextDatum(table->name.name),
		.values[COL_OID] = ObjectIdGetDatum(table->oid),
		.values[COL_ANCESTORS] = table_names_array(table->ancestors),
		.values[COL_HAS_ALL_KINDS] = BoolGetDatum(table->has_all_kinds),
		.values[COL_HAS_TRUNCATE] = BoolGetDatum(table->has_truncate),
		.values[COL_MARKS] = text_array_of(table->marks, 1),
		.values[COL_COLUMNS] = columns_array(table->columns),
		.values[COL_PARTS] = parts_array(table->parts),
		.values[COL_READ_AT] = LSNGetDatum(table->read_at),
		.values[COL_TARGET] = ObjectIdGetDatum(table->target),
		.values[COL_NUMBERED_TARGET] = ObjectIdGetDatum(table->numbered_target),
		.values[COL_TARGET_WIDTH] = Int32GetDatum(table->target_width),
		.values[COL_TARGET_HAD_ROWS] = BoolGetDatum(table->target_had_rows),
		.values[COL_IS_EXCLUDED] = BoolGetDatum(table->is_excluded),
		.values[COL_HAS_OLDER_ROWS] = BoolGetDatum(table->has_older_rows),
		.values[COL_TRUNCATED_BY] = TransactionIdGetDatum(table->truncated_by),
		.values[COL_PROVED_AT] = LSNGetDatum(table->proved_at),
		.values[COL_DOUBTED_AT] = LSNGetDatum(table->doubted_at),
		.values[COL_LOADED_AT] = TimestampTzGetDatum(table->loaded_at),
		.values[COL_VERIFIED_AT] = TimestampTzGetDatum(table->verified_at),
		.nulls[COL_TARGET] = !OidIsValid(table->target),
		.nulls[COL_LOADED_AT] = table->loaded_at == 0,
		.nulls[COL_VERIFIED_AT] = table->verified_at == 0,
	};

	set_text(row.values, row.nulls, COL_ROW_FILTER, table->row_filter);
	set_text(row.values, row.nulls, COL_PRESENCE,
			 presence_names[table->presence]);
	set_text(row.values, row.nulls, COL_VERDICT, verdict_name(table->verdict));
	set_text(row.values, row.nulls, COL_REASON, table->reason);
	return row;
}

static RecordedTable *
table_of_row(const StoreScan *scan)
{
	const Datum *values = scan->values;
	const char *presence = store_scan_text(scan, COL_PRESENCE);
	const char *verdict = store_scan_text(scan, COL_VERDICT);
	RecordedTable table = {
		.name = {store_scan_text(scan, COL_SCHEMA),
				 store_scan_text(scan, COL_NAME)},
		.oid = DatumGetObjectId(values[COL_OID]),
		.ancestors = table_names_of_array(values[COL_ANCESTORS]),
		.has_all_kinds = DatumGetBool(values[COL_HAS_ALL_KINDS]),
		.has_truncate = DatumGetBool(values[COL_HAS_TRUNCATE]),
		.row_filter = store_scan_text(scan, COL_ROW_FILTER),
		.marks = text_array_items(values[COL_MARKS]),
		.columns = columns_of_array(values[COL_COLUMNS]),
		.parts = parts_of_array(values[COL_PARTS]),
		.read_at = DatumGetLSN(values[COL_READ_AT]),
		.numbered_target = DatumGetObjectId(values[COL_NUMBERED_TARGET]),
		.target_width = DatumGetInt32(values[COL_TARGET_WIDTH]),
		.target_had_rows = DatumGetBool(values[COL_TARGET_HAD_ROWS]),
		.is_excluded = DatumGetBool(values[COL_IS_EXCLUDED]),
		.verdict = VERDICT_STALE,
		.reason = store_scan_text(scan, COL_REASON),
		.has_older_rows = DatumGetBool(values[COL_HAS_OLDER_ROWS]),
		.truncated_by = DatumGetTransactionId(values[COL_TRUNCATED_BY]),
		.proved_at = DatumGetLSN(values[COL_PROVED_AT]),
		.doubted_at = DatumGetLSN(values[COL_DOUBTED_AT]),
	};

	if (!scan->nulls[COL_TARGET])
		table.target = DatumGetObjectId(values[COL_TARGET]);
	if (!scan->nulls[COL_LOADED_AT])
		table.loaded_at = DatumGetTimestampTz(values[COL_LOADED_AT]);
	if (!scan->nulls[COL_VERIFIED_AT])
		table.verified_at = DatumGetTimestampTz(values[COL_VERIFIED_AT]);
	for (int i = 0; i < (int) lengthof(presence_names); i++)
		if (strcmp(presence, presence_names[i]) == 0)
			table.presence = i;
	if (strcmp(verdict, verdict_name(VERDICT_FOLLOWING)) == 0)
		table.verdict = VERDICT_FOLLOWING;
	else if (strcmp(verdict, verdict_name(VERDICT_UNVERIFIED)) == 0)
		table.verdict = VERDICT_UNVERIFIED;
	return palloc_copy(table);
}

static List *
read_tables(int nkeys, const Datum *keys)
{
	List *tables = NIL;
	StoreScan scan;

	store_scan_begin(&scan, "source_table", AccessShareLock, nkeys, keys);
	while (store_scan_next(&scan))
		tables = lappend(tables, table_of_row(&scan));
	store_scan_end(&scan);
	return tables;
}

/* List all of a stream's RecordedTables. */
List *
source_tables_read(const char *stream)
{
	return read_tables(1, (Datum[]){CStringGetTextDatum(stream)});
}

/* List the RecordedTables that have a name; all but one of them are gone. */
List *
source_tables_named(const char *stream, TableName name)
{
	return read_tables(3, (Datum[]){CStringGetTextDatum(stream),
									CStringGetTextDatum(name.schema),
									CStringGetTextDatum(name.name)});
}

static RecordedTable *
find_among(const List *tables, Oid oid)
{
	foreach_ptr (RecordedTable, table, tables)
		if (table->oid == oid)
			return table;
	return NULL;
}

/* Find the RecordedTable that has an OID, or NULL.  It is likely to have this name. */
RecordedTable *
source_table_find(const char *stream, TableName name, Oid oid)
{
	RecordedTable *table = find_among(source_tables_named(stream, name), oid);
	SqlResult result;

	if (table)
		return table;
	result =
		sql_run("SELECT schema_name, table_name FROM replapply.source_table WHERE stream = $1 AND source_oid = $2::oid",
				stream, oid_text(oid));
	if (result.nrows == 0)
		return NULL;
	return find_among(source_tables_named(stream, (TableName){result.rows[0][0],
															  result.rows[0][1]}),
					  oid);
}

/* Would the two be stored alike, apart from when they were read? */
bool
source_tables_equal(const RecordedTable *a, const RecordedTable *b)
{
	Relation rel = store_open("source_table", AccessShareLock);
	StoredRow first;
	StoredRow second;
	bool equal = true;

	scratch_begin("replapply recorded table");
	first = form_row("", a);
	second = form_row("", b);
	for (int i = 0; i < COLUMNS && equal; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);

		if (first.nulls[i] || second.nulls[i])
			equal = first.nulls[i] == second.nulls[i];
		else if (i != COL_READ_AT)
			equal = datumIsEqual(first.values[i], second.values[i],
								 column->attbyval, column->attlen);
	}
	scratch_end();
	RelationClose(rel);
	return equal;
}

/* Remove the tables that have these OIDs at the source. */
void
source_tables_delete(const char *stream, const List *oids)
{
	if (oids != NIL)
		sql_run("DELETE FROM replapply.source_table WHERE stream = $1 AND source_oid IN (SELECT unnest($2::oid[]))",
				stream, oids_text(oids));
}

/* Store RecordedTables, in place of any that have the same OIDs. */
void
source_tables_write(const char *stream, const List *tables)
{
	List *oids = NIL;

	foreach_ptr (const RecordedTable, table, tables)
		oids = lappend_oid(oids, table->oid);
	source_tables_delete(stream, oids);
	foreach_ptr (const RecordedTable, table, tables)
	{
		StoredRow row;

		scratch_begin("replapply recorded table");
		row = form_row(stream, table);
		store_insert("source_table", row.values, row.nulls);
		scratch_end();
	}
}

/* Read a record's header, which exists once the stream has been inspected. */
RecordHeader
record_header_read(const char *stream)
{
	Datum key = CStringGetTextDatum(stream);
	RecordHeader header = {0};
	StoreScan scan;

	store_scan_begin(&scan, "source_record", AccessShareLock, 1, &key);
	if (store_scan_next(&scan))
		header = (RecordHeader){true, text_array_items(scan.values[1]),
								DatumGetLSN(scan.values[2])};
	store_scan_end(&scan);
	return header;
}

/* Store a record's header. */
void
record_header_write(const char *stream, const List *scopes, XLogRecPtr read_at)
{
	Datum values[] = {CStringGetTextDatum(stream), text_array_of(scopes, 1),
					  LSNGetDatum(read_at)};
	bool nulls[lengthof(values)] = {0};
	StoreScan scan;

	store_scan_begin(&scan, "source_record", RowExclusiveLock, 1, values);
	(void) store_scan_next(&scan);
	store_scan_write(&scan, values, nulls);
	store_scan_end(&scan);
}

/* List the targets of the other streams that have a stream's conninfo. */
List *
source_tables_of_siblings(const char *stream)
{
	return sql_first_oids(
		sql_run("SELECT relation::oid FROM replapply.stream ours, replapply.stream s JOIN replapply.source_table ON stream = s.name"
				" WHERE ours.name = $1 AND s.name <> $1 AND s.options -> 'conninfo' = ours.options -> 'conninfo'"
				" AND relation IS NOT NULL AND NOT is_excluded",
				stream));
}
