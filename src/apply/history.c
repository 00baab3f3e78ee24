/*
 * history.c
 *		Add a row to a table's history for each write.
 *
 * A history table is written like any target, and so through the write buffer.
 * Its order is drawn after the write, while the row is locked, so the order of
 * one key's rows is that of their writes.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "commands/sequence.h"
#include "utils/lsyscache.h"

#include "apply/history.h"
#include "catalog/sql.h"
#include "storage/write.h"

const HistoryColumn history_columns[HISTORY_COLUMNS] = {
	[FACT_OP] = {"repl_op", TEXTOID},
	[FACT_STREAM] = {"repl_stream", TEXTOID},
	[FACT_SOURCE] = {"repl_source", TEXTOID},
	[FACT_POSITION] = {"repl_position", TEXTOID},
	[FACT_TRANSACTION] = {"repl_transaction", TEXTOID},
	[FACT_COMMITTED_AT] = {"repl_committed_at", TIMESTAMPTZOID},
	[HISTORY_APPLIED_AT] = {"repl_applied_at", TIMESTAMPTZOID},
	[HISTORY_ORDER] = {"repl_order", INT8OID},
};

struct History
{
	Target *target;
	Target *table;
	Oid sequence;
	int own[HISTORY_COLUMNS]; /* where the table has each of history_columns */
	int *columns;			  /* and each of the target's, or -1 */
	List *key;				  /* the target's columns that tell rows apart */
};

/* The rows of a table that DDL, or nothing at all, has brought or removed. */
typedef struct Listing
{
	History *history;
	const char *op;
	TimestampTz time;
} Listing;

static const Options no_options;

/* Find a column of a history table, which must have that base type. */
AttrNumber
history_column_for(Oid table, const char *name, Oid type)
{
	AttrNumber attnum = get_attnum(table, name);

	if (attnum <= 0 || getBaseType(get_atttype(table, attnum)) != type)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("history table %s has no column \"%s\" of type %s",
					   qualified_name(table), name, format_type_be(type)),
				errhint("Add the column, or give it back its name and type."));
	return attnum;
}

static Oid
order_sequence(const Target *table, int column)
{
	Oid relid = table->relid;
	List *sequences = getOwnedSequences(relid);

	if (!table->columns[column].attr->attidentity || list_length(sequences) != 1)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("column \"%s\" of history table %s must be an identity column, and its only one with a sequence",
					   table->columns[column].name, qualified_name(relid)));
	return linitial_oid(sequences);
}

static void
require_logged(Oid relid, Oid root)
{
	if (get_rel_persistence(relid) == RELPERSISTENCE_UNLOGGED)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot keep the history of table %s",
					   qualified_name(root)),
				errdetail("Table %s is unlogged, so a crash would empty it without a trace.",
						  qualified_name(relid)),
				errhint("Run ALTER TABLE %s SET LOGGED.", qualified_name(relid)));
}

/*
 * Open a history table for the rows of a target.  Whoever may write the target
 * may add to its history, since one role owns both.
 */
static History *
open_history(Target *target, Oid root, Oid relid)
{
	History *history = palloc0(sizeof(History));
	Relation owned = RelationIdGetRelation(root);
	Oid owner = owned->rd_rel->relowner;
	Target *table = target_open(target->open->ws, relid, &no_options);

	RelationClose(owned);
	if (table->open->rel->rd_rel->relowner != owner)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("history table %s must have the same owner as table %s",
					   target_name(table), qualified_name(root)));
	require_logged(target->relid, root);
	require_logged(relid, root);
	target_waive(table, ACL_INSERT);
	*history = (History){target, table};
	for (int i = 0; i < HISTORY_COLUMNS; i++)
		history->own[i] = history_column_for(relid, history_columns[i].name,
											 history_columns[i].type) -
						  1;
	history->sequence = order_sequence(table, history->own[HISTORY_ORDER]);
	history->columns = palloc(target->ncolumns * sizeof(int));
	for (int i = 0; i < target->ncolumns; i++)
	{
		const Column *column = &target->columns[i];

		history->columns[i] =
			column->visible ?
				history_column_for(relid, column->name, column->base_type) - 1 :
				-1;
	}
	target_enter(target);
	return history;
}

