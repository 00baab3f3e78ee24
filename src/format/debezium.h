/*
 * debezium.h
 *		Debezium's encodings of values.
 */
#ifndef REPLAPPLY_FORMAT_DEBEZIUM_H
#define REPLAPPLY_FORMAT_DEBEZIUM_H

#include "format/formats.h"

/* A unit's value is how many of it make a second. */
typedef enum TimeUnit
{
	UNIT_NONE = 0,
	UNIT_MILLI = 1000,
	UNIT_MICRO = 1000000,
	UNIT_NANO = 1000000000
} TimeUnit;

/*
 * debezium_value.c.  These take a value's JSON text, and return its text form
 * in SQL, or NULL if it is not in that encoding.
 */
extern char *debezium_bytes(Span json);
extern char *debezium_bits(Span json, int64 length);
extern char *debezium_decimal(Span json, int64 scale);
extern char *debezium_variable_decimal(Span json);
extern char *debezium_date(Span json);
extern char *debezium_time(Span json, TimeUnit unit);
extern char *debezium_timestamp(Span json, TimeUnit unit);
extern char *debezium_point(Span json);

extern const char *debezium_infinity(Span text);
extern char *debezium_without_exponent(const char *number);
extern bool debezium_integer(Span text, int64 *result);
extern bool debezium_is_placeholder(Span json);

/* debezium_schema.c */
extern List *debezium_read_schema(Decoder *decoder, Span json);
extern void debezium_decode_image(Image *image, const List *envelope,
								  const char *name);

#endif
