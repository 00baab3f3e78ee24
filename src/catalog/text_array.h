/*
 * text_array.h
 *		Lists of strings as the text[] that our tables and functions take.
 */
#ifndef REPLAPPLY_CATALOG_TEXT_ARRAY_H
#define REPLAPPLY_CATALOG_TEXT_ARRAY_H

#include "recorded_table.h"

extern Datum text_array_of(const List *strings, int width);
extern List *text_array_items(Datum array);
extern Datum table_names_array(const List *names);
extern List *table_names_of_array(Datum array);

#endif
