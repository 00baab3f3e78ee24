/*
 * wire.h
 *		Read the fields of a pgoutput message.
 *
 * The server's logicalrep_read_*() trust their input, copy every value, and
 * answer damage with internal errors. Ours comes from any caller.
 */
#ifndef REPLAPPLY_FORMAT_WIRE_H
#define REPLAPPLY_FORMAT_WIRE_H

#include "mb/pg_wchar.h"

#include "change.h"

typedef struct Wire
{
	const char *next;
	const char *end;
	int encoding;
} Wire;

#define wire_error(...) \
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION), \
			errmsg("invalid pgoutput message"), errdetail(__VA_ARGS__))

static inline Span
wire_bytes(Wire *wire, uint64 len)
{
	Span bytes = {wire->next, (int) len};

	if (unlikely(len > (uint64) (wire->end - wire->next)))
		wire_error("The message is cut off.");
	wire->next += len;
	return bytes;
}

static inline uint64
wire_integer(Wire *wire, int size)
{
	Span bytes = wire_bytes(wire, size);
	uint64 value = 0;

	for (int i = 0; i < size; i++)
		value = value << 8 | (unsigned char) bytes.data[i];
	return value;
}

/* Check text, and convert it to the database's encoding. */
static inline Span
wire_text(const Wire *wire, Span bytes)
{
	const char *text = pg_any_to_server(bytes.data, bytes.len, wire->encoding);

	return text == bytes.data ? bytes : span_of(text);
}

static inline Span
wire_string(Wire *wire)
{
	Span bytes =
		wire_bytes(wire, strnlen(wire->next, wire->end - wire->next) + 1);

	bytes.len--;
	return wire_text(wire, bytes);
}

static inline void
wire_end(const Wire *wire)
{
	if (wire->next != wire->end)
		wire_error(
			"Extra bytes follow the message. Pass one message a call, or an array of them.");
}

#endif
