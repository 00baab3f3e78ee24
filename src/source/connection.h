/*
 * connection.h
 *		A replication connection to a stream's source.
 */
#ifndef REPLAPPLY_SOURCE_CONNECTION_H
#define REPLAPPLY_SOURCE_CONNECTION_H

#include "catalog/position.h"
#include "catalog/sql.h"
#include "catalog/stream.h"
#include "source/link.h"

/* It is closed when its memory context goes, so errors cannot leak it. */
typedef struct Connection
{
	Link link;
	const char *stream;
	const char *conninfo;
	TimestampTz silent_since; /* 0 if the source has spoken since we last waited */
} Connection;

extern Connection *connection_try_open(const Stream *stream,
									   TimestampTz deadline, char **error);
extern Connection *connection_open_until(const Stream *stream,
										 TimestampTz deadline);
extern void connection_close(Connection *connection);
extern void connection_exec(Connection *connection, const char *sql);
extern char *connection_try_exec(Connection *connection, const char *sql);
extern SqlResult connection_fetch(Connection *connection, const char *sql,
								  int ncolumns);
extern int connection_receive(Connection *connection, char **data);
extern void connection_end_copy(Connection *connection);
extern void connection_send(Connection *connection, const char *data, int len);
extern bool connection_next_line(Connection *connection, Span *line);
extern void connection_wait(Connection *connection, long milliseconds);

/* Connect to a stream's source with no deadline, or raise an error. */
#define connection_open(stream) connection_open_until(stream, DT_NOEND)

/*
 * These take SQL as printf() does.  They return nothing, the rows, and the
 * first value or NULL.
 */
#define connection_run(connection, ...) \
	connection_exec(connection, psprintf(__VA_ARGS__))
#define connection_query(connection, ncolumns, ...) \
	connection_fetch(connection, psprintf(__VA_ARGS__), ncolumns)
#define connection_value(connection, ...) \
	sql_first_value(connection_query(connection, 1, __VA_ARGS__))

#endif
