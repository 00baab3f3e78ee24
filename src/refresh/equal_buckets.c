/*
 * equal_buckets.c
 *		Leave out the rows that checksums show to be equal on both sides.
 *
 * Both sides divide their rows into buckets by a hash of the key. A
 * bucket with the same count and the same sum of row hashes holds rows that
 * print alike, and each of those would be paired and found unchanged. Taking
 * them from both sides leaves every difference for the later stages to find,
 * even where the sides put a key in different buckets.
 *
 * The first division is coarse, so that equal tables exchange little. If many
 * of its buckets differ, those are divided again before rows are fetched.
 *
 * Summing a row costs the source several times as much as sending it. So for a
 * large table, a sample first shows whether too many rows differ for that to pay.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/transam.h"
#include "port/pg_bitutils.h"
#include "storage/bufmgr.h"

#include "refresh/checksums.h"
#include "refresh/load.h"

/* A smaller table is read in less time than the checksums' queries take. */
#define MIN_PAGES 32

/* A bucket's sums take some 40 bytes to send. */
#define PAGES_PER_BUCKET 2
#define FINE_PER_COARSE 32
#define MAX_FINE_BUCKETS (1 << 22)

/* The shares of differing buckets beyond which we divide them, and give up. */
#define DIVIDE_ABOVE 0.03
#define GIVE_UP_ABOVE 0.98

/* The sample is the first few coarse buckets, each divided a little. */
#define SAMPLE_FROM_BUCKETS 2048
#define SAMPLED_BUCKETS 32
#define PARTS_PER_SAMPLED 8

/* Give up if this many of its rows differ, and this share of them. */
#define DENSE_ROWS 16
#define DENSE_SHARE 0.006

/* The bits of a numeric's typmod that hold its scale. */
#define NUMERIC_SCALE_MASK 0x7ff

/* clang-format off */
#define TYPES_SQL \
	"SELECT DISTINCT attname, coalesce(nullif(typbasetype, 0), t.oid), greatest(atttypmod, typtypmod)" \
	" FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = ANY ('{%s}'::oid[]) AND attnum > 0"
/* clang-format on */

/* A table's pages, with those of its TOAST table. */
static uint64
count_pages(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	uint64 pages = RelationGetNumberOfBlocks(rel);

	if (OidIsValid(rel->rd_rel->reltoastrelid))
		pages += count_pages(rel->rd_rel->reltoastrelid);
	relation_close(rel, AccessShareLock);
	return pages;
}

