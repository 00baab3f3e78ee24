/*
 * sql.c
 *		Run SQL in this database, mostly as the extension's owner.
 *
 * Any folder may use this to query the server's catalogs.  Statements on our
 * own tables belong in catalog/, in the file of the table.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "catalog/sql.h"

static char ***
copy_rows(MemoryContext context)
{
	MemoryContext previous = MemoryContextSwitchTo(context);
	TupleDesc desc = SPI_tuptable->tupdesc;
	char ***rows = palloc(SPI_processed * sizeof(char **));

	for (uint64 row = 0; row < SPI_processed; row++)
	{
		rows[row] = palloc(desc->natts * sizeof(char *));
		for (int i = 0; i < desc->natts; i++)
			rows[row][i] = SPI_getvalue(SPI_tuptable->vals[row], desc, i + 1);
	}
	MemoryContextSwitchTo(previous);
	return rows;
}

/*
 * Run a statement as the extension's owner, with a safe search_path.  Each
 * argument is text, or NULL.  The statement sees the latest committed rows,
 * whatever the isolation level.
 */
SqlResult
sql_run_array(const char *sql, int nargs, const char *const *args)
{
	MemoryContext caller_context = CurrentMemoryContext;
	SqlResult result = {0};
	Oid caller;
	int security;
	int guc_level;
	Oid *types;
	Datum *values;
	char *nulls;
	int status;

	GetUserIdAndSecContext(&caller, &security);
	SetUserIdAndSecContext(extension_owner(),
						   security | SECURITY_LOCAL_USERID_CHANGE |
							   SECURITY_RESTRICTED_OPERATION);
	guc_level = NewGUCNestLevel();
	(void) set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET,
							 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);

	/* Queries on catalogs are costed far above their work. */
	(void) set_config_option("jit", "off", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	SPI_connect();

	types = palloc(nargs * sizeof(Oid));
	values = palloc(nargs * sizeof(Datum));
	nulls = palloc(nargs);
	for (int i = 0; i < nargs; i++)
	{
		types[i] = TEXTOID;
		values[i] = args[i] ? CStringGetTextDatum(args[i]) : (Datum) 0;
		nulls[i] = args[i] ? ' ' : 'n';
	}
	status = SPI_execute_snapshot(SPI_prepare(sql, nargs, types), values, nulls,
								  GetLatestSnapshot(), InvalidSnapshot, false,
								  true, 0);
	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", sql,
			 SPI_result_code_string(status));
	result.nrows = SPI_processed;
	if (SPI_tuptable)
		result.rows = copy_rows(caller_context);

	SPI_finish();
	AtEOXact_GUC(false, guc_level);
	SetUserIdAndSecContext(caller, security);
	return result;
}

/* List the strings in a result's first column. */
List *
sql_first_texts(SqlResult result)
{
	List *texts = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
		texts = lappend(texts, result.rows[i][0]);
	return texts;
}

/* List the OIDs in a result's first column, which has no NULL. */
List *
sql_first_oids(SqlResult result)
{
	List *oids = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
		oids = lappend_oid(oids, atooid(result.rows[i][0]));
	return oids;
}

/* Write a list of OIDs as the text of an array. */
char *
oids_text(const List *oids)
{
	StringInfoData items;

	initStringInfo(&items);
	foreach_oid (oid, oids)
		appendStringInfo(&items, "%s%u", items.len > 0 ? "," : "", oid);
	return psprintf("{%s}", items.data);
}

/* Quote each of a list's strings, and join them with commas. */
char *
quote_list(const List *strings, char *(*quote)(const char *string))
{
	StringInfoData list;

	initStringInfo(&list);
	foreach_ptr (const char, string, strings)
		appendStringInfo(&list, "%s%s", list.len > 0 ? ", " : "", quote(string));
	return list.data;
}

/* Run a statement as the current user, under the session's settings. */
void
sql_run_as_caller(const char *sql)
{
	SPI_connect();
	if (SPI_execute(sql, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	SPI_finish();
}
