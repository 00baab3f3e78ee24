/*
 * pgoutput_schema.h
 *		The source's tables and types, as pgoutput has described them.
 */
#ifndef REPLAPPLY_FORMAT_PGOUTPUT_SCHEMA_H
#define REPLAPPLY_FORMAT_PGOUTPUT_SCHEMA_H

#include "catalog/source_schema.h"
#include "format/decode.h"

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

extern void pgoutput_learn_relation(Decoder *decoder, Span message);
extern void pgoutput_learn_type(Decoder *decoder, Span message);
extern const SourceRelation *pgoutput_relation(Decoder *decoder, Oid id,
											   bool for_row);
extern Oid pgoutput_local_type(Decoder *decoder, Oid source_type);

#endif
