/*
 * column_doubts.c
 *		Follow a source table's columns by their numbers, and find the changes
 *		to them, on either side, that may leave the target with other values.
 *
 * Only the catalog's caches are read, so that no target need be locked.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_inherits.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "schema/schema.h"
#include "source/reading.h"
#include "target/target.h"

/* A target, as far as it decides where the values of a column go. */
typedef struct Destination
{
	Oid relid;
	Options options;
	List *names;	  /* of its columns, by number; NULL for a dropped one */
	bool is_followed; /* by DDL of ours, and with every value placed */
	int placed_from; /* past this number, a missing value goes to rows that lack it */
} Destination;

static Destination
destination_of(const Stream *stream, Oid relid)
{
	Destination destination = {relid, .names = column_names_by_number(relid),
							   .is_followed = stream_applies_ddl(stream),
							   .placed_from = INT_MAX};

	stream_table_options(stream, relid, &destination.options);
	return destination;
}

/* The number of the column that takes a source column's values, if any does. */
static int
target_number(const Destination *destination, const char *name)
{
	int number = match_name(name, destination->names) + 1;

	if (options_leave_out(&destination->options, name) || name_is_kept(name) ||
		(number > 0 && get_attgenerated(destination->relid, number) != '\0'))
		return COLUMN_LEFT_OUT;
	return number;
}

/* Return copies of a table's columns, each with the column that it goes to. */
List *
columns_settle(const Stream *stream, const RecordedTable *shape)
{
	Destination destination = destination_of(stream, shape->target);
	List *columns = NIL;

	foreach_ptr (const RecordedColumn, seen, shape->columns)
	{
		RecordedColumn *column = palloc_copy(*seen);

		if (!column->is_dropped)
			column->target_number = target_number(&destination, column->name);
		columns = lappend(columns, column);
	}
	return columns;
}

/* What a target's column holds in the rows that are older than it, or NULL. */
char *
local_missing_value(Oid relid, const char *name)
{
	char *text = NULL;

	foreach_oid (member, find_all_inheritors(relid, NoLock, NULL))
	{
		HeapTuple tuple = SearchSysCacheAttName(member, name);
		Form_pg_attribute column;
		Datum array;
		bool is_null;

		if (!HeapTupleIsValid(tuple))
			continue;
		column = (Form_pg_attribute) GETSTRUCT(tuple);
		array = SysCacheGetAttr(ATTNAME, tuple, Anum_pg_attribute_attmissingval,
								&is_null);
		if (column->atthasmissing && !is_null)
			text = type_print(column->atttypid,
							  array_get_element(array, 1, (int[]){1}, -1,
												column->attlen, column->attbyval,
												column->attalign, &is_null));
		ReleaseSysCache(tuple);
		if (text)
			break;
	}
	return text;
}

/*
 * Does a row that comes without a target's column get this value there?  No
 * user's function is run to find out.
 */
static bool
default_is(Oid relid, int number, const char *value)
{
	SqlResult result =
		sql_run("SELECT coalesce((SELECT adbin::text FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum),"
				" (SELECT typdefaultbin::text FROM pg_type WHERE oid = atttypid)), attidentity <> ''"
				" FROM pg_attribute WHERE attrelid = $1::oid AND attnum = $2::int",
				oid_text(relid), int64_text(number));
	Node *expression;
	Node *bare;

	if (result.nrows == 0 || result.rows[0][1][0] == 't')
		return false;
	if (result.rows[0][0] == NULL)
		return value == NULL;
	expression = stringToNode(result.rows[0][0]);
	bare = strip_implicit_coercions(expression);
	if (!IsA(bare, Const))
		return false;
	if (exprType(bare) < FirstGenbkiObjectId &&
		exprType(expression) < FirstGenbkiObjectId)
		bare = eval_const_expressions(NULL, expression);
	return IsA(bare, Const) &&
		   same_value(((Const *) bare)->constisnull ?
						  NULL :
						  type_print(exprType(bare),
									 ((Const *) bare)->constvalue),
					  value);
}

/* The source's missing value, as this session would print it. */
static const char *
source_missing_value(const RecordedColumn *column)
{
	char category =
		column->type < FirstGenbkiObjectId ? TypeCategory(column->type) : '\0';

	if (column->missing_value &&
		(category == TYPCATEGORY_DATETIME || category == TYPCATEGORY_TIMESPAN))
		return type_print(column->type,
						  type_read(column->type, -1, column->missing_value));
	return column->missing_value;
}

