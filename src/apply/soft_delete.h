/*
 * soft_delete.h
 *		The writes of a table whose deletes only set its deleted_column.
 */
#ifndef REPLAPPLY_APPLY_SOFT_DELETE_H
#define REPLAPPLY_APPLY_SOFT_DELETE_H

#include "storage/write.h"

extern WriteResult soft_delete(Target *target, const Found *found,
							   const Change *change, Row *row);
extern WriteResult insert_or_revive(Target *target, Row *row, const Row *probed);
extern bool free_deleted_key(Target *target, const Found *found, const Row *row);

#endif
