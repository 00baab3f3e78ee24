/*
 * row_version.c
 *		Read and write a row's version.
 *
 * The format is stored in users' tables and sent between sites, so it must be
 * readable for ever. docs/multiwriter.md gives its grammar. Each version has
 * one spelling, so that equal rows compare equal.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "catalog/site.h"
#include "compat.h"
#include "multiwriter/row_version.h"

#define FORMAT_NUMBER "1"
#define BASE 36
#define MAX_DIGITS 12 /* the highest time is then a valid timestamp */
#define MAX_SHOWN_BYTES 200

static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyz";

typedef struct Reader
{
	Span text;
	int next;
} Reader;

/* Order two spans by their bytes. */
int
span_compare(Span a, Span b)
{
	int order = a.len && b.len ? memcmp(a.data, b.data, Min(a.len, b.len)) : 0;

	return order ? order : a.len - b.len;
}

/* Order two stamps by time, and then by site. */
int
stamp_compare(Stamp a, Stamp b)
{
	if (a.time != b.time)
		return a.time > b.time ? 1 : -1;
	return span_compare(a.site, b.site);
}

/*
 * Order two entries by what they are about: a column or, for a sum, a column
 * and a site.  Of two that compare equal, one supersedes the other.
 */
int
entry_compare_subjects(const VersionEntry *a, const VersionEntry *b)
{
	int order = span_compare(a->label, b->label);

	if (order == 0)
		order = entry_is_sum(a) - entry_is_sum(b);
	if (order == 0 && entry_is_sum(a))
		order = span_compare(a->site, b->site);
	return order;
}

static bool
needs_escape(char c)
{
	return (unsigned char) c <= ' ' || c == '%' || c == '=' || c == '+';
}

/* Escape a column's name, as a version spells it. */
Span
label_of_name(const char *name)
{
	StringInfoData label = {palloc(3 * strlen(name) + 2), 0,
							3 * (int) strlen(name) + 2};

	for (; *name; name++)
		if (needs_escape(*name))
			appendStringInfo(&label, "%%%02x", *name);
		else
			appendStringInfoChar(&label, *name);
	return (Span){label.data, label.len};
}

static int
digit_value(char c)
{
	return c >= '0' && c <= '9' ? c - '0' :
		   c >= 'a' && c <= 'z' ? c - 'a' + 10 :
								  BASE;
}

/* The character that two digits stand for, or 0. */
static char
unescape(const char *pair)
{
	int high = digit_value(pair[0]);
	int low = digit_value(pair[1]);

	return (char) (high < 8 && low < 16 ? 16 * high + low : 0);
}

/* Undo label_of_name(). */
char *
name_of_label(Span label)
{
	char *name = palloc0(label.len + 1);

	for (int i = 0, len = 0; i < label.len; i++)
	{
		name[len++] = label.data[i];
		if (label.data[i] == '%')
		{
			name[len - 1] = unescape(label.data + i + 1);
			i += 2;
		}
	}
	return name;
}

static void
require(const Reader *reader, bool holds, const char *expected)
{
	Span text = reader->text;

	if (unlikely(!holds))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("malformed row version: \"%.*s%s\"",
					   pg_mbcliplen(text.data, text.len, MAX_SHOWN_BYTES),
					   text.data, text.len > MAX_SHOWN_BYTES ? "..." : ""),
				errdetail("Expected %s at byte %d.", expected, reader->next + 1));
}

static inline char
peek(const Reader *reader)
{
	return (char) (reader->next < reader->text.len ?
					   reader->text.data[reader->next] :
					   0);
}

static inline bool
take(Reader *reader, char c)
{
	if (peek(reader) != c)
		return false;
	reader->next++;
	return true;
}

static inline Span
read_since(const Reader *reader, int start)
{
	return (Span){reader->text.data + start, reader->next - start};
}

static Span
read_decimal_digits(Reader *reader, const char *expected)
{
	int start = reader->next;

	while (digit_value(peek(reader)) < 10)
		reader->next++;
	require(reader, reader->next > start, expected);
	return read_since(reader, start);
}

/* Read number@site. The number is a time or, for a sum, a count of changes. */
static Stamp
read_stamp(Reader *reader)
{
	Stamp stamp = {0};
	int start = reader->next;

	require(reader, peek(reader) != '0' && digit_value(peek(reader)) < BASE,
			"a number");
	while (digit_value(peek(reader)) < BASE && reader->next - start < MAX_DIGITS)
		stamp.time =
			stamp.time * BASE + digit_value(reader->text.data[reader->next++]);
	require(reader, take(reader, '@'), "\"@\"");

	start = reader->next;
	while (is_site_character(peek(reader)) &&
		   reader->next - start < MAX_SITE_BYTES)
		reader->next++;
	require(reader, reader->next > start, "a site's name");
	stamp.site = read_since(reader, start);
	return stamp;
}

static Span
read_label(Reader *reader)
{
	int start = reader->next;

	while (peek(reader) == '%' || !needs_escape(peek(reader)))
	{
		if (take(reader, '%'))
		{
			const char *pair = reader->text.data + reader->next;

			require(reader,
					reader->next + 2 <= reader->text.len && unescape(pair) &&
						needs_escape(unescape(pair)),
					"an escaped character");
			reader->next++;
		}
		reader->next++;
	}
	require(reader, reader->next > start, "a column's name");
	return read_since(reader, start);
}

