/*
 * position.h
 *		Read, print and compare positions.
 */
#ifndef REPLAPPLY_CATALOG_POSITION_H
#define REPLAPPLY_CATALOG_POSITION_H

#include "change.h"

extern Position position_of_number(PositionKind kind, uint64 number);
extern Position position_parse(Span text, PositionKind integer_kind);
extern char *position_text(Position position);
extern const char *position_kind_name(PositionKind kind);
extern PositionKind position_kind_named(const char *name);
extern bool position_comparable(Position a, Position b);
extern int position_compare(Position a, Position b);

#endif
