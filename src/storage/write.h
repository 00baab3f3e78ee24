/*
 * write.h
 *		Write the rows of a target table.
 *
 * Outside this folder, only apply/ includes this.
 */
#ifndef REPLAPPLY_STORAGE_WRITE_H
#define REPLAPPLY_STORAGE_WRITE_H

#include "storage/storage.h"

typedef enum WriteResult
{
	WRITE_DONE,
	WRITE_SUPPRESSED, /* by a trigger */
	WRITE_RETRY		  /* another transaction was faster; nothing was written */
} WriteResult;

/* write.c */
extern WriteResult target_insert(Target *target, Row *row, const Row *probed);
extern WriteResult target_update(Target *target, const Found *found, Row *row);
extern WriteResult target_overwrite(Target *target, const Found *found,
									Row *row);
extern WriteResult target_delete(Target *target, const Found *found);
extern WriteResult require_written(const Target *target, WriteResult result);

/* A table that a TRUNCATE names, and the change that does so. */
typedef struct Truncation
{
	Oid relid;
	const Change *change; /* it lasts as long as the workspace */
} Truncation;

/* truncate.c */
extern void truncate_tables(Workspace *ws, List *named, bool restart_identity);

/* buffer.c */
extern void write_buffer_begin(Workspace *ws);
extern void write_buffer_set_reordered(Workspace *ws, bool is_reordered);
extern void write_buffer_call_after_flush(Workspace *ws,
										  void (*call)(void *arg), void *arg);
extern void write_buffer_flush(Workspace *ws);
extern void write_buffer_note_collision(void);
extern bool write_buffer_takes_chances(const Workspace *ws);

#endif
