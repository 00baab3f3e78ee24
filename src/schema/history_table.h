/*
 * history_table.h
 *		Create a history table, and keep it in step with DDL on its target.
 */
#ifndef REPLAPPLY_SCHEMA_HISTORY_TABLE_H
#define REPLAPPLY_SCHEMA_HISTORY_TABLE_H

#include "nodes/parsenodes.h"

/* history_table.c */
extern Oid history_table_create(Oid relid);
extern void history_table_fit(Oid relid, Oid table,
							  const AlterTableStmt *statement);
extern void history_table_rename(Oid table, const char *from, const char *to);
extern void history_table_retire(Oid table, const char *name);

/* history_ddl.c */
extern void history_before_ddl(Node *statement);
extern void history_after_ddl(Node *statement);

#endif
