/*
 * alike.c
 *		Compare and hash values by how they print.
 *
 * A value travels as text, so the source's and ours are the same if they print
 * alike. Their bytes may still differ: an array keeps its null bitmap, a
 * composite value the attributes that its type once had, a NaN its sign.
 * Printing is slow, so containers are taken apart, and only a part whose type
 * we know nothing of is printed.
 */
#include "postgres.h"

#include <math.h>

#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/multirangetypes.h"

#include "compat.h"
#include "target/target.h"

/* The on-disk mark of a short numeric header; numeric.c does not export it. */
#define NUMERIC_FORMAT_MASK 0xC000
#define NUMERIC_FORMAT_SHORT 0x8000

/* Which values must hash alike. */
typedef enum HashBasis
{
	HASH_PRINTED,
	HASH_EQUAL /* passes over a part whose equality only its type knows */
} HashBasis;

/* A container, taken apart. */
typedef struct Parts
{
	int nshape;
	int shape[2 * MAXDIM]; /* what is printed besides the parts */
	int count;
	Datum *values;
	bool *nulls;
	Oid type;	/* of every part, unless there are types */
	Oid *types; /* of each */
} Parts;

/*
 * Return the type cache's entry for a column, with equality, ordering and hash.
 */
TypeCacheEntry *
column_type(Column *column)
{
	if (column->type == NULL)
		column->type =
			lookup_type_cache(column->base_type,
							  TYPECACHE_EQ_OPR_FINFO | TYPECACHE_CMP_PROC_FINFO |
								  TYPECACHE_HASH_EXTENDED_PROC_FINFO);
	return column->type;
}

static inline bool
bytes_tell_equality(Oid type, bool byval)
{
	return byval && bytes_tell_value(type, byval);
}

static TypeCacheEntry *
base_type_entry(Oid type)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_DOMAIN_BASE_INFO);

	return entry->typtype == TYPTYPE_DOMAIN ?
			   lookup_type_cache(entry->domainBaseType, 0) :
			   entry;
}

static void
allocate_parts(Parts *parts, int count)
{
	parts->count = count;
	parts->values = palloc(count * sizeof(Datum));
	parts->nulls = palloc0(count * sizeof(bool));
}

static void
split_array(ArrayType *array, Parts *parts)
{
	TypeCacheEntry *element = lookup_type_cache(ARR_ELEMTYPE(array), 0);

	parts->type = element->type_id;
	deconstruct_array(array, element->type_id, element->typlen,
					  element->typbyval, element->typalign, &parts->values,
					  &parts->nulls, &parts->count);
	for (int i = 0; parts->count > 0 && i < ARR_NDIM(array); i++)
	{
		parts->shape[parts->nshape++] = ARR_DIMS(array)[i];
		parts->shape[parts->nshape++] = ARR_LBOUND(array)[i];
	}
}

/* An attribute that is dropped, or newer than the value, reads as NULL. */
static void
split_composite(Oid type, HeapTupleHeader header, Parts *parts)
{
	TupleDesc desc = lookup_rowtype_tupdesc(type, -1);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header),
						   .t_data = header};

	allocate_parts(parts, desc->natts);
	parts->types = palloc(desc->natts * sizeof(Oid));
	heap_deform_tuple(&tuple, desc, parts->values, parts->nulls);
	for (int i = 0; i < desc->natts; i++)
	{
		parts->types[i] = TupleDescAttr(desc, i)->atttypid;
		parts->nulls[i] |= TupleDescAttr(desc, i)->attisdropped;
	}
	ReleaseTupleDesc(desc);
}

static void
split_range(Oid type, const RangeType *range, Parts *parts)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_RANGE_INFO);
	RangeBound bounds[2];
	bool empty;

	range_deserialize(entry, range, &bounds[0], &bounds[1], &empty);
	parts->type = entry->rngelemtype->type_id;
	allocate_parts(parts, empty ? 0 : 2);
	for (int i = 0; i < parts->count; i++)
	{
		parts->values[i] = bounds[i].val;
		parts->nulls[i] = bounds[i].infinite;
		parts->shape[parts->nshape++] = bounds[i].inclusive;
	}
}

static void
split_multirange(Oid type, const MultirangeType *multirange, Parts *parts)
{
	TypeCacheEntry *range =
		lookup_type_cache(type, TYPECACHE_MULTIRANGE_INFO)->rngtype;

	parts->type = range->type_id;
	allocate_parts(parts, (int) multirange->rangeCount);
	for (int i = 0; i < parts->count; i++)
		parts->values[i] =
			RangeTypePGetDatum(multirange_get_range(range, multirange, i));
}