/*
 * Add a row.  values and nulls have the ChangeFacts, and room for the rest. The
 * rows of one event must share their time, or repl_as_of() could return a part.
 */
static void
add_row(const History *history, Datum *values, bool *nulls, TimestampTz time,
		const Row *row)
{
	Row added = row_create(history->table);

	set_time(values, nulls, HISTORY_APPLIED_AT, time);
	values[HISTORY_ORDER] =
		Int64GetDatum(nextval_internal(history->sequence, false));
	nulls[HISTORY_ORDER] = false;
	for (int i = 0; i < HISTORY_COLUMNS; i++)
	{
		added.values[history->own[i]] = values[i];
		added.nulls[history->own[i]] = nulls[i];
		added.cells[history->own[i]] = CELL_SENT;
	}
	for (int i = 0; i < history->target->ncolumns; i++)
	{
		int column = history->columns[i];

		if (column < 0)
			continue;
		added.values[column] = row->values[i];
		added.nulls[column] = row->nulls[i];
		added.cells[column] = CELL_SENT;
	}

	target_enter(history->table);
	if (target_insert(history->table, &added, NULL) != WRITE_DONE)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				errmsg("trigger on history table %s kept a row out of it",
					   target_name(history->table)));
	target_enter(history->target);
}

/* Add a row that a change has written, or removed.  kind says what it did here. */
void
history_add(History *history, const Stream *stream, const Change *change,
			ChangeKind kind, TimestampTz time, const Row *row)
{
	Datum values[HISTORY_COLUMNS];
	bool nulls[HISTORY_COLUMNS];

	change_facts(stream, change, values, nulls);
	if (kind != change->kind)
		set_text(values, nulls, FACT_OP, change_kind_name(kind));
	add_row(history, values, nulls, time, row);
}

static bool
have_same_key(const History *history, const Row *a, const Row *b)
{
	ListCell *column;

	foreach (column, history->key)
		if (!row_same_value(history->target, lfirst_int(column), a, b))
			return false;
	return true;
}

/*
 * Add what a decision has written.  A row that gives up its key counts as
 * deleted under that key.  A conflict that has left the row as it was, as a
 * change does that comes again, adds nothing.
 */
void
history_add_write(History *history, const RowChange *c, const Decision *d)
{
	const Stream *stream = c->rules->stream;
	TimestampTz now = GetCurrentTimestamp();

	if (d->displaced)
		history_add(history, stream, c->change, CHANGE_DELETE, now,
					&d->displaced->row);
	if (d->kind == CHANGE_UPDATE &&
		!have_same_key(history, &d->found->row, &d->row))
		history_add(history, stream, c->change, CHANGE_DELETE, now,
					&d->found->row);
	else if (d->kind == CHANGE_UPDATE && d->nsettled > 0 && !d->displaced &&
			 row_same_sent(c->target, &d->row, &d->found->row))
		return;
	history_add(history, stream, c->change, d->kind, now,
				d->row.cells ? &d->row : &d->found->row);
}

static void
list_row(void *arg, Found *found)
{
	const Listing *listing = arg;
	Datum values[HISTORY_COLUMNS] = {0};
	bool nulls[HISTORY_COLUMNS];

	memset(nulls, true, sizeof(nulls));
	set_text(values, nulls, FACT_OP, listing->op);
	add_row(listing->history, values, nulls, listing->time, &found->row);
}

