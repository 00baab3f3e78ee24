/*
 * pacing.c
 *		Keep others going during a long run of writes.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "storage/workspace.h"

#define WAL_HANDOVER_BYTES ((XLogRecPtr) 512 * 1024)

/*
 * Report progress to the caller, and to the WAL writer.  That is otherwise woken
 * only by commits, so a long transaction would write all of its WAL itself.
 */
void
workspace_report_progress(Workspace *ws)
{
	if (XactLastRecEnd > ws->wal_handed_over + WAL_HANDOVER_BYTES)
	{
		ws->wal_handed_over = XactLastRecEnd;
		XLogSetAsyncXactLSN(XactLastRecEnd);
	}
	if (ws->args.on_progress)
		ws->args.on_progress(ws->args.progress_arg);
}