/* Take a value apart.  Returns false if its type is no container. */
static bool
split(const TypeCacheEntry *type, Datum value, Parts *parts)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	*parts = (Parts){0};
	if (IsTrueArrayType(type))
		split_array(DatumGetArrayTypeP(value), parts);
	else if (type->typtype == TYPTYPE_COMPOSITE)
		split_composite(type->type_id, DatumGetHeapTupleHeader(value), parts);
	else if (type->typtype == TYPTYPE_RANGE)
		split_range(type->type_id, DatumGetRangeTypeP(value), parts);
	else if (type->typtype == TYPTYPE_MULTIRANGE)
		split_multirange(type->type_id, DatumGetMultirangeTypeP(value), parts);
	else
		return false;
	return true;
}

static Oid
part_type(const Parts *parts, int index)
{
	return parts->types ? parts->types[index] : parts->type;
}

/*
 * Print a value in full.  A multiwriter table's trigger gets here under the
 * application's settings, which may round floats.
 */
static char *
print_value(Oid type, Datum value)
{
	int guc_level = extra_float_digits < 1 ? NewGUCNestLevel() : 0;
	char *text;

	if (guc_level != 0)
		pin_text_styles();
	text = type_print(type, value);
	if (guc_level != 0)
		AtEOXact_GUC(false, guc_level);
	return text;
}

/* Is it stored inline with a short header? Such a numeric has only one form. */
static inline bool
is_short_numeric(Datum value)
{
	const char *stored = DatumGetPointer(value);
	uint16 header;

	if (VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored))
		return false;
	memcpy(&header, VARDATA_ANY(stored), sizeof(header));
	return (header & NUMERIC_FORMAT_MASK) == NUMERIC_FORMAT_SHORT;
}

static Datum
canonical_numeric(Datum value)
{
	if (is_short_numeric(value))
		return value;
	return DirectFunctionCall3(numeric_in,
							   DirectFunctionCall1(numeric_out, value),
							   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}

/* Give a number the bytes that its text would get.  False for other types. */
static bool
canonicalize_number(Oid type, Datum *value)
{
	if (type == NUMERICOID)
		*value = canonical_numeric(*value);
	else if (type == FLOAT4OID && isnan(DatumGetFloat4(*value)))
		*value = Float4GetDatum(get_float4_nan());
	else if (type == FLOAT8OID && isnan(DatumGetFloat8(*value)))
		*value = Float8GetDatum(get_float8_nan());
	return type == NUMERICOID || type == FLOAT4OID || type == FLOAT8OID;
}

/* Does the type's equality, which is faster than printing, tell them apart? */
static bool
are_unequal(Oid type, Datum a, Datum b)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_EQ_OPR_FINFO);

	return OidIsValid(entry->eq_opr) && !equality_sees_unprinted(type) &&
		   !DatumGetBool(FunctionCall2Coll(&entry->eq_opr_finfo,
										   entry->typcollation, a, b));
}

static bool
print_alike(Oid type, Datum a, Datum b)
{
	TypeCacheEntry *entry = base_type_entry(type);
	Parts x;
	Parts y;

	type = entry->type_id;
	if (bytes_tell_value(type, entry->typbyval) ||
		(canonicalize_number(type, &a) && canonicalize_number(type, &b)))
		return datum_image_eq(a, b, entry->typbyval, entry->typlen);
	if (!split(entry, a, &x) || !split(entry, b, &y))
		return !are_unequal(type, a, b) &&
			   strcmp(print_value(type, a), print_value(type, b)) == 0;

	if (x.count != y.count || x.nshape != y.nshape ||
		memcmp(x.shape, y.shape, x.nshape * sizeof(int)) != 0)
		return false;
	for (int i = 0; i < x.count; i++)
		if (x.nulls[i] != y.nulls[i] ||
			(!x.nulls[i] &&
			 !print_alike(part_type(&x, i), x.values[i], y.values[i])))
			return false;
	return true;
}

static uint64
hash_memory(const void *data, Size len, uint64 seed)
{
	return hash_bytes_extended(data, (int) len, seed);
}

static uint64
hash_image(Datum value, bool byval, int len, uint64 seed)
{
	struct varlena *plain;
	int64 scalar = 0;

	if (byval)
	{
		/* Only as many bytes as the type has are sure to be set. */
		store_att_byval(&scalar, value, len);
		return hash_memory(&scalar, len, seed);
	}
	if (len > 0)
		return hash_memory(DatumGetPointer(value), len, seed);
	plain = PG_DETOAST_DATUM_PACKED(value);
	return hash_memory(VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain), seed);
}

/* The hashes of numeric and jsonb are blind to a number's sign and scale. */
static uint64
hash_number(Datum number, HashBasis basis, uint64 seed)
{
	if (basis == HASH_EQUAL)
		number = DirectFunctionCall1(numeric_trim_scale, number);
	return hash_image(canonical_numeric(number), false, -1, seed);
}

