/*
 * window.h
 *		The admitted changes that wait to be applied together.
 */
#ifndef REPLAPPLY_ADMIT_WINDOW_H
#define REPLAPPLY_ADMIT_WINDOW_H

#include "change.h"

#define WINDOW_BYTES ((Size) 1024 * 1024)

/* Row changes in order, with a COMMIT after each source transaction. */
typedef struct Window
{
	MemoryContext context; /* holds the changes and their messages */
	Change **changes;
	int length;
	int capacity;
	int64 open_changes; /* since the last COMMIT, in earlier windows too */
} Window;

extern Window *window_create(void);
extern void window_add(Window *window, Change *change);
extern void window_remove(Window *window,
						  bool (*removes)(void *arg, const Change *change),
						  void *arg);
extern void window_reset(Window *window);

static inline Size
window_size(const Window *window)
{
	return MemoryContextMemAllocated(window->context, true);
}

static inline bool
change_is_standalone(const Change *change)
{
	return (change->flags & CHANGE_STANDALONE) != 0;
}

/* Does the change's source transaction go on after it? */
static inline bool
change_awaits_commit(const Change *change)
{
	return change->kind != CHANGE_COMMIT && !change_is_standalone(change);
}

/* The change that was admitted last; NULL if the window is empty. */
static inline Change *
window_last(const Window *window)
{
	return window->length > 0 ? window->changes[window->length - 1] : NULL;
}

#endif
