/*
 * plugin.c
 *		What the messages of our own slots tell of the source's tables.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "replication/logicalproto.h"

#include "format/formats.h"
#include "format/plugin.h"
#include "format/wire.h"

static Wire
body_of(Span message)
{
	return (Wire){message.data + 1, message.data + message.len,
				  GetDatabaseEncoding()};
}

/* Tell what a message is about. */
PluginMessage
plugin_classify(Span message)
{
	switch (message.len > 0 ? message.data[0] : 0)
	{
		case LOGICAL_REP_MSG_BEGIN:
			return PLUGIN_BEGIN;
		case LOGICAL_REP_MSG_RELATION:
			return PLUGIN_DESCRIPTION;
		case LOGICAL_REP_MSG_INSERT:
		case LOGICAL_REP_MSG_UPDATE:
		case LOGICAL_REP_MSG_DELETE:
			return PLUGIN_ROW;
		case LOGICAL_REP_MSG_TRUNCATE:
			return PLUGIN_TRUNCATE;
		default:
			return PLUGIN_OTHER;
	}
}

/* Read a PLUGIN_BEGIN message.  The position is as in its Change. */
PluginTransaction
plugin_read_begin(Span message)
{
	Wire wire = body_of(message);
	XLogRecPtr position = wire_integer(&wire, 8) + 1;

	(void) wire_integer(&wire, 8); /* the commit time */
	return (PluginTransaction){wire_integer(&wire, 4), position};
}

/* Read a PLUGIN_DESCRIPTION message.  The result does not point into it. */
PluginTable *
plugin_read_description(Span message)
{
	Wire wire = body_of(message);
	PluginTable *table = palloc0(sizeof(PluginTable));

	table->oid = wire_integer(&wire, 4);
	table->schema = span_cstring(wire_string(&wire));
	table->name = span_cstring(wire_string(&wire));
	(void) wire_integer(&wire, 1); /* the replica identity */
	for (int left = wire_integer(&wire, 2); left > 0; left--)
	{
		(void) wire_integer(&wire, 1); /* flags */
		table->columns =
			lappend(table->columns, span_cstring(wire_string(&wire)));
		table->types = lappend_oid(table->types, wire_integer(&wire, 4));
		(void) wire_integer(&wire, 4); /* typmod */
	}
	return table;
}

/* Return the last description of a table that a stream has had, or NULL. */
PluginTable *
plugin_stored_description(const char *stream, Oid oid)
{
	Span message =
		source_object_read(&(SourceObjectKey){stream, "", "relation", oid}).message;

	return message.data ? plugin_read_description(message) : NULL;
}

/* Return the OID of the table of a PLUGIN_ROW message. */
Oid
plugin_read_row_table(Span message)
{
	Wire wire = body_of(message);

	return wire_integer(&wire, 4);
}

/* List the OIDs of the tables of a PLUGIN_TRUNCATE message. */
List *
plugin_read_truncated(Span message)
{
	Wire wire = body_of(message);
	uint32 count = wire_integer(&wire, 4);
	List *oids = NIL;

	check_table_count(count);
	(void) wire_integer(&wire, 1); /* flags */
	for (uint32 i = 0; i < count; i++)
		oids = lappend_oid(oids, wire_integer(&wire, 4));
	return oids;
}

/* Make a message like a PLUGIN_TRUNCATE one, but for these tables. */
Span
plugin_truncate_only(Span message, const List *oids)
{
	Wire wire = body_of(message);
	StringInfoData copy;

	(void) wire_integer(&wire, 4);
	initStringInfo(&copy);
	pq_sendbyte(&copy, LOGICAL_REP_MSG_TRUNCATE);
	pq_sendint32(&copy, list_length(oids));
	pq_sendbyte(&copy, wire_integer(&wire, 1));
	foreach_oid (oid, oids)
		pq_sendint32(&copy, oid);
	return (Span){copy.data, copy.len};
}
