/*
 * blockers.c
 *		Which queued change, if any, a later change must wait behind.
 *
 * A change occupies the rows that its images name. They are worked out anew in
 * each call, from the stored records, so that they hold after any DDL.
 *
 * After DDL an image may have only some of the columns that tell rows apart.
 * It then occupies every row that agrees with it in those, and if it has none,
 * or cannot be read, the whole table. Only a value that its type rejects
 * occupies nothing, since a later change to that row has the same value.
 */
#include "postgres.h"

#include "apply/applier.h"

/*
 * The queued rows that are known by the same columns.  Here and below, an id
 * is the lowest of its kind, or 0.
 */
typedef struct RowSet
{
	List *columns; /* Strings, since partitions number them differently */
	int64 any;
	IdMap rows; /* by the hash of those columns, to an id */
} RowSet;

typedef struct TableBlockers
{
	int64 any;
	int64 whole; /* occupies every row */
	List *row_sets;
} TableBlockers;

/* The steps of adding a change.  The last two are for when PART_BOTH fails. */
typedef enum Part
{
	PART_TABLE,
	PART_BOTH,
	PART_OLD,
	PART_NEW,
	PARTS
} Part;

typedef struct Addition
{
	Applier *applier;
	Change **changes;
	int count;
	RowAddress *found;
	MemoryContext context;

	/* How far it has come. */
	int index;
	Part part;
	TableBlockers *blockers; /* of that change's table, after PART_TABLE */
} Addition;

/* The lower of two ids, of which either may be 0 for none. */
static int64
earlier(int64 a, int64 b)
{
	return a == 0 || (b != 0 && b < a) ? b : a;
}

static void
occupy(Applier *applier, int64 *lowest, int64 id)
{
	if (earlier(*lowest, id) != *lowest)
		attempt_set(applier, lowest, id);
}

static void *
get_or_create(IdMap *map, uint64 id, Size size)
{
	void *entry = id_map_get(map, id);

	if (entry == NULL)
		id_map_put(map, id, entry = MemoryContextAllocZero(map->context, size));
	return entry;
}

/* Read the rows before and after a change, as far as they tell rows apart. */
static void
read_rows(Target *target, Change change, Row *rows)
{
	if (target->nkey > 0)
		change.flags |= CHANGE_KEYS_ONLY;
	target_enter(target);
	bind_change(target, &change, &rows[0], &rows[1]);
	if (rows[0].cells == NULL || rows[1].cells == NULL)
		return;

	/* What only one image of an update has, the update leaves as it is. */
	rows[1] = row_overlay(target, &rows[0], &rows[1]);
	if (target->nkey > 0)
		rows[0] = row_overlay(target, &rows[1], &rows[0]);
}

/* The names of the columns that identify the row, of those that it has. */
static List *
identifying_columns(const Target *target, const Row *row)
{
	List *names = NIL;

	for (int i = 0; i < target->ncolumns; i++)
		if (target->nkey > 0 ? target->columns[i].is_key && row_sent(row, i) :
							   row_comparable(target, row, i))
			names =
				lappend(names,
						makeString(unconstify(char *, target->columns[i].name)));
	return names;
}

/* Hash the row by the set's columns.  Returns false if it lacks one of them. */
static bool
hash_row(const Target *target, const RowSet *set, const Row *row, uint64 *hash)
{
	int count = list_length(set->columns);
	int *columns = palloc(count * sizeof(int));

	for (int k = 0; k < count; k++)
	{
		columns[k] =
			target_find_column(target, strVal(list_nth(set->columns, k)));
		if (columns[k] < 0 || !row_sent(row, columns[k]))
			return false;
	}
	*hash = row_hash_as_key(target, row, columns, count);
	return true;
}

static RowSet *
row_set_for(Applier *applier, TableBlockers *blockers, List *columns)
{
	MemoryContext previous;
	RowSet *set;

	foreach_ptr (RowSet, row_set, blockers->row_sets)
		if (equal(row_set->columns, columns))
			return row_set;

	previous = MemoryContextSwitchTo(applier->blockers.context);
	set = palloc0(sizeof(RowSet));
	set->rows.context = applier->blockers.context;
	set->columns = copyObject(columns);
	blockers->row_sets = lappend(blockers->row_sets, set);
	MemoryContextSwitchTo(previous);
	return set;
}

static void
add_row(Addition *addition, Target *target, const Row *row, int64 id)
{
	Applier *applier = addition->applier;
	RowAddress *found =
		addition->found ? &addition->found[addition->index] : NULL;
	bool has_key = target->nkey == 0 || row_has_key(target, row);
	RowSet *set;
	uint64 hash;

	/* It was the other image that had the key, with a bad value. */
	if (!has_key && addition->part != PART_BOTH)
		return;
	set = row_set_for(applier, addition->blockers,
					  identifying_columns(target, row));
	occupy(applier, &set->any, id);
	if (hash_row(target, set, row, &hash))
		occupy(applier, get_or_create(&set->rows, hash, sizeof(int64)), id);
	if (has_key && found && found->key == NULL)
		found->key = MemoryContextStrdup(addition->context,
										 row_json(target, row, ROW_KEY));
}

