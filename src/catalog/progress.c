/*
 * progress.c
 *		Live figures that a backend shows to the others.
 *
 * They go in the progress slots of its activity entry, which are shared memory
 * that needs no preload, and no commit or WAL to be seen.
 */
#include "postgres.h"

#include "pgstat.h"

#include "catalog/progress.h"
#include "compat.h"

static int64 figures[PROGRESS_SLOTS];

/*
 * Show a figure of this backend's to the others.  All are written again if a
 * command such as CREATE INDEX has wiped them.
 */
void
progress_set(ProgressSlot slot, int64 value)
{
	bool are_shown =
		figures[PROGRESS_KIND] != PROGRESS_NONE &&
		MyBEEntry->st_progress_param[PROGRESS_KIND] == figures[PROGRESS_KIND];

	figures[slot] = value;
	for (ProgressSlot i = 0; i < PROGRESS_SLOTS; i++)
		if (i == slot || !are_shown)
			pgstat_progress_update_param(i, figures[i]);
}

/*
 * Copy the PROGRESS_SLOTS figures of another process.  Returns false unless it
 * is showing figures of that kind.
 */
bool
progress_read(int pid, ProgressKind kind, int64 *values)
{
	for (int i = pgstat_fetch_stat_numbackends(); i > 0; i--)
	{
		const PgBackendStatus *status = &compat_backend_status(i)->backendStatus;

		if (status->st_procpid != pid)
			continue;
		memcpy(values, status->st_progress_param,
			   PROGRESS_SLOTS * sizeof(int64));
		return values[PROGRESS_KIND] == kind;
	}
	return false;
}
