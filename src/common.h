/*
 * common.h
 *		Loops over lists, and short-lived memory, for every folder.
 */
#ifndef REPLAPPLY_COMMON_H
#define REPLAPPLY_COMMON_H

#include "nodes/pg_list.h"
#include "utils/memutils.h"

/*
 * The server has these from 17 on.  The outer loop only declares the variable.
 */
#ifndef foreach_ptr
/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations */
#define foreach_item(declaration, var, list, get) \
	for (bool var##__once = true; var##__once;) \
		for (declaration = 0; var##__once; var##__once = false) \
			for (ForEachState var##__state = {(list), 0}; \
				 var##__state.i < list_length(var##__state.l) && \
				 ((var) = get(var##__state.l, var##__state.i), true); var##__state.i++)
/* clang-format on */
#define foreach_ptr(type, var, list) \
	foreach_item(type *var, var, list, list_nth)
/* NOLINTEND(bugprone-macro-parentheses) */
#define foreach_oid(var, list) foreach_item(Oid var, var, list, list_nth_oid)
#endif

/* Append to a list that must last as long as the given context. */
static inline List *
lappend_in(MemoryContext context, List *list, void *item)
{
	MemoryContext previous = MemoryContextSwitchTo(context);

	list = lappend(list, item);
	MemoryContextSwitchTo(previous);
	return list;
}

/* Copy a struct, such as a compound literal, into the current memory context. */
#define palloc_copy(...) \
	memcpy(palloc(sizeof(__VA_ARGS__)), &(__VA_ARGS__), sizeof(__VA_ARGS__))

/* Make a memory context.  Its name must be a literal. */
#define context_create(parent, name) \
	AllocSetContextCreate(parent, name, ALLOCSET_DEFAULT_SIZES)

/*
 * Switch to a new child of the current context, until scratch_end() deletes it.
 */
#define scratch_begin(name) \
	(void) MemoryContextSwitchTo(context_create(CurrentMemoryContext, name))

static inline void
scratch_end(void)
{
	MemoryContextDelete(MemoryContextSwitchTo(CurrentMemoryContext->parent));
}

#endif
