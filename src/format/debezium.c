/*
 * debezium.c
 *		Debezium's change events, as Kafka Connect's JsonConverter writes
 *		them.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "format/debezium.h"

typedef enum EventKey
{
	KEY_SCHEMA,
	KEY_PAYLOAD,
	KEY_OP,
	KEY_BEFORE,
	KEY_AFTER,
	KEY_SOURCE,
	KEY_TS_MS,
	KEY_TS_US,
	KEY_TS_NS,
	KEY_STATUS,
	KEY_ID,
	KEY_EVENT_COUNT,
	KEY_DATA_COLLECTIONS,
	KEY_DDL,
	KEY_TABLE_CHANGES,
	KEY_OTHER
} EventKey;

static const char *const key_names[KEY_OTHER] = {"schema",
												 "payload",
												 "op",
												 "before",
												 "after",
												 "source",
												 "ts_ms",
												 "ts_us",
												 "ts_ns",
												 "status",
												 "id",
												 "event_count",
												 "data_collections",
												 "ddl",
												 "tableChanges"};

#define KEY_BIT(key) (1 << (key))
#define HEARTBEAT_KEYS \
	(KEY_BIT(KEY_TS_MS) | KEY_BIT(KEY_TS_US) | KEY_BIT(KEY_TS_NS))
#define MARKER_KEYS \
	(HEARTBEAT_KEYS | KEY_BIT(KEY_STATUS) | KEY_BIT(KEY_ID) | \
	 KEY_BIT(KEY_EVENT_COUNT) | KEY_BIT(KEY_DATA_COLLECTIONS))

/* The keys come in any order, so their values are read afterwards. */
typedef struct Event
{
	int seen;
	Span json[KEY_OTHER + 1]; /* no data for null */
} Event;

/* A schema is most of its record, and usually the same as the last one. */
static Event
read_event(JsonReader *reader, const char *what, Span last_schema)
{
	Event event = {0};
	Span name;

	json_enter_object(reader, what);
	while (json_next_key(reader, &name))
	{
		EventKey key = 0;

		while (key < KEY_OTHER && !span_equal(name, span_of(key_names[key])))
			key++;
		if (key != KEY_OTHER && (event.seen & KEY_BIT(key)))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("key \"%s\" is given twice in Debezium record",
						   key_names[key]));
		event.seen |= KEY_BIT(key);
		if (key == KEY_SCHEMA && json_take_object(reader, last_schema))
			event.json[key] = last_schema;
		else if (!json_take_null(reader))
			event.json[key] = json_raw(reader);
	}
	return event;
}

/*
 * Is an event with no "op" a heartbeat, a transaction's marker or a schema
 * change? These are skipped.  A row that a transform has taken out of its
 * envelope has no "op" either, and must not be mistaken for one.
 */
static bool
is_notice(const Event *event)
{
	Span status = json_text(event->json[KEY_STATUS]);

	if (event->seen & (KEY_BIT(KEY_BEFORE) | KEY_BIT(KEY_AFTER)))
		return false;
	if (event->seen & (KEY_BIT(KEY_DDL) | KEY_BIT(KEY_TABLE_CHANGES)))
		return event->json[KEY_SOURCE].data &&
			   event->json[KEY_SOURCE].data[0] == '{';
	if (span_is(status, "BEGIN") || span_is(status, "END"))
		return !(event->seen & ~MARKER_KEYS);
	return event->seen && !(event->seen & ~HEARTBEAT_KEYS);
}

/*
 * Create the change that an "op" stands for, or return NULL for a logical
 * decoding message.
 */
static Change *
change_for_op(Span op)
{
	switch (op.len == 1 ? pg_ascii_tolower(op.data[0]) : '\0')
	{
		case 'c':
			return change_create(CHANGE_INSERT, 0);
		case 'r':
			return change_create(CHANGE_INSERT, CHANGE_LOAD);
		case 'u':
			return change_create(CHANGE_UPDATE, 0);
		case 'd':
			return change_create(CHANGE_DELETE, 0);
		case 't':
			return change_create(CHANGE_TRUNCATE, 0);
		case 'm':
			return NULL;
		default:
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unknown op \"%s\" in Debezium record",
						   span_cstring(op)),
					errhint("Valid values are: c, r, u, d, t, m."));
	}
}

