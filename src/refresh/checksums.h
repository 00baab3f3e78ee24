/*
 * checksums.h
 *		Sum a table's rows by bucket, here and at the source.
 */
#ifndef REPLAPPLY_REFRESH_CHECKSUMS_H
#define REPLAPPLY_REFRESH_CHECKSUMS_H

#include "refresh/reconcile.h"

/* A column that is compared, by its names on both sides. */
typedef struct SummedColumn
{
	char *source_name;
	char *local_name;
	bool picks_bucket; /* it is in the key, or there is no key */
	bool is_integer;   /* on both sides */
} SummedColumn;

typedef struct BucketSum
{
	int64 rows;
	uint64 hash; /* the sum of theirs, which wraps around */
} BucketSum;

/*
 * The count is a power of two, and a row's bucket is the low bits of its key's
 * hash.  So bucket n of a finer division is part of bucket n % count.
 */
typedef struct Buckets
{
	uint32 count;
	BucketSum *sums;
} Buckets;

/* Some of the buckets of one division. */
typedef struct BucketSet
{
	uint32 count; /* of the division */
	uint32 members;
	uint8 *bits;
} BucketSet;

/* Sums that the source is working on. */
typedef struct SourceSums SourceSums;

/* local_sums.c */
extern void local_sums_add(Reconcile *r, const List *columns,
						   const BucketSet *within, Buckets *buckets);
extern int64 local_rows_claim_outside(Reconcile *r, const List *columns,
									  const BucketSet *set);

/* source_sums.c */
extern SourceSums *source_sums_request(Connection *connection, List *tables,
									   const List *columns, uint32 count);
extern void source_sums_subtract(SourceSums *request, Buckets *buckets);
extern List *tables_within_buckets(Connection *connection, const List *tables,
								   const List *columns, const BucketSet *set);

/* Is the key hashed as numbers, which is far cheaper than printing it? */
static inline bool
key_is_integers(const List *columns)
{
	foreach_ptr (const SummedColumn, column, columns)
		if (column->picks_bucket && !column->is_integer)
			return false;
	return true;
}

/* Is a bucket in the set?  It may be one of a finer division, or a key's hash. */
static inline bool
bucket_set_has(const BucketSet *set, uint32 bucket)
{
	bucket &= set->count - 1;
	return set->bits[bucket / BITS_PER_BYTE] & (1 << bucket % BITS_PER_BYTE);
}

#endif
