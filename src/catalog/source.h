/*
 * source.h
 *		What is stored of a stream's PostgreSQL source, and whether this
 *		database follows it.
 */
#ifndef REPLAPPLY_CATALOG_SOURCE_H
#define REPLAPPLY_CATALOG_SOURCE_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

/* All of it is NULL or 0 if the stream has never had a source. */
typedef struct StoredSource
{
	const char *system_id;
	const char *publications; /* their OIDs at the source */
	const char *owned_slot;	  /* one that we made, and so must drop */
	const char *timeline;	  /* that the position was taken from */
	bool was_standby;
	const char *divergence_message; /* see source/history.c */
	const char *divergence_detail;
	XLogRecPtr loaded_until; /* the greatest boundary of any table */
} StoredSource;

/* source.c */
extern StoredSource source_read(const char *stream);
extern List *source_owned_slots(void);
extern char *source_slot_user(const char *system_id, const char *slot,
							  const char *except);
extern void source_store(const char *stream, const char *system_id,
						 const char *publications, const char *owned_slot);
extern void source_set_timeline(const char *stream, const char *timeline,
								bool is_standby);
extern bool source_set_divergence(const char *stream, const char *message,
								  const char *detail);
extern char *source_site(const char *stream);
extern void source_set_site(const char *stream, const char *site);
extern void source_forget_history(const char *stream);

typedef struct AttachmentState
{
	bool attached;
	bool started;
	char *last_error; /* NULL if there is none */
} AttachmentState;

/* attachment.c */
extern AttachmentState attachment_read(const char *stream);
extern List *attachments_started(void);
extern void attachment_store(const char *stream);
extern void attachment_set_started(const char *stream, bool started);
extern void attachment_set_error(const char *stream, const char *error);
extern void attachment_delete(const char *stream);

#endif
