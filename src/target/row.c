/*
 * row.c
 *		Create, compare and hash rows in the target's layout.
 */
#include "postgres.h"

#include "utils/datum.h"

#include "target/target.h"

static Size
row_size(const Target *target)
{
	return target->ncolumns * (sizeof(Datum) + sizeof(bool) + sizeof(uint8));
}

static Row
allocate_row(const Target *target)
{
	Row row = {palloc(row_size(target))};

	row.nulls = (bool *) (row.values + target->ncolumns);
	row.cells = (uint8 *) (row.nulls + target->ncolumns);
	return row;
}

/* Make a row whose columns are all NULL and unsent. */
Row
row_create(const Target *target)
{
	Row row = allocate_row(target);

	memset(row.values, 0, row_size(target));
	memset(row.nulls, true, target->ncolumns);
	return row;
}

/* Copy a row, sharing the values' memory. */
Row
row_copy(const Target *target, const Row *row)
{
	Row copy = allocate_row(target);

	memcpy(copy.values, row->values, row_size(target));
	return copy;
}

/*
 * Copy the base row, with each replicated column that was sent in the top one.
 */
Row
row_overlay(const Target *target, const Row *base, const Row *top)
{
	Row row = row_copy(target, base);

	for (int i = 0; i < target->ncolumns; i++)
		if (row_sent(top, i) && target->columns[i].replicated)
			row_take(&row, i, top);
	return row;
}

/* Do two rows print alike in a column? 1.0 is not 1.00; NULL matches NULL. */
bool
row_same_image(const Target *target, int column, const Row *a, const Row *b)
{
	Form_pg_attribute attr = target->columns[column].attr;

	if (a->nulls[column] || b->nulls[column])
		return a->nulls[column] == b->nulls[column];
	if (row_is_cut(a, column) || row_is_cut(b, column))
		return false;
	if (a->values[column] == b->values[column] ||
		datum_image_eq(a->values[column], b->values[column], attr->attbyval,
					   attr->attlen))
		return true;
	return !bytes_tell_value(target->columns[column].base_type, attr->attbyval) &&
		   values_print_alike(&target->columns[column], a->values[column],
							  b->values[column]);
}

/*
 * Do two rows print alike in a column, or does the type's equality match them?
 */
bool
row_same_value(Target *target, int column, const Row *a, const Row *b)
{
	FmgrInfo *equal;

	if (row_same_image(target, column, a, b))
		return true;
	if (a->nulls[column] || b->nulls[column])
		return false;
	equal = &column_type(&target->columns[column])->eq_opr_finfo;
	return OidIsValid(equal->fn_oid) &&
		   DatumGetBool(
			   FunctionCall2Coll(equal,
								 target->columns[column].attr->attcollation,
								 a->values[column], b->values[column]));
}

/* Do two rows have equal keys? NULL matches NULL. */
bool
row_same_key(Target *target, const Row *a, const Row *b)
{
	for (int i = 0; i < target->nkey; i++)
		if (!row_same_value(target, target->key[i], a, b))
			return false;
	return true;
}

/* Do two rows print alike in every column that was sent in the first? */
bool
row_same_sent(const Target *target, const Row *sent, const Row *other)
{
	for (int i = 0; i < target->ncolumns; i++)
		if (row_comparable(target, sent, i) &&
			!row_same_image(target, i, sent, other))
			return false;
	return true;
}

/* Hash the given columns, so that rows that print alike in them hash alike. */
uint64
row_hash_images(const Target *target, const Row *row, const bool *columns)
{
	uint64 hash = 0;

	for (int i = 0; i < target->ncolumns; i++)
		if (columns[i])
			hash = row->nulls[i] ?
					   hash_null(hash) :
					   value_hash(&target->columns[i], row->values[i], hash);
	return hash;
}

/* Hash the listed columns, so that rows with equal values there hash alike. */
uint64
row_hash_as_key(const Target *target, const Row *row, const int *columns,
				int count)
{
	uint64 hash = 0;

	for (const int *i = columns; i < columns + count; i++)
		hash = row->nulls[*i] ? hash_null(hash) :
								value_hash_as_key(&target->columns[*i],
												  row->values[*i], hash);
	return hash;
}

/* Does the table have a key, and the row a value for each of its columns? */
bool
row_has_key(const Target *target, const Row *row)
{
	for (int i = 0; i < target->nkey; i++)
		if (row->cells[target->key[i]] < CELL_DEFAULT)
			return false;
	return target->nkey > 0;
}
