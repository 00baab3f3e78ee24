/*
 * json_reader.h
 *		The one JSON reader: tokens pulled from the server's lexer.
 */
#ifndef REPLAPPLY_FORMAT_JSON_READER_H
#define REPLAPPLY_FORMAT_JSON_READER_H

#include "common/jsonapi.h"

#include "change.h"

/* A reader may be copied, to look ahead without moving the original. */
typedef struct JsonReader
{
	JsonLexContext lex;
	JsonParseErrorType error; /* why the token is invalid */
	const char *last_end;	  /* of the token before */
	bool at_first;			  /* nothing read yet of the open container */
	bool has_escapes;		  /* anywhere in the text */
} JsonReader;

extern void json_open(JsonReader *reader, Span text);
extern void json_advance(JsonReader *reader);
extern void json_enter_object(JsonReader *reader, const char *what);
extern bool json_next_key(JsonReader *reader, Span *key);
extern void json_enter_array(JsonReader *reader, const char *what);
extern bool json_next_element(JsonReader *reader);
extern bool json_take_null(JsonReader *reader);
extern bool json_take_object(JsonReader *reader, Span object);
extern Span json_string(JsonReader *reader, const char *what);
extern Span json_scalar(JsonReader *reader, const char *what);
extern Span json_raw(JsonReader *reader);
extern Span json_unquote(Span token);
extern Span json_text(Span json);
extern Span json_member(Span json, const char *name);

static inline JsonTokenType
json_token(const JsonReader *reader)
{
	return reader->lex.token_type;
}

#endif
