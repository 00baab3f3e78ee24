/*
 * sequence_find.c
 *		Find the sequences of a stream's tables, and those of its source that
 *		feed the same columns.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "refresh/sequences.h"
#include "source/published.h"
#include "subtransaction.h"
#include "bind/bind.h"

/* clang-format off */

/*
 * For a FROM clause: each column of the relation member.relid, with each
 * sequence that it owns or that its default names.  A column with no default
 * has its domain's.
 */
#define COLUMN_SEQUENCES_SQL \
	"LATERAL (SELECT attname, atttypid, link.*," \
	"  (SELECT adbin FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum)" \
	" FROM pg_attribute, LATERAL (" \
	"  SELECT relid AS sequence, bool_or(owns) AS owns, NOT bool_and(owns) AS is_named" \
	"  FROM (SELECT objid, true FROM pg_depend" \
	"    WHERE refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum" \
	"     AND classid = 'pg_class'::regclass AND deptype IN ('a', 'i')" \
	"   UNION ALL SELECT refobjid, false FROM pg_depend" \
	"    WHERE classid = CASE WHEN atthasdef THEN 'pg_attrdef'::regclass ELSE 'pg_type' END" \
	"     AND objid = coalesce((SELECT oid FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum), atttypid)" \
	"     AND refclassid = 'pg_class'::regclass) d (relid, owns)" \
	"  WHERE (SELECT relkind FROM pg_class WHERE oid = relid) = 'S' GROUP BY relid) link" \
	" WHERE attrelid = member.relid AND attnum > 0 AND NOT attisdropped OFFSET 0) col"

/* A default that is a call of nextval(), with nothing but casts around it. */
#define PLAIN_DEFAULT_PATTERN \
	"$re$^[(]*nextval[(]'([^']|'')*'::regclass[)]([)]+::[^-+*/%|<>&#]+)?$$re$"

#define LOCAL_COLUMNS_SQL \
	"SELECT member.relid, attname, sequence, owns, is_named AND" \
	" coalesce(pg_get_expr(adbin, member.relid)," \
	"  (SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE oid = atttypid))" \
	" !~ " PLAIN_DEFAULT_PATTERN \
	" FROM (SELECT oid FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'f')" \
	"  AND relnamespace NOT IN ('pg_catalog'::regnamespace, $1::regnamespace)" \
	"  AND NOT pg_is_other_temp_schema(relnamespace)) member (relid), " \
	COLUMN_SEQUENCES_SQL

/* A table's rows may have been inserted above it, or into a partition. */
#define SOURCE_COLUMNS_SQL \
	"SELECT DISTINCT attname, sequence, s.*" \
	" FROM (SELECT relid FROM " DESCRIBED_PARTS_SQL \
	"  UNION SELECT relid FROM pg_partition_ancestors(described.oid)) member, " \
	COLUMN_SEQUENCES_SQL "," \
	" LATERAL (SELECT nspname, relname, seqstart, seqincrement" \
	"  FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid" \
	"  JOIN pg_namespace n ON n.oid = relnamespace" \
	"  WHERE seqrelid = sequence OFFSET 0) s"

/* clang-format on */

enum
{
	LOCAL_TABLE,
	LOCAL_COLUMN,
	LOCAL_SEQUENCE,
	LOCAL_OWNS,
	LOCAL_IS_COMPUTED
};
enum
{
	SOURCE_COLUMN,
	SOURCE_SEQUENCE,
	SOURCE_SCHEMA,
	SOURCE_NAME,
	SOURCE_START,
	SOURCE_INCREMENT,
	SOURCE_COLUMNS
};

/* A statement holds a lock on each sequence that it reads. */
#define SEQUENCES_PER_STATEMENT 250

typedef struct SequenceSearch
{
	MemoryContext context; /* of the results */
	const Stream *stream;
	IdMap columns_by_table; /* lists of SequenceColumns */
	IdMap sources_by_oid;
	IdMap sequences; /* the whole database's LocalSequences */
	List *found;	 /* the OIDs of the stream's, with repeats */
} SequenceSearch;

/* The matching of one published table's sequences with its target's. */
typedef struct TableMatch
{
	SequenceSearch *search;
	const DescribedTable *source;
	List *columns; /* the target's SequenceColumns */
} TableMatch;

