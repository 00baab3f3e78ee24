/*
 * sql_writer.c
 *		Find and write rows through prepared SQL, where the executor cannot.
 *
 * That is in foreign tables, views, and tables whose rows another extension
 * keeps. Such a row has no TID to notice a change by, so finding it locks it,
 * and a write names it by its key.
 */
#include "postgres.h"

#include "access/relation.h"
#include "executor/spi.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"

#include "storage/methods.h"

/* True for only the first row, since a view has no TID to tell equal rows by. */
#define ONLY_ONCE \
	"set_config('replapply_sql.met', concat(current_setting('replapply_sql.met', true), 'x'), true) = 'x'"

typedef struct Statement
{
	Target *target;
	Relation rel;
	StringInfoData sql;
	int nargs;
	Oid *types;
	Datum *values;
	char *nulls;
} Statement;

typedef struct Prepared
{
	char *sql;
	SPIPlanPtr plan;
	MemoryContextCallback release;
} Prepared;

static Statement
start_statement(Partition *partition)
{
	int most = 3 * partition->target->ncolumns;
	Statement statement = {partition->target, partition->rel,
						   .types = palloc(most * sizeof(Oid)),
						   .values = palloc(most * sizeof(Datum)),
						   .nulls = palloc(most)};

	initStringInfo(&statement.sql);
	return statement;
}

static char *
argument(Statement *statement, const Row *row, int column)
{
	int n = statement->nargs++;

	statement->types[n] = statement->target->columns[column].base_type;
	statement->values[n] = row->values[column];
	statement->nulls[n] = row->nulls[column] ? 'n' : ' ';
	return psprintf("$%d", n + 1);
}

static const char *
column_name(const Statement *statement, int column)
{
	return quote_identifier(statement->target->columns[column].name);
}

/*
 * Name a table with ONLY, unless an extension keeps its rows in child tables.
 */
static char *
table_reference(Relation rel)
{
	return psprintf("%s%s", storage_manager(rel) ? "" : "ONLY ",
					qualified_name(RelationGetRelid(rel)));
}

/* Make a condition on the bytes of a value, which was read from the table. */
static char *
same_bytes(Statement *statement, const Row *row, int column)
{
	Oid type = statement->target->columns[column].base_type;

	return psprintf("record_image_eq(ROW(%s::%s), ROW(%s))",
					column_name(statement, column),
					format_type_extended(type, -1,
										 FORMAT_TYPE_TYPEMOD_GIVEN |
											 FORMAT_TYPE_FORCE_QUALIFY),
					argument(statement, row, column));
}

/* format() calls the type's output function, which a cast to text may not. */
static char *
prints_alike(Statement *statement, const Row *row, int column)
{
	return psprintf("%1$s IS DISTINCT FROM NULL AND format('%%s', %1$s) COLLATE \"C\" = format('%%s', %2$s)",
					column_name(statement, column),
					argument(statement, row, column));
}

/* Add an equality condition that an index or a remote server can search by. */
static void
append_same_value(Statement *statement, const Row *row, int index)
{
	Column *column = &statement->target->columns[index];
	StringInfo sql = &statement->sql;

	appendStringInfoString(sql, " AND ");
	if (row->nulls[index])
		appendStringInfo(sql, "%s IS NOT DISTINCT FROM NULL",
						 column_name(statement, index));
	else if (OidIsValid(column_type(column)->eq_opr) &&
			 (column->is_key || !equality_sees_unprinted(column->base_type)))
		generate_operator_clause(sql, column_name(statement, index),
								 column->attr->atttypid,
								 column_type(column)->eq_opr,
								 argument(statement, row, index),
								 column->base_type);
	else
		appendStringInfoString(sql, prints_alike(statement, row, index));
}

