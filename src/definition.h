/*
 * definition.h
 *		What the DDL of a table or an enum would say, as a list of items.
 *
 * OIDs and column numbers are those of the server that was described, except
 * where a member is named for the target.
 */
#ifndef REPLAPPLY_DEFINITION_H
#define REPLAPPLY_DEFINITION_H

#include "nodes/bitmapset.h"

#include "recorded_table.h"

/* What has been dropped at the source, and is kept here, has a name like this. */
#define KEPT_PREFIX "repl_kept"

static inline bool
name_is_kept(const char *name)
{
	return name && strncmp(name, KEPT_PREFIX "_", sizeof(KEPT_PREFIX)) == 0;
}

/* The letters are stored, and schema/describe.c's SQL has them too. */
typedef enum ItemKind
{
	/* The id is a column's number. */
	ITEM_COLUMN = 'c', /* signature: the OIDs and typmod that its text means */
	ITEM_GENERATED = 'g', /* signature: the OID of its expression */
	ITEM_DEFAULT = 'd',	  /* if serial: its sequence's name and options */
	ITEM_NOT_NULL = 'n',
	ITEM_IDENTITY = 'a', /* its sequence's name and options; signature: when */

	/* The id is an OID. */
	ITEM_CONSTRAINT = 'k', /* signature: what can be altered in it */
	ITEM_INDEX = 'i', /* text: from USING on; signature: UNIQUE, or empty */
	ITEM_LABEL = 'l',

	/* The id is 0. */
	ITEM_REPLICA_IDENTITY = 'r', /* name and signature: any index and its key */
	ITEM_PARTITION_KEY = 'p',
	ITEM_BOUND = 'b'
} ItemKind;

/* No string is NULL, except for missing_value. */
typedef struct DdlItem
{
	ItemKind kind;
	Oid id;
	const char *name;
	const char *text; /* as DDL has it */
	const char *signature;
	bool is_key;	   /* changes may identify their rows by this index */
	bool is_pending;   /* the target may or may not have it yet */
	int target_number; /* of a column; 0 if the target lacks it */

	/* Not stored. */
	Bitmapset *columns;		   /* that it depends on */
	const char *missing_value; /* what the rows older than a column hold */
} DdlItem;

/* The relkinds of tables, and the typtype of enums. */
typedef enum DefinitionKind
{
	DEFINITION_TABLE = 'r',
	DEFINITION_PARTITIONED = 'p',
	DEFINITION_ENUM = 'e'
} DefinitionKind;

typedef struct Definition
{
	TableName name;
	Oid oid;
	DefinitionKind kind;
	Oid parent;				 /* of a partition */
	const char *fingerprint; /* differs after any DDL that bears on it */
	List *items;

	/* Of one that the target has been brought to. */
	Oid target;			 /* a table's own; an enum is found by its name */
	Oid numbered_target; /* differs after a restore, which renumbers columns */
	XLogRecPtr changed_at; /* of the reading that last showed it changed */
	bool is_open;		   /* something is still to be done about it */
	bool is_blocked;

	/* Of one that has just been read. */
	bool has_items;
	bool is_published; /* its rows are, or it is needed for those that are */
	bool is_empty;	   /* known to be */
	List *enums;	   /* the OIDs of those that its columns use */
} Definition;

/* The fingerprint of a table that is left as it was when it was last published. */
#define DORMANT ""

static inline bool
definition_is_dormant(const Definition *definition)
{
	return definition && definition->fingerprint[0] == '\0';
}

static inline bool
item_is_of_column(const DdlItem *item)
{
	return item->kind == ITEM_COLUMN || item->kind == ITEM_GENERATED ||
		   item->kind == ITEM_DEFAULT || item->kind == ITEM_NOT_NULL ||
		   item->kind == ITEM_IDENTITY;
}

/* Find an item, or return NULL. */
static inline const DdlItem *
item_find(const Definition *definition, ItemKind kind, Oid id)
{
	foreach_ptr (const DdlItem, item, definition ? definition->items : NIL)
		if (item->kind == kind && item->id == id)
			return item;
	return NULL;
}

/* Find an item by its name, or return NULL. */
static inline const DdlItem *
item_named(const Definition *definition, ItemKind kind, const char *name)
{
	foreach_ptr (const DdlItem, item, definition ? definition->items : NIL)
		if (item->kind == kind && strcmp(item->name, name) == 0)
			return item;
	return NULL;
}

#endif
