/*
 * blockers.c
 *		Which queued change, if any, a later change must wait behind.
 *
 * A change occupies the rows that its images name. They are worked out anew in
 * each session, from the stored records, so that they hold after any DDL. An
 * image that cannot be read occupies nothing: a later change to that row
 * cannot be read either.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "apply/queue.h"

/* Each is the lowest id of its kind, or 0. */
typedef struct TableBlockers
{
	int64 any;
	int64 truncate;
	IdMap rows; /* by hash, to an int64 */
} TableBlockers;

/* A bad value in one image must not hide the other. */
typedef enum Part
{
	PART_TABLE,
	PART_OLD,
	PART_NEW,
	PART_BOTH,
	PARTS
} Part;

typedef struct Addition
{
	Session *session;
	Change **changes;
	int count;
	Whereabouts *found;
	MemoryContext context;
	int step; /* counts parts */
} Addition;

/* A source may name a partition in one change, and its root in another. */
static Oid
root_of(const Table *table)
{
	return table->target->rel->rd_rel->relispartition ?
			   llast_oid(get_partition_ancestors(table->target->relid)) :
			   table->target->relid;
}

/* The hashes of the rows that a change is about.  Returns their number. */
static int
hash_rows(Target *target, Change change, uint64 *hashes, char **key)
{
	bool *hashed = palloc(target->ncolumns);
	Row rows[2];
	int count = 0;

	if (target->nkey > 0)
		change.flags |= CHANGE_KEYS_ONLY;
	target_enter(target);
	bind_change(target, &change, &rows[0], &rows[1]);
	for (int i = 0; i < target->ncolumns; i++)
		hashed[i] = !target->columns[i].is_stamp;
	if (rows[0].cells && rows[1].cells)
		rows[1] = row_overlay(target, &rows[0], &rows[1]);

	for (int i = 0; i < 2; i++)
	{
		if (rows[i].cells == NULL ||
			(target->nkey > 0 && !row_has_key(target, &rows[i])))
			continue;
		hashes[count++] = target->nkey > 0 ?
							  row_hash_key(target, &rows[i]) :
							  row_hash_images(target, &rows[i], hashed);
		if (key && *key == NULL)
			*key = row_json(target, &rows[i], ROW_KEY);
	}
	return count;
}

static void
lower_to(int64 *lowest, int64 id)
{
	if (*lowest == 0 || id < *lowest)
		*lowest = id;
}

static void *
get_or_create(IdMap *map, uint64 id, Size size)
{
	void *entry = id_map_get(map, id);

	if (entry == NULL)
		id_map_put(map, id, entry = MemoryContextAllocZero(map->context, size));
	return entry;
}

static void
add_part(Addition *addition, Change change, Part part, Whereabouts *found)
{
	Queue *queue = addition->session->queue;
	Table *table = table_find(addition->session, &change);
	TableBlockers *blockers;
	uint64 hashes[2];
	char *key = NULL;

	if (table == NULL)
		return;
	blockers =
		get_or_create(&queue->tables, root_of(table), sizeof(TableBlockers));
	blockers->rows.context = queue->context;
	if (part == PART_TABLE)
	{
		lower_to(&blockers->any, change.queue_id);
		if (change.kind == CHANGE_TRUNCATE)
			lower_to(&blockers->truncate, change.queue_id);
		if (found)
			found->relid = table->target->relid;
		return;
	}

	if (part == PART_BOTH && !(change.old.fields && change.new.fields))
		return;
	if (part == PART_OLD)
		change.new = (Image){0};
	if (part == PART_NEW)
		change.old = (Image){0};
	for (int i = hash_rows(table->target, change, hashes,
						   found && !found->key ? &key : NULL) -
				 1;
		 i >= 0; i--)
		lower_to(get_or_create(&blockers->rows, hashes[i], sizeof(int64)),
				 change.queue_id);
	if (key)
		found->key = MemoryContextStrdup(addition->context, key);
}

static void
add_parts(void *arg)
{
	Addition *addition = arg;
	Workspace *ws = &addition->session->ws;

	tables_enter(addition->session);
	for (; addition->step < addition->count * PARTS; addition->step++)
	{
		int index = addition->step / PARTS;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(ws->row_context);
		MemoryContextSwitchTo(ws->row_context);
		if (addition->changes[index]->kind != CHANGE_COMMIT)
			add_part(addition, *addition->changes[index], addition->step % PARTS,
					 addition->found ? &addition->found[index] : NULL);
		MemoryContextSwitchTo(addition->context);
	}
	tables_leave(addition->session);
}

/* found, if given, has a zeroed element for each change. */
void
blockers_add(Session *session, Change **changes, int count, Whereabouts *found)
{
	Addition addition = {session, changes, count, found, CurrentMemoryContext};

	while (addition.step < count * PARTS)
	{
		ErrorData *error = tables_try(session, add_parts, &addition);

		if (error == NULL)
			return;

		/* A table that we may not use is one that we will not write. */
		if (error_is_environmental(error) &&
			error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE)
			ReThrowError(error);
		FreeErrorData(error);
		addition.step += addition.step % PARTS == PART_TABLE ? PARTS : 1;
	}
}

/* The id of an earlier queued change to the same row, or 0. */
int64
blocker_of(Session *session, const Change *change)
{
	Table *table = table_find(session, change);
	const TableBlockers *blockers =
		table ? id_map_get(&session->queue->tables, root_of(table)) : NULL;
	uint64 hashes[2];
	int64 blocker;

	if (blockers == NULL)
		return 0;
	if (change->report)
		change->report->relid = table->target->relid;
	blocker =
		change->kind == CHANGE_TRUNCATE ? blockers->any : blockers->truncate;
	for (int i = hash_rows(table->target, *change, hashes, NULL) - 1; i >= 0;
		 i--)
	{
		const int64 *id = id_map_get(&blockers->rows, hashes[i]);

		if (id)
			lower_to(&blocker, *id);
	}
	return change->queue_id == 0 || blocker < change->queue_id ? blocker : 0;
}