static uint64
hash_jsonb(Jsonb *jsonb, HashBasis basis, uint64 hash)
{
	JsonbIterator *iterator = JsonbIteratorInit(&jsonb->root);
	JsonbValue item;

	for (;;)
	{
		JsonbIteratorToken token = JsonbIteratorNext(&iterator, &item, false);
		bool is_scalar =
			token == WJB_KEY || token == WJB_VALUE || token == WJB_ELEM;

		if (token == WJB_DONE)
			return hash;
		hash = hash_bytes_uint32_extended(is_scalar ? item.type : ~token, hash);
		if (token == WJB_BEGIN_ARRAY)
			hash += item.val.array.rawScalar;
		else if (is_scalar && item.type == jbvBool)
			hash += item.val.boolean;
		else if (is_scalar && item.type == jbvString)
			hash = hash_memory(item.val.string.val, item.val.string.len, hash);
		else if (is_scalar && item.type == jbvNumeric)
			hash = hash_number(NumericGetDatum(item.val.numeric), basis, hash);
	}
}

static uint64
hash_deep(Oid type, Datum value, HashBasis basis, uint64 hash)
{
	TypeCacheEntry *entry = base_type_entry(type);
	Parts parts;
	const char *printed;

	type = entry->type_id;
	if (type == NUMERICOID)
		return hash_number(value, basis, hash);
	if (type == JSONBOID)
		return hash_jsonb(DatumGetJsonbP(value), basis, hash);
	if (split(entry, value, &parts))
	{
		hash = hash_memory(parts.shape, parts.nshape * sizeof(int),
						   hash + parts.count);
		for (int i = 0; i < parts.count; i++)
			hash = parts.nulls[i] ? hash_null(hash) :
									hash_deep(part_type(&parts, i),
											  parts.values[i], basis, hash);
		return hash;
	}

	if (basis == HASH_EQUAL && !bytes_tell_equality(type, entry->typbyval))
		return hash;
	if (bytes_tell_value(type, entry->typbyval) ||
		canonicalize_number(type, &value))
		return hash_image(value, entry->typbyval, entry->typlen, hash);
	printed = print_value(type, value);
	return hash_memory(printed, strlen(printed), hash);
}

/*
 * Switch to a context that leave_scratch() resets.  A scan compares many rows
 * without resetting its own.
 */
static MemoryContext
enter_scratch(void)
{
	static MemoryContext scratch = NULL;

	if (scratch == NULL)
		scratch = context_create(TopMemoryContext, "replapply comparison");
	Assert(CurrentMemoryContext != scratch);
	return MemoryContextSwitchTo(scratch);
}

static void
leave_scratch(MemoryContext previous)
{
	MemoryContextReset(MemoryContextSwitchTo(previous));
}

/* Do two values whose bytes differ print alike? See row_same_image(). */
bool
values_print_alike(const Column *column, Datum a, Datum b)
{
	MemoryContext previous;
	bool alike;

	if (column->base_type == FLOAT8OID)
		return isnan(DatumGetFloat8(a)) && isnan(DatumGetFloat8(b));
	if (column->base_type == FLOAT4OID)
		return isnan(DatumGetFloat4(a)) && isnan(DatumGetFloat4(b));
	if (column->base_type == NUMERICOID && is_short_numeric(a) &&
		is_short_numeric(b))
		return false;
	previous = enter_scratch();
	alike = print_alike(column->base_type, a, b);
	leave_scratch(previous);
	return alike;
}

/*
 * Hash a value so that values that print alike hash alike.  The function may
 * change between releases, so the result must not be stored.
 */
uint64
value_hash(const Column *column, Datum value, uint64 seed)
{
	Form_pg_attribute attr = column->attr;
	MemoryContext previous;
	uint64 hash;

	if (bytes_tell_value(column->base_type, attr->attbyval) ||
		canonicalize_number(column->base_type, &value))
		return hash_image(value, attr->attbyval, attr->attlen, seed);
	previous = enter_scratch();
	hash = hash_deep(column->base_type, value, HASH_PRINTED, seed);
	leave_scratch(previous);
	return hash;
}

/*
 * Hash a value so that equal values hash alike.  A refresh takes keys with one
 * hash for one key, so the type's own hash is not enough: it folds a bigint to
 * 32 bits, and drops a numeric's sign.
 */
uint64
value_hash_as_key(Column *column, Datum value, uint64 seed)
{
	FmgrInfo *function = &column_type(column)->hash_extended_proc_finfo;
	Form_pg_attribute attr = column->attr;
	MemoryContext previous;
	uint64 hash;

	if (!OidIsValid(function->fn_oid) ||
		bytes_tell_equality(column->base_type, attr->attbyval))
		return value_hash(column, value, seed);
	hash = DatumGetUInt64(FunctionCall2Coll(function, attr->attcollation, value,
											UInt64GetDatum(seed)));
	if (bytes_tell_value(column->base_type, attr->attbyval))
		return hash;
	previous = enter_scratch();
	hash = hash_deep(column->base_type, value, HASH_EQUAL, hash);
	leave_scratch(previous);
	return hash;
}