static void
add_rows(Addition *addition, Change change)
{
	Table *table = table_find(addition->applier, &change);
	Row rows[2];

	if (table == NULL)
		return;
	if (addition->part == PART_OLD)
		change.new = (Image){0};
	if (addition->part == PART_NEW)
		change.old = (Image){0};
	read_rows(table->target, change, rows);
	for (int i = 0; i < 2; i++)
		if (rows[i].cells)
			add_row(addition, table->target, &rows[i], change.queue_id);
}

/* Returns whether the change goes on to occupy rows of a table. */
static bool
add_table(Addition *addition, const Change *change)
{
	Applier *applier = addition->applier;
	Oid relid = table_route(applier, change);

	if (!OidIsValid(relid))
		return false;
	if (addition->found)
		addition->found[addition->index].relid = relid;
	addition->blockers = get_or_create(&applier->blockers, root_table(relid),
									   sizeof(TableBlockers));
	occupy(applier, &addition->blockers->any, change->queue_id);
	if (change->kind == CHANGE_TRUNCATE)
		occupy(applier, &addition->blockers->whole, change->queue_id);
	return change->kind != CHANGE_TRUNCATE;
}

static void
advance(Addition *addition, bool is_done)
{
	if (!is_done && ++addition->part < PARTS)
		return;
	addition->index++;
	addition->part = PART_TABLE;
}

static void
add_parts(void *arg)
{
	Addition *addition = arg;

	while (addition->index < addition->count)
	{
		const Change *change = addition->changes[addition->index];
		bool is_done = addition->part == PART_BOTH;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(addition->applier->ws.row_context);
		if (addition->part == PART_TABLE)
			is_done = !add_table(addition, change);
		else
			add_rows(addition, *change);
		attempt_keep_variables(addition->applier);
		advance(addition, is_done);
	}
}

/*
 * Make later changes wait behind these row changes, which have their ids.
 * found, if given, has a zeroed element for each.
 */
void
blockers_add(Applier *applier, Change **changes, int count, RowAddress *found)
{
	Addition addition = {applier, changes, count, found, CurrentMemoryContext};

	while (addition.index < count)
	{
		ErrorData *error = applier_try_reading(applier, add_parts, &addition);
		bool is_bad_value;

		if (error == NULL)
			return;

		/* A table that we may not use is one that we will not write. */
		rethrow_unless_unreadable(error);
		is_bad_value =
			ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_DATA_EXCEPTION;
		FreeErrorData(error);

		if (addition.part == PART_BOTH && !is_bad_value)
			occupy(applier, &addition.blockers->whole,
				   changes[addition.index]->queue_id);
		advance(&addition, addition.part == PART_TABLE ||
							   (addition.part == PART_BOTH && !is_bad_value));
	}
}

/* Read a change's table and key as blockers_add() does, but block nothing. */
RowAddress
address_of(Applier *applier, Change *change)
{
	IdMap blockers = applier->blockers;
	RowAddress found = {0};

	applier->blockers = (IdMap){CurrentMemoryContext};
	blockers_add(applier, &change, 1, &found);
	applier->blockers = blockers;
	return found;
}

/* The earliest queued change that may be about this row of the change. */
static int64
blocker_of_row(const TableBlockers *blockers, const Target *target,
			   const Row *row, ChangeKind kind)
{
	int64 blocker = 0;

	/* Without its key, it makes a new row or fails by itself. */
	if (target->nkey > 0 && !row_has_key(target, row))
		return 0;
	foreach_ptr (const RowSet, set, blockers->row_sets)
	{
		const int64 *id = NULL;
		uint64 hash;

		if (hash_row(target, set, row, &hash))
			id = id_map_get(&set->rows, hash);
		else if (kind != CHANGE_INSERT)
			id = &set->any;
		if (id)
			blocker = earlier(blocker, *id);
	}
	return blocker;
}

/*
 * The id of an earlier queued change to the same row, or 0.  Between members, a
 * multiwriter table's changes merge in any order, so none waits.
 */
int64
blocker_of(Applier *applier, const Change *change)
{
	Table *table = table_find(applier, change);
	const TableBlockers *blockers =
		table ?
			id_map_get(&applier->blockers, root_table(table->target->relid)) :
			NULL;
	int64 blocker;
	Row rows[2];

	if (blockers == NULL ||
		(table->rules.versioning && applier->stream->links_members))
		return 0;
	if (change->report)
		change->report->relid = table->target->relid;
	blocker = change->kind == CHANGE_TRUNCATE ? blockers->any : blockers->whole;
	read_rows(table->target, *change, rows);
	for (int i = 0; i < 2; i++)
		if (rows[i].cells)
			blocker = earlier(blocker, blocker_of_row(blockers, table->target,
													  &rows[i], change->kind));
	return change->queue_id == 0 || blocker < change->queue_id ? blocker : 0;
}
