/*
 * time_text.c
 *		Tell from a time's text which settings it was printed under.
 *
 * An output plugin prints with the settings of the session that reads the
 * slot, and does not send them. The text may also be that of an array, a range
 * or a composite value.
 */
#include "postgres.h"

#include "format/time_text.h"

#define DIGITS "0123456789"

static inline bool
is_capital(char c)
{
	return c >= 'A' && c <= 'Z';
}

static inline bool
separates_date(char c)
{
	return c == '/' || c == '.' || c == '-';
}

/*
 * Does the text hold a date like 04/03/2024, whose order only DateStyle tells?
 */
bool
has_unordered_date(const char *text)
{
	bool continues = false; /* a date, a time or a zone */

	for (const char *start = text; *start; start++)
	{
		const char *next = start;
		int fields = 0;

		for (; !continues && fields < 2 && is_digit(*next); fields++)
		{
			next += is_digit(next[1]) ? 2 : 1;
			if (!separates_date(*next++))
				break;
		}
		if (fields == 2 && is_digit(*next))
			return true;
		continues = is_digit(*start) || separates_date(*start) ||
					*start == ':' || *start == '+';
	}
	return false;
}

/*
 * Count the zones that a DateStyle other than ISO has abbreviated, as in
 * "Wed Feb 19 20:00:00 2031 CST" and "02/19/2031 20:00:00 CST".
 */
int
count_zone_abbreviations(const char *text)
{
	int count = 0;

	/* A timestamp in ISO style has one space. */
	if (strchr(text, ' ') == strrchr(text, ' '))
		return 0;
	for (const char *colon = strchr(text, ':'); colon;
		 colon = strchr(colon + 1, ':'))
	{
		const char *next = colon + 1 + strspn(colon + 1, DIGITS ".");
		const char *year_end;

		if (*next++ != ' ' || colon - text < (int) strlen("/2031 20:00"))
			continue;
		year_end = next + strspn(next, DIGITS);
		if (year_end - next >= 4 && *year_end == ' ')
			next = year_end + 1;
		else if (strspn(colon - strlen("2031 20:00"), DIGITS) != 4)
			continue;

		/* No zone has a name as short as BC. */
		count += is_capital(next[0]) && isalpha((unsigned char) next[1]) &&
				 isalpha((unsigned char) next[2]);
	}
	return count;
}

/* Is the text one timestamp with an offset, like "2031-02-19 20:00:00+08"? */
bool
is_iso_with_offset(const char *text)
{
	size_t year = strspn(text, DIGITS);
	const char *time = year >= 4 && text[year] == '-' ? strchr(text, ':') : NULL;
	const char *zone = time ? time + strspn(time, DIGITS ":. ") : "";

	return *zone == '+' || *zone == '-' || strcmp(zone, "Z") == 0;
}

/*
 * Does the text hold an interval like "-3 4:00:00"? Only IntervalStyle
 * sql_standard prints that, and there the sign applies to the hours too.
 */
bool
has_sql_standard_interval(const char *text)
{
	for (const char *sign = strchr(text, '-'); sign;
		 sign = strchr(sign + 1, '-'))
	{
		const char *gap = sign + 1 + strspn(sign + 1, DIGITS);

		if ((sign == text || !is_digit(sign[-1])) && is_digit(sign[1]) &&
			*gap == ' ' && is_digit(gap[1]) &&
			gap[1 + strspn(gap + 1, DIGITS)] == ':')
			return true;
	}
	return false;
}
