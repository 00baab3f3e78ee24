/*
 * expression.h
 *		An SQL expression over the source's columns.
 */
#ifndef REPLAPPLY_TARGET_EXPRESSION_H
#define REPLAPPLY_TARGET_EXPRESSION_H

#include "nodes/execnodes.h"

#include "target/target.h"

typedef struct Expression
{
	const char *text;
	const char *what; /* its name in messages */
	ExprState *state;
	List *inputs;
	ParamListInfo params;
	bool is_immutable;
	bool is_volatile;
	bool is_copy;		   /* of one source column, read as the result's type */
	bool varies_by_itself; /* with the same inputs, as now() does */
	bool reads_change;	   /* it calls repl_change() */
} Expression;

/* One mention of a source column; the n-th is the n-th parameter. */
typedef struct Input
{
	Column column;	  /* for reading the value */
	const char *what; /* the expression's name in messages */
	Param *param;
	int local;		 /* the target's column that holds the same, or -1 */
	bool heeds_cast; /* a cast would change the type that it is read as */
} Input;

/* expression.c */
extern void mapping_prepare(Target *target);
extern List *expression_input_names(const Expression *expression);
extern bool expression_reads(const Expression *expression, const char *name);
extern bool expression_reads_only_local(const Expression *expression);

/* guess.c */
extern bool refuse_guesses(Node *node, void *untyped);
extern void report_unknown_type(const char *column,
								const char *consequence) pg_attribute_cold;

#endif
