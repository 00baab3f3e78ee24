/*
 * test_decoding.c
 *		The text that contrib's test_decoding plugin prints.
 *
 * A text may hold several messages.  One ends at a line break that is not
 * inside quotes.  They show no position; that comes from the "lsns" argument.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "format/formats.h"
#include "format/time_text.h"

#define CASE_BIT ('a' ^ 'A')
#define EXCERPT_BYTES 40
#define NO_TUPLE " (no-tuple-data)"

typedef enum MessageKind
{
	MESSAGE_TABLE,
	MESSAGE_BEGIN,
	MESSAGE_COMMIT,
	MESSAGE_LOGICAL,
	MESSAGE_PREPARED,
	MESSAGE_STREAMED,
	MESSAGE_STREAM_ABORT,
	MESSAGE_UNKNOWN
} MessageKind;

/* How messages start.  The first match counts, so longer ones come first. */
static const struct
{
	const char *words;
	MessageKind kind;
} openings[] = {
	{"table ", MESSAGE_TABLE},
	{"BEGIN", MESSAGE_BEGIN},
	{"COMMIT PREPARED", MESSAGE_PREPARED},
	{"committing streamed", MESSAGE_STREAMED},
	{"COMMIT", MESSAGE_COMMIT},
	{"message: transactional: ", MESSAGE_LOGICAL},
	{"PREPARE TRANSACTION", MESSAGE_PREPARED},
	{"ROLLBACK PREPARED", MESSAGE_PREPARED},
	{"opening a streamed block", MESSAGE_STREAMED},
	{"closing a streamed block", MESSAGE_STREAMED},
	{"streaming ", MESSAGE_STREAMED},
	{"preparing streamed", MESSAGE_STREAMED},
	{"aborting streamed", MESSAGE_STREAM_ABORT},
};

static inline Span
take_bytes(Span *rest, int len)
{
	Span taken = {rest->data, len};

	*rest = (Span){rest->data + len, rest->len - len};
	return taken;
}

/* Step over these words, in any letter case, if the text starts with them. */
static inline bool
take(Span *rest, const char *words)
{
	int len = (int) strlen(words);

	if (rest->len < len || pg_strncasecmp(rest->data, words, len) != 0)
		return false;
	(void) take_bytes(rest, len);
	return true;
}

static inline Span
take_while(Span *rest, bool (*accepts)(char c))
{
	int len = 0;

	for (; len < rest->len && accepts(rest->data[len]); len++)
		CHECK_FOR_INTERRUPTS();
	return take_bytes(rest, len);
}

static bool
is_blank(char c)
{
	return c == ' ' || c == '\t';
}

static bool
is_within_line(char c)
{
	return c != '\n' && c != '\r';
}

static bool
is_space(char c)
{
	return is_blank(c) || !is_within_line(c);
}

static bool
is_in_name(char c)
{
	return IS_HIGHBIT_SET(c) || isalnum((unsigned char) c) || c == '_' ||
		   c == '$';
}

static bool
is_in_number(char c)
{
	return is_digit(c) || c == '.' || c == '-' || c == '+' || c == 'e' ||
		   c == 'E';
}

static bool
is_in_time(char c)
{
	return is_within_line(c) && c != ')';
}

static bool
at_line_end(Span rest)
{
	(void) take_while(&rest, is_blank);
	return rest.len == 0 || !is_within_line(rest.data[0]);
}

static void
report_expected(Span rest, const char *expected)
{
	Span line = take_while(&rest, is_within_line);

	ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			errmsg("invalid test_decoding message"),
			line.len == 0 ?
				errdetail("Expected %s, but the line ends.", expected) :
				errdetail("Expected %s, but found \"%.*s\".", expected,
						  pg_mbcliplen(line.data, line.len, EXCERPT_BYTES),
						  line.data),
			errhint(
				"Pass the slot's data column alone and whole, with no headings or wrapped lines."));
}

static void
expect(Span *rest, const char *words)
{
	if (!take(rest, words))
		report_expected(*rest, psprintf("\"%s\"", words));
}

static Span
undouble_quotes(Span text, char quote)
{
	char *plain = palloc(text.len);
	int len = 0;

	for (int i = 0; i < text.len; i += text.data[i] == quote ? 2 : 1)
		plain[len++] = text.data[i];
	return (Span){plain, len};
}

