/*
 * changed_keys.c
 *		Hash the keys of a row, or of a change whose values may be unreadable.
 */
#include "postgres.h"

#include "refresh/reconcile.h"

typedef struct KeyReading
{
	Reconcile *r;
	Change change;
	RowHash hash;
	bool filters;
	bool is_filtering; /* the keys have been read */
	ChangedKeys keys;
} KeyReading;

/*
 * The hash that pairs rows: of the key, or of the compared columns if there is
 * none.
 */
int64
pairing_hash(Reconcile *r, Target *target, const Row *row)
{
	return (int64) (r->keyless ? row_hash_images(target, row, r->compared) :
								 row_hash_key(target, row));
}

/*
 * Take the compared columns from a source row, so that local rows are hashed
 * alike.
 */
void
note_compared_columns(Reconcile *r, const Target *target, const Row *row)
{
	for (int i = 0; i < target->ncolumns; i++)
		r->compared[i] = row_comparable(target, row, i);
}

/*
 * Does the image say which row it is?  On a keyless table it needs every
 * compared column.
 */
static bool
names_row(const Reconcile *r, const Target *target, const Row *row)
{
	if (!r->keyless)
		return row_has_key(target, row);
	for (int i = 0; i < target->ncolumns; i++)
		if (r->compared[i] && row->cells[i] != CELL_SENT &&
			row->cells[i] != CELL_FOREIGN)
			return false;
	return true;
}

static bool
has_forbidden_null(const Target *target, const Row *row)
{
	for (int k = 0; k < target->nkey; k++)
	{
		int column = target->key[k];

		if (row_sent(row, column) && row->nulls[column] &&
			target->columns[column].attr->attnotnull)
			return true;
	}
	return false;
}

/*
 * The old image is read by itself first, so that a bad new one cannot hide it.
 */
static void
hash_images(KeyReading *reading, Target *target)
{
	Reconcile *r = reading->r;
	ChangedKeys *keys = &reading->keys;
	Change change = reading->change;
	Row old;
	Row new;

	change.flags |= CHANGE_KEYS_ONLY;
	change.new = (Image){0};
	bind_change(target, &change, &old, &new);
	if (old.cells)
	{
		keys->old = reading->hash(r, target, &old);
		keys->has_old = keys->removes = true;
		keys->is_unknown = !names_row(r, target, &old);
	}
	else if (change.kind != CHANGE_INSERT)
		keys->is_unknown = r->keyless || change.kind == CHANGE_DELETE;

	change.new = reading->change.new;
	if (change.new.fields == NULL)
		return;
	bind_change(target, &change, &old, &new);
	if (old.cells)
		new = row_overlay(target, &old, &new);
	if (has_forbidden_null(target, &new))
		return;
	keys->new = reading->hash(r, target, &new);
	keys->has_new = keys->writes = true;
	keys->is_unknown |= !r->keyless && !row_has_key(target, &new);
}

/* The table's filter may make a change into another, or into none. */
static void
apply_filter(KeyReading *reading, Target *target)
{
	ChangedKeys *keys = &reading->keys;
	const Change *filtered;

	reading->is_filtering = true;
	filtered = session_filter(reading->r->session, target, &reading->change);
	if (!keys->has_old && reading->change.kind == CHANGE_UPDATE)
	{
		keys->old = keys->new;
		keys->has_old = keys->has_new;
	}
	keys->removes = filtered && filtered->kind != CHANGE_INSERT;
	keys->writes = filtered && filtered->kind != CHANGE_DELETE;
}

static void
read_keys(void *arg)
{
	KeyReading *reading = arg;
	Table *table = table_find(reading->r->session->applier, &reading->change);

	target_enter(table->target);
	hash_images(reading, table->target);
	if (reading->filters && table->options.value[OPT_FILTER])
		apply_filter(reading, table->target);
}

/*
 * Hash the keys of a change to the table, and with filters heed its filter.  A
 * key whose value its column rejects is left out: no local row can have it.
 */
ChangedKeys
changed_keys(Reconcile *r, const Change *change, RowHash hash, bool filters)
{
	KeyReading reading = {r, *change, hash, filters};
	ErrorData *error;
	int category;

	reading.change.relid = r->relid;
	error = applier_try_reading(r->session->applier, read_keys, &reading);
	if (error == NULL)
		return reading.keys;
	if (reading.is_filtering || error_is_environmental(error))
		ReThrowError(error);
	category = ERRCODE_TO_CATEGORY(error->sqlerrcode);
	reading.keys.is_unknown |=
		category != ERRCODE_DATA_EXCEPTION &&
		category != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION;
	FreeErrorData(error);
	return reading.keys;
}