static void
require_key(const Target *target)
{
	if (target->nkey == 0 || target->key_deferrable)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot keep the history of table %s",
					   target_name(target)),
				target->nkey == 0 ?
					errdetail("It has no key that tells its rows apart.") :
					errdetail(
						"Its key is deferrable, so two rows can hold it at once."),
				errhint(
					"Give it a primary key that is not deferrable, or set key_columns for every stream."));
}

static void
begin_period(Target *target, Oid table)
{
	List *key = NIL;
	History *history;
	HistoryPeriod period;

	require_key(target);
	for (int k = 0; k < target->nkey; k++)
		key = lappend(key, pstrdup(target->columns[target->key[k]].name));
	history = open_history(target, target->relid, table);
	target_lock_out_writers(target);
	period = (HistoryPeriod){target->relid,
							 GetCurrentTimestamp(),
							 0,
							 table,
							 nextval_internal(history->sequence, false) + 1,
							 key};
	target_visit_rows(target, list_row,
					  &(Listing){history, "start", period.began_at});
	history_period_add(&period);
}

static bool
has_key_of(const Target *target, const HistoryPeriod *period)
{
	foreach_ptr (const char, name, period->key)
	{
		AttrNumber attnum = get_attnum(target->relid, name);

		if (attnum <= 0 || !target->columns[attnum - 1].is_key)
			return false;
	}
	return target->nkey == list_length(period->key) && !target->key_deferrable;
}

/*
 * Begin a new period if DDL has given the table another key.  Two streams whose
 * key_columns differ would do so in turns, and are refused.
 */
static const HistoryPeriod *
period_for_key(Target *target, const HistoryPeriod *period)
{
	if (!has_key_of(target, period) && target->relid != period->relid)
		target = target_open(target->open->ws, period->relid, target->options);
	if (has_key_of(target, period))
		return period;
	if (target->options->value[OPT_KEY_COLUMNS])
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("key_columns of table %s is not the key that its history is kept by",
					   target_name(target)),
				errhint(
					"Set the same key_columns for every stream, and call repl_keep_history() again."));
	begin_period(target, period->table);
	return history_require_period(period->relid);
}

/* Open the history of a target that has the option history_table. */
History *
history_open(Target *target)
{
	const HistoryPeriod *period =
		period_for_key(target,
					   history_require_period(root_table(target->relid)));
	History *history = open_history(target, period->relid, period->table);

	foreach_ptr (const char, name, period->key)
		history->key =
			lappend_int(history->key, get_attnum(target->relid, name) - 1);
	return history;
}

/* Raise the error that history_open() would, as far as that takes no write. */
void
history_check(Target *target)
{
	const HistoryPeriod *period =
		history_require_period(root_table(target->relid));

	require_key(target);
	(void) open_history(target, period->relid, period->table);
}

/* Open a table outside any call, with the options that hold for every stream. */
static Target *
open_alone(Workspace *ws, Oid relid, Oid options_of)
{
	Options *options = palloc(sizeof(Options));

	shared_table_options(options_of, options);
	workspace_init(ws, (WorkspaceArgs){0});
	workspace_enter(ws);
	return target_open(ws, relid, options);
}

/* Begin a period of a table's history, with the rows that it has now. */
void
history_begin(Oid relid, Oid table)
{
	Workspace ws;

	begin_period(open_alone(&ws, relid, relid), table);
	workspace_close(&ws);
}

/* Add the rows that a partition brings to a table with history, or takes away. */
void
history_add_partition(Oid root, Oid partition, ChangeKind kind)
{
	Workspace ws;
	Target *target = open_alone(&ws, partition, root);
	History *history =
		open_history(target, root, history_require_period(root)->table);

	if (target_uses_sql(target))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot keep the history of the rows in %s",
					   target_name(target)),
				errdetail(
					"It keeps rows in a foreign table or another extension."));
	target_visit_rows(target, list_row,
					  &(Listing){history, change_kind_name(kind),
								 GetCurrentTimestamp()});
	workspace_close(&ws);
}
