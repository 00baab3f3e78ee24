/*
 * source_tables.h
 *		The stored record of a source's tables.
 *
 * Whoever writes it holds STREAM_LOCK_RECORD.  Sightings are the exception:
 * the follower adds them with no lock.
 */
#ifndef REPLAPPLY_CATALOG_SOURCE_TABLES_H
#define REPLAPPLY_CATALOG_SOURCE_TABLES_H

#include "id_map.h"
#include "catalog/text_array.h"

/* What a record holds besides its tables. */
typedef struct RecordHeader
{
	bool exists;
	List *scopes; /* marks of what would publish a table that is created now */
	XLogRecPtr read_at;
} RecordHeader;

/* A table that is stale, missing, gone or blocked, or whose load has failed. */
typedef struct TableFinding
{
	Oid oid;			/* at the source */
	const char *source; /* its name there, quoted */
	Oid target;
	const char *state;
	const char *reason;
} TableFinding;

/* source_tables.c */
extern List *source_tables_read(const char *stream);
extern List *source_tables_named(const char *stream, TableName name);
extern RecordedTable *source_table_find(const char *stream, TableName name,
										Oid oid);
extern bool source_tables_equal(const RecordedTable *a, const RecordedTable *b);
extern void source_tables_write(const char *stream, const List *tables);
extern void source_tables_delete(const char *stream, const List *oids);
extern RecordHeader record_header_read(const char *stream);
extern void record_header_write(const char *stream, const List *scopes,
								XLogRecPtr read_at);

/* table_states.c */
extern List *source_tables_targets(const char *stream, int verdicts);
extern List *source_tables_findings(const char *stream);
extern void source_tables_note_loaded(const char *stream, const List *relids);
extern bool source_tables_were_in_use(const char *stream, Oid relid);
extern void source_tables_replace(const char *stream, const List *targets,
								  const List *kept, XLogRecPtr boundary);
extern void source_tables_unverify(const char *stream, Oid relid);
extern void source_tables_note_differing(const char *stream, const List *relids);
extern void source_tables_note_unloaded(const char *stream, const List *relids,
										XLogRecPtr since);
extern void source_tables_forget_positions(const char *stream);
extern void source_tables_forget(const char *stream);
extern IdMap target_write_counts(const char *stream);

/* sightings.c */
extern void sighting_add(const char *stream, const Sighting *sighting);
extern List *sightings_read(const char *stream);
extern List *sightings_of_kind(const char *stream, SightingKind kind);
extern List *sightings_named(const char *stream, SightingKind kind,
							 TableName name);
extern void sightings_delete(const char *stream, XLogRecPtr up_to,
							 const List *except_xids);
extern List *source_tables_of_siblings(const char *stream);

#endif
