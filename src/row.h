/*
 * row.h
 *		A row's values in the layout of a target table.
 *
 * Like a Change, this is plain data that any layer may fill in.
 */
#ifndef REPLAPPLY_ROW_H
#define REPLAPPLY_ROW_H

/* What a row says of a column.  From CELL_DEFAULT on, it has a value. */
typedef enum Cell
{
	CELL_UNSENT,
	CELL_TOASTED, /* withheld as unchanged TOAST */
	CELL_FOREIGN, /* the source does not write this column */
	CELL_DEFAULT, /* holds the target's default */
	CELL_SENT
} Cell;

/* Indexed by attribute number - 1.  cells is NULL if there is no row. */
typedef struct Row
{
	Datum *values;
	bool *nulls;
	uint8 *cells;

	/* Under CHANGE_EXACT, the source's text of the values that were cut. */
	const char **uncut;
} Row;

/* Is there a row, and did the source send its value for the column? */
static inline bool
row_sent(const Row *row, int column)
{
	return row->cells && row->cells[column] == CELL_SENT;
}

/* Did the column's type round or cut the source's value? */
static inline bool
row_is_cut(const Row *row, int column)
{
	return unlikely(row->uncut != NULL) && row->uncut[column] != NULL;
}

/* Copy one column from another row, sharing the value's memory. */
static inline void
row_take(Row *to, int column, const Row *from)
{
	to->values[column] = from->values[column];
	to->nulls[column] = from->nulls[column];
	to->cells[column] = from->cells[column];
}

#endif
