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
#include "id_map.h"

typedef struct Decoder Decoder;

extern Decoder *decoder_create(Choice format, const char *stream,
							   const char *partition, int encoding);
extern void decoder_keep_descriptions(Decoder *decoder, IdMap *descriptions);
extern void decoder_begin_message(Decoder *decoder, Span message, bool binary,
								  bool repeated);
extern bool decoder_needs_bookmark(const Decoder *decoder);
extern void decoder_use_bookmark(Decoder *decoder, Bookmark *bookmark);
extern Change *decoder_next(Decoder *decoder);
extern bool decoder_between_records(const Decoder *decoder);
extern int64 decoder_record(const Decoder *decoder);

/* The stored form of a change.  A decoder of this format reads a run of them. */
#define SERIALIZED_FORMAT CHOICE_NATIVE

extern char *change_serialize(const Change *change);
extern Change *change_deserialize(Span json);
extern Image image_from_json(Span json, const char *what);
extern char *image_to_json(const Image *image);
extern Field field_of_plain_text(Span name, const char *text);
extern Span plain_text_of(Span json);
extern Field *image_add(Image *image);

#endif
