/*
 * pgoutput.c
 *		pgoutput, the built-in logical replication protocol.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "replication/logicalproto.h"

#include "catalog/origin.h"
#include "catalog/position.h"
#include "format/formats.h"
#include "format/wire.h"

#define ROW_FLAGS (CHANGE_FRAMED | CHANGE_NEEDS_BEGIN | CHANGE_SHOWS_ORIGIN)
#define TRUNCATE_RESTART_IDENTITY 0x02

/*
 * Read a row into an image.  With skip_nulls, a NULL stands for a column that
 * was not logged, and is left out.
 */
static void
read_tuple(Decoder *decoder, Wire *wire, const SourceRelation *relation,
		   bool skip_nulls, Image *image)
{
	int ncolumns = wire_integer(wire, 2);

	if (ncolumns != relation->ncolumns)
		wire_error("A row has %d columns, but the Relation message of \"%s\" has %d.",
				   ncolumns, span_cstring(relation->name), relation->ncolumns);
	*image = (Image){palloc(ncolumns * sizeof(Field)), 0,
					 skip_nulls ? ABSENT_UNSENT : ABSENT_LACKING};

	for (int i = 0; i < ncolumns; i++)
	{
		const SourceColumn *column = &relation->columns[i];
		int kind = wire_integer(wire, 1);
		Field field = {column->name,
					   {NULL, 0},
					   VALUE_NULL,
					   column->type < FirstGenbkiObjectId ? column->type :
															InvalidOid};

		switch (kind)
		{
			case LOGICALREP_COLUMN_NULL:
				if (skip_nulls)
					continue;
				break;
			case LOGICALREP_COLUMN_UNCHANGED:
				field.kind = VALUE_WITHHELD;
				break;
			case LOGICALREP_COLUMN_TEXT:
				field.kind = VALUE_TEXT;
				field.value =
					wire_text(wire, wire_bytes(wire, wire_integer(wire, 4)));
				break;
			case LOGICALREP_COLUMN_BINARY:
				field.kind = VALUE_BINARY;
				field.value = wire_bytes(wire, wire_integer(wire, 4));
				field.type = pgoutput_local_type(decoder, column->type);
				break;
			default:
				wire_error("Column \"%s\" has a value of unknown kind 0x%02X.",
						   span_cstring(column->name), kind);
		}
		image->fields[image->nfields++] = field;
	}
}

static void
decode_row(Decoder *decoder, Wire *wire, ChangeKind kind)
{
	Change *change = change_emit(decoder, change_create(kind, ROW_FLAGS));
	const SourceRelation *relation;
	int marker;

	/* A repeated row may not fit the Relation message that is stored now. */
	if (decoder->repeated)
		return;

	relation = pgoutput_relation(decoder, wire_integer(wire, 4), true);
	change->schema = relation->schema;
	change->table = relation->name;

	marker = wire_integer(wire, 1);
	if (kind != CHANGE_INSERT && (marker == 'K' || marker == 'O'))
	{
		read_tuple(decoder, wire, relation,
				   marker == 'K' || relation->stored.partial_leaves != NIL,
				   &change->old);
		if (kind == CHANGE_UPDATE)
			marker = wire_integer(wire, 1);
	}
	if (kind == CHANGE_DELETE ? !change->old.fields : marker != 'N')
		wire_error("Found 0x%02X where a row should begin.", marker);
	if (kind != CHANGE_DELETE)
		read_tuple(decoder, wire, relation, false, &change->new);
	wire_end(wire);
}

/*
 * Emit a change for each table.  The source lists the tables that it cascaded
 * to, so its CASCADE flag is not needed.
 */
static void
decode_truncate(Decoder *decoder, Wire *wire)
{
	uint32 ntables = wire_integer(wire, 4);
	bool restart = wire_integer(wire, 1) & TRUNCATE_RESTART_IDENTITY;

	check_table_count(ntables);
	for (uint32 i = 0; i < ntables; i++)
	{
		Change *change =
			change_emit(decoder,
						change_create(CHANGE_TRUNCATE,
									  ROW_FLAGS |
										  (restart ? CHANGE_RESTART_IDENTITY :
													 0)));
		Oid id = wire_integer(wire, 4);

		CHECK_FOR_INTERRUPTS();
		if (!decoder->repeated)
		{
			const SourceRelation *relation =
				pgoutput_relation(decoder, id, false);

			change->schema = relation->schema;
			change->table = relation->name;
		}
	}
	wire_end(wire);
}

