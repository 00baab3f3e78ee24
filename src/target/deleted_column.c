/*
 * deleted_column.c
 *		What a table's unique indexes must be like for its deletes to be soft.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "target/target.h"

/* A row whose key an insert takes is revived, so such an index never sees both. */
static bool
contains_key(const Target *target, Relation index)
{
	Form_pg_index form = index->rd_index;

	for (int k = 0; k < target->nkey; k++)
	{
		AttrNumber attnum =
			get_attnum(form->indrelid, target->columns[target->key[k]].name);
		bool is_there = false;

		for (int i = 0; i < form->indnkeyatts; i++)
			is_there |= form->indkey.values[i] == attnum;
		if (!is_there)
			return false;
	}
	return target->nkey > 0 && !form->indisexclusion;
}

static bool
leaves_deleted_rows_out(const Column *column, Relation index)
{
	Var *value =
		makeVar(1, get_attnum(index->rd_index->indrelid, column->name),
				column->attr->atttypid, column->attr->atttypmod, InvalidOid, 0);
	NullTest *is_set = makeNode(NullTest);

	is_set->arg = (Expr *) value;
	is_set->nulltesttype = IS_NOT_NULL;
	return predicate_refuted_by(RelationGetIndexPredicate(index),
								list_make1(column->base_type == BOOLOID ?
											   (Node *) value :
											   (Node *) is_set),
								true);
}

static void
check_index(const Target *target, Relation index)
{
	const Column *column = target->deleted_column;

	if ((index->rd_index->indisunique || index->rd_index->indisexclusion) &&
		!contains_key(target, index) && !leaves_deleted_rows_out(column, index))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("index \"%s\" of table %s does not leave out deleted rows",
					   RelationGetRelationName(index), target_name(target)),
				errdetail(
					"A deleted row would keep a value that the source may give to another."),
				errhint("Replace it with an index that has WHERE %s IS %s.",
						quote_identifier(column->name),
						column->base_type == BOOLOID ? "NOT TRUE" : "NULL"));
}

/* Raise an error if an index could refuse a row because of a deleted one. */
void
deleted_column_check_indexes(const Target *target)
{
	foreach_oid (member, table_and_partitions(target->relid, AccessShareLock))
	{
		Relation table = table_open(member, NoLock);

		foreach_oid (relid, RelationGetIndexList(table))
		{
			Relation index = index_open(relid, AccessShareLock);

			check_index(target, index);
			index_close(index, NoLock);
		}
		table_close(table, NoLock);
	}
}
