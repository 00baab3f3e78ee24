/*
 * connection.h
 *		A replication connection to a stream's source, or a plain one to a member.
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
	const char *stream; /* NULL if it leads to a member */
	const char *conninfo;
	TimestampTz silent_since; /* 0 if the source has spoken since we last waited */
	bool has_table_check;	  /* table_copy.c has prepared its statement */
} Connection;

extern Connection *connection_try_open(const Stream *stream,
									   TimestampTz deadline, char **error);
extern Connection *connection_open_until(const Stream *stream,
										 TimestampTz deadline);
extern Connection *connection_try_open_site(const char *peer,
											const char *conninfo,
											TimestampTz deadline,
											int patience_ms, char **error);
extern void connection_close(Connection *connection);
extern void connection_start(Connection *connection, const char *sql);
extern void connection_await(Connection *connection);
extern void connection_exec(Connection *connection, const char *sql);
extern int connection_exec_for_code(Connection *connection, const char *sql);
extern void connection_report_failure(const Connection *connection);
extern char *connection_try_exec(Connection *connection, const char *sql);
extern SqlResult connection_fetch(Connection *connection, const char *sql,
								  int ncolumns);
extern int connection_receive(Connection *connection, char **data);
extern void connection_end_copy(Connection *connection);
extern void connection_send(Connection *connection, const char *data, int len);
extern bool connection_next_line(Connection *connection, Span *line);
extern void connection_drain(Connection *connection);
extern void connection_wait(Connection *connection, long milliseconds);

/* Has the server end a command, and the session, soon after we have gone. */
#define NOTICE_DEPARTURE_SQL \
	"SELECT set_config('client_connection_check_interval', '200', false) WHERE version() ~ 'linux|darwin|bsd'"

/* The source's version, as in server_version_num. */
#define connection_version(connection) PQserverVersion((connection)->link.conn)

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