/* Read the whole database's, since a sequence may serve any of its tables. */
static void
read_local_columns(SequenceSearch *search)
{
	SqlResult result = sql_run(LOCAL_COLUMNS_SQL, PRIVATE_SCHEMA);

	for (uint64 i = 0; i < result.nrows; i++)
	{
		char **row = result.rows[i];
		Oid relid = atooid(row[LOCAL_SEQUENCE]);
		LocalSequence *sequence = id_map_get(&search->sequences, relid);
		SequenceColumn *column = palloc(sizeof(SequenceColumn));

		if (sequence == NULL)
		{
			sequence = palloc_copy((LocalSequence){relid});
			id_map_put(&search->sequences, relid, sequence);
		}
		*column =
			(SequenceColumn){.sequence = sequence,
							 .relid = atooid(row[LOCAL_TABLE]),
							 .name = row[LOCAL_COLUMN],
							 .owns = row[LOCAL_OWNS][0] == 't',
							 .is_computed = row[LOCAL_IS_COMPUTED][0] == 't'};
		sequence->columns = lappend(sequence->columns, column);
		id_map_put(&search->columns_by_table, column->relid,
				   lappend(id_map_get(&search->columns_by_table, column->relid),
						   column));
	}
}

/*
 * Count a table as the stream's, with its partitions and the tables above it.
 * Returns their SequenceColumns.
 */
static List *
add_table(SequenceSearch *search, Oid relid)
{
	List *family = table_and_partitions(relid, NoLock);
	List *columns = NIL;

	if (get_rel_relispartition(relid))
		family = list_concat(family, get_partition_ancestors(relid));
	foreach_oid (member, family)
		columns =
			list_concat(columns, id_map_get(&search->columns_by_table, member));
	foreach_ptr (SequenceColumn, column, columns)
	{
		column->in_stream = true;
		search->found = lappend_oid(search->found, column->sequence->relid);
	}
	return columns;
}

/*
 * Read where the source's sequences stand.  This does not use pg_sequences,
 * which shows no value for one that we may not read or that was restarted.
 */
static void
read_source_positions(Connection *connection, const List *sources)
{
	for (int first = 0; first < list_length(sources);
		 first += SEQUENCES_PER_STATEMENT)
	{
		int end = Min(first + SEQUENCES_PER_STATEMENT, list_length(sources));
		StringInfoData sql;
		SqlResult result;

		initStringInfo(&sql);
		for (int i = first; i < end; i++)
		{
			const SourceSequence *source = list_nth(sources, i);

			appendStringInfo(&sql, "%sSELECT %d, last_value, is_called FROM %s",
							 i > first ? " UNION ALL " : "", i,
							 quote_qualified_identifier(source->schema,
														source->name));
		}
		result = connection_fetch(connection, sql.data, 3);
		for (uint64 i = 0; i < result.nrows; i++)
		{
			char **row = result.rows[i];
			SourceSequence *source = list_nth(sources, pg_strtoint32(row[0]));

			source->last_value = pg_strtoint64(row[1]);
			source->is_called = row[2][0] == 't';
		}
	}
}

/* Returns the table's SourceSequences that were not known yet. */
static List *
add_sources(SequenceSearch *search, const DescribedTable *table)
{
	List *added = NIL;

	foreach_ptr (SqlValue, row, table->rows)
	{
		Oid oid = atooid(row[SOURCE_SEQUENCE]);
		SourceSequence *source;

		if (id_map_get(&search->sources_by_oid, oid))
			continue;
		source =
			palloc_copy((SourceSequence){row[SOURCE_SCHEMA], row[SOURCE_NAME],
										 pg_strtoint64(row[SOURCE_START]),
										 pg_strtoint64(row[SOURCE_INCREMENT])});
		id_map_put(&search->sources_by_oid, oid, source);
		added = lappend(added, source);
	}
	return added;
}

/*
 * A source sequence as it is seen through a column's mapping, such as
 * id + 1000.  Where that yields no integer by itself, the number stays as it is.
 */
static SourceSequence *
map_source(TableMatch *match, Target *target, const Column *column,
		   const char *input, SourceSequence *source)
{
	Field field = {span_of(input),
				   span_of(psprintf(INT64_FORMAT, source->last_value)),
				   VALUE_TEXT};
	Inputs inputs = {&(Image){&field, 1, ABSENT_UNSENT}};
	Oid type = column->base_type;
	SourceSequence *mapped;
	Evaluation result;

	if (!column->mapping->is_immutable ||
		(type != INT2OID && type != INT4OID && type != INT8OID))
		return source;
	target_enter(target);
	result = expression_evaluate(target, column->mapping, &inputs);
	if (result.available != INPUTS_ALL || result.isnull)
		return source;

	mapped = MemoryContextAlloc(match->search->context, sizeof(SourceSequence));
	*mapped = *source;
	mapped->last_value = type == INT2OID ? DatumGetInt16(result.value) :
						 type == INT4OID ? DatumGetInt32(result.value) :
										   DatumGetInt64(result.value);
	mapped->is_mapped = mapped->last_value != source->last_value;
	return mapped;
}

