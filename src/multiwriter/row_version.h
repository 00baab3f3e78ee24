/*
 * row_version.h
 *		The version that a row of a multiwriter table carries.
 */
#ifndef REPLAPPLY_MULTIWRITER_ROW_VERSION_H
#define REPLAPPLY_MULTIWRITER_ROW_VERSION_H

#include "change.h"

/* All zero is the generation that every site starts from. */
typedef struct Stamp
{
	TimestampTz time;
	Span site;
} Stamp;

/*
 * A column's last change or, with a sum, what one site added to a delta column.
 */
typedef struct VersionEntry
{
	Span label; /* the column's name, escaped */
	int64 rank; /* a time, or a number of changes */
	Span site;
	Span sum;
} VersionEntry;

/* It points into the text that it was read from. */
typedef struct RowVersion
{
	Stamp generation;
	VersionEntry *entries; /* in the order of entry_compare_subjects() */
	int count;
	int capacity;
} RowVersion;

extern int span_compare(Span a, Span b);
extern int stamp_compare(Stamp a, Stamp b);
extern int entry_compare_subjects(const VersionEntry *a, const VersionEntry *b);
extern Span label_of_name(const char *name);
extern char *name_of_label(Span label);

extern RowVersion row_version_read(Datum value, bool isnull);
extern Datum row_version_write(const RowVersion *version);
extern VersionEntry *row_version_entry(RowVersion *version,
									   VersionEntry subject);

static inline bool
entry_is_sum(const VersionEntry *entry)
{
	return entry->sum.data != NULL;
}

#endif