static bool
has_missing_value(const Destination *destination, int number, const char *value)
{
	if (!same_value(local_missing_value(destination->relid,
										list_nth(destination->names, number - 1)),
					value))
		return false;
	return destination->is_followed ||
		   (value && number > destination->placed_from) ||
		   default_is(destination->relid, number, value);
}

/*
 * Judge a column that the source has added.  The rows that were here, and those
 * that were on their way, must both have got what the source gave its rows.
 */
static const char *
added_column_doubt(const Destination *destination, RecordedColumn *column)
{
	int number = column->target_number;

	if (number == COLUMN_LACKING &&
		option_choice(&destination->options, OPT_UNKNOWN_COLUMNS) == CHOICE_ERROR)
		column->target_number = COLUMN_AWAITED;
	if (number <= 0 ||
		has_missing_value(destination, number, source_missing_value(column)))
		return NULL;
	return psprintf("column \"%s\" was added, and older rows may have another value in it here",
					column->name);
}

static bool
is_plain_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

/* Is every value of the one type the same value of the other? */
bool
types_hold_alike(Oid a, Oid b)
{
	return a == b || (is_plain_string(a) && is_plain_string(b));
}

/* Judge what the source has done to a column that it had before. */
static const char *
kept_column_doubt(const RecordedColumn *before, const RecordedColumn *column)
{
	if (before->is_sent != column->is_sent)
		return column->target_number <= 0 ?
				   NULL :
				   psprintf(column->is_sent ?
								"column \"%s\" was not published before" :
								"column \"%s\" is no longer published",
							column->name);
	if (!column->is_sent)
		return NULL;
	if (!types_hold_alike(before->type, column->type))
		return psprintf("column \"%s\" has another type at the source",
						column->name);
	if (!has_words(column->type_marks, before->type_marks))
		return psprintf("the type of column \"%s\" was altered at the source",
						column->name);
	return NULL;
}

/* Judge where a column's values go now, given where they went before. */
static const char *
destination_doubt(const Destination *destination, const RecordedTable *old,
				  int before, RecordedColumn *column)
{
	int number = column->target_number;

	/* Its changes fail until the rename is made on both sides. */
	if (before > 0 && number == COLUMN_LACKING &&
		option_choice(&destination->options, OPT_UNKNOWN_COLUMNS) == CHOICE_ERROR)
		column->target_number = before;
	if (number <= 0 || number == before ||
		(before == COLUMN_LEFT_OUT &&
		 !(destination->is_followed && number > old->target_width)))
		return NULL;
	return psprintf("column \"%s\" goes to a column here that lacks its older values",
					column->name);
}

static bool
had_column_named(const RecordedTable *old, const char *name)
{
	foreach_ptr (const RecordedColumn, column, old->columns)
		if (strcmp(column->name, name) == 0)
			return true;
	return false;
}

/* Do the options now read another column, under this one's name, than they did? */
static bool
is_newly_read(const Destination *destination, const RecordedTable *old,
			  const RecordedColumn *before, const RecordedColumn *column)
{
	bool is_new = before == NULL || !before->is_sent;

	/* Options that have followed a rename have left the table unverified. */
	if (!is_new &&
		(destination->is_followed || strcmp(before->name, column->name) == 0 ||
		 (old->verdict != VERDICT_FOLLOWING &&
		  !had_column_named(old, column->name))))
		return false;
	return column->is_sent &&
		   options_read_column(&destination->options, column->name);
}

static const char *
column_doubt(const Destination *destination, const RecordedTable *old,
			 const RecordedColumn *before, RecordedColumn *column)
{
	const char *reason;

	if (is_newly_read(destination, old, before, column))
		return psprintf("column \"%s\", which filter or column_map reads, is not the one that older rows were read by",
						column->name);
	if (before == NULL && !column->is_sent)
		return NULL;
	if (before == NULL && !destination->is_followed &&
		had_column_named(old, column->name) &&
		column->target_number != COLUMN_LEFT_OUT)
		return psprintf("column \"%s\" was replaced by another of that name at the source",
						column->name);
	if (before == NULL)
		return added_column_doubt(destination, column);

	reason = kept_column_doubt(before, column);
	if (reason || !column->is_sent)
		return reason;
	if (before->target_number == COLUMN_AWAITED)
		return added_column_doubt(destination, column);
	if (old->numbered_target != destination->relid)
		return NULL;
	return destination_doubt(destination, old, before->target_number, column);
}

