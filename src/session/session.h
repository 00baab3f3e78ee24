/*
 * session.h
 *		The driver of one call: feed it messages, then finish it.
 */
#ifndef REPLAPPLY_SESSION_SESSION_H
#define REPLAPPLY_SESSION_SESSION_H

#include "admit/admit.h"
#include "format/decode.h"
#include "queue/queue.h"

typedef struct SessionRequest
{
	const char *stream;
	const char *partition; /* NULL where the stream has none */
	ApplyMode mode;
	Choice format;		 /* CHOICE_NONE for the stream's own */
	bool follows;		 /* it is fed by our own connection to the source */
	IdMap *descriptions; /* see decoder_keep_descriptions(); or NULL */

	/* If set, this may alter each decoded change, and returns false to drop it. */
	bool (*adapt)(void *arg, Change *change);
	void *adapt_arg;
} SessionRequest;

typedef struct Session
{
	/* Constant. */
	const Stream *stream;
	MemoryContext context;
	Decoder *decoder;
	Admission *admission;
	Window *window;
	Queue *queue;
	Applier *applier;
	bool (*adapt)(void *arg, Change *change);
	void *adapt_arg;

	/* For the context of errors. */
	ErrorContextCallback error_context;
	bool decoding;
	bool applying;
} Session;

typedef struct SessionResult
{
	OutcomeCounts counts;
	Position position; /* of the stream, or its partition */
} SessionResult;

/* session.c */
extern Session *session_begin(const SessionRequest *request);
extern void session_feed(Session *session, Span message, bool binary,
						 Position label);
extern void session_feed_change(Session *session, Change *change);
extern void session_feed_queued(Session *session, Change *change);
extern void session_apply_window(Session *session, bool more_follows);
extern SessionResult session_finish(Session *session);

/* retry.c */
extern List *retry_begin(const char *stream);
extern const Report *retry_run(const char *stream, const List *all,
							   const List *selected);

/* error_context.c */
extern char *describe_change(const Change *change);
extern void describe_session(void *arg);
extern const Applier *session_innermost(void);
extern const Change *session_filter(Session *session, Target *target,
									const Change *change);
extern void session_require_none(const char *stream, const char *action);

#endif
