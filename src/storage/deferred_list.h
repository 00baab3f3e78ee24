/*
 * deferred_list.h
 *		Where deferred checks and triggers wait, in bounded memory.
 */
#ifndef REPLAPPLY_STORAGE_DEFERRED_LIST_H
#define REPLAPPLY_STORAGE_DEFERRED_LIST_H

#include "storage/itemptr.h"

#include "change.h"
#include "storage/workspace.h"

/* What is left to do about one write. */
typedef struct Deferred
{
	int64 change_number;
	Oid relid;
	Oid filenode; /* that the TIDs point into */
	Oid index;	  /* to recheck; InvalidOid to fire triggers */
	Oid trigger;  /* the one to fire; InvalidOid for all that are deferrable */
	Oid caller;
	TransactionId writer; /* set only for a nested write */
	ChangeKind kind;
	ItemPointerData old_tid;
	ItemPointerData new_tid;
} Deferred;

extern void deferred_list_append(DeferredList *list, const Deferred *item);
extern Deferred deferred_list_take(DeferredList *list);
extern void deferred_list_release(DeferredList *list);

#endif
