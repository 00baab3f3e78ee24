/*
 * origin.h
 *		Tag what a two-way stream writes with a replication origin.
 */
#ifndef REPLAPPLY_CATALOG_ORIGIN_H
#define REPLAPPLY_CATALOG_ORIGIN_H

#define ORIGIN_PREFIX "replapply_"

extern void origin_init(void);
extern void origin_begin_writes(const char *stream, const char *partition,
								bool two_way);
extern void origin_end_writes(void);
extern bool origin_is_set(void);
extern void origin_excuse_writes(void (*write)(void));
extern void origin_drop_all(const char *stream);

#endif
