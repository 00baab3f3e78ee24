/*
 * source_schema.h
 *		The Relation and Type messages that a source has sent.
 */
#ifndef REPLAPPLY_CATALOG_SOURCE_SCHEMA_H
#define REPLAPPLY_CATALOG_SOURCE_SCHEMA_H

#include "change.h"

typedef struct SourceObject
{
	Span message;		  /* no data if none is stored */
	List *partial_leaves; /* partitions that log less than this root */
} SourceObject;

typedef struct SourceObjectKey
{
	const char *stream; /* NULL for a reader that stores nothing */
	const char *partition;
	const char *kind;
	Oid id; /* the source's */
} SourceObjectKey;

extern SourceObject source_object_read(const SourceObjectKey *key);
extern void source_object_write(const SourceObjectKey *key,
								const SourceObject *object);

#endif
