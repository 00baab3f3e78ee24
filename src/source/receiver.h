/*
 * receiver.h
 *		The streaming replication protocol, from the client's side.
 */
#ifndef REPLAPPLY_SOURCE_RECEIVER_H
#define REPLAPPLY_SOURCE_RECEIVER_H

#include "source/inspect.h"

typedef struct Receiver
{
	Connection *connection;
	XLogRecPtr sent_to;		/* every commit up to here has been received */
	XLogRecPtr confirmed;	/* what the slot may move past */
	bool source_is_waiting; /* it has asked for a reply */
	TimestampTz sent_at;	/* the last message, by the source's clock */
	TimestampTz replied_at;
	StringInfoData ahead; /* messages that wait, each after its length */
	bool has_ended;
} Receiver;

extern void receiver_start(Receiver *receiver, Connection *connection,
						   const Stream *stream, XLogRecPtr start);
extern bool receiver_next(Receiver *receiver, Span *message);
extern void receiver_read_ahead(void *arg); /* a Receiver */
extern void receiver_wait(Receiver *receiver, long milliseconds);
extern void receiver_keep_alive(Receiver *receiver);
extern void receiver_reply(Receiver *receiver, bool ask_back);

#endif
