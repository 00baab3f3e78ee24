/*
 * release.h
 *		Whether the extension's SQL objects are those of this library.
 */
#ifndef REPLAPPLY_CATALOG_RELEASE_H
#define REPLAPPLY_CATALOG_RELEASE_H

extern const char *const library_version;

extern void release_require_current(void);

#endif
