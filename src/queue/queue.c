/*
 * queue.c
 *		Read the failure queue, and put changes in it.
 *
 * A queued change belongs to the table that it was first routed to. The name
 * in its record counts only while it has no table.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "format/decode.h"
#include "queue/queue.h"

/* Lock a queued change's table, and read it; NULL if it has left the queue. */
Change *
queue_decode(const FailedChange *listed, LOCKMODE mode)
{
	FailedChange failed = *listed;
	Change *change;

	/* Renaming a column rewrites the record, so wait for that first. */
	if (OidIsValid(failed.relid))
		LockRelationOid(failed.relid, mode);
	if (!failed_read(&failed))
		return NULL;

	change = change_deserialize(span_of(failed.record));
	change->queue_id = failed.id;
	change->sender = failed.sender;
	change->position = failed.position;
	change->committed_at = failed.committed_at;
	if (failed.transaction)
		change->transaction = span_of(failed.transaction);
	if (failed.had_table)
		change->flags |= CHANGE_NEEDS_TABLE;

	/* A temporary table goes without an event that would clear its OID. */
	if (get_rel_relkind(failed.relid) != '\0')
		change->relid = failed.relid;
	restore_source_names(&failed, change);
	return change;
}

/*
 * Make later changes wait behind these queued ones.  One that has come to have
 * a table is tied to it now, since the name may be gone by its retry.
 */
static void
add_waiting(Queue *queue, List *waiting)
{
	int count = list_length(waiting);
	Change **others = palloc(count * sizeof(Change *));
	int nothers = 0;

	for (int i = 0; i < count; i++)
	{
		Change *change = list_nth(waiting, i);
		RowAddress found = {0};

		/* Only the sender's search path speaks for a name with no schema. */
		bool may_tie = change->schema.data ||
					   change->sender == queue->applier->ws.scope.user;

		/* A call can meet only the rows of tables that it may open. */
		if (queue->applier->mode.purpose != PURPOSE_RETRY)
			change->sender = InvalidOid;
		if (OidIsValid(change->relid) || !may_tie)
			others[nothers++] = change;
		else
			blockers_add(queue->applier, &change, 1, &found);
		if (OidIsValid(found.relid))
			failed_set_table(change->queue_id, found.relid, found.key);
	}
	blockers_add(queue->applier, others, nothers, NULL);
}

/*
 * Make later changes wait behind those in the list, reading a block at a time.
 */
static void
block_behind(Queue *queue, const List *listed)
{
	List *waiting = NIL;

	scratch_begin("replapply queued changes");
	foreach_ptr (const FailedChange, failed, listed)
	{
		Change *change = queue_decode(failed, RowExclusiveLock);

		CHECK_FOR_INTERRUPTS();
		if (change)
			waiting = lappend(waiting, change);
		if (MemoryContextMemAllocated(CurrentMemoryContext, true) >= WINDOW_BYTES)
		{
			add_waiting(queue, waiting);
			MemoryContextReset(CurrentMemoryContext);
			waiting = NIL;
		}
	}
	add_waiting(queue, waiting);
	scratch_end();
}

/* Make a queue that has read nothing yet, in the applier's memory context. */
Queue *
queue_create(Applier *applier)
{
	Queue *queue = MemoryContextAlloc(applier->context, sizeof(Queue));

	*queue = (Queue){applier, .units = {applier->context}};
	return queue;
}

/* See blocker_of().  *last is the last table that this has held for. */
static bool
blocks_nothing(const Queue *queue, const FailedChange *failed, Oid *last)
{
	if (!queue->applier->stream->links_members || !OidIsValid(failed->relid))
		return false;
	if (failed->relid != *last && OidIsValid(multiwriter_root(failed->relid)))
		*last = failed->relid;
	return failed->relid == *last;
}

/*
 * Take note of all the changes that wait.  retried lists, in the same order,
 * those that block nothing yet.  Nothing blocks the rows of a load.
 */
