/*
 * target.c
 *		Describe a target table: its columns and its key, under given options.
 *
 * A description is cached between calls, and holds no open relation.  What is
 * kept depends only on the table's own catalog rows, on the options, and on
 * built-in types.  Whatever else is looked up or compiled lasts only while the
 * table is open: an expression also depends on the role that compiles it, on
 * settings and, through a literal such as 'now', on the transaction.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "target/target.h"

/* Return a relation's name with its schema, quoted as needed. */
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

/* Return the target's qualified name, for messages. */
char *
target_name(const Target *target)
{
	return qualified_name(target->relid);
}

/* Find a column by name, as match_name() does. Returns -1 if there is none. */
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

/*
 * Find a column that an option names.  It must exist, or the option would
 * silently stop applying.
 */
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

/*
 * Describe a table's columns as the catalog has them, with no options or key.
 */
Target *
target_describe_columns(Relation rel)
{
	TupleDesc desc = RelationGetDescr(rel);
	Target *target = palloc0(sizeof(Target));

	target->relid = RelationGetRelid(rel);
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
	return target;
}

/* Give a description that has no key yet the key with these columns. */
void
target_set_key(Target *target, const int16 *attnums, int count)
{
	Assert(target->nkey == 0);
	target->key = palloc(count * sizeof(int));
	target->nkey = count;
	for (int i = 0; i < count; i++)
	{
		target->key[i] = attnums[i] - 1;
		target->columns[target->key[i]].is_key = true;
	}
}

/*
 * Raise an error if an ignored column that the table had when the option was
 * set is gone.  If it was renamed, it would silently be replicated.
 */
static void
check_ignored_columns(const Target *target)
{
	foreach_ptr (const char, name, target->options->ignored_here)
		(void) target_option_column(target, OPT_IGNORE_COLUMNS, name);
}

