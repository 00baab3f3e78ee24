/*
 * table_options.c
 *		The options and the state of each table on each stream.
 *
 * These are the rows of replapply.table_options.  Every write to it makes each
 * session read all of its streams again; see extension.c.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/pg_lsn.h"

#include "catalog/position.h"
#include "catalog/store.h"
#include "catalog/table_options.h"

enum
{
	COL_STREAM,
	COL_RELATION,
	COL_OPTIONS,
	COL_LOADED_UNTIL,
	COL_IGNORED_HERE
};

/* List the TableOptions that are stored for a stream, or for EVERY_STREAM. */
List *
table_options_read(const char *stream)
{
	Datum key = CStringGetTextDatum(stream);
	List *tables = NIL;
	StoreScan scan;

	store_scan_begin(&scan, "table_options", AccessShareLock, 1, &key);
	while (store_scan_next(&scan))
	{
		TableOptions *table = palloc(sizeof(TableOptions));
		Options *options = &table->options;
		Datum *names = NULL;
		int nnames = 0;

		table->relid = DatumGetObjectId(scan.values[COL_RELATION]);
		options_parse(DatumGetJsonbPCopy(scan.values[COL_OPTIONS]), options);
		if (!scan.nulls[COL_LOADED_UNTIL])
			options->loaded_until =
				position_of_number(POSITION_LSN,
								   DatumGetLSN(scan.values[COL_LOADED_UNTIL]));
		if (!scan.nulls[COL_IGNORED_HERE])
			deconstruct_array(DatumGetArrayTypeP(scan.values[COL_IGNORED_HERE]),
							  TEXTOID, -1, false, TYPALIGN_INT, &names, NULL,
							  &nnames);
		for (int i = 0; i < nnames; i++)
			options->ignored_here =
				lappend(options->ignored_here, TextDatumGetCString(names[i]));
		tables = lappend(tables, table);
	}
	store_scan_end(&scan);
	return tables;
}

/*
 * Change a table's stored options.  removed is an array of names and added is
 * a JSON object, both as text.
 */
void
table_options_edit(const char *stream, Oid relid, const char *removed,
				   const char *added)
{
	sql_run("INSERT INTO replapply.table_options AS t VALUES ($1, $2::oid, $4::jsonb)"
			" ON CONFLICT (stream, relation) DO UPDATE SET options = (t.options - $3::text[]) || excluded.options",
			stream, oid_text(relid), removed, added);

	/* Remember which ignored columns exist, so as to notice a rename. */
	sql_run("UPDATE replapply.table_options SET ignored_here = (SELECT array_agg(attname::text) FROM pg_attribute"
			" WHERE attrelid = relation AND attnum > 0 AND lower(attname) IN (SELECT lower(jsonb_array_elements_text(options -> 'ignore_columns'))))"
			" WHERE stream = $1 AND relation = $2::oid AND ($4::jsonb ? 'ignore_columns' OR 'ignore_columns' = ANY ($3::text[]))",
			stream, oid_text(relid), removed, added);
	sql_run("DELETE FROM replapply.table_options WHERE stream = $1 AND relation = $2::oid AND options = '{}' AND loaded_until IS NULL",
			stream, oid_text(relid));
}

/*
 * Store the boundary of a refresh for the tables that it has loaded.  Their
 * partitions lose any boundary of their own, and so inherit this one.
 */
void
table_boundaries_set(const char *stream, const List *relids, XLogRecPtr boundary)
{
	StringInfoData oids;

	initStringInfo(&oids);
	foreach_oid (relid, relids)
		appendStringInfo(&oids, "%s%u", oids.len > 0 ? "," : "", relid);
	sql_run("UPDATE replapply.table_options SET loaded_until = NULL WHERE stream = $1"
			" AND relation = ANY (ARRAY(SELECT relid FROM unnest(string_to_array($2, ',')::oid[]) root, pg_partition_tree(root)))",
			stream, oids.data);
	sql_run("INSERT INTO replapply.table_options SELECT $1, unnest(string_to_array($2, ',')::oid[]), '{}', $3::pg_lsn"
			" ON CONFLICT (stream, relation) DO UPDATE SET loaded_until = excluded.loaded_until",
			stream, oids.data, psprintf("%X/%X", LSN_FORMAT_ARGS(boundary)));
}

/* Remove a stream's boundaries after an LSN; all, for InvalidXLogRecPtr. */
void
table_boundaries_forget(const char *stream, XLogRecPtr after)
{
	sql_run("UPDATE replapply.table_options SET loaded_until = NULL WHERE stream = $1 AND loaded_until > $2::pg_lsn",
			stream, psprintf("%X/%X", LSN_FORMAT_ARGS(after)));
}
