/*
 * formats.h
 *		What the formats offer to decode.c, and what they share.
 */
#ifndef REPLAPPLY_FORMAT_FORMATS_H
#define REPLAPPLY_FORMAT_FORMATS_H

#include "catalog/source_schema.h"
#include "format/decode.h"
#include "format/dialect.h"
#include "format/json_reader.h"
#include "id_map.h"

/* Among JSON values, an object with this key holds a text that needs no decoding. */
#define PLAIN_TEXT_KEY "replapply text"

/* What is left to read of a message. */
typedef enum Input
{
	INPUT_NONE,
	INPUT_IGNORED, /* one record, which is not to be parsed */
	INPUT_PGOUTPUT,
	INPUT_LINES, /* of test_decoding */
	INPUT_JSON
} Input;

struct Decoder
{
	/* These never change. */
	Choice format;
	int encoding;		/* of the text in a binary message */
	const char *stream; /* NULL to store nothing */
	const char *partition;
	MemoryContext context; /* for what outlives a record */

	/* What pgoutput has said about the source. */
	IdMap *relations; /* by the source's OID */
	IdMap types;
	Bookmark *bookmark; /* NULL until it is needed */

	/* The last schema that a Debezium record came with, in a context of its own. */
	MemoryContext schema_context;
	Span schema_json;
	List *schema;

	/* The current message. */
	Input input;
	bool repeated; /* it was applied before; learn nothing from it */
	bool in_array; /* json is inside an array of records */
	bool parsing;  /* record nrecords + 1 */
	Span rest;
	JsonReader json;

	/* The last record that was parsed, and its changes. */
	int64 nrecords;
	Change **changes;
	int capacity;
	int nchanges;
	int nreturned;
};

/* The source's tables, as pgoutput has described them. */
typedef struct SourceColumn
{
	Span name;
	Oid type; /* the source's OID */
} SourceColumn;

typedef struct SourceRelation
{
	Oid id;
	SourceObject stored;
	Span schema;
	Span name;
	bool full_identity;
	int ncolumns;
	SourceColumn *columns;
} SourceRelation;

/* The formats. */
extern void native_decode(Decoder *decoder, JsonReader *reader);
extern void wal2json_decode(Decoder *decoder, JsonReader *reader);
extern void debezium_decode(Decoder *decoder, JsonReader *reader);
extern void goldengate_decode(Decoder *decoder, JsonReader *reader);
extern void pgoutput_decode(Decoder *decoder, Span message);
extern bool pgoutput_uses_schema(Span message);

extern bool test_decoding_recognizes(Span text);
extern bool test_decoding_is_tabulated(Span text);
extern bool test_decoding_is_logical_message(Span text);
extern void test_decoding_decode(Decoder *decoder, Span *rest);

extern const char *const native_absence_names[];

extern const Dialect wal2json_dialect;
extern const Dialect goldengate_dialect;
extern const Dialect debezium_dialect;
extern const Dialect debezium_decoded_dialect;

/* pgoutput_schema.c */
extern void pgoutput_learn_relation(Decoder *decoder, Span message);
extern void pgoutput_learn_type(Decoder *decoder, Span message);
extern const SourceRelation *pgoutput_relation(Decoder *decoder, Oid id,
											   bool for_row);
extern Oid pgoutput_local_type(Decoder *decoder, Oid source_type);

/* record.c */
extern Change *change_create(ChangeKind kind, uint32 flags);
extern Change *change_emit(Decoder *decoder, Change *change);
extern void check_column_count(int count);
extern void check_table_count(uint32 count);
extern void image_begin(Image *image, Absence absence);
extern void image_read(JsonReader *reader, Image *image, const char *what,
					   bool scalars_as_text);
extern void field_set_text(Field *field, Span text);
extern TimestampTz parse_commit_time(Span text);
extern TransactionId parse_xid(Span text);
extern void refuse_uncommitted(const char *what,
							   const char *option) pg_attribute_cold;
extern void refuse_key(const char *format, const Change *change,
					   const char *key) pg_attribute_cold;
extern void report_missing_key(const char *format,
							   const char *key) pg_attribute_cold;

#endif
