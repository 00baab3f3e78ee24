/*
 * json_reader.c
 *		The one JSON reader: tokens pulled from the server's lexer.
 *
 * The reader is always on the next token to be read. Nothing is copied or
 * unescaped unless a string holds a backslash.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "compat.h"
#include "format/json_reader.h"

#define MAX_JSON_DEPTH 1000

/*
 * Could the error come from a type's name such as "A b".size, whose quotes
 * wal2json does not escape?
 */
static bool
follows_quoted_schema(const JsonLexContext *lex)
{
	const char *end = lex->prev_token_terminator;

	return end && end - lex->input >= 2 &&
		   end < lex->input + lex->input_length && end[-1] == '"' &&
		   (end[0] == '.' || end[-2] == '"');
}

static void
report_syntax(JsonLexContext *lex, JsonParseErrorType error)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			errmsg("invalid JSON in change record"),
			errdetail_internal("%s", json_errdetail(error, lex)),
			follows_quoted_schema(lex) ?
				errhint(
					"If this is wal2json and a column's type is in a quoted schema, set its option include-types to false.") :
				0);
}

/*
 * Move to the next token.  A bad one raises no error until it is read, so that
 * the error names the record that it belongs to.
 */
inline void
json_advance(JsonReader *reader)
{
	reader->last_end = reader->lex.token_terminator;
	reader->error = json_lex(&reader->lex);
	if (unlikely(reader->error != JSON_SUCCESS))
		reader->lex.token_type = JSON_TOKEN_INVALID;
}

static void
report_unexpected(JsonReader *reader, JsonParseErrorType expected)
{
	if (json_token(reader) == JSON_TOKEN_END)
		expected = JSON_EXPECTED_MORE;
	report_syntax(&reader->lex,
				  reader->error != JSON_SUCCESS ? reader->error : expected);
}

/* Start reading a text, which must outlive the reader and what it returns. */
void
json_open(JsonReader *reader, Span text)
{
	JsonLexContext *lex = compat_json_lexer(text.data, text.len, false);

	reader->lex = *lex;
	reader->at_first = false;
	reader->has_escapes = memchr(text.data, '\\', text.len) != NULL;
	pfree(lex);
	json_advance(reader);
}

static Span
token_text(const JsonReader *reader)
{
	return (Span){reader->lex.token_start, (int) (reader->lex.token_terminator -
												  reader->lex.token_start)};
}

static inline Span
string_contents(const JsonReader *reader)
{
	Span token = token_text(reader);

	return reader->has_escapes ? json_unquote(token) :
								 (Span){token.data + 1, token.len - 2};
}

static void
report_type(JsonReader *reader, const char *what, const char *expected)
{
	Span found = json_raw(reader);

	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s must be %s", what, expected),
			errdetail("Found %.*s.", pg_mbcliplen(found.data, found.len, 60),
					  found.data));
}

/* Step into an object.  "what" names the value if it is not one. */
void
json_enter_object(JsonReader *reader, const char *what)
{
	if (json_token(reader) != JSON_TOKEN_OBJECT_START)
		report_type(reader, what, "a JSON object");
	json_advance(reader);
	reader->at_first = true;
}

/* Step into an array.  "what" names the value if it is not one. */
void
json_enter_array(JsonReader *reader, const char *what)
{
	if (json_token(reader) != JSON_TOKEN_ARRAY_START)
		report_type(reader, what, "a JSON array");
	json_advance(reader);
	reader->at_first = true;
}

/* Step over the comma before an item, or leave the container. */
static inline bool
next_item(JsonReader *reader, JsonTokenType end, JsonParseErrorType error)
{
	bool at_first = reader->at_first;

	CHECK_FOR_INTERRUPTS();
	reader->at_first = false;
	if (json_token(reader) == end)
	{
		json_advance(reader);
		return false;
	}
	if (!at_first)
	{
		if (json_token(reader) != JSON_TOKEN_COMMA)
			report_unexpected(reader, error);
		json_advance(reader);
	}
	return true;
}

/*
 * Read an object's next key; the caller must then read its value.  At the
 * object's end, steps out and returns false.
 */
bool
json_next_key(JsonReader *reader, Span *key)
{
	if (!next_item(reader, JSON_TOKEN_OBJECT_END, JSON_EXPECTED_OBJECT_NEXT))
		return false;
	if (json_token(reader) != JSON_TOKEN_STRING)
		report_unexpected(reader, JSON_EXPECTED_STRING);
	*key = string_contents(reader);
	json_advance(reader);
	if (json_token(reader) != JSON_TOKEN_COLON)
		report_unexpected(reader, JSON_EXPECTED_COLON);
	json_advance(reader);
	return true;
}

/*
 * Move to an array's next element, which the caller must read.  At the array's
 * end, steps out and returns false.
 */
bool
json_next_element(JsonReader *reader)
{
	return next_item(reader, JSON_TOKEN_ARRAY_END, JSON_EXPECTED_ARRAY_NEXT);
}