/*
 * The source's sequences whose numbers reach a column.  If there are several,
 * as when each partition has its own, ours follows only its namesake.
 */
static List *
sources_of_column(TableMatch *match, Target *target, const SequenceColumn *ours)
{
	int index = target_find_column(target, ours->name);
	const char *sequence_name = get_rel_name(ours->sequence->relid);
	List *namesakes = NIL;
	List *sources = NIL;

	if (index < 0 || sequence_name == NULL)
		return NIL;
	foreach_ptr (SqlValue, row, match->source->rows)
	{
		const Column *column = &target->columns[index];
		SourceSequence *source = id_map_get(&match->search->sources_by_oid,
											atooid(row[SOURCE_SEQUENCE]));

		if (column->mapping &&
			expression_reads(column->mapping, row[SOURCE_COLUMN]))
			source =
				map_source(match, target, column, row[SOURCE_COLUMN], source);
		else if (target_map_field(target, row[SOURCE_COLUMN]) != index)
			continue;
		sources = lappend(sources, source);
		if (strcmp(source->name, sequence_name) == 0)
			namesakes = lappend(namesakes, source);
	}
	return namesakes ? namesakes : sources;
}

static void
match_table(void *arg)
{
	TableMatch *match = arg;
	Oid relid = match->source->table->target;
	IdMap matched = {CurrentMemoryContext};
	Workspace ws;
	Options options;
	Target *target;

	stream_table_options(match->search->stream, relid, &options);
	workspace_init(&ws, (WorkspaceArgs){0});
	workspace_enter(&ws);
	target = target_open(&ws, relid, &options);
	mapping_prepare(target);
	foreach_ptr (const SequenceColumn, column, match->columns)
	{
		LocalSequence *sequence = column->sequence;
		const char *last_name = id_map_get(&matched, sequence->relid);
		MemoryContext previous;
		List *sources;

		/* Each partition repeats its parent's default. */
		if (last_name && strcmp(last_name, column->name) == 0)
			continue;
		id_map_put(&matched, sequence->relid, unconstify(char *, column->name));
		sources = sources_of_column(match, target, column);
		previous = MemoryContextSwitchTo(match->search->context);
		sequence->sources = list_concat_unique_ptr(sequence->sources, sources);
		MemoryContextSwitchTo(previous);
	}
	workspace_close(&ws);
}

static void
add_published_tables(SequenceSearch *search)
{
	Connection *connection = connection_open(search->stream);
	List *tables =
		describe_published(connection,
						   published_tables(connection, search->stream, false),
						   SOURCE_COLUMNS_SQL, SOURCE_COLUMNS);
	List *matches = NIL;
	List *sources = NIL;

	foreach_ptr (const DescribedTable, table, tables)
	{
		List *columns = add_table(search, table->table->target);
		TableMatch *match;

		if (columns == NIL || table->rows == NIL)
			continue;
		match = palloc_copy((TableMatch){search, table, columns});
		matches = lappend(matches, match);
		sources = list_concat(sources, add_sources(search, table));
	}
	read_source_positions(connection, sources);
	connection_close(connection);

	/* Rolling back frees each table's lock, of which there may be too many. */
	foreach_ptr (TableMatch, match, matches)
		run_and_roll_back(match_table, match);
}

/* Return each column of a table that a sequence feeds, in any partition, and
 * that sequence's OID. */
SqlResult
table_sequence_columns(Oid relid)
{
	return sql_run("SELECT DISTINCT attname, sequence FROM (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid)) member (relid), " COLUMN_SEQUENCES_SQL
				   " ORDER BY 1, 2",
				   oid_text(relid));
}

/* List the LocalSequences of a stream's tables, in the order of their OIDs. */
List *
stream_sequences(const Stream *stream)
{
	SequenceSearch search = {.context = CurrentMemoryContext,
							 .stream = stream,
							 .columns_by_table = {CurrentMemoryContext},
							 .sources_by_oid = {CurrentMemoryContext},
							 .sequences = {CurrentMemoryContext}};
	List *sequences = NIL;

	read_local_columns(&search);
	if (stream->options.value[OPT_CONNINFO])
		add_published_tables(&search);
	else
		foreach_oid (relid, stream_known_tables(stream))
			(void) add_table(&search, relid);

	list_sort(search.found, list_oid_cmp);
	list_deduplicate_oid(search.found);
	foreach_oid (sequence, search.found)
		sequences = lappend(sequences, id_map_get(&search.sequences, sequence));
	return sequences;
}
