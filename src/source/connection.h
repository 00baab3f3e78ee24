/*
 * connection.h
 *		A replication connection to a stream's source.
 */
#ifndef REPLAPPLY_SOURCE_CONNECTION_H
#define REPLAPPLY_SOURCE_CONNECTION_H

#include "access/xlogdefs.h"
#include "replication/walreceiver.h"

#include "catalog/store.h"
#include "catalog/stream.h"

/* It is closed when its memory context goes, so errors cannot leak it. */
typedef struct Connection
{
	WalReceiverConn *conn;
	const char *stream;
	MemoryContextCallback on_reset;
} Connection;

extern void check_conninfo(const char *conninfo);
extern Connection *connection_try_open(const Stream *stream, char **error);
extern Connection *connection_open(const Stream *stream);
extern void connection_close(Connection *connection);
extern WalRcvExecResult *connection_exec(Connection *connection,
										 const char *sql, int ncolumns);
extern StoreResult connection_query(Connection *connection, const char *sql,
									int ncolumns);
extern bool connection_next_line(Connection *connection, Span *line);
extern void connection_wait(pgsocket socket, long milliseconds);
extern XLogRecPtr lsn_from_text(const char *text);
extern void nap(long milliseconds);

#endif
