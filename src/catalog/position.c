/*
 * position.c
 *		Read, print and compare positions.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/pg_lsn.h"

#include "catalog/position.h"

#define HALF_DIGITS 19

static const char *const kind_names[] = {"none", "LSN", "integer", "offset",
										 "number"};

/* Make a position of an LSN, or of a number that has at most 19 digits. */
Position
position_of_number(PositionKind kind, uint64 number)
{
	return (Position){kind, 0, number};
}

/* Read an LSN from its text; InvalidXLogRecPtr for NULL. */
XLogRecPtr
lsn_from_text(const char *text)
{
	return text ? DatumGetLSN(
					  DirectFunctionCall1(pg_lsn_in, CStringGetDatum(text))) :
				  InvalidXLogRecPtr;
}

static bool
parse_digits(Span text, Position *position)
{
	while (text.len > 1 && text.data[0] == '0')
		text = (Span){text.data + 1, text.len - 1};
	if (text.len == 0 || text.len > 2 * HALF_DIGITS)
		return false;

	for (int i = 0; i < text.len; i++)
	{
		uint64 *half =
			text.len - i > HALF_DIGITS ? &position->high : &position->low;

		if (!isdigit((unsigned char) text.data[i]))
			return false;
		*half = *half * 10 + (text.data[i] - '0');
	}
	return true;
}

/* Read an LSN, or an integer that is to be of the given kind. */
Position
position_parse(Span text, PositionKind integer_kind)
{
	Position position = {integer_kind, 0, 0};

	while (text.len > 0 && isspace((unsigned char) text.data[0]))
		text = (Span){text.data + 1, text.len - 1};
	while (text.len > 0 && isspace((unsigned char) text.data[text.len - 1]))
		text.len--;

	if (text.len > 0 && memchr(text.data, '/', text.len))
		return position_of_number(POSITION_LSN,
								  lsn_from_text(span_cstring(text)));
	if (!parse_digits(text, &position))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid position \"%s\"", span_cstring(text)),
				errhint("A position is an LSN, such as 0/16B3748, or an integer that is not negative and has at most %d digits.",
						2 * HALF_DIGITS));
	return position;
}

/* Print a position.  Returns NULL for POSITION_NONE. */
char *
position_text(Position position)
{
	if (position.kind == POSITION_NONE)
		return NULL;
	if (position.kind == POSITION_LSN)
		return psprintf("%X/%X", LSN_FORMAT_ARGS(position.low));
	if (position.high == 0)
		return psprintf(UINT64_FORMAT, position.low);
	return psprintf("%llu%0*llu", (unsigned long long) position.high,
					HALF_DIGITS, (unsigned long long) position.low);
}

/* Return the name of a kind of position, as it is stored. */
const char *
position_kind_name(PositionKind kind)
{
	return kind_names[kind];
}

/* Find the kind of position that has that name, or raise an error. */
PositionKind
position_kind_named(const char *name)
{
	for (int kind = 0; kind < (int) lengthof(kind_names); kind++)
		if (strcmp(name, kind_names[kind]) == 0)
			return kind;
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("unrecognized kind of position \"%s\"", name));
}

/*
 * Can two positions be compared?  Their kinds must be the same, except that
 * POSITION_NUMBER matches any kind of integer.
 */
bool
position_comparable(Position a, Position b)
{
	if (a.kind == POSITION_NONE || b.kind == POSITION_NONE)
		return false;
	if (a.kind == POSITION_LSN || b.kind == POSITION_LSN)
		return a.kind == b.kind;
	return a.kind == b.kind || a.kind == POSITION_NUMBER ||
		   b.kind == POSITION_NUMBER;
}

/* Order two comparable positions, as strcmp() does. */
int
position_compare(Position a, Position b)
{
	if (a.high != b.high)
		return a.high < b.high ? -1 : 1;
	if (a.low != b.low)
		return a.low < b.low ? -1 : 1;
	return 0;
}
