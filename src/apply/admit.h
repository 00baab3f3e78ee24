/*
 * admit.h
 *		What the files of admission share.
 */
#ifndef REPLAPPLY_APPLY_ADMIT_H
#define REPLAPPLY_APPLY_ADMIT_H

#include "apply/session.h"

/* order.c */
extern bool is_behind(Position stored, Position position);
extern bool check_order(const Session *session, const Bookmark *bookmark,
						Position position);
extern bool take_position(Session *session, const Bookmark *bookmark,
						  const Change *change);
extern void check_commit_time(const Session *session, const Change *repeated);
extern void follow_digest(const Session *session, Bookmark *bookmark,
						  const Change *change);
extern bool completes_position(const Bookmark *bookmark, const Change *change);

/* held_truncates.c */
extern void hold_truncates(Session *session, Bookmark *bookmark);
extern void resume_truncates(Session *session, Bookmark *bookmark);

static inline bool
has_offsets(const Session *session)
{
	return session->message_offset.kind != POSITION_NONE;
}

#endif
