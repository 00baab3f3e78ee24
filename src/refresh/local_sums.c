/*
 * local_sums.c
 *		Sum the local rows by bucket, as source_sums.c has the source do.
 *
 * Only the types' output functions are called, so none of the owner's code
 * runs. A row that printed otherwise here than there would only make its bucket
 * differ, and be compared by its values.
 */
#include "postgres.h"

#include "common/cryptohash.h"
#include "common/sha2.h"
#include "port/pg_bswap.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "refresh/checksums.h"

typedef struct PrintedColumn
{
	const SummedColumn *column;
	AttrNumber attnum; /* in the leaf that is being scanned */
	FmgrInfo output;
} PrintedColumn;

/* A scan of the local rows that prints each as ROW(columns)::text would. */
typedef struct Printer
{
	Reconcile *r;
	bool only_keys;
	List *columns; /* PrintedColumns */
	int guc_level;
	MemoryContext row_context;

	/* Of the current row. */
	Pair at;
	StringInfoData key;
	StringInfoData row; /* unless only_keys */
} Printer;

static void
printer_begin(Printer *printer, Reconcile *r, const List *columns,
			  bool only_keys)
{
	const char *zone =
		PQparameterStatus(r->remote->connection->link.conn, "TimeZone");

	*printer = (Printer){r, only_keys, .guc_level = NewGUCNestLevel(),
						 .row_context = context_create(CurrentMemoryContext,
													   "replapply printed row")};
	initStringInfo(&printer->key);
	initStringInfo(&printer->row);
	foreach_ptr (const SummedColumn, column, columns)
		if (column->picks_bucket || !only_keys)
		{
			PrintedColumn *printed = palloc_copy((PrintedColumn){column});
			Oid function;
			bool varlena;

			getTypeOutputInfo(get_atttype(r->relid,
										  get_attnum(r->relid,
													 column->local_name)),
							  &function, &varlena);
			fmgr_info(function, &printed->output);
			printer->columns = lappend(printer->columns, printed);
		}

	/* Print times in the source's zone, if this server knows it. */
	pin_value_settings();
	if (zone)
		(void) set_config_option("TimeZone", zone, PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_SAVE, true, DEBUG1, false);
}

static void
printer_end(Printer *printer)
{
	end_local_scan(printer->r);
	AtEOXact_GUC(false, printer->guc_level);
	MemoryContextDelete(printer->row_context);
}

/* Add a field to a record's text, quoted as record_out() does.  NULL is empty. */
static void
append_field(StringInfo record, const char *value)
{
	appendStringInfoCharMacro(record, record->len == 0 ? '(' : ',');
	if (value == NULL)
		return;
	if (value[0] != '\0' && strpbrk(value, "\"\\(), \t\n\r\v\f") == NULL)
	{
		appendStringInfoString(record, value);
		return;
	}
	appendStringInfoCharMacro(record, '"');
	while (*value != '\0')
	{
		int plain = (int) strcspn(value, "\"\\");

		appendBinaryStringInfo(record, value, plain);
		value += plain;
		if (*value != '\0')
		{
			appendStringInfoCharMacro(record, *value);
			appendStringInfoCharMacro(record, *value);
			value++;
		}
	}
	appendStringInfoCharMacro(record, '"');
}

static void
print_row(Printer *printer, TupleTableSlot *slot)
{
	resetStringInfo(&printer->key);
	resetStringInfo(&printer->row);
	foreach_ptr (PrintedColumn, printed, printer->columns)
	{
		bool isnull;
		Datum datum = slot_getattr(slot, printed->attnum, &isnull);
		const char *value =
			isnull ? NULL : OutputFunctionCall(&printed->output, datum);

		if (printed->column->picks_bucket)
			append_field(&printer->key, value);
		if (!printer->only_keys)
			append_field(&printer->row, value);
	}
	appendStringInfoChar(&printer->key, ')');
	appendStringInfoChar(&printer->row, ')');
}

/* Print the next row, and give its key's hash.  Returns false at the end. */
static bool
printer_next(Printer *printer, uint32 *key_hash)
{
	Oid last_leaf = printer->at.leaf;
	MemoryContext previous;
	char *hex;

	CHECK_FOR_INTERRUPTS();
	if (!next_unseen_row(printer->r, &printer->at))
		return false;
	if (printer->at.leaf != last_leaf)
		foreach_ptr (PrintedColumn, printed, printer->columns)
			printed->attnum =
				get_attnum(printer->at.leaf, printed->column->local_name);

	MemoryContextReset(printer->row_context);
	previous = MemoryContextSwitchTo(printer->row_context);
	print_row(printer, printer->r->slot);
	hex = palloc(2 * (Size) printer->key.len);
	*key_hash =
		hash_bytes((unsigned char *) hex,
				   (int) hex_encode(printer->key.data, printer->key.len, hex));
	MemoryContextSwitchTo(previous);
	return true;
}

/* The first 64 bits of a text's SHA-256. */
static uint64
hash_text(pg_cryptohash_ctx *sha, const StringInfoData *text)
{
	uint8 digest[PG_SHA256_DIGEST_LENGTH];
	uint64 first;

	if (pg_cryptohash_init(sha) < 0 ||
		pg_cryptohash_update(sha, (const uint8 *) text->data, text->len) < 0 ||
		pg_cryptohash_final(sha, digest, sizeof(digest)) < 0)
		elog(ERROR, "could not compute SHA-256: %s", pg_cryptohash_error(sha));
	memcpy(&first, digest, sizeof(first));
	return pg_ntoh64(first);
}

/* Add each local row to its bucket.  columns are SummedColumns. */
void
local_sums_add(Reconcile *r, const List *columns, Buckets *buckets)
{
	pg_cryptohash_ctx *sha = pg_cryptohash_create(PG_SHA256);
	Printer printer;
	uint32 key_hash;

	printer_begin(&printer, r, columns, false);
	while (printer_next(&printer, &key_hash))
	{
		BucketSum *sum = &buckets->sums[key_hash & (buckets->count - 1)];

		sum->rows++;
		sum->hash += hash_text(sha, &printer.row);
	}
	printer_end(&printer);
	pg_cryptohash_free(sha);
}

/*
 * Claim the local rows whose buckets are not in the set, as their twins at the
 * source would have.  Returns how many there are.
 */
int64
local_rows_claim_outside(Reconcile *r, const List *columns, const BucketSet *set)
{
	int64 claimed = 0;
	Printer printer;
	uint32 key_hash;

	printer_begin(&printer, r, columns, true);
	while (printer_next(&printer, &key_hash))
		if (!bucket_set_has(set, key_hash))
			claimed += mark_seen(r, printer.at.leaf, printer.at.tid);
	printer_end(&printer);
	return claimed;
}
