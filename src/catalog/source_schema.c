/*
 * source_schema.c
 *		The Relation and Type messages that a source has sent.
 *
 * They are rows, not memory, so that they roll back with the batch that held
 * them and outlive the connection. The bookmark's lock covers them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"

#include "catalog/source_schema.h"
#include "catalog/store.h"

enum
{
	COL_STREAM,
	COL_PARTITION,
	COL_KIND,
	COL_ID,
	COL_MESSAGE,
	COL_PARTIAL_LEAVES,
	COLUMNS
};

static bool
seek(StoreScan *scan, const SourceObjectKey *key, Datum *values,
	 LOCKMODE lockmode)
{
	values[COL_STREAM] = CStringGetTextDatum(key->stream);
	values[COL_PARTITION] = CStringGetTextDatum(key->partition);
	values[COL_KIND] = CStringGetTextDatum(key->kind);
	values[COL_ID] = ObjectIdGetDatum(key->id);
	store_scan_begin(scan, "source_object", lockmode, COL_ID + 1, values);
	return store_scan_next_busy(scan);
}

/* Read the stored message that describes a source's table or type, if any. */
SourceObject
source_object_read(const SourceObjectKey *key)
{
	SourceObject object = {0};
	Datum values[COLUMNS];
	StoreScan scan;

	if (key->stream == NULL)
		return object;
	if (seek(&scan, key, values, AccessShareLock))
	{
		bytea *message = DatumGetByteaPCopy(scan.values[COL_MESSAGE]);

		object.message = (Span){VARDATA(message), VARSIZE(message) - VARHDRSZ};
		object.partial_leaves = store_scan_oids(&scan, COL_PARTIAL_LEAVES);
	}
	store_scan_end(&scan);
	return object;
}

/* Store the message that describes a source's table or type, over any other. */
void
source_object_write(const SourceObjectKey *key, const SourceObject *object)
{
	int nleaves = list_length(object->partial_leaves);
	Datum *leaves = palloc(nleaves * sizeof(Datum));
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};
	StoreScan scan;

	if (key->stream == NULL)
		return;
	for (int i = 0; i < nleaves; i++)
		leaves[i] = ObjectIdGetDatum(list_nth_oid(object->partial_leaves, i));
	(void) seek(&scan, key, values, RowExclusiveLock);
	values[COL_MESSAGE] = PointerGetDatum(
		cstring_to_text_with_len(object->message.data, object->message.len));
	values[COL_PARTIAL_LEAVES] =
		PointerGetDatum(construct_array(leaves, nleaves, OIDOID, sizeof(Oid),
										true, TYPALIGN_INT));
	store_scan_write(&scan, values, nulls);
	store_scan_end(&scan);
}
