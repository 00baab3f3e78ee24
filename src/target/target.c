/*
 * target.c
 *		Open a target table: its columns and its key.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_index.h"
#include "partitioning/partdesc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "target/partition.h"

char *
qualified_name(Oid relid)
{
	if (get_rel_name(relid) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	return quote_qualified_identifier(get_namespace_name(
										  get_rel_namespace(relid)),
									  get_rel_name(relid));
}

char *
target_name(const Target *target)
{
	return qualified_name(RelationGetRelid(target->rel));
}

/* -1 if there is none. */
int
target_find_column(const Target *target, const char *name)
{
	List *names = NIL;

	for (int i = 0; i < target->ncolumns; i++)
		if (target->columns[i].name && strcmp(target->columns[i].name, name) == 0)
			return i;
	for (int i = 0; i < target->ncolumns; i++)
		names = lappend(names, unconstify(char *, target->columns[i].name));
	return match_name(name, names);
}

/* A column that an option names must exist, or its rule would lapse unseen. */
int
target_option_column(const Target *target, OptionId option, const char *name)
{
	int column = target_find_column(target, name);

	if (column < 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" named in %s does not exist in table %s",
					   name, option_specs[option].name, target_name(target)),
				errhint(
					"Set the option again with repl_set_table(): give a renamed column its new name, and leave a dropped one out."));
	return column;
}

/* As the table has them, whatever the options say. */
void
target_describe_columns(Target *target)
{
	TupleDesc desc = RelationGetDescr(target->rel);

	target->ncolumns = desc->natts;
	target->columns = palloc0(desc->natts * sizeof(Column));
	for (int i = 0; i < desc->natts; i++)
	{
		Column *column = &target->columns[i];

		/* The relcache may rebuild its descriptor while we hold this. */
		column->attr = memcpy(palloc(ATTRIBUTE_FIXED_PART_SIZE),
							  TupleDescAttr(desc, i), ATTRIBUTE_FIXED_PART_SIZE);
		if (column->attr->attisdropped)
			continue;
		column->name = NameStr(column->attr->attname);
		column->attr->attnotnull = compat_has_no_nulls(desc, i);
		column->base_typmod = column->attr->atttypmod;
		column->base_type =
			getBaseTypeAndTypmod(column->attr->atttypid, &column->base_typmod);
		column->visible =
			column->attr->attgenerated != ATTRIBUTE_GENERATED_VIRTUAL;
		column->replicated = !column->attr->attgenerated;
		target->has_domains |= column->base_type != column->attr->atttypid;
	}
}

static void
apply_column_options(Target *target)
{
	List *ignored = option_names(target->options, OPT_IGNORE_COLUMNS);
	ListCell *cell;

	foreach (cell, option_names(target->options, OPT_LOCAL_COLUMNS))
		target
			->columns[target_option_column(target, OPT_LOCAL_COLUMNS, lfirst(cell))]
			.replicated = false;
	foreach (cell, option_names(target->options, OPT_COLUMN_MAP))
		target
			->columns[target_option_column(target, OPT_COLUMN_MAP, lfirst(cell))]
			.is_mapped = true;
	foreach (cell, target->options->ignored_here)
		(void) target_option_column(target, OPT_IGNORE_COLUMNS, lfirst(cell));
	foreach (cell, ignored)
	{
		int column = target_find_column(target, lfirst(cell));

		if (column >= 0 && !target->columns[column].is_mapped)
			target->columns[column].replicated = false;
	}
}

static bool
can_be_key(const Column *column)
{
	return column->replicated ||
		   column->attr->attgenerated == ATTRIBUTE_GENERATED_STORED;
}

/* How good a key the index is; 0 for none. */
static int
rank_as_key(const Target *target, HeapTuple tuple)
{
	Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);

	if (!index->indisunique || !index->indisvalid ||
		!heap_attisnull(tuple, Anum_pg_index_indpred, NULL))
		return 0;
	for (int i = 0; i < index->indnkeyatts; i++)
	{
		int column = index->indkey.values[i] - 1;

		if (column < 0 || !target->columns[column].attr->attnotnull ||
			!can_be_key(&target->columns[column]))
			return 0;
	}
	if (index->indisreplident)
		return 4;
	if (index->indisprimary)
		return 3;
	return index->indimmediate ? 2 : 1;
}