static void
append_where(Statement *statement, const Row *row)
{
	const Target *target = statement->target;

	appendStringInfoString(&statement->sql, " WHERE true");
	for (int i = 0; i < target->ncolumns; i++)
		if (target->nkey > 0 ?
				target->columns[i].is_key :
				target->columns[i].replicated && row_comparable(target, row, i))
			append_same_value(statement, row, i);
}

/*
 * Add a WHERE clause for exactly one found row.  Without a unique key, other
 * rows may be identical to it; the search has locked those too.
 */
static void
append_where_found(Statement *statement, const Found *found)
{
	const Target *target = statement->target;

	append_where(statement, &found->row);
	if (target->nkey > 0 && !target->key_deferrable)
		return;
	appendStringInfoString(&statement->sql, " AND CASE WHEN true");
	for (int i = 0; i < target->ncolumns; i++)
		if (target->columns[i].replicated)
			appendStringInfo(&statement->sql, " AND %s",
							 same_bytes(statement, &found->row, i));
	appendStringInfoString(&statement->sql, " THEN " ONLY_ONCE " END");
}

/*
 * Refuse to write a view whose INSTEAD OF trigger the replica role would skip.
 * The write would succeed, and do nothing.
 */
static void
check_instead_triggers(const Workspace *ws, const CachedPlanSource *source)
{
	foreach_ptr (const Query, query,
				 ws->args.fire_all ? NIL : source->query_list)
	{
		const RangeTblEntry *written =
			query->resultRelation > 0 ?
				rt_fetch(query->resultRelation, query->rtable) :
				NULL;

		if (written && written->relkind == RELKIND_VIEW)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("view \"%s\" is written by an INSTEAD OF trigger, which would not fire",
						   get_rel_name(written->relid)),
					errhint(
						"Apply to the view's tables instead. Set fire_triggers => 'all' on the stream only if no trigger or cascade here repeats what the source sends."));
	}
}

/*
 * Refuse a view through which its tables' code would gain rights.  That code
 * runs as whoever uses the view.
 */
static void
check_owners(const Workspace *ws, const CachedPlanSource *source)
{
	foreach_oid (relid, source->relationOids)
	{
		Relation rel = relation_open(relid, AccessShareLock);

		if (compat_can_set_role(ws->scope.caller, rel->rd_rel->relowner) &&
			!compat_can_set_role(rel->rd_rel->relowner, GetUserId()))
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("cannot reach %s through a view that has another owner",
						   qualified_name(RelationGetRelid(rel))),
					errdetail(
						"Its triggers and expressions would run with rights that its owner lacks."),
					errhint("Give the view and its tables one owner."));
		relation_close(rel, NoLock);
	}
}

static void
release_plan(void *plan)
{
	SPI_freeplan(plan);
}

/* Return a statement's plan, which is kept until the workspace is closed. */
static SPIPlanPtr
prepare(Workspace *ws, const Statement *statement)
{
	uint64 hash =
		hash_bytes_extended((const unsigned char *) statement->sql.data,
							statement->sql.len, 0);
	Prepared *prepared = id_map_get(&ws->prepared_sql, hash);
	const CachedPlanSource *source;

	if (prepared && strcmp(prepared->sql, statement->sql.data) == 0)
		return prepared->plan;

	prepared = MemoryContextAlloc(ws->context, sizeof(Prepared));
	prepared->sql = MemoryContextStrdup(ws->context, statement->sql.data);
	prepared->plan =
		SPI_prepare(prepared->sql, statement->nargs, statement->types);
	source = linitial(SPI_plan_get_plan_sources(prepared->plan));
	check_instead_triggers(ws, source);
	check_owners(ws, source);
	prepared->release = (MemoryContextCallback){release_plan, prepared->plan};
	SPI_keepplan(prepared->plan);
	MemoryContextRegisterResetCallback(ws->context, &prepared->release);
	id_map_put(&ws->prepared_sql, hash, prepared);
	return prepared->plan;
}