/* Read up to the closing quote.  A doubled quote stands for one. */
static Span
read_quoted(Span *rest, char quote)
{
	const char *start = rest->data;

	for (bool has_quotes = false;; has_quotes = true)
	{
		const char *end = memchr(rest->data, quote, rest->len);

		CHECK_FOR_INTERRUPTS();
		if (end == NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
					errmsg("invalid test_decoding message"),
					errdetail("A quoted name or value has no end."),
					errhint(
						"Values can hold line breaks, so do not split the slot's output into lines."));
		(void) take_bytes(rest, (int) (end - rest->data) + 1);
		if (rest->len == 0 || rest->data[0] != quote)
		{
			Span text = {start, (int) (end - start)};

			return has_quotes ? undouble_quotes(text, quote) : text;
		}
		(void) take_bytes(rest, 1);
	}
}

static Span
read_name(Span *rest, const char *what)
{
	Span start = *rest;
	Span name = take(rest, "\"") ? read_quoted(rest, '"') :
								   take_while(rest, is_in_name);

	if (name.len == 0)
		report_expected(start, what);
	return name;
}

/* Step over a column's type, such as [integer[]]: or ["odd]:name"]: */
static void
skip_type(Span *rest)
{
	expect(rest, "[");
	while (!take(rest, "]:"))
	{
		CHECK_FOR_INTERRUPTS();
		if (rest->len == 0 || !is_within_line(rest->data[0]))
			report_expected(*rest, "\"]:\" after a column's type");
		if (take_bytes(rest, 1).data[0] == '"')
			(void) read_quoted(rest, '"');
	}
}

static void
read_value(Span *rest, Field *field, bool may_withhold)
{
	Span start = *rest;

	if (take(rest, "'") || take(rest, "B'"))
		field_set_text(field, read_quoted(rest, '\''));
	else if (may_withhold && take(rest, "unchanged-toast-datum"))
		field->kind = VALUE_WITHHELD;
	else if (take(rest, "true") || take(rest, "false") || take(rest, "NaN") ||
			 take(rest, "Infinity") || take(rest, "-Infinity"))
		field_set_text(field, (Span){start.data, start.len - rest->len});
	else if (!take(rest, "null"))
	{
		field->type = NUMERICOID;
		field_set_text(field, take_while(rest, is_in_number));
	}
	if (rest->len == start.len || (rest->len > 0 && !is_space(rest->data[0])))
		report_expected(start, "a column's value");
}

/* Read a row's columns.  The plugin leaves NULLs out of an old image. */
static void
read_image(Span *rest, Image *image, bool is_old)
{
	image_begin(image, is_old ? ABSENT_NULL : ABSENT_LACKING);
	while (!at_line_end(*rest))
	{
		Span ahead = *rest;
		Field *field;

		if (is_old && take(&ahead, " new-tuple:"))
			return;
		field = image_add(image);
		expect(rest, " ");
		field->name = read_name(rest, "a column's name");
		skip_type(rest);
		read_value(rest, field, !is_old);
	}
}

static void
read_row(Span *rest, Change *change)
{
	if (take(rest, "DELETE:"))
	{
		change->kind = CHANGE_DELETE;

		/*
		 * This fails when it is applied, rather than here, so that it can be
		 * filtered, queued or skipped like any other change.
		 */
		if (take(rest, NO_TUPLE))
			image_begin(&change->old, ABSENT_UNSENT);
		else
			read_image(rest, &change->old, true);
		return;
	}

	if (take(rest, "UPDATE:"))
	{
		change->kind = CHANGE_UPDATE;
		if (take(rest, " old-key:"))
		{
			read_image(rest, &change->old, true);
			expect(rest, " new-tuple:");
		}
	}
	else if (!take(rest, "INSERT:"))
		report_expected(*rest, "INSERT, UPDATE, DELETE or TRUNCATE");
	read_image(rest, &change->new, false);
}

/* Emit one change, or one for each table of a TRUNCATE. */
static void
read_table_message(Decoder *decoder, Span *rest)
{
	bool restart;

	Assert(decoder->nchanges == 0);
	do
	{
		Change *change = change_create(CHANGE_INSERT, CHANGE_FRAMED);

		change->schema = read_name(rest, "a schema's name");
		expect(rest, ".");
		change->table = read_name(rest, "a table's name");
		change_emit(decoder, change);
		check_table_count(decoder->nchanges);
	} while (take(rest, ", "));
	expect(rest, ": ");

	if (!take(rest, "TRUNCATE:"))
	{
		if (decoder->nchanges > 1)
			report_expected(*rest, "TRUNCATE after several tables");
		read_row(rest, decoder->changes[0]);
		return;
	}

	/* The source lists what it cascaded to, so that flag is not needed. */
	restart = take(rest, " restart_seqs");
	if (!take(rest, " cascade") && !restart)
		expect(rest, " (no-flags)");
	for (int i = 0; i < decoder->nchanges; i++)
	{
		decoder->changes[i]->kind = CHANGE_TRUNCATE;
		decoder->changes[i]->flags |= restart ? CHANGE_RESTART_IDENTITY : 0;
	}
}

