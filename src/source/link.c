/*
 * link.c
 *		A libpq connection whose waits can be cancelled, and have an end.
 *
 * The server's libpqwalreceiver would wait for ever on a source that does not
 * answer, and libpq heeds connect_timeout only where it blocks.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "common/string.h"
#include "mb/pg_wchar.h"
#include "pgstat.h"
#include "replication/walreceiver.h"
#include "storage/fd.h"
#include "storage/latch.h"

#include "compat.h"
#include "source/link.h"

#define WAIT_MS 100
#define LINK_EVENTS 3
#define TIMEOUT_MESSAGE "the source did not answer in time"

/* Raise an error unless libpq can parse the connection string. */
void
check_conninfo(const char *conninfo)
{
	char *error = NULL;
	PQconninfoOption *options = PQconninfoParse(conninfo, &error);

	if (options == NULL)
	{
		char *reason = pchomp(error ? error : "out of memory");

		PQfreemem(error);
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("invalid connection string syntax: %s", reason));
	}
	PQconninfoFree(options);
}

/* Wait for a socket event, if any is given, or a signal.  True for the event. */
static bool
wait_for(int event, pgsocket socket, long milliseconds)
{
	int happened = WaitLatchOrSocket(MyLatch,
									 WL_LATCH_SET | WL_TIMEOUT |
										 WL_EXIT_ON_PM_DEATH | event,
									 socket, milliseconds, PG_WAIT_EXTENSION);

	if (happened & WL_LATCH_SET)
		ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	return happened & event;
}

/* Sleep until the time is up or the latch is set, and handle interrupts. */
void
nap(long milliseconds)
{
	(void) wait_for(0, PGINVALID_SOCKET, milliseconds);
}

static void
check_deadline(const Link *link)
{
	if (link->deadline != DT_NOEND && GetCurrentTimestamp() >= link->deadline)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("timed out waiting for %s to answer",
					   link->peer ? link->peer : "the source"));
}

/* While connecting, the socket may be another each time. */
static bool
wait_for_socket(const Link *link, int event, long milliseconds)
{
	check_deadline(link);
	return PQsocket(link->conn) < 0 ||
		   wait_for(event, PQsocket(link->conn), milliseconds);
}

/* A link keeps its set of events, since making one costs five system calls. */
static bool
wait_for_input(Link *link, long milliseconds)
{
	WaitEvent events[LINK_EVENTS];
	bool has_input = false;
	int count;

	if (link->events == NULL)
	{
		link->events = compat_lasting_event_set(LINK_EVENTS);
		AddWaitEventToSet(link->events, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch,
						  NULL);
		AddWaitEventToSet(link->events, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET,
						  NULL, NULL);
		AddWaitEventToSet(link->events, WL_SOCKET_READABLE,
						  PQsocket(link->conn), NULL, NULL);
	}
	check_deadline(link);
	count = WaitEventSetWait(link->events, milliseconds, events, LINK_EVENTS,
							 PG_WAIT_EXTENSION);
	for (int i = 0; i < count; i++)
	{
		if (events[i].events & WL_LATCH_SET)
			ResetLatch(MyLatch);
		has_input |= (events[i].events & WL_SOCKET_READABLE) != 0;
	}
	CHECK_FOR_INTERRUPTS();
	return has_input;
}

/* Send what is unsent, and read what comes.  Returns false if neither moved. */
bool
link_wait(Link *link, long milliseconds)
{
	if (PQflush(link->conn) == 0 && PQsocket(link->conn) >= 0 ?
			!wait_for_input(link, milliseconds) :
			!wait_for_socket(link, WL_SOCKET_READABLE | WL_SOCKET_WRITEABLE,
							 milliseconds))
		return false;
	(void) PQconsumeInput(link->conn); /* a failure shows in the next result */
	return true;
}

/* When to stop waiting for an answer that takes the source no work. */
static TimestampTz
answer_deadline(const Link *link)
{
	PQconninfoOption *options = PQconninfo(link->conn);
	int64 milliseconds =
		link->patience_ms ? link->patience_ms : wal_receiver_timeout;

	for (PQconninfoOption *option = options; option && option->keyword; option++)
		if (strcmp(option->keyword, "connect_timeout") == 0 && option->val &&
			strtoint(option->val, NULL, 10) > 0)
			milliseconds = strtoint(option->val, NULL, 10) * INT64CONST(1000);
	PQconninfoFree(options);
	return milliseconds > 0 ?
			   TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds) :
			   DT_NOEND;
}