void
queue_load(Queue *queue, const List *all, const List *retried)
{
	List *blocking = NIL;
	int next_retried = 0;
	Oid merged = InvalidOid;

	Assert(!queue->is_loaded);
	queue->is_loaded = true;
	queue->waiting = list_length(all);
	foreach_ptr (FailedChange, failed, all)
	{
		id_map_put(&queue->units, failed->unit, queue);
		if (next_retried < list_length(retried) &&
			failed == list_nth(retried, next_retried))
			next_retried++;
		else if (queue->applier->mode.load == NULL &&
				 !blocks_nothing(queue, failed, &merged))
			blocking = lappend(blocking, failed);
	}
	if (blocking != NIL)
		block_behind(queue, blocking);
}

/*
 * Load the queue before the first window, if the call could meet it or add to
 * it.
 */
void
queue_load_if_needed(Queue *queue)
{
	const Applier *applier = queue->applier;

	if (!queue->is_loaded && applier->writes &&
		(applier->keeps_failures || applier->stream->has_queued))
		queue_load(queue, failed_read_all(applier->stream->name), NIL);
}

/*
 * Tie each change that has no table to the one that its name now finds, if any.
 */
void
queue_find_tables(Queue *queue)
{
	List *all = failed_read_all(queue->applier->stream->name);
	List *tableless = NIL;

	foreach_ptr (FailedChange, failed, all)
		if (!OidIsValid(failed->relid))
			tableless = lappend(tableless, failed);
	block_behind(queue, tableless);
}

/*
 * Leave changes that a refresh may yet remove out of the count against
 * max_failed.
 */
void
queue_supersede(Queue *queue, int64 count)
{
	queue->superseded += count;
}

/* The most changes that may wait. */
int64
queue_limit(const Queue *queue)
{
	return option_integer(&queue->applier->stream->options, OPT_MAX_FAILED);
}

/* Raise the error that the next unit would exceed max_failed. */
void
queue_report_full(const Queue *queue, const Cause *cause)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("stream \"%s\" would have more than max_failed (%lld) changes waiting",
				   queue->applier->stream->name, (long long) queue_limit(queue)),
			cause->error ?
				errdetail("The next failure is %s: %s",
						  unpack_sql_state(cause->error->sqlerrcode),
						  cause->error->message) :
			cause->blocker ?
				errdetail("The next changes wait behind failed change %lld.",
						  (long long) cause->blocker) :
				0,
			errhint(
				"Mend the cause and call repl_retry(), or raise max_failed."));
}

static char *
copy_text(const Queue *queue, const char *text)
{
	return text ? MemoryContextStrdup(queue->applier->context, text) : NULL;
}

/* What the queue stores of an error, in memory that outlasts the window. */
ErrorData *
queue_copy_error(const Queue *queue, const ErrorData *error)
{
	ErrorData *copy =
		MemoryContextAllocZero(queue->applier->context, sizeof(ErrorData));

	copy->sqlerrcode = error->sqlerrcode;
	copy->message = copy_text(queue, error->message);
	copy->detail = copy_text(queue, error->detail);
	copy->hint = copy_text(queue, error->hint);
	return copy;
}

/* A unit on its way into the queue, block by block. */
typedef struct Keeping
{
	Queue *queue;
	const Cause *cause;
	int64 *ids; /* of its changes; NULL unless they are new to the queue */
	int64 unit;
	int64 blocked_by; /* for all but the culprit */
	int done;
} Keeping;

static bool
is_culprit(const Cause *cause, const Change *change)
{
	return cause->error && change->number == cause->culprit;
}

/* The changes before the culprit refer to it, so ids are given out first. */
static void
assign_ids(void *arg, Change **changes, int count)
{
	Keeping *keeping = arg;

	for (int i = 0; i < count; i++)
	{
		int64 id = changes[i]->queue_id;

		if (keeping->ids)
			id = keeping->ids[keeping->done++] = failed_next_id();
		if (is_culprit(keeping->cause, changes[i]))
			keeping->blocked_by = id;
	}
}

/* Where the caller chose the table, its bare name could mean another. */
static char *
record_for(const Change *change)
{
	Change named = *change;

	if (named.schema.data == NULL && get_rel_relkind(named.relid) != '\0')
		named.schema =
			span_of(get_namespace_name(get_rel_namespace(named.relid)));
	return change_serialize(&named);
}

