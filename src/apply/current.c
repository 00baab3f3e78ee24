/*
 * current.c
 *		What repl_change() tells of the change that is being applied.
 */
#include "postgres.h"

#include "apply/applier.h"
#include "catalog/position.h"
#include "catalog/sql.h"

/* Name the change that user code is about to run for, outside a run; or NULL. */
void
applier_set_current(Applier *applier, const Change *change)
{
	applier->current = change;
}

/* The change that user code is running for; NULL if there is none. */
const Change *
applier_current(const Applier *applier)
{
	return applier->ws.firing_for ? applier->ws.firing_for : applier->current;
}

static bool
have_same_facts(const Change *a, const Change *b)
{
	return a->kind == b->kind && a->relid == b->relid &&
		   span_equal(a->table, b->table) && span_equal(a->schema, b->schema) &&
		   a->position.kind == b->position.kind &&
		   a->position.high == b->position.high &&
		   a->position.low == b->position.low && a->xid == b->xid &&
		   span_equal(a->transaction, b->transaction) &&
		   a->committed_at == b->committed_at;
}

static Span
copy_span(Span span)
{
	return (Span){span_cstring(span), span.len};
}

/*
 * Copy the current change, without its images, to last as long as the call. arg
 * is the Applier.  The changes of one kind, table and transaction share a copy,
 * so a large transaction needs no memory for each.
 */
const Change *
applier_keep_change(void *arg)
{
	Applier *applier = arg;
	const Change *change = applier->current;
	MemoryContext previous;
	Change *kept;
	uint64 id;

	if (change == NULL)
		return NULL;
	id = hash_combine64(table_name_hash(change) + change->kind,
						change->position.low ^ change->committed_at);
	kept = id_map_get(&applier->kept_changes, id);
	if (kept && have_same_facts(kept, change))
		return kept;

	previous = MemoryContextSwitchTo(applier->context);
	kept = palloc_copy((Change){.kind = change->kind,
								.schema = copy_span(change->schema),
								.table = copy_span(change->table),
								.relid = change->relid,
								.queue_id = change->queue_id,
								.position = change->position,
								.committed_at = change->committed_at,
								.transaction = copy_span(change->transaction),
								.xid = change->xid});
	id_map_put(&applier->kept_changes, id, kept);
	MemoryContextSwitchTo(previous);
	return kept;
}

/* The source's name for a change's table; NULL if the caller chose the target. */
static char *
source_name(const Change *change)
{
	if (change->schema.data == NULL && OidIsValid(change->relid) &&
		change->queue_id == 0)
		return NULL;
	return quote_qualified_identifier(span_cstring(change->schema),
									  span_cstring(change->table));
}

/* Fill in a value for each ChangeFact. */
void
change_facts(const Stream *stream, const Change *change, Datum *values,
			 bool *nulls)
{
	set_text(values, nulls, FACT_OP, change_kind_name(change->kind));
	set_text(values, nulls, FACT_STREAM, stream->name);
	set_text(values, nulls, FACT_SOURCE, source_name(change));
	set_text(values, nulls, FACT_POSITION, position_text(change->position));
	set_text(values, nulls, FACT_TRANSACTION, change_transaction(change));
	set_time(values, nulls, FACT_COMMITTED_AT, change->committed_at);
}