/* How many buckets the coarse division has; 0 for a table that is too small. */
static uint32
count_coarse_buckets(const Reconcile *r)
{
	uint64 room = (uint64) maintenance_work_mem * 1024 / 3 / sizeof(BucketSum);
	uint64 pages = 0;

	foreach_oid (leaf, r->layout.leaves)
		pages += count_pages(leaf);
	if (pages < MIN_PAGES)
		return 0;
	return (uint32) pg_prevpower2_64(
		Min(pages / PAGES_PER_BUCKET,
			Max(Min(room, MAX_FINE_BUCKETS) / FINE_PER_COARSE, MIN_PAGES)));
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/*
 * Is a value of the source's type likely to keep its text in the column?  A
 * wrong answer costs only time.
 */
static bool
keeps_text(const Column *column, Oid type, int32 typmod)
{
	Oid local = column->base_type;

	if (local == TEXTOID || local == VARCHAROID ||
		local >= FirstGenbkiObjectId || type >= FirstGenbkiObjectId)
		return true;
	if (is_integer(type))
		return is_integer(local) || local == NUMERICOID;
	if (local == NUMERICOID && column->base_typmod >= 0 && typmod >= 0)
		return ((column->base_typmod ^ typmod) & NUMERIC_SCALE_MASK) == 0;
	return local == type &&
		   (column->base_typmod < 0 || column->base_typmod == typmod);
}

static bool
has_name(const List *names, const char *name)
{
	foreach_ptr (const char, member, names)
		if (strcmp(member, name) == 0)
			return true;
	return false;
}

/*
 * Ask for the source's types, and note which SummedColumns are integers there
 * too.  Returns whether all are likely to keep their text.
 */
static bool
match_types(const Reconcile *r, Target *target, const List *columns)
{
	SqlResult types = connection_query(r->remote->connection, 3, TYPES_SQL,
									   published_oids(r->load->sources));

	for (uint64 i = 0; i < types.nrows; i++)
	{
		char **row = types.rows[i];
		Oid type = atooid(row[1]);

		foreach_ptr (SummedColumn, column, columns)
		{
			if (strcmp(column->source_name, row[0]) != 0)
				continue;
			column->is_integer &= is_integer(type);
			if (!keeps_text(&target->columns[target_map_field(target, row[0])],
							type, pg_strtoint32(row[2])))
				return false;
		}
	}
	return true;
}

/* Do the PublishedTables all have the same columns, in whatever order? */
static bool
have_same_columns(const List *sources)
{
	const List *first = ((PublishedTable *) linitial(sources))->columns;

	foreach_ptr (const PublishedTable, source, sources)
	{
		if (list_length(source->columns) != list_length(first))
			return false;
		foreach_ptr (const char, name, source->columns)
			if (!has_name(first, name))
				return false;
	}
	return true;
}

/*
 * List the SummedColumns, and set sent[] for them.  NIL if the source's columns
 * do not fit the table, which reading its first row will report.
 */
static List *
match_columns(const PublishedTable *source, Target *target, bool *sent)
{
	List *columns = NIL;

	foreach_ptr (char, name, source->columns)
	{
		int index = target_map_field(target, name);
		SummedColumn *column;

		if (index == DROPPED_FIELD)
			continue;
		if (index == UNKNOWN_FIELD || sent[index])
			return NIL;
		sent[index] = true;
		column = palloc(sizeof(SummedColumn));
		*column =
			(SummedColumn){name, pstrdup(target->columns[index].name),
						   target->nkey == 0 || target->columns[index].is_key,
						   is_integer(target->columns[index].base_type)};
		columns = lappend(columns, column);
	}
	for (int k = 0; k < target->nkey; k++)
		if (!sent[target->key[k]])
			return NIL;
	return columns;
}

/* List the SummedColumns; NIL if the rows here are not the source's as sent. */
static List *
choose_columns(Reconcile *r, Target *target)
{
	const PublishedTable *source = linitial(r->load->sources);
	bool *sent = palloc0(target->ncolumns);
	List *columns;

	if (target->options->value[OPT_COLUMN_MAP] ||
		target->options->value[OPT_FILTER] ||
		!have_same_columns(r->load->sources))
		return NIL;
	columns = match_columns(source, target, sent);
	if (columns == NIL || !match_types(r, target, columns))
		return NIL;

	/* There may be no source row left to tell the later stages. */
	r->compared = sent;
	return columns;
}

static Buckets
create_buckets(uint32 count)
{
	return (Buckets){count, palloc0(count * sizeof(BucketSum))};
}

static Buckets
merge_buckets(const Buckets *fine, uint32 count)
{
	Buckets coarse = create_buckets(count);

	for (uint32 i = 0; i < fine->count; i++)
	{
		coarse.sums[i % count].rows += fine->sums[i].rows;
		coarse.sums[i % count].hash += fine->sums[i].hash;
	}
	return coarse;
}

/* The buckets that the source's sums have not cancelled, within a set if given. */
static BucketSet
find_unequal(const Buckets *buckets, const BucketSet *within)
{
	BucketSet set = {buckets->count, 0, palloc0(buckets->count / BITS_PER_BYTE)};

	for (uint32 i = 0; i < buckets->count; i++)
		if ((buckets->sums[i].rows != 0 || buckets->sums[i].hash != 0) &&
			(within == NULL || bucket_set_has(within, i)))
		{
			set.bits[i / BITS_PER_BYTE] |= 1 << i % BITS_PER_BYTE;
			set.members++;
		}
	return set;
}

static int64
count_rows(const Buckets *buckets)
{
	int64 rows = 0;

	for (uint32 i = 0; i < buckets->count; i++)
		rows += buckets->sums[i].rows;
	return rows;
}

/*
 * Copy SummedColumns so that only the key's integers pick a bucket; NIL if it
 * has none.  Any other way to pick a sample would print every row's key.
 */
static List *
columns_for_sample(const List *columns)
{
	List *copies = NIL;
	bool has_integer = false;

	foreach_ptr (const SummedColumn, column, columns)
	{
		SummedColumn *copy = palloc_copy(*column);

		copy->picks_bucket &= column->is_integer;
		has_integer |= copy->picks_bucket;
		copies = lappend(copies, copy);
	}
	return has_integer ? copies : NIL;
}

/* Does a sample show that so many rows differ that it is best to read all? */
static bool
differs_densely(Reconcile *r, const List *all_columns, uint32 count)
{
	Connection *connection = r->remote->connection;
	List *columns = columns_for_sample(all_columns);
	BucketSet sample = {count, SAMPLED_BUCKETS};
	SourceSums *request;
	Buckets parts;
	int64 rows;
	uint32 unequal;

	if (count < SAMPLE_FROM_BUCKETS || columns == NIL)
		return false;
	sample.bits = palloc0(count / BITS_PER_BYTE);
	memset(sample.bits, 0xFF, SAMPLED_BUCKETS / BITS_PER_BYTE);
	parts = create_buckets(count * PARTS_PER_SAMPLED);
	request =
		source_sums_request(connection,
							tables_within_buckets(connection, r->load->sources,
												  columns, &sample),
							columns, parts.count);
	local_sums_add(r, columns, &sample, &parts);
	rows = count_rows(&parts);
	source_sums_subtract(request, &parts);
	unequal = find_unequal(&parts, NULL).members;
	pfree(parts.sums);
	return unequal >= DENSE_ROWS && unequal > rows * DENSE_SHARE;
}

/* Divide the unequal buckets, given the local sums of the fine division. */
static BucketSet
divide_unequal(Reconcile *r, const List *columns, const BucketSet *unequal,
			   Buckets *fine)
{
	Connection *connection = r->remote->connection;
	List *tables =
		tables_within_buckets(connection, r->load->sources, columns, unequal);

	source_sums_subtract(source_sums_request(connection, tables, columns,
											 fine->count),
						 fine);
	return find_unequal(fine, unequal);
}

static void
compare_buckets(Reconcile *r, const List *columns, uint32 count)
{
	Connection *connection = r->remote->connection;
	SourceSums *request =
		source_sums_request(connection, r->load->sources, columns, count);
	Buckets fine = create_buckets(count * FINE_PER_COARSE);
	int64 local_rows;
	Buckets coarse;
	BucketSet unequal;

	local_sums_add(r, columns, NULL, &fine);
	coarse = merge_buckets(&fine, count);
	local_rows = count_rows(&coarse);
	source_sums_subtract(request, &coarse);
	unequal = find_unequal(&coarse, NULL);

	if (unequal.members == 0)
	{
		r->equal_rows = local_rows;
		r->all_equal = true;
		r->source = rows_of_snapshot(r->remote, NIL, "");
	}
	else if (unequal.members <= count * GIVE_UP_ABOVE)
	{
		if (unequal.members > count * DIVIDE_ABOVE)
			unequal = divide_unequal(r, columns, &unequal, &fine);
		r->equal_rows = local_rows_claim_outside(r, columns, &unequal);
		r->source =
			rows_of_snapshot(r->remote,
							 tables_within_buckets(connection, r->load->sources,
												   columns, &unequal),
							 r->request.order_by);
	}
	pfree(fine.sums);
}

/*
 * Is an equal pair of no interest?  A merge looks at the versions of equal rows
 * too, and a refresh with marks must know whether the source has each marked row.
 */
static bool
can_skip_equal_rows(const Reconcile *r)
{
	return r->tombstones == NULL && (!r->has_marks || r->request.report != NULL);
}

/*
 * Where it is exact and likely to pay, compare checksums with the stream's
 * source, and leave the later stages only the rows of the buckets that differ.
 */
void
skip_equal_buckets(Reconcile *r)
{
	Applier *applier = r->session->applier;
	Change change = {.relid = r->relid};
	uint32 count;
	List *columns;

	if (!shortcuts_enabled || r->load == NULL || r->load->sources == NIL ||
		r->was_empty || !can_skip_equal_rows(r))
		return;
	count = count_coarse_buckets(r);
	if (count == 0)
		return;
	applier_enter(applier);
	columns = choose_columns(r, table_find(applier, &change)->target);
	applier_leave(applier);
	if (columns == NIL)
		return;

	show_phase(r->relid, r->request.writes, PHASE_SUMMING);
	if (!differs_densely(r, columns, count))
		compare_buckets(r, columns, count);
	r->has_rows |= r->equal_rows > 0;
}
