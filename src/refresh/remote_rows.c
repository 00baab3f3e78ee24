/*
 * remote_rows.c
 *		The rows of published tables, from the text that COPY TO writes.
 */
#include "postgres.h"

#include "refresh/reconcile.h"

typedef struct SnapshotRows
{
	RowSource source; /* must be first */
	SourceSnapshot *snapshot;
	List *tables;
	const char *order_by;
	int next_table;
	const PublishedTable *table; /* being read, if any */
	Span *names;				 /* of its columns */
	int ncolumns;
	MemoryContext context;
} SnapshotRows;

/* COPY TO uses no other escapes than these, and never a numeric one. */
static int
unescape(char *text, int len)
{
	static const char letters[] = "bfnrtv";
	static const char controls[] = "\b\f\n\r\t\v";
	int kept = 0;

	for (int i = 0; i < len; i++)
	{
		const char *letter =
			text[i] == '\\' && ++i < len ? strchr(letters, text[i]) : NULL;

		if (letter)
			text[kept++] = controls[letter - letters];
		else
			text[kept++] = text[i];
	}
	return kept;
}

static void
split_line(const SnapshotRows *rows, Span line, Image *row)
{
	char *next = pnstrdup(line.data, line.len);
	char *end = next + line.len;
	bool has_escapes = memchr(next, '\\', line.len) != NULL;

	*row = (Image){palloc(rows->ncolumns * sizeof(Field)), rows->ncolumns,
				   ABSENT_LACKING};
	for (int i = 0; i < rows->ncolumns; i++)
	{
		char *tab = next <= end ? memchr(next, '\t', end - next) : NULL;
		Field *field = &row->fields[i];

		if (next > end || (tab == NULL) != (i == rows->ncolumns - 1))
			ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					errmsg("source sent a row that does not have %d columns",
						   rows->ncolumns));
		*field = (Field){rows->names[i],
						 {next, (int) ((tab ? tab : end) - next)},
						 VALUE_TEXT};
		next += field->value.len + 1;
		if (has_escapes && span_is(field->value, "\\N"))
			*field = (Field){rows->names[i], .kind = VALUE_NULL};
		else if (has_escapes)
			field->value.len = unescape(unconstify(char *, field->value.data),
										field->value.len);
	}
}

static void
start_table(SnapshotRows *rows, const PublishedTable *table)
{
	rows->ncolumns = list_length(table->columns);
	rows->names =
		MemoryContextAlloc(rows->context, rows->ncolumns * sizeof(Span));
	for (int i = 0; i < rows->ncolumns; i++)
		rows->names[i] = span_of(list_nth(table->columns, i));
	rows->table = table;
	rows->source.table =
		memcpy(MemoryContextAlloc(rows->context, sizeof(TableName)),
			   &(TableName){table->schema, table->name}, sizeof(TableName));
	table_copy_begin(rows->snapshot->connection, table, rows->order_by);
}

static bool
next_row(RowSource *source, Image *row)
{
	SnapshotRows *rows = (SnapshotRows *) source;
	Span line;

	while (rows->table == NULL ||
		   !connection_next_line(rows->snapshot->connection, &line))
	{
		if (rows->table)
			table_copy_end(rows->snapshot->connection, rows->table);
		rows->table = NULL;
		if (rows->next_table == list_length(rows->tables))
			return false;
		start_table(rows, list_nth(rows->tables, rows->next_table++));
	}
	split_line(rows, line, row);
	return true;
}

/* Read the published tables one after another, as of the snapshot. */
RowSource *
rows_of_snapshot(SourceSnapshot *snapshot, List *tables, const char *order_by)
{
	SnapshotRows *rows =
		palloc_copy((SnapshotRows){{next_row},
								   snapshot,
								   tables,
								   order_by,
								   .context = CurrentMemoryContext});

	return &rows->source;
}
