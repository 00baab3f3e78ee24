/*
 * membership.c
 *		What the follower of another member does besides following.
 *
 * It retries the stream's queue, since a clash ends when either row is corrected,
 * at any site.  And it looks for signs that this site has been rewound, after
 * which local writes would count again what the other sites have counted.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/snapmgr.h"

#include "catalog/membership.h"
#include "session/session.h"
#include "source/follow.h"

/* The time between retries doubles while none succeeds, and no change comes. */
#define MIN_RETRY_MS 200
#define MAX_RETRY_MS 3000

/* Retries take at most about a tenth of the time. */
#define RETRY_REST_FACTOR 10

static void
report_rewound(void)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("this site has been restored, rewound or parted"),
			errdetail(
				"The other sites know of changes that it lacks, so it refuses writes to multiwriter tables."),
			errhint("Call repl_rejoin()."));
}

static void
stop_local_writes(Follower *follower, LinkEnds ends)
{
	if (ends.ours == NULL)
		return;
	membership_set_rewound(ends.ours);
	follower->commit(follower);
	flush_all_commits();
	report_rewound();
}

/* The role of a stream that was made by hand may have no right to ask. */
static bool
source_knows_more(Connection *connection, LinkEnds ends)
{
	const PGresult *account;

	if (connection_try_exec(connection,
							psprintf("SELECT has_ended OR has_diverged, coalesce(position, '0/0') FROM replapply.account_of(ARRAY[%s, %s])",
									 quote_literal_cstr(ends.theirs),
									 quote_literal_cstr(ends.ours))))
		return false;
	account = connection->link.result;
	return PQgetvalue(account, 0, 0)[0] == 't' ||
		   lsn_from_text(PQgetvalue(account, 0, 1)) > GetXLogInsertRecPtr();
}

/* On connecting to a member, raise an error if this site has been rewound. */
void
follower_check_rewind(Follower *follower, const SourceInfo *source)
{
	LinkEnds ends = membership_link_ends(follower->stream);

	if (membership_read().is_rewound)
		report_rewound();
	if (ends.ours &&
		((source->slot.exists && source->slot.confirmed > source->position.low) ||
		 source_knows_more(source->connection, ends)))
		stop_local_writes(follower, ends);
}

/* Try the whole queue once.  Returns whether it has become shorter. */
static bool
retry_queue(const char *stream)
{
	List *all;

	if (failed_count(stream) == 0)
		return false;
	PushActiveSnapshot(GetTransactionSnapshot());
	all = retry_begin(stream);
	(void) retry_run(stream, all, all);
	PopActiveSnapshot();
	return failed_count(stream) < list_length(all);
}

/* Retry a member's queue if that is due.  Call between batches. */
void
follower_heal(Follower *follower, bool is_urgent)
{
	Healing *healing = &follower->healing;
	TimestampTz began;
	bool has_healed;

	if (has_met_own_changes)
	{
		has_met_own_changes = false;
		follower->begin(follower);
		stop_local_writes(follower, membership_link_ends(follower->stream));
		follower->commit(follower);
	}
	if (!healing->is_wanted)
		return;
	began = GetCurrentTimestamp();
	if (!is_urgent && began < (healing->tried_for != follower->commit_end ?
								   healing->rested_at :
								   healing->due_at))
		return;
	if (follower_begin(follower) == NULL)
		return;
	has_healed = retry_queue(follower->stream);
	follower->commit(follower);

	healing->tried_for = follower->commit_end;
	healing->delay_ms =
		has_healed ? 0 :
					 Min(Max(2 * healing->delay_ms, MIN_RETRY_MS), MAX_RETRY_MS);
	healing->rested_at =
		began + Max(RETRY_REST_FACTOR * (GetCurrentTimestamp() - began),
					has_healed ? 0 : MIN_RETRY_MS * INT64CONST(1000));
	healing->due_at = Max(healing->rested_at,
						  TimestampTzPlusMilliseconds(began, healing->delay_ms));
}
