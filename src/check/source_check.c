/*
 * source_check.c
 *		Check a stream's source, and its tables against ours.
 */
#include "postgres.h"

#include "parser/parse_coerce.h"

#include "check/check.h"
#include "source/attach.h"

/* clang-format off */

/* For each column: its base type, and whether every leaf logs its old value. */
#define COLUMNS_SQL \
	"WITH identity (names) AS MATERIALIZED (SELECT DISTINCT array(" \
	"  SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid" \
	"   AND attnum = ANY (indkey[0:indnkeyatts - 1])" \
	"  WHERE indexrelid = leaf.index AND attrelid = part.relid)" \
	" FROM " DESCRIBED_PARTS_SQL "," \
	" LATERAL (SELECT pg_get_replica_identity_index(oid) FROM pg_class" \
	"  WHERE oid = part.relid AND relkind = 'r' AND relreplident <> 'f'" \
	"  OFFSET 0) leaf (index))" \
	" SELECT attname, t.*, format_type(atttypid, atttypmod)," \
	" NOT EXISTS (SELECT FROM identity WHERE attname <> ALL (names)), attgenerated <> ''" \
	" FROM pg_attribute, LATERAL (" \
	"  SELECT coalesce(nullif(typbasetype, 0), oid), greatest(atttypmod, typtypmod)" \
	"  FROM pg_type WHERE oid = atttypid OFFSET 0) t" \
	" WHERE attrelid = described.oid AND attnum > 0 AND NOT attisdropped" \
	" ORDER BY attnum"

#define SENDS_OLD_ROWS_SQL \
	"SELECT 1 FROM pg_publication" \
	" WHERE pubname = ANY (%s) AND (pubupdate OR pubdelete)"

#define SLOT_SQL \
	"SELECT kept::bigint, pg_size_pretty(kept), wal_status = 'unreserved'" \
	" FROM pg_replication_slots, pg_wal_lsn_diff('%X/%X', restart_lsn) kept" \
	" WHERE slot_name = %s"

/* clang-format on */

enum
{
	COL_NAME,
	COL_TYPE,
	COL_TYPMOD,
	COL_TYPE_NAME,
	COL_LOGGED,
	COL_GENERATED,
	COLUMNS
};

static void
check_slot(Checker *checker, Connection *connection, const SourceInfo *source)
{
	const char *slot = stream_slot(checker->stream);
	SqlResult kept = connection_query(connection, 3, SLOT_SQL,
									  LSN_FORMAT_ARGS(source->flushed),
									  quote_literal_cstr(slot));

	if (kept.nrows > 0 && kept.rows[0][0] &&
		(strtoi64(kept.rows[0][0], NULL, 10) > checker->max_slot_wal ||
		 kept.rows[0][2][0] == 't'))
		found_warning(checker, InvalidOid,
					  "See repl_stat_streams, and start or mend the stream before the source runs out of space or drops the WAL.",
					  "slot \"%s\" holds %s of WAL at the source", slot,
					  kept.rows[0][1]);
}

/*
 * Check the stream's source and slot, and note in the Checker, which is the
 * argument, what the source publishes.
 */
void
check_source(void *arg)
{
	Checker *checker = arg;
	const Stream *stream = checker->stream;
	Connection *connection;
	SourceInfo source;
	List *published;

	source_require_attached(stream);
	connection = connection_open(stream);
	source = source_inspect(connection, stream,
							slot_inspect(connection, stream_slot(stream)));
	published = published_tables(connection, stream, false);
	checker->sends_old_rows = connection_query(connection, 1, SENDS_OLD_ROWS_SQL,
											   publications_array(stream))
								  .nrows > 0;
	checker->source_tables =
		describe_published(connection, published, COLUMNS_SQL, COLUMNS);
	checker->connection = connection;

	check_slot(checker, connection, &source);
	source_check_continuity(stream, &source);
	source_check_publications(stream, &source);
	checker->is_continuous = true;
	foreach_ptr (const PublishedTable, table, published)
		published_check_columns(stream, table);
}

static int
integer_digits(Oid type)
{
	return type == INT2OID ? 5 :
		   type == INT4OID ? 10 :
		   type == INT8OID ? 19 :
							 0;
}

