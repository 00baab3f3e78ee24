/*
 * in_flight.c
 *		Read the changes that the stream has yet to apply.
 *
 * They are those that the source made after the position that the local rows
 * stand at, and before the snapshot. We read them once from a copy of the
 * slot, and spool them serialized, in the order of the load's tables.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "apply/route.h"
#include "format/plugin.h"
#include "refresh/load.h"

/* Where the changes to one source table go. */
typedef struct Destination
{
	Oid target;
	List *loads;
	Position covered; /* up to here, by the stream or an earlier refresh */
} Destination;

typedef struct Reader
{
	const Load *load;
	bool with_echoes;
	Spool *spool;

	IdMap destinations; /* by a hash of the source table's name */
	int64 count;
	Position position; /* of the transaction being read */
	bool is_echo;
} Reader;

static Destination *
make_destination(const Load *load, const Change *change)
{
	const Stream *stream = load->snapshot->stream;
	Destination *destination = palloc(sizeof(Destination));
	Options options;

	destination->target = route_to_target(stream, span_cstring(change->schema),
										  span_cstring(change->table), true);
	destination->loads = loads_fed_by(load, destination->target);
	stream_table_options(stream, destination->target, &options);
	destination->covered =
		position_is_covered(load->applied, options.loaded_until) ?
			options.loaded_until :
			load->applied;
	return destination;
}

static const Destination *
destination_of(Reader *reader, const Change *change)
{
	uint64 hash =
		hash_bytes_extended((const unsigned char *) change->table.data,
							change->table.len,
							hash_bytes_extended((const unsigned char *)
													change->schema.data,
												change->schema.len, 0));
	Destination *destination = id_map_get(&reader->destinations, hash);

	if (destination == NULL)
	{
		MemoryContext previous =
			MemoryContextSwitchTo(reader->destinations.context);

		destination = make_destination(reader->load, change);
		id_map_put(&reader->destinations, hash, destination);
		MemoryContextSwitchTo(previous);
	}
	return destination;
}

static void
spool_change(Reader *reader, const Change *change)
{
	const Destination *destination = destination_of(reader, change);

	if (position_compare(reader->position, destination->covered) <= 0)
		return;
	foreach_ptr (const TableLoad, table, destination->loads)
	{
		Field record = {.kind = VALUE_TEXT};

		if (!table->needs_in_flight)
			continue;
		record.value = span_of(change_serialize(change));
		spool_put(reader->spool, &(Pair){.change.new = {&record, 1},
										 .leaf = destination->target,
										 .order = table->number,
										 .sequence = ++reader->count});
	}
}

static void
read_change(Reader *reader, const Change *change)
{
	if (change->kind == CHANGE_BEGIN)
	{
		reader->position = change->position;
		reader->is_echo = false;
	}
	else if (change->kind == CHANGE_ORIGIN)
		reader->is_echo = change->flags & CHANGE_ECHO;
	else if (change->kind < CHANGE_BEGIN &&
			 (reader->with_echoes || !reader->is_echo))
		spool_change(reader, change);
}

/*
 * Spool the load's changes in flight.  with_echoes adds those that a two-way
 * stream drops.
 */
Spool *
in_flight_read(const Load *load, bool with_echoes)
{
	SourceSnapshot *snapshot = load->snapshot;
	Reader reader = {.load = load,
					 .with_echoes =
						 with_echoes ||
						 !option_bool(&snapshot->stream->options, OPT_TWO_WAY),
					 .spool = spool_create(),
					 .destinations = {CurrentMemoryContext}};
	Decoder *decoder =
		decoder_create(PLUGIN_FORMAT, NULL, NULL, GetDatabaseEncoding());
	Span line;

	snapshot_copy_changes(snapshot);
	scratch_begin("replapply change in flight");
	while (connection_next_line(snapshot->connection, &line))
	{
		char *message = palloc(line.len / 2);
		int len = (int) hex_decode(line.data, line.len, message);
		const Change *change;

		CHECK_FOR_INTERRUPTS();
		decoder_begin_message(decoder, (Span){message, len}, true, false);
		while ((change = decoder_next(decoder)) != NULL)
			read_change(&reader, change);
		MemoryContextReset(CurrentMemoryContext);
	}
	scratch_end();
	return reader.spool;
}

/* Has the table any changes in flight left? */
bool
has_in_flight(const Reconcile *r)
{
	const Pair *next = r->in_flight ? spool_peek(r->in_flight) : NULL;

	Assert(next == NULL || next->order >= r->load->number);
	return next && next->order == r->load->number;
}

/* The table's next change, or NULL.  Its relid is the table or a partition. */
Change *
next_in_flight(Reconcile *r)
{
	Change *change;
	Pair pair;

	if (!has_in_flight(r))
		return NULL;
	(void) spool_take(r->in_flight, &pair);
	change = change_deserialize(pair.change.new.fields[0].value);
	change->relid = pair.leaf;
	return change;
}
