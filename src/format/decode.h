/*
 * decode.h
 *		Decode: bytes to Changes. Knows no target table.
 */
#ifndef REPLAPPLY_FORMAT_DECODE_H
#define REPLAPPLY_FORMAT_DECODE_H

#include "catalog/bookmark.h"
#include "catalog/options.h"
#include "id_map.h"

typedef struct Decoder Decoder;

/*
 * Changes are allocated in the current memory context, and point into the
 * message.  The context may be reset in record_done, and not before.
 */
struct Decoder
{
	const char *stream; /* NULL to store nothing */
	const char *partition;
	Choice format;
	int encoding;		   /* of the text in a binary message */
	MemoryContext context; /* for what outlives a record */

	void (*emit)(Decoder *decoder, Change *change);
	void (*record_done)(Decoder *decoder);
	Bookmark *(*bookmark)(Decoder *decoder);

	int64 record;	 /* the one being read, from 1 */
	bool repeated;	 /* the message was applied before; keep nothing of it */
	IdMap relations; /* the source's, by OID */
	IdMap types;
};

extern void decoder_init(Decoder *decoder, Choice format,
						 void (*emit)(Decoder *decoder, Change *change));
extern void decode_text(Decoder *decoder, Span message);
extern void decode_bytes(Decoder *decoder, Span message);

/* native.c */
extern Image native_image(Span json, const char *what);
extern Change *native_read_change(Span json);

/* native_writer.c */
extern char *native_record(const Change *change);

#endif