/* Has a column been added, dropped or renamed since the record? */
bool
columns_differ(const RecordedTable *old, const RecordedTable *shape)
{
	if (list_length(old->columns) != list_length(shape->columns))
		return true;
	foreach_ptr (const RecordedColumn, column, shape->columns)
	{
		const RecordedColumn *before =
			list_nth(old->columns, foreach_current_index(column));

		if (before->is_sent != column->is_sent ||
			(column->is_sent && strcmp(before->name, column->name) != 0))
			return true;
	}
	return false;
}

/*
 * Could two different sets of columns have been described alike, between a
 * record and a reading?  A table with no record starts from none.
 */
bool
columns_are_ambiguous(const RecordedTable *old, const RecordedTable *shape)
{
	bool has_added = false;
	bool has_dropped = false;

	foreach_ptr (const RecordedColumn, column, shape->columns)
	{
		int index = foreach_current_index(column);
		const RecordedColumn *before = old && index < list_length(old->columns) ?
										   list_nth(old->columns, index) :
										   NULL;

		if (before && !column->is_dropped && before->is_sent != column->is_sent)
			return true;
		has_added |= before == NULL && (column->is_sent || column->is_dropped);
		has_dropped |= column->is_dropped && (before == NULL || before->is_sent);
	}
	return has_added && has_dropped;
}

/*
 * Replace the columns of a table, as a reading shows them, by what is to be
 * recorded.  Returns why its rows may now differ, or NULL.
 */
const char *
columns_judge(const Stream *stream, const RecordedTable *old,
			  RecordedTable *table, bool is_caught_up)
{
	Destination destination = destination_of(stream, table->target);
	const char *first_reason = NULL;

	if (stream_places_values(stream) && old->numbered_target == table->target)
		destination.placed_from = old->target_width;
	table->columns = columns_settle(stream, table);
	foreach_ptr (RecordedColumn, column, table->columns)
	{
		int index = foreach_current_index(column);
		const RecordedColumn *before = index < list_length(old->columns) ?
										   list_nth(old->columns, index) :
										   NULL;

		if (!column->is_dropped)
		{
			const char *reason = column_doubt(&destination, old, before, column);

			first_reason = first_reason ? first_reason : reason;
		}

		/* Keep its name while values may be here, or on their way, under it. */
		else if (before && (!is_caught_up ||
							match_name(before->name, destination.names) >= 0))
			column->name = before->name;
	}
	if (first_reason == NULL && destination.is_followed &&
		columns_are_ambiguous(old, table))
		return "columns were added and dropped, in an order that cannot be told";
	return first_reason;
}

static int
index_of_column(const RecordedTable *table, const char *name)
{
	foreach_ptr (const RecordedColumn, column, table->columns)
		if (!column->is_dropped && strcmp(column->name, name) == 0)
			return foreach_current_index(column);
	return -1;
}

/*
 * Can the columns that a change came with be those of the table, on its way
 * from its record to the shape that a reading shows?
 */
bool
columns_explain(const RecordedTable *old, const RecordedTable *shape,
				const Sighting *sighting)
{
	int last = -1;

	/* Names that have changed places have sent values to the wrong columns. */
	foreach_ptr (const char, name, sighting->columns)
	{
		int index = index_of_column(old, name);

		if (index >= 0 && index < last)
			return false;
		last = Max(last, index);
	}
	if (sighting->position <= old->read_at)
		return true;

	/* A column that was sent before and after was sent then too. */
	for (int i = 0;
		 i < Min(list_length(old->columns), list_length(shape->columns)); i++)
	{
		const RecordedColumn *before = list_nth(old->columns, i);
		const RecordedColumn *after = list_nth(shape->columns, i);

		if (before->is_sent && after->is_sent &&
			before->target_number != COLUMN_LEFT_OUT &&
			!has_string(sighting->columns, before->name) &&
			!has_string(sighting->columns, after->name))
			return false;
	}
	return true;
}
