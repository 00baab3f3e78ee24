/*
 * stream.h
 *		Store streams, cache them with their tables' options, and check rights.
 */
#ifndef REPLAPPLY_CATALOG_STREAM_H
#define REPLAPPLY_CATALOG_STREAM_H

#include "catalog/stream_lock.h"
#include "catalog/table_options.h"

#define DEFAULT_STREAM "default"

/* Read-only, and valid until the transaction ends. */
typedef struct Stream
{
	char *name;
	Oid owner;
	List *grantees;
	Options options;
	TableOptions *tables; /* by relid: what is set for each, merged */
	int ntables;
	List *renamed;	 /* the tables that have a "source" */
	bool has_queued; /* on_error has been 'queue', so its queue may have rows */
	bool links_members; /* its source is another member; see sites/ */
} Stream;

extern const Stream *stream_find(const char *name);
extern const Stream *stream_get(const char *name);
extern void stream_table_options(const Stream *stream, Oid relid,
								 Options *options);
extern void shared_table_options(Oid relid, Options *options);
extern char *two_way_writer(Oid relid);
extern void stream_store(const char *name, Oid owner, const char *removed,
						 const char *added);
extern void stream_set_grant(const Stream *stream, Oid role, bool granted);
extern void stream_set_slot(const char *name, const char *slot);
extern void stream_delete(const char *name);
extern List *stream_names(void);
extern List *stream_known_tables(const Stream *stream);
extern void stream_require_use_by(const Stream *stream, Oid role);
extern void stream_require_use(const Stream *stream);
extern void stream_require_owner(const Stream *stream);
extern bool table_is_shared(Oid relid, const char *stream);

/* The name of the stream's slot; NULL unless it has, or is given, a source. */
static inline char *
stream_slot(const Stream *stream)
{
	return option_text(&stream->options, OPT_SLOT);
}

/* Does the stream alter its targets as its source's tables are altered? */
static inline bool
stream_applies_ddl(const Stream *stream)
{
	return option_choice(&stream->options, OPT_SCHEMA_CHANGES) == CHOICE_APPLY &&
		   stream->options.value[OPT_CONNINFO];
}

/* Does it tell columns apart by their numbers?  See source/placing.c. */
static inline bool
stream_places_values(const Stream *stream)
{
	return stream_applies_ddl(stream) ||
		   option_bool(&stream->options, OPT_TWO_WAY);
}

#endif
