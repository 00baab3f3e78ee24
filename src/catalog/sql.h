/*
 * sql.h
 *		Run SQL in this database, mostly as the extension's owner.
 */
#ifndef REPLAPPLY_CATALOG_SQL_H
#define REPLAPPLY_CATALOG_SQL_H

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "common.h"

/* A value as text, or NULL. */
typedef char *SqlValue;

/* The result of a statement. */
typedef struct SqlResult
{
	uint64 nrows; /* returned or written */
	SqlValue **rows;
} SqlResult;

extern SqlResult sql_run_array(const char *sql, int nargs,
							   const char *const *args);
extern void sql_run_as_caller(const char *sql);
extern List *sql_first_texts(SqlResult result);
extern List *sql_first_oids(SqlResult result);
extern char *oids_text(const List *oids);
extern char *quote_list(const List *strings, char *(*quote)(const char *string));

/* Run a statement that has at least one parameter; see sql_run_array(). */
#define sql_run(sql, ...) \
	sql_run_array(sql, lengthof(((const char *const[]){__VA_ARGS__})), \
				  (const char *const[]){__VA_ARGS__})

/* Does a statement return or write any row? */
#define sql_any(...) (sql_run(__VA_ARGS__).nrows > 0)

/* The first value of a result; NULL if it has no row. */
static inline char *
sql_first_value(SqlResult result)
{
	return result.nrows > 0 ? result.rows[0][0] : NULL;
}

static inline char *
oid_text(Oid oid)
{
	return psprintf("%u", oid);
}

static inline char *
int64_text(int64 number)
{
	return psprintf(INT64_FORMAT, number);
}

/* Set a column of a tuple that is being formed to a string, or to NULL. */
static inline void
set_text(Datum *values, bool *nulls, int column, const char *string)
{
	nulls[column] = string == NULL;
	values[column] = string ? CStringGetTextDatum(string) : (Datum) 0;
}

/* Likewise for a timestamptz, where 0 stands for NULL. */
static inline void
set_time(Datum *values, bool *nulls, int column, TimestampTz time)
{
	nulls[column] = time == 0;
	values[column] = TimestampTzGetDatum(time);
}

#endif
