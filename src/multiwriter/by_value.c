/*
 * by_value.c
 *		The rules max, min and union, which merge two values with no history.
 *
 * Every site must order values alike.  So text compares by bytes, and of two
 * equal values that print differently, as 1.0 and 1.00, the greater text stays.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "multiwriter/multiwriter.h"

/* The others, such as citext, may compare text by the database's own locale. */
static bool
is_ordered_alike(Oid type)
{
	type = getBaseType(type);
	if (type_is_array(type))
		return is_ordered_alike(get_element_type(type));
	return type != JSONBOID && !type_is_rowtype(type) && !type_is_range(type) &&
		   !type_is_multirange(type) &&
		   (type < FirstGenbkiObjectId || !type_is_collatable(type)) &&
		   OidIsValid(lookup_type_cache(type, TYPECACHE_CMP_PROC)->cmp_proc);
}

/* Raise an error unless the column's type can merge by that rule. */
void
by_value_check_type(const Column *column, MergeRule rule)
{
	bool lacks_array = rule == MERGE_UNION && !type_is_array(column->base_type);

	if (lacks_array || !is_ordered_alike(column->base_type))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" cannot be merged by %s", column->name,
					   merge_rule_name(rule)),
				lacks_array ?
					errdetail("It is of type %s, not an array.",
							  format_type_be(column->attr->atttypid)) :
					errdetail("Type %s has no order that is sure to be the same at every site.",
							  format_type_be(column->attr->atttypid)));
}

static TypeCacheEntry *
ordered_type(Oid type)
{
	return lookup_type_cache(getBaseType(type), TYPECACHE_CMP_PROC_FINFO);
}

static int
compare_values(TypeCacheEntry *type, Datum a, Datum b)
{
	return DatumGetInt32(
		FunctionCall2Coll(&type->cmp_proc_finfo, C_COLLATION_OID, a, b));
}

static Datum
choose_among_equals(const TypeCacheEntry *type, Datum a, Datum b)
{
	int guc_level;
	int order;

	if (datum_image_eq(a, b, type->typbyval, type->typlen))
		return a;
	guc_level = NewGUCNestLevel();
	pin_value_settings();
	order = strcmp(type_print(type->type_id, a), type_print(type->type_id, b));
	AtEOXact_GUC(false, guc_level);
	return order >= 0 ? a : b;
}

/* NULL comes last. */
static int
compare_elements(const void *a, const void *b, void *type)
{
	const NullableDatum *x = a;
	const NullableDatum *y = b;

	if (x->isnull || y->isnull)
		return x->isnull - y->isnull;
	return compare_values(type, x->value, y->value);
}

/* Make a sorted array of the distinct elements of some arrays. */
static ArrayType *
unite(const Column *column, const Datum *arrays, int narrays)
{
	Oid element_type = get_element_type(column->base_type);
	TypeCacheEntry *type = ordered_type(element_type);
	NullableDatum *elements = palloc(0);
	Datum *values;
	bool *nulls;
	int count = 0;
	int distinct = 0;

	for (int i = 0; i < narrays; i++)
	{
		int length;

		deconstruct_array(DatumGetArrayTypeP(arrays[i]), element_type,
						  type->typlen, type->typbyval, type->typalign, &values,
						  &nulls, &length);
		elements = repalloc(elements, (count + length) * sizeof(NullableDatum));
		for (int k = 0; k < length; k++)
			elements[count++] = (NullableDatum){values[k], nulls[k]};
	}
	qsort_arg(elements, count, sizeof(NullableDatum), compare_elements, type);

	values = palloc(count * sizeof(Datum));
	nulls = palloc(count);
	for (int i = 0; i < count; i++)
	{
		if (i == 0 ||
			compare_elements(&elements[i - 1], &elements[i], type) != 0)
		{
			values[distinct] = elements[i].value;
			nulls[distinct++] = elements[i].isnull;
		}
		else if (!elements[i].isnull)
			values[distinct - 1] =
				choose_among_equals(type, values[distinct - 1],
									elements[i].value);
	}
	return construct_md_array(values, nulls, 1, &distinct, (int[]){1},
							  element_type, type->typlen, type->typbyval,
							  type->typalign);
}

/* Above 0 if a beats b under max or min. */
static int
compare_by_rule(const Column *column, MergeRule rule, Datum a, Datum b)
{
	TypeCacheEntry *type = ordered_type(column->base_type);

	return rule == MERGE_MAX ? compare_values(type, a, b) :
							   compare_values(type, b, a);
}

/* Merge another row's value of a column into a row.  NULL always loses. */
void
by_value_merge(const Versioning *versioning, int index, Row *row,
			   const Row *other)
{
	const Column *column = &versioning->table->columns[index];
	MergeRule rule = versioning->rules[index];
	Datum ours = row->values[index];
	Datum theirs = other->values[index];
	int order;

	if (other->nulls[index])
		return;
	if (row->nulls[index])
		row_take(row, index, other);
	else if (rule == MERGE_UNION)
		row->values[index] =
			PointerGetDatum(unite(column, (Datum[]){ours, theirs}, 2));
	else if ((order = compare_by_rule(column, rule, theirs, ours)) >= 0)
		row->values[index] =
			order > 0 ? theirs :
						choose_among_equals(ordered_type(column->base_type),
											ours, theirs);
}

static int
count_elements(const ArrayType *array)
{
	return ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
}

static bool
goes_back(const Column *column, MergeRule rule, Datum from, Datum to)
{
	if (rule != MERGE_UNION)
		return compare_by_rule(column, rule, to, from) < 0;
	return count_elements(unite(column, (Datum[]){from, to}, 2)) >
		   count_elements(DatumGetArrayTypeP(to));
}

/*
 * Give a column that is written locally the value that merging will give it at
 * the other sites.  Refuse a write that they would undo.  An insert has no old
 * row.
 */
void
by_value_write(const Versioning *versioning, int index, const Row *old, Row *new)
{
	static const char *const details[] =
		{[MERGE_MAX] = "It can only rise, and cannot become null.",
		 [MERGE_MIN] = "It can only fall, and cannot become null.",
		 [MERGE_UNION] = "Elements can only be added."};
	const Column *column = &versioning->table->columns[index];
	MergeRule rule = versioning->rules[index];

	if (rule == MERGE_UNION && !new->nulls[index])
	{
		if (ARR_NDIM(DatumGetArrayTypeP(new->values[index])) > 1)
			ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
					errmsg("column \"%s\" of table %s is merged by union, and takes only one-dimensional arrays",
						   column->name, target_name(versioning->table)));
		new->values[index] =
			PointerGetDatum(unite(column, &new->values[index], 1));
	}
	if (old == NULL || old->nulls[index])
		return;
	if (new->nulls[index] ||
		goes_back(column, rule, old->values[index], new->values[index]))
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("column \"%s\" of table %s is merged by %s, so the other sites would undo this write",
					   column->name, target_name(versioning->table),
					   merge_rule_name(rule)),
				errdetail_internal("%s", details[rule]),
				errhint("To start afresh, delete the row and insert it again."),
				errtablecol(versioning->rel, index + 1));
	by_value_merge(versioning, index, new, old);
}