/* The statement returns the target's visible columns, in order. */
static Row
read_row(const Target *target, HeapTuple tuple, TupleDesc desc)
{
	Row row = row_create(target);
	int attnum = 1;

	tuple = heap_copytuple(tuple);
	for (int i = 0; i < target->ncolumns; i++)
	{
		if (!target->columns[i].visible)
			continue;
		row.values[i] = heap_getattr(tuple, attnum++, desc, &row.nulls[i]);
		row.cells[i] = CELL_SENT;
	}
	return row;
}

static void
append_visible_columns(Statement *statement)
{
	const Target *target = statement->target;
	const char *separator = " ";

	for (int i = 0; i < target->ncolumns; i++)
	{
		if (!target->columns[i].visible)
			continue;
		appendStringInfo(&statement->sql, "%s%s", separator,
						 column_name(statement, i));
		separator = ", ";
	}
}

/* Run a statement in the owner's scope, and return the number of rows. */
static uint64
execute(Workspace *ws, const Statement *statement, Row **rows)
{
	MemoryContext context = CurrentMemoryContext;
	int guc_level;
	int status;
	uint64 count;

	use_replica_role(ws);
	guc_level = NewGUCNestLevel();
	SPI_connect();
	status = SPI_execute_plan(prepare(ws, statement), statement->values,
							  statement->nulls, false, 0);
	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", statement->sql.data,
			 SPI_result_code_string(status));
	count = SPI_processed;
	if (rows && SPI_tuptable)
	{
		MemoryContextSwitchTo(context);
		*rows = palloc(count * sizeof(Row));
		for (uint64 i = 0; i < count; i++)
			(*rows)[i] = read_row(statement->target, SPI_tuptable->vals[i],
								  SPI_tuptable->tupdesc);
	}
	SPI_finish();
	AtEOXact_GUC(false, guc_level);
	return count;
}

/* Find and lock the rows that equal the one sought, by the types' equality. */
static void
search_by_sql(Search *search, Partition *partition)
{
	Target *target = search->target;
	Statement statement;
	Row *rows = NULL;
	uint64 count;

	/* SQL searches through a snapshot, so a second look would add nothing. */
	if (search->snapshot)
		return;
	statement = start_statement(partition);
	appendStringInfoString(&statement.sql, "SELECT");
	append_visible_columns(&statement);
	appendStringInfo(&statement.sql, " FROM %s",
					 table_reference(partition->rel));
	append_where(&statement, search->sought);
	appendStringInfoString(&statement.sql, " FOR UPDATE");

	leaf_enter(partition->leaf);
	count = execute(target->open->ws, &statement, &rows);
	target_enter(target);
	for (uint64 i = 0; i < count && !search->done; i++)
		if (target->nkey > 0 || row_same_sent(target, search->sought, &rows[i]))
			search_accept(search,
						  found_create(partition, (ItemPointerData){0},
									   InvalidCommandId, rows[i]),
						  false);
}

/* A view's column that has no default of its own takes its table's. */
static void
append_insert(Statement *statement, const Row *row)
{
	const Target *target = statement->target;
	StringInfoData values;

	initStringInfo(&values);
	appendStringInfo(&statement->sql, "INSERT INTO %s",
					 qualified_name(RelationGetRelid(statement->rel)));
	for (int i = 0; i < target->ncolumns; i++)
	{
		if (!target->columns[i].name || target->columns[i].attr->attgenerated ||
			(statement->rel->rd_rel->relkind == RELKIND_VIEW &&
			 !row_sent(row, i) && row->nulls[i]))
			continue;
		appendStringInfo(&statement->sql, "%s%s", values.len ? ", " : " (",
						 column_name(statement, i));
		appendStringInfo(&values, "%s%s", values.len ? ", " : "",
						 argument(statement, row, i));
	}
	if (values.len == 0)
		appendStringInfoString(&statement->sql, " DEFAULT VALUES");
	else
		appendStringInfo(&statement->sql,
						 ") OVERRIDING SYSTEM VALUE VALUES (%s)", values.data);
}

