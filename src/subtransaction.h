/*
 * subtransaction.h
 *		Catch an error, undoing the work that raised it.
 */
#ifndef REPLAPPLY_SUBTRANSACTION_H
#define REPLAPPLY_SUBTRANSACTION_H

extern ErrorData *try_in_subtransaction(void (*work)(void *arg), void *arg);
extern void run_and_roll_back(void (*work)(void *arg), void *arg);
extern ErrorData *error_copy_to(MemoryContext context, ErrorData *error);
extern bool error_is_transient(const ErrorData *error);

#endif
