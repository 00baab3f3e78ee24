/*
 * doubts.c
 *		Find what may have changed a source table's rows with no decoded
 *		change, by comparing its marks, partitions and files with the record.
 */
#include "postgres.h"

#include "access/transam.h"

#include "source/reading.h"

/* Is the string in the list? */
bool
has_string(const List *strings, const char *string)
{
	foreach_ptr (const char, member, strings)
		if (strcmp(member, string) == 0)
			return true;
	return false;
}

/* Are two strings equal, or both NULL? */
bool
same_value(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

/* Are two lists of strings equal? */
bool
same_strings(const List *a, const List *b)
{
	if (list_length(a) != list_length(b))
		return false;
	for (int i = 0; i < list_length(a); i++)
		if (!same_value(list_nth(a, i), list_nth(b, i)))
			return false;
	return true;
}

static const char *
next_word(const char *word)
{
	word += strcspn(word, " ");
	return *word ? word + 1 : word;
}

/* Are the wanted words among the others, in that order?  Spaces part them. */
bool
has_words(const char *words, const char *wanted)
{
	for (; *words && *wanted; words = next_word(words))
	{
		size_t length = strcspn(wanted, " ");

		if (strcspn(words, " ") == length && strncmp(words, wanted, length) == 0)
			wanted = next_word(wanted);
	}
	return *wanted == '\0';
}

/* Find one of a table's parts, or return NULL. */
const RecordedPart *
find_part(const RecordedTable *table, Oid oid)
{
	int low = 1;
	int high = list_length(table->parts);

	if (oid == table->oid && table->parts != NIL)
		return linitial(table->parts);

	/* The partitions are in the order of their OIDs. */
	while (low < high)
	{
		int middle = low + (high - low) / 2;
		const RecordedPart *part = list_nth(table->parts, middle);

		if (part->oid == oid)
			return part;
		if (part->oid < oid)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

static const char *
reason_for_lost_mark(const char *mark)
{
	switch (mark[0])
	{
		case 'p':
			return "its publication was altered or replaced";
		case 's':
			return "it was moved between schemas at the source";
		case 'i':
			return "it was detached from its parent at the source";
		default:
			return "its entry in the publication was altered or replaced";
	}
}

static const char *
publication_doubt(const RecordedTable *old, const RecordedTable *shape)
{
	foreach_ptr (const char, mark, old->marks)
		if (!has_string(shape->marks, mark))
			return reason_for_lost_mark(mark);

	/* With the same marks, a filter differs only in a renamed column. */
	if (list_length(old->marks) == list_length(shape->marks))
		return NULL;
	if (old->has_all_kinds != shape->has_all_kinds ||
		old->has_truncate != shape->has_truncate)
		return "the actions that are published for it have changed";
	if (!same_value(old->row_filter, shape->row_filter))
		return "its row filter at the source has changed";
	return NULL;
}

static const char *
partitions_doubt(const RecordedTable *old, const RecordedTable *shape)
{
	bool all_inborn = true;
	bool all_empty = true;

	foreach_ptr (const RecordedPart, before, old->parts)
	{
		const RecordedPart *part = find_part(shape, before->oid);

		if (part == NULL || part->attached_by != before->attached_by)
			return "a partition was detached or dropped at the source";
	}
	foreach_ptr (const RecordedPart, part, shape->parts)
	{
		if (find_part(old, part->oid))
			continue;
		all_inborn &= part->was_born_attached;
		all_empty &= part->has_no_pages;
	}
	return all_inborn || all_empty ?
			   NULL :
			   "a partition that may have had rows was attached at the source";
}

/*
 * Judge a leaf whose file is not the one that it had.  added_xmins are those of
 * the columns that it has gained meanwhile.
 */
static bool
file_is_explained(const ObservedTable *seen, const RecordedPart *part,
				  const char *added_xmins, TransactionId truncated_by)
{
	const char *xid = psprintf("%u", truncated_by);

	/* Within its own transaction, a new table is truncated in place. */
	if (TransactionIdIsValid(truncated_by) &&
		truncated_by != part->created_by && has_words(part->file_xmins, xid))
		return !has_words(added_xmins, xid);

	/*
	 * A listed table cannot have been unlogged, and any TRUNCATE is sent.  That
	 * leaves the rewrites that change no value, such as VACUUM FULL.
	 */
	return seen->is_listed && part->oid == seen->shape.oid &&
		   added_xmins[0] == '\0';
}

static Doubt
file_doubt(const ObservedTable *seen, const RecordedPart *before,
		   const RecordedPart *part, TransactionId truncated_by)
{
	const char *added_xmins = "";

	if (part->file == (before ? before->file : part->oid) ||
		!OidIsValid(part->file))
		return (Doubt){0};
	if (before)
	{
		size_t length = strlen(before->column_xmins);

		if (strncmp(part->column_xmins, before->column_xmins, length) != 0)
			return (Doubt){
				"it was rewritten at the source, and a column was altered"};
		added_xmins = part->column_xmins + length;
	}
	if (file_is_explained(seen, part, added_xmins, truncated_by))
		return (Doubt){0};
	if (added_xmins[0] != '\0')
		return (Doubt){"it was rewritten at the source, and a column was added",
					   true};
	return (
		Doubt){part->oid == seen->shape.oid ?
				   "it was rewritten at the source, or truncated with no change sent" :
				   "a partition was truncated or rewritten at the source",
			   true};
}

/*
 * Compare what a reading shows of a table's publications, partitions and files
 * with its record.  truncated_by is the last decoded TRUNCATE that the reading
 * can show, if any.
 */
Doubt
source_doubt(const RecordedTable *old, const ObservedTable *seen,
			 TransactionId truncated_by)
{
	Doubt doubt = {publication_doubt(old, &seen->shape)};

	if (doubt.reason == NULL)
		doubt.reason = partitions_doubt(old, &seen->shape);
	foreach_ptr (const RecordedPart, part, seen->shape.parts)
	{
		Doubt of_file;

		if (doubt.reason && !doubt.may_be_explained)
			break;
		of_file =
			file_doubt(seen, find_part(old, part->oid), part, truncated_by);
		if (of_file.reason)
			doubt = of_file;
	}
	return doubt;
}
