/*
 * position.h
 *		Read, print and compare positions.
 */
#ifndef REPLAPPLY_CATALOG_POSITION_H
#define REPLAPPLY_CATALOG_POSITION_H

#include "access/xlogdefs.h"

#include "change.h"

extern Position position_of_number(PositionKind kind, uint64 number);
extern XLogRecPtr lsn_from_text(const char *text);
extern Position position_parse(Span text, PositionKind integer_kind);
extern char *position_text(Position position);
extern const char *position_kind_name(PositionKind kind);
extern PositionKind position_kind_named(const char *name);
extern bool position_comparable(Position a, Position b);
extern int position_compare(Position a, Position b);

/* Is the position at or before the boundary?  Not if they cannot be compared. */
static inline bool
position_is_covered(Position position, Position boundary)
{
	return position_comparable(position, boundary) &&
		   position_compare(position, boundary) <= 0;
}

#endif