/* Return a copy of libpq's last error message. */
char *
link_error(const Link *link)
{
	return pchomp(PQerrorMessage(link->conn));
}

/* Close a link, if it is open, and free what libpq holds for it. */
void
link_close(Link *link)
{
	if (link->conn == NULL)
		return;
	if (link->events)
		FreeWaitEventSet(link->events);
	link->events = NULL;
	PQclear(link->result);
	PQfreemem(link->copy_data);
	PQfinish(link->conn);
	ReleaseExternalFD();
	link->conn = NULL;
	link->result = NULL;
	link->copy_data = NULL;
}

static void
close_on_reset(void *link)
{
	link_close(link);
}

static void
log_notice(void *arg, const char *message)
{
	ereport(LOG, errmsg("message from a stream's source: %s", pchomp(message)));
}

static char *
finish_connecting(Link *link)
{
	PostgresPollingStatusType status = PGRES_POLLING_WRITING;
	TimestampTz until = answer_deadline(link);
	bool timed_out = false;

	while (status != PGRES_POLLING_OK && PQstatus(link->conn) != CONNECTION_BAD)
	{
		if (wait_for_socket(link,
							status == PGRES_POLLING_READING ?
								WL_SOCKET_READABLE :
								WL_SOCKET_WRITEABLE,
							WAIT_MS))
			status = PQconnectPoll(link->conn);
		else if (GetCurrentTimestamp() >= until)
		{
			/* libpq then fails this host, and may go on to the next. */
			(void) shutdown(PQsocket(link->conn), SHUT_RDWR);
			until = answer_deadline(link);
			timed_out = true;
		}
	}
	if (status == PGRES_POLLING_OK && PQsetnonblocking(link->conn, true) == 0)
		return NULL;
	return timed_out ? TIMEOUT_MESSAGE : link_error(link);
}

/*
 * Connect, and return NULL or the reason for failing.  Set the deadline first.
 */
char *
link_open(Link *link, const char *conninfo, const char *name, bool replication)
{
	const char *keys[] = {"dbname", "replication", "fallback_application_name",
						  "client_encoding", NULL};
	const char *values[] = {conninfo, replication ? "database" : "false", name,
							GetDatabaseEncodingName(), NULL};

	link->on_reset = (MemoryContextCallback){close_on_reset, link};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &link->on_reset);
	link->conn = PQconnectStartParams(keys, values, true);
	if (link->conn == NULL)
		return "out of memory";
	ReserveExternalFD();
	(void) PQsetNoticeProcessor(link->conn, log_notice, NULL);
	return finish_connecting(link);
}

/*
 * Read what has arrived of a command's results.  Returns true once the command
 * has ended or has begun a COPY; link->result is then its last result.
 */
bool
link_take_result(Link *link)
{
	while (PQstatus(link->conn) == CONNECTION_OK && !PQisBusy(link->conn))
	{
		PGresult *result = PQgetResult(link->conn);

		if (result == NULL)
			return true;
		PQclear(link->result);
		link->result = result;
		if (PQresultStatus(result) == PGRES_COPY_OUT ||
			PQresultStatus(result) == PGRES_COPY_BOTH)
			return true;
	}
	return PQstatus(link->conn) != CONNECTION_OK;
}

/* Run SQL that cannot take long.  Returns NULL, or the reason for failing. */
char *
link_run_briefly(Link *link, const char *sql)
{
	TimestampTz until = answer_deadline(link);

	if (!PQsendQuery(link->conn, sql))
		return link_error(link);
	while (!link_take_result(link))
		if (!link_wait(link, WAIT_MS) && GetCurrentTimestamp() >= until)
			return TIMEOUT_MESSAGE;
	if (PQstatus(link->conn) != CONNECTION_OK ||
		PQresultStatus(link->result) == PGRES_FATAL_ERROR)
		return link_error(link);
	return NULL;
}
