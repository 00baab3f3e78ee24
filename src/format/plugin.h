/*
 * plugin.h
 *		The output plugin of the slots that we read ourselves.
 */
#ifndef REPLAPPLY_FORMAT_PLUGIN_H
#define REPLAPPLY_FORMAT_PLUGIN_H

#include "access/xlogdefs.h"

#include "change.h"

#define PLUGIN_NAME "pgoutput"
#define PLUGIN_FORMAT CHOICE_PGOUTPUT

/*
 * Its options, for START_REPLICATION and for the SQL functions that read a
 * slot. The publications' names follow, as one string.
 */
#define PLUGIN_START_OPTIONS "proto_version '1', publication_names "
#define PLUGIN_SQL_OPTIONS "'proto_version', '1', 'publication_names', "

/* SQL expressions over a message, which is in the bytea column "data". */
#define PLUGIN_SQL_IS_COMMIT "get_byte(data, 0) = ascii('C')"
#define PLUGIN_SQL_COMMIT_TIME \
	"('x' || encode(substr(data, 19, 8), 'hex'))::bit(64)::bigint"
#define PLUGIN_SQL_IS_ROW_OF(relid) \
	"substr(data, 1, 1) IN ('I', 'U', 'D') AND substr(data, 2, 4) = oidsend(" relid \
	")"
#define PLUGIN_SQL_IS_ORIGIN(prefix) \
	"substr(data, 1, 1) = 'O' AND position('" prefix \
	"' IN substr(data, 10)) = 1"

typedef enum PluginMessage
{
	PLUGIN_BEGIN,
	PLUGIN_DESCRIPTION, /* of a table */
	PLUGIN_ROW,
	PLUGIN_TRUNCATE,
	PLUGIN_OTHER
} PluginMessage;

typedef struct PluginTransaction
{
	TransactionId xid;
	XLogRecPtr position;
} PluginTransaction;

typedef struct PluginTable
{
	Oid oid;
	char *schema;
	char *name;
	List *columns; /* their names */
	List *types;   /* and the OIDs of their types */
} PluginTable;

extern PluginMessage plugin_classify(Span message);
extern PluginTransaction plugin_read_begin(Span message);
extern PluginTable *plugin_read_description(Span message);
extern PluginTable *plugin_stored_description(const char *stream, Oid oid);
extern Oid plugin_read_row_table(Span message);
extern List *plugin_read_truncated(Span message);
extern Span plugin_truncate_only(Span message, const List *oids);

#endif
