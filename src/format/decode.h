/*
 * decode.h
 *		Decode: bytes to Changes. Knows no target table.
 *
 * For each message, a driver does this:
 *
 *		decoder_begin_message(decoder, message, binary, repeated);
 *		if (decoder_needs_bookmark(decoder))
 *			decoder_use_bookmark(decoder, the partition's bookmark);
 *		while ((change = decoder_next(decoder)) != NULL)
 *			...
 *
 * It may reset the current memory context whenever decoder_between_records().
 * A message may have no changes, so it should also check after the loop.
 */
#ifndef REPLAPPLY_FORMAT_DECODE_H
#define REPLAPPLY_FORMAT_DECODE_H

#include "catalog/bookmark.h"
#include "catalog/options.h"

typedef struct Decoder Decoder;

extern Decoder *decoder_create(Choice format, const char *stream,
							   const char *partition, int encoding);
extern void decoder_begin_message(Decoder *decoder, Span message, bool binary,
								  bool repeated);
extern bool decoder_needs_bookmark(const Decoder *decoder);
extern void decoder_use_bookmark(Decoder *decoder, Bookmark *bookmark);
extern Change *decoder_next(Decoder *decoder);
extern bool decoder_between_records(const Decoder *decoder);
extern int64 decoder_record(const Decoder *decoder);

/* native.c */
extern Image native_image(Span json, const char *what);
extern Change *native_read_change(Span json);

/* native_writer.c */
extern char *native_record(const Change *change);

#endif