static Span
read_sum(Reader *reader)
{
	int start = reader->next;
	int parts = 0;

	do
	{
		(void) take(reader, '-');
		(void) read_decimal_digits(reader, "a sum");
		if (take(reader, '.'))
			(void) read_decimal_digits(reader, "a fraction");
		parts++;
	} while (parts < 3 && take(reader, ','));
	require(reader, parts != 2, "the third part of an interval");
	return read_since(reader, start);
}

static VersionEntry
read_entry(Reader *reader)
{
	Span label = read_label(reader);
	bool is_sum = take(reader, '+');
	Stamp stamp;

	require(reader, is_sum || take(reader, '='), "\"=\" or \"+\"");
	stamp = read_stamp(reader);
	require(reader, !is_sum || take(reader, ':'), "\":\"");
	return (VersionEntry){label, stamp.time, stamp.site,
						  is_sum ? read_sum(reader) : (Span){0}};
}

static void
make_room(RowVersion *version)
{
	Size size;

	if (version->count < version->capacity)
		return;
	version->capacity = Max(8, 2 * version->capacity);
	size = version->capacity * sizeof(VersionEntry);
	version->entries =
		version->entries ? repalloc(version->entries, size) : palloc(size);
}

static int
compare_entries(const void *a, const void *b)
{
	return entry_compare_subjects(a, b);
}

/* Names may sort otherwise in the encoding of the site that wrote them. */
static void
sort_entries(const Reader *reader, RowVersion *version)
{
	qsort(version->entries, version->count, sizeof(VersionEntry),
		  compare_entries);
	for (int i = 1; i < version->count; i++)
	{
		const VersionEntry *entry = &version->entries[i];

		require(&(Reader){reader->text,
						  (int) (entry->label.data - reader->text.data)},
				entry_compare_subjects(entry - 1, entry) != 0,
				"no second entry for a column");
	}
}

static void
read_format_number(Reader *reader)
{
	Span number = read_decimal_digits(reader, "a format number");

	require(reader, take(reader, ' '), "a space");
	if (!span_is(number, FORMAT_NUMBER))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("row version has the unknown format %.*s",
					   Min(number.len, MAX_DIGITS), number.data),
				errhint(
					"Install the release of replapply that the other sites have."));
}

/* Parse a stored version. NULL is the version that all sites start from. */
RowVersion
row_version_read(Datum value, bool isnull)
{
	RowVersion version = {0};
	Reader reader = {0};
	bool sorted = true;
	text *stored;

	if (isnull)
		return version;
	stored = DatumGetTextPP(value);
	reader.text = (Span){VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored)};
	read_format_number(&reader);
	if (!take(&reader, '-'))
		version.generation = read_stamp(&reader);

	while (reader.next < reader.text.len)
	{
		VersionEntry *entry;

		CHECK_FOR_INTERRUPTS();
		require(&reader, take(&reader, ' '), "a space");
		make_room(&version);
		entry = &version.entries[version.count++];
		*entry = read_entry(&reader);
		sorted &=
			version.count == 1 || entry_compare_subjects(entry - 1, entry) < 0;
	}
	if (!sorted)
		sort_entries(&reader, &version);
	return version;
}

static char *
write_span(char *out, Span span)
{
	return (char *) memcpy(out, span.data, span.len) + span.len;
}

static char *
write_stamp(char *out, int64 number, Span site)
{
	char buffer[MAX_DIGITS];
	int start = MAX_DIGITS;

	for (; number > 0 && start > 0; number /= BASE)
		buffer[--start] = digits[number % BASE];
	if (number > 0)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("row version cannot be raised any further"));
	out = write_span(out, (Span){buffer + start, MAX_DIGITS - start});
	*out++ = '@';
	return write_span(out, site);
}

/* Spell a version as the text that is stored. */
Datum
row_version_write(const RowVersion *version)
{
	const Size stamp_size = MAX_DIGITS + sizeof(" =@:") + MAX_SITE_BYTES;
	Size size = VARHDRSZ + sizeof(FORMAT_NUMBER) + stamp_size;
	text *result;
	char *out;

	for (int i = 0; i < version->count; i++)
		size += version->entries[i].label.len + stamp_size +
				version->entries[i].sum.len;
	result = palloc(size);
	out = write_span(VARDATA(result), span_of(FORMAT_NUMBER " "));
	if (version->generation.time == 0)
		*out++ = '-';
	else
		out = write_stamp(out, version->generation.time,
						  version->generation.site);

	for (int i = 0; i < version->count; i++)
	{
		const VersionEntry *entry = &version->entries[i];

		*out++ = ' ';
		out = write_span(out, entry->label);
		*out++ = entry_is_sum(entry) ? '+' : '=';
		out = write_stamp(out, entry->rank, entry->site);
		if (entry_is_sum(entry))
		{
			*out++ = ':';
			out = write_span(out, entry->sum);
		}
	}
	SET_VARSIZE(result, out - (char *) result);
	return PointerGetDatum(result);
}

/*
 * Return the entry on the same subject, adding the given one if there is none.
 */
VersionEntry *
row_version_entry(RowVersion *version, VersionEntry subject)
{
	int place = version->count;
	int order = -1;

	while (place > 0 &&
		   (order = entry_compare_subjects(&version->entries[place - 1],
										   &subject)) > 0)
		place--;
	if (order == 0)
		return &version->entries[place - 1];

	make_room(version);
	memmove(&version->entries[place + 1], &version->entries[place],
			(version->count++ - place) * sizeof(VersionEntry));
	version->entries[place] = subject;
	return &version->entries[place];
}