/* A numeric typmod holds the precision, and a scale that may be negative. */
static int
numeric_scale_of(int32 typmod)
{
	return (((typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024;
}

static int
numeric_digits_of(int32 typmod)
{
	return ((typmod - VARHDRSZ) >> 16) - numeric_scale_of(typmod);
}

/* Could the column refuse or round a value of the source's type? */
static bool
is_narrower(const Column *column, Oid type, int32 typmod)
{
	Oid ours = column->base_type;
	int32 limit = column->base_typmod;
	bool is_string = ours == TEXTOID || ours == VARCHAROID || ours == BPCHAROID;

	/* The OIDs of users' types mean nothing here. */
	if (type >= FirstGenbkiObjectId || (is_string && limit < 0))
		return false;
	if (is_string)
		return (type != VARCHAROID && type != BPCHAROID) || typmod < 0 ||
			   typmod > limit;
	if (ours == NUMERICOID && limit >= 0 && type != NUMERICOID)
		return integer_digits(type) == 0 ||
			   integer_digits(type) > numeric_digits_of(limit);
	if (ours == NUMERICOID && limit >= 0)
		return typmod < 0 ||
			   numeric_digits_of(typmod) > numeric_digits_of(limit) ||
			   numeric_scale_of(typmod) > numeric_scale_of(limit);
	if (ours == type)
		return limit >= 0 && (typmod < 0 || typmod > limit);
	if (ours == FLOAT4OID || ours == FLOAT8OID)
		return !(type == INT2OID ||
				 (ours == FLOAT8OID && (type == INT4OID || type == FLOAT4OID)));
	return ours != NUMERICOID ?
			   !can_coerce_type(1, &type, &ours, COERCION_IMPLICIT) :
			   integer_digits(type) == 0 && type != FLOAT4OID &&
				   type != FLOAT8OID;
}

/* Would the column keep a time as the zone of the source's session shows it? */
static bool
keeps_source_zone(const Column *column, Oid type)
{
	Oid ours = column->base_type;

	if (type == TIMESTAMPTZOID)
		return ours != TIMESTAMPTZOID && ours != TIMESTAMPOID && ours != DATEOID;
	return (type == TIMESTAMPTZARRAYOID || type == TSTZRANGEOID ||
			type == TSTZMULTIRANGEOID) &&
		   ours != type;
}

/*
 * Check the source's columns against ours, and return the names of those whose
 * old values it logs.  For each of the target's columns, sent[] is set if the
 * source sends it, and logged[] if its old value too.
 */
static List *
check_columns(Checker *checker, const DescribedTable *source, Target *target,
			  bool *sent, bool *logged)
{
	List *identity = NIL;

	foreach_ptr (SqlValue, row, source->rows)
	{
		int column = target_map_field(target, row[COL_NAME]);
		bool is_published =
			match_name(row[COL_NAME], source->table->columns) >= 0;

		if (row[COL_LOGGED][0] == 't')
			identity = lappend(identity, row[COL_NAME]);
		if (!is_published && column >= 0 && row[COL_GENERATED][0] == 't')
			found_warning(checker, target->relid,
						  "Make the column generated here too, or compute it with column_map, and then load the table.",
						  "column \"%s\" is generated at the source, which does not send it, and plain here",
						  row[COL_NAME]);
		if (!is_published || column == DROPPED_FIELD)
			continue;
		checker->sends_oids |= atooid(row[COL_TYPE]) == OIDOID;
		if (column == UNKNOWN_FIELD)
		{
			found_error(checker, target->relid, UNKNOWN_COLUMN_HINT,
						"source column \"%s\" is missing here", row[COL_NAME]);
			continue;
		}
		sent[column] = true;
		logged[column] = row[COL_LOGGED][0] == 't';
		if (keeps_source_zone(&target->columns[column], atooid(row[COL_TYPE])))
			found_warning(checker, target->relid,
						  psprintf("Give the column the source's type, or map it to %s::%s with column_map. Then run repl_refresh().",
								   quote_identifier(row[COL_NAME]),
								   row[COL_TYPE_NAME]),
						  "column \"%s\" is not %s here, so its values depend on the source's TimeZone",
						  row[COL_NAME], row[COL_TYPE_NAME]);
		else if (is_narrower(&target->columns[column], atooid(row[COL_TYPE]),
							 pg_strtoint32(row[COL_TYPMOD])))
			found_warning(checker, target->relid,
						  "Give the column the source's type, and then run repl_refresh(), since values may have been rounded.",
						  "column \"%s\" is %s, narrower than the source's %s",
						  row[COL_NAME],
						  format_type_with_typemod(target->columns[column]
													   .attr->atttypid,
												   target->columns[column]
													   .attr->atttypmod),
						  row[COL_TYPE_NAME]);
	}
	return identity;
}

/* Why the column's old value is needed, or NULL. */
static const char *
use_of_old_value(const Target *target, const Rules *rules, int column)
{
	if (target->nkey == 0)
		return "the table has no key here";
	if (target->columns[column].is_key)
		return "it is part of the key here";
	if (rules->is_delta[column])
		return "it is a delta column, which needs a before image";
	if (rules->options->value[OPT_COMPARE_COLUMNS] && rules->is_compared[column])
		return "it is in compare_columns";
	return NULL;
}

static void
found_unlogged(Checker *checker, const PublishedTable *table,
			   const char *column, const char *use)
{
	found_error(checker, table->target,
				psprintf(table->partitioned ?
							 "Set REPLICA IDENTITY FULL on %s and on each of its partitions at the source. If a change logged before that stops the stream, run repl_refresh()." :
							 "Run ALTER TABLE %s REPLICA IDENTITY FULL at the source. If a change logged before that stops the stream, run repl_refresh().",
						 quote_qualified_identifier(table->schema, table->name)),
				"the source's replica identity leaves out column \"%s\", but %s",
				column, use);
}

/*
 * Check that the source sends the columns that an expression reads.  Unless
 * use is NULL, it says why their old values are needed too.
 */
static void
check_inputs(Checker *checker, const PublishedTable *table,
			 const List *identity, const Expression *expression, const char *use)
{
	foreach_ptr (const String, input, expression_input_names(expression))
	{
		const char *name = input->sval;

		if (match_name(name, table->columns) < 0)
			found_error(checker, table->target,
						"If the column was renamed, correct the expression with repl_set_table(). Otherwise publish the column, and then run repl_refresh().",
						"the source lacks column \"%s\", which the %s reads",
						name, expression->what);
		else if (use && match_name(name, identity) < 0)
		{
			found_unlogged(checker, table, name,
						   psprintf("the %s reads it, and %s", expression->what,
									use));
			use = NULL; /* one such finding will do */
		}
	}
}

static void
check_expressions(Checker *checker, const PublishedTable *table,
				  const Target *target, const Rules *rules,
				  const List *identity, bool changes_rows)
{
	for (int i = 0; i < target->ncolumns; i++)
		if (target->columns[i].mapping)
			check_inputs(checker, table, identity, target->columns[i].mapping,
						 changes_rows && !target->columns[i].is_uncompared ?
							 use_of_old_value(target, rules, i) :
							 NULL);
	if (target->filter)
		check_inputs(checker, table, identity, target->filter,
					 changes_rows &&
							 !expression_reads_only_local(target->filter) ?
						 "not all of its columns are replicated here" :
						 NULL);
}

/* Check that a published table gives its target all that applying needs. */
void
check_source_table(Checker *checker, const DescribedTable *source,
				   Target *target, const Rules *rules)
{
	bool *sent = palloc0(target->ncolumns);
	bool *logged = palloc0(target->ncolumns);
	const PublishedTable *table = source->table;
	bool changes_rows = checker->sends_old_rows;
	List *identity = check_columns(checker, source, target, sent, logged);

	check_expressions(checker, table, target, rules, identity, changes_rows);
	for (int i = 0; i < target->ncolumns; i++)
	{
		const Column *column = &target->columns[i];
		const char *use = use_of_old_value(target, rules, i);

		if (!column->name || column->is_mapped)
			continue;
		if (!sent[i] && column->is_key && changes_rows)
			found_error(checker, target->relid,
						"If it was renamed at the source, rename it here too. Otherwise set key_columns to columns that are unique at the source.",
						"the source lacks key column \"%s\"", column->name);
		else if (!sent[i] &&
				 TupleDescAttr(RelationGetDescr(target->open->rel), i)->attnotnull &&
				 !column->attr->atthasdef && !column->attr->attidentity)
			found_error(checker, target->relid,
						"If it was renamed or dropped at the source, do the same here. If only this table has it, give it a default, or compute it with column_map.",
						"the source lacks column \"%s\", which is NOT NULL and has no default",
						column->name);
		else if (sent[i] && !logged[i] && use && changes_rows)
		{
			found_unlogged(checker, table, column->name, use);
			changes_rows = false; /* one such finding will do */
		}
	}
}
