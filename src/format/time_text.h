/*
 * time_text.h
 *		Tell from a time's text which settings it was printed under.
 */
#ifndef REPLAPPLY_FORMAT_TIME_TEXT_H
#define REPLAPPLY_FORMAT_TIME_TEXT_H

extern bool has_unordered_date(const char *text);
extern int count_zone_abbreviations(const char *text);
extern bool is_iso_with_offset(const char *text);
extern bool has_sql_standard_interval(const char *text);

static inline bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

#endif