static void
choose_key_index(Target *target)
{
	int best = 0;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(target->rel))
	{
		HeapTuple tuple =
			SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index;
		int rank;

		if (!HeapTupleIsValid(tuple))
			continue;
		index = (Form_pg_index) GETSTRUCT(tuple);
		rank = rank_as_key(target, tuple);
		if (rank > best)
		{
			best = rank;
			target->key_deferrable = !index->indimmediate;
			target->nkey = index->indnkeyatts;
			for (int i = 0; i < index->indnkeyatts; i++)
				target->key[i] = index->indkey.values[i] - 1;
		}
		ReleaseSysCache(tuple);
	}
}

/* Is a deferrable constraint all that keeps key_columns unique? */
static bool
is_key_deferrable(const Target *target)
{
	bool deferrable = false;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(target->rel))
	{
		Relation rel = index_open(lfirst_oid(cell), AccessShareLock);
		Form_pg_index index = rel->rd_index;
		bool within =
			index->indisunique && RelationGetIndexPredicate(rel) == NIL;
		bool immediate = index->indimmediate;

		for (int i = 0; within && i < index->indnkeyatts; i++)
			within = index->indkey.values[i] > 0 &&
					 target->columns[index->indkey.values[i] - 1].is_key;
		index_close(rel, NoLock);
		if (within && immediate)
			return false;
		deferrable |= within;
	}
	return deferrable;
}

static void
choose_key(Target *target)
{
	List *names = option_names(target->options, OPT_KEY_COLUMNS);
	ListCell *cell;

	target->key = palloc(Max(INDEX_MAX_KEYS, list_length(names)) * sizeof(int));
	if (target->options->value[OPT_KEY_COLUMNS] == NULL)
		choose_key_index(target);
	foreach (cell, names)
	{
		int column = target_option_column(target, OPT_KEY_COLUMNS, lfirst(cell));

		if (!can_be_key(&target->columns[column]))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("column \"%s\" cannot be in key_columns, because it is not replicated",
						   target->columns[column].name));
		target->key[target->nkey++] = column;
	}

	/* A generated key column is read from the source, only to find the row. */
	for (int i = 0; i < target->nkey; i++)
		target->columns[target->key[i]].is_key =
			target->columns[target->key[i]].replicated = true;
	if (names != NIL)
		target->key_deferrable = is_key_deferrable(target);
}

/* The options must outlive the target.  Privileges are not checked here. */
Target *
target_open(Workspace *ws, Oid relid, const Options *options)
{
	MemoryContext previous = MemoryContextSwitchTo(ws->context);
	Target *target = palloc0(sizeof(Target));

	target->ws = ws;
	target->relid = relid;
	target->options = options;
	target->rel = try_relation_open(relid, RowExclusiveLock);
	if (target->rel == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	check_writable(target->rel);
	target_enter(target); /* reading an index or a partition key may run code */
	target_describe_columns(target);
	apply_column_options(target);
	choose_key(target);
	ws->targets = lappend(ws->targets, target);
	MemoryContextSwitchTo(previous);
	return target;
}

void
target_close(Target *target)
{
	if (target->root)
		partition_close(target->root);
	if (target->partitions)
		DestroyPartitionDirectory(target->partitions);
	if (target->slot)
	{
		FreeExprContext(target->expressions, true);
		ExecDropSingleTupleTableSlot(target->slot);
	}
	relation_close(target->rel, NoLock);
}

/* Call this before anything that may run the owner's code. */
void
target_enter(const Target *target)
{
	owner_enter(target->ws, target->rel->rd_rel->relowner,
				RelationGetNamespace(target->rel));
}

/* For ExecEvalExpr(), with the given row, if any, as the scan tuple. */
ExprContext *
target_expressions(Target *target, const Row *row)
{
	if (target->slot == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(target->ws->context);

		target->expressions = CreateStandaloneExprContext();
		target->slot = MakeSingleTupleTableSlot(RelationGetDescr(target->rel),
												&TTSOpsVirtual);
		target->expressions->ecxt_scantuple = target->slot;
		MemoryContextSwitchTo(previous);
	}
	ResetExprContext(target->expressions);
	if (row)
	{
		ExecClearTuple(target->slot);
		memcpy(target->slot->tts_values, row->values,
			   target->ncolumns * sizeof(Datum));
		memcpy(target->slot->tts_isnull, row->nulls,
			   target->ncolumns * sizeof(bool));
		ExecStoreVirtualTuple(target->slot);
	}
	return target->expressions;
}