/* Step over a null if that is next, and return whether it was. */
bool
json_take_null(JsonReader *reader)
{
	if (json_token(reader) != JSON_TOKEN_NULL)
		return false;
	json_advance(reader);
	return true;
}

/* Step over an object that has been read before, if the very same text is next. */
bool
json_take_object(JsonReader *reader, Span object)
{
	JsonLexContext *lex = &reader->lex;

	if (object.len == 0 || json_token(reader) != JSON_TOKEN_OBJECT_START ||
		lex->input + lex->input_length - lex->token_start < object.len ||
		memcmp(lex->token_start, object.data, object.len) != 0)
		return false;
	lex->token_terminator = lex->token_start + object.len;
	json_advance(reader);
	return true;
}

/*
 * Return the contents of a string token that has escapes.
 *
 * The lexer allocates a kilobyte for even the shortest string.  The caller's
 * context may not reuse freed memory, so that is done in a context of its own.
 */
static Span
unescape(Span token)
{
	static MemoryContext scratch;
	MemoryContext previous;
	JsonLexContext *lex;
	JsonParseErrorType error;
	Span contents;

	if (scratch == NULL)
		scratch = context_create(TopMemoryContext, "replapply unescape");
	previous = MemoryContextSwitchTo(scratch);
	PG_TRY();
	{
		lex = compat_json_lexer(token.data, token.len, true);
		error = json_lex(lex);
		if (error != JSON_SUCCESS)
			report_syntax(lex, error);
		contents = (Span){MemoryContextStrdup(previous, lex->strval->data),
						  lex->strval->len};
	}
	PG_FINALLY();
	{
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
	}
	PG_END_TRY();
	return contents;
}

/* Return the contents of a string token, unescaped. */
Span
json_unquote(Span token)
{
	Span contents = {token.data + 1, token.len - 2};

	return likely(memchr(contents.data, '\\', contents.len) == NULL) ?
			   contents :
			   unescape(token);
}

/* Read a string, and return its contents.  Anything else is an error. */
Span
json_string(JsonReader *reader, const char *what)
{
	if (json_token(reader) != JSON_TOKEN_STRING)
		report_type(reader, what, "a JSON string");
	return json_scalar(reader, what);
}

/*
 * Read a scalar, and return a string's contents, or a number or boolean as
 * written.  The result has no data for null.
 */
Span
json_scalar(JsonReader *reader, const char *what)
{
	Span value = {NULL, 0};

	switch (json_token(reader))
	{
		case JSON_TOKEN_STRING:
			value = string_contents(reader);
			break;
		case JSON_TOKEN_NUMBER:
		case JSON_TOKEN_TRUE:
		case JSON_TOKEN_FALSE:
			value = token_text(reader);
			break;
		case JSON_TOKEN_NULL:
			break;
		default:
			report_type(reader, what, "a JSON string, number, boolean or null");
	}
	json_advance(reader);
	return value;
}

static void
skip_value(JsonReader *reader, int depth)
{
	Span key;

	if (depth > MAX_JSON_DEPTH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("JSON in change record is nested more than %d levels deep",
					   MAX_JSON_DEPTH));

	switch (json_token(reader))
	{
		case JSON_TOKEN_OBJECT_START:
			check_stack_depth();
			json_enter_object(reader, "");
			while (json_next_key(reader, &key))
				skip_value(reader, depth + 1);
			break;
		case JSON_TOKEN_ARRAY_START:
			check_stack_depth();
			json_enter_array(reader, "");
			while (json_next_element(reader))
				skip_value(reader, depth + 1);
			break;
		case JSON_TOKEN_STRING:
		case JSON_TOKEN_NUMBER:
		case JSON_TOKEN_TRUE:
		case JSON_TOKEN_FALSE:
		case JSON_TOKEN_NULL:
			json_advance(reader);
			break;
		default:
			report_unexpected(reader, JSON_EXPECTED_JSON);
	}
}

/* Step over any value, and return its JSON text. */
Span
json_raw(JsonReader *reader)
{
	const char *start = reader->lex.token_start;

	if (json_token(reader) == JSON_TOKEN_STRING)
		json_advance(reader);
	else
		skip_value(reader, 1);
	return (Span){start, (int) (reader->last_end - start)};
}

/*
 * Given a value's JSON text, return a string's contents, or anything else as it
 * is.
 */
Span
json_text(Span json)
{
	return json.len > 0 && json.data[0] == '"' ? json_unquote(json) : json;
}

/*
 * Return the JSON text of an object's member.  The result has no data if there
 * is no such member, or the value is no object.
 */
Span
json_member(Span json, const char *name)
{
	JsonReader reader;
	Span key;

	if (json.len == 0 || json.data[0] != '{')
		return (Span){0};
	json_open(&reader, json);
	json_enter_object(&reader, "");
	while (json_next_key(&reader, &key))
	{
		Span value = json_raw(&reader);

		if (span_equal(key, span_of(name)))
			return value;
	}
	return (Span){0};
}
