/*
 * spool.c
 *		A sorted store for a refresh's pairs, which spills to disk.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "refresh/spool.h"

/* A table has at most this many at once, beside the changes in flight. */
#define SPOOLS 3

/* The rest is the pair's other members, its fields, and their values. */
enum
{
	COL_ORDER,
	COL_SEQUENCE,
	COL_REST,
	COLUMNS
};

typedef struct Rest
{
	int64 number;
	const TableName *source;
	Oid leaf;
	ItemPointerData tid;
	bool repeats;
	bool in_flight;
	uint8 mark;
	int nfields; /* -1 for no source row */
} Rest;

struct Spool
{
	Tuplesortstate *sort;
	TupleTableSlot *in;
	TupleTableSlot *out;
	StringInfoData buffer;
	bool sorted;
	bool has_head;
	Pair head; /* the next to be taken, but for its fields */
	int head_nfields;
};

/* Make an empty spool, which sorts by order and then by sequence. */
Spool *
spool_create(void)
{
	Spool *spool = palloc0(sizeof(Spool));
	TupleDesc desc = CreateTemplateTupleDesc(COLUMNS);
	AttrNumber keys[] = {COL_ORDER + 1, COL_SEQUENCE + 1};
	Oid operators[] = {Int8LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};

	TupleDescInitEntry(desc, COL_ORDER + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, COL_SEQUENCE + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, COL_REST + 1, NULL, BYTEAOID, -1, 0);
	spool->sort =
		tuplesort_begin_heap(desc, lengthof(keys), keys, operators, collations,
							 nulls_first, maintenance_work_mem / SPOOLS, NULL,
							 TUPLESORT_NONE);
	spool->in = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	spool->out = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	initStringInfo(&spool->buffer);
	return spool;
}

/*
 * Add a copy of a pair.  The names of its fields are not copied, and must
 * outlast the spool.
 */
void
spool_put(Spool *spool, const Pair *pair)
{
	const Image *row = &pair->change.new;
	Rest rest = {pair->change.number, pair->source,
				 pair->leaf,		  pair->tid,
				 pair->repeats,		  pair->in_flight,
				 pair->mark,		  row->fields ? row->nfields : -1};
	StringInfo buffer = &spool->buffer;

	resetStringInfo(buffer);
	appendStringInfoSpaces(buffer, VARHDRSZ);
	appendBinaryStringInfo(buffer, (char *) &rest, sizeof(rest));
	for (int i = 0; i < rest.nfields; i++)
		appendBinaryStringInfo(buffer, (char *) &row->fields[i], sizeof(Field));
	for (int i = 0; i < rest.nfields; i++)
		if (row->fields[i].value.len > 0)
			appendBinaryStringInfo(buffer, row->fields[i].value.data,
								   row->fields[i].value.len);
	SET_VARSIZE(buffer->data, buffer->len);

	ExecClearTuple(spool->in);
	spool->in->tts_values[COL_ORDER] = Int64GetDatum(pair->order);
	spool->in->tts_values[COL_SEQUENCE] = Int64GetDatum(pair->sequence);
	spool->in->tts_values[COL_REST] = PointerGetDatum(buffer->data);
	memset(spool->in->tts_isnull, false, COLUMNS);
	tuplesort_puttupleslot(spool->sort, ExecStoreVirtualTuple(spool->in));
}

static void
read_head(Spool *spool)
{
	const Datum *values = spool->out->tts_values;
	Rest rest;

	spool->has_head =
		tuplesort_gettupleslot(spool->sort, true, false, spool->out, NULL);
	if (!spool->has_head)
		return;
	slot_getallattrs(spool->out);
	memcpy(&rest, VARDATA_ANY(DatumGetPointer(values[COL_REST])), sizeof(rest));
	spool->head = (Pair){{rest.nfields < 0 ? CHANGE_DELETE : CHANGE_INSERT,
						  .number = rest.number},
						 rest.source,
						 rest.leaf,
						 rest.tid,
						 DatumGetInt64(values[COL_ORDER]),
						 DatumGetInt64(values[COL_SEQUENCE]),
						 .repeats = rest.repeats,
						 .in_flight = rest.in_flight,
						 .mark = rest.mark};
	spool->head_nfields = rest.nfields;
}

/* The next pair, without its row; NULL at the end.  Nothing more can be put. */
const Pair *
spool_peek(Spool *spool)
{
	if (!spool->sorted)
	{
		tuplesort_performsort(spool->sort);
		spool->sorted = true;
		read_head(spool);
	}
	return spool->has_head ? &spool->head : NULL;
}

/*
 * Take out the next pair, if any.  Its row is allocated in the current memory
 * context.
 */
bool
spool_take(Spool *spool, Pair *pair)
{
	if (spool_peek(spool) == NULL)
		return false;
	*pair = spool->head;
	if (spool->head_nfields >= 0)
	{
		Pointer stored = DatumGetPointer(spool->out->tts_values[COL_REST]);
		Size size = VARSIZE_ANY_EXHDR(stored) - sizeof(Rest);
		Field *fields =
			memcpy(palloc(size), VARDATA_ANY(stored) + sizeof(Rest), size);
		const char *value = (char *) (fields + spool->head_nfields);

		for (int i = 0; i < spool->head_nfields; i++)
		{
			fields[i].value.data = value;
			value += fields[i].value.len;
		}
		pair->change.new = (Image){fields, spool->head_nfields, ABSENT_LACKING};
	}
	read_head(spool);
	return true;
}

/* Free the spool, and remove its files. */
void
spool_drop(Spool *spool)
{
	ExecDropSingleTupleTableSlot(spool->in);
	ExecDropSingleTupleTableSlot(spool->out);
	tuplesort_end(spool->sort);
}
