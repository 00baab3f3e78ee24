/*
 * window.c
 *		The admitted changes that wait to be applied together.
 */
#include "postgres.h"

#include "admit/window.h"

#define FIRST_CAPACITY 64

/* Make an empty window in the current memory context. */
Window *
window_create(void)
{
	return palloc_copy((
		Window){GenerationContextCreate(CurrentMemoryContext, "replapply window",
										0, ALLOCSET_DEFAULT_INITSIZE,
										WINDOW_BYTES / 16),
				palloc(FIRST_CAPACITY * sizeof(Change *)),
				.capacity = FIRST_CAPACITY});
}

/* Append a change, which must last until the window is reset. */
void
window_add(Window *window, Change *change)
{
	Assert(change->kind < CHANGE_BEGIN || change->kind == CHANGE_COMMIT);
	if (window->length == window->capacity)
	{
		window->capacity *= 2;
		window->changes =
			repalloc(window->changes, window->capacity * sizeof(Change *));
	}
	window->changes[window->length++] = change;
	window->open_changes =
		change_awaits_commit(change) ? window->open_changes + 1 : 0;
}

/* Empty the window, and free its changes, once it has been applied. */
void
window_reset(Window *window)
{
	window->length = 0;
	MemoryContextReset(window->context);
}
