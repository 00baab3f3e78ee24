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
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "refresh/checksums.h"

typedef struct PrintedColumn
{
	const SummedColumn *column;
	AttrNumber attnum; /* in the leaf that is being scanned */
	int16 length;	   /* of its type */
	FmgrInfo output;
} PrintedColumn;

/* A scan of the local rows that prints each as ROW(columns)::text would. */
typedef struct Printer
{
	Reconcile *r;
	bool has_integer_key;
	List *columns; /* PrintedColumns */
	int guc_level;
	MemoryContext row_context;
	Pair at; /* the current row */
	StringInfoData text;
} Printer;

static PrintedColumn *
describe_column(Oid relid, const SummedColumn *column)
{
	Oid type = get_atttype(relid, get_attnum(relid, column->local_name));
	PrintedColumn *printed = palloc0(sizeof(PrintedColumn));
	Oid function;
	bool varlena;

	printed->column = column;
	printed->length = get_typlen(type);
	getTypeOutputInfo(type, &function, &varlena);
	fmgr_info(function, &printed->output);
	return printed;
}

static void
printer_begin(Printer *printer, Reconcile *r, const List *columns)
{
	const char *zone =
		PQparameterStatus(r->remote->connection->link.conn, "TimeZone");

	*printer =
		(Printer){r, key_is_integers(columns), .guc_level = NewGUCNestLevel()};
	printer->row_context =
		context_create(CurrentMemoryContext, "replapply printed row");
	initStringInfo(&printer->text);
	foreach_ptr (const SummedColumn, column, columns)
		printer->columns =
			lappend(printer->columns, describe_column(r->relid, column));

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

/* Print the current row, or its key.  The text lasts until the next call. */
static const StringInfoData *
print_row(Printer *printer, bool only_key)
{
	MemoryContext previous = MemoryContextSwitchTo(printer->row_context);

	resetStringInfo(&printer->text);
	foreach_ptr (PrintedColumn, printed, printer->columns)
	{
		bool isnull;
		Datum datum;

		if (only_key && !printed->column->picks_bucket)
			continue;
		datum = slot_getattr(printer->r->slot, printed->attnum, &isnull);
		append_field(&printer->text,
					 isnull ? NULL :
							  OutputFunctionCall(&printed->output, datum));
	}
	appendStringInfoChar(&printer->text, ')');
	MemoryContextSwitchTo(previous);
	return &printer->text;
}

static uint32
hash_printed_key(Printer *printer)
{
	const StringInfoData *key = print_row(printer, true);
	char *hex = MemoryContextAlloc(printer->row_context, 2 * (Size) key->len);

	return hash_bytes((unsigned char *) hex,
					  (int) hex_encode(key->data, key->len, hex));
}

static uint32
hash_integer_key(const Printer *printer)
{
	uint64 hash = 0;
	int64 seed = 0;

	foreach_ptr (const PrintedColumn, printed, printer->columns)
	{
		bool isnull;
		Datum datum;
		int64 value;

		if (!printed->column->picks_bucket)
			continue;
		datum = slot_getattr(printer->r->slot, printed->attnum, &isnull);
		if (isnull)
			value = 0;
		else if (printed->length == sizeof(int64))
			value = DatumGetInt64(datum);
		else
			value = printed->length == sizeof(int32) ? DatumGetInt32(datum) :
													   DatumGetInt16(datum);
		hash ^= DatumGetUInt64(DirectFunctionCall2(hashint8extended,
												   Int64GetDatum(value),
												   Int64GetDatum(seed)));
		seed++;
	}
	return (uint32) hash;
}

/* Go to the next row, and give its key's hash.  Returns false at the end. */
static bool
printer_next(Printer *printer, uint32 *key_hash)
{
	Oid last_leaf = printer->at.leaf;

	CHECK_FOR_INTERRUPTS();
	if (!next_unseen_row(printer->r, &printer->at))
		return false;
	if (printer->at.leaf != last_leaf)
		foreach_ptr (PrintedColumn, printed, printer->columns)
			printed->attnum =
				get_attnum(printer->at.leaf, printed->column->local_name);

	MemoryContextReset(printer->row_context);
	*key_hash = printer->has_integer_key ? hash_integer_key(printer) :
										   hash_printed_key(printer);
	return true;
}

/* A text's SHA-256, folded into 64 bits. */
static uint64
hash_text(pg_cryptohash_ctx *sha, const StringInfoData *text)
{
	uint8 digest[PG_SHA256_DIGEST_LENGTH];
	char hex[2 * PG_SHA256_DIGEST_LENGTH];

	if (pg_cryptohash_init(sha) < 0 ||
		pg_cryptohash_update(sha, (const uint8 *) text->data, text->len) < 0 ||
		pg_cryptohash_final(sha, digest, sizeof(digest)) < 0)
		elog(ERROR, "could not compute SHA-256: %s", pg_cryptohash_error(sha));
	(void) hex_encode((const char *) digest, sizeof(digest), hex);
	return hash_bytes_extended((const unsigned char *) hex, sizeof(hex), 0);
}

/* Add each local row to its bucket; if a set is given, only the rows within it. */
void
local_sums_add(Reconcile *r, const List *columns, const BucketSet *within,
			   Buckets *buckets)
{
	pg_cryptohash_ctx *sha = pg_cryptohash_create(PG_SHA256);
	Printer printer;
	uint32 key_hash;

	printer_begin(&printer, r, columns);
	while (printer_next(&printer, &key_hash))
	{
		BucketSum *sum = &buckets->sums[key_hash & (buckets->count - 1)];

		if (within && !bucket_set_has(within, key_hash))
			continue;
		sum->rows++;
		sum->hash += hash_text(sha, print_row(&printer, false));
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

	printer_begin(&printer, r, columns);
	while (printer_next(&printer, &key_hash))
		if (!bucket_set_has(set, key_hash))
			claimed += mark_seen(r, printer.at.leaf, printer.at.tid);
	printer_end(&printer);
	return claimed;
}
