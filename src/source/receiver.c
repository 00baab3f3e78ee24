/*
 * receiver.c
 *		The streaming replication protocol, from the client's side.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "replication/walreceiver.h"

#include "format/plugin.h"
#include "format/wire.h"
#include "source/receiver.h"

#define REPLY_INTERVAL_MS 1000

#define MAX_BYTES_AHEAD (2 * 1024 * 1024)

/* Start the slot's changes flowing, and confirm what is applied already. */
void
receiver_start(Receiver *receiver, Connection *connection, const Stream *stream,
			   XLogRecPtr start)
{
	StringInfoData command;

	initStringInfo(&command);
	appendStringInfo(&command,
					 "START_REPLICATION SLOT \"%s\" LOGICAL %X/%X (" PLUGIN_START_OPTIONS
					 "'",
					 stream_slot(stream), LSN_FORMAT_ARGS(start));

	/*
	 * The replication grammar has no E'' strings, so quote_literal() won't do.
	 */
	for (const char *c = option_text(&stream->options, OPT_PUBLICATION); *c; c++)
		appendStringInfo(&command, *c == '\'' ? "'%c" : "%c", *c);
	appendStringInfoString(&command, "')");
	connection_exec(connection, command.data);

	*receiver = (Receiver){connection, start, start};
	initStringInfo(&receiver->ahead);
	receiver_reply(receiver, false);
}

/* Tell the source how far we are.  With ask_back, it is to answer at once. */
void
receiver_reply(Receiver *receiver, bool ask_back)
{
	StringInfoData reply;

	receiver->replied_at = GetCurrentTimestamp();
	initStringInfo(&reply);
	pq_sendbyte(&reply, 'r');
	pq_sendint64(&reply,
				 Max(receiver->sent_to, receiver->confirmed)); /* written */
	pq_sendint64(&reply, receiver->confirmed);				   /* flushed */
	pq_sendint64(&reply, receiver->confirmed);				   /* applied */
	pq_sendint64(&reply, receiver->replied_at);
	pq_sendbyte(&reply, ask_back);
	connection_send(receiver->connection, reply.data, reply.len);
	pfree(reply.data);
}

/* Reply to the source, if the last reply was a while ago. */
void
receiver_keep_alive(Receiver *receiver)
{
	if (TimestampDifferenceExceeds(receiver->replied_at, GetCurrentTimestamp(),
								   REPLY_INTERVAL_MS))
		receiver_reply(receiver, false);
}

static int
read_socket(Receiver *receiver, char **data)
{
	int len = receiver->has_ended ?
				  -1 :
				  connection_receive(receiver->connection, data);

	receiver->has_ended = len < 0;
	return len;
}

/*
 * Move waiting messages from the socket into memory, and keep the connection
 * alive.  Call this often while a window is applied, with the Receiver.  A
 * socket holds only a few hundred messages, and once it is full the source
 * stops working until we read again.
 */
void
receiver_read_ahead(void *arg)
{
	Receiver *receiver = arg;
	StringInfo ahead = &receiver->ahead;
	char *data;
	int len;

	receiver_keep_alive(receiver);
	while (ahead->len < MAX_BYTES_AHEAD &&
		   (len = read_socket(receiver, &data)) > 0)
	{
		appendBinaryStringInfo(ahead, (char *) &len, sizeof(len));
		appendBinaryStringInfo(ahead, data, len);
	}
}

static int
read_message(Receiver *receiver, char **data)
{
	StringInfo ahead = &receiver->ahead;
	int len;

	if (ahead->cursor == ahead->len)
	{
		resetStringInfo(ahead);
		return read_socket(receiver, data);
	}
	pq_copymsgbytes(ahead, (char *) &len, sizeof(len));
	*data = unconstify(char *, pq_getmsgbytes(ahead, len));
	return len;
}

/*
 * Read the next data message, which lasts until the next read, and handle any
 * keepalives before it.  Returns false if none is waiting.
 */
bool
receiver_next(Receiver *receiver, Span *message)
{
	for (;;)
	{
		char *data;
		int len = read_message(receiver, &data);
		Wire wire;
		bool is_data;
		XLogRecPtr end;

		if (len == 0)
			return false;
		if (len < 0)
		{
			connection_end_copy(receiver->connection);
			ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
					errmsg("source of stream \"%s\" has ended the connection",
						   receiver->connection->stream));
		}

		wire = (Wire){data, data + len};
		is_data = wire_integer(&wire, 1) == 'w';
		if (is_data)
			(void) wire_integer(&wire, 8);
		end = wire_integer(&wire, 8);
		receiver->sent_at = (TimestampTz) wire_integer(&wire, 8);
		if (is_data)
		{
			*message = wire_bytes(&wire, wire.end - wire.next);
			return true;
		}

		receiver->sent_to = Max(receiver->sent_to, end);
		if (wire_integer(&wire, 1))
		{
			receiver->source_is_waiting = true;
			receiver_reply(receiver, false);
		}
	}
}

/*
 * Wait for more, after receiver_next() has returned false.  A source that has
 * vanished sends no error, so ask a quiet one for signs of life.
 */
void
receiver_wait(Receiver *receiver, long milliseconds)
{
	TimestampTz silent_since = receiver->connection->silent_since;

	/* Reading ahead may have met something since. */
	if (receiver->ahead.cursor < receiver->ahead.len || receiver->has_ended)
		return;
	if (silent_since != 0 && wal_receiver_timeout > 0 &&
		TimestampDifferenceExceeds(silent_since, GetCurrentTimestamp(),
								   wal_receiver_timeout / 2))
		receiver_reply(receiver, true);
	else
		receiver_keep_alive(receiver);
	connection_wait(receiver->connection, milliseconds);
}
