/*
 * admit.h
 *		Admit: let the changes that are new into the window. Knows no table.
 */
#ifndef REPLAPPLY_ADMIT_ADMIT_H
#define REPLAPPLY_ADMIT_ADMIT_H

#include "admit/window.h"
#include "catalog/bookmark.h"
#include "catalog/stream.h"
#include "id_map.h"
#include "outcome.h"

typedef struct Admission
{
	/* Constant. */
	const Stream *stream;
	const char *partition; /* empty where the stream has none */
	Window *window;
	bool follows;  /* our own connection brings the changes */
	bool explains; /* they are to be reported on, and undone */

	Bookmark *bookmark;	  /* locked when first needed */
	OutcomeCounts counts; /* of the changes that were not admitted */
	int64 unpositioned;	  /* of those that were, how many had no position */
	int64 nchanges;
	List *reported;				/* every change, when explaining */
	List *awaiting_commit;		/* a transaction whose position comes last */
	const char *deleted_values; /* as in a Bookmark, if there is none */
	bool rechecks_are_due;		/* see admit_take_rechecks() */

	/* To tell a repeated position from one that is out of order. */
	Position position_before; /* where the partition stood before this call */
	IdMap new_positions; /* that this call moved to; for an offset, its Span */

	/* The message being read. */
	Position message_offset; /* if it came from a queue */
	Position message_lsn;	 /* if the caller gave the slot's LSN for it */
	bool lsn_is_taken;		 /* by a COMMIT in it */
	bool is_repeated;		 /* its offset has been applied */
} Admission;

/* admit.c */
extern Admission *admission_create(const Stream *stream, const char *partition,
								   bool follows, bool explains);
extern Bookmark *admission_bookmark(Admission *admission);
extern void admit_only_after(Admission *admission, Position position);
extern void admit_message(Admission *admission, Span message, Position label);
extern void admit(Admission *admission, Change *change);
extern bool admit_take_rechecks(Admission *admission);
extern void admit_finish(Admission *admission);

/* order.c */
extern bool check_order(const Admission *admission, const Bookmark *bookmark,
						Position position);
extern bool take_position(Admission *admission, const Bookmark *bookmark,
						  const Change *change);
extern void check_position_kind(const Admission *admission, Position stored,
								Position position);
extern void take_offset(Admission *admission, Position offset, Span message);
extern void check_commit_time(const Admission *admission,
							  const Change *repeated);
extern uint32 digest_with(const Admission *admission, const Bookmark *bookmark,
						  const Change *change);
extern bool completes_position(const Bookmark *bookmark, const Change *change);

/* key_change.c */
extern bool join_key_change(Admission *admission, Change *change);
extern void keep_deleted_values(Admission *admission, const Change *delete,
								const char *values);

/* held_truncates.c */
extern void hold_truncates(Window *window, Bookmark *bookmark);
extern List *resume_truncates(Bookmark *bookmark, int64 record);

#endif
