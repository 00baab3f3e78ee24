/*
 * extension.h
 *		The extension as it is installed in this database.
 */
#ifndef REPLAPPLY_CATALOG_EXTENSION_H
#define REPLAPPLY_CATALOG_EXTENSION_H

/* The schema of our own tables. */
#define PRIVATE_SCHEMA "replapply"

extern const char *const library_version;

extern void extension_init(void);
extern bool extension_exists(void);
extern Oid extension_owner(void);
extern Oid extension_schema(void);
extern Oid extension_private_schema(void);
extern bool extension_is_current(void);
extern void extension_require_current(void);
extern void extension_invalidate(void);
extern uint64 invalidation_count(void);
extern uint64 invalidation_count_seen(void);

#endif
