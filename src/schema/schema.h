/*
 * schema.h
 *		Make the DDL that takes a target from one definition to another, and run it.
 *
 * A plan compares three things: what the source had, what it has, and what the
 * target has.  So it holds only what has changed at the source, less whatever
 * has been done here already, by whomever.
 */
#ifndef REPLAPPLY_SCHEMA_SCHEMA_H
#define REPLAPPLY_SCHEMA_SCHEMA_H

#include "catalog/definitions.h"
#include "catalog/sql.h"
#include "catalog/stream.h"
#include "catalog/table_load.h"

/* What may become of the rows here, if they don't fit and a load is to follow. */
typedef enum Force
{
	FORCE_NONE,
	FORCE_NULLING, /* a column whose type changes loses its values */
	FORCE_EMPTYING /* the table loses its rows */
} Force;

/* What a plan is made from. */
typedef struct Alteration
{
	const Stream *stream;
	const Definition *before; /* NULL if the target is to be created */
	const Definition *after;  /* NULL if the source has dropped it */
	const Definition *parent; /* of after, as followed; NULL if not mirrored */
	Oid target;
	Force force;
} Alteration;

typedef struct Statement
{
	const char *sql;
	bool has_expressions; /* that the source has chosen */
	bool is_callers;	  /* it is run as the stream's role, not as the owner */
} Statement;

typedef struct DdlPlan
{
	Alteration of;

	List *now;	 /* Statements that rows in flight may need */
	List *later; /* Statements that such rows may violate */
	List *now_words;
	List *later_words;
	bool reshapes; /* changes that were parked before it no longer fit */
	bool needs_load;
	List *emptied; /* the OIDs of the tables whose rows it removes */
	List *adopted; /* the names of columns here that new ones of the source take */
	bool is_partial; /* another plan must follow, for the same reading */
	const Definition *had_before; /* a detached partition's own items */
	bool is_unfinished; /* another plan must follow, even with nothing later */
	const char *named_like_role; /* a schema that it creates, or NULL */

	/* What the target has followed, with the statements for now and without. */
	Definition reached;
	Definition unmoved;
} DdlPlan;

/* describe.c */
#define FINGERPRINT_COLUMNS 7
#define ITEM_COLUMNS 8
extern char *fingerprints_sql(const List *oids);
extern List *definitions_of_rows(SqlResult result);
extern char *items_sql(const List *oids);
extern void definition_add_item(Definition *definition, const Stream *stream,
								char **row);
extern void definition_omit_columns(Definition *definition, Bitmapset *numbers);
extern const Definition *describe_local(Oid oid);

/* plan_table.c */
extern bool bounds_are_equal(const Definition *a, const Definition *b);
extern void plan_note_inheritance(DdlPlan *plan);
extern DdlPlan *plan_table_change(const Alteration *alteration);

/* plan_enum.c */
extern Oid enum_target(const Stream *stream, TableName name);
extern DdlPlan *plan_enum_change(const Alteration *alteration);

/* plan_options.c */
extern bool options_read_column(const Options *options, const char *name);

/* plan.c */
extern void plan_number_columns(DdlPlan *plan, Oid target);
extern char *statements_text(const List *statements);
extern char *words_text(const List *words);

/* adoption.c */
extern void plan_check_adoptions(DdlPlan *plan);

/* vet.c */
extern void plan_vet(const DdlPlan *plan);

/* ddl.c */
extern int ddl_begin(void);
extern Oid stream_table_owner(const Stream *stream);
extern Oid table_owner_of(Oid relid);
extern void plan_check_rights(const DdlPlan *plan);
extern void plan_run(const DdlPlan *plan);
extern void run_later_statements(const Stream *stream, Oid relid,
								 const char *statements);
extern void run_as_table_owner(Oid relid, LOCKMODE mode, const char *command);

/* deferred_indexes.c */
extern void indexes_defer(const char *stream, Oid relid);
extern void build_deferred_index(const DeferredIndex *index);
extern void indexes_build_all(const char *stream, Oid relid);
extern void indexes_warn_of_loss(const char *stream);

#endif
