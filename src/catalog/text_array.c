/*
 * text_array.c
 *		Keep lists of strings in columns of type text[].
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "catalog/text_array.h"

/*
 * Make an array of strings, of which none is NULL.  With a width above 1 it
 * has two dimensions, and each of its rows takes that many of them.
 */
Datum
text_array_of(const List *strings, int width)
{
	Datum *items = palloc(list_length(strings) * sizeof(Datum));
	int dimensions[] = {list_length(strings) / width, width};
	int lower_bounds[] = {1, 1};

	foreach_ptr (const char, string, strings)
		items[foreach_current_index(string)] = CStringGetTextDatum(string);
	return PointerGetDatum(construct_md_array(items, NULL, width > 1 ? 2 : 1,
											  dimensions, lower_bounds, TEXTOID,
											  -1, false, TYPALIGN_INT));
}

/* List the strings of an array, row by row. */
List *
text_array_items(Datum array)
{
	List *strings = NIL;
	Datum *items;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false,
					  TYPALIGN_INT, &items, NULL, &count);
	for (int i = 0; i < count; i++)
		strings = lappend(strings, TextDatumGetCString(items[i]));
	return strings;
}

/* Make an array that has a row for each of the TableNames. */
Datum
table_names_array(const List *names)
{
	List *strings = NIL;

	foreach_ptr (const TableName, table, names)
		strings = list_concat(strings, list_make2(pstrdup(table->schema),
												  pstrdup(table->name)));
	return text_array_of(strings, 2);
}

/* Undo table_names_array(). */
List *
table_names_of_array(Datum array)
{
	List *strings = text_array_items(array);
	List *names = NIL;

	for (int i = 0; i + 1 < list_length(strings); i += 2)
		names =
			lappend(names, palloc_copy((TableName){list_nth(strings, i),
												   list_nth(strings, i + 1)}));
	return names;
}
