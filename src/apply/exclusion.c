/*
 * exclusion.c
 *		Match source tables against the patterns of exclude_tables.
 *
 * A pattern is a table's name, perhaps after its schema's and a dot.  Outside
 * double quotes, * stands for any text and the case of ASCII letters is
 * ignored.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "apply/route.h"

/* Return the end of the schema's or the table's part of a pattern. */
static const char *
end_of_part(const char *part)
{
	bool quoted = false;

	for (; *part && (quoted || *part != '.'); part++)
		quoted ^= *part == '"';
	return part;
}

static bool
is_valid_pattern(const char *pattern)
{
	const char *end = end_of_part(pattern);
	int quotes = 0;

	for (const char *c = pattern; *c; c++)
		quotes += *c == '"';
	if (end == pattern || quotes % 2 != 0)
		return false;
	return *end == '\0' || (end[1] != '\0' && *end_of_part(end + 1) == '\0');
}

/* Raise an error if any pattern of exclude_tables is malformed. */
void
exclusions_check(const Options *options)
{
	foreach_ptr (const char, pattern, option_names(options, OPT_EXCLUDE_TABLES))
		if (!is_valid_pattern(pattern))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid pattern \"%s\" in exclude_tables", pattern),
					errhint(
						"Write table or schema.table, with * for any text, and double quotes around a name that has a dot."));
}

/* Does the part that begins here match all of a name? */
static bool
part_matches(const char *part, const char *name)
{
	const char *end = end_of_part(part);
	const char *after_star = NULL;
	const char *star_matched_to = NULL;
	bool quoted = false;

	while (part < end || *name)
	{
		bool is_doubled_quote = quoted && part[0] == '"' && part[1] == '"';

		if (part < end && *part == '"' && !is_doubled_quote)
		{
			quoted = !quoted;
			part++;
		}
		else if (part < end && *part == '*' && !quoted)
		{
			after_star = ++part;
			star_matched_to = name;
		}
		else if (part < end &&
				 (quoted ? *part == *name :
						   pg_ascii_tolower(*part) == pg_ascii_tolower(*name)))
		{
			part += is_doubled_quote ? 2 : 1;
			name++;
		}
		else if (after_star && *star_matched_to)
		{
			/* Let the last star take one more character. */
			name = star_matched_to += pg_encoding_mblen(GetDatabaseEncoding(), star_matched_to);
			part = after_star;
			quoted = false;
		}
		else
			return false;
	}
	return true;
}

/*
 * Does exclude_tables name this source table?  One that comes with no schema is
 * taken to be in public.
 */
bool
table_is_excluded(const Stream *stream, TableName table)
{
	foreach_ptr (const char, pattern,
				 option_names(&stream->options, OPT_EXCLUDE_TABLES))
	{
		const char *dot = end_of_part(pattern);

		if (*dot == '\0' && part_matches(pattern, table.name))
			return true;
		if (*dot != '\0' &&
			part_matches(pattern, table.schema ? table.schema : "public") &&
			part_matches(dot + 1, table.name))
			return true;
	}
	return false;
}
