/*
 * site.h
 *		The name of this database among the sites that write a table.
 */
#ifndef REPLAPPLY_CATALOG_SITE_H
#define REPLAPPLY_CATALOG_SITE_H

#include "change.h"

#define MAX_SITE_BYTES 32

extern const char *site_name(void);
extern Span site_require(void);
extern char *site_normal_name(const char *given);
extern void site_set(const char *given);

static inline bool
is_site_character(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_' ||
		   c == '-' || c == '.';
}

#endif
