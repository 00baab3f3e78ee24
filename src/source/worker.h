/*
 * worker.h
 *		The background worker that follows a started stream.
 */
#ifndef REPLAPPLY_SOURCE_WORKER_H
#define REPLAPPLY_SOURCE_WORKER_H

#include "postmaster/bgworker.h"

extern bool library_is_preloaded;

/* worker.c */
extern void worker_start(const char *stream);
extern void worker_pause(const char *stream);
extern void describe_worker(BackgroundWorker *description, const char *function,
							const char *name, Oid database);

/* launcher.c */
extern void launcher_register(void);

#endif
