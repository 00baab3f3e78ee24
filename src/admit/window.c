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

/*
 * Take out the changes for which removes returns true, keeping the others in
 * order.
 */
void
window_remove(Window *window, bool (*removes)(void *arg, const Change *change),
			  void *arg)
{
	int64 first_open = window->length - window->open_changes;
	int kept = 0;

	for (int i = 0; i < window->length; i++)
	{
		if (!removes(arg, window->changes[i]))
			window->changes[kept++] = window->changes[i];
		else if (i >= first_open)
			window->open_changes--;
	}
	window->length = kept;
}

/* Empty the window, and free its changes, once it has been applied. */
void
window_reset(Window *window)
{
	window->length = 0;
	MemoryContextReset(window->context);
}