/* Take the table, the transaction and its time from the event's "source". */
static void
read_source(Span json, Change *change)
{
	JsonReader reader;
	Span database = {0};
	bool withholds = false;
	int64 lsn = 0;
	Span key;

	if (json.data == NULL)
		report_missing_key("Debezium", "source");
	json_open(&reader, json);
	json_enter_object(&reader, "\"source\"");
	while (json_next_key(&reader, &key))
	{
		if (json_take_null(&reader))
			continue;
		if (span_is(key, "table"))
			change->table = json_string(&reader, "\"source.table\"");
		else if (span_is(key, "schema"))
			change->schema = json_string(&reader, "\"source.schema\"");
		else if (span_is(key, "db"))
			database = json_string(&reader, "\"source.db\"");
		else if (span_is(key, "connector"))
			withholds = span_equal(json_raw(&reader), span_of("\"postgresql\""));
		else if (span_is(key, "txId") || span_is(key, "gtid"))
			change->transaction = json_text(json_raw(&reader));
		else if (span_is(key, "lsn"))
			(void) debezium_integer(json_raw(&reader), &lsn);
		else if (span_is(key, "ts_ms"))
		{
			int64 ms;

			/* Some snapshots send 0, which leaves the time unknown. */
			if (debezium_integer(json_raw(&reader), &ms) && ms > 0 &&
				ms < PG_INT64_MAX / 1000)
				change->committed_at =
					time_t_to_timestamptz(ms / 1000) + ms % 1000 * 1000;
		}
		else
			(void) json_raw(&reader);
	}
	if (change->table.len == 0)
		report_missing_key("Debezium", "source.table");

	/* Both halves of a change of key have the LSN of its update. */
	change->begun = lsn;
	if (withholds && change->kind == CHANGE_DELETE)
		change->flags |= CHANGE_MAY_MOVE;

	/* What MySQL calls a database is a schema here. */
	if (change->schema.len == 0)
		change->schema = database.len > 0 ? database : (Span){0};
}

/* Read "before" or "after", and mark the values that were withheld. */
static Image
read_image(const Event *event, EventKey key, Change *change, const List *schema)
{
	Image image;

	if (event->json[key].data == NULL)
		report_missing_key("Debezium", key_names[key]);
	image = image_from_json(event->json[key],
							key == KEY_BEFORE ? "\"before\"" : "\"after\"");
	image.absence = ABSENT_LACKING;

	/* A snapshot reads every value, so there a placeholder is data. */
	for (int i = 0; i < image.nfields && !(change->flags & CHANGE_LOAD); i++)
	{
		Field *field = &image.fields[i];

		if (field->kind != VALUE_JSON || !debezium_is_placeholder(field->value))
			continue;
		*field = (Field){field->name, .kind = VALUE_WITHHELD};

		/* change_serialize() omits it, which must then mean "unknown". */
		if (key == KEY_BEFORE)
			image.absence = ABSENT_UNSENT;
		else if (change->kind == CHANGE_INSERT)
			change->flags |= CHANGE_HAS_MOVED;
	}
	if (change->dialect == &debezium_decoded_dialect)
		debezium_decode_image(&image, schema, key_names[key]);
	return image;
}

static void
decode_event(Decoder *decoder, const Event *event, Span schema_json)
{
	Change *change;
	List *schema;

	if (event->json[KEY_OP].data == NULL)
	{
		if (is_notice(event))
			return;
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s record has no \"%s\"", "Debezium", "op"),
				errhint(
					"Pass the message's value, not its key, and leave out transforms that unwrap it, such as ExtractNewRecordState."));
	}
	change = change_for_op(json_text(event->json[KEY_OP]));
	if (change == NULL)
		return;

	read_source(event->json[KEY_SOURCE], change);
	change->dialect =
		schema_json.data ? &debezium_decoded_dialect : &debezium_dialect;
	schema = schema_json.data ? debezium_read_schema(decoder, schema_json) : NIL;
	if (change->kind == CHANGE_DELETE ||
		(change->kind == CHANGE_UPDATE && event->json[KEY_BEFORE].data))
		change->old = read_image(event, KEY_BEFORE, change, schema);
	if (change->kind == CHANGE_INSERT || change->kind == CHANGE_UPDATE)
		change->new = read_image(event, KEY_AFTER, change, schema);
	change_emit(decoder, change);
}

/*
 * Read one event, and emit its change if it has one.  A null, whether bare or
 * as the payload, is a Kafka tombstone and has none.
 */
void
debezium_decode(Decoder *decoder, JsonReader *reader)
{
	Event event;
	Span schema = {0};

	if (json_take_null(reader))
		return;
	event = read_event(reader, "a change record", decoder->schema_json);
	if ((event.seen & ~KEY_BIT(KEY_SCHEMA)) == KEY_BIT(KEY_PAYLOAD))
	{
		JsonReader payload;

		if (event.json[KEY_PAYLOAD].data == NULL)
			return;
		schema = event.json[KEY_SCHEMA];
		json_open(&payload, event.json[KEY_PAYLOAD]);
		event = read_event(&payload, "\"payload\"", (Span){0});
	}
	decode_event(decoder, &event, schema);
}
