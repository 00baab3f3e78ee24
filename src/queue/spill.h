/*
 * spill.h
 *		Changes that are settled together, in memory or in a temporary file.
 */
#ifndef REPLAPPLY_QUEUE_SPILL_H
#define REPLAPPLY_QUEUE_SPILL_H

#include "admit/window.h"

/* Admitted row changes that have left the window before being applied. */
typedef struct Spill
{
	MemoryContext context; /* of the block that was read last */
	struct BufFile *file;
	Size change_size;
	int nchanges;
	bool standalone; /* they are in no source transaction */
} Spill;

/*
 * Consecutive row changes whose deferred checks run together: those of one
 * source transaction, or those between two.
 */
typedef struct ChangeGroup
{
	Change **changes; /* NULL if they are in the spill */
	Spill *spill;
	int count;
	Change *commit; /* that ends them, if any */
	bool goes_on;	/* their transaction does, beyond them */
} ChangeGroup;

typedef void (*BlockVisitor)(void *arg, Change **changes, int count);

extern Spill *spill_create(MemoryContext parent, Size change_size,
						   bool standalone);
extern void spill_write(Spill *spill, Change **changes, int count);
extern void spill_drop(Spill *spill);
extern void group_visit(const ChangeGroup *group, BlockVisitor visit, void *arg);

#endif