/* Mark the columns that are local, mapped or ignored. */
static void
apply_column_options(Target *target)
{
	foreach_ptr (char, name, option_names(target->options, OPT_LOCAL_COLUMNS))
		target->columns[target_option_column(target, OPT_LOCAL_COLUMNS, name)]
			.replicated = false;
	foreach_ptr (char, name, option_names(target->options, OPT_COLUMN_MAP))
		target->columns[target_option_column(target, OPT_COLUMN_MAP, name)]
			.is_mapped = true;
	check_ignored_columns(target);
	foreach_ptr (char, name, option_names(target->options, OPT_IGNORE_COLUMNS))
	{
		int column = target_find_column(target, name);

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

/* Rank an index as the table's key.  Higher is better, and 0 is unusable. */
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
choose_key_index(Target *target, Relation table)
{
	int best = 0;

	foreach_oid (relid, RelationGetIndexList(table))
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(relid));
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
is_key_deferrable(const Target *target, Relation table)
{
	bool deferrable = false;

	foreach_oid (relid, RelationGetIndexList(table))
	{
		Relation rel = index_open(relid, AccessShareLock);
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

/* Take the key from key_columns if that is set, or else from the best index. */
static void
choose_key(Target *target, Relation table)
{
	List *names = option_names(target->options, OPT_KEY_COLUMNS);

	target->key = palloc(Max(INDEX_MAX_KEYS, list_length(names)) * sizeof(int));
	if (target->options->value[OPT_KEY_COLUMNS] == NULL)
		choose_key_index(target, table);
	foreach_ptr (const char, name, names)
	{
		int column = target_option_column(target, OPT_KEY_COLUMNS, name);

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
		target->key_deferrable = is_key_deferrable(target, table);
}

/* Spell out every option that a description, or its field memos, depend on. */
static char *
summarize_options(const Options *options)
{
	static const OptionId ids[] = {OPT_KEY_COLUMNS, OPT_LOCAL_COLUMNS,
								   OPT_IGNORE_COLUMNS, OPT_COLUMN_MAP,
								   OPT_DELETED_COLUMN};
	const char *filter = option_text(options, OPT_FILTER);
	const char *unknown =
		choice_name(option_choice(options, OPT_UNKNOWN_COLUMNS));
	bool has_any = filter != NULL;
	StringInfoData summary;

	for (int i = 0; i < (int) lengthof(ids); i++)
		has_any |= options->value[ids[i]] != NULL;
	if (!has_any)
		return pstrdup(unknown);
	initStringInfo(&summary);
	for (int i = 0; i < (int) lengthof(ids); i++)
	{
		const OptionValue *value = options->value[ids[i]];

		appendStringInfoChar(&summary, value ? '+' : '-');
		foreach_ptr (const char, item,
					 value ? list_concat_copy(value->names, value->values) : NIL)
			appendStringInfoString(&summary, quote_literal_cstr(item));
	}
	appendStringInfoString(&summary, unknown);
	appendStringInfoString(&summary, filter ? filter : "");
	return summary.data;
}

/* Forget what an earlier opening looked up, except built-in input functions. */
static void
reset_column(Column *column)
{
	Size kept = offsetof(Column, mapping);

	memset((char *) column + kept, 0, sizeof(Column) - kept);
	if (column->base_type >= FirstGenbkiObjectId)
		column->input.fn_oid = InvalidOid;
	column->input.fn_extra = NULL;
	column->input.fn_mcxt = CurrentMemoryContext;
}

static void
refuse_deleted_column(const Column *column, int sqlstate, const char *why)
{
	ereport(ERROR, errcode(sqlstate),
			errmsg("column \"%s\" cannot be the deleted_column", column->name),
			errdetail_internal("%s", why));
}

/*
 * Check the column that the option deleted_column names, and make it a local
 * one.  Returns NULL if the option is not set.  The key must have been chosen.
 */
static const Column *
choose_deleted_column(Target *target)
{
	List *names = option_names(target->options, OPT_DELETED_COLUMN);
	Column *column;

	if (names == NIL)
		return NULL;
	column = &target->columns[target_option_column(target, OPT_DELETED_COLUMN,
												   linitial(names))];
	if (column->base_type != TIMESTAMPTZOID && column->base_type != BOOLOID)
		refuse_deleted_column(column, ERRCODE_DATATYPE_MISMATCH,
							  psprintf("It is of type %s, not timestamptz or boolean.",
									   format_type_be(column->attr->atttypid)));
	if (column->is_key || column->is_mapped || column->attr->attgenerated)
		refuse_deleted_column(column, ERRCODE_INVALID_PARAMETER_VALUE,
							  "It is part of the key, mapped or generated.");
	if (column->base_type == TIMESTAMPTZOID && column->attr->attnotnull)
		refuse_deleted_column(column, ERRCODE_INVALID_PARAMETER_VALUE,
							  "It is NOT NULL, so every row would count as deleted.");
	column->replicated = false;
	return column;
}

/*
 * Get the description of a table that has just been opened, for the caller's
 * sole use until target_release().  Call it in the owner's scope, and in a memory
 * context that lasts as long as the table stays open; so must the options.
 */
Target *
target_acquire(Relation rel, const Options *options, const OwnerScope *scope,
			   struct OpenTarget *open)
{
	MemoryContext context = CurrentMemoryContext;
	char *summary = summarize_options(options);
	CacheLoan loan;
	Target *target =
		table_cache_take(RelationGetRelid(rel), CACHED_TARGET, &loan);

	if (target && strcmp(target->options_summary, summary) == 0)
	{
		Assert(target->ncolumns == RelationGetNumberOfAttributes(rel));
		target->options = options;
		check_ignored_columns(target);
		for (int i = 0; i < target->ncolumns; i++)
			reset_column(&target->columns[i]);
	}
	else
	{
		MemoryContextReset(loan.context);
		MemoryContextSwitchTo(loan.context);
		target = target_describe_columns(rel);
		target->options = options;
		target->options_summary = pstrdup(summary);
		apply_column_options(target);
		choose_key(target, rel);
		target->deleted_column = choose_deleted_column(target);
		MemoryContextSwitchTo(context);
	}
	pfree(summary);
	target->open = open;
	target->loan = loan;
	target->open_context = context;
	target->scope = scope;
	return target;
}

/* Give a description back to the cache, when its table is closed. */
void
target_release(Target *target)
{
	CacheLoan loan = target->loan;
	Size kept = offsetof(Target, open);

	memset((char *) target + kept, 0, sizeof(Target) - kept);
	table_cache_put(loan, target);
}
