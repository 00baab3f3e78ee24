/*
 * local_rows.c
 *		The rows of a local query, run as the caller.
 *
 * Values go through their text form, as they would from any source.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "parser/parser.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "refresh/reconcile.h"

#define ROWS_PER_FETCH 100

typedef struct QueryRows
{
	RowSource source; /* must be first */
	char *cursor;
	int ncolumns;
	Field *columns; /* names and types */
	FmgrInfo *outputs;
	MemoryContext fetched_context;
	char **fetched;
	int nfetched;
	int next;
} QueryRows;

static void
report_order_by(const char *order_by)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid order_by \"%s\"", order_by),
			errhint(
				"List column names, each with ASC or DESC if you like, separated by commas."));
}

/*
 * Turn a user's order_by into a clause.  Only its column names get into the
 * query.
 */
char *
order_by_clause(const char *order_by)
{
	static const char *const directions[] =
		{[SORTBY_DEFAULT] = "", [SORTBY_ASC] = "", [SORTBY_DESC] = " DESC"};
	static const char *const nulls[] = {[SORTBY_NULLS_DEFAULT] = "",
										[SORTBY_NULLS_FIRST] = " NULLS FIRST",
										[SORTBY_NULLS_LAST] = " NULLS LAST"};
	char *clause = NULL;
	List *statements;
	SelectStmt *select;

	if (order_by == NULL || order_by[strspn(order_by, " \t\r\n")] == '\0')
		return "";
	statements =
		raw_parser(psprintf("SELECT ORDER BY %s", order_by), RAW_PARSE_DEFAULT);
	select = (SelectStmt *) linitial_node(RawStmt, statements)->stmt;
	if (list_length(statements) != 1 || select->limitCount ||
		select->limitOffset || select->lockingClause)
		report_order_by(order_by);

	foreach_ptr (SortBy, item, select->sortClause)
	{
		ColumnRef *column = (ColumnRef *) item->node;

		if (!IsA(column, ColumnRef) || list_length(column->fields) != 1 ||
			item->sortby_dir == SORTBY_USING)
			report_order_by(order_by);
		clause =
			psprintf("%s %s%s%s", clause ? psprintf("%s,", clause) : "ORDER BY",
					 quote_identifier(strVal(linitial(column->fields))),
					 directions[item->sortby_dir], nulls[item->sortby_nulls]);
	}
	return clause;
}

static void
convert_rows(QueryRows *rows)
{
	int guc_level = NewGUCNestLevel();

	MemoryContextReset(rows->fetched_context);
	MemoryContextSwitchTo(rows->fetched_context);
	pin_value_settings();
	rows->nfetched = (int) SPI_processed;
	rows->fetched = palloc(sizeof(char *) * rows->nfetched * rows->ncolumns);
	for (int i = 0; i < rows->nfetched * rows->ncolumns; i++)
	{
		int column = i % rows->ncolumns;
		bool isnull;
		Datum value = SPI_getbinval(SPI_tuptable->vals[i / rows->ncolumns],
									SPI_tuptable->tupdesc, column + 1, &isnull);

		rows->fetched[i] =
			isnull ? NULL : OutputFunctionCall(&rows->outputs[column], value);
	}
	AtEOXact_GUC(false, guc_level);
}

static void
fetch_rows(QueryRows *rows)
{
	Portal cursor;

	SPI_connect();
	cursor = SPI_cursor_find(rows->cursor);
	if (cursor == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_CURSOR),
				errmsg("cursor of the refresh has been closed"));
	SPI_cursor_fetch(cursor, true, ROWS_PER_FETCH);
	convert_rows(rows);
	if (rows->nfetched == 0)
		SPI_cursor_close(cursor);
	SPI_finish();
	rows->next = 0;
}

static bool
next_row(RowSource *source, Image *row)
{
	QueryRows *rows = (QueryRows *) source;

	if (rows->next == rows->nfetched)
		fetch_rows(rows);
	if (rows->nfetched == 0)
		return false;

	*row = (Image){palloc(rows->ncolumns * sizeof(Field)), rows->ncolumns,
				   ABSENT_LACKING};
	for (int i = 0; i < rows->ncolumns; i++)
	{
		const char *value = rows->fetched[rows->next * rows->ncolumns + i];

		row->fields[i] = rows->columns[i];
		if (value)
		{
			row->fields[i].kind = VALUE_TEXT;
			row->fields[i].value = span_of(pstrdup(value));
		}
	}
	rows->next++;
	return true;
}

static void
describe_columns(QueryRows *rows, TupleDesc desc)
{
	rows->ncolumns = desc->natts;
	rows->columns = palloc(desc->natts * sizeof(Field));
	rows->outputs = palloc(desc->natts * sizeof(FmgrInfo));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);
		Oid function;
		bool varlena;

		rows->columns[i] = (Field){span_of(pstrdup(NameStr(attr->attname))),
								   .kind = VALUE_NULL, .type = attr->atttypid};
		getTypeOutputInfo(attr->atttypid, &function, &varlena);
		fmgr_info(function, &rows->outputs[i]);
	}
}

/* Read the rows of a query.  order_by is a clause from order_by_clause(). */
RowSource *
rows_of_query(const char *query, const char *order_by)
{
	MemoryContext context = CurrentMemoryContext;
	QueryRows *rows = palloc0(sizeof(QueryRows));
	List *statements = raw_parser(query, RAW_PARSE_DEFAULT);
	RawStmt *statement = statements ? linitial(statements) : NULL;
	Portal cursor;

	if (list_length(statements) != 1 || !IsA(statement->stmt, SelectStmt) ||
		((SelectStmt *) statement->stmt)->intoClause)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("query must be a single SELECT"));
	if (order_by[0] != '\0')
		query = psprintf("SELECT * FROM (%.*s\n) source %s",
						 statement->stmt_len ? statement->stmt_len :
											   (int) strlen(query),
						 query + statement->stmt_location, order_by);

	rows->source.next = next_row;
	rows->fetched_context = context_create(context, "replapply fetched rows");
	SPI_connect();
	cursor = SPI_cursor_open_with_args(NULL, query, 0, NULL, NULL, NULL, false,
									   CURSOR_OPT_NO_SCROLL);
	MemoryContextSwitchTo(context);
	rows->cursor = pstrdup(cursor->name);
	describe_columns(rows, cursor->tupDesc);
	SPI_finish();
	return &rows->source;
}
