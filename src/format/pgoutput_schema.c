/*
 * pgoutput_schema.c
 *		The source's tables and types, as pgoutput has described them.
 *
 * What is parsed here stays at least until the call ends, since Changes point into it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/syscache.h"

#include "format/formats.h"
#include "format/wire.h"

static SourceObjectKey
object_key(Decoder *decoder, const char *kind, Oid id)
{
	Assert(decoder->bookmark != NULL); /* its lock covers the stored objects */
	return (SourceObjectKey){decoder->stream, decoder->partition, kind, id};
}

/* Read the OID, schema and name that start a Relation or Type message. */
static Oid
read_header(Wire *wire, const Decoder *decoder, Span message, Span *schema,
			Span *name)
{
	Oid id;

	*wire =
		(Wire){message.data + 1, message.data + message.len, decoder->encoding};
	id = wire_integer(wire, 4);
	*schema = wire_string(wire);
	*name = wire_string(wire);
	if (schema->len == 0)
		*schema = span_of("pg_catalog");
	return id;
}

static SourceRelation *
parse_relation(const Decoder *decoder, SourceObject stored)
{
	SourceRelation *relation = palloc0(sizeof(SourceRelation));
	Wire wire;

	relation->stored = stored;
	relation->id = read_header(&wire, decoder, stored.message,
							   &relation->schema, &relation->name);
	relation->full_identity = wire_integer(&wire, 1) == REPLICA_IDENTITY_FULL;
	relation->ncolumns = wire_integer(&wire, 2);
	if (relation->ncolumns > MaxHeapAttributeNumber)
		wire_error("A table cannot have %d columns.", relation->ncolumns);
	relation->columns = palloc(relation->ncolumns * sizeof(SourceColumn));
	for (int i = 0; i < relation->ncolumns; i++)
	{
		(void) wire_integer(&wire, 1); /* flags */
		relation->columns[i].name = wire_string(&wire);
		relation->columns[i].type = wire_integer(&wire, 4);
		(void) wire_integer(&wire, 4); /* typmod */
	}
	wire_end(&wire);
	return relation;
}

/* Return a table's description from memory or else from storage, or NULL. */
static SourceRelation *
find_relation(Decoder *decoder, Oid id)
{
	SourceRelation *relation = id_map_get(decoder->relations, id);

	if (relation == NULL)
	{
		SourceObjectKey key = object_key(decoder, "relation", id);
		MemoryContext previous =
			MemoryContextSwitchTo(decoder->relations->context);
		SourceObject stored = source_object_read(&key);

		if (stored.message.data)
			id_map_put(decoder->relations, id,
					   relation = parse_relation(decoder, stored));
		MemoryContextSwitchTo(previous);
	}
	return relation;
}

static void
store_relation(Decoder *decoder, SourceRelation *relation)
{
	SourceObjectKey key = object_key(decoder, "relation", relation->id);

	source_object_write(&key, &relation->stored);
	id_map_put(decoder->relations, relation->id, relation);
}

/* Remember and store a Relation message. */
void
pgoutput_learn_relation(Decoder *decoder, Span message)
{
	Oid id = parse_relation(decoder, (SourceObject){message})->id;
	const SourceRelation *known = find_relation(decoder, id);

	if (known == NULL || !span_equal(known->stored.message, message))
	{
		MemoryContext previous =
			MemoryContextSwitchTo(decoder->relations->context);
		char *copy = memcpy(palloc(message.len), message.data, message.len);
		SourceObject stored = {{copy, message.len},
							   known ? known->stored.partial_leaves : NIL};
		SourceRelation *relation = parse_relation(decoder, stored);

		MemoryContextSwitchTo(previous);
		store_relation(decoder, relation);
	}
	bookmark_set_last_relation(decoder->bookmark, id);
}

static bool
same_column_names(const SourceRelation *a, const SourceRelation *b)
{
	int matched = 0;

	for (int i = 0; i < a->ncolumns; i++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int j = 0; j < b->ncolumns; j++)
			matched += span_equal(a->columns[i].name, b->columns[j].name);
	}
	return matched == a->ncolumns && matched == b->ncolumns;
}

/*
 * Record whether a partition of this root logs only its key.
 *
 * A Relation message is followed at once by a row of that relation, unless it
 * describes a partition that is published as its root.  If such a partition
 * logs only its key, the root's "full" old images are padded with NULLs.
 */
static void
note_partition(Decoder *decoder, SourceRelation *root,
			   const SourceRelation *leaf)
{
	List *leaves = root->stored.partial_leaves;
	MemoryContext previous;

	if (leaf == NULL || !root->full_identity || !same_column_names(root, leaf) ||
		list_member_oid(leaves, leaf->id) != leaf->full_identity)
		return;
	previous = MemoryContextSwitchTo(decoder->relations->context);
	leaves = leaf->full_identity ? list_delete_oid(leaves, leaf->id) :
								   lappend_oid(leaves, leaf->id);
	root->stored = (SourceObject){root->stored.message, leaves};
	MemoryContextSwitchTo(previous);
	store_relation(decoder, root);
}

/*
 * Return the description of a source table, or raise an error if none has come.
 * for_row is false for a TRUNCATE.
 */
const SourceRelation *
pgoutput_relation(Decoder *decoder, Oid id, bool for_row)
{
	Oid described = decoder->bookmark->last_relation;
	SourceRelation *relation = find_relation(decoder, id);

	if (relation == NULL)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("no Relation message has been received for source relation %u",
					   id),
				errhint(
					"Pass every message of the slot, on the same stream. After an error, read the slot again from a new connection or query."));

	if (for_row && OidIsValid(described) && described != id)
		note_partition(decoder, relation, find_relation(decoder, described));
	bookmark_set_last_relation(decoder->bookmark, InvalidOid);
	return relation;
}

/* Store a Type message, and forget which local type that OID stood for. */
void
pgoutput_learn_type(Decoder *decoder, Span message)
{
	Wire wire;
	Span schema;
	Span name;
	SourceObjectKey key =
		object_key(decoder, "type",
				   read_header(&wire, decoder, message, &schema, &name));

	wire_end(&wire);
	if (!span_equal(source_object_read(&key).message, message))
	{
		source_object_write(&key, &(SourceObject){message});
		id_map_put(&decoder->types, key.id, NULL);
	}
}

/*
 * Return the local type with the same name as the source's, or InvalidOid.  A
 * domain is sent as its base type.
 */
Oid
pgoutput_local_type(Decoder *decoder, Oid source_type)
{
	Oid *local = id_map_get(&decoder->types, source_type);

	if (source_type < FirstGenbkiObjectId)
		return source_type;

	if (local == NULL)
	{
		SourceObjectKey key = object_key(decoder, "type", source_type);
		Span message = source_object_read(&key).message;
		Wire wire;
		Span schema;
		Span name;

		if (message.data == NULL)
			return InvalidOid;
		(void) read_header(&wire, decoder, message, &schema, &name);
		local = MemoryContextAllocZero(decoder->context, sizeof(Oid));
		id_map_put(&decoder->types, source_type, local);
		if (schema.len < NAMEDATALEN && name.len < NAMEDATALEN)
			*local = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid,
									 CStringGetDatum(span_cstring(name)),
									 ObjectIdGetDatum(
										 get_namespace_oid(span_cstring(schema),
														   true)));
	}
	return *local;
}
