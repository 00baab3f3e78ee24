/*
 * sequences.c
 *		repl_sync_sequences(): move sequences past the data and the source's
 *		own.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "api/args.h"
#include "source/attach.h"
#include "source/published.h"
#include "target/target.h"

PG_FUNCTION_INFO_V1(repl_sync_sequences);

/* The sequences owned by the columns of a table, or of the tables above it. */
#define OWNED_SQL \
	" FROM pg_depend d JOIN pg_sequence ON seqrelid = objid JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid" \
	" WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i')" \
	" AND refobjid IN (SELECT %1$s::regclass UNION SELECT relid FROM pg_partition_ancestors(%1$s::regclass))"

typedef struct OwnedSequence
{
	Oid relid;
	char *table;
	char *column;
	bool ascending;
	List *source_values;
} OwnedSequence;

/* Add the table's sequences to the list.  at_source has column and value. */
static List *
add_sequences(List *sequences, Oid table, StoreResult at_source)
{
	StoreResult owned =
		store_sql(psprintf("SELECT objid, refobjid::regclass, attname, seqincrement > 0" OWNED_SQL
						   " ORDER BY 1",
						   "$1::oid"),
				  oid_text(table));

	for (uint64 i = 0; i < owned.nrows; i++)
	{
		OwnedSequence *sequence = NULL;
		ListCell *cell;

		foreach (cell, sequences)
			if (((OwnedSequence *) lfirst(cell))->relid ==
				atooid(owned.rows[i][0]))
				sequence = lfirst(cell);
		if (sequence == NULL)
		{
			sequence = palloc(sizeof(OwnedSequence));
			*sequence =
				(OwnedSequence){atooid(owned.rows[i][0]), owned.rows[i][1],
								owned.rows[i][2], owned.rows[i][3][0] == 't'};
			sequences = lappend(sequences, sequence);
		}
		for (uint64 j = 0; j < at_source.nrows; j++)
			if (at_source.rows[j][1] &&
				names_match_loosely(at_source.rows[j][0], sequence->column))
				sequence->source_values =
					lappend(sequence->source_values, at_source.rows[j][1]);
	}
	return sequences;
}

/* The server hides a sequence that we may not read, so ask in a way that fails. */
static List *
sequences_of_published(const Stream *stream)
{
	Connection *connection = connection_open(stream);
	List *sequences = NIL;
	ListCell *cell;

	foreach (cell, published_tables(connection, stream, false))
	{
		const PublishedTable *table = lfirst(cell);
		StoreResult owned;

		if (!OidIsValid(table->target))
			continue;
		owned =
			connection_query(connection,
							 psprintf("SELECT attname, objid::regclass" OWNED_SQL,
									  quote_literal_cstr(
										  quote_qualified_identifier(table->schema,
																	 table->name))),
							 2);
		for (uint64 i = 0; i < owned.nrows; i++)
			owned.rows[i][1] =
				connection_query(connection,
								 psprintf("SELECT CASE WHEN is_called THEN last_value END FROM %s",
										  owned.rows[i][1]),
								 1)
					.rows[0][0];
		sequences = add_sequences(sequences, table->target, owned);
	}
	connection_close(connection);
	return sequences;
}

static List *
sequences_of_written(const Stream *stream)
{
	StoreResult tables =
		store_sql("SELECT relation::oid FROM replapply.counters() WHERE stream = $1 UNION SELECT relation::oid FROM replapply.table_options WHERE stream IN ($1, '') ORDER BY 1",
				  stream->name);
	List *sequences = NIL;

	for (uint64 i = 0; i < tables.nrows; i++)
		if (get_rel_name(atooid(tables.rows[i][0])))
			sequences = add_sequences(sequences, atooid(tables.rows[i][0]),
									  (StoreResult){0});
	return sequences;
}

/* Planning runs index expressions.  No policy may hide the greatest value. */
static void
enter_owner(Workspace *ws, Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);

	ws->user_security |= SECURITY_NOFORCE_RLS;
	owner_enter(ws, rel->rd_rel->relowner, RelationGetNamespace(rel));
	ws->user_security &= ~SECURITY_NOFORCE_RLS;
	relation_close(rel, NoLock);
	(void) set_config_option("row_security", "off", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
}

/* A sequence that is far enough on is left alone. */
static Datum
move_sequence(const OwnedSequence *sequence, bool *isnull)
{
	const char *name =
		quote_qualified_identifier(get_namespace_name(
									   get_rel_namespace(sequence->relid)),
								   get_rel_name(sequence->relid));
	StringInfoData sql;
	ListCell *cell;
	int64 value;
	Workspace ws;

	initStringInfo(&sql);
	appendStringInfo(&sql,
					 "SELECT CASE WHEN past OPERATOR(pg_catalog.%s) last_value THEN pg_catalog.setval(%u, past) WHEN is_called THEN last_value END FROM %s, (SELECT %s(pg_catalog.%s(%s)::bigint",
					 sequence->ascending ? ">=" : "<=", sequence->relid, name,
					 sequence->ascending ? "greatest" : "least",
					 sequence->ascending ? "max" : "min",
					 quote_identifier(sequence->column));
	foreach (cell, sequence->source_values)
		appendStringInfo(&sql, ", %s::bigint", quote_literal_cstr(lfirst(cell)));
	appendStringInfo(&sql, ") FROM %s) data (past)", sequence->table);

	workspace_init(&ws, true);
	enter_owner(&ws, sequence->relid);
	SPI_connect();
	(void) SPI_execute(sql.data, false, 1);
	value = DatumGetInt64(
		SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, isnull));
	SPI_finish();
	owner_leave(&ws);
	return Int64GetDatum(value);
}

Datum
repl_sync_sequences(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const Stream *stream = stream_get(stream_argument(fcinfo, 0));
	bool has_source = stream->options.value[OPT_CONNINFO] != NULL;
	ListCell *cell;

	stream_require_owner(stream);
	PreventCommandIfReadOnly("repl_sync_sequences()");
	if (has_source)
		source_require_attached(stream);
	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, has_source ? sequences_of_published(stream) :
								sequences_of_written(stream))
	{
		const OwnedSequence *sequence = lfirst(cell);
		bool nulls[2] = {0};
		Datum values[] = {ObjectIdGetDatum(sequence->relid),
						  move_sequence(sequence, &nulls[1])};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
