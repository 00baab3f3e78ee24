/*
 * sequences.c
 *		repl_sync_sequences().
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "api/args.h"
#include "refresh/sequences.h"
#include "source/attach.h"

PG_FUNCTION_INFO_V1(repl_sync_sequences);

/* Move a stream's sequences past the used numbers, and return their values. */
Datum
repl_sync_sequences(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const Stream *stream = stream_get(stream_argument(fcinfo, 0));
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "replapply sequence",
							  ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	stream_require_owner(stream);
	PreventCommandIfReadOnly("repl_sync_sequences()");
	if (stream->options.value[OPT_CONNINFO])
		source_require_attached(stream);
	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, stream_sequences(stream))
	{
		const LocalSequence *sequence = lfirst(cell);
		MemoryContext previous = MemoryContextSwitchTo(context);
		int64 last_value;
		bool is_called =
			sequence_move(sequence, option_bool(&stream->options, OPT_TWO_WAY),
						  &last_value);
		Datum values[] = {ObjectIdGetDatum(sequence->relid),
						  Int64GetDatum(last_value)};
		bool nulls[] = {false, !is_called};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(context);
	}
	return (Datum) 0;
}
