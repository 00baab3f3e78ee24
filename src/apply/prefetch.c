/*
 * prefetch.c
 *		Look ahead through changes, so that the disk reads their pages together.
 *
 * Looking ahead costs about as much as applying in memory, so it is done only
 * while this process keeps reading from the disk.  It is always rolled back,
 * and a change that it cannot read is left to fail in its turn.
 */
#include "postgres.h"

#include <sys/resource.h>

#include "storage/bufmgr.h"

#include "apply/applier.h"

#define MIN_PREFETCHED_CHANGES 16

/* Prefetching pays if a page is read for this many changes, or fewer. */
#define MAX_CHANGES_PER_READ 32

#define MAX_ROWS_BYTES ((Size) 4 * 1024 * 1024)

/* getrusage() counts in these. */
#define SECTOR_BYTES 512

typedef struct Lookahead
{
	Applier *applier;
	Run run;
	bool is_done;
} Lookahead;

/* Has the disk been read for the latest changes?  At first, assume so. */
static bool
reads_from_disk(int changes_ahead)
{
	static int64 pages_before;
	static int64 changes_since;
	bool is_reading = false;

	if (changes_ahead >= MIN_PREFETCHED_CHANGES)
	{
		struct rusage usage;
		int64 pages;

		(void) getrusage(RUSAGE_SELF, &usage);
		pages = usage.ru_inblock / (BLCKSZ / SECTOR_BYTES);
		is_reading =
			(pages - pages_before) * MAX_CHANGES_PER_READ >= changes_since;
		pages_before = pages;
		changes_since = 0;
	}
	changes_since += changes_ahead;
	return is_reading;
}

static List *
add_change(Applier *applier, List *prefetches, const Change *change)
{
	Table *table = table_find(applier, change);
	Row old;
	Row new;

	/* A mapping is the user's code, which must not run twice. */
	if (table == NULL || table->options.value[OPT_COLUMN_MAP])
		return prefetches;
	target_enter(table->target);
	bind_change(table->target, change, &old, &new);
	if (change->kind == CHANGE_UPDATE &&
		!(old.cells && row_has_key(table->target, &old)))
		old = new;
	if ((change->kind == CHANGE_INSERT ? new.cells : old.cells) == NULL)
		return prefetches;
	return prefetch_add(prefetches, table->target, old, new);
}

static void
look_ahead(void *arg)
{
	Lookahead *lookahead = arg;
	Applier *applier = lookahead->applier;
	const Run *run = &lookahead->run;
	List *prefetches = NIL;
	MemoryContext rows;

	applier_enter(applier);
	rows = context_create(applier->ws.context, "replapply prefetch");
	for (int i = 0; i < run->count; i++)
	{
		MemoryContext previous = MemoryContextSwitchTo(rows);

		workspace_step(&applier->ws);
		if (run->changes[i]->kind < CHANGE_TRUNCATE)
			prefetches = add_change(applier, prefetches, run->changes[i]);
		MemoryContextSwitchTo(previous);
		if (i == run->count - 1 ||
			MemoryContextMemAllocated(rows, false) > MAX_ROWS_BYTES)
		{
			prefetch_finish(prefetches);
			prefetches = NIL;
			MemoryContextReset(rows);
		}
	}

	/* An error would take the tables' cached descriptions along. */
	applier_leave(applier);
	workspace_close(&applier->ws);
	lookahead->is_done = true;
	attempt_abandon();
}

/* Prefetch for changes that are about to be applied, from outside the workspace. */
void
prefetch_changes(Applier *applier, Run run)
{
	Lookahead lookahead = {applier, run};
	ErrorData *error;

	if (!shortcuts_enabled || effective_io_concurrency == 0 ||
		applier->mode.purpose != PURPOSE_APPLY || applier->mode.load ||
		!reads_from_disk(run.count))
		return;
	error = applier_try(applier, look_ahead, &lookahead);
	if (!lookahead.is_done)
		rethrow_unless_unreadable(error);
}
