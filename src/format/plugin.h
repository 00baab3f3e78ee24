/*
 * plugin.h
 *		The output plugin of the slots that we read ourselves.
 */
#ifndef REPLAPPLY_FORMAT_PLUGIN_H
#define REPLAPPLY_FORMAT_PLUGIN_H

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

#endif
