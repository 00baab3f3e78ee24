/*
 * origin.c
 *		Tag what a two-way stream writes with a replication origin.
 *
 * The commit record decides a transaction's origin, so the tag covers the
 * whole transaction, and anything else written in it would never reach the
 * other site. The command counter tells whether something else has been.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "replication/origin.h"
#include "utils/guc.h"

#include "catalog/origin.h"
#include "catalog/sql.h"
#include "catalog/stream_lock.h"
#include "compat.h"

/* Of the current transaction. */
static struct
{
	bool ours; /* up to last_command, it holds only what we wrote */
	CommandId last_command;
	int tagged_level; /* the subtransaction that set the origin, or 0 */
	int call_level;	  /* that of the outermost call in progress, or 0 */
	int calls;
} state;

static char *
origin_stem(const char *stream)
{
	return psprintf(ORIGIN_PREFIX "%u_%08x_", MyDatabaseId,
					string_hash(stream, NAMEDATALEN));
}

static bool
holds_other_writes(void)
{
	if (state.calls > 0)
		return false;
	if (state.ours)
		return GetCurrentCommandId(false) > state.last_command;
	return TransactionIdIsValid(GetTopTransactionIdIfAny());
}

static void
note_own_writes(void)
{
	CommandCounterIncrement();
	state.last_command = GetCurrentCommandId(false);
}

static void
set_origin(const char *stream, const char *partition)
{
	uint64 id = partition_id(partition);
	char *name =
		psprintf("%s%016llx", origin_stem(stream), (unsigned long long) id);
	RepOriginId origin;

	if (replorigin_session_origin != InvalidRepOriginId)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("two-way stream \"%s\" cannot be used in a session that has a replication origin",
					   stream),
				errhint("Call pg_replication_origin_session_reset()."));
	if (strcmp(GetConfigOption(COMPAT_MAX_ORIGINS, false, false), "0") == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("two-way stream \"%s\" needs a replication origin",
					   stream),
				errhint("Set %s above 0.", COMPAT_MAX_ORIGINS));

	/* One backend holds an origin at a time, so wait for the one before. */
	stream_lock(stream, STREAM_LOCK_ORIGIN, id, ExclusiveLock);
	origin = replorigin_by_name(name, true);
	if (origin == InvalidRepOriginId)
		origin = replorigin_create(name);
	replorigin_session_setup(origin SINCE_16(0));
	replorigin_session_origin = origin;
	state.tagged_level = GetCurrentTransactionNestLevel();
}

static void
clear_origin(void)
{
	state.tagged_level = 0;
	replorigin_session_origin = InvalidRepOriginId;
	replorigin_session_origin_lsn = InvalidXLogRecPtr;
	replorigin_session_origin_timestamp = 0;
	replorigin_session_reset();
}

/*
 * Begin a call that writes for a stream, and tag the transaction if the stream
 * is two-way.  Every stream must call this, since a tagged transaction may
 * hold no other writes.
 */
void
origin_begin_writes(const char *stream, const char *partition, bool two_way)
{
	if (state.calls == 0 && !two_way && state.tagged_level == 0)
		return;
	if (state.calls == 0 && (!two_way || holds_other_writes()))
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg(
					"a two-way stream cannot share a transaction with other writes"),
				errdetail(
					"The whole transaction is tagged as applied, so the other writes would never reach the other sites."),
				errhint("Use stream \"%s\" in a transaction of its own.",
						stream));

	if (state.calls++ == 0)
		state.call_level = GetCurrentTransactionNestLevel();
	state.ours = true;
	if (state.tagged_level == 0)
		set_origin(stream, partition);
}

/* End the call that origin_begin_writes() has begun. */
void
origin_end_writes(void)
{
	if (state.calls > 0 && --state.calls == 0)
		note_own_writes();
}

/* Is the current transaction tagged with one of our origins? */
bool
origin_is_set(void)
{
	return state.tagged_level != 0;
}

/*
 * Run a function that writes our bookkeeping, which a tagged transaction may.
 */
void
origin_excuse_writes(void (*write)(void))
{
	bool clean = state.ours && !holds_other_writes();

	write();
	if (clean)
		note_own_writes();
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_PREPARE && state.tagged_level != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"cannot PREPARE a transaction that has used a two-way stream"));
	if (event == XACT_EVENT_PRE_COMMIT && state.tagged_level != 0)
		replorigin_session_origin_timestamp = GetCurrentTimestamp();
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		return;
	if (state.tagged_level != 0)
		clear_origin();
	memset(&state, 0, sizeof(state));
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id,
						SubTransactionId parent, void *arg)
{
	int level = GetCurrentTransactionNestLevel();

	if (event == SUBXACT_EVENT_COMMIT_SUB && state.tagged_level == level)
		state.tagged_level--;
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;

	/* A call that was undone leaves no tag, and no write to object to. */
	if (state.calls > 0 && state.call_level >= level)
	{
		state.calls = 0;
		state.last_command = GetCurrentCommandId(false) + 1;
	}
	if (state.tagged_level >= level)
		clear_origin();
}

/* Register the callbacks that remove the tag when its transaction ends. */
void
origin_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}

/*
 * Drop a stream's origins.  Decoding can name only an origin that exists, so
 * one is kept, with a warning, while a slot has yet to read its transactions.
 */
void
origin_drop_all(const char *stream)
{
	SqlResult origins =
		sql_run("SELECT roname, (SELECT min(slot_name) FROM pg_replication_slots WHERE database = current_database() AND confirmed_flush_lsn < local_lsn)"
				" FROM pg_replication_origin LEFT JOIN pg_replication_origin_status ON local_id = roident WHERE starts_with(roname, $1)",
				origin_stem(stream));

	for (uint64 i = 0; i < origins.nrows; i++)
	{
		const char *name = origins.rows[i][0];

		if (origins.rows[i][1] == NULL)
			replorigin_drop_by_name(name, true, true);
		else
			ereport(WARNING, errmsg("replication origin \"%s\" was kept", name),
					errdetail("Slot \"%s\" has yet to read transactions that carry it, and they would echo without it.",
							  origins.rows[i][1]),
					errhint("Once the slot has caught up or is gone, run pg_replication_origin_drop('%s').",
							name));
	}
}
