/*
 * attachment.h
 *		Whether this database follows the source of a stream.
 */
#ifndef REPLAPPLY_CATALOG_ATTACHMENT_H
#define REPLAPPLY_CATALOG_ATTACHMENT_H

#include "nodes/pg_list.h"

typedef struct AttachmentState
{
	bool attached;
	bool started;
	char *last_error; /* NULL if there is none */
} AttachmentState;

extern AttachmentState attachment_read(const char *stream);
extern List *attachments_started(void);
extern void attachment_store(const char *stream);
extern void attachment_set_started(const char *stream, bool started);
extern void attachment_set_error(const char *stream, const char *error);
extern void attachment_delete(const char *stream);

#endif