static void
store_changes(const Keeping *keeping, Change **changes, int count,
			  const RowAddress *found)
{
	Queue *queue = keeping->queue;
	int guc_level = NewGUCNestLevel();

	pin_value_settings();
	for (int i = 0; i < count; i++)
	{
		bool failed_itself = is_culprit(keeping->cause, changes[i]);
		FailedChange failed = {.stream = queue->applier->stream->name,
							   .id = changes[i]->queue_id,
							   .unit = keeping->unit,
							   .relid = found[i].relid,
							   .key = found[i].key,
							   .record = record_for(changes[i]),
							   .sender = queue->applier->ws.scope.user,
							   .position = changes[i]->position,
							   .transaction = change_transaction(changes[i]),
							   .committed_at = changes[i]->committed_at,
							   .error =
								   failed_itself ? keeping->cause->error : NULL,
							   .blocked_by =
								   failed_itself ? 0 : keeping->blocked_by};

		CHECK_FOR_INTERRUPTS();
		failed_insert(&failed);
	}
	AtEOXact_GUC(false, guc_level);
}

static void
report_kept(const Keeping *keeping, const Change *change)
{
	Report *report = change->report;

	if (report && is_culprit(keeping->cause, change))
	{
		report->error = queue_copy_error(keeping->queue, keeping->cause->error);
		report->blocked_by = 0;
	}
	else if (report)
		*report =
			(Report){.relid = report->relid, .blocked_by = keeping->blocked_by};
	applier_count(keeping->queue->applier, change, OUTCOME_FAILED);
}

static void
keep_block(void *arg, Change **changes, int count)
{
	Keeping *keeping = arg;
	Applier *applier = keeping->queue->applier;
	const Policy *load = applier->mode.load;
	RowAddress *found = palloc0(count * sizeof(RowAddress));

	for (int i = 0; keeping->ids && i < count; i++)
		changes[i]->queue_id = keeping->ids[keeping->done++];
	if (applier->mode.purpose != PURPOSE_EXPLAIN)
		blockers_add(applier, changes, count, found);
	if (keeping->ids)
		store_changes(keeping, changes, count, found);
	for (int i = 0; i < count; i++)
	{
		report_kept(keeping, changes[i]);
		if (load)
			load->queued(load, changes[i]);

		/* If this is rolled back, the change is tried as a new one again. */
		if (keeping->ids)
			changes[i]->queue_id = 0;
	}
}

/* Queue a unit of which nothing is applied, or leave it there in a retry. */
void
queue_keep(Queue *queue, const ChangeGroup *unit, const Cause *cause)
{
	Keeping keeping = {queue, cause, .blocked_by = cause->blocker};

	if (unit->count > 0 && queue->applier->mode.purpose == PURPOSE_APPLY)
	{
		if (queue->waiting - queue->superseded + unit->count > queue_limit(queue))
			queue_report_full(queue, cause);
		attempt_set(queue->applier, &queue->waiting,
					queue->waiting + unit->count);
		keeping.ids = palloc(unit->count * sizeof(int64));
	}
	group_visit(unit, assign_ids, &keeping);
	if (keeping.ids)
	{
		keeping.unit = cause->unit ? cause->unit : keeping.ids[0];
		id_map_put(&queue->units, keeping.unit, queue);
		if (unit->goes_on && queue->bookmark && queue->bookmark->in_transaction)
			bookmark_set_failed_unit(queue->bookmark, keeping.unit);
	}

	keeping.done = 0;
	group_visit(unit, keep_block, &keeping);
	if (unit->commit)
		applier_pass_commit(queue->applier, unit->commit);
}

/* Queue the unit that these changes start with, and return its length. */
int
queue_keep_first(Queue *queue, Change **changes, int count, const Cause *cause)
{
	ChangeGroup unit = {changes,
						.count = unit_length(queue->applier, changes, count)};

	/* The delete of a refresh's extra row cannot be queued. */
	if (queue->applier->mode.load && changes[0]->kind != CHANGE_INSERT)
	{
		Assert(cause->error != NULL);
		ReThrowError(cause->error);
	}
	queue_keep(queue, &unit, cause);
	return unit.count;
}