static Change *
read_boundary(Span *rest, ChangeKind kind)
{
	Change *change = change_create(kind, CHANGE_FRAMED);
	Span after_xid = *rest;
	Span xid =
		take(&after_xid, " ") ? take_while(&after_xid, is_digit) : (Span){0};

	if (xid.len > 0)
		*rest = after_xid;
	change->xid = parse_xid(xid);
	if (kind == CHANGE_COMMIT && take(rest, " (at "))
	{
		Span time = take_while(rest, is_in_time);

		expect(rest, ")");
		change->committed_at = parse_commit_time(time);
	}
	return change;
}

static MessageKind
read_opening(Span *rest)
{
	char initial;

	/* Each message of every format comes here, and mostly its initial tells. */
	(void) take_while(rest, is_space);
	initial = rest->len > 0 ? (char) (rest->data[0] | CASE_BIT) : '\0';
	for (int i = 0; i < (int) lengthof(openings); i++)
		if ((openings[i].words[0] | CASE_BIT) == initial &&
			take(rest, openings[i].words))
			return openings[i].kind;
	return MESSAGE_UNKNOWN;
}

/* Does the text start as one of the plugin's messages does? */
bool
test_decoding_recognizes(Span text)
{
	return read_opening(&text) != MESSAGE_UNKNOWN;
}

/*
 * Is this the plugin's output as psql prints it, with a heading or other
 * columns before the first message? It is then sent here for a useful error.
 */
bool
test_decoding_is_tabulated(Span text)
{
	(void) take_while(&text, is_space);
	if (text.len == 0 || !is_in_name(text.data[0]))
		return false;
	while (text.len > 0)
	{
		Span word = take_while(&text, is_in_name);

		CHECK_FOR_INTERRUPTS();
		if (span_is(word, "BEGIN") ||
			(span_is(word, "table") && take(&text, " ")))
			return true;
		if (word.len == 0)
			(void) take_bytes(&text, 1);
	}
	return false;
}

/*
 * Is the text one logical message, and nothing else?  Its prefix and content
 * are unquoted, and any user of the source can make them look like changes, so
 * nothing but the end of the text shows where it ends.
 */
bool
test_decoding_is_logical_message(Span text)
{
	Span line;
	int padding = 0;

	if (read_opening(&text) != MESSAGE_LOGICAL)
		return false;
	for (; padding < text.len && is_space(text.data[text.len - padding - 1]);
		 padding++)
		CHECK_FOR_INTERRUPTS();
	line = text;
	(void) take_while(&line, is_within_line);
	if (line.len <= padding)
		return true;

	while (text.len > 0)
	{
		Span digits;
		int64 size;

		CHECK_FOR_INTERRUPTS();
		if (!take(&text, ", sz: "))
		{
			(void) take_bytes(&text, 1);
			continue;
		}
		digits = take_while(&text, is_digit);
		if (!take(&text, " content:"))
			continue;
		size = strtoi64(digits.data, NULL, 10);
		if (size <= text.len && size >= text.len - padding)
			return true;
	}
	return false;
}

/*
 * Read the message that the text starts with, and emit its changes.  *rest
 * moves past it and the space after it.
 */
void
test_decoding_decode(Decoder *decoder, Span *rest)
{
	switch (read_opening(rest))
	{
		case MESSAGE_TABLE:
			read_table_message(decoder, rest);
			break;
		case MESSAGE_BEGIN:
			change_emit(decoder, read_boundary(rest, CHANGE_BEGIN));
			break;
		case MESSAGE_COMMIT:
			change_emit(decoder, read_boundary(rest, CHANGE_COMMIT));
			break;
		case MESSAGE_LOGICAL:
			ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
					errmsg(
						"logical message of test_decoding is not alone in its text"),
					errdetail(
						"Its content is not quoted, and cannot be told from the changes around it."),
					errhint(
						"Pass one message in each element of a text[] or bytea[], or remove the logical message."));
			break;
		case MESSAGE_PREPARED:
			refuse_uncommitted("prepared", "two_phase");
			break;
		case MESSAGE_STREAMED:
			refuse_uncommitted("streamed", "stream-changes");
			break;
		case MESSAGE_STREAM_ABORT:
			/* Nothing of a streamed transaction has been accepted. */
			(void) take_while(rest, is_within_line);
			break;
		case MESSAGE_UNKNOWN:
			if (rest->len > 0)
				report_expected(*rest, "BEGIN, COMMIT or \"table\"");
			break;
	}
	if (!at_line_end(*rest))
		report_expected(*rest, "the end of the line");
	(void) take_while(rest, is_space);
}