static TimestampTz
read_time(Wire *wire)
{
	TimestampTz time = (TimestampTz) wire_integer(wire, 8);

	if (!IS_VALID_TIMESTAMP(time))
		wire_error("The commit time is out of range.");
	return time;
}

static void
decode_begin(Decoder *decoder, Wire *wire)
{
	Change *change =
		change_emit(decoder, change_create(CHANGE_BEGIN, CHANGE_FRAMED));

	change->position =
		position_of_number(POSITION_LSN, wire_integer(wire, 8) + 1);
	change->committed_at = read_time(wire);
	change->xid = wire_integer(wire, 4);
	wire_end(wire);
}

static void
decode_commit(Decoder *decoder, Wire *wire)
{
	Change *change =
		change_emit(decoder, change_create(CHANGE_COMMIT, CHANGE_FRAMED));

	(void) wire_integer(wire, 1); /* flags */
	change->begun = wire_integer(wire, 8) + 1;
	change->position = position_of_number(POSITION_LSN, wire_integer(wire, 8));
	change->committed_at = read_time(wire);
	wire_end(wire);
}

static void
decode_origin(Decoder *decoder, Wire *wire)
{
	Change *change =
		change_emit(decoder, change_create(CHANGE_ORIGIN, CHANGE_FRAMED));
	Span name;

	(void) wire_integer(wire, 8); /* the LSN at the origin */
	name = wire_string(wire);
	wire_end(wire);
	name.len = Min(name.len, (int) strlen(ORIGIN_PREFIX));
	if (span_is(name, ORIGIN_PREFIX))
		change->flags |= CHANGE_ECHO;
}

/* Does this message describe a table or a type, or need such a description? */
bool
pgoutput_uses_schema(Span message)
{
	/* Relation, Type, Insert, Update, Delete and Truncate */
	return message.data[0] != '\0' && strchr("RYIUDT", message.data[0]);
}

/* Read one message, and emit its changes or learn what it describes. */
void
pgoutput_decode(Decoder *decoder, Span message)
{
	Wire wire = {message.data, message.data + message.len, decoder->encoding};
	int type = wire_integer(&wire, 1);

	switch (type)
	{
		case LOGICAL_REP_MSG_BEGIN:
			decode_begin(decoder, &wire);
			break;
		case LOGICAL_REP_MSG_COMMIT:
			decode_commit(decoder, &wire);
			break;
		case LOGICAL_REP_MSG_INSERT:
			decode_row(decoder, &wire, CHANGE_INSERT);
			break;
		case LOGICAL_REP_MSG_UPDATE:
			decode_row(decoder, &wire, CHANGE_UPDATE);
			break;
		case LOGICAL_REP_MSG_DELETE:
			decode_row(decoder, &wire, CHANGE_DELETE);
			break;
		case LOGICAL_REP_MSG_TRUNCATE:
			decode_truncate(decoder, &wire);
			break;
		case LOGICAL_REP_MSG_RELATION:
			if (!decoder->repeated)
				pgoutput_learn_relation(decoder, message);
			break;
		case LOGICAL_REP_MSG_TYPE:
			if (!decoder->repeated)
				pgoutput_learn_type(decoder, message);
			break;
		case LOGICAL_REP_MSG_ORIGIN:
			decode_origin(decoder, &wire);
			break;
		case LOGICAL_REP_MSG_MESSAGE:
			break;
		case LOGICAL_REP_MSG_STREAM_ABORT:
			/* Some releases send it for transactions they never streamed. */
			break;
		case LOGICAL_REP_MSG_STREAM_START:
		case LOGICAL_REP_MSG_STREAM_STOP:
		case LOGICAL_REP_MSG_STREAM_COMMIT:
		case LOGICAL_REP_MSG_STREAM_PREPARE:
			refuse_uncommitted("streamed", "streaming");
			break;
		case LOGICAL_REP_MSG_BEGIN_PREPARE:
		case LOGICAL_REP_MSG_PREPARE:
		case LOGICAL_REP_MSG_COMMIT_PREPARED:
		case LOGICAL_REP_MSG_ROLLBACK_PREPARED:
			refuse_uncommitted("prepared", "two_phase");
			break;
		default:
			wire_error("The message's type, 0x%02X, is unknown.", type);
	}
}
