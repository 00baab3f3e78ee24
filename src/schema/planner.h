/*
 * planner.h
 *		What the files that make a plan share.
 */
#ifndef REPLAPPLY_SCHEMA_PLANNER_H
#define REPLAPPLY_SCHEMA_PLANNER_H

#include "schema/schema.h"

/* How a statement is run. */
#define RUN_NOW 0x00
#define RUN_LATER 0x01
#define RUN_CHECKED 0x02 /* it has the source's expressions */
#define RUN_AS_CALLER 0x04

/* A column of the source, and the one here that takes its values. */
typedef struct ColumnPair
{
	const DdlItem *before; /* NULL if it is new */
	const DdlItem *after;  /* NULL if it has been dropped */
	int number;			   /* here; 0 if there is none */
	const char *local_name;
	bool is_left_out; /* by an option of the table */
	bool is_added;	  /* by this plan */
	bool is_retyped;  /* by this plan */
} ColumnPair;

typedef struct Planner
{
	DdlPlan *plan;
	const Stream *stream;
	const Definition *before;
	const Definition *after;
	Oid target;			/* InvalidOid if the plan creates it */
	TableName place;	/* its name here, after the statements so far */
	const char *name;	/* the same, quoted */
	bool is_hurried;	/* nothing is left for later */
	bool is_partition;	/* its columns are its parent's to alter */
	bool was_partition; /* it has been detached, with what it had inherited */
	bool is_moving;		/* the plan attaches it */
	bool risks_rows;	/* a statement may fail for the rows that are here */
	List *columns;		/* ColumnPairs */
	List *matches;		/* see plan_constraints.c */
	List *dropped;		/* Items of local that the plan drops */
	List *renamed;		/* and those that it renames */
	const Definition *local; /* see planner_local() */
} Planner;

/* How far a plan had got, for plan_settle(). */
typedef struct PlanMark
{
	int now;
	int later;
} PlanMark;

/* plan.c */
extern Planner planner_begin(const Alteration *alteration);
extern void planner_set_place(Planner *planner, TableName place);
extern const Definition *planner_local(Planner *planner);
extern void plan_statement(Planner *planner, int how, const char *words,
						   const char *sql);
extern void plan_schema(Planner *planner, const char *schema);
extern void plan_move(Planner *planner, const char *what, TableName place);
extern void plan_owner(Planner *planner, const char *what, const char *name,
					   Oid owner);
extern PlanMark plan_mark(const Planner *planner);
extern void plan_settle(Planner *planner, PlanMark mark, const DdlItem *before,
						const DdlItem *after);
extern TableName place_of(const Stream *stream, TableName name);
extern const char *kept_name(const char *name, Oid id);
extern bool keeps_dropped(const Stream *stream);

/* Add a statement, or an ALTER TABLE action, with SQL as printf() takes it. */
#define plan_add(planner, how, words, ...) \
	plan_statement(planner, how, words, psprintf(__VA_ARGS__))
#define plan_alter(planner, how, words, ...) \
	plan_add(planner, how, words, "ALTER TABLE %s %s", (planner)->name, \
			 psprintf(__VA_ARGS__))

/* plan_columns.c */
extern void columns_pair(Planner *planner);
extern bool depends_on_column(const Planner *planner, const DdlItem *item,
							  bool (*test)(const ColumnPair *column));
extern char *columns_declaration(Planner *planner);
extern void plan_columns(Planner *planner);

/* plan_properties.c */
extern void plan_loosened_properties(Planner *planner, const ColumnPair *column);
extern void plan_inherited_properties(Planner *planner,
									  const ColumnPair *column);
extern void plan_properties(Planner *planner, const ColumnPair *column,
							PlanMark mark);

/* plan_constraints.c */
extern void plan_dropped_constraints(Planner *planner);
extern void plan_added_constraints(Planner *planner);

/* plan_options.c */
extern bool plan_options(Planner *planner);
extern void plan_kept_options(Planner *planner);

#endif