/* Only what changes is set, since a view may have columns that cannot be. */
static void
append_update(Statement *statement, const Found *found, const Row *row)
{
	const Target *target = statement->target;
	const char *separator = NULL;
	int settable = 0;

	appendStringInfo(&statement->sql, "UPDATE %s SET",
					 table_reference(statement->rel));
	for (int i = target->ncolumns - 1; i >= 0; i--)
	{
		const Column *column = &target->columns[i];

		if (!column->name || column->attr->attgenerated)
			continue;
		if (column->replicated && !column->attr->attidentity)
			settable = i;
		if (row_same_image(target, i, row, &found->row))
			continue;
		appendStringInfo(&statement->sql, "%s %s = %s",
						 separator ? separator : "", column_name(statement, i),
						 argument(statement, row, i));
		separator = ",";
	}
	if (separator == NULL)
		appendStringInfo(&statement->sql, " %1$s = %1$s",
						 column_name(statement, settable));
}

/*
 * Make one write, and update the row to what was written if local code may have
 * changed it.
 */
static WriteResult
write_by_sql(const Write *write)
{
	Partition *partition = write->partition;
	Leaf *leaf = partition->leaf;
	ChangeKind kind = write->kind;
	const Found *found = write->found;
	Row *row = write->row;
	Statement statement = start_statement(partition);
	const TupleConstr *constraints = RelationGetDescr(partition->rel)->constr;
	Row *written = NULL;
	uint64 count;

	/* SQL leaves a foreign partition's bounds for its server to check. */
	if (row && leaf->rel->rd_rel->relispartition && partition->needs_check)
	{
		/* An error would show the columns that count as set, readable or not. */
		*leaf->updated_columns = NULL;
		ExecPartitionCheck(leaf->info, leaf->write_slot, leaf->estate, true);
	}

	if (kind == CHANGE_INSERT)
		append_insert(&statement, row);
	else if (kind == CHANGE_UPDATE)
		append_update(&statement, found, row);
	else
		appendStringInfo(&statement.sql, "DELETE FROM %s",
						 table_reference(partition->rel));
	if (found)
		append_where_found(&statement, found);
	if (row && target_may(partition->target, ACL_SELECT) &&
		partition->rel->rd_rel->relkind != RELKIND_VIEW &&
		(leaf->fires[FIRES_ON_WRITE] ||
		 (constraints && constraints->has_generated_stored)))
	{
		appendStringInfoString(&statement.sql, " RETURNING");
		append_visible_columns(&statement);
	}

	nested_writes_begin(leaf->ws);
	count = execute(leaf->ws, &statement, &written);
	nested_writes_end(leaf->ws);
	if (found && count > 1)
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("%s of one row of %s has reached %llu rows",
					   change_kind_name(kind),
					   qualified_name(RelationGetRelid(partition->rel)),
					   (unsigned long long) count));
	if (count == 0 && !leaf->fires[FIRES_ON_WRITE])
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				errmsg("%s of %s has reached no row", change_kind_name(kind),
					   qualified_name(RelationGetRelid(partition->rel))),
				errdetail(
					"A trigger, rule or policy of the table behind it has suppressed the write."));
	if (count > 0 && written)
		*row = written[0];
	return count > 0 ? WRITE_DONE : WRITE_SUPPRESSED;
}

const LeafMethods sql_leaf_methods = {
	.search = search_by_sql,
	.write = write_by_sql,
};

/* Delete all rows, in place of TRUNCATE, which views and some wrappers lack. */
void
sql_delete_all(Workspace *ws, Relation rel)
{
	Statement statement = {0};

	initStringInfo(&statement.sql);
	appendStringInfo(&statement.sql, "DELETE FROM %s", table_reference(rel));
	owner_enter_table(&ws->scope, rel);
	(void) execute(ws, &statement, NULL);
}
