/*
 * pending.h
 *		Bookkeeping that is kept in memory until the transaction commits.
 */
#ifndef REPLAPPLY_CATALOG_PENDING_H
#define REPLAPPLY_CATALOG_PENDING_H

typedef struct PendingKind
{
	Size size;
	/* Store the entry in our tables, and leave it with nothing to store. */
	void (*flush)(const char *stream, uint64 id, void *entry);
	bool only_at_commit; /* it cannot be undone */
} PendingKind;

extern void pending_init(void);
extern void *pending_modify(const PendingKind *kind, const char *stream,
							uint64 id);
extern const void *pending_peek(const PendingKind *kind, const char *stream,
								uint64 id);
extern void pending_flush(void);

#endif
