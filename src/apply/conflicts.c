/*
 * conflicts.c
 *		Log a conflict that has been settled, or a change that is given up.
 */
#include "postgres.h"

#include "apply/applier.h"
#include "catalog/source.h"
#include "format/decode.h"

static ConflictLog *
open_log(Applier *applier)
{
	if (applier->log == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(applier->ws.context);

		applier->log = conflict_log_open();
		MemoryContextSwitchTo(previous);
	}
	return applier->log;
}

/* The name of the site that a multiwriter table's changes come from, if known. */
static Span
sending_site(Applier *applier, const RowChange *c)
{
	if (c->rules->versioning == NULL)
		return (Span){0};
	if (applier->source_site == NULL)
	{
		const char *site = source_site(applier->stream->name);

		applier->source_site =
			MemoryContextStrdup(applier->context, site ? site : "");
	}
	return applier->source_site[0] ? span_of(applier->source_site) : (Span){0};
}

/* Log a conflict.  result is the row that the change leaves behind, if any. */
void
log_conflict(Applier *applier, const RowChange *c, const Settled *settled,
			 const Row *result)
{
	RowShown rows[] = {
		{settled->conflict == OPT_UPDATE_EXISTS ? &c->incoming : c->sought,
		 ROW_KEY},
		{settled->local ? &settled->local->row : NULL, ROW_WHOLE},
		{&c->old, ROW_SENT},
		{&c->new, ROW_SENT},
		{result, ROW_WHOLE},
	};
	Losses losses;

	if (applier->ws.buffer.is_reordered)
		attempt_abandon();
	rows_json(c->target, rows, lengthof(rows));
	losses = losses_of(c, settled, result, sending_site(applier, c));
	conflict_log_write(open_log(applier),
					   &(LogEntry){.stream = applier->stream->name,
								   .relid = c->target->relid,
								   .conflict = conflict_name(settled->conflict),
								   .resolution = choice_name(settled->resolution),
								   .key = rows[0].pieces,
								   .local_row = rows[1].pieces,
								   .source_old = rows[2].pieces,
								   .source_new = rows[3].pieces,
								   .result_row = rows[4].pieces,
								   .position = c->change->position,
								   .committed_at = c->change->committed_at,
								   .lost_columns = &losses.columns,
								   .winner = span_cstring(losses.winner),
								   .loser = span_cstring(losses.loser)});
}

static List *
image_pieces(const Image *image)
{
	return image->fields ? list_make1(image_to_json(image)) : NIL;
}

/*
 * Log a change that will never be applied, as repl_discard() does, from outside
 * the workspace.  Returns its table, or InvalidOid if it has none.
 */
Oid
log_given_up(Applier *applier, Change *change)
{
	RowAddress address = address_of(applier, change);

	applier_enter(applier);
	conflict_log_write(open_log(applier),
					   &(LogEntry){.stream = applier->stream->name,
								   .relid = address.relid,
								   .conflict = "failed",
								   .resolution = "discard",
								   .key = address.key ? list_make1(address.key) :
														NIL,
								   .source_old = image_pieces(&change->old),
								   .source_new = image_pieces(&change->new),
								   .position = change->position,
								   .committed_at = change->committed_at,
								   .change = change_serialize(change)});
	applier_leave(applier);
	return address.relid;
}
